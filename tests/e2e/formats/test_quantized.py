"""Narrow types and quantised operators, against ONNX's reference evaluator and the operators' formulas."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from quantized_support import INT4, UINT4, Builder, Fed, packed

from support import check_results, refusal

F32 = np.float32


def check(b, folder, expected, **options):
    check_results(b.save(folder, **options), folder, b.inputs.values(), expected)


def real(steps, scale, zero):
    return (steps.astype(F32) - np.asarray(zero).astype(F32)) * scale


def to_steps(x, scale, zero):
    return np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8)


def narrow_model(dtype):
    b = Builder()
    forms = [((), {}), ((5,), {"axis": 0}), ((5, 3), {"axis": 1, "block_size": 3})]
    for width in [7, 8]:
        for shape, attributes in forms:
            scale, zero = b.scales(*shape), b.steps(*shape, dtype=dtype)
            b.add("DequantizeLinear", b.steps(5, width, dtype=dtype), scale, zero, **attributes)
            x = Fed(b.normal(5, width) * F32(0.2 if dtype in (INT4, UINT4) else 900))
            steps = b.add("QuantizeLinear", x, scale, zero, is_output=False, **attributes)
            b.add("DequantizeLinear", steps, scale, zero, **attributes)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    steps = b.add("QuantizeLinear", x, b.scales(), is_output=False, output_dtype=code)
    b.add("Cast", b.add("Transpose", steps, is_output=False), to=onnx.TensorProto.INT32)
    # Not as raw bytes, but in `int32_data`.
    listed = helper.make_tensor("", code, [3, 3], b.steps(9, dtype=dtype).astype(int))
    assert listed.int32_data
    b.add("Cast", b.add("Constant", value=listed, is_output=False), to=onnx.TensorProto.FLOAT)
    return b


@pytest.mark.parametrize(
    ("dtype", "is_external"), [(INT4, False), (UINT4, True), (np.int16, False), (np.uint16, False)]
)
def test_narrow_types(dtype, is_external, tmp_path):
    b = narrow_model(dtype)
    expected = ReferenceEvaluator(str(b.save(tmp_path))).run(None, b.inputs)
    check(b, tmp_path, expected, save_as_external_data=is_external, size_threshold=0)


def test_an_input_is_quantised_by_blocks_where_the_accuracy_level_allows_it(tmp_path):
    b = Builder()
    steps, scales, x = b.steps(32, 64) >> 4, b.scales(32, 2), b.normal(3, 2, 32)
    x[1, 0] = 0
    form = {"K": 64, "N": 32, "block_size": 32, "accuracy_level": 4}
    b.add("ms.MatMulNBits", Fed(x.reshape(3, 64)), packed(steps).reshape(32, 2, 16), scales, **form)
    step = np.maximum(np.abs(x).max(-1, keepdims=True), 1e-30) / 127
    rounded = (np.round(x / step) * step).reshape(3, 64)
    check(b, tmp_path, [rounded @ real(steps, scales.repeat(32, 1), 8).T])


def test_weights_in_blocks(tmp_path):
    b, expected = Builder(), []
    for bits, kind in [(4, "none"), (4, "packed"), (4, "floats"), (8, "none"), (8, "packed")]:
        steps, zeros, scales = b.steps(6, 48) >> 8 - bits, b.steps(6, 3) >> 8 - bits, b.scales(6, 3)
        pack = packed if bits == 4 else np.asarray
        zeros = {"none": zeros * 0 + 2 ** (bits - 1), "packed": zeros, "floats": zeros + F32(0.5)}[kind]
        given = {"none": None, "packed": pack(zeros), "floats": zeros}[kind]
        weights = real(steps, scales.repeat(16, 1), zeros.repeat(16, 1))
        x, bias, form = b.normal(2, 3, 40), b.normal(6), {"bits": bits, "block_size": 16}
        blocks = pack(steps).reshape(6, 3, -1)
        b.add(
            "ms.MatMulNBits", Fed(x), blocks, scales, given, None, bias, K=40, N=6, accuracy_level=4, **form
        )
        expected.append(x @ weights[:, :40].T + bias)
        if kind != "floats":
            b.add("ms.GatherBlockQuantized", pack(steps), Fed([[5, -2]]), scales, given, **form)
            expected.append(weights[[[5, -2]], :])
    steps = b.steps(6, 48, dtype=INT4)
    b.add("ms.GatherBlockQuantized", steps, Fed([1, 6]), scales, block_size=16)
    check(b, tmp_path, [*expected, real(steps, scales.repeat(16, 1), 0)[[1, 0]] * F32([[1], [0]])])


def test_qlinear_operators(tmp_path):
    b = Builder()
    first, second = ((b.steps(2, 3, 4, 4), b.scales(), np.uint8(zero)) for zero in (120, 131))
    x, y, out = real(*first), real(*second), (F32(0.0437), np.uint8(100))
    first, second = ((Fed(steps), *rest) for steps, *rest in (first, second))
    b.add("ms.QLinearAdd", *first, *second, *out)
    b.add("ms.QLinearMul", *first, *second, *out)
    b.add("ms.QLinearSigmoid", *first, *out)
    b.add("ms.QLinearLeakyRelu", *first, *out, alpha=0.25)
    b.add("ms.QLinearAveragePool", *first, *out, kernel_shape=[1, 2], strides=[1, 2])
    b.add("ms.QLinearGlobalAveragePool", *first, *out, channels_last=1)
    b.add("ms.QLinearReduceMean", *first, *out, axes=[1], keepdims=0)
    b.add("ms.QLinearSoftmax", *first, *out, axis=1, opset=13)
    b.add("ms.QLinearConcat", *out, *first, *second, axis=2)
    b.add("ms.QLinearWhere", Fed(x > y), *first, *second, *out)
    expected = [x + y, x * y, 1 / (1 + np.exp(-x)), np.maximum(x, x / 4), (x[..., ::2] + x[..., 1::2]) / 2]
    expected += [x.mean((1, 2), keepdims=True), x.mean(1), np.exp(x) / np.exp(x).sum(1, keepdims=True)]
    expected += [np.concatenate([x, y], 2), np.maximum(x, y)]
    check(b, tmp_path, [to_steps(z, *out) for z in expected])


def dynamically_rounded(x):
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = F32((high - low) / 255)
    zero = np.rint(-low / scale)
    return real(to_steps(x, scale, zero), scale, zero)


def test_integer_products(tmp_path):
    b = Builder()
    left, right = (b.steps(3, 8), b.scales(), np.uint8(99)), (b.steps(8, 4, dtype=np.int8), b.scales(4) / 9)
    zeros, bias, x = np.int8([1, -2, 0, 3]), np.int32([900, -50, 3, 0]), b.normal(3, 8)
    weights, out = real(*right, zeros), (F32(0.03), np.uint8(128))
    product = real(*left) @ weights
    b.add("ms.QGemm", Fed(left[0]), *left[1:], right[0].T, right[1], zeros, bias, *out, transB=1, alpha=0.5)
    b.add("ms.MatMulIntegerToFloat", Fed(left[0]), right[0], left[1], right[1], left[2], zeros, x[0, :4])
    b.add("ms.DynamicQuantizeMatMul", Fed(x), *right, zeros)
    expected = [to_steps((product + bias * left[1] * right[1]) / 2, *out), product + x[0, :4]]
    expected.append(dynamically_rounded(x) @ weights)

    inputs, memory, states = b.normal(4, 2, 8), 0, [np.zeros((2, 1), F32)]
    recurrent = b.steps(1, 4, dtype=np.int8), F32([0.01]), np.int8([2])
    parameters = right[1][None], zeros[None], *recurrent[1:]
    b.add("ms.DynamicQuantizeLSTM", Fed(inputs), right[0][None], recurrent[0][None], *[None] * 5, *parameters)
    for time, drive in enumerate(dynamically_rounded(inputs) @ weights):
        total = drive + (dynamically_rounded(states[-1]) @ real(*recurrent) if time else 0)
        admitted, shown, kept = np.split(1 / (1 + np.exp(-total[:, :3])), 3, 1)
        memory = kept * memory + admitted * np.tanh(total[:, 3:])
        states.append(shown * np.tanh(memory))
    check(b, tmp_path, [*expected, np.stack(states[1:])[:, None]])


X, STEPS, ONE = Fed(np.zeros((2, 32), F32)), np.zeros((4, 32), np.int8), F32(1)
BLOCKS = X, np.zeros((4, 2, 8), np.uint8)
FORM = {"K": 32, "N": 4, "block_size": 16}


def ones(*shape, dtype=F32):
    return np.ones(shape, dtype)


# The operator, its inputs and attributes, and what the refusal says.
REFUSALS = [
    (
        "DequantizeLinear",
        [STEPS, ones(5)],
        {"axis": 0},
        "'w1' is f32[5], but must have the shape [4] for axis 0",
    ),
    (
        "DequantizeLinear",
        [STEPS, ONE, ones(3, dtype=np.int8)],
        {},
        "'w2' is i8[3], but must have the shape [32]",
    ),
    ("DequantizeLinear", [STEPS, ones(4, 3)], {"block_size": 16}, "[4,2] for blocks of 16 along axis 1"),
    (
        "DequantizeLinear",
        [STEPS, ones(4, 1)],
        {"block_size": 16},
        "'w1' is f32[4,1], but must have the shape",
    ),
    ("DequantizeLinear", [STEPS, ones(4, 2)], {"block_size": -16}, "block_size must be positive"),
    ("QuantizeLinear", [X, ones(2, 2)], {}, "'w0' is f32[2,2], but must have the shape [2,32]"),
    ("QuantizeLinear", [X, ONE, ones(dtype=INT4)], {}, "the output 'y0_0' has 4 bits"),
    ("DequantizeLinear", [Fed(ones(4, dtype=UINT4)), ONE], {}, "input 'x0': the element type UINT4"),
    ("Cast", [X], {"to": onnx.TensorProto.INT4}, "the element type INT4 is not supported here"),
    ("Neg", [ones(4, dtype=INT4)], {}, "'w0' has 4 bits"),
    ("MatMulInteger", [STEPS, STEPS.T, None, ones(3, dtype=np.int8)], {}, "'w2' is i8[3]"),
    ("ms.QLinearSigmoid", [STEPS, ones(4), None, ONE], {}, "'w1' is f32[4], but must have the shape []"),
    ("ms.MatMulNBits", [*BLOCKS, ones(4, 3)], FORM, "'w1' is f32[4,3], but must have the shape [4,2]"),
    ("ms.MatMulNBits", [*BLOCKS, ones(8), ones(4, 2, dtype=np.uint8)], FORM, "'w2' is u8[4,2]"),
    ("ms.MatMulNBits", [*BLOCKS, ones(4, 1)], FORM | {"block_size": 32}, "must have the shape [4,1,16]"),
    ("ms.MatMulNBits", [*BLOCKS, ones(8)], FORM | {"bits": 2}, "'bits' is 2"),
    ("ms.MatMulNBits", [*BLOCKS, ones(8), None, ones(32, dtype=np.int32)], FORM, "g_idx"),
    ("ms.GatherBlockQuantized", [STEPS.astype(INT4), Fed([0]), ones(4, 2)], {}, "must have the shape [4,1]"),
]


@pytest.mark.parametrize(("kind", "inputs", "attributes", "cause"), REFUSALS)
def test_refusal(kind, inputs, attributes, cause, tmp_path):
    b = Builder()
    b.add(kind, *inputs, **attributes)
    message = refusal("inspect", b.save(tmp_path))
    assert cause in message
    assert "y0_0" in message or "input 'x0'" in message


def test_bytes_that_do_not_fill_a_tensor_of_four_bits(tmp_path):
    b = Builder()
    short = numpy_helper.from_array(ones(6, dtype=INT4), "short")
    short.dims[0] = 7
    b.add("Cast", b.add("Constant", value=short, is_output=False), to=onnx.TensorProto.FLOAT)
    message = refusal("inspect", b.save(tmp_path))
    assert "tensor 'short'" in message
    assert "takes 4 bytes, but has 3" in message
