"""`ferrule.jit`."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ferrule._convert import to_jax
from ferrule._core import Error
from ferrule._model import Function
from ferrule._sources import is_instance

Positions = int | Iterable[int] | None
Names = str | Iterable[str] | None


def jit(
    fn: Any = None,
    /,
    *,
    static_argnums: Positions = None,
    static_argnames: Names = None,
    donate_argnums: Positions = None,
    donate_argnames: Names = None,
) -> Any:
    """Stands in for `jax.jit`: Ferrule compiles `fn` at the first call with each signature.

    `fn` may also be a loaded package, or a model file. Without it, this returns a decorator.
    """
    if fn is None:
        return functools.partial(
            jit,
            static_argnums=static_argnums,
            static_argnames=static_argnames,
            donate_argnums=donate_argnums,
            donate_argnames=donate_argnames,
        )
    import jax

    from ferrule._jitted import Jitted

    if is_instance(fn, "torch.nn", "Module"):
        raise Error("a PyTorch module needs example arguments; give ferrule.jit its torch.export.export(...)")
    if isinstance(fn, Function):
        if (static_argnums, static_argnames, donate_argnums, donate_argnames) != (None,) * 4:
            raise Error(
                "a package is compiled already, so no argument can be static or donated; leave that out"
            )
        return jax.jit(fn)
    if not callable(fn) or is_instance(fn, "torch.export", "ExportedProgram"):
        function, params = to_jax(fn)
        fn = functools.partial(function, params)
    static = _keys(fn, "static", static_argnums, static_argnames)
    donated = _keys(fn, "donated", donate_argnums, donate_argnames)
    for key in static & donated:
        raise Error(f"the argument {key!r} cannot be both static and donated")
    return Jitted(fn, static, donated)


def _keys(fn: Callable[..., Any], option: str, positions: Positions, names: Names) -> set[int | str]:
    """As in JAX, positions that are given alone imply their names, and the other way round."""
    keys: set[int | str] = set()
    for given in (positions, names):
        keys.update([given] if isinstance(given, int | str) else () if given is None else given)
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return keys
    kinds = {parameter.kind for parameter in parameters}
    count = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
    for key in keys:
        if isinstance(key, int):
            is_known = -count <= key < count or inspect.Parameter.VAR_POSITIONAL in kinds
        else:
            is_known = key in (each.name for each in parameters) or inspect.Parameter.VAR_KEYWORD in kinds
        if not is_known:
            raise Error(f"the function takes {inspect.signature(fn)}, so {key!r} names no {option} argument")
    if positions is None or names is None:
        for pair in enumerate(parameter.name for parameter in parameters[:count]):
            keys.update(pair if keys.intersection(pair) else ())
    return keys
