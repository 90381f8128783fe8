"""Writes the fixtures beside this file: one small program for each family of ops, in every form that JAX can
save, with inputs and JAX's own results. The tests need only the files; to renew them, run this with JAX.

    python generate.py [FOLDER]
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_traceback_in_locations_limit", 0)

random = np.random.default_rng(0)


def floats(*shape):
    return random.normal(size=shape).astype(np.float32)


def integers(*values):
    return np.array(values, np.int32)


def elementwise(x, k):
    return (
        jnp.tanh(x) * jnp.exp(-x) / jnp.sqrt(1 + x * x) + lax.erf(x) + lax.rsqrt(jnp.abs(x)),
        jnp.where(
            np.array([True, False, True, True]), jnp.round(x * 3), lax.clamp(-x * x, x, np.float32(0.5))
        ),
        (k << 3 ^ lax.population_count(k)) // 3 + lax.clz(k) % 5,
        lax.bitcast_convert_type(x, jnp.uint8),
        lax.reduce_precision(x * 40000, exponent_bits=5, mantissa_bits=3),
        x.astype(jnp.bfloat16).astype(jnp.float64) * np.array([np.inf, -0.0, 1e-300, np.nan]),
    )


def complex_numbers(x):
    z = lax.complex(x, x[::-1])
    return jnp.exp(z) / z * np.array([1 + 2j, 3j, -1, 2], np.complex64), jnp.abs(z) + z.imag


def views(x):
    return (
        lax.pad(x, np.float32(7), [(-1, 2, 1), (1, -2, 0), (0, 0, 2)]),
        jnp.concatenate([x[1:, ::2, ::-1], x[:1, 1:3] + np.arange(8, dtype=np.float32).reshape(4, 2).T], 0),
        x.transpose(2, 0, 1).reshape(8, 3) + jnp.arange(3, dtype=jnp.float32),
    )


def indexing(x, rows):
    return (
        x[rows],
        jax.vmap(lambda row, k: row[k])(x[:4], rows),
        lax.dynamic_update_slice(x, -lax.dynamic_slice(x, (rows[0], rows[3]), (2, 2)), (rows[3], rows[1])),
        x.at[rows].add(x[:4]),
        x.at[rows[1:], 1].set(5.0),
        x.at[rows[1:]].apply(jnp.sin),
        jax.vmap(lambda row, k: row.at[k].max(0.25))(x[:4], rows),
    )


def reductions(x):
    def pool(y):
        return lax.reduce_window(y, -np.inf, lax.max, (2, 3), (2, 1), "SAME")

    return (
        x.sum(0),
        jnp.argmax(x, 1),
        (x > -1).all(1),
        jnp.cumsum(x, 1),
        lax.cummax(x, 0, reverse=True),
        pool(x),
        jax.grad(lambda y: (pool(y) ** 2).sum())(x),
        lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), [(1, 0), (0, 1)], (2, 1), (1, 2)),
    )


def products(x, w):
    layout = ("NHWC", "HWIO", "NHWC")
    return (
        jnp.einsum("bhwc,bhkc->kbw", x, x),
        lax.dot(
            (x[0, 0] * 9).astype(jnp.int8), (w[0, 0].T * 9).astype(jnp.int8), preferred_element_type=jnp.int32
        ),
        lax.conv_general_dilated(x, w, (2, 1), "SAME", None, (1, 2), layout, feature_group_count=2),
        lax.conv_general_dilated(
            x[..., :2], w, (1, 1), [(1, 2), (-1, 0)], (2, 1), None, layout, batch_group_count=2
        ),
        lax.conv_general_dilated(x, w[:, :2], (1, 2), "VALID", None, None, ("HNWC", "WOHI", "CWHN")),
    )


def control(x, k):
    total, trace = lax.scan(lambda carry, row: (carry * 0.5 + row, carry.sum()), x[0], x, reverse=True)
    steps, root = lax.while_loop(
        lambda s: s[1] > 1.001, lambda s: (s[0] + 1, jnp.sqrt(s[1])), (0, 2 + x[0, 0] ** 2)
    )
    return (
        lax.switch(k[0], [jnp.sin, jnp.cos, jnp.abs], total),
        lax.cond(k[1] > 0, jnp.sin, jnp.cos, root),
        trace,
        steps,
    )


def random_bits(state):
    return [
        part
        for algorithm, shape, dtype in [
            (lax.RandomAlgorithm.RNG_DEFAULT, (3, 3), np.uint32),
            (lax.RandomAlgorithm.RNG_PHILOX, (3,), np.uint64),
            (lax.RandomAlgorithm.RNG_THREE_FRY, (3, 5), np.uint32),
            (lax.RandomAlgorithm.RNG_THREE_FRY, (3, 2, 3), np.uint8),
            (lax.RandomAlgorithm.RNG_THREE_FRY, (3,), np.uint64),
        ]
        for part in lax.rng_bit_generator(state, shape, dtype, algorithm)
    ]


def symbolic(x, y):
    b, t = x.shape
    return (
        x[:, 1:-1:3].reshape(-1) / t,
        jnp.cumsum(y)[b:],
        lax.dynamic_slice(y, (jnp.argmax(y),), (b,)),
        jnp.pad(x, ((0, t % 2), (b, 0))),
        lax.conv(x[:, None], x[:1, None, :3], (2,), "SAME"),
        lax.scan(lambda carry, row: (carry + row, carry.max()), x[0], x)[1],
    )


def interface(params, unused, key, *, scale):
    y = lax.platform_dependent(params["layer"][1], cpu=jnp.sin, default=jnp.linalg.inv)
    return {"noise": jax.random.key_data(key) + 1, "y": (y * scale,)}


def save_run(folder, function, arguments, suffix=""):
    np.savez(folder / f"inputs{suffix}.npz", *arguments)
    np.savez(folder / f"expected{suffix}.npz", *jax.tree.leaves(jax.jit(function)(*arguments)))


def save_static(root, function, *arguments):
    folder = root / function.__name__
    folder.mkdir(parents=True, exist_ok=True)
    lowered = jax.jit(function).lower(*arguments)
    (folder / "model.jaxexport").write_bytes(export.export(jax.jit(function))(*arguments).serialize())
    (folder / "model.mlir").write_text(lowered.as_text())
    (folder / "model.hlo").write_text(lowered.compiler_ir("hlo").as_hlo_text())
    (folder / "model.hlo.pb").write_bytes(lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
    save_run(folder, function, arguments)


def save_symbolic(root):
    folder = root / "symbolic"
    folder.mkdir(exist_ok=True)
    b, t = export.symbolic_shape("b, t", constraints=["t >= 3"])
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(b, t), (2 * b + 1,)]]
    exported = export.export(jax.jit(symbolic))(*types)
    (folder / "model.jaxexport").write_bytes(exported.serialize())
    (folder / "model.mlir").write_text(exported.mlir_module())
    save_run(folder, symbolic, (floats(3, 8), floats(7)))
    save_run(folder, symbolic, (floats(1, 3), floats(3)), "_1")


def save_interface(root):
    folder = root / "interface"
    folder.mkdir(exist_ok=True)
    params, unused, key, scale = {"layer": [floats(3), floats(2, 2)]}, floats(2), jax.random.key(5), floats()
    exported = export.export(jax.jit(interface), platforms=["cuda", "cpu"])(params, unused, key, scale=scale)
    (folder / "model.jaxexport").write_bytes(exported.serialize())
    np.savez(folder / "inputs.npz", *params["layer"], unused, jax.random.key_data(key), scale)
    np.savez(folder / "expected.npz", *jax.tree.leaves(interface(params, unused, key, scale=scale)))


def main(root):
    save_static(root, elementwise, floats(4), integers(-7, 0, 12, 2**30))
    save_static(root, complex_numbers, floats(4))
    save_static(root, views, floats(2, 3, 4))
    save_static(root, indexing, floats(5, 3), integers(1, 1, -2, 9))
    save_static(root, reductions, floats(4, 5))
    save_static(root, products, floats(2, 5, 6, 4), floats(2, 3, 2, 4))
    save_static(root, control, floats(4, 3), integers(7, -1))
    save_static(root, random_bits, np.array([1, 2, 2**32 - 2, 2**32 - 1], np.uint32))
    save_symbolic(root)
    save_interface(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
