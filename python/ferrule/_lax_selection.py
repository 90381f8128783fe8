"""JAX's forms of the routines that put elements in order or choose among them; see src/ir/routines.hpp."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def _order(keys: Any, count: Any, length: int, wanted: int, option: int) -> list[Any]:
    if jnp.issubdtype(keys.dtype, jnp.floating):
        bits = lax.bitcast_convert_type(keys, jnp.int32)
        rising = jnp.where(bits < 0, bits ^ jnp.iinfo(jnp.int32).max, bits)
        words = [~rising if option else rising]
    else:
        words = list(keys.reshape(option, length))
    positions = lax.iota(jnp.int32, length)
    order = lax.sort([positions >= count[0], *words, positions], num_keys=1 + len(words))[-1]
    places = lax.iota(jnp.int32, wanted)
    return [jnp.where(places < count[0], jnp.take(order, places, mode="clip"), 0)]


def _true_positions(flags: Any, length: int, columns: int, option: int) -> list[Any]:
    return [jnp.flatnonzero(flags, size=length, fill_value=0), flags.sum()]


def _suppress(
    boxes: Any, scores: Any, thresholds: Any, settings: Any, length: int, classes: int, bound: int
) -> list[Any]:
    boxes, scores, thresholds = lax.stop_gradient((boxes, scores, thresholds))
    corners = boxes.reshape(length, 2, 2)
    low, high = corners.min(1), corners.max(1)
    areas = (high - low).prod(1)
    room = jax.core.min_dim(length, bound)

    def choose(own: Any) -> Any:
        def turn(left: Any, number: Any) -> tuple[Any, Any]:
            best = jnp.argmax(left & (own == jnp.where(left, own, -jnp.inf).max()))
            shared = jnp.maximum(jnp.minimum(high, high[best]) - jnp.maximum(low, low[best]), 0).prod(1)
            ratio = jnp.where(shared > 0, shared / (areas + areas[best] - shared), 0)
            found = jnp.where(left.any() & (number < settings[0]), best, -1)
            return (left & ~(ratio > thresholds[0])).at[best].set(False), found

        passes = jnp.where(settings[1] != 0, own >= thresholds[1], own > thresholds[1])
        return lax.scan(turn, passes, jnp.arange(room))[1]

    chosen = jax.vmap(choose)(scores.reshape(classes, length))
    kinds, turns = jnp.nonzero(chosen >= 0, size=classes * room)
    count = (chosen >= 0).sum()
    pairs = jnp.stack([kinds, chosen[kinds, turns]], 1)
    return [jnp.where(jnp.arange(classes * room)[:, None] < count, pairs, 0), count]


# Each solves one problem of the batch.
SELECTIONS: dict[str, Callable[..., list[Any]]] = {
    "order": _order,
    "true_positions": _true_positions,
    "suppress": _suppress,
}
