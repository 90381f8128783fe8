"""Exports a PyTorch module."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from ferrule._core import Error
from ferrule._interface import Interface
from ferrule._trees import ARRAY, Tree, container


def _tree_of(value: Any) -> Tree:
    if _pytree.tree_is_leaf(value):
        return ARRAY if isinstance(value, torch.Tensor) else Tree("fixed", value=value)
    parts, node = _pytree.tree_flatten(value, is_leaf=lambda part: part is not value)
    keys = list(value) if isinstance(value, Mapping) else getattr(value, "_fields", None)
    return container(value, keys, map(_tree_of, parts), node)


def save(model: Any, examples: Sequence[Any], dynamic_shapes: Any, file: Path) -> Interface:
    program = model
    if isinstance(model, torch.nn.Module):
        try:
            inspect.signature(model.forward).bind(*examples)
        except TypeError as error:
            raise Error(f"give an example of each argument of the module's forward(): {error}") from None
        program = torch.export.export(model, tuple(examples), dynamic_shapes=dynamic_shapes)
    with file.open("wb") as stream:
        torch.export.save(program, stream)

    def rebuilt(structure: Any, specs: Sequence[Any], kind: str) -> Any:
        arguments = [spec.arg for spec in specs if spec.kind.name == kind]
        return structure.unflatten([getattr(argument, "value", torch.empty(0)) for argument in arguments])

    signature = program.graph_signature
    args, kwargs = rebuilt(program.call_spec.in_spec, signature.input_specs, "USER_INPUT")
    result = rebuilt(program.call_spec.out_spec, signature.output_specs, "USER_OUTPUT")
    known = program.module_call_graph[0].signature.forward_arg_names or []
    names = [*(known[i] if i < len(known) else f"arg{i}" for i in range(len(args))), *kwargs]
    return Interface(
        Tree("dict", tuple(map(_tree_of, [*args, *kwargs.values()])), tuple(names)), _tree_of(result)
    )
