"""Any supported model as one of JAX, Flax or TensorFlow."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule import _core
from ferrule._compile import Precision, write_constants
from ferrule._from_any import source_of
from ferrule._model import StrPath
from ferrule._sources import scratch_folder

if TYPE_CHECKING:
    from ferrule._to_jax import JaxFunction


def _read(
    model: Any, examples: Any, const: Mapping[str, Any] | None, precision: Precision, **options: Any
) -> "JaxFunction":
    from ferrule._to_jax import JaxFunction

    with scratch_folder() as scratch:
        source = source_of(model, examples, scratch, vjp_order=1, **options)
        program = _core.Program(source.file, write_constants(const, scratch), source.params, precision or "")
        return JaxFunction(program, source.interface, _core.to_package_name(source.file.stem))


def to_jax(
    model: Any,
    /,
    *examples: Any,
    const: Mapping[str, Any] | None = None,
    params: Any = None,
    precision: Precision = None,
    polymorphic_shapes: Any = None,
    dynamic_shapes: Any = None,
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Returns `fn` and `params`, the model's weights by name. `fn(params, *inputs)` is made of jax.lax ops.

    The arguments are as for `compile`.
    """
    shapes = {"polymorphic_shapes": polymorphic_shapes, "dynamic_shapes": dynamic_shapes}
    function = _read(model, examples, const, precision, params=params, **shapes)
    return function, dict(function.params)


def to_flax(model: Any, /, *examples: Any, **options: Any) -> Any:
    """Returns `to_jax(model, ...)` as an `nnx.Module`, whose `params` has a variable for each weight."""
    from ferrule._to_flax import Module

    return Module(*to_jax(model, *examples, **options))


def to_saved_model(model: Any, folder: StrPath, /, *examples: Any, **options: Any) -> None:
    """Writes `to_jax(model, ...)` as a reusable SavedModel of TensorFlow, with variables and a gradient."""
    from ferrule._to_saved_model import write

    function, params = to_jax(model, *examples, **options)
    write(function, params, Path(folder))
