"""How a function's flat arrays appear in Python: as named arguments and a result, each a pytree."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule._core import Error, Walker
from ferrule._trees import ARRAY, NONE, Tree, dict_of, from_names, tuple_of

DERIVATIVES = ("batch_jacobian", "batch_hessian", "jacobian", "hessian", "jvp", "vjp", "hvp")


@dataclass(frozen=True, slots=True)
class Interface:
    arguments: Tree
    """A dict, by the arguments' names."""
    result: Tree
    narrows: bool = False
    """64-bit inputs are taken for 32-bit ones, as JAX does unless x64 is enabled."""

    def in_order(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = self.arguments.keys
        if len(args) > len(names) or kwargs.keys() != set(names[len(args) :]):
            given = "".join(f", '{name}'" for name in kwargs)
            raise Error(
                f"the arguments are ({', '.join(names)}), but {len(args)} by position{given} were given"
            )
        return [*args, *(kwargs[name] for name in names[len(args) :])]

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        return Walker(self.arguments, None).flatten_parts(self.in_order(args, kwargs))

    def with_argument(self, name: str) -> Interface:
        arguments = Tree("dict", (*self.arguments.children, ARRAY), (*self.arguments.keys, name))
        return Interface(arguments, self.result, self.narrows)

    def has_counts(self, inputs: int, outputs: int) -> bool:
        return (len(self.arguments.paths()), len(self.result.paths())) == (inputs, outputs)

    def to_json(self) -> dict[str, Any]:
        return {
            "arguments": self.arguments.to_json(),
            "result": self.result.to_json(),
            "narrows": self.narrows,
        }

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> Interface:
        return Interface(Tree.from_json(data["arguments"]), Tree.from_json(data["result"]), data["narrows"])


def from_ports(inputs: Sequence[str], outputs: Sequence[str], source_format: str) -> Interface:
    """Where only names are known. Those of JAX and PyTorch are paths; ONNX's mean nothing."""
    has_paths = not source_format.startswith("ONNX")
    arguments = (has_paths and from_names(inputs)) or dict_of(inputs)
    results = ((has_paths and from_names(outputs)) or dict_of(outputs)).children
    return Interface(arguments, results[0] if len(results) == 1 else tuple_of(results))


def of_derivative(
    kind: str, base: Interface, inexact: Mapping[str, bool], inputs: Sequence[str], outputs: Sequence[str]
) -> Interface:
    """`inexact` has the base function's outputs. `inputs` and `outputs` are what the derivative adds."""

    def per_output(tree: Tree) -> Tree:
        return base.result.with_leaves(tree if has_slope else NONE for has_slope in inexact.values())

    floats = [name for name, has_slope in inexact.items() if has_slope]
    takes = {}
    if kind == "jvp":
        takes["tangents"] = dict_of([name.removesuffix("_tangent") for name in inputs])
        gives = per_output(ARRAY)
    elif kind == "vjp":
        takes["cotangent"] = per_output(ARRAY)
        gives = dict_of([name.removesuffix("_cotangent") for name in outputs])
    elif kind == "hvp":
        gives = dict_of([name.removesuffix("_hvp") for name in outputs])
        takes = {"weight": per_output(ARRAY), "tangents": gives}
    elif kind.endswith("jacobian"):
        first_row = outputs[: len(outputs) // len(floats)]
        gives = per_output(dict_of([name.removeprefix(f"d{floats[0]}_d") for name in first_row]))
    else:
        # The diagonal's names are d2_dX_dX.
        diagonal = [name.removeprefix("d2") for name in outputs[:: math.isqrt(len(outputs)) + 1]]
        wrt = [name[2 : len(name) // 2] for name in diagonal]
        takes["weight"] = per_output(ARRAY)
        gives = dict_of(wrt, dict_of(wrt))
    arguments = Tree("dict", (*base.arguments.children, *takes.values()), (*base.arguments.keys, *takes))
    return Interface(arguments, tuple_of([base.result, gives]), base.narrows)
