import json
import pickle
import re
import shutil
import zipfile

import numpy as np
import pytest

from support import (
    EXAMPLE,
    SHARED,
    call,
    contents,
    ferrule,
    needs_shared,
    node,
    ramp,
    refusal,
    save_model,
)

MODEL = EXAMPLE / "model.onnx"
REFERENCE = np.loadtxt(EXAMPLE / "reference.txt", dtype=np.float32)
STATE = REFERENCE[:, :2]
BAD_INPUTS = SHARED / "bad_inputs/README.md"


def assert_refused(model, cause, tmp_path):
    before = set(tmp_path.iterdir())
    message = refusal("compile", model, "-o", tmp_path / "package")
    assert model.name in message and cause in message
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (MODEL.read_bytes()[:5000], "truncated"),
        (MODEL.read_bytes()[:-6], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html></html>", "web page"),
        (pickle.dumps({"weight": 1}), "torch.export"),
        (b"shopping list", "ONNX"),
    ],
    ids=["empty", "cut", "cut_between_fields", "lfs", "html", "pickle", "text"],
)
def test_foreign_files_are_refused(data, cause, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(data)
    assert_refused(tmp_path / "bad.onnx", cause, tmp_path)


@pytest.mark.parametrize(
    ("entry", "cause"), [("m/data.pkl", "checkpoint"), ("m/constants.pkl", "TorchScript")]
)
def test_pytorch_archives_are_refused(entry, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.pt", "w") as archive:
        archive.writestr(entry, pickle.dumps(1))
    assert_refused(tmp_path / "bad.pt", cause, tmp_path)


def test_missing_files_and_folders_are_refused(tmp_path):
    assert_refused(tmp_path / "absent.onnx", "no such file", tmp_path)
    assert_refused(EXAMPLE, "folder", tmp_path)
    assert "not a package" in refusal("run", EXAMPLE)


@needs_shared
@pytest.mark.parametrize(
    "file", sorted(set(SHARED.glob("bad_inputs/*")) - {BAD_INPUTS}), ids=lambda p: p.name
)
def test_shared_bad_inputs_are_refused_as_their_readme_says(file, tmp_path):
    (row,) = [
        line
        for line in BAD_INPUTS.read_text().splitlines()
        if line.count("|") > 3 and f"`{file.name}`" in line
    ]
    _, _, cause, wanted, _ = row.split("|")
    case = re.search("As `--params` for `(.+?)`", cause)
    words = [SHARED / case[1] / "model.jaxexport", "--params", file] if case else [file]
    message = refusal("compile", *words, "-o", tmp_path / "package")
    assert file.name in message and wanted.strip(" `") in message
    assert "; " in message, "the way out is missing"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", [[], ["launch"], ["compile", MODEL], ["run", MODEL, "--dim", "cells=x"]])
def test_usage_errors_exit_with_2(words):
    assert ferrule(*words, status=2).stderr


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"state": np.zeros((4, 3), "f")}, "[cells,2]"),
        ({"state": np.zeros(2, "f")}, "[cells,2]"),
        ({"arr_0": STATE, "arr_1": STATE}, "2 array(s)"),
        ({"stat": STATE}, "no array for the input 'state'"),
        ({"state": np.array([{}])}, "pickled"),
    ],
)
def test_wrong_inputs_are_refused(arrays, cause, compiled, eos, tmp_path):
    np.savez(tmp_path / "in.npz", **arrays)
    message = refusal(
        "run", eos if compiled else MODEL, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz"
    )
    assert "in.npz" in message and cause in message
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize("flags", [[], ["--interpret"], ["--dim", "cells=1,64"]])
def test_run_converts_any_layout_and_agrees_with_jax(flags, tmp_path):
    np.savez_compressed(tmp_path / "in.npz", np.asfortranarray(STATE.astype(">f8")))
    np.savez(tmp_path / "want.npz", log_energy=REFERENCE[:, 3:], log_pressure=REFERENCE[:, 2:3])
    words = ["run", MODEL, "--inputs", tmp_path / "in.npz", "--expect", tmp_path / "want.npz", *flags]
    assert "from f64 to f32" in ferrule(*words, "--rtol", "0", "--atol", "1e-5").stderr


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 0.0])
def test_expect_names_the_first_difference(wrong, eos, tmp_path):
    want = REFERENCE.copy()
    want[5, 3] = wrong
    np.savez(tmp_path / "in.npz", STATE)
    np.savez(tmp_path / "want.npz", want[:, 2:3], want[:, 3:])
    message = refusal("run", eos, "--inputs", tmp_path / "in.npz", "--expect", tmp_path / "want.npz")
    assert "'log_energy'" in message and "[5,0]" in message


