"""Runs the compiler's tensor IR as jax.lax operations. src/ir/ops.hpp gives each primitive's meaning."""

from __future__ import annotations

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ferrule._arrays import DTYPES
from ferrule._core import Error
from ferrule._lax_arrays import ARRAY_OPS
from ferrule._lax_library import LIBRARY, ROUTINES, as_softmax, with_stored_vjp
from ferrule._lax_selection import SELECTIONS

# Up to this many turns, a fold is written out, as pooling's are.
MOST_UNROLLED = 32


class Node(NamedTuple):
    """As python/binding/program.cpp makes it. A region is its parameters, its nodes and its results."""

    op: str
    fields: dict[str, Any]
    operands: Sequence[Any]
    results: Sequence[Any]
    types: Sequence[Any]
    regions: Sequence[Any]
    origin: str


SIZE_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": lambda a, b: 0 if isinstance(b, int) and b == 0 else a // b,
    "min": jax.core.min_dim,
    "max": jax.core.max_dim,
}


def evaluate_size(size: Any, variables: Mapping[str, Any]) -> Any:
    """An int, or one of JAX's symbolic dimensions."""
    if isinstance(size, tuple):
        return SIZE_OPERATORS[size[0]](evaluate_size(size[1], variables), evaluate_size(size[2], variables))
    return variables[size] if isinstance(size, str) else size


def dtype_of(type_name: str) -> Any:
    return jax.dtypes.canonicalize_dtype(DTYPES[type_name])


