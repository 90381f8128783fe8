"""Training steps of Flax NNX that run with no Python between their operations."""

from collections.abc import Callable
from typing import Any

from ferrule._arrays import write_npz
from ferrule._compile import Device, build
from ferrule._core import Error
from ferrule._model import Model
from ferrule._sources import Source, scratch_folder
from ferrule._trees import normal_path

__all__ = ["Step", "compile"]


class Step:
    """A compiled step. It holds the state of the NNX objects, and takes only the other arguments."""

    def __init__(self, model: Model, objects: dict[str, Any]) -> None:
        self.model = model
        """The package, to `save` for C and C++."""
        self._objects = objects

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.model(*args, **kwargs)

    def _pairs(self) -> list[tuple[str, Any]]:
        """The name of each array in the model's state, and its value in the objects."""
        from ferrule._from_jax import named_arrays

        resident = {normal_path(name): name for name in self.model.state}
        arrays = named_arrays("state", _state_of(self._objects))
        if set(map(normal_path, arrays)) != resident.keys():
            raise Error("the NNX objects have gained or lost variables; compile the step again")
        return [(resident[normal_path(name)], value) for name, value in arrays.items()]

    def update_objects(self) -> None:
        """Copies the present state into the objects that `compile` was given."""
        import jax.numpy as jnp
        from flax import nnx

        from ferrule._jax_trees import tree_of

        state = nnx.state(self._objects)
        # JAX may adopt the memory that it is given, and later steps must not reach that.
        leaves = (jnp.asarray(self.model.state[name].copy()) for name, _ in self._pairs())
        nnx.replace_by_pure_dict(state, tree_of(nnx.to_pure_dict(state)).unflatten(leaves))
        nnx.update(self._objects, state)

    def update_from_objects(self) -> None:
        """Makes the objects' present state the step's, as after `metrics.reset()` or loading a checkpoint."""
        self.model.state.update(dict(self._pairs()))


def _state_of(objects: dict[str, Any]) -> Any:
    from flax import nnx

    return nnx.to_pure_dict(nnx.state(objects))


def _holds_objects(name: str, value: Any) -> bool:
    import jax
    from flax import nnx

    def is_object(part: Any) -> bool:
        return isinstance(part, nnx.Pytree | nnx.Variable)

    kinds = set(map(is_object, jax.tree.leaves(value, is_object)))
    if len(kinds) > 1:
        raise Error(f"'{name}' holds both NNX objects and arrays; pass them as separate arguments")
    return True in kinds


def compile(
    step: Callable[..., Any],
    /,
    *args: Any,
    polymorphic_shapes: Any = None,
    name: str = "step",
    threads: int = 1,
    device: Device = "cpu",
) -> Step:
    """Compiles `step(*args)`. Modules, optimisers, metrics and RNG streams among `args` become its state.

    The rest are examples of what each call takes; `polymorphic_shapes` has an entry for each of those.
    """
    from flax import nnx

    from ferrule import _from_jax, _jax_trees

    names = _from_jax.argument_names(step, len(args), taken=["state"])
    given = dict(zip(names, args, strict=True))
    objects = {key: value for key, value in given.items() if _holds_objects(key, value)}
    inputs = [key for key in names if key not in objects]
    structure, initial = nnx.split(objects)
    state = nnx.to_pure_dict(initial)
    arrays = _from_jax.named_arrays("state", state)
    if not arrays:
        raise Error("no argument is an NNX object with variables; for a pure function, use ferrule.compile")

    def pure_step(state: Any, *values: Any) -> tuple[Any, Any]:
        copies = nnx.merge(structure, state)
        arguments = copies | dict(zip(inputs, values, strict=True))
        result = step(*(arguments[key] for key in names))
        updated = _state_of(copies)
        if _jax_trees.tree_of(updated) != _jax_trees.tree_of(state):
            raise Error("the step adds or removes variables; create them all before compiling it")
        return updated, result

    specs = _from_jax.specs_of([given[key] for key in inputs], polymorphic_shapes)
    with scratch_folder() as scratch:
        arguments = {"state": state, **dict(zip(inputs, specs, strict=True))}
        trees, result = _from_jax.write_export(pure_step, arguments, scratch / "step")
        interface = _from_jax.interface_of(inputs, trees[1:], result.children[1])
        source = Source(scratch / "step", write_npz(scratch / "state.npz", arrays), interface)
        options = {"name": name, "state": ["state=result.0"], "threads": threads, "device": device}
        return Step(build({"main": source}, options, scratch), objects)
