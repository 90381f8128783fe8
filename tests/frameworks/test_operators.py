"""Each program against PyTorch itself: as exported, decomposed to Core ATen, and through ONNX."""

import layers  # noqa: F401
import meanings  # noqa: F401
import numerics  # noqa: F401
import pytest
import quantized
import torch
from harness import PROGRAMS, SIZES, Wrapper

from support import check_results, ferrule, refusal


def save(program, form, folder):
    exported = program.export()
    if form == "onnx":
        torch.onnx.export(exported, f=folder / "model.onnx", verbose=False)
        return folder / "model.onnx"
    torch.export.save(
        exported.run_decompositions() if form == "decomposed" else exported, folder / "model.pt2"
    )
    return folder / "model.pt2"


def check_package(program, model, folder):
    ferrule("compile", model, "-o", folder / "package")
    for run in range(len(SIZES)):
        check_results(
            folder / "package", folder, [x.numpy() for x in program.inputs(run)], program.expected(run)
        )


CASES = [
    (name, form)
    for name, program in PROGRAMS.items()
    for form in ["exported", "decomposed", "onnx"]
    if {"onnx": program.onnx, "decomposed": program.decomposes}.get(form, True)
]


@pytest.mark.parametrize(("name", "form"), CASES)
def test_program(name, form, tmp_path):
    check_package(PROGRAMS[name], save(PROGRAMS[name], form, tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("name", "rest", "cause"),
    [
        ("dequantize_per_channel", (1, *quantized.INT8), "[8] for axis 1 of [4,8]"),
        ("dequantize_per_token", (*quantized.INT8, torch.float32), "[4,1] for the rows"),
    ],
)
def test_scales_that_do_not_fit_are_named(name, rest, cause, tmp_path):
    """The export does not look at them."""
    module = Wrapper(lambda *x: getattr(quantized.Q, name)(*x, *rest), [])
    inputs = torch.ones(4, 8, dtype=torch.int8), torch.ones(3), torch.zeros(3, dtype=torch.int64)
    torch.export.save(torch.export.export(module, inputs), tmp_path / "model.pt2")
    message = refusal("inspect", tmp_path / "model.pt2")
    assert f"its argument 'scales' is f32[3], but must have the shape {cause}" in message
    assert name in message


# These use only what the older exporter, which traces to TorchScript, can write.
TRACEABLE = "layers_1d resizes recurrent cells"


@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize("name", TRACEABLE.split())
def test_traced_onnx(name, opset, tmp_path):
    program = PROGRAMS[name]
    axes = {f"x{i}": varying for i, varying in enumerate(program.varying_axes())}
    options = {"dynamo": False, "opset_version": opset, "input_names": list(axes), "dynamic_axes": axes}
    torch.onnx.export(program.module(), program.inputs(0), tmp_path / "model.onnx", **options)
    check_package(program, tmp_path / "model.onnx", tmp_path)
