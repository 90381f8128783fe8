"""The structure of any pytree that JAX knows."""

from collections.abc import Iterable
from typing import Any

import jax

from ferrule._trees import ARRAY, NONE, Tree, container, is_key


def is_array(leaf: Any) -> bool:
    """Or a number. Other leaves, such as the activation of an Equinox module, are fixed."""
    return isinstance(leaf, int | float | complex) or (
        any(hasattr(leaf, name) for name in ("shape", "__array__", "__dlpack__", "__jax_array__"))
        and not isinstance(leaf, type)
    )


def with_arrays(value: Any, arrays: Iterable[Any]) -> Any:
    rest = iter(arrays)
    return jax.tree.map(lambda leaf: next(rest) if is_array(leaf) else leaf, value)


def tree_of(value: Any) -> Tree:
    if value is None:
        return NONE
    if is_key(value):
        return Tree("key", value=_generator_of(value))
    pairs, node = jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda part: part is not value)
    if pairs and not pairs[0][0]:
        return ARRAY if is_array(value) else Tree("fixed", value=value)
    entries = [path[0] for path, _ in pairs]
    keys = [entry.name if hasattr(entry, "name") else getattr(entry, "key", None) for entry in entries]
    has_names = all(isinstance(entry, jax.tree_util.DictKey | jax.tree_util.GetAttrKey) for entry in entries)
    is_dict = isinstance(value, dict) or (has_names and bool(keys))
    return container(value, keys if is_dict else None, (tree_of(part) for _, part in pairs), node)


def _generator_of(key: Any) -> str:
    """`key` may be only a shape and a type."""
    names = []
    jax.eval_shape(lambda traced: names.append(str(jax.random.key_impl(traced))), key)
    return names[0]
