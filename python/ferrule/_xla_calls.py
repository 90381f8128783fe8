"""Calls of native code from XLA's programs, through its foreign function interface."""

import functools
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir, xla

from ferrule import _core
from ferrule._core import Error

TARGET = "ferrule_call"
PREFIX = "ferrule: "
"""What the handler writes before a status's message."""

jax.ffi.register_ffi_target(TARGET, _core.xla_handler, platform="cpu")

call_p = core.Primitive(TARGET)
call_p.multiple_results = True
call_p.def_abstract_eval(lambda *_, results, **__: results)
call_p.def_impl(functools.partial(xla.apply_primitive, call_p))


def _lower_call(
    context: Any, *operands: Any, callee: int, aliases: Any = (), must_run: bool = False, **_: Any
) -> Any:
    if tuple(context.module_context.platforms) != ("cpu",):
        raise Error(
            "inside JAX, Ferrule's code runs on the CPU; keep the arrays there, as with "
            'jax.default_device(jax.devices("cpu")[0])'
        )
    rule = jax.ffi.ffi_lowering(TARGET, operand_output_aliases=dict(aliases), has_side_effect=must_run)
    return rule(context, *operands, callee=np.uint64(callee))


mlir.register_lowering(call_p, _lower_call)

callee = functools.cache(_core.add_callee)
