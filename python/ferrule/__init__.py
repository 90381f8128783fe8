"""Compiles models from JAX, PyTorch and ONNX into native libraries, and calls them.

No framework is imported until it is used.
"""

from ferrule import nnx
from ferrule._compile import compile
from ferrule._convert import to_flax, to_jax, to_saved_model, to_torch
from ferrule._core import DeviceArray, Error, InternalError
from ferrule._core import version as __version__
from ferrule._export import export
from ferrule._jit import jit
from ferrule._model import Function, Model, load

__all__ = [
    "DeviceArray",
    "Error",
    "Function",
    "InternalError",
    "Model",
    "__version__",
    "compile",
    "export",
    "jit",
    "load",
    "nnx",
    "to_flax",
    "to_jax",
    "to_saved_model",
    "to_torch",
]
