"""What `ferrule.jit` returns.

Outside any trace, a call is a `jax.jit` of one native call, on leaves that native code has sorted. Inside
one, it is a marked `jit`.
"""

import functools
import itertools
import types
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.core import trace_state_clean

from ferrule._core import APART, FIXED, Error
from ferrule._frozen_trees import flatten
from ferrule._jit_eager import EagerCall
from ferrule._jit_leaves import (
    DONATED,
    FIXES_NUMBER,
    KINDS,
    NUMBER,
    OTHER,
    PLAIN,
    Outline,
    in_modules,
    sorter,
)
from ferrule._jit_marks import marked
from ferrule._xla_calls import PREFIX

Key = int | str
"""An argument's position or name."""

_config: Any = jax.config

_NEEDS_VALUE = (TypeError, IndexError, ValueError, AttributeError)
"""What is raised where a tracer stands for a condition, an extent, a loop's end or an enum's member."""

_TRACES_WORTH_A_WARNING = 8


class Jitted:
    def __init__(self, fn: Callable[..., Any], static: Collection[Key], donated: Collection[Key]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._static, self._donated = fn, frozenset(static), frozenset(donated)
        self._counts_back = any(isinstance(key, int) and key < 0 for key in static)
        self._signatures: dict[tuple[Any, ...], _Signature] = {}
        # Structures compare fastest with those of the last call, which may be the same objects.
        self._last: tuple[list[Any], _Signature | None] = [], None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jitted, (self._fn, self._static, self._donated)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _config.jax_disable_jit:
            return self._fn(*args, **kwargs)
        static = _with_positions(self._static, len(args)) if self._counts_back else self._static
        leaves: list[Any] = []
        parts: list[Any] = []
        named = sorted(kwargs.items()) if kwargs else ()
        for key, value in itertools.chain(enumerate(args), named):
            if key in static:
                # The hash tells if the last call's value has changed since.
                parts.append((key, (type(value), _hash_of(value, "the static argument", key)), value))
            else:
                own, structure = flatten(value)
                leaves += own
                parts.append((key, None, structure))
        last_parts, signature = self._last
        if signature is None or parts != last_parts:
            signature = self._signature_of(parts, leaves, len(args))
        self._last = parts, signature
        try:
            return signature.call(leaves, signature.roles)
        except Error:
            raise
        except _NEEDS_VALUE as error:
            return signature.call_with_fixed_numbers(leaves, error)
        except FloatingPointError:
            self._fn(*args, **kwargs)  # As JAX does for `jax_debug_nans`, to name the operation.
            raise

    def _signature_of(self, parts: list[Any], leaves: list[Any], count: int) -> "_Signature":
        signature = self._signatures.get(tuple(parts))
        if signature is None:
            signature = _Signature(self._fn, parts, leaves, _with_positions(self._donated, count))
            self._signatures[tuple(parts)] = signature
        return signature


def _with_positions(keys: frozenset[Key], count: int) -> frozenset[Key]:
    return frozenset(key + count if isinstance(key, int) and key < 0 else key for key in keys)


def _hash_of(value: Any, role: str, key: Key) -> int:
    try:
        return hash(value)
    except TypeError:
        raise Error(
            f"{role} {key} is a {type(value).__name__}, which cannot be hashed; give a value that cannot "
            "change, such as a tuple or a frozen dataclass"
        ) from None


class _Signature:
    """The calls whose arguments have one structure, and the same static values."""

    def __init__(
        self, fn: Callable[..., Any], parts: Sequence[Any], leaves: Sequence[Any], donated: Collection[Key]
    ) -> None:
        self._fn, self._parts = fn, parts
        self._name = getattr(fn, "__name__", type(fn).__name__)
        keys = [key for key, kind, structure in parts if not kind for _ in range(structure.num_leaves)]
        self._donated = {i for i, key in enumerate(keys) if key in donated}
        trees = [value for (_, kind, _), value in zip(parts, self._values(leaves), strict=True) if not kind]
        # `jax.jit` would refuse this call, so it can only have been written for `equinox.filter_jit`.
        is_filtered = any(KINDS[type(leaf)] == OTHER for leaf in leaves)
        self.roles = bytes(
            FIXES_NUMBER
            if (is_inside or is_filtered) and KINDS[type(leaf)] == NUMBER
            else DONATED
            if key in donated
            else PLAIN
            for key, leaf, is_inside in zip(keys, leaves, in_modules(trees), strict=True)
        )
        self._sort = sorter(len(leaves)).sort
        self._functions: dict[Any, Any] = {}
        self._calls: dict[Any, Any] = {}

    def _values(self, leaves: Sequence[Any]) -> list[Any]:
        rest = iter(leaves)
        return [
            value if kind else value.unflatten(itertools.islice(rest, value.num_leaves))
            for _, kind, value in self._parts
        ]

    def _place(self, position: int) -> str:
        """Of a leaf, for a message."""
        places = [
            f"{key}{jax.tree_util.keystr(path)}"
            for key, kind, structure in self._parts
            if not kind
            for path, _ in jax.tree.leaves_with_path(structure.unflatten(range(structure.num_leaves)))
        ]
        return places[position]

    def call(self, leaves: list[Any], roles: bytes) -> Any:
        places, forms, fixed, packed, apart = self._sort(leaves, roles, _config.jax_enable_x64)
        is_eager = trace_state_clean()
        try:
            call = self._calls.get((is_eager, places, forms, fixed))
        except TypeError:
            for i in _where(places, FIXED):
                _hash_of(leaves[i], "the argument", self._place(i))
            raise
        if call is None:
            call = self._calls[is_eager, places, forms, fixed] = self._make_call(
                leaves, places, fixed, is_eager
            )
        if not is_eager:
            arrays, outline = call(leaves)
            return outline.filled(arrays)
        try:
            return call(packed, apart)
        except (TypeError, OverflowError):
            self._require_arrays(leaves, _where(places, APART))
            raise
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            _, is_status, message = str(error).partition(f"INVALID_ARGUMENT: {PREFIX}")
            if is_status:
                raise Error(message) from None
            raise

    def _require_arrays(self, leaves: Sequence[Any], positions: Sequence[int]) -> None:
        """JAX's own message would give a place among arguments that the user has never seen."""
        for i in positions:
            try:
                jax.typeof(leaves[i])
            except (TypeError, OverflowError) as error:
                raise Error(f"JAX cannot take the argument {self._place(i)}: {error}") from None

    def call_with_fixed_numbers(self, leaves: list[Any], error: Exception) -> Any:
        """For a function that needs the values of Python's numbers, as `equinox.filter_jit` gives them."""
        tried = [self.roles]
        for kinds in (bool, int, int | float | complex):
            roles = bytes(
                FIXES_NUMBER if KINDS[type(leaf)] == NUMBER and isinstance(leaf, kinds) else role
                for leaf, role in zip(leaves, tried[0], strict=True)
            )
            if roles not in tried:
                tried.append(roles)
                try:
                    result = self.call(leaves, roles)
                except Error:
                    raise
                except _NEEDS_VALUE:
                    continue
                self.roles = roles
                return result
        raise error

    def _function(self, fixed: dict[int, Any]) -> Any:
        """Of the leaves that are traced."""

        def flat(*arrays: Any) -> tuple[list[Any], Outline]:
            leaves = list(arrays)
            for position, leaf in fixed.items():
                leaves.insert(position, leaf)
            arguments = dict(zip((key for key, _, _ in self._parts), self._values(leaves), strict=True))
            args = [arguments.pop(key) for key in list(arguments) if isinstance(key, int)]
            result = self._fn(*args, **arguments)
            outline = Outline(result)
            return outline.arrays_of(result), outline

        return marked(flat, self._name)

    def _warn_of_changes(self, fixed: dict[int, Any]) -> None:
        before = dict(zip(*next(reversed(self._functions)), strict=True))
        places = ", ".join(self._place(i) for i in fixed if fixed[i] != before.get(i))
        warnings.warn(
            f"{self._name} is compiled again for each new value of the argument {places}; "
            "give a number that changes as an array, with jnp.asarray",
            stacklevel=5,
        )

    def _make_call(self, leaves: Sequence[Any], places: bytes, fixed: Any, is_eager: bool) -> Any:
        positions = tuple(_where(places, FIXED))
        if (positions, fixed) not in self._functions:
            if len(self._functions) == _TRACES_WORTH_A_WARNING:
                self._warn_of_changes(dict(zip(positions, fixed, strict=True)))
            self._functions[positions, fixed] = self._function({i: leaves[i] for i in positions})
        function = self._functions[positions, fixed]
        all_offsets = np.frombuffer(places, np.int64).tolist()
        traced = [i for i, offset in enumerate(all_offsets) if offset != FIXED]
        donated = {k for k, i in enumerate(traced) if i in self._donated}
        if not is_eager:
            outer = jax.jit(lambda *arrays: function(*arrays), donate_argnums=tuple(donated))
            return lambda leaves: outer(*(leaves[i] for i in traced))
        offsets = [all_offsets[i] for i in traced]
        avals = [None if all_offsets[i] == APART else jax.typeof(leaves[i]) for i in traced]
        return EagerCall(function, offsets, avals, donated)


def _where(places: bytes, place: int) -> list[int]:
    return [int(i) for i in np.flatnonzero(np.frombuffer(places, np.int64) == place)]
