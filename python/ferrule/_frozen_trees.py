"""Stops flattening a frozen dataclass that is an argument time after time.

A simulator's model comes with every call, and its class may take longer to flatten it than the step takes.
"""

import copy
import dataclasses
import enum
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

Flat = tuple[Sequence[Any], Any]

CALLS_WORTH_STUDYING = 16
"""To find that its leaves last takes about as long as to flatten it so often."""

_CONSTANT = int | float | complex | str | bytes | enum.Enum | np.generic | jax.Array | None
_flatten: Callable[[Any], Flat] = jax.tree_util.default_registry.flatten


class _Record:
    """It holds no reference to the dataclass itself."""

    def __init__(self, value: Any) -> None:
        key, forget = id(value), _records.pop
        self._reference = weakref.ref(value, lambda _: forget(key, None))
        self.calls = 1
        self.flat: Flat | None = None
        self.fields: list[tuple[Iterable[Any], list[Any]]] = []
        """Of it and of each dataclass in it: what they are, and what they were."""

    def is_as_it_was(self) -> bool:
        """`object.__setattr__` changes even a frozen dataclass."""
        return all(all(map(operator.is_, now, before)) for now, before in self.fields)


_records: dict[int, _Record] = {}


def flatten(value: Any) -> Flat:
    record = _records.get(id(value))
    if record is None:
        if hasattr(value, "__dataclass_fields__") and hasattr(value, "__weakref__"):
            _records[id(value)] = _Record(value)
        return _flatten(value)
    record.calls += 1
    if record.calls == CALLS_WORTH_STUDYING:
        parts: list[Any] = []
        if _is_frozen(value, parts, record) and _lasts(value, parts):
            record.flat = _flatten(value)
    if record.flat and not record.is_as_it_was():
        record.flat = None
    return record.flat or _flatten(value)


def _lasts(value: Any, parts: Sequence[Any]) -> bool:
    """Whether `value`, which is frozen, will always flatten as it does now.

    Only the contents of its NumPy arrays can change, so a copy is flattened with other contents.
    """
    copies = {id(part): part.copy() if type(part) is np.ndarray else part for part in parts}
    arrays = [part for part in copies.values() if type(part) is np.ndarray]
    try:
        twin = copy.deepcopy(value, copies)
        leaves, structure = _flatten(twin)
        for change in (np.logical_not, np.zeros_like, np.ones_like):
            for array in arrays:
                array[...] = change(array)
            others, other_structure = _flatten(twin)
            if other_structure != structure or not all(map(operator.is_, leaves, others)):
                return False
    except Exception:  # The class need not accept such contents.
        return False
    return True


def _is_frozen(value: Any, parts: list[Any], record: _Record) -> bool:
    """Adds all that `value` holds, but for containers, to `parts`."""
    if isinstance(value, tuple):
        return all(_is_frozen(part, parts, record) for part in value)
    if dataclasses.is_dataclass(type(value)):
        fields = getattr(value, "__dict__", {})
        if not value.__dataclass_params__.frozen or any(
            field.name not in fields for field in dataclasses.fields(value)
        ):
            return False
        record.fields.append((fields.values(), list(fields.values())))
        return _is_frozen(tuple(fields.values()), parts, record)
    parts.append(value)
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufc"
    return isinstance(value, _CONSTANT) and not isinstance(value, jax.core.Tracer)
