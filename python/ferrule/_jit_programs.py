"""A jaxpr, compiled, as a step of one of XLA's programs."""

import contextlib
import hashlib
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.core import NamedAxisEffect
from jax.interpreters import partial_eval

from ferrule import _core
from ferrule._arrays import DTYPES
from ferrule._compile import build
from ferrule._core import APART, Error
from ferrule._jax_export import serialize
from ferrule._model import Model
from ferrule._sources import Source, scratch_folder
from ferrule._xla_calls import call_p, callee


def _is_key(aval: Any) -> bool:
    return bool(jax.numpy.issubdtype(aval.dtype, jax.dtypes.prng_key))


def _has_data(aval: Any) -> bool:
    """The tangent of an integer has none."""
    return bool(aval.dtype != jax.dtypes.float0)


def _plain(value: Any) -> Any:
    return jax.random.key_data(value) if _is_key(jax.typeof(value)) else value


def _plain_aval(aval: Any) -> Any:
    if not _is_key(aval):
        return aval
    data = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(aval.shape, aval.dtype))
    return jax.core.ShapedArray(data.shape, data.dtype)


def _typed(avals: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    """Undoes `_plain`. There is one of `arrays` for each of `avals` that has data."""
    rest = iter(arrays)
    return [
        jax.random.wrap_key_data(next(rest), dtype=aval.dtype)
        if _is_key(aval)
        else next(rest)
        if _has_data(aval)
        else np.zeros(aval.shape, aval.dtype)
        for aval in avals
    ]


def _refuse_outside_ties(whole: Any) -> None:
    avals = [var.aval for var in (*whole.jaxpr.invars, *whole.jaxpr.constvars)]
    if any(isinstance(aval, jax.ref.AbstractRef) for aval in avals):
        raise Error("a jax.Ref cannot come from outside; pass its array in, and return the new one")
    for effect in whole.effects:
        if isinstance(effect, NamedAxisEffect):
            raise Error(
                f"ferrule.jit runs on one device, so it has no psum, axis_index or other collective over "
                f"'{effect.name}'; call that outside of it"
            )
    if any(aval.manual_axis_type.varying for aval in (*avals, *whole.out_avals)):
        raise Error("ferrule.jit cannot tell jax.shard_map which axes vary; give that check_vma=False")


def _is_wide(aval: Any) -> bool:
    return aval.dtype in (np.float64, np.int64, np.uint64, np.complex128)


_models: dict[bytes, Model] = {}
"""By the hash of an export. None is ever unloaded, so tracing a function again must not add one."""


class Program:
    """A closed jaxpr, compiled."""

    def __init__(self, whole: Any) -> None:
        _refuse_outside_ties(whole)
        jaxpr, used = partial_eval.dce_jaxpr(whole.jaxpr, [True] * len(whole.out_avals))
        self._avals = whole.out_avals
        self._must_run = bool(jaxpr.effects)
        self._used = [i for i, aval in enumerate(whole.in_avals) if used[i] and _has_data(aval)]
        self._inputs = [_plain_aval(whole.in_avals[i]) for i in self._used]
        # A call with no result could not be waited for.
        self._results = tuple(map(_plain_aval, filter(_has_data, self._avals))) or (jax.typeof(False),)

        def main(*arrays: Any) -> list[Any]:
            inputs = _typed([var.aval for var in jaxpr.invars], arrays)
            results = zip(self._avals, jax.core.eval_jaxpr(jaxpr, whole.consts, *inputs), strict=True)
            return [_plain(result) for aval, result in results if _has_data(aval)] or [False]

        # The jaxpr may have been traced with 64 bits, which an export without them would narrow.
        avals = [*self._inputs, *(_plain_aval(var.aval) for var in jaxpr.constvars), *self._results]
        with jax.enable_x64(True) if any(map(_is_wide, avals)) else contextlib.nullcontext():
            data = serialize(main, [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in self._inputs])
        key = hashlib.sha256(data).digest()
        if key not in _models:
            with scratch_folder() as scratch:
                file = scratch / "ferrule.jit"
                file.write_bytes(data)
                _models[key] = build({"main": Source(file)}, {"name": "jitted"}, scratch)
        self._library = _models[key]._library
        # XLA passes bare addresses.
        ports = [*_models[key]._entry["inputs"], *_models[key]._entry["outputs"]]
        found = [(tuple(port["shape"]), DTYPES[port["type"]]) for port in ports]
        if found != [(aval.shape, aval.dtype) for aval in (*self._inputs, *self._results)]:
            raise _core.InternalError(
                f"a function of {self._inputs} to {self._results} became one of {found}"
            )

    def __call__(
        self,
        values: Sequence[Any],
        offsets: Sequence[int] = (),
        packed: Any = None,
        donated: Collection[int] = (),
    ) -> tuple[list[Any], Any]:
        """In a trace. A value with an offset lies there in `packed`. Also returns an array to wait for."""
        places = tuple(offsets[i] if offsets else APART for i in self._used)
        apart = [i for i, place in zip(self._used, places, strict=True) if place == APART]
        operands = [_plain(values[i]) for i in apart]
        free = dict(enumerate((aval.shape, aval.dtype) for aval in self._results))
        aliases = []
        for position, operand in enumerate(operands):
            if apart[position] in donated:
                alike = [k for k, kind in free.items() if kind == (operand.shape, operand.dtype)]
                aliases += [(position, k) for k in alike[:1] if free.pop(k)]
        results = call_p.bind(
            *operands,
            *([packed] if len(apart) < len(places) else []),
            callee=callee(self._library, "main", tuple(aval.shape for aval in self._inputs), places),
            results=self._results,
            aliases=tuple(aliases),
            must_run=self._must_run,
        )
        return _typed(self._avals, results), results[0]


_programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()


def program_of(jaxpr: Any) -> Program:
    if jaxpr not in _programs:
        _programs[jaxpr] = Program(jaxpr)
    return _programs[jaxpr]
