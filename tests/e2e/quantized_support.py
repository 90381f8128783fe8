"""Models of quantised and fused operators, written as one call for each node."""

import ml_dtypes
import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from support import node, save_model

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


class Fed:
    """An array that the model takes as an input. Any other is an initializer."""

    def __init__(self, array):
        self.array = np.asarray(array)


class Builder:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights, self.outputs = [], {}, {}, []

    def normal(self, *shape, dtype=np.float32):
        return self.random.normal(size=shape).astype(dtype)

    def scales(self, *shape, dtype=np.float32):
        return np.asarray(self.random.uniform(0.01, 0.05, shape), dtype)

    def steps(self, *shape, dtype=np.uint8):
        limits = ml_dtypes.iinfo(dtype)
        return np.asarray(self.random.integers(limits.min, limits.max + 1, shape)).astype(dtype)

    def name_of(self, x):
        if x is None or isinstance(x, str):
            return x or ""
        place, letter = (self.inputs, "x") if isinstance(x, Fed) else (self.weights, "w")
        name = f"{letter}{len(place)}"
        place[name] = x.array if isinstance(x, Fed) else x
        return name

    def add(self, kind, *inputs, results=(0,), is_output=True, **attributes):
        """`kind` begins with "ms." for ONNX Runtime's own. `results` are the positions that are used."""
        names = [f"y{len(self.nodes)}_{i}" if i in results else "" for i in range(max(results) + 1)]
        domain = "com.microsoft" if kind.startswith("ms.") else ""
        arguments = [self.name_of(x) for x in inputs]
        self.nodes.append(node(kind.removeprefix("ms."), arguments, names, domain=domain, **attributes))
        self.outputs += filter(None, names) if is_output else []
        return names[0]

    def save(self, folder, opset=21, shapes=None, **options):
        ports = {name: (x.dtype, (shapes or {}).get(name, x.shape)) for name, x in self.inputs.items()}
        path = save_model(folder / "m.onnx", self.nodes, ports, self.outputs, self.weights, opset)
        model = onnx.load(path)
        model.ir_version = 10
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        onnx.save(model, path, **options)
        return path


def packed(numbers):
    """Two numbers of four bits to a byte, along the last axis."""
    even = np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, numbers.shape[-1] % 2)]).astype(np.uint8)
    return even[..., ::2] & 15 | even[..., 1::2] << 4


def save_small_network(folder):
    """A classifier of 32 x 32 images in ONNX's QDQ form; gives the file, an input and the reference's result.

    Its scales are powers of two, so that the reference's sums of floats are exact."""
    b = Builder()

    def inner(kind, *inputs, **attributes):
        return b.add(kind, *inputs, is_output=False, **attributes)

    def requantized(x, scale, zero):
        step = np.float32(scale), np.int8(zero)
        return inner("DequantizeLinear", inner("QuantizeLinear", x, *step), *step)

    def layer(kind, x, shape, **attributes):
        scales = np.float32(
            2.0 ** b.random.integers(-1, 1, shape[0]) / 2 ** (5 + np.log2(np.prod(shape[1:])) // 2)
        )
        weights = inner("DequantizeLinear", b.steps(*shape, dtype=np.int8), scales, axis=0)
        bias = inner(
            "DequantizeLinear", b.steps(shape[0], dtype=np.int8).astype(np.int32), scales / 32, axis=0
        )
        return inner(kind, x, weights, bias, **attributes)

    def block(x, shape, **attributes):
        y = layer("Conv", x, shape, pads=[shape[-1] // 2] * 4, **attributes)
        return requantized(inner("Relu", y), 1 / 32, -128)

    image = b.normal(1, 3, 32, 32)
    x = block(requantized(Fed(image), 1 / 32, 3), (16, 3, 3, 3))
    x = requantized(inner("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 1 / 32, -128)
    x = block(x, (32, 16, 3, 3))
    x = block(block(x, (32, 1, 3, 3), group=32, strides=[2, 2]), (64, 32, 1, 1))
    x = block(x, (32, 64, 3, 3), strides=[2, 2])
    b.add("Identity", layer("Gemm", inner("Flatten", x), (10, 512), transB=1))
    model = b.save(folder)
    (want,) = ReferenceEvaluator(str(model)).run(None, b.inputs)
    assert len(np.unique(want)) == want.size
    return model, image, want
