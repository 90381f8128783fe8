"""Models of quantised and fused operators, written as one call for each node."""

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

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
