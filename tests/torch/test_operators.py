"""Each program against PyTorch itself: as exported, decomposed to Core ATen, and through ONNX."""

import layers  # noqa: F401
import pytest
import torch
from harness import PROGRAMS, SIZES

from support import check_results, ferrule


def save(program, form, folder):
    exported = program.export()
    if form == "onnx":
        torch.onnx.export(exported, f=folder / "model.onnx", verbose=False)
        return folder / "model.onnx"
    torch.export.save(
        exported.run_decompositions() if form == "decomposed" else exported, folder / "model.pt2"
    )
    return folder / "model.pt2"


CASES = [
    (name, form)
    for name, program in PROGRAMS.items()
    for form in ["exported", "decomposed", "onnx"]
    if program.onnx or form != "onnx"
]


@pytest.mark.parametrize(("name", "form"), CASES)
def test_program(name, form, tmp_path):
    program = PROGRAMS[name]
    ferrule("compile", save(program, form, tmp_path), "-o", tmp_path / "package")
    for run in range(len(SIZES)):
        check_results(
            tmp_path / "package", tmp_path, [x.numpy() for x in program.inputs(run)], program.expected(run)
        )
