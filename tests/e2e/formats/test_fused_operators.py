"""The operators of ONNX Runtime's optimisers, against their formulas."""

import math

import numpy as np
import pytest
from quantized_support import Builder, Fed

from support import check_results, refusal


def check(b, folder, expected):
    expected = [y if y.dtype == np.int32 else y.astype(np.float32) for y in expected]
    check_results(b.save(folder, 14), folder, b.inputs.values(), expected)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def rms_normalized(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1)


def normalized(x):
    return rms_normalized(x - x.mean(-1, keepdims=True))


def test_layers(tmp_path):
    b = Builder()
    (x, skip), (gain, shift, bias), table = b.normal(2, 2, 3, 8), b.normal(3, 8), b.normal(5, 8)
    words, total, z = np.int32([[4, 0, 1], [2, 2, 3]]), x + skip + bias, x + bias
    b.add("ms.Gelu", Fed(x))
    b.add("ms.BiasGelu", Fed(x), bias)
    b.add("ms.FastGelu", Fed(x), bias)
    b.add("ms.QuickGelu", Fed(x))
    fast = z * (1 + np.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z**3))) / 2
    expected = [gelu(x), gelu(z), fast, x / (1 + np.exp(-1.702 * x))]
    b.add("SimplifiedLayerNormalization", Fed(x), gain, epsilon=0.1)
    b.add("ms.SkipLayerNormalization", Fed(x), Fed(skip), gain, shift, bias, results=(0, 3), epsilon=0.1)
    b.add("ms.SkipSimplifiedLayerNormalization", Fed(x), Fed(skip), gain, bias, epsilon=0.1)
    expected += [
        rms_normalized(x) * gain,
        normalized(total) * gain + shift,
        total,
        rms_normalized(total) * gain,
    ]
    inputs = Fed(words), None, table, table / 2, None, gain, shift, Fed(np.int32([[1, 1, 0], [1, 1, 1]]))
    b.add("ms.EmbedLayerNormalization", *inputs, results=(0, 1), epsilon=0.1)
    expected += [normalized(table[words] + table[:3] / 2) * gain + shift, np.int32([2, 3])]
    b.add("ms.FusedMatMul", Fed(x), table, transB=1, alpha=0.5)
    b.add("ms.FusedGemm", Fed(x[0]), table, transB=1, activation="LeakyRelu", activation_alpha=0.5)
    clipped = {"activation": "Clip", "activation_params": [-1.0, 2.0]}
    b.add("ms.FusedConv", Fed(x), table[:3, :3, None], None, Fed(skip), **clipped)
    y = x @ table.T
    check(
        b, tmp_path, [*expected, y / 2, np.maximum(y[0], y[0] / 2), np.clip(table[:3, :3] @ x + skip, -1, 2)]
    )


def heads(x, count):
    return x.reshape(*x.shape[:2], count, -1).swapaxes(1, 2)


def attention(query, key, value, is_visible):
    weights = np.exp(query @ key.swapaxes(2, 3) / math.sqrt(query.shape[3])) * is_visible
    y = (weights / weights.sum(3, keepdims=True) @ value).swapaxes(1, 2)
    return y.reshape(*y.shape[:2], -1)


def rotated(x, angles):
    z = (x[..., : x.shape[3] // 2] + 1j * x[..., x.shape[3] // 2 :]) * np.exp(1j * angles)
    return np.concatenate([z.real, z.imag], 3)


def test_attention(tmp_path):
    b = Builder()
    x, weights, bias, past = b.normal(2, 3, 6), b.normal(6, 24) / 3, b.normal(24), b.normal(2, 2, 2, 4, 4)
    parts = np.split(x @ weights + bias, 3, 2)
    query, key, value = (heads(part, 2) for part in parts)
    b.add("ms.Attention", Fed(x), weights, bias, Fed(np.int32([2, 3])), num_heads=2)
    expected = [attention(query, key, value, np.arange(3) < np.reshape([2, 3], (2, 1, 1, 1)))]
    inputs = *map(Fed, parts), None, None, None, *map(Fed, past)
    b.add("ms.MultiHeadAttention", *inputs, num_heads=2, unidirectional=1, results=(0, 1))
    keys, values = np.concatenate([past, [key, value]], 3)
    expected += [attention(query, keys, values, np.tri(3, 7, 4)), keys]

    angles = b.normal(9, 2)
    tables = np.cos(angles), np.sin(angles)
    b.add("ms.RotaryEmbedding", Fed(query), Fed([4]), *tables)
    expected.append(rotated(query, angles[4:7]))

    # One shared head, whose cache has room for one more step.
    cache = np.pad(past[:, :, :1], [(0, 0)] * 3 + [(0, 4), (0, 0)])
    inputs = Fed(parts[0]), Fed(key[:, 0]), Fed(value[:, 0]), *map(Fed, cache), Fed(np.int32([6, 6]))
    form = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "results": (0, 1, 2)}
    b.add("ms.GroupQueryAttention", *inputs, np.int32(7), *tables, **form)
    cache = cache.copy()
    cache[:, :, :, 4:7] = rotated(key[:, :1], angles[4:7]), value[:, :1]
    check(b, tmp_path, [*expected, attention(expected[-1], *cache, np.tri(3, 8, 4)), *cache])


X, WEIGHTS = Fed(np.zeros((1, 2, 8), np.float32)), np.zeros((8, 24), np.float32)
GROUP = [X, X, X, None, None, np.int32([1]), np.int32(2)]


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "cause"),
    [
        ("Attention", [X, WEIGHTS], {"do_rotary": 1}, "'do_rotary' is 1"),
        ("Attention", [X, WEIGHTS], {"past_present_share_buffer": 1}, "past_present_share_buffer"),
        ("Attention", [X, WEIGHTS, None, np.zeros(5, np.int32)], {}, "its mask 'w1' is i32[5]"),
        ("Attention", [X, WEIGHTS[:, :23]], {}, "does not divide"),
        ("MultiHeadAttention", [X], {}, "packed queries"),
        ("MultiHeadAttention", [X, X, X, *[None] * 5, np.int32(0)], {}, "past_sequence_length"),
        ("MultiHeadAttention", [X, X, X], {"results": (0, 3)}, "its output qk"),
        ("GroupQueryAttention", GROUP, {"kv_num_heads": 2, "smooth_softmax": 1}, "smooth_softmax"),
        ("GroupQueryAttention", [*GROUP, *[None] * 4, WEIGHTS[0]], {"kv_num_heads": 2}, "head_sink"),
        ("RotaryEmbedding", [X, X, X, X, X], {}, "its input 4 ('x4') is not supported"),
        ("RotaryEmbedding", [X], {"is_packed_batching": 1}, "is_packed_batching"),
    ],
)
def test_variants_are_refused_by_name(kind, inputs, attributes, cause, tmp_path):
    b = Builder()
    b.add(f"ms.{kind}", *inputs, num_heads=2, **attributes)
    assert cause in refusal("inspect", b.save(tmp_path))
