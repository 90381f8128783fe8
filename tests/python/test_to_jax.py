"""ferrule.to_jax and to_flax, against the results and derivatives of PyTorch and ONNX."""

import json
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.scipy import special
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator

import ferrule
from support import ROOT, SHARED, needs_shared, node, ramp, save_model

FIXTURES = ROOT / "tests/e2e/formats/torch_fixtures"
# XLA takes seconds for each, so by default a few stand for all the primitives.
PROGRAMS = ["activations", "control_flow", "indexing", "linear_algebra", "pools"]
DIFFERENTIATED = ["activations"]
CASES = sorted([*SHARED.glob("cases/*/model.onnx"), *SHARED.glob("cases/*/model.pt2")])
if os.environ.get("FERRULE_ALL_PROGRAMS"):
    CASES += sorted(SHARED.glob("cases/*/torch_*.pt2"))
    DIFFERENTIATED += ["attention", "binary", "indexing", "losses", "pools", "reductions", "scans", "unary"]
    # These have sizes from data, or a general eigenproblem.
    REFUSED = {"sizes_from_data", "distinct_values", "index_helpers", "detection", "spectra"}
    PROGRAMS = sorted({path.stem for path in FIXTURES.glob("*.npz")} - REFUSED)
WIDE_INSIDE = ["promotions"]


def assert_all_close(got, want, rtol=1e-4, atol=2e-5):
    for i, (a, b) in enumerate(zip(jax.tree.leaves(got), want, strict=True)):
        assert a.shape == b.shape
        assert_allclose(a, b, rtol, atol, err_msg=f"array {i}")


def derivative(kind, f, inputs, extras):
    """In the order of the compiler's functions."""
    every = tuple(range(len(inputs)))
    if kind == "jvp":
        return jax.jvp(f, inputs, extras)[1]
    if kind == "vjp":
        return jax.vjp(f, *inputs)[1](extras)
    if kind == "jacobian":
        return jax.jacfwd(f, every)(*inputs)
    if kind == "hessian":
        return jax.hessian(lambda *x: sum(map(jnp.vdot, f(*x), extras)), every)(*inputs)
    assert kind == "batch_jacobian"
    return jax.vmap(jax.jacrev(lambda *rows: [y[0] for y in f(*(row[None] for row in rows))], every))(*inputs)


