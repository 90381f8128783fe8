"""What stands in for a JAX program's calls back into Python, which a library cannot make."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
from jax.extend import core, source_info_util
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

CHECK = "ferrule.check"

# These exist only while a program is lowered.
_fail_if = core.Primitive("fail_if")
_fail_if.multiple_results = True
_fail_if.def_abstract_eval(lambda *_, **__: [])


def _custom_call(context: Any, target: str, operands: Any, **attributes: str) -> Any:
    types = [mlir.dtype_to_ir_type(aval.dtype) for aval in context.avals_out]
    shapes = [
        [n if isinstance(n, int) else mlir.ir.ShapedType.get_dynamic_size() for n in aval.shape]
        for aval in context.avals_out
    ]
    call = stablehlo.CustomCallOp(
        list(map(mlir.ir.RankedTensorType.get, shapes, types)), operands, target, has_side_effect=True
    )
    for name, text in attributes.items():
        call.attributes[name] = mlir.ir.StringAttr.get(text)
    return call.results


mlir.register_lowering(
    _fail_if, lambda context, flag, message: _custom_call(context, CHECK, [flag], error_message=message)
)


def _refuse(context: Any, *operands: Any, **_: Any) -> Any:
    """The compiler lists each such call with its source line, unless it is for another platform."""
    context.set_tokens_out(context.tokens_in)
    return _custom_call(context, context.primitive.name, operands)


def _drop(context: Any, *_: Any, **__: Any) -> Any:
    context.set_tokens_out(context.tokens_in)
    return []


def _lower_pure_callback(context: Any, *operands: Any, callback: Any, **_: Any) -> Any:
    """Equinox's `error_if` has a branch with two: one that raises, and one that only a TPU reaches."""
    function = getattr(callback, "callback_func", None)
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
    if name not in ("equinox._errors.raises", "equinox._errors.tpu_msg"):
        return _refuse(context, *operands)
    messages = inspect.getclosurevars(function).nonlocals["msgs"]  # type: ignore[arg-type]

    def fail(*arrays: Any) -> list[Any]:
        if name.endswith("raises"):
            for index, message in enumerate(messages):
                _fail_if.bind(arrays[0] % len(messages) == index, message=message)
        return [jnp.zeros(aval.shape, aval.dtype) for aval in context.avals_out]

    return mlir.lower_fun(fail)(context, *operands)


def _lower_check(context: Any, *operands: Any, err_tree: Any, debug: bool) -> Any:
    """Each kind of error has a flag and a code, and of those that are raised the lowest code counts."""

    def fail(*arrays: Any) -> list[Any]:
        error = err_tree.unflatten(arrays)
        for code, structure in sorted(error._metadata.items()):
            flags = [jnp.any(flag & (error._code[kind] == code)) for kind, flag in error._pred.items()]
            _fail_if.bind(jnp.any(jnp.array(flags)), message=_message_of(structure))
        return []

    return [] if debug else mlir.lower_fun(fail)(context, *operands)


def _message_of(structure: Any) -> str:
    """Of one of checkify's errors. A status holds none of the values that checkify would write into it."""
    error = structure.unflatten(["?"] * structure.num_leaves)
    if hasattr(error, "fmt_string"):
        return re.sub(r"\{\{|\}\}|\{[^{}]*\}", lambda part: _LITERALS.get(part[0], "?"), error.fmt_string)
    if hasattr(error, "operand_shape"):
        return f"out-of-bounds indexing for array of shape {error.operand_shape}"
    return str(error)


_LITERALS = {"{{": "{", "}}": "}"}
_RULES: dict[str, Callable[..., Any]] = {
    "check": _lower_check,
    "pure_callback": _lower_pure_callback,
    "debug_print": _drop,
    "debug_callback": _refuse,
    "io_callback": _refuse,
    "buffer_callback": _refuse,
}


def _equations(jaxpr: Any, seen: set[int]) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for value in equation.params.values():
            for part in value if isinstance(value, tuple | list) else [value]:
                inner = part.jaxpr if isinstance(part, core.ClosedJaxpr) else part
                if isinstance(inner, core.Jaxpr) and id(inner) not in seen:
                    seen.add(id(inner))
                    yield from _equations(inner, seen)


def survey(jaxpr: Any) -> bool:
    """Warns of each print. Returns whether any callback is to be seen."""
    callbacks = [each for each in _equations(jaxpr, set()) if each.primitive.name in _RULES]
    for each in callbacks:
        if _RULES[each.primitive.name] is _drop:
            place = source_info_util.summarize(each.source_info)
            warnings.warn(
                f"compiled code prints nothing; jax.debug.print at {place} is dropped", stacklevel=2
            )
    return bool(callbacks)


def lowering_rules() -> tuple[tuple[Any, Callable[..., Any]], ...]:
    """For all kinds of callback, since a library's primitive may make one only as it is lowered."""
    primitives = {**mlir._lowerings, **mlir._platform_specific_lowerings["cpu"]}
    return tuple((each, _RULES[each.name]) for each in primitives if each.name in _RULES)
