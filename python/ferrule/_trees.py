"""The structure of a pytree, in a form that needs no framework and can be stored as JSON."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ferrule._arrays import is_tensor
from ferrule._core import DeviceArray, Error, Walker


@dataclass(frozen=True, slots=True)
class Tree:
    """An "array" and a "key" are one leaf each. A "fixed" value, such as None, is no leaf; nor is a
    "described" one, which a package could store only as text.

    The native `Walker` goes through a value, and asks the public methods here about all that is unusual.
    """

    kind: Literal["array", "key", "fixed", "described", "tuple", "list", "dict"]
    children: tuple[Tree, ...] = ()
    keys: tuple[Any, ...] = ()
    value: Any = None
    """The fixed value, its description, or the name of a JAX key's generator."""
    node: Any = field(default=None, compare=False)
    """For a class of the user's: its framework's description of this one level. It is not stored."""

    def leaves_of(self, value: Any, place: str) -> list[Any]:
        return Walker(self, place).flatten(value)

    def unflatten(self, leaves: Iterator[Any]) -> Any:
        return Walker(self, "").unflatten(leaves)

    def check_fixed(self, value: Any, place: str) -> None:
        found = _description(value) if self.kind == "described" and not isinstance(value, str) else value
        if type(found) is not type(self.value) or found != self.value:
            raise Error(f"{place} was {self.value!r} when the model was compiled, and must stay so")

    def key_data(self, value: Any, place: str) -> Any:
        if not is_key(value):
            return value
        random = sys.modules["jax"].random
        if str(random.key_impl(value)) != self.value:
            raise Error(f"{place} must be a key of {self.value}, but is one of {random.key_impl(value)}")
        return random.key_data(value)

    def as_key(self, data: Any) -> Any:
        jax = sys.modules.get("jax")
        if not jax:
            return data
        # JAX need not know the GPU, nor PyTorch's types.
        is_foreign = isinstance(data, DeviceArray) or is_tensor(data)
        return jax.random.wrap_key_data(data.__array__() if is_foreign else data, impl=self.value)

    def _labels(self) -> Sequence[Any]:
        return self.keys if self.kind == "dict" else range(len(self.children))

    def parts(self, value: Any, place: str) -> Sequence[Any]:
        found = f"a {type(value).__name__}"
        if isinstance(value, Mapping):
            if self.kind == "dict" and value.keys() == set(self.keys):
                return [value[key] for key in self.keys]
            found += f" with the keys {list(value)}"
        elif self.node is not None:
            try:
                return list(self.node.flatten_up_to(value))
            except ValueError as error:
                raise Error(f"{place} has another structure than in the example: {error}") from None
        elif self.kind == "dict" and all(isinstance(key, str) and hasattr(value, key) for key in self.keys):
            if self.keys:
                return [getattr(value, key) for key in self.keys]
        elif isinstance(value, tuple | list):
            if self.kind != "dict" and len(value) == len(self.children):
                return value
            found += f" of {len(value)}"
        wanted = f"with the keys {list(self.keys)}" if self.kind == "dict" else f"of {len(self.children)}"
        raise Error(f"{place} must be a {self.kind} {wanted}, but is {found}")

    def paths(self) -> list[str]:
        """For each leaf, "dense.0.kernel"."""
        if self.kind in ("array", "key"):
            return [""]
        pairs = zip(self._labels(), self.children, strict=True)
        return [f"{key}.{path}" if path else str(key) for key, child in pairs for path in child.paths()]

    def with_leaves(self, trees: Iterator[Tree]) -> Tree:
        if self.kind in ("array", "key"):
            return next(trees)
        children = tuple(child.with_leaves(trees) for child in self.children)
        return Tree(self.kind, children, self.keys, self.value, self.node)

    def to_json(self) -> dict[str, Any]:
        if self.kind == "fixed" and type(self.value) not in (type(None), bool, int, float, str):
            return Tree("described", value=_description(self.value)).to_json()
        keys = [key if isinstance(key, str | int) else str(key) for key in self.keys]
        children = [child.to_json() for child in self.children]
        return {"kind": self.kind, "children": children, "keys": keys, "value": self.value}

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> Tree:
        children = tuple(map(Tree.from_json, data["children"]))
        return Tree(data["kind"], children, tuple(data["keys"]), data["value"])


ARRAY = Tree("array")
NONE = Tree("fixed")


def tuple_of(children: Iterable[Tree]) -> Tree:
    return Tree("tuple", tuple(children))


def dict_of(keys: Sequence[Any], child: Tree = ARRAY) -> Tree:
    return Tree("dict", (child,) * len(keys), tuple(keys))


def container(value: Any, keys: Sequence[Any] | None, children: Iterable[Tree], node: Any) -> Tree:
    """One level of a framework's pytree, whose children have `keys` or else positions."""
    node = None if type(value) in (tuple, list, dict) else node
    if keys is None:
        return Tree("list" if isinstance(value, list) else "tuple", tuple(children), node=node)
    return Tree("dict", tuple(children), tuple(keys), node=node)


def is_key(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return bool(jax and str(getattr(value, "dtype", "")).startswith("key<"))


def _description(value: Any) -> str:
    """The same in every process."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def from_names(names: Sequence[str]) -> Tree | None:
    """The dict whose `paths` are `names`, with tuples where all keys are numbers. None if there is none."""

    def build(paths: list[list[str]]) -> Tree | None:
        if [] in paths:
            return ARRAY if len(paths) == 1 else None
        groups: dict[str, list[list[str]]] = {}
        for head, *rest in paths:
            if head in groups and head != next(reversed(groups)):
                return None
            groups.setdefault(head, []).append(rest)
        children = tuple(filter(None, map(build, groups.values())))
        if len(children) != len(groups):
            return None
        if all(key.isdecimal() for key in groups) and list(groups) == sorted(groups, key=int):
            return tuple_of(children)
        return Tree("dict", children, tuple(groups))

    tree = build([name.split(".") for name in names])
    return tree if tree and tree.kind == "dict" else None


def normal_path(name: str) -> str:
    """`a['b']`, `a/b` and `a.b` are one name."""
    return re.sub(r"[\[/]", ".", re.sub(r"""[]'"]""", "", name))


def unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    for path, leaf in pairs:
        if path in leaves:
            raise Error(f"two arrays have the path '{path}'; rename one of their keys")
        leaves[path] = leaf
    return leaves