@needs_shared
@pytest.mark.parametrize("file", CASES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_case(file):
    case = json.loads((file.parent / "case.json").read_text())
    for run in case["runs"]:
        arrays, expected = (list(np.load(file.parent / run[key]).values()) for key in ("inputs", "expected"))
        const = {"sr": arrays.pop()} if file.parent.name == "silero_vad" else {}
        with jax.enable_x64(expected[0].dtype == np.float64):
            fn, params = ferrule.to_jax(file, const=const)
            count = len(fn.interface.arguments.keys)

            def results(params, inputs, extras, fn=fn, kind=run["function"]):
                def f(*x):
                    return jax.tree.leaves(fn(params, *x))

                return f(*inputs), None if kind == "main" else derivative(kind, f, inputs, extras)

            got = jax.jit(results)(params, arrays[:count], arrays[count:])
        assert_all_close(got, expected, case["rtol"], case["atol"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    arrays = np.load(FIXTURES / f"{name}.npz")
    inputs, outputs = (
        [arrays[key] for key in arrays if key.startswith(f"0 {role}")] for role in ["input", "output"]
    )
    is_wide = any(array.dtype in (np.float64, np.complex128) for array in inputs + outputs)
    with jax.enable_x64(is_wide or name in WIDE_INSIDE):
        fn, params = ferrule.to_jax(FIXTURES / f"{name}.pt2")
        assert_all_close(jax.jit(fn)(params, *inputs), outputs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_slopes_are_those_of_the_compiler(name):
    """On inputs that are rounded to halves, so that they meet kinks and ties."""
    arrays = np.load(FIXTURES / f"{name}.npz")
    inputs = [arrays[key] for key in arrays if key.startswith("0 input")]
    floats = [i for i, x in enumerate(inputs) if x.dtype.kind == "f"]
    for i in floats:
        inputs[i] = np.round(inputs[i] * 2) / 2
    tangents = [np.random.default_rng(i).normal(size=inputs[i].shape).astype(inputs[i].dtype) for i in floats]
    results = ferrule.compile(FIXTURES / f"{name}.pt2", derive="jvp").function("jvp").flat(*inputs, *tangents)
    with jax.enable_x64(True):
        fn, params = ferrule.to_jax(FIXTURES / f"{name}.pt2")

        def f(*values):
            given = dict(enumerate(inputs)) | dict(zip(floats, values, strict=True))
            return [y for y in jax.tree.leaves(fn(params, *given.values())) if y.dtype.kind in "fc"]

        _, slopes = jax.jit(lambda x, t: jax.jvp(f, x, t))([inputs[i] for i in floats], tangents)
    for i, (got, want) in enumerate(zip(slopes, results[-len(slopes) :], strict=True)):
        finite = np.isfinite(want)
        assert_allclose(np.asarray(got)[finite], want[finite], 1e-3, 1e-4, err_msg=f"result {i}")


def test_slopes_on_kinks_are_those_of_pytorch(tmp_path):
    slopes = {
        "Relu": [0, 0, 1, 1],
        "Abs": [-1, 0, 1, 1],
        "LeakyRelu": [0.01, 0.01, 1, 1],
        "Softplus": [0.268941, 0.5, 0.731059, 1],
        "Elu": [0.367879, 1, 1, 1],
    }
    nodes = [node(op, ["x"], [op]) for op in slopes] + [node("Clip", ["x", "low", "high"], ["Clip"])]
    slopes["Clip"] = [0, 1, 1, 0]
    bounds = {"low": np.float32(0), "high": np.float32(1)}
    fn, params = ferrule.to_jax(save_model(tmp_path / "m.onnx", nodes, {"x": [4]}, slopes, bounds))
    for jacobian in (jax.jacfwd, jax.jacrev):
        got = jacobian(fn, 1)(params, np.float32([-1, 0, 1, 200]))
        assert_all_close(list(map(jnp.diag, got)), np.float32(list(slopes.values())))


def test_the_rules_of_special_functions_survive_an_export(tmp_path):
    def function(x):
        determinant = jnp.linalg.det(jnp.diag(x) * 1j + jnp.eye(4, k=1))
        return jnp.sum(special.dawsn(x) + special.gammainc(x + 1, 4.0)) + determinant.real

    x = np.float32([1, 2, 3, 0.5])
    (tmp_path / "model").write_bytes(jax.export.export(jax.jit(function))(x).serialize())
    fn, params = ferrule.to_jax(tmp_path / "model")
    assert_allclose(jax.jit(jax.grad(fn, 1))(params, x), jax.jit(jax.grad(function))(x), 1e-4)


def test_a_pooled_tie_gives_its_slope_to_the_first(tmp_path):
    pool = node("MaxPool", ["x"], ["y"], kernel_shape=[2], strides=[2])
    fn, params = ferrule.to_jax(save_model(tmp_path / "m.onnx", [pool], {"x": [1, 1, 4]}, ["y"]))
    assert jax.grad(lambda x: fn(params, x).sum())(np.float32([[[1, 1, 0, 2]]])).ravel().tolist() == [
        1,
        0,
        0,
        1,
    ]


@needs_shared
def test_vmap_flax_and_export():
    case = SHARED / "cases/torch_mlp"
    x, want = (np.load(case / name)["arr_0"] for name in ("inputs_1.npz", "expected_1.npz"))
    fn, params = ferrule.to_jax(case / "model.pt2")
    assert_all_close(jax.vmap(fn, (None, 0))(params, x[:, None])[:, 0], [want])
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, _", like=x.shape), x.dtype)
    stored = jax.export.export(jax.jit(fn))(params, rows).serialize(vjp_order=1)
    assert_all_close(jax.export.deserialize(stored).call(params, x), [want])
    module = ferrule.to_flax(case / "model.pt2")
    assert_all_close(nnx.jit(lambda module: module(x))(module), [want])
    slopes = jax.grad(lambda params: fn(params, x).sum())(params)
    assert_all_close(nnx.grad(lambda module: module(x).sum())(module), jax.tree.leaves(slopes))


def test_selections(tmp_path):
    """Sizes from data stay inside the model."""
    nodes = [
        node("TopK", ["scores", "most"], ["top", "at"]),
        node("Cast", ["scores"], ["integers"], to=7),
        node("TopK", ["integers", "most"], ["bottom", "where"], largest=0),
        node("NonMaxSuppression", ["boxes", "scores", "most", "overlap"], ["chosen"]),
        node("ReduceSum", ["chosen"], ["total"], keepdims=0),
    ]
    inputs = {"boxes": [2, 30, 4], "scores": [2, 3, 30]}
    weights = {"most": [7], "overlap": np.float32([0.1])}
    file = save_model(tmp_path / "m.onnx", nodes, inputs, ["top", "at", "where", "total"], weights)
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=shape).astype(np.float32) * 9 for name, shape in inputs.items()}
    arrays["boxes"].sort()
    fn, params = ferrule.to_jax(file)
    assert_all_close(jax.jit(fn)(params, *arrays.values()), ReferenceEvaluator(str(file)).run(None, arrays))
    slopes = jax.grad(lambda scores: jax.tree.leaves(fn(params, arrays["boxes"], scores))[0].sum())
    assert_allclose(slopes(arrays["scores"]), arrays["scores"] >= np.sort(arrays["scores"])[..., -7:-6])


def test_what_jax_cannot_do_is_refused(tmp_path):
    with pytest.raises(ferrule.Error, match="a size depends on the data"):
        ferrule.to_jax(FIXTURES / "sizes_from_data.pt2")
    file = save_model(
        tmp_path / "m.onnx",
        [node("Mul", ["x", "k"], ["y"])],
        {"x": (np.float64, ["n", 2])},
        ["y"],
        {"k": [2.0, 3.0]},
    )
    with pytest.raises(ferrule.Error, match="jax_enable_x64"):
        ferrule.to_jax(file)
    fn, params = ferrule.to_jax(file, precision="f32")
    assert fn(params, ramp(1, 2)).tolist() == [[0, 3]]
    for arguments, cause in [
        ((params, ramp(1, 3)), r"'x' must have the shape \(1, 2\)"),
        ((params, ramp(1, 2).astype(np.int32)), "'x' must be float32"),
        (({}, ramp(1, 2)), "'k' is missing"),
        (({"k": ramp(1)}, ramp(1, 2)), "'k' must have the shape"),
    ]:
        with pytest.raises(ferrule.Error, match=cause):
            fn(*arguments)
