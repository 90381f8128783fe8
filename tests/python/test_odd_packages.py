"""Hostile names, and packages that Python saves or finds damaged."""

import json
import os
import pickle
import zlib

import numpy as np
import pytest

import ferrule
from support import EXAMPLE, node, save_model


def test_weights_with_hostile_names_can_be_replaced(tmp_path):
    names = ["a.b", "a/b", "nul\0x", 'q"\n温']
    weights = {name: np.float32([i + 2]) for i, name in enumerate(names)}
    file = tmp_path / os.fsdecode(b"\xff.onnx")
    file.write_bytes(
        save_model(
            tmp_path / "m", [node("Concat", ["self", *names], ["y"], axis=0)], {"self": [1]}, ["y"], weights
        ).read_bytes()
    )
    model = ferrule.compile(file, weights="separate")
    model.set_weights({name: -value for name, value in model.weights.items()})
    with pytest.raises(ferrule.Error, match="'a/b' is missing"):
        model.set_weights({name: weights[name] for name in names if name != "a/b"})
    model.save(tmp_path / "saved")
    for each in (model, ferrule.load(tmp_path / "saved")):
        assert each(self=np.float32([1])).tolist() == [1, -2, -3, -4, -5]


def test_a_saved_package_keeps_its_checksum_and_a_truncated_one_is_refused(tmp_path):
    pickle.loads(pickle.dumps(ferrule.compile(EXAMPLE / "model.onnx", name="eos"))).save(tmp_path / "eos")
    library = (tmp_path / "eos/libeos.so").read_bytes()
    manifest = json.loads((tmp_path / "eos/manifest.json").read_text())
    assert manifest["shared_library"] == {"bytes": len(library), "crc32": zlib.crc32(library)}
    (tmp_path / "eos/libeos.so").write_bytes(library[:-5000])
    with pytest.raises(ferrule.Error, match="truncated"):
        ferrule.load(tmp_path / "eos")