def as_jax(array: Any) -> Any:
    """Unless x64 is enabled, integers saturate: a large one in a model stands for "no limit"."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype != array.dtype and dtype.kind in "iu":
        array = np.clip(array, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return jnp.asarray(array.astype(dtype, copy=False))


@dataclass(frozen=True)
class Scope:
    sizes: Mapping[str, Any]
    weights: Mapping[str, Any]
    values: ChainMap[Any, Any]

    def run(self, region: Any, *arguments: Any) -> list[Any]:
        parameters, nodes, results = region
        inner = Scope(
            self.sizes, self.weights, self.values.new_child(dict(zip(parameters, arguments, strict=True)))
        )
        for node in map(Node._make, nodes):
            try:
                outputs = inner._apply(node, [inner.values[value] for value in node.operands])
            except Error as error:
                is_placed = node.regions or not node.origin
                raise Error(str(error) if is_placed else f"{node.origin}: {error}") from None
            inner.values.update(zip(node.results, outputs, strict=True))
        return [inner.values[value] for value in results]

    def size(self, size: Any) -> Any:
        return evaluate_size(size, self.sizes)

    def _apply(self, node: Node, x: list[Any]) -> Sequence[Any]:
        if node.op in CONTROL_OPS:
            return CONTROL_OPS[node.op](self, node, x)
        type_name, shape = node.types[0]
        if node.op in BIT_OPS:
            _check_bits_are_kept([type_name, *node.fields.get("from", [])])
        fields = {
            key: tuple(map(self.size, value)) if key in ("starts", "low", "high") else value
            for key, value in node.fields.items()
        }
        return [
            ARRAY_OPS[node.op](*x, dtype=dtype_of(type_name), shape=tuple(map(self.size, shape)), **fields)
        ]


BIT_OPS = {"bitcast", "pop_count", "leading_zeros", "shift_left", "shift_right_logical"}


def _check_bits_are_kept(type_names: Sequence[str]) -> None:
    if any(dtype_of(name) != DTYPES[name] for name in type_names):
        raise Error('it works on the bits of 64-bit numbers; set jax.config.update("jax_enable_x64", True)')


def _require(scope: Scope, node: Node, x: list[Any]) -> list[Any]:
    if node.fields["is_check"]:
        raise Error(
            f"JAX's own operations cannot raise the error {node.fields['message']!r}; remove that check, "
            "or call the model through ferrule.jit"
        )
    condition = scope.size(node.fields["condition"])
    if jax.export.is_symbolic_dim(condition):
        raise Error(
            f"JAX cannot rule out that {node.fields['message']}; fix the sizes, or give it constraints"
        )
    if condition == 0:
        raise Error(node.fields["message"])
    return []


def _branch(scope: Scope, node: Node, x: list[Any]) -> list[Any]:
    def taking(region: Any) -> Callable[[], list[Any]]:
        return lambda: scope.run(region)

    last = len(node.regions) - 1
    try:
        return list(lax.switch(jnp.where(x[0] < 0, last, x[0]), list(map(taking, node.regions))))
    except Error as error:
        raise Error(
            f"{error} (JAX traces every branch; if an input picks one, give it with `const=`)"
        ) from None


def _while(scope: Scope, node: Node, x: list[Any]) -> list[Any]:
    condition, body = node.regions
    return lax.while_loop(
        lambda state: scope.run(condition, *state)[0], lambda state: scope.run(body, *state), x
    )


def _repeat(scope: Scope, node: Node, x: list[Any]) -> list[Any]:
    turns = lax.iota(dtype_of("i64"), jax.core.max_dim(scope.size(node.fields["count"]), 0))
    return lax.scan(lambda state, i: (scope.run(node.regions[0], i, *state), None), x, turns)[0]


def _fold(scope: Scope, node: Node, x: list[Any]) -> list[Any]:
    """In order, so that a tie goes to the first, and so does its derivative."""
    axes, half = node.fields["axes"], len(x) // 2
    shape = tuple(map(scope.size, node.types[0][1]))
    count = math.prod(x[0].shape[axis] for axis in axes)
    width = math.prod(shape)
    rows = [jnp.moveaxis(each, axes, range(len(axes))).reshape(count, width) for each in x[:half]]
    combine: Callable[..., list[Any]] = jax.vmap(lambda *scalars: scope.run(node.regions[0], *scalars))
    state, _ = lax.scan(
        lambda state, row: (combine(*state, *row), None),
        [jnp.broadcast_to(initial, (width,)) for initial in x[half:]],
        rows,
        unroll=isinstance(count, int) and 0 < count <= MOST_UNROLLED,
    )
    return [each.reshape(shape) for each in state]


def _composite(scope: Scope, node: Node, x: list[Any]) -> Sequence[Any]:
    """JAX's own form of a function has the derivative that the compiler's rule for it has."""

    def defined_by(region: Any) -> Callable[..., list[Any]]:
        return lambda *operands: scope.run(region, *operands)

    fields = dict(node.fields)
    name, definition = fields.pop("name"), defined_by(node.regions[0])
    if name == "stored_vjp":
        return with_stored_vjp(definition, defined_by(node.regions[1]), x)
    if name == "masked_softmax":
        return [as_softmax(definition, x[0], **fields)]
    if name not in LIBRARY:
        return definition(*x)
    if name == "inverse_real_fft":
        fields["length"] = scope.size(node.types[0][1][-1])
    results = LIBRARY[name](*x, **fields)
    return results if len(node.results) > 1 else [results]


def _selection(scope: Scope, node: Node, x: list[Any]) -> list[Any]:
    sizes = scope.size(node.fields["rows"]), scope.size(node.fields["columns"]), node.fields["option"]
    results = jax.vmap(lambda *arrays: SELECTIONS[node.fields["name"]](*arrays, *sizes))(*x)
    return [
        y.reshape(tuple(map(scope.size, shape))).astype(dtype_of(element))
        for y, (element, shape) in zip(results, node.types, strict=True)
    ]


def _routine(scope: Scope, node: Node, x: list[Any]) -> list[Any]:
    name, element = node.fields["name"], node.fields["element"]
    if name in SELECTIONS:
        return _selection(scope, node, x)
    if name not in ROUTINES or (element.startswith("c") and name != "singular_values"):
        raise Error(f"{name} of {element} has no form in JAX here; call the model through ferrule.compile")
    if element.startswith("c"):
        x = [lax.complex(a[:, ::2], a[:, 1::2]) for a in x]
    results = ROUTINES[name](
        *x, scope.size(node.fields["rows"]), scope.size(node.fields["columns"]), node.fields["option"]
    )
    results = [jnp.stack([y.real, y.imag], -1) if jnp.iscomplexobj(y) else y for y in results]
    info = jnp.zeros(tuple(map(scope.size, node.types[-1][1])), dtype_of(node.types[-1][0]))
    return [
        *(
            y.reshape(tuple(map(scope.size, shape)))
            for y, (_, shape) in zip(results, node.types, strict=False)
        ),
        info,
    ]


CONTROL_OPS: dict[str, Callable[[Scope, Node, list[Any]], Sequence[Any]]] = {
    "constant": lambda scope, node, x: [as_jax(node.fields["value"])],
    "weight": lambda scope, node, x: [scope.weights[node.fields["name"]]],
    "size": lambda scope, node, x: [_size_value(scope.size(node.fields["size"]))],
    "require": _require,
    "branch": _branch,
    "while": _while,
    "repeat": _repeat,
    "fold": _fold,
    "composite": _composite,
    "routine": _routine,
}


def _size_value(size: Any) -> Any:
    return as_jax(np.asarray(size)) if isinstance(size, int) else jnp.asarray(size, dtype_of("i64"))
