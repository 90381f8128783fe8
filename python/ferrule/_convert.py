"""Any supported model as one of JAX, Flax, TensorFlow or PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule import _core
from ferrule._compile import Names, Precision, build, write_constants
from ferrule._core import Error
from ferrule._from_any import source_of
from ferrule._model import Model, StrPath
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


def to_torch(
    model: Any,
    /,
    *examples: Any,
    wrt: Names = "*",
    const: Mapping[str, Any] | None = None,
    params: Any = None,
    precision: Precision = None,
    polymorphic_shapes: Any = None,
    dynamic_shapes: Any = None,
    dims: Mapping[str, Sequence[int]] | None = None,
    threads: int = 1,
    max_iterations: int | None = None,
    max_extent: int | None = None,
) -> Any:
    """Returns a `torch.nn.Module` whose forward and backward passes are each one native call.

    The inputs in `wrt` have gradients, and the weights in it are the module's parameters. The arguments are
    as for `compile`; `model` may also be a `Model` that has `vjp`.
    """
    from ferrule._to_torch import Module

    options = {
        "name": "model",
        "derive": ["vjp"],
        "weights": "variables as inputs",
        "wrt": wrt.split(",") if isinstance(wrt, str) else list(wrt),
        "precision": precision or "",
        "threads": threads,
        "max_iterations": max_iterations or 0,
        "max_extent": max_extent or 0,
    }
    shapes = {"polymorphic_shapes": polymorphic_shapes, "dynamic_shapes": dynamic_shapes}
    if isinstance(model, Model):
        given = [const, params, precision, dims, max_iterations, max_extent, *shapes.values(), *examples]
        if wrt != "*" or threads != 1 or any(each is not None for each in given):
            raise Error("a Model is compiled already, so to_torch takes nothing more with it")
        return Module(model, {})
    with scratch_folder() as scratch:
        source = source_of(model, examples, scratch, params=params, vjp_order=1, **shapes)
        compiled = build({"main": source}, {**options, "dims": source.dims_option(dims)}, scratch, const)
    return Module(compiled, source.untrained)
