"""Flattens a frozen dataclass only once, however often it is an argument.

A simulator's model comes with every call, and its class may take longer to flatten it than the step takes.
"""

import dataclasses
import enum
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

Flat = tuple[Sequence[Any], Any]

_CONSTANT = int | float | complex | str | bytes | enum.Enum | np.generic | jax.Array | None
_flatten = jax.tree_util.default_registry.flatten


class _Record:
    """It holds no reference to the dataclass itself."""

    def __init__(self, value: Any) -> None:
        key, forget = id(value), _records.pop
        self._reference = weakref.ref(value, lambda _: forget(key, None))
        self._may_be_frozen = True
        self._known: tuple[Flat, list[Any], list[bytes]] | None = None

    def flatten(self, value: Any) -> Flat:
        if self._known:
            flat, others, contents = self._known
            if _contents(others) == contents:
                return flat
        flat = _flatten(value)
        arrays: list[Any] = []
        self._may_be_frozen = self._may_be_frozen and _is_frozen(value, arrays)
        if self._may_be_frozen:
            # Each call reads the leaves anew, but the structure may follow from any other array's contents.
            leaves = set(map(id, flat[0]))
            others = [array for array in arrays if id(array) not in leaves]
            self._known = flat, others, _contents(others)
        return flat


_records: dict[int, _Record] = {}


def flatten(value: Any) -> Flat:
    if record := _records.get(id(value)):
        return record.flatten(value)
    if hasattr(value, "__dataclass_fields__") and hasattr(value, "__weakref__"):
        _records[id(value)] = _Record(value)
    return _flatten(value)


def _contents(arrays: list[Any]) -> list[bytes]:
    return list(map(np.ndarray.tobytes, arrays))


def _is_frozen(value: Any, arrays: list[Any]) -> bool:
    """But for the contents of its NumPy arrays, which it adds to `arrays`."""
    if type(value) is np.ndarray:
        arrays.append(value)
        return not value.dtype.hasobject
    if isinstance(value, tuple):
        return all(_is_frozen(part, arrays) for part in value)
    if dataclasses.is_dataclass(type(value)):
        parts = tuple(getattr(value, field.name, None) for field in dataclasses.fields(value))
        return value.__dataclass_params__.frozen and _is_frozen(parts, arrays)
    return isinstance(value, _CONSTANT) and not isinstance(value, jax.core.Tracer)