def test_an_input_that_decides_a_size(tmp_path):
    inputs = {"x": [6], "shape": (np.int64, [2])}
    model = save_model(tmp_path / "m.onnx", [node("Reshape", ["x", "shape"], ["y"])], inputs, ["y"])
    x = np.arange(6, dtype="f")
    assert call(model, tmp_path, arr_0=x, arr_1=[3, 2])["y"].shape == (3, 2)
    words = ["compile", model, "-o", tmp_path / "fixed"]
    assert "--const shape=" in refusal(*words)
    assert "no input 'shap'" in refusal(*words, "--const", "shap=2,3")
    assert "cannot hold the value 1.5" in refusal(*words, "--const", "shape=1.5,4")
    np.save(tmp_path / "shape.npy", np.int32([2, 3]))
    for value in ["2,-1", "[2, 3]", tmp_path / "shape.npy"]:
        ferrule(*words, "--const", f"shape={value}")
        np.testing.assert_array_equal(call(tmp_path / "fixed", tmp_path, arr_0=x)["y"], x.reshape(2, 3))


def test_inspect_shows_models_and_packages_alike(eos):
    of_model = json.loads(ferrule("inspect", MODEL, "--name", "eos", "--json").stdout)
    assert of_model["functions"] == json.loads(ferrule("inspect", eos, "--json").stdout)["functions"]
    assert of_model["functions"][0]["inputs"] == [{"name": "state", "type": "f32", "shape": ["cells", 2]}]
    assert "log_energy: f32[cells,1]" in ferrule("inspect", eos).stdout
    assert "tanh" in ferrule("inspect", MODEL, "--after", "import").stdout


def test_inspect_prints_the_program_after_each_pass():
    def after(stage):
        flags = ["--device", "cuda"] if stage == "device" else []
        return ferrule("inspect", MODEL, "--derive", "jvp", "--after", stage, *flags).stdout

    listed = ferrule("inspect", MODEL, "--after", "nothing", status=2).stderr
    stages = listed.split("{")[1].split("}")[0].split(",")
    assert stages[:2] == ["import", "derive"] and stages[-3:] == ["lower", "device", "codegen"]
    texts = {stage: after(stage) for stage in stages}
    assert "jvp" not in texts.pop("import") and texts.pop("device").count(".entry") == 2
    assert all("jvp" in text for text in texts.values())
    assert after("schedule") == texts["lower"] != texts["arrange"]


def test_a_package_takes_only_the_defaults_of_options_for_compiling(eos):
    ferrule("inspect", eos, "--threads", "1", "--target", "native")
    for flags in (["--threads", "2"], ["--reproducible"], ["--dim", "cells=3"], ["--params", "w.npz"]):
        assert "already compiled" in ferrule("inspect", eos, *flags, status=2).stderr


def test_bench_prints_one_object(eos, tmp_path):
    np.savez(tmp_path / "in.npz", STATE)
    timing = json.loads(ferrule("bench", eos, "--inputs", tmp_path / "in.npz", "--json").stdout)
    assert 0 < timing["median_us"] <= timing["p99_us"] <= timing["max_us"] and timing["calls"] > 0


def test_the_same_input_gives_the_same_bytes(eos, tmp_path):
    shutil.copy(MODEL, tmp_path / "renamed.bin")
    for _ in range(2):
        ferrule("compile", "renamed.bin", "-o", "deep/eos/", cwd=tmp_path)
        assert contents(tmp_path / "deep/eos") == contents(eos)
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["eos"]


def test_only_a_package_is_replaced(eos, tmp_path):
    package = shutil.copytree(eos, tmp_path / "eos")
    (package / "notes.txt").write_text("mine")
    before = contents(package)
    assert "notes.txt" in refusal("compile", MODEL, "-o", package)
    assert "a file is in the way" in refusal("compile", MODEL, "-o", package / "notes.txt")
    assert "not a folder" in refusal("compile", MODEL, "-o", package / "notes.txt/inside")
    assert contents(package) == before


def test_arrays_that_hold_no_numbers_may_lie_unused(tmp_path):
    model = save_model(
        tmp_path / "m.onnx", [node("Mul", ["x", "w"], ["y"])], {"x": [2]}, ["y"], {"w": ramp(2)}
    )
    extras = {"names": np.array(["a", "b"]), "notes": np.array([{}]), "day": np.datetime64("2026-01-01")}
    np.savez(tmp_path / "params.npz", w=np.float32([3, 4]), **extras)
    np.savez(tmp_path / "want.npz", y=np.float32([0, 4]), **extras)
    flags = ["--params", tmp_path / "params.npz", "--expect", tmp_path / "want.npz"]
    for arrays in [{"x": ramp(2)}, {"arr_0": ramp(2)}]:
        assert call(model, tmp_path, *flags, **extras, **arrays)["y"].tolist() == [0, 4]


def test_keras_and_tflite_files_are_named(tmp_path):
    (tmp_path / "lite").write_bytes(b"\x1c\0\0\0TFL3" + bytes(40))
    assert "tf2onnx.convert --tflite" in refusal("inspect", tmp_path / "lite")
    with zipfile.ZipFile(tmp_path / "saved", "w") as archive:
        for name in ["metadata.json", "config.json", "model.weights.h5"]:
            archive.writestr(name, "{}")
    assert ".keras file" in refusal("inspect", tmp_path / "saved")
