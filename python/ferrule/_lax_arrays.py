"""The primitives with no region. Each takes its operands, its result's dtype and shape, and its fields."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ferrule._core import Error

Axes = Sequence[int]
Shape = tuple[Any, ...]

# Up to this many offsets, windows are slices, which XLA fuses; beyond it they are gathered.
MOST_SLICES = 16


def _abs(x: Any) -> Any:
    """Flat at 0, where lax.abs has the slope 1."""
    return x * lax.sign(x) if jnp.issubdtype(x.dtype, jnp.floating) else jnp.abs(x)


def _power(x: Any, y: Any) -> Any:
    if not jnp.issubdtype(x.dtype, jnp.integer):
        return lax.pow(x, y)
    result, base = jnp.ones_like(x), x
    for bit in range(8 * x.dtype.itemsize):
        result, base = jnp.where(y >> bit & 1, result * base, result), base * base
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, result)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(lax, name) for name in ["floor", "ceil", "sqrt", "cbrt", "exp", "expm1", "log", "log1p"]
    },
    **{
        name: getattr(lax, name) for name in ["sign", "logistic", "tanh", "erf", "sin", "cos", "tan", "atan2"]
    },
    **{name: getattr(lax, name) for name in ["max", "min", "complex", "select", "shift_left"]},
    **{name: getattr(lax, name) for name in ["shift_right_logical", "shift_right_arithmetic"]},
    **{name: getattr(lax, f"bitwise_{name}") for name in ["not", "and", "or", "xor"]},
    **{name: getattr(jnp, name) for name in ["real", "imag", "add", "multiply", "equal", "not_equal"]},
    **{name: getattr(jnp, name) for name in ["less", "less_equal", "greater", "greater_equal"]},
    "negate": lax.neg,
    "abs": _abs,
    "pop_count": lax.population_count,
    "leading_zeros": lax.clz,
    "round_even": lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN),
    "round_away": lambda x: lax.round(x, lax.RoundingMethod.AWAY_FROM_ZERO),
    "subtract": lax.sub,
    "divide": lax.div,
    "remainder": lax.rem,
    "power": _power,
}


def _widened(x: Any) -> Any:
    return x.astype(jnp.float32) if x.dtype in (jnp.float16, jnp.bfloat16) else x


def _convert(x: Any, *, dtype: Any, shape: Shape) -> Any:
    return lax.convert_element_type(x if dtype.kind == "c" else jnp.real(x), dtype)


def _bitcast(x: Any, *, dtype: Any, shape: Shape, **_: Any) -> Any:
    if x.dtype.kind == "c":
        x = jnp.stack([x.real, x.imag], -1)
    part = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    if x.dtype != part:
        flat = x.reshape(-1, part.itemsize // x.itemsize) if part.itemsize > x.itemsize else x
        x = lax.bitcast_convert_type(flat, part)
    if dtype.kind != "c":
        return x.reshape(shape)
    return lax.complex(*jnp.moveaxis(x.reshape(*shape, 2), -1, 0))


def _slice(x: Any, *, dtype: Any, shape: Shape, starts: Shape, strides: Axes) -> Any:
    if any(isinstance(extent, int) and extent == 0 for extent in shape):
        return jnp.zeros(shape, dtype)
    spans = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    lows = [
        start + (span if stride < 0 else 0)
        for start, span, stride in zip(starts, spans, strides, strict=True)
    ]
    highs = [
        start + (span if stride > 0 else 0) + 1
        for start, span, stride in zip(starts, spans, strides, strict=True)
    ]
    steps = [abs(stride) or 1 for stride in strides]
    part = lax.slice(x, lows, highs, None if set(steps) <= {1} else steps)
    backwards = [axis for axis, stride in enumerate(strides) if stride < 0]
    return jnp.broadcast_to(lax.rev(part, backwards) if backwards else part, shape)


def _windows(x: Any, *, dtype: Any, shape: Shape, axes: Axes, strides: Axes, dilations: Axes) -> Any:
    if any(isinstance(extent, int) and extent == 0 for extent in shape):
        return jnp.zeros(shape, dtype)
    for axis, width, stride, dilation in zip(axes, shape[x.ndim :], strides, dilations, strict=True):
        count = shape[axis]
        if isinstance(width, int) and width <= MOST_SLICES:
            starts = range(0, width * dilation, dilation)
            x = jnp.stack(
                [lax.slice_in_dim(x, i, i + (count - 1) * stride + 1, stride, axis) for i in starts], -1
            )
        else:
            positions = jnp.arange(count)[:, None] * stride + jnp.arange(width) * dilation
            x = jnp.moveaxis(jnp.take(x, positions, axis, mode="clip"), axis + 1, -1)
    return x


def _index_vectors(x: Any, starts: Sequence[Any], axes: Axes) -> Any:
    """In one signed type. What was out of range still is."""
    columns = []
    for start, axis in zip(starts, axes, strict=True):
        column = start.astype(jax.dtypes.canonicalize_dtype(np.int64))
        columns.append(jnp.where(column < 0, x.shape[axis], column) if start.dtype.kind == "u" else column)
    return jnp.stack(columns, -1) if columns else jnp.zeros(0, np.int32)


def _gather(x: Any, *starts: Any, dtype: Any, shape: Shape, axes: Axes) -> Any:
    batch = len(shape) - x.ndim
    numbers = lax.GatherDimensionNumbers(tuple(range(batch, len(shape))), (), tuple(axes))
    return lax.gather(x, _index_vectors(x, starts, axes), numbers, shape[batch:], mode="clip")


SCATTERS: dict[str | None, Callable[..., Any]] = {
    None: lax.scatter,
    "add": lax.scatter_add,
    "subtract": lax.scatter_sub,
    "multiply": lax.scatter_mul,
    "max": lax.scatter_max,
    "min": lax.scatter_min,
}


def _scatter(
    x: Any, updates: Any, *starts: Any, axes: Axes, combine: str | None, drops: bool, **_: Any
) -> Any:
    if x.dtype == bool:
        combine = {"or": "max", "and": "min"}.get(combine or "", combine)
    if combine not in SCATTERS:
        raise Error(f"JAX has no scatter that combines by {combine}; call the model through ferrule.compile")
    numbers = lax.ScatterDimensionNumbers(tuple(range(updates.ndim - x.ndim, updates.ndim)), (), tuple(axes))
    indices = _index_vectors(x, starts, axes)
    is_single = all(isinstance(extent, int) and extent == 1 for extent in indices.shape[:-1])
    return SCATTERS[combine](
        x, indices, updates, numbers, unique_indices=is_single, mode="drop" if drops else "clip"
    )


def _reduce(x: Any, *, dtype: Any, shape: Shape, op: str, axes: Axes, pools: bool) -> Any:
    if op in ("max", "min") and any(isinstance(x.shape[axis], int) and x.shape[axis] == 0 for axis in axes):
        lowest, highest = (
            (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-math.inf, math.inf)
        )
        return jnp.full(shape, lowest if op == "max" else highest, dtype)
    if op in ("max", "min") and pools and jnp.issubdtype(dtype, jnp.floating):
        # All the slope of a tie goes to the first.
        rows = jnp.moveaxis(x, axes, range(-len(axes), 0)).reshape(
            *shape, math.prod(x.shape[k] for k in axes)
        )
        first = (jnp.argmax if op == "max" else jnp.argmin)(rows, -1, keepdims=True)
        return jnp.take_along_axis(rows, first, -1, mode="clip")[..., 0]
    name = {"add": "sum", "multiply": "prod"}.get(op, op)
    return getattr(lax, f"reduce_{name}")(_widened(x), tuple(axes)).astype(dtype)


def _cumulative(x: Any, *, dtype: Any, shape: Shape, op: str, axis: int, reverse: bool) -> Any:
    native = {"add": lax.cumsum, "multiply": lax.cumprod, "max": lax.cummax, "min": lax.cummin}.get(op)
    scan = native or functools.partial(lax.associative_scan, ELEMENTWISE[op])
    return scan(_widened(x), axis=axis, reverse=reverse).astype(dtype)


def _dot(a: Any, b: Any, *, dtype: Any, shape: Shape, contracted: Any, batch: Any) -> Any:
    wide = np.float32 if dtype in (jnp.float16, jnp.bfloat16) else dtype
    return lax.dot_general(a, b, (contracted, batch), lax.Precision.HIGHEST, wide).astype(dtype)


def _pad(x: Any, fill: Any, *, low: Shape, high: Shape, interior: Axes, **_: Any) -> Any:
    return lax.pad(x, fill, list(zip(low, high, interior, strict=True)))


def _ignoring_fields(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *x, **_: function(*x)


ARRAY_OPS: dict[str, Callable[..., Any]] = {
    **{name: _ignoring_fields(function) for name, function in ELEMENTWISE.items()},
    "iota": lambda dtype, shape, axis: lax.broadcasted_iota(dtype, shape, axis),
    "convert": _convert,
    "bitcast": _bitcast,
    "broadcast": lambda x, dtype, shape, axes: lax.broadcast_in_dim(x, shape, axes),
    "reshape": lambda x, dtype, shape: lax.reshape(x, shape),
    "transpose": lambda x, dtype, shape, permutation: lax.transpose(x, permutation),
    "slice": _slice,
    "pad": _pad,
    "concat": lambda *x, dtype, shape, axis: lax.concatenate(x, axis),
    "windows": _windows,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "cumulative": _cumulative,
    "dot": _dot,
}
