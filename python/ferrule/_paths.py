"""Arrays under the names that their places in a pytree give them."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from ferrule._trees import unique


def by_path(arrays: Any) -> dict[str, Any]:
    """The leaves of nested dicts and sequences, or of any JAX pytree."""
    if isinstance(arrays, Mapping | tuple | list) and not hasattr(arrays, "_fields"):
        items = arrays.items() if isinstance(arrays, Mapping) else enumerate(arrays)
        pairs = [
            (f"{key}.{path}" if path else str(key), leaf)
            for key, part in items
            for path, leaf in by_path(part).items()
        ]
    elif "jax" in sys.modules:
        from ferrule._jax_trees import tree_of

        tree = tree_of(arrays)
        pairs = list(zip(tree.paths(), tree.leaves_of(arrays, "the pytree"), strict=True))
    else:
        pairs = [] if arrays is None else [("", arrays)]
    return unique(pairs)


def is_statistic(name: str) -> bool:
    """What a batch norm of PyTorch has gathered, and no optimiser should change."""
    return name.endswith(("running_mean", "running_var"))


def without_role(name: str, role: str) -> str:
    """`x` for a derivative's `x_tangent`, which is `x_tangent_2` if another array has that name."""
    return re.sub(rf"_{role}(_\d+)?$", "", name)
