"""ONNX's own node tests, with inputs fed at run time."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from support import ferrule, refusal

DATA = Path(onnx.__file__).parent / "backend/test/data/node"
CASES = [folder.name.removeprefix("test_") for folder in sorted(DATA.iterdir())]

# The tests that must be refused, and what the message says. docs/onnx.md lists these and the two sets below.
REFUSED = {r"image_decoder": "decode the image before the call"}
# Their stored results are NumPy's random numbers; test_random_numbers.py checks the distributions.
RANDOM = r"bernoulli|training_dropout(_default)?(_mask)?$"
# Their stored results differ from those of PyTorch and ONNX Runtime, which test_onnx.py has.
DISPUTED = r"resize_downsample_scales_(linear|cubic)_align_corners|maxunpool_export_with_output_shape"
TYPES = set(range(TensorProto.FLOAT, TensorProto.BFLOAT16 + 1)) - {TensorProto.STRING}


def read_arrays(case, role, ports):
    """A sequence gives each of its tensors."""
    arrays = []
    for position, port in enumerate(ports):
        data = (DATA / f"test_{case}/test_data_set_0/{role}_{position}.pb").read_bytes()
        if port.type.HasField("optional_type"):
            arrays += numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
        elif port.type.HasField("sequence_type"):
            arrays += numpy_helper.to_list(onnx.SequenceProto.FromString(data))
        else:
            arrays.append(numpy_helper.to_array(TensorProto.FromString(data)))
    return arrays


def foreign_kind(graph):
    """What the refusal says of inputs or outputs that are no tensors of Ferrule's types."""
    inputs, outputs = (
        {port.type.tensor_type.elem_type for port in ports} for ports in (graph.input, graph.output)
    )
    if TensorProto.STRING in inputs | outputs:
        return "strings|STRING"
    if not inputs <= TYPES or not outputs <= TYPES | {TensorProto.UNDEFINED}:
        return "only tensors are supported|element type .* is not supported"
    return None


def expected_outputs(case, graph, inputs):
    if case.startswith("dft_inverse"):
        # The stored result has 1.9e-7 where the true one is 0, which is beyond the runner's tolerance.
        exact = np.fft.ifft(inputs[0].astype(float) @ [1, 1j], axis=1)
        return [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
    return read_arrays(case, "output", graph.output)


@pytest.mark.parametrize("case", CASES)
def test_node(case, tmp_path, flags=()):
    model = DATA / f"test_{case}/model.onnx"
    graph = onnx.load(model).graph
    if reason := foreign_kind(graph):
        assert re.search(reason, refusal("inspect", model))
        return
    inputs = read_arrays(case, "input", graph.input)
    np.savez(tmp_path / "in.npz", *inputs)
    words = ["run", model, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", *flags]
    if reasons := [reason for pattern, reason in REFUSED.items() if re.match(pattern, case)]:
        assert reasons[0] in refusal(*words)
        return
    ferrule(*words)
    for got, want in zip(
        np.load(tmp_path / "out.npz").values(), expected_outputs(case, graph, inputs), strict=True
    ):
        is_bfloat = want.dtype.name == "bfloat16"
        got = got.view(want.dtype) if is_bfloat else got
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if re.match(f"{RANDOM}|{DISPUTED}", case):
            continue
        if is_bfloat or want.dtype.kind == "f":
            # The tolerances of ONNX's own runner.
            np.testing.assert_allclose(
                got.astype(float), want.astype(float), 2**-6 if is_bfloat else 1e-3, 1e-7
            )
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("case", CASES[::11])
def test_node_interpreted(case, tmp_path):
    test_node(case, tmp_path, ["--interpret"])
