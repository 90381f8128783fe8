"""The program that XLA runs for a call of `ferrule.jit` outside any trace."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ferrule._core import APART
from ferrule._jit_leaves import Outline
from ferrule._jit_programs import program_of

MOST_EMPTY_RESULTS = 7
"""XLA makes each in a step of its own, and for over eight steps it wakes its threads, unless all are tiny."""


def _is_empty(result: Any) -> bool:
    aval = jax.typeof(result)
    return bool(aval.size == 0 and not aval.weak_type and jnp.issubdtype(aval.dtype, jnp.number))


@jax.tree_util.register_static
class _Finish:
    """Makes a call's result of its arrays. Many empty ones come from a second program."""

    def __init__(self, results: Sequence[Any], outline: Outline) -> None:
        self._outline = outline
        self.left_out = [i for i, result in enumerate(results) if _is_empty(result)]
        if len(self.left_out) <= MOST_EMPTY_RESULTS:
            self.left_out = []
        forms = [(results[i].shape, results[i].dtype) for i in self.left_out]
        # They are committed to a device if the argument is.
        self._make_empty = jax.jit(lambda _: [jnp.zeros(*form) for form in forms], keep_unused=True)

    def __call__(self, arrays: list[Any], awaited: Any) -> Any:
        if self.left_out:
            for i, empty in zip(self.left_out, self._make_empty(awaited), strict=True):
                arrays.insert(i, empty)
        return self._outline.filled(arrays)


class EagerCall:
    def __init__(self, function: Any, offsets: list[int], avals: list[Any], donated: set[int]) -> None:
        """`avals` has the types of the packed leaves."""
        apart = [i for i, offset in enumerate(offsets) if offset == APART]

        def run(packed: Any, *arrays: Any) -> tuple[Any, ...]:
            values: list[Any] = [None] * len(offsets)
            for i, array in zip(apart, arrays, strict=True):
                values[i] = array
            traced = function.trace(*(aval or jax.typeof(x) for aval, x in zip(avals, values, strict=True)))
            results, first = program_of(traced.jaxpr)(values, offsets, packed, donated)
            finish = _Finish(results, traced.out_info[1])
            kept = [result for i, result in enumerate(results) if i not in finish.left_out]
            return kept, finish, *([] if kept else [first])

        self._has_packed = len(apart) < len(offsets)
        self._run = jax.jit(run, donate_argnums=tuple(1 + k for k, i in enumerate(apart) if i in donated))

    def __call__(self, packed: bytes, apart: Sequence[Any]) -> Any:
        arrays, finish, *last = self._run(
            np.frombuffer(packed, np.uint8) if self._has_packed else None, *apart
        )
        return finish(arrays, (last or arrays)[0].block_until_ready())
