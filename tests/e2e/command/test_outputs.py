"""--outputs keeps some outputs, and never refuses what only the others need."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest

from support import call, ferrule, node, ramp, refusal, save_model


def listed(results):
    return [(name, y.tolist()) for name, y in results.items()]


@pytest.fixture
def model(tmp_path):
    nodes = [
        node("Neg", ["x"], ["negated"]),
        node("NonZero", ["x"], ["places"]),
        node("RandomNormalLike", ["x"], ["noise"]),
        node("Mystery", ["x", "text"], ["unknown"]),
        node("Add", ["x", "x"], ["next"]),
    ]
    path = save_model(tmp_path / "m.onnx", nodes, {"x": [3]}, [each.output[0] for each in nodes])
    proto = onnx.load(path)
    proto.graph.input.append(onnx.helper.make_tensor_value_info("text", onnx.TensorProto.STRING, [1]))
    onnx.save(proto, path)
    return path


def test_onnx_outputs_come_in_the_order_given(model, tmp_path):
    assert "Mystery" in refusal("inspect", model)
    ferrule("compile", model, "-o", tmp_path / "package", "--outputs", "next,places,neg*")
    assert "seed" not in ferrule("inspect", tmp_path / "package").stdout
    assert listed(call(tmp_path / "package", tmp_path, x=ramp(3))) == [
        ("next", [0, 2, 4]),
        ("places", [[1, 2]]),
        ("negated", [0, -1, -2]),
    ]


def test_state_stays_and_derivatives_follow(model, tmp_path):
    assert list(call(model, tmp_path, "--outputs", "negated", "--state", "x=next")) == ["negated"]
    results = call(model, tmp_path, "--outputs", "next", "--function", "jacobian", x=ramp(3))
    assert listed(results)[1:] == [("dnext_dx", (2 * np.eye(3)).tolist())]


def test_a_wrong_name_lists_the_outputs(model):
    message = refusal("inspect", model, "--outputs", "nest")
    assert all(word in message for word in ["m.onnx", "'nest'", "next", "unknown"])


@pytest.mark.parametrize("form", ["export", "text"])
def test_jax_leaves_out_an_unsupported_call(form, tmp_path):
    @jax.jit
    def inner(x, unknown):
        return x * 2, unknown + 1

    def function(x):
        target = jax.ffi.ffi_call("mystery", jax.ShapeDtypeStruct(x.shape, x.dtype))
        doubled, unknown = inner(x, target(x))
        return {"a": unknown, "b": doubled}

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("mystery")]
    exported = jax.export.export(jax.jit(function), disabled_checks=allowed)(spec)
    path = tmp_path / "model"
    path.write_bytes(exported.serialize() if form == "export" else exported.mlir_module().encode())
    assert "mystery" in refusal("inspect", path)
    assert listed(call(path, tmp_path, "--outputs", "result.b", x=ramp(3))) == [("result.b", [0, 2, 4])]
