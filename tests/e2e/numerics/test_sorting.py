"""Sorts and selections give JAX's and NumPy's very bits, whichever method a length calls for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax_support import check_against_jax
from onnx_support import Package

from support import call, ferrule, node

# Written out, in one word and in two; compared with all others, or selected in rounds; and by digits.
LENGTHS = [5, 13, 50, 130, 1700]


def awkward(dtype, *shape):
    """With ties, the type's extremes, both zeros and NaN of both signs."""
    rng = np.random.default_rng(shape)
    if dtype is bool:
        return rng.random(shape) < 0.5
    if np.issubdtype(dtype, np.integer):
        info = np.iinfo(dtype)
        x, special = rng.integers(info.min, info.max, shape, dtype), [info.min, info.max, 0, 1]
    else:
        x, special = rng.normal(size=shape).astype(dtype), [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1]
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(special, dtype), shape), x)


def bits(x):
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    return lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}") if is_float else x


def save(folder, function, *arguments):
    (folder / "model").write_bytes(export.export(jax.jit(function))(*arguments).serialize())
    return folder / "model"


@pytest.mark.parametrize(
    "dtype",
    [bool, np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64, np.float16, np.float32, float],
)
def test_each_type(tmp_path, dtype):
    def orders(x):
        top, at = lax.top_k(x, 4)
        return bits(jnp.sort(x)), jnp.argsort(x, descending=True), bits(top), at

    arrays = [awkward(dtype, 3, length) for length in LENGTHS]
    check_against_jax(tmp_path, lambda *all: [orders(x) for x in all], arrays, 0)


@pytest.mark.parametrize("length", LENGTHS)
def test_several_keys_along_a_middle_axis(tmp_path, length):
    def orders(few, x, y):
        z = lax.complex(few.astype(np.float32), y)
        return (
            [bits(a) for a in lax.sort((few, x, y), 1, num_keys=2)],
            jnp.lexsort((few, y, x > 0, few // 2), 1),
            jnp.argsort(z, 1),
        )

    shape = 2, length, 3
    arrays = awkward(np.int64, *shape) % 3, awkward(float, *shape), awkward(np.float32, *shape)
    check_against_jax(tmp_path, orders, arrays, 0, symbolic=["a, n, 3"] * 3 if length == 50 else None)


def test_jax_comparators_need_no_loop(tmp_path):
    def orders(x, i):
        z = lax.complex(x, x * x)
        return (
            jnp.median(x),
            jnp.lexsort((x, i)),
            jnp.argsort(z),
            lax.approx_max_k(x, 3),
            lax.approx_min_k(x, 3),
        )

    arrays = np.random.default_rng(0).normal(size=100).astype(np.float32), np.arange(100) % 7
    check_against_jax(tmp_path, orders, arrays, 1e-6)
    program = ferrule("inspect", tmp_path / "model", "--after", "simplify").stdout
    assert "order_i32" in program
    assert "while" not in program


@pytest.mark.parametrize("length", [5, 300])
def test_a_higher_precision_orders_by_all_its_digits(tmp_path, length):
    x = 1 + np.random.default_rng(0).permutation(length) * 1e-12
    model = save(tmp_path, lambda x: (jnp.sort(x), lax.top_k(x, 2)[0]), x.astype(np.float32))
    ferrule("compile", model, "-o", tmp_path / "package", "--precision", "f64")
    everything, top = call(tmp_path / "package", tmp_path, arr_0=x).values()
    np.testing.assert_array_equal(everything, np.sort(x))
    np.testing.assert_array_equal(top, np.sort(x)[:-3:-1])


@pytest.mark.parametrize("largest", [0, 1])
def test_top_of_a_list_whose_length_comes_from_data(tmp_path, largest):
    nodes = [
        node("Compress", ["x", "keep"], ["kept"], axis=0),
        node("Shape", ["kept"], ["count"]),
        node("Min", ["count", "most"], ["k"]),
        node("TopK", ["kept", "k"], ["y", "at"], largest=largest),
    ]
    package = Package(tmp_path, nodes, {"x": ["n"], "keep": (bool, ["n"])}, ["y", "at"], {"most": [20]})
    rng = np.random.default_rng(0)
    for length, share in [(0, 1), (9, 1), (200, 0), (200, 0.05), (200, 0.3), (3000, 0.9)]:
        x, keep = rng.integers(-50, 50, length).astype(np.float32), rng.random(length) < share
        at = np.argsort(-x[keep] if largest else x[keep], kind="stable")[:20]
        package.check([x[keep][at], at], x=x, keep=keep)


def test_true_positions_at_every_density(tmp_path):
    package = Package(tmp_path, [node("NonZero", ["x"], ["y"])], {"x": (bool, ["n"])}, ["y"])
    rng = np.random.default_rng(0)
    for length, share in [(0, 1), (63, 0.5), (64, 1), (129, 0), (1000, 0.02), (1000, 0.9)]:
        x = rng.random(length) < share
        package.check([np.flatnonzero(x)[None]], x=x)
