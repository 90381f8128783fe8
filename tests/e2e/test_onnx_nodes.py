"""ONNX's own node tests, for each operator that docs/formats.md lists, with inputs fed at run time."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from support import ROOT, ferrule

DATA = Path(onnx.__file__).parent / "backend/test/data/node"
TABLE = (ROOT / "docs/formats.md").read_text().split("### ONNX operators")[1].split("\n#")[0]
OPERATORS = set(re.findall(r"`(\w+)`", TABLE))
TYPES = set(range(TensorProto.FLOAT, TensorProto.BFLOAT16 + 1)) - {TensorProto.STRING}
TRAINING = re.compile(r"training_dropout(_default)?(_mask)?$|batchnorm_.*training_mode")


def is_claimed(folder):
    graph = onnx.load(folder / "model.onnx").graph
    types = {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}
    return types <= TYPES and {node.op_type for node in graph.node} <= OPERATORS


def read_arrays(folder, role):
    files = sorted(folder.glob(f"test_data_set_0/{role}_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


CASES = [folder for folder in sorted(DATA.iterdir()) if is_claimed(folder)]


def test_every_listed_operator_has_a_node_test():
    assert {node.op_type for case in CASES for node in onnx.load(case / "model.onnx").graph.node} == OPERATORS


@pytest.mark.parametrize("flags", [[], ["--interpret"]], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_node(case, flags, tmp_path):
    np.savez(tmp_path / "in.npz", *read_arrays(case, "input"))
    words = ["run", case / "model.onnx", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", *flags]
    if TRAINING.search(case.name):
        assert "evaluation mode" in ferrule(*words, status=1).stderr
        return
    ferrule(*words)
    for got, want in zip(np.load(tmp_path / "out.npz").values(), read_arrays(case, "output"), strict=True):
        is_bfloat = want.dtype.name == "bfloat16"
        got = got.view(want.dtype) if is_bfloat else got
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if is_bfloat or want.dtype.kind == "f":
            # The tolerances of ONNX's own runner.
            np.testing.assert_allclose(
                got.astype(float), want.astype(float), 2**-6 if is_bfloat else 1e-3, 1e-7
            )
        else:
            np.testing.assert_array_equal(got, want)
