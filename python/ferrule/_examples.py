"""The values of the examples that a model was traced on."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

from ferrule._arrays import Array, as_numpy
from ferrule._interface import Interface
from ferrule._trees import ARRAY, is_key


def example_arrays(interface: Interface | None, examples: Sequence[Any]) -> dict[str, Array]:
    """By the names of their inputs. Those that are only a shape and a type are left out."""
    if not interface or len(examples) != len(interface.arguments.children):
        return {}
    # As arrays, PRNG keys pass whether or not they have a value.
    tree = interface.arguments.with_leaves(itertools.repeat(ARRAY))
    leaves = tree.leaves_of(dict(zip(tree.keys, examples, strict=True)), "the examples")
    return {
        name: as_numpy(sys.modules["jax"].random.key_data(leaf) if is_key(leaf) else leaf)
        for name, leaf in zip(tree.paths(), leaves, strict=True)
        if hasattr(leaf, "__array__") or not hasattr(leaf, "shape")
    }
