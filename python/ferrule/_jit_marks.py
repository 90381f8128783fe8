"""A `jax.jit` that Ferrule compiles, wherever JAX lowers it.

JAX's transformations turn a `jit` into further ones of the same name. So a mark in the name gives the
function all of JAX's own rules, and whatever they make of it is compiled too.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core.primitives import jit_p
from jax.interpreters import mlir

from ferrule._jit_programs import program_of

MARK = "ferrule.jit:"

_usual = mlir._lowerings[jit_p]


def marked(fn: Callable[..., Any], name: str) -> Any:
    """It must be called inside another `jit`, since JAX gives the outermost one to XLA as it is."""
    fn.__name__ = fn.__qualname__ = MARK + name
    return jax.jit(fn)


def _lower(context: Any, *operands: Any, **params: Any) -> Any:
    # An export has to stand alone. That is also how one such function is compiled inside another.
    if MARK not in params["name"] or context.module_context.lowering_parameters.for_export:
        return _usual.rule(context, *operands, **params)
    program = program_of(params["jaxpr"])
    return mlir.lower_fun(lambda *values: program(values)[0])(context, *operands)


mlir.register_lowering(jit_p, _lower, inline=_usual.inline, cacheable=False)
