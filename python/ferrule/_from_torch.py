"""Exports a PyTorch module, or a function of tensors."""

import contextlib
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from ferrule._core import Error
from ferrule._interface import Interface
from ferrule._sources import Source, Untrained
from ferrule._trees import ARRAY, Tree, container


def _tree_of(value: Any) -> Tree:
    if _pytree.tree_is_leaf(value):
        return ARRAY if isinstance(value, torch.Tensor) else Tree("fixed", value=value)
    parts, node = _pytree.tree_flatten(value, is_leaf=lambda part: part is not value)
    keys = list(value) if isinstance(value, Mapping) else getattr(value, "_fields", None)
    return container(value, keys, map(_tree_of, parts), node)


def _as_module(function: Callable[..., Any]) -> Any:
    """Its `forward` has the function's signature, from which the inputs take their names."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    with contextlib.suppress(ValueError):  # PyTorch's own functions have none.
        forward.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    module = torch.nn.Module()
    module.forward = forward
    return module


def _exported(model: Any, examples: Sequence[Any], dynamic_shapes: Any) -> Any:
    is_module = isinstance(model, torch.nn.Module)
    module = model if is_module else _as_module(model)
    try:
        inspect.signature(module.forward).bind(*examples)
    except TypeError as error:
        owner = "the module's forward()" if is_module else "the function"
        raise Error(f"give an example of each argument of {owner}: {error}") from None
    return torch.export.export(module, tuple(examples), dynamic_shapes=dynamic_shapes)


def _name_of_dim(symbol: Any, shapes: Any) -> str | None:
    """The root of a `Dim` such as `2 * half` is a source of its own, under its name."""
    sources = [source.name for source in shapes.var_to_sources.get(symbol, [])]
    names = (shapes.source_name_to_debug_name.get(source, source) for source in sources)
    return next((name for name in names if isinstance(name, str) and name.isidentifier()), None)


def _size_names(program: Any) -> dict[str, str]:
    """The names of the `Dim`s, which a file does not keep, by those that the reader gives in their place."""
    places: dict[Any, str] = {}
    names = {}
    for node in program.graph.find_nodes(op="placeholder"):
        for axis, extent in enumerate(getattr(node.meta.get("val"), "shape", ())):
            for symbol in extent.node.expr.free_symbols if isinstance(extent, torch.SymInt) else ():
                place = places.setdefault(symbol, f"{node.name}_dim{axis}")
                if name := _name_of_dim(symbol, extent.node.shape_env):
                    names[place] = name
    return names


def source_of(
    model: Any, examples: Sequence[Any], dynamic_shapes: Any, file: Path, taken_sizes: Sequence[str] = ()
) -> Source:
    is_program = isinstance(model, torch.export.ExportedProgram)
    program = model if is_program else _exported(model, examples, dynamic_shapes)
    # A name that another size has, or may have, would change what a caller's limit means.
    names = {
        place: name
        for place, name in _size_names(program).items()
        if name not in taken_sizes and not re.search(r"_dim\d+$", name)
    }
    with file.open("wb") as stream:
        torch.export.save(program, stream, extra_files={"ferrule_size_names.json": json.dumps(names)})
    return Source(file, interface=_interface_of(program), size_names=names, untrained=_untrained(program))


def _untrained(program: Any) -> dict[str, Untrained]:
    untrained: dict[str, Untrained] = {}
    for spec in program.graph_signature.input_specs:
        if spec.kind.name in ("BUFFER", "CONSTANT_TENSOR"):
            untrained[spec.target] = "buffer"
        elif spec.kind.name == "PARAMETER" and not program.state_dict[spec.target].requires_grad:
            untrained[spec.target] = "frozen"
    return untrained


def _interface_of(program: Any) -> Interface:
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
