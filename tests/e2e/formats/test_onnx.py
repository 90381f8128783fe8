"""What the node tests leave out: symbolic sizes, old opsets, storage, and extreme values."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import call, ferrule, node, ramp, refusal, save_model


def test_shape_chains_stay_symbolic(tmp_path):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "first"], ["rows"]),
        node("Concat", ["rows", "rest"], ["target"], axis=0),
        node("Reshape", ["x", "target"], ["y"]),
    ]
    model = save_model(
        tmp_path / "m.onnx", nodes, {"x": ["n", None, 2]}, ["y"], {"first": [-3], "rest": [-1]}
    )
    ferrule("compile", model, "-o", tmp_path / "flat")
    function = json.loads((tmp_path / "flat/manifest.json").read_text())["functions"][0]
    assert function["outputs"][0]["shape"] == ["n", "2*x_dim1"]
    for n, m in [(0, 3), (1, 1), (5, 7)]:
        np.testing.assert_array_equal(call(tmp_path / "flat", tmp_path, x=ramp(n, m, 2))["y"], ramp(n, 2 * m))


@pytest.mark.parametrize(
    "bounds", [(1, 2**63 - 1, 2), (-3, -1, 1), (-1, -(2**63), -1), (5, 1, -2), (2, 4, 1)]
)
def test_slices_of_a_symbolic_axis(bounds, tmp_path):
    weights = {"start": [bounds[0]], "end": [bounds[1]], "axis": [0], "step": [bounds[2]]}
    model = save_model(
        tmp_path / "m.onnx", [node("Slice", ["x", *weights], ["y"])], {"x": ["n"]}, ["y"], weights
    )
    ferrule("compile", model, "-o", tmp_path / "cut")
    for n in [0, 1, 2, 3, 8]:
        np.testing.assert_array_equal(
            call(tmp_path / "cut", tmp_path, x=ramp(n))["y"], ramp(n)[slice(*bounds)]
        )


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pads_wider_than_their_axis(mode, tmp_path):
    nodes = [node("Pad", ["x", "pads"], ["y"], mode=mode)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ["n"]}, ["y"], {"pads": [7, 5]}, opset=19)
    ferrule("compile", model, "-o", tmp_path / "padded")
    for n in [1, 3, 9]:
        np.testing.assert_array_equal(
            call(tmp_path / "padded", tmp_path, x=ramp(n))["y"], np.pad(ramp(n), (7, 5), mode)
        )


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, 1)])
def test_softmax_follows_its_opset(opset, axes, tmp_path):
    model = save_model(
        tmp_path / "m.onnx", [node("Softmax", ["x"], ["y"], axis=1)], {"x": [2, 3, 4]}, ["y"], opset=opset
    )
    weights = np.exp(ramp(2, 3, 4).astype(float))
    got = call(model, tmp_path, x=ramp(2, 3, 4) + 1000)["y"]
    np.testing.assert_allclose(got, weights / weights.sum(axes, keepdims=True), 1e-5)


def test_softplus_does_not_overflow(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Softplus", ["x"], ["y"])], {"x": [7]}, ["y"])
    x = np.float32([-np.inf, -60, -1, 0, 200, np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(call(model, tmp_path, x=x)["y"], np.logaddexp(x.astype(float), 0), 1e-6)


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "int64", "uint64", "bool", "complex64"]
)
def test_typed_data(dtype, tmp_path):
    value = np.array([0, 1, -3]).astype(dtype)
    tensor = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(value.dtype), [3], value)
    model = save_model(tmp_path / "m.onnx", [node("Constant", [], ["y"], value=tensor)], {}, ["y"])
    np.testing.assert_array_equal(call(model, tmp_path, "--interpret")["y"], value, strict=True)


@pytest.fixture
def external(tmp_path):
    (tmp_path / "model").mkdir()
    storage = {"save_as_external_data": True, "location": "w.data", "size_threshold": 0}
    nodes = [node("Add", ["x", "w"], ["y"])]
    return save_model(tmp_path / "model/m.onnx", nodes, {"x": [4]}, ["y"], {"w": ramp(4)}, **storage)


def test_external_data_is_read_until_it_is_cut_or_lost(external, tmp_path):
    np.testing.assert_array_equal(call(external, tmp_path, x=ramp(4))["y"], 2 * ramp(4))
    external.with_name("w.data").write_bytes(bytes(15))
    assert "w.data is truncated" in refusal("inspect", external)
    external.with_name("w.data").unlink()
    assert "'w.data' is missing" in refusal("inspect", external)


@pytest.mark.parametrize("location", ["../w.data", "a/../../w.data", "{}/w.data", "link"])
def test_external_data_stays_in_the_folder(location, external, tmp_path):
    external.with_name("w.data").rename(tmp_path / "w.data")
    external.with_name("link").symlink_to(tmp_path / "w.data")
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    external.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal("inspect", external)


def test_bytes_must_match_the_shape(tmp_path):
    tensor = TensorProto(data_type=TensorProto.FLOAT, dims=[2**40], raw_data=bytes(4))
    model = save_model(tmp_path / "m.onnx", [node("Constant", [], ["y"], value=tensor)], {}, ["y"])
    assert "but has 4" in refusal("inspect", model)


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    nodes = [
        node("Odd", ["x"], ["a"], "first"),
        node("Odd", ["a"], ["b"]),
        node("Rare", ["b"], ["y"], domain="lab"),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1]}, ["y"])
    done = ferrule("inspect", model, "--json", status=1)
    assert [(op["name"], op["count"]) for op in json.loads(done.stdout)["unsupported"]] == [
        ("Odd", 2),
        ("lab.Rare", 1),
    ]
    assert "node 'first'" in done.stderr


def test_an_unknown_attribute_is_refused(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Relu", ["x"], ["y"], ceiling=6.0)], {"x": [1]}, ["y"])
    assert "'ceiling'" in refusal("inspect", model)


@pytest.mark.parametrize("versions", [(11, 13), (13, 11)])
def test_a_domain_that_is_imported_twice_has_its_highest_version(versions, tmp_path):
    nodes = [node("Softmax", ["x"], ["y"], axis=1)]
    model = onnx.load(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2, 2]}, ["y"], opset=versions[0]))
    model.opset_import.add(domain="ai.onnx", version=versions[1])
    onnx.save(model, tmp_path / "m.onnx")
    assert call(tmp_path / "m.onnx", tmp_path, x=0 * ramp(1, 2, 2))["y"].ravel().tolist() == [0.5] * 4


@pytest.mark.parametrize(("length", "scale"), [(7, 0.5), (4, 0.6), (5, 1.5), (3, 0.4)])
def test_aligned_corners_stay_corners(length, scale, tmp_path):
    resize = node(
        "Resize", ["x", "", "by"], ["y"], mode="linear", coordinate_transformation_mode="align_corners"
    )
    model = save_model(tmp_path / "m.onnx", [resize], {"x": ["n"]}, ["y"], {"by": np.float32([scale])})
    want = np.linspace(0, length - 1, int(length * scale))
    np.testing.assert_allclose(call(model, tmp_path, x=ramp(length))["y"], want, 1e-6)


def test_unpooling_puts_each_maximum_back(tmp_path):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("MaxPool", ["x"], ["peaks", "places"], **window),
        node("Shape", ["x"], ["shape"]),
        node("MaxUnpool", ["peaks", "places", "shape"], ["y"], **window),
    ]
    x = ramp(1, 2, 5, 5)
    want = np.zeros_like(x)
    want[..., 1::2, 1::2] = x[..., 1::2, 1::2]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2, "h", "w"]}, ["y"])
    np.testing.assert_array_equal(call(model, tmp_path, x=x)["y"], want)


@pytest.mark.parametrize("seed", range(4))
def test_nodes_may_stand_in_any_order(seed, tmp_path):
    inner = [node("Neg", ["sum"], ["negated"]), node("Add", ["late", "square"], ["sum"])]
    sides = {
        "then_branch": helper.make_graph(inner, "yes", [], [onnx.ValueInfoProto(name="negated")]),
        "else_branch": helper.make_graph([], "no", [], [onnx.ValueInfoProto(name="square")]),
    }
    nodes = [
        node("Mul", ["x", "x"], ["square"]),
        node("Add", ["square", "x"], ["late"]),
        node("If", ["c"], ["z"], **sides),
        node("Sub", ["z", "x"], ["y"]),
    ]
    nodes = [nodes[i] for i in np.random.default_rng(seed).permutation(4)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [3], "c": (bool, [])}, ["y"])
    assert call(model, tmp_path, x=ramp(3), c=True)["y"].tolist() == [0, -4, -12]


def test_nodes_that_need_each_other_are_refused(tmp_path):
    nodes = [node("Add", ["x", "y"], ["z"]), node("Neg", ["z"], ["y"])]
    assert "need each other" in refusal("inspect", save_model(tmp_path / "m.onnx", nodes, {"x": [1]}, ["y"]))


@pytest.mark.parametrize(
    ("name", "advice", "untrue"),
    [
        ("QOrderedMatMul", "QDQ", "optimiser"),
        ("MatMulBnb4", "quantised", "optimiser"),
        ("NhwcMaxPool", "ORT_ENABLE_EXTENDED", "QDQ"),
        ("BeamSearch", "optimiser", "QDQ"),
    ],
)
def test_advice_on_onnx_runtime_s_own_operators(name, advice, untrue, tmp_path):
    nodes = [node(name, ["x"], ["y"], domain="com.microsoft")]
    message = refusal("inspect", save_model(tmp_path / "m.onnx", nodes, {"x": [1]}, ["y"]))
    assert advice in message
    assert untrue not in message


def test_linear_scales_that_add_no_element_copy_the_image(tmp_path):
    """As in PyTorch and ONNX Runtime. From 7 elements on there is one more, and the samples move."""
    nodes = [node("Resize", ["x", "", "scales"], ["y"], mode="linear")]
    model = save_model(
        tmp_path / "m.onnx", nodes, {"x": [1, 1, "n"]}, ["y"], {"scales": np.float32([1, 1, 1.15])}
    )
    ferrule("compile", model, "-o", tmp_path / "package")
    np.testing.assert_array_equal(call(tmp_path / "package", tmp_path, x=ramp(1, 1, 6))["y"], ramp(1, 1, 6))
    moved = np.clip((np.arange(8) + 0.5) / 1.15 - 0.5, 0, 6)
    np.testing.assert_allclose(call(tmp_path / "package", tmp_path, x=ramp(1, 1, 7))["y"][0, 0], moved, 1e-6)
