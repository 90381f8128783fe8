"""--initial-state"""

import numpy as np
import pytest
from resident_support import safetensors

from support import call, ferrule, node, refusal, save_model

A, B, X = np.float32([[1, 2], [10, 20], [100, 200]])
STATE = ["--state", "s.a=next_a", "--state", "s.b=next_b"]


@pytest.fixture
def model(tmp_path):
    nodes = [node("Neg", [f"s.{name}"], [f"next_{name}"]) for name in "ab"]
    nodes.append(node("Sum", ["x", "s.a", "s.b"], ["y"]))
    return save_model(
        tmp_path / "m.onnx", nodes, {"x": [2], "s.a": [2], "s.b": [2]}, ["next_a", "next_b", "y"]
    )


def test_inputs_by_name_or_position_or_a_saved_state(model, tmp_path):
    np.savez(tmp_path / "named.npz", **{"s/b": B.astype(np.float64), "x": 2 * X, "s.a": A})
    np.savez(tmp_path / "placed.npz", 2 * X, A, B)
    (tmp_path / "saved").write_bytes(safetensors({"s.a": A, "s.b": B}))
    for file in ("named.npz", "placed.npz", "saved"):
        assert list(call(model, tmp_path, *STATE, "--initial-state", tmp_path / file, x=X)["y"]) == [111, 222]


def test_what_the_file_lacks_comes_from_params_or_is_noted(model, tmp_path):
    np.savez(tmp_path / "start.npz", **{"s.a": A})
    np.savez(tmp_path / "params.npz", **{"s.a": X, "s.b": B})
    flags = [*STATE, "--initial-state", tmp_path / "start.npz"]
    assert "start as zeros: s.b" in ferrule("inspect", model, *flags).stderr
    assert list(call(model, tmp_path, *flags, "--params", tmp_path / "params.npz", x=X)["y"]) == [111, 222]


@pytest.mark.parametrize(
    ("arrays", "flags", "cause"),
    [
        ({"s.a": A}, [], "has no state; say what to keep with --state"),
        ({"a": A}, STATE, "start.npz: it has no array of the state; name the arrays after these: s.a, s.b"),
        ({"s.a": A[:1]}, STATE, "start.npz: 's.a' is f32[1], but the state has it as f32[2]"),
        ({"arr_0": A, "arr_1": B}, STATE, "2 array(s) with no names, but the model has 3 input(s)"),
    ],
)
def test_refusals(model, tmp_path, arrays, flags, cause):
    np.savez(tmp_path / "start.npz", **arrays)
    flags = [*flags, "--initial-state", tmp_path / "start.npz"]
    assert cause in refusal("compile", model, "-o", tmp_path / "net", *flags)
    assert not (tmp_path / "net").exists()
