"""Exports a JAX function of any pytrees, so that each array is named by its path."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ferrule._arrays import write_npz
from ferrule._core import Error
from ferrule._interface import Interface
from ferrule._jax_export import serialize
from ferrule._jax_trees import is_array, tree_of, with_arrays
from ferrule._sources import Source, is_instance
from ferrule._trees import Tree, unique


def to_plain(value: Any) -> Any:
    """One array, or arrays by path: all that an export can store, whatever classes `value` is made of."""
    tree = tree_of(value)
    leaves = tree.leaves_of(value, "a pytree")
    return (
        leaves[0]
        if tree.kind in ("array", "key")
        else OrderedDict(unique(zip(tree.paths(), leaves, strict=True)))
    )


def from_plain(tree: Tree, plain: Any) -> Any:
    return tree.unflatten(iter(jax.tree.leaves(plain)))


def named_arrays(root: str, value: Any) -> dict[str, Any]:
    """The leaves of `value`, under the names that they have as the argument `root`."""
    plain = to_plain(value)
    leaves = (
        {f"{root}.{path}": leaf for path, leaf in plain.items()} if isinstance(plain, dict) else {root: plain}
    )
    return {name: jax.numpy.asarray(leaf) for name, leaf in leaves.items()}


def argument_names(
    fn: Callable[..., Any], count: int, skip: int = 0, taken: Collection[str] = ()
) -> list[str]:
    """Of the `count` positional arguments that follow the first `skip`."""
    try:
        signature = inspect.signature(fn)
    except ValueError:
        return [f"arg{i}" for i in range(count)]
    try:
        signature.bind(*range(skip + count))
    except TypeError as error:
        raise Error(f"the function takes {signature}; give an example of each argument ({error})") from None
    known = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD][skip:]
    names = [known[i] if i < len(known) else f"arg{i}" for i in range(count)]
    return [f"{name}_" if name in taken else name for name in names]


def specs_of(examples: Sequence[Any], polymorphic_shapes: Any) -> tuple[Any, ...]:
    if polymorphic_shapes is None:
        return tuple(examples)
    shapes = tuple(polymorphic_shapes) if isinstance(polymorphic_shapes, list) else polymorphic_shapes
    try:
        specs = tuple(jax.export.symbolic_args_specs(tuple(examples), shapes))
        for spec, example in zip(jax.tree.leaves(specs), jax.tree.leaves(tuple(examples)), strict=True):
            if len(spec.shape) != len(np.shape(example)):
                raise ValueError(f"{spec.shape} cannot stand for the shape {np.shape(example)}")
        return specs
    except (ValueError, AssertionError, IndexError) as error:
        raise Error(
            f"polymorphic_shapes={polymorphic_shapes!r} does not fit the arguments: {error}"
        ) from None


def _plain_spec(value: Any) -> Any:
    """`value` may hold what JAX cannot trace, and leaves that are only a shape and a type."""
    arrays = [leaf for leaf in jax.tree.leaves(value) if is_array(leaf)]
    return jax.eval_shape(lambda leaves: to_plain(with_arrays(value, leaves)), arrays)


def write_export(
    fn: Callable[..., Any],
    arguments: dict[str, Any],
    file: Path,
    vjp_order: int = 0,
    donated: Sequence[int] = (),
) -> tuple[list[Tree], Tree]:
    """Returns the structure of each argument, and of the result."""
    trees = [tree_of(value) for value in arguments.values()]
    results = []

    def plain_function(*plain: Any) -> Any:
        result = fn(*map(from_plain, trees, plain))
        results.append(tree_of(result))
        return to_plain(result)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in arguments]
    plain_function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    specs = [_plain_spec(value) for value in arguments.values()]
    file.write_bytes(serialize(plain_function, specs, vjp_order, donated))
    return trees, results[0]


def interface_of(names: Sequence[str], trees: Sequence[Tree], result: Tree) -> Interface:
    narrows = jax.dtypes.canonicalize_dtype(float) == "float32"
    return Interface(Tree("dict", tuple(trees), tuple(names)), result, narrows)


def _as_function(module: Any) -> tuple[Callable[..., Any], Any]:
    """`fn(params, *args)` and `params` for an nnx.Module."""
    from flax import nnx

    structure, state = nnx.split(module)

    def apply(params: Any, *args: Any) -> Any:
        copy = nnx.merge(structure, params)
        before = jax.tree.leaves(nnx.state(copy))
        result = copy(*args)
        after = jax.tree.leaves(nnx.state(copy))
        if list(map(id, before)) != list(map(id, after)):
            raise Error(
                "a call changes the module's state; call its eval() first, or use ferrule.nnx.compile"
            )
        return result

    return apply, nnx.to_pure_dict(state)


def _donated_by(fn: Any, arguments: dict[str, Any]) -> list[int]:
    if not isinstance(fn, jax.stages.Wrapped):
        return []
    infos, _ = fn.trace(*arguments.values()).args_info
    return [i for i, info in enumerate(infos) if any(leaf.donated for leaf in jax.tree.leaves(info))]


def source_of(
    model: Any, examples: Sequence[Any], polymorphic_shapes: Any, vjp_order: int, file: Path
) -> Source:
    is_module = is_instance(model, "flax.nnx", "Module")
    names = argument_names(model, len(examples), taken=["params"] if is_module else [])
    arguments = dict(zip(names, specs_of(examples, polymorphic_shapes), strict=True))
    if not is_module:
        structures = write_export(model, arguments, file, vjp_order, _donated_by(model, arguments))
        return Source(file, None, interface_of(names, *structures))
    source = with_params(*_as_function(model), arguments, file, vjp_order)
    return replace(source, untrained=dict.fromkeys(_other_than_params(model), "buffer"))


def _other_than_params(module: Any) -> list[str]:
    from flax import nnx

    return list(named_arrays("params", nnx.to_pure_dict(nnx.state(module, nnx.Not(nnx.Param)))))


def with_params(
    fn: Callable[..., Any], params: Any, arguments: dict[str, Any], file: Path, vjp_order: int
) -> Source:
    """For `fn(params, *arguments)`, with `params` as the weights."""
    trees, result = write_export(fn, {"params": params, **arguments}, file, vjp_order)
    arrays = named_arrays("params", params)
    weights = file.with_name("params.npz")
    if arrays and not weights.exists():
        write_npz(weights, arrays)
    return Source(file, weights if arrays else None, interface_of(list(arguments), trees[1:], result))
