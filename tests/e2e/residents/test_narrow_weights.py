"""The integers of a quantised model as separate weights."""

import numpy as np
from quantized_support import INT4, Builder, Fed, packed
from resident_support import read_safetensors, safetensors

from support import ROOT, call, ferrule, refusal


def quantized_model(folder):
    """`y = ((w0[x0] - w2) * w1 + w3 * w4 + w5 * w6).reshape(w7)`"""
    b = Builder()

    def add(kind, *inputs):
        return b.add(kind, *inputs, is_output=False)

    table = add("DequantizeLinear", add("Gather", b.steps(3, 4), Fed([2, 0])), b.scales(), np.uint8(9))
    nibbles = add("DequantizeLinear", b.steps(2, 4, dtype=INT4), b.scales())
    bias = add("DequantizeLinear", np.int32([5, -6, 70, 8]), b.scales())
    b.add("Reshape", add("Sum", table, nibbles, bias), np.int64([8]))
    return b.save(folder), b.weights


def check(package, folder, w):
    (y,) = call(package, folder, x0=[2, 0]).values()
    expected = (
        (w["w0"][[2, 0]] - float(w["w2"])) * w["w1"] + w["w3"].astype(int) * w["w4"] + w["w5"] * w["w6"]
    )
    np.testing.assert_allclose(y, expected.ravel(), 1e-5, 1e-6)


def test_steps_zero_points_and_biases_can_be_replaced(tmp_path):
    model, weights = quantized_model(tmp_path)
    package = tmp_path / "package"
    ferrule("compile", model, "-o", package, "--weights", "separate")
    stored = read_safetensors(package / "params.safetensors")
    assert stored.keys() == weights.keys() - {"w7"}
    for name, array in stored.items():
        np.testing.assert_array_equal(
            array, packed(weights[name]) if name == "w3" else weights[name], strict=True
        )
    others = {"w0": 255 - weights["w0"], "w2": np.uint8(200), "w3": weights["w3"][::-1], "w5": -weights["w5"]}
    given = others | {"w3": packed(others["w3"])}
    (package / "params.safetensors").write_bytes(safetensors(stored | given))
    check(package, tmp_path, weights | others)
    np.savez(tmp_path / "params.npz", **given)
    ferrule("compile", model, "-o", tmp_path / "embedded", "--params", tmp_path / "params.npz")
    check(tmp_path / "embedded", tmp_path, weights | others)


def test_a_file_of_the_floats_alone(tmp_path):
    """It fits `--weights floats` as it is, and `--params` completes it for `--weights separate`."""
    model, weights = quantized_model(tmp_path)
    floats = {name: 2 * x for name, x in weights.items() if x.dtype == np.float32}
    (tmp_path / "floats.safetensors").write_bytes(safetensors(floats))
    for place in ["floats", "separate"]:
        ferrule("compile", model, "-o", tmp_path / place, "--weights", place)
        (tmp_path / place / "params.safetensors").write_bytes(safetensors(floats))
    check(tmp_path / "floats", tmp_path, weights | floats)
    assert "compile with --weights floats" in refusal(
        "run", tmp_path / "separate", "--inputs", tmp_path / "in.npz"
    )
    flags = ["--weights", "separate", "--params", tmp_path / "floats.safetensors"]
    ferrule("compile", model, "-o", tmp_path / "separate", *flags)
    check(tmp_path / "separate", tmp_path, weights | floats)


def test_pytorch_s_integer_buffers_are_weights(tmp_path):
    model = ROOT / "tests/e2e/formats/torch_fixtures/quantized_weights.pt2"
    ferrule("compile", model, "-o", tmp_path / "package", "--weights", "separate")
    file = tmp_path / "package/params.safetensors"
    stored = read_safetensors(file)
    stored["layers.0.steps"] = -stored["layers.0.steps"]
    file.write_bytes(safetensors(stored))
    steps, scales, zeros, bias = (stored[f"layers.0.{name}"] for name in ["steps", "scales", "zeros", "bias"])
    assert steps.dtype == np.int8
    (y,) = call(tmp_path / "package", tmp_path, x_0=np.eye(8, dtype=np.float32)).values()
    np.testing.assert_allclose(y, (steps.T - zeros) * scales + bias * 1e-3, 1e-5, 1e-6)
