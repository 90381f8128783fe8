"""A JAX function as the bytes of an export, with its checks and its derivatives."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.interpreters import partial_eval

from ferrule._jax_callbacks import CHECK, lowering_rules, survey


def serialize(
    fn: Callable[..., Any], specs: Sequence[Any], vjp_order: int = 0, donated: Sequence[int] = ()
) -> bytes:
    exported = _export(fn, specs, keep_unused=True, donate_argnums=donated)
    try:
        return bytes(exported.serialize(vjp_order=vjp_order))
    except ValueError as error:
        # JAX cannot run a while loop backwards, but Ferrule can derive it, and then gives a note.
        if "Reverse-mode differentiation does not work" not in str(error):
            raise
        return bytes(exported.serialize())


def _export(fn: Callable[..., Any], specs: Sequence[Any], **jit_options: Any) -> Any:
    jitted = jax.jit(fn, **jit_options)
    traced = jitted.trace(*specs)
    flat = functools.partial(jax.core.eval_jaxpr, traced.jaxpr.jaxpr, traced.jaxpr.consts)
    if survey(traced.jaxpr.jaxpr):
        jitted = jax.jit(_without_dead_code(fn, traced), **jit_options)
    # The compiler says which custom calls it does not know.
    unchecked = [jax.export.DisabledSafetyCheck.custom_call(name) for name in (CHECK, "ALL")]
    has_rules = "_override_lowering_rules" in inspect.signature(jax.export.export).parameters
    options: dict[str, Any] = {"_override_lowering_rules": lowering_rules()} if has_rules else {}
    exported = jax.export.export(jitted, platforms=["cpu"], disabled_checks=unchecked, **options)(*specs)
    # JAX's own export of the derivative would not have those rules, and it cannot store a callback's effects.
    return dataclasses.replace(
        exported, _get_vjp=functools.partial(_export_vjp, flat), ordered_effects=(), unordered_effects=()
    )


def _without_dead_code(fn: Callable[..., Any], traced: Any) -> Callable[..., Any]:
    """As under `jax.jit`, a check or a pure callback counts only if its result is used."""
    whole = traced.jaxpr
    jaxpr, _ = partial_eval.dce_jaxpr(whole.jaxpr, [True] * len(whole.out_avals), instantiate=True)

    @functools.wraps(fn)
    def pruned(*args: Any) -> Any:
        results = jax.core.eval_jaxpr(jaxpr, whole.consts, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(traced.out_info), results)

    return pruned


def _export_vjp(flat: Callable[..., Any], primal: Any) -> Any:
    count = len(primal.in_avals)

    def vjp(*args: Any) -> Any:
        return jax.vjp(flat, *args[:count])[1](list(args[count:]))

    avals = [*primal.in_avals, *(aval.to_tangent_aval() for aval in primal.out_avals)]
    return _export(vjp, [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals])
