"""--derive, --wrt, --batch, --precision, --io and --check-derivatives, as a user meets them."""

import json
import re
import sys
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from derivative_support import Reference, expect_close, outputs_of, save_export
from jax import lax

from support import FERRULE, ROOT, SHARED, execute, ferrule, needs_shared, node, refusal, save_model

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "dense.kernel": RANDOM.normal(size=(3, 2)).astype("f"),
    "dense.bias": RANDOM.normal(size=2).astype("f"),
    "order": np.array([1, 0]),
}
X, AT = RANDOM.normal(size=(5, 3)).astype("f"), np.array([1, 1, 0])


@pytest.fixture
def dense(tmp_path):
    nodes = [
        node("Gemm", ["x", "dense.kernel", "dense.bias"], ["z"]),
        node("Softplus", ["z"], ["h"]),
        node("Gather", ["h", "order"], ["swapped"], axis=1),
        node("Gather", ["swapped", "at"], ["y"], axis=1),
        node("ArgMax", ["y"], ["best"], axis=1),
    ]
    return save_model(
        tmp_path / "dense.onnx", nodes, {"x": ["n", 3], "at": (np.int64, [3])}, ["y", "best"], WEIGHTS
    )


def dense_in_jax(x, kernel, bias):
    return jax.nn.softplus(x @ kernel + bias)[:, ::-1][:, AT]


def ports(package, function):
    functions = json.loads((package / "manifest.json").read_text())["functions"]
    (found,) = [f for f in functions if f["name"] == function]
    return [" ".join(port["name"] for port in found[side]) for side in ("inputs", "outputs")]


def test_signatures(tmp_path, dense):
    ferrule(
        "compile",
        dense,
        "-o",
        tmp_path / "net",
        "--derive",
        "jvp,vjp,jacobian,batch_hessian",
        "--derive",
        "hvp",
    )
    assert ports(tmp_path / "net", "jvp") == ["x at x_tangent", "y best y_tangent"]
    assert ports(tmp_path / "net", "vjp") == ["x at y_cotangent", "y best x_cotangent"]
    assert ports(tmp_path / "net", "jacobian") == ["x at", "y best dy_dx"]
    assert ports(tmp_path / "net", "batch_hessian") == ["x at y_weight", "y best d2_dx_dx"]
    assert ports(tmp_path / "net", "hvp") == ["x at y_weight x_tangent", "y best x_hvp"]
    assert "net_batch_hessian(" in (tmp_path / "net/net.h").read_text()
    empty = outputs_of(tmp_path / "net", tmp_path, "jacobian", [X[:0], AT])
    assert empty[2].shape == (0, 3, 0, 3)


@pytest.mark.parametrize(
    ("wrt", "chosen"),
    [("dense/*", [1, 2]), ("dense", [1, 2]), ("*bias,x,dense['kernel']", [2, 0, 1]), ("*", [0, 1, 2])],
)
def test_wrt_names_weights(tmp_path, dense, wrt, chosen):
    cotangent = RANDOM.normal(size=(5, 3)).astype("f")
    want = jax.vjp(dense_in_jax, X, WEIGHTS["dense.kernel"], WEIGHTS["dense.bias"])[1](cotangent)
    got = outputs_of(dense, tmp_path, "vjp", [X, AT, cotangent], "--wrt", wrt)
    expect_close(got[2:], [want[i] for i in chosen], 1e-5)


@pytest.mark.parametrize("vjp_order", [0, 1])
def test_wrt_names_the_arrays_of_params(tmp_path, vjp_order):
    def function(params, x):
        return jnp.sin(params["w"] * x).sum()

    w, x = RANDOM.normal(size=(2, 3))
    (tmp_path / "model").write_bytes(
        jax.export.export(jax.jit(function))({"w": w}, x).serialize(vjp_order=vjp_order)
    )
    np.savez(tmp_path / "params.npz", w=w)
    got = outputs_of(
        tmp_path / "model",
        tmp_path,
        "jacobian",
        [x],
        "--params",
        tmp_path / "params.npz",
        "--wrt",
        "params/*",
    )
    expect_close(got[1:], [np.cos(w * x) * x], 1e-12)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--derive", "vjp", "--wrt", "at"], ["'at'", "integers"]),
        (["--derive", "vjp", "--wrt", "z"], ["no input or weight 'z'", "x, at", "dense.kernel"]),
        (["--wrt", "x"], ["add --derive"]),
        (["--batch", "q"], ["no input 'q'", "x, at"]),
        (["--derive", "batch_jacobian", "--wrt", "dense.bias"], ["same rows", "'dense.bias' is f32[2]"]),
    ],
)
def test_refusals(tmp_path, dense, flags, words):
    message = refusal("compile", dense, "-o", tmp_path / "net", *flags)
    for word in ["dense.onnx", *words]:
        assert word in message
    assert not (tmp_path / "net").exists()


