"""JAX's forms of the library functions that have derivative rules in src/derive/library_rules.cpp."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero


@jax.custom_jvp
def _with_slope_of(value: Any, model: Any) -> Any:
    return value


@_with_slope_of.defjvp
def _(primals: Any, tangents: Any) -> Any:
    return _with_slope_of(*primals), tangents[1]


def with_slope_of(value: Any, model: Any) -> Any:
    return _with_slope_of(lax.stop_gradient(value), model)


@jax.custom_jvp
def _sloped(x: Any, slope: Any) -> Any:
    return jnp.zeros_like(x)


@partial(_sloped.defjvp, symbolic_zeros=True)
def _(primals: Any, tangents: Any) -> Any:
    (x, slope), tangent = primals, tangents[0]
    return _sloped(x, slope), jnp.zeros_like(x) if isinstance(tangent, SymbolicZero) else tangent * slope


def as_softmax(definition: Callable[[Any], list[Any]], x: Any, axes: Sequence[int]) -> Any:
    function = jax.custom_jvp(lambda x: definition(x)[0])

    @function.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        y, t = function(*primals), tangents[0]
        return y, (t - jnp.sum(t * y, axes, keepdims=True)) * y

    return function(x)


def with_stored_vjp(
    definition: Callable[..., list[Any]], vjp: Callable[..., list[Any]], x: list[Any]
) -> list[Any]:
    def backward(operands: Any, cotangents: Any) -> tuple[Any, ...]:
        shapes = jax.eval_shape(definition, *operands)
        given = [
            t if jnp.issubdtype(y.dtype, jnp.inexact) else jnp.zeros(y.shape, y.dtype)
            for y, t in zip(shapes, cotangents, strict=True)
        ]
        return tuple(t if jnp.issubdtype(t.dtype, jnp.inexact) else None for t in vjp(*operands, *given))

    function = jax.custom_vjp(definition)
    function.defvjp(lambda *operands: (function(*operands), operands), backward)
    return function(*x)


def _hard_sigmoid(x: Any, slope: float, offset: float) -> Any:
    """Flat on its corners."""
    y = x * slope + offset
    return jnp.where(y <= 0, 0, jnp.where(y >= 1, 1, y))


def _lower_solve(a: Any, b: Any, unit_diagonal: int) -> Any:
    return lax.linalg.triangular_solve(a, b, left_side=True, lower=True, unit_diagonal=bool(unit_diagonal))


def _cholesky(a: Any) -> Any:
    """It reads the lower triangle alone, and so do its derivatives."""
    return lax.linalg.cholesky(_hermitian(a), symmetrize_input=False)


def _hermitian(a: Any) -> Any:
    return jnp.tril(a) + jnp.tril(a, -1).mT.conj()


def _last_axes(count: int) -> tuple[int, ...]:
    return tuple(range(-count, 0))


def _inverse_real_fft(z: Any, axis_count: int, length: int) -> Any:
    return jnp.fft.irfftn(z, (*z.shape[-axis_count:-1], length), _last_axes(axis_count))


SPECIAL = ["asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc", "erf_inv", "lgamma"]

LIBRARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(lax, name) for name in [*SPECIAL, "digamma", "polygamma", "zeta", "bessel_i1e"]},
    "relu": jax.nn.relu,
    "softplus": jax.nn.softplus,
    "elu": jax.nn.elu,
    "celu": lambda x, alpha: jnp.where(x > 0, x, alpha * jnp.expm1(jnp.where(x > 0, 0, x) / alpha)),
    "hard_sigmoid": _hard_sigmoid,
    "log_add_exp": jnp.logaddexp,
    "with_slope_of": with_slope_of,
    "sloped": _sloped,
    "softmax": lambda x, axes: jax.nn.softmax(x, axes),
    "log_softmax": lambda x, axes: jax.nn.log_softmax(x, axes),
    "log_sum_exp": lambda x, axes: jax.nn.logsumexp(x, axes),
    "fft": lambda z, axis_count: jnp.fft.fftn(z, axes=_last_axes(axis_count)),
    "inverse_fft": lambda z, axis_count: jnp.fft.ifftn(z, axes=_last_axes(axis_count)),
    "real_fft": lambda x, axis_count: jnp.fft.rfftn(x, axes=_last_axes(axis_count)),
    "inverse_real_fft": _inverse_real_fft,
    "cholesky": _cholesky,
    "lower_solve": _lower_solve,
    "lu": lax.linalg.lu,
}


def _matrices(flat: Any, rows: int, columns: int) -> Any:
    return flat.reshape(flat.shape[0], columns, rows).mT


def _hermitian_eigen(a: Any, rows: int, columns: int, option: int) -> list[Any]:
    vectors, values = lax.linalg.eigh(_hermitian(_matrices(a, rows, columns)), symmetrize_input=False)
    return [vectors.mT, values]


def _singular_values(a: Any, rows: int, columns: int, option: int) -> list[Any]:
    if option == 0:
        return [jnp.linalg.svdvals(_matrices(a, rows, columns)), a[:, :0], a[:, :0]]
    u, values, v_transposed = jnp.linalg.svd(
        _matrices(a, rows, columns), full_matrices=option == 2 and rows != columns
    )
    return [values, u.mT, v_transposed.conj()]


def _tridiagonal_solve(
    below: Any, diagonal: Any, above: Any, b: Any, rows: int, columns: int, option: int
) -> list[Any]:
    return [lax.linalg.tridiagonal_solve(below, diagonal, above, _matrices(b, rows, columns)).mT]


def _reflection_product(a: Any, taus: Any, rows: int, columns: int, option: int) -> list[Any]:
    return [lax.linalg.householder_product(a.reshape(a.shape[0], rows, columns), taus)]


# Each gives all of its routine's results but `info`, with matrices as the routine has them.
ROUTINES: dict[str, Callable[..., list[Any]]] = {
    "hermitian_eigen": _hermitian_eigen,
    "reflection_product": _reflection_product,
    "singular_values": _singular_values,
    "tridiagonal_solve": _tridiagonal_solve,
}
