"""ONNX Runtime's own operators, and narrow types, node by node against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from quantized_support import INT4, UINT4, Builder, Fed, packed

from support import call

F32 = np.float32


def compare(b, folder, steps=0, tolerance=2e-4, opset=21, **options):
    """Integers may differ by `steps`, in a few places: ONNX Runtime rounds in another order."""
    path = b.save(folder, opset, **options)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(path, settings).run(None, b.inputs)
    for (name, got), want in zip(call(path, folder, **b.inputs).items(), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=name)
        else:
            assert np.abs(got.astype(int) - want).max() <= steps, name
            assert np.sum(got != want) <= 1 + want.size // 50, name


@pytest.mark.parametrize("dtype", [INT4, UINT4, np.int8, np.int16, np.uint16])
def test_round_trips(dtype, tmp_path):
    b = Builder()
    forms = [((), {}), ((5,), {"axis": 0}), ((5, 3), {"axis": 1, "block_size": 3})]
    for shape, attributes in forms:
        scale, zero = b.scales(*shape), b.steps(*shape, dtype=dtype)
        b.add("DequantizeLinear", b.steps(5, 7, dtype=dtype), scale, zero, **attributes)
        x = Fed(b.normal(5, 7) * F32(0.2 if dtype in (INT4, UINT4) else 900))
        steps = b.add("QuantizeLinear", x, scale, zero, is_output=False, **attributes)
        b.add("DequantizeLinear", steps, scale, zero, **attributes)
    scale, zero = b.scales(7), b.steps(7, dtype=dtype)
    steps = b.add("ms.QuantizeLinear", Fed(b.normal(5, 7)), scale, zero, is_output=False, axis=1)
    b.add("ms.DequantizeLinear", steps, scale, zero, axis=1)
    compare(b, tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear(dtype, tmp_path):
    b = Builder()
    middle = dtype(120 if dtype == np.uint8 else -5)

    def quantized(*shape):
        return Fed(b.steps(*shape, dtype=dtype)), b.scales(), middle

    out = F32(0.0437), middle
    b.add("ms.QLinearAdd", *quantized(4, 1, 9), *quantized(7, 9), *out)
    b.add("ms.QLinearMul", *quantized(4, 7, 9), *quantized(9), *out)
    b.add("ms.QLinearSigmoid", *quantized(90), F32(1 / 256), middle)
    b.add("ms.QLinearLeakyRelu", *quantized(90), *out, alpha=0.3)
    b.add("ms.QLinearConcat", *out, *quantized(4, 9), *quantized(4, 2), *quantized(4, 5), axis=-1)
    b.add("ms.QLinearWhere", Fed(b.normal(8, 9) > 0), *quantized(8, 9), *quantized(9), *out)
    for opset in [11, 13]:
        lowest = dtype(np.iinfo(dtype).min)
        b.add("ms.QLinearSoftmax", *quantized(3, 6, 5), F32(1 / 256), lowest, axis=1, opset=opset)
    for last in [0, 1]:
        image = quantized(2, 6, 7, 8)
        b.add("ms.QLinearGlobalAveragePool", *image, *out, channels_last=last)
        form = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1], "count_include_pad": last}
        b.add("ms.QLinearAveragePool", *image, *out, channels_last=last, **form)
    compare(b, tmp_path, steps=1)


def test_integer_products(tmp_path):
    b = Builder()

    # Weights of 7 bits, since ONNX Runtime's sums may saturate on a CPU without VNNI.
    def weights(*shape):
        return b.steps(*shape, dtype=np.int8) // 2

    zeros = np.int8([1, -2, 0, 3, 0])
    for turned in [0, 1]:
        left = Fed(b.steps(*[(6, 8), (8, 6)][turned])), b.scales(), np.uint8(99)
        right = weights(*[(8, 5), (5, 8)][turned]), b.scales(5), zeros
        bias = b.steps(5, dtype=np.int16).astype(np.int32)
        b.add(
            "ms.QGemm", *left, *right, bias, F32(0.3), np.uint8(128), transA=turned, transB=turned, alpha=0.7
        )
        b.add("ms.QGemm", *left, *right, transA=turned, transB=turned)
    b.add("ms.DynamicQuantizeMatMul", Fed(b.normal(2, 3, 8)), weights(8, 5), b.scales(5), zeros, b.normal(5))
    b.add("ms.DynamicQuantizeMatMul", Fed(b.normal(8)), weights(8, 5), b.scales())
    x = Fed(b.steps(2, 3, 8))
    b.add(
        "ms.MatMulIntegerToFloat", x, weights(8, 5), b.scales(), b.scales(5), np.uint8(7), zeros, b.normal(5)
    )
    b.add("ms.MatMulIntegerToFloat", x, weights(8, 5), b.scales(5), b.scales())
    compare(b, tmp_path, steps=1)


@pytest.mark.parametrize(("bits", "dtype"), [(4, F32), (8, F32), (4, np.float16)])
def test_products_with_blocks(bits, dtype, tmp_path):
    b = Builder()
    for depth, block in [(64, 32), (40, 16), (7, 16)]:
        count = -(-depth // block)
        zeros = b.steps(6, count) >> 8 - bits
        choices = [None, packed(zeros) if bits == 4 else zeros]
        for zero in choices + [zeros.astype(dtype) + dtype(0.25)] * (bits == 4):
            inputs = Fed(b.normal(2, 3, depth, dtype=dtype)), b.steps(6, count, block * bits // 8)
            rest = b.scales(6, count, dtype=dtype), zero, None, b.normal(6, dtype=dtype)
            b.add("ms.MatMulNBits", *inputs, *rest, K=depth, N=6, bits=bits, block_size=block)
    compare(b, tmp_path, tolerance=2e-4 if dtype == F32 else 4e-3)


def test_tables_in_blocks(tmp_path):
    b = Builder()
    index = Fed([[0, -1, 3], [17, 2, -20]])
    for dtype in [INT4, UINT4]:
        for axis, blocked, shape in [(0, 1, (20, 3)), (1, 1, (20, 3)), (0, 0, (2, 40)), (1, 0, (2, 40))]:
            form = {"gather_axis": axis, "quantize_axis": blocked, "block_size": 16}
            for zero in [None, b.steps(*shape, dtype=dtype)]:
                table = b.steps(20, 40, dtype=dtype)
                b.add("ms.GatherBlockQuantized", table, index, b.scales(*shape), zero, **form)
    for bits in [4, 8]:
        zeros = b.steps(20, 3) >> 8 - bits
        for zero in [None, packed(zeros) if bits == 4 else zeros]:
            table = b.steps(20, 6 * bits)
            b.add("ms.GatherBlockQuantized", table, index, b.scales(20, 3), zero, bits=bits, block_size=16)
    b.add("ms.GatherBlockQuantized", b.steps(20, 16), Fed([1, 20, -21]), b.scales(20, 1), block_size=32)
    compare(b, tmp_path)


@pytest.mark.parametrize("gates", [(), (16,)])
def test_quantized_lstm(gates, tmp_path):
    b = Builder()
    weights = [b.steps(2, n, 16, dtype=np.int8) // 2 for n in (3, 4)]
    parameters = [b.scales(2, *gates) / 3, np.zeros((2, *gates), np.int8)] * 2
    states = Fed(b.normal(2, 2, 4)), Fed(b.normal(2, 2, 4))
    inputs = Fed(b.normal(5, 2, 3)), *weights, b.normal(2, 32), None, *states, b.normal(2, 12), *parameters
    b.add("ms.DynamicQuantizeLSTM", *inputs, results=(0, 1, 2), hidden_size=4, direction="bidirectional")
    compare(b, tmp_path)


def test_fused_layers(tmp_path):
    b = Builder()
    x = Fed(b.normal(2, 3, 8))
    b.add("ms.Gelu", x)
    b.add("ms.BiasGelu", x, b.normal(8))
    b.add("ms.FastGelu", x, b.normal(8))
    b.add("ms.FastGelu", x)
    b.add("ms.QuickGelu", x)
    b.add("ms.QuickGelu", x, alpha=1.0)
    b.add("LayerNormalization", x, b.normal(8), b.normal(8))
    b.add("SimplifiedLayerNormalization", x, b.normal(8), epsilon=0.1)
    b.add("ms.SkipLayerNormalization", x, Fed(b.normal(3, 8)), *b.normal(3, 8), results=(0, 3), epsilon=0.1)
    b.add("ms.SkipLayerNormalization", x, Fed(b.normal(2, 3, 8)), b.normal(8))
    b.add("ms.SkipSimplifiedLayerNormalization", x, Fed(b.normal(1, 3, 8)), *b.normal(2, 8), results=(0, 3))
    b.add("ms.FusedMatMul", x, Fed(b.normal(2, 5, 8)), transB=1, alpha=0.5)
    b.add("ms.FusedMatMul", Fed(b.normal(8)), Fed(b.normal(8, 2)), transA=1)
    turned = {"transBatchA": 1, "transBatchB": 1, "transA": 1}
    b.add("ms.FusedMatMul", Fed(b.normal(4, 2, 3, 5)), Fed(b.normal(4, 2, 3, 6)), **turned)
    for name, parameters in [
        ("Relu", {}),
        ("LeakyRelu", {"activation_alpha": 0.3}),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 1.3, "activation_gamma": 0.4}),
    ]:
        inputs = Fed(b.normal(3, 8)), b.normal(5, 8), b.normal(5)
        b.add("ms.FusedGemm", *inputs, transB=1, beta=2.0, activation=name, **parameters)
    image = Fed(b.normal(1, 2, 5, 5))
    for name, parameters in [("Clip", [-0.5, 2.0]), ("HardSigmoid", [0.3, 0.4]), ("LeakyRelu", [0.2])]:
        inputs = image, b.normal(3, 2, 3, 3), b.normal(3), Fed(b.normal(1, 3, 5, 5))
        b.add("ms.FusedConv", *inputs, pads=[1] * 4, activation=name, activation_params=parameters)
    compare(b, tmp_path, opset=14)


def test_embeddings(tmp_path):
    b = Builder()
    words, segments = (Fed(b.random.integers(0, n, (2, 5), np.int32)) for n in (9, 2))
    mask = Fed(np.int32([[1, 1, 1, 0, 0], [1] * 5]))
    shapes = [(9, 8), (7, 8), (2, 8), (8,), (8,)]
    tables = [b.normal(*shape) for shape in shapes]
    b.add("ms.EmbedLayerNormalization", words, segments, *tables, mask, results=(0, 1, 2))
    tables[2], places = None, Fed(np.int32([[6, 0, 2, 2, 1]]))
    b.add("ms.EmbedLayerNormalization", words, None, *tables, None, places, results=(0, 1))
    tables = [b.steps(*shape) for shape in shapes]
    b.add(
        "ms.QEmbedLayerNormalization",
        words,
        segments,
        *tables,
        mask,
        *b.scales(5),
        *b.steps(5),
        results=(0, 1),
    )
    compare(b, tmp_path)


def masks(b, keys):
    whole = b.random.integers(0, 2, (2, 3, keys), np.int32)
    whole[..., 0] = 1
    return [None, Fed(np.int32([2, keys])), Fed(whole[:, 0]), Fed(whole)]


def test_attention(tmp_path):
    b = Builder()
    x = Fed(b.normal(2, 3, 6))
    for mask in [*masks(b, 3), Fed(np.int32([3, 2, 1, 0]))]:
        b.add("ms.Attention", x, b.normal(6, 24), b.normal(24), mask, num_heads=2, mask_filter_value=-3.0)
    inputs = x, b.normal(6, 20), b.normal(20), None, None, Fed(b.normal(1, 2, 3, 3))
    b.add("ms.Attention", *inputs, num_heads=2, qkv_hidden_sizes=[4, 4, 12], scale=0.3)
    past, causal = Fed(b.normal(2, 2, 2, 4, 4)), {"num_heads": 2, "unidirectional": 1, "results": (0, 1)}
    b.add("ms.Attention", x, b.normal(6, 24), b.normal(24), masks(b, 7)[2], past, **causal)
    for shape in [(), (24,)]:
        inputs = Fed(b.steps(2, 3, 6)), b.steps(6, 24, dtype=np.int8) // 2, b.normal(24), F32(0.01)
        rest = b.scales(*shape), masks(b, 7)[2], np.uint8(120), b.steps(*shape, dtype=np.int8) // 32, past
        b.add("ms.QAttention", *inputs, *rest, **causal)
    compare(b, tmp_path)


def test_multi_head_attention(tmp_path):
    b = Builder()
    query = Fed(b.normal(2, 3, 8))
    for mask in masks(b, 5):
        inputs = query, Fed(b.normal(2, 5, 8)), Fed(b.normal(2, 5, 12)), b.normal(28), mask
        b.add("ms.MultiHeadAttention", *inputs, Fed(b.normal(2, 1, 3, 5)), num_heads=2)
    pasts = Fed(b.normal(2, 2, 5, 4)), Fed(b.normal(2, 2, 5, 4))
    b.add("ms.MultiHeadAttention", query, *pasts, b.normal(24), num_heads=2, scale=0.2)
    inputs = query, Fed(b.normal(2, 3, 8)), Fed(b.normal(2, 3, 8)), b.normal(24), None, None, *pasts
    b.add("ms.MultiHeadAttention", *inputs, num_heads=2, unidirectional=1, results=(0, 1, 2))
    compare(b, tmp_path)


def test_rotary_embedding(tmp_path):
    b = Builder()
    for turn in [0, 1]:
        places = Fed(b.random.integers(0, 9, (2, 3)))
        b.add("ms.RotaryEmbedding", Fed(b.normal(2, 3, 16)), places, *b.normal(2, 9, 4), interleaved=turn)
        b.add("ms.RotaryEmbedding", Fed(b.normal(2, 2, 3, 8)), Fed([4]), *b.normal(2, 9, 4), interleaved=turn)
        part = {"interleaved": turn, "num_heads": 2, "rotary_embedding_dim": 4}
        b.add("ms.RotaryEmbedding", Fed(b.normal(2, 3, 16)), places, *b.normal(2, 9, 2), **part)
    compare(b, tmp_path)


# The new tokens, the cache's length, and each row's earlier tokens.
CACHES = {
    "prompt": (4, 0, [0, 0]),
    "prompt with room": (4, 9, [0, 0]),
    "step": (1, 5, [5, 5]),
    "uneven step with room": (1, 9, [5, 2]),
    "further prompt": (3, 4, [4]),
}


@pytest.mark.parametrize("name", CACHES)
def test_group_query_attention(name, tmp_path):
    b = Builder()
    count, room, earlier = CACHES[name]
    batch, total = len(earlier), max(earlier) + count
    is_filled = np.arange(room)[:, None] < np.array(earlier)[:, None, None, None]
    pasts = [Fed(b.normal(batch, 2, room, 16) * is_filled) for _ in range(2)]
    apart = [Fed(b.normal(batch, count, width)) for width in (64, 32, 32)]
    lengths = Fed(np.int32(earlier) + np.int32(count - 1)), np.int32(total)
    tables = b.normal(2, 20, 8)
    places = Fed(b.random.integers(0, 9, (batch, count)))
    for inputs, rest, attributes in [
        (apart, [], {}),
        (apart, tables, {"do_rotary": 1, "local_window_size": 2}),
        (apart, [*tables, places], {"do_rotary": 1}),
        (apart, [None, None, None, Fed(b.normal(1, 4, count, total))], {"softcap": 1.5, "scale": 0.4}),
        ([Fed(b.normal(batch, count, 128)), None, None], tables, {"do_rotary": 1, "rotary_interleaved": 1}),
    ]:
        heads = {"num_heads": 4, "kv_num_heads": 2, "results": (0, 1, 2)}
        b.add("ms.GroupQueryAttention", *inputs, *pasts, *lengths, *rest, **heads, **attributes)
    compare(b, tmp_path)


def test_group_query_attention_finds_its_length_from_a_mask(tmp_path):
    """As language models are exported, with every size open."""
    b = Builder()
    mask = b.name_of(Fed(np.ones((2, 6), np.int64)))

    def inner(kind, *inputs, **attributes):
        return b.add(kind, *inputs, is_output=False, **attributes)

    last = inner("Cast", inner("Sub", inner("ReduceSum", mask, np.int64([1])), np.int64([1])), to=6)
    total = inner("Cast", inner("Gather", inner("Shape", mask), np.int64(1)), to=6)
    inputs = Fed(b.normal(2, 1, 128)), None, None, Fed(b.normal(2, 2, 5, 16)), Fed(b.normal(2, 2, 5, 16))
    heads = {"num_heads": 4, "kv_num_heads": 2, "results": (0, 1, 2), "do_rotary": 1}
    b.add("ms.GroupQueryAttention", *inputs, last, total, *b.normal(2, 20, 8), **heads)
    cache = ["batch", 2, "past", 16]
    shapes = {"x0": ["batch", "total"], "x1": ["batch", "count", 128], "x2": cache, "x3": cache}
    compare(b, tmp_path, shapes=shapes)