@pytest.mark.parametrize("flags", [["--derive", "gradient"], ["--precision", "f16"], ["--io", "double"]])
def test_wrong_usage(tmp_path, dense, flags):
    assert flags[1] in ferrule("compile", dense, "-o", tmp_path / "net", *flags, status=2).stderr


def test_a_jacobian_of_complex_arrays_is_refused(tmp_path):
    model = save_export(tmp_path, jnp.fft.rfft, [np.ones(4)])
    assert "only jvp and vjp" in refusal("compile", model, "-o", tmp_path / "net", "--derive", "jacobian")


def test_precision_and_io(tmp_path, dense):
    x = X.astype("d") + 1e-9
    wide = [w.astype("d") for w in (WEIGHTS["dense.kernel"], WEIGHTS["dense.bias"])]
    exact = dense_in_jax(x, *wide)
    expect_close(outputs_of(dense, tmp_path, "main", [x, AT], "--precision", "f64")[:1], [exact], 1e-14)
    narrow = outputs_of(dense, tmp_path, "jvp", [X, AT, X])
    passed = outputs_of(dense, tmp_path, "jvp", [X, AT, X], "--io", "f64")
    expect_close(passed, [y.astype("d") if y.dtype.kind == "f" else y for y in narrow], 0)
    rounded_once = outputs_of(dense, tmp_path, "main", [X, AT], "--precision", "f64", "--io", "f32")
    expect_close(rounded_once[:1], [dense_in_jax(X.astype("d"), *wide).astype("f")], 0)


@pytest.mark.parametrize(("source", "precision", "tolerance"), [("f", "f64", 1e-12), ("d", "f32", 1e-4)])
def test_precision_reaches_library_functions(tmp_path, source, precision, tolerance):
    def function(x):
        return (
            jnp.fft.fft(x),
            jnp.linalg.solve(x.T @ x, x.T),
            jnp.linalg.eigvalsh(x.T @ x),
            jnp.sinh(x),
            jnp.sort(x),
            jnp.copysign(2, x),
        )

    x = X.astype("d" if source == "f" else "f")
    got = outputs_of(
        save_export(tmp_path, function, [X.astype(source)]), tmp_path, "main", [x], "--precision", precision
    )
    expect_close(got, function(x), tolerance)


def rollout(state, gain, forces):
    def step(s, force):
        pull = lax.cond(s[0] > 0, lambda: jnp.sqrt(s[0]), lambda: gain[0, 0] * s[0])
        s = s + 0.1 * jnp.linalg.solve(gain + jnp.outer(s, s), jnp.stack([s[1], force - pull]))
        return s, s[0]

    return lax.scan(step, state, forces)


@pytest.mark.parametrize("vjp_order", [0, 1])
@pytest.mark.parametrize("axes", [(0, None, None), (0, None, 0), (None, 0, None)])
def test_batch_equals_vmap(tmp_path, axes, vjp_order):
    single = [RANDOM.normal(size=2), np.eye(2) * 2, RANDOM.normal(size=7)]
    arguments = [
        x if axis is None else x + RANDOM.uniform(-0.5, 0.5, (19, *x.shape))
        for x, axis in zip(single, axes, strict=True)
    ]
    names = ",".join(f"arrays.{i}" for i, axis in enumerate(axes) if axis == 0)
    model = save_export(tmp_path, rollout, single, vjp_order=vjp_order)
    ferrule("compile", model, "-o", tmp_path / "net", "--batch", names, "--derive", "jvp,vjp")
    reference = Reference(jax.vmap(rollout, axes), arguments)
    expect_close(outputs_of(tmp_path / "net", tmp_path, "main", arguments), reference.results, 1e-9)
    reference.check(tmp_path / "net", tmp_path, ["jvp", "vjp"], 1e-9)
    empty = [x if axis is None else x[:0] for x, axis in zip(arguments, axes, strict=True)]
    assert outputs_of(tmp_path / "net", tmp_path, "main", empty)[1].shape == (0, 7)


