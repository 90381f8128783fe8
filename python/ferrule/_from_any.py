"""Turns whatever stands for a model in Python into files that the compiler reads."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ferrule._arrays import is_tensor, write_npz
from ferrule._core import Error
from ferrule._paths import by_path
from ferrule._sources import Source, is_instance


def _has_tensors(examples: Sequence[Any]) -> bool:
    trees = sys.modules.get("torch.utils._pytree")
    return bool(trees and any(map(is_tensor, trees.tree_leaves(list(examples)))))


def _as_arrays(examples: Sequence[Any]) -> list[Any]:
    trees = sys.modules["torch.utils._pytree"]
    return list(trees.tree_map(lambda x: x.numpy(force=True) if is_tensor(x) else x, list(examples)))


def source_of(
    model: Any,
    examples: Sequence[Any],
    scratch: Path,
    *,
    params: Any = None,
    polymorphic_shapes: Any = None,
    dynamic_shapes: Any = None,
    vjp_order: int = 0,
    taken_sizes: Sequence[str] = (),
) -> Source:
    """`params` is a file, or arrays by name."""
    file = scratch / "model"
    is_program = is_instance(model, "torch.export", "ExportedProgram")
    is_function = callable(model) and not is_program
    takes_tensors = is_function and _has_tensors(examples)
    is_module = is_instance(model, "torch.nn", "Module")
    may_be_jax = takes_tensors and not is_module and dynamic_shapes is None and "jax" in sys.modules
    is_module = is_module or (takes_tensors and polymorphic_shapes is None)
    is_traced = is_function and not is_module
    if polymorphic_shapes is not None and not is_traced:
        raise Error("polymorphic_shapes is for a JAX function; for a PyTorch module, use dynamic_shapes")
    if dynamic_shapes is not None and not is_module:
        raise Error("dynamic_shapes is for a PyTorch module; for a JAX function, use polymorphic_shapes")
    source = Source(file)

    def from_jax() -> Source:
        from ferrule import _from_jax

        arrays = _as_arrays(examples) if takes_tensors else examples
        return _from_jax.source_of(model, arrays, polymorphic_shapes, vjp_order, file)

    if is_traced:
        source = from_jax()
    elif is_module or is_program:
        from ferrule import _from_torch

        try:
            source = _from_torch.source_of(model, examples, dynamic_shapes, file, taken_sizes)
        except Exception as error:
            if not may_be_jax:
                raise
            # Only a trial tells which framework a function is written in.
            try:
                source = from_jax()
            except Exception:
                error.add_note("If the function is written in JAX, give NumPy arrays as its examples.")
                raise error from None
    elif isinstance(model, str | os.PathLike):
        source = Source(Path(model))
    elif isinstance(model, bytes | bytearray):
        file.write_bytes(model)
    elif is_instance(model, "onnx", "ModelProto"):
        file.write_bytes(model.SerializeToString())
    elif is_instance(model, "jax.export", "Exported"):
        file.write_bytes(model.serialize(vjp_order=vjp_order if model.has_vjp() else 0))
    else:
        raise Error(
            f"a {type(model).__name__} is no model; give a file, its bytes, a function of JAX or PyTorch, "
            "an nnx.Module, a torch.nn.Module or an onnx.ModelProto"
        )
    if params is None:
        return source
    if source.params:
        raise Error("an nnx.Module brings its own parameters; update the module in place of giving params")
    is_file = isinstance(params, str | os.PathLike)
    return replace(
        source, params=Path(params) if is_file else write_npz(scratch / "params.npz", by_path(params))
    )
