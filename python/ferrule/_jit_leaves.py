"""The leaves of the arguments and the result of `ferrule.jit`: which are traced, and which are fixed."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.backend import backends
from jaxlib import xla_client

from ferrule._core import Sorter
from ferrule._sources import is_instance

CPU_ARRAY, OTHER_ARRAY, HOST_ARRAY, NUMBER, OTHER = range(5)
"""The kinds of leaf. JAX itself takes or refuses whatever else looks like an array."""
PLAIN, FIXES_NUMBER, DONATED = range(3)
"""The roles of a leaf's position."""


class _Kinds(dict[type, int]):
    def __missing__(self, kind: type) -> int:
        if kind is xla_client.ArrayImpl and list(backends()) == ["cpu"] and jax.device_count() == 1:
            self[kind] = CPU_ARRAY
        elif kind is np.ndarray or issubclass(kind, np.number | np.bool_):
            self[kind] = HOST_ARRAY
        elif issubclass(kind, int | float | complex):
            self[kind] = NUMBER
        else:
            is_array = any(hasattr(kind, name) for name in ("aval", "__array__", "__jax_array__"))
            self[kind] = OTHER_ARRAY if is_array else OTHER
        return self[kind]


KINDS = _Kinds()
"""By a leaf's type."""


def sorter(leaf_count: int) -> Sorter:
    return Sorter(KINDS, xla_client.batched_block_until_ready, leaf_count)


def in_modules(value: Any) -> Iterator[bool]:
    """For each leaf, whether it lies in an Equinox module."""
    for part in jax.tree.leaves(value, is_leaf=_is_module):
        yield from [_is_module(part)] * len(jax.tree.leaves(part))


def _is_module(value: Any) -> bool:
    return is_instance(value, "equinox", "Module")


@jax.tree_util.register_static
class Outline:
    """All of a result but its arrays."""

    def __init__(self, result: Any) -> None:
        leaves, self._structure = jax.tree.flatten(result)
        self._fixed = [
            (i, leaf)
            for i, (leaf, is_inside) in enumerate(zip(leaves, in_modules(result), strict=True))
            if KINDS[type(leaf)] == OTHER or (is_inside and KINDS[type(leaf)] == NUMBER)
        ]

    def arrays_of(self, result: Any) -> list[Any]:
        fixed = dict(self._fixed)
        return [leaf for i, leaf in enumerate(jax.tree.leaves(result)) if i not in fixed]

    def filled(self, arrays: list[Any]) -> Any:
        for i, leaf in self._fixed:
            arrays.insert(i, leaf)
        return jax.tree_util.tree_unflatten(self._structure, arrays)