def test_batch_of_loops_that_end_at_different_times(tmp_path):
    def halve(x):
        return lax.while_loop(
            lambda s: s[0].sum() > 1, lambda s: (jnp.sin(s[0]) * s[0] / 2, s[1] + 1), (x, 0)
        )

    x = RANDOM.uniform(0, 30, (21, 2))
    ferrule(
        "compile",
        save_export(tmp_path, halve, [x[0]]),
        "-o",
        tmp_path / "net",
        "--batch",
        "*",
        "--derive",
        "batch_jacobian",
    )
    Reference(jax.vmap(halve), [x]).check(tmp_path / "net", tmp_path, ["batch_jacobian"], 1e-9)


def test_check_derivatives(tmp_path, dense):
    np.savez(tmp_path / "in.npz", X, AT)
    check = ["run", dense, "--inputs", tmp_path / "in.npz", "--check-derivatives"]
    assert re.findall(r"^\w+", ferrule(*check, "--wrt", "x,dense").stdout, re.M) == ["jvp", "vjp"]
    kinds = ["jacobian", "batch_jacobian", "hessian", "batch_hessian", "hvp"]
    assert re.findall(r"^\w+", ferrule(*check, "--derive", ",".join(kinds)).stdout, re.M) == kinds


def test_check_derivatives_finds_a_wrong_rule(tmp_path):
    @jax.custom_jvp
    def sine(x):
        return jnp.sin(x)

    sine.defjvps(lambda t, _, x: t * jnp.cos(x) * 1.001)
    np.savez(tmp_path / "in.npz", X)
    model = save_export(tmp_path, sine, [X], vjp_order=1)
    done = ferrule("run", model, "--inputs", tmp_path / "in.npz", "--check-derivatives", status=1)
    assert done.stdout.count("too large") == 2
    assert "custom rule" in done.stderr


def test_newton_converges_quadratically_in_the_example(tmp_path):
    example, package = ROOT / "examples/heat_transport", tmp_path / "transport"
    ferrule(
        "compile",
        example / "model.jaxexport",
        "-o",
        package,
        "--derive",
        "batch_jacobian",
        "--precision",
        "f64",
    )
    execute(
        "clang++-19",
        "-std=c++20",
        "-I",
        package,
        example / "main.cpp",
        package / "libtransport.a",
        "-o",
        tmp_path / "solve",
    )
    steps = [line for line in execute(tmp_path / "solve").stdout.splitlines() if line.startswith("t =")]
    assert len(steps) == 6
    for line in steps:
        residuals = [float(word) for word in re.findall(r"\S+e[-+]\d+", line)]
        assert residuals[-1] < 1e-11
        assert all(after < max(10 * before**2, 1e-11) for before, after in pairwise(residuals))


@needs_shared
def test_shared_cases_give_their_frameworks_derivatives():
    cases = sorted((SHARED / "cases").iterdir())
    done = execute(sys.executable, SHARED / "run_cases.py", FERRULE, *cases, "--functions", "derived")
    assert " 0 failed" in done.stdout


def test_onnx_kinks_follow_pytorch(tmp_path):
    nodes = [
        node("Clip", ["x", "low", "high"], ["clipped"]),
        node("Abs", ["x"], ["size"]),
        node("Relu", ["x"], ["rectified"]),
        node("ReduceL2", ["rectified"], ["norm"]),
    ]
    limits = {"low": np.float32(-1), "high": np.float32(0)}
    model = save_model(
        tmp_path / "kinks.onnx", nodes, {"x": [3]}, ["clipped", "size", "rectified", "norm"], limits
    )
    tangents = outputs_of(model, tmp_path, "jvp", [np.float32([-2, -1, 0]), np.ones(3, "f")])[4:]
    assert [t.tolist() for t in tangents] == [[0, 1, 1], [-1, -1, 0], [0, 0, 0], [0]]
