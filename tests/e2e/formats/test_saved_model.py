"""The SavedModel reader, on models with TensorFlow's results that saved_model_fixtures/generate.py wrote."""

import json
import random
import shutil

import numpy as np
import pytest
from resident_support import read_safetensors

from support import ROOT, call, check_results, ferrule, refusal

FIXTURES = ROOT / "tests/e2e/formats/saved_model_fixtures"


def test_both_input_signatures_and_the_gradient(tmp_path):
    want, package = np.load(FIXTURES / "reusable.npz"), tmp_path / "net"
    flags = ["--weights", "separate", "--derive", "vjp", "--wrt", "weights/kernel"]
    ferrule("compile", FIXTURES / "reusable", *flags, "-o", package)
    assert set(read_safetensors(package / "params.safetensors")) == {"weights/kernel", "weights/bias"}
    x, y = want["x"], want["y"]
    check_results(package, tmp_path, [x[:1]], [y[:1]])
    check_results(package, tmp_path, [x], [y], "--function", "call_1")
    check_results(
        package, tmp_path, [x, np.ones_like(y)], [y, want["kernel_cotangent"]], "--function", "call_1_vjp"
    )


@pytest.mark.parametrize("path", ["polymorphic", "polymorphic/saved_model.pb"])
def test_names_and_sizes(path, tmp_path):
    want = np.load(FIXTURES / "polymorphic.npz")
    functions = json.loads(ferrule("inspect", FIXTURES / path, "--json").stdout)["functions"]
    assert {each["name"]: each["sizes"] for each in functions} == {"main": ["b"], "score": ["n"]}
    got = call(FIXTURES / path, tmp_path, "--const", "unused=0", left=want["left"], right=want["right"])
    got |= call(FIXTURES / path, tmp_path, "--function", "score", x=want["left"])
    for name in ("count", "sum", "scores"):
        np.testing.assert_allclose(got[f"result.{name}"], want[name], 1e-5, strict=True)


def test_keras_layers_that_write_their_state_back_unchanged(tmp_path):
    want = np.load(FIXTURES / "layers.npz")
    check_results(FIXTURES / "layers", tmp_path, [want["x"]], [want["y"]])


def test_casts_of_inputs_variables_and_outputs(tmp_path):
    want = np.load(FIXTURES / "casts.npz")
    check_results(FIXTURES / "casts", tmp_path, [want["i"], want["x"]], [want["y"]], rtol=0, atol=0)
    functions = json.loads(ferrule("inspect", FIXTURES / "casts", "--json").stdout)["functions"]
    assert {each["name"]: each["sizes"] for each in functions} == {"main": ["b"]}


def test_a_signature_that_changes_a_variable_is_refused():
    text = refusal("inspect", FIXTURES / "training")
    assert "changes a variable" in text
    assert "serving_default" in text


def test_plain_tensorflow_is_pointed_to_tf2onnx():
    text = refusal("inspect", FIXTURES / "plain")
    assert "Relu" in text
    assert "tf2onnx" in text


@pytest.mark.parametrize(
    "name", ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
)
def test_damage_is_refused(name, tmp_path):
    folder = shutil.copytree(FIXTURES / "polymorphic", tmp_path / "model")
    whole = (folder / name).read_bytes()
    chance = random.Random(0)
    for _ in range(15):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        (folder / name).write_bytes(data)
        assert ferrule("inspect", folder, "--after", "import", status=None).returncode in (0, 1)
    damaged = whole[: len(whole) // 2] if name.endswith(".pb") else bytes([whole[0] ^ 1]) + whole[1:]
    (folder / name).write_bytes(damaged)
    assert "truncated or corrupt" in refusal("inspect", folder)
