"""ONNX and JAX programs that index by data, for the guard pages of tests/backend/guard_test.cpp."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from onnx import TensorProto
from resident_support import save_export

from support import ROOT, execute, node, save_model


def check_guarded(model, derivative=None):
    settings = {"FERRULE_GUARDED_MODEL": str(model)}
    settings |= {"FERRULE_GUARDED_DERIVATIVE": derivative} if derivative else {}
    words = ["--gtest_also_run_disabled_tests", "--gtest_filter=Guards.*TheGivenModel"]
    assert "1 test." in execute(ROOT / "build/bin/ferrule_tests", *words, env=os.environ | settings).stdout


def indices(*shape, dtype=np.int64):
    return dtype, list(shape)


IMAGE = [1, 2, "h", "w"]
# Each is an operator, its inputs, and its attributes.
SELECTING = [
    ("Gather", [["n", "m"], indices("k")], {"axis": 0}),
    ("Gather", [["n", "m"], indices("k", dtype=np.int32)], {"axis": 1}),
    ("GatherElements", [["n", "m"], indices("n", "k")], {"axis": 1}),
    ("GatherND", [["n", "m", 3], indices("k", 2)], {}),
    ("ScatterElements", [["n", "m"], indices("n", "k"), ["n", "k"]], {"axis": 1, "reduction": "add"}),
    ("ScatterND", [["n", "m"], indices("k", 1), ["k", "m"]], {"reduction": "add"}),
    ("NegativeLogLikelihoodLoss", [["n", "m"], indices("n"), ["m"]], {"reduction": "none"}),
    ("ReverseSequence", [["n", "m"], indices("m")], {}),
    ("Trilu", [["n", "m"], indices()], {}),
]
SAMPLING = [
    ("GridSample", [IMAGE, [1, "k", 3, 2]], {"mode": mode, "padding_mode": padding})
    for mode, padding in [("bilinear", "zeros"), ("nearest", "reflection"), ("bicubic", "border")]
]
REGIONS = [
    ("RoiAlign", [IMAGE, ["k", 4], indices("k")], {"sampling_ratio": 2, "output_height": 3}),
    ("MaxUnpool", [IMAGE, indices(*IMAGE)], {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ("Conv", [IMAGE, [5, 2, 3, 3]], {"pads": [2, 1, 1, 2], "strides": [2, 1]}),
    ("ConvTranspose", [IMAGE, [2, 3, 3, 2]], {"strides": [2, 3]}),
    ("MatMul", [["n", "m"], ["m", "k"]], {}),
]


@pytest.mark.parametrize(
    ("operators", "derivative"), [(SELECTING, "vjp"), (SAMPLING, "vjp"), (REGIONS, None)], ids=range(3)
)
def test_onnx_operators(operators, derivative, tmp_path):
    nodes, inputs = [], {}
    for i, (operator, kinds, attributes) in enumerate(operators):
        own = {f"x{i}_{k}": kind for k, kind in enumerate(kinds)}
        nodes.append(node(operator, list(own), [f"y{i}"], **attributes))
        inputs |= own
    outputs = [each.output[0] for each in nodes]
    check_guarded(save_model(tmp_path / "m.onnx", nodes, inputs, outputs), derivative)


def test_onnx_indices_made_of_floats(tmp_path):
    nodes = [
        node("Cast", ["at"], ["i"], to=TensorProto.INT64),
        node("Cast", ["at"], ["j"], to=TensorProto.INT32),
        node("ArgMax", ["at"], ["k"]),
        *(node("Gather", ["x", index], [f"y{index}"]) for index in "ijk"),
    ]
    check_guarded(save_model(tmp_path / "m.onnx", nodes, {"x": ["n", 3], "at": ["k"]}, ["yi", "yj", "yk"]))


def indexing(x, wide, narrow, at):
    results = []
    for i in (wide, narrow, at.astype(np.int32), narrow.astype(np.uint32)):
        for mode in ("clip", "fill", "promise_in_bounds"):
            results += [x.at[i].get(mode=mode), x.at[i, i].add(at, mode=mode)]
        results += [
            lax.dynamic_slice(x, (i[0], i[0]), (1, 2)),
            lax.dynamic_update_slice(x, x[:1, :2], (i[0], i[0])),
        ]
    turns = lax.scan(lambda y, i: (y.at[i].multiply(0.5), y[i]), x[:, 0], wide)
    chosen = lax.switch(narrow[0], [jnp.sin, jnp.cos], at)
    return results, turns, chosen, jax.ops.segment_sum(at, narrow, 5), jnp.take(at, jnp.argsort(at))


def test_jax_indexing(tmp_path):
    n, m, k = export.symbolic_shape("n, m, k", constraints=["m >= 2"])
    kinds = [((n, m), "f"), ((k,), "q"), ((k,), "i"), ((k,), "f")]
    with jax.enable_x64():
        model = save_export(
            tmp_path / "m", indexing, *(jax.ShapeDtypeStruct(shape, np.dtype(kind)) for shape, kind in kinds)
        )
    check_guarded(model)


def routines(a, b):
    """The runtime divides its scratch by itself, within a bound that the compiler states."""
    square = a @ a.mT + 100 * jnp.eye(a.shape[1], dtype=a.dtype)
    factors = jnp.linalg.cholesky(square), jnp.linalg.solve(square, b), *jnp.linalg.qr(square)
    u, s, vh = jnp.linalg.svd(a, full_matrices=False)
    spectra = (u * s[:, None]) @ vh, jnp.linalg.svdvals(square), jnp.linalg.eigvalsh(square)
    return factors, spectra, jnp.sort(a), lax.top_k(b, 1)[0]


@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "m"), (np.float64, "m"), (np.float32, "11")])
def test_jax_routines(tmp_path, dtype, order):
    scope = export.SymbolicScope()
    shapes = (export.symbolic_shape(f"b, {order}, {last}", scope=scope) for last in "nk")
    with jax.enable_x64():
        model = save_export(tmp_path / "m", routines, *(jax.ShapeDtypeStruct(each, dtype) for each in shapes))
    check_guarded(model)
