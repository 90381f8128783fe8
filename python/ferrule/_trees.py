"""The structure of a pytree, in a form that needs no framework and can be stored as JSON."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ferrule._core import DeviceArray, Error


@dataclass(frozen=True, slots=True)
class Tree:
    """An "array" and a "key" are one leaf each. A "fixed" value, such as None, is no leaf."""

    kind: Literal["array", "key", "fixed", "tuple", "list", "dict"]
    children: tuple[Tree, ...] = ()
    keys: tuple[Any, ...] = ()
    value: Any = None
    """The fixed value, or the name of a JAX key's generator."""
    node: Any = field(default=None, compare=False)
    """For a class of the user's: its framework's description of this one level. It is not stored."""

    def flatten(self, value: Any, leaves: list[Any], place: str) -> None:
        if self.kind == "array":
            leaves.append(value)
        elif self.kind == "key":
            leaves.append(_key_data(value, self.value, place))
        elif self.kind == "fixed":
            if type(value) is not type(self.value) or value != self.value:
                raise Error(f"{place} was {self.value!r} when the model was compiled, and must stay so")
        else:
            for key, child, part in zip(
                self._labels(), self.children, self._parts(value, place), strict=True
            ):
                child.flatten(part, leaves, f"{place}[{key!r}]")

    def _labels(self) -> Sequence[Any]:
        return self.keys if self.kind == "dict" else range(len(self.children))

    def _parts(self, value: Any, place: str) -> Sequence[Any]:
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

    def unflatten(self, leaves: Iterator[Any]) -> Any:
        if self.kind == "array":
            return next(leaves)
        if self.kind == "fixed":
            return self.value
        if self.kind == "key":
            jax, data = sys.modules.get("jax"), next(leaves)
            if not jax:
                return data
            # JAX need not know the GPU.
            return jax.random.wrap_key_data(
                data.__array__() if isinstance(data, DeviceArray) else data, impl=self.value
            )
        parts = [child.unflatten(leaves) for child in self.children]
        if self.node is not None:
            return self.node.unflatten(parts)
        if self.kind == "dict":
            return dict(zip(self.keys, parts, strict=True))
        return parts if self.kind == "list" else tuple(parts)

    def leaves_of(self, value: Any, place: str) -> list[Any]:
        leaves: list[Any] = []
        self.flatten(value, leaves, place)
        return leaves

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


def _key_data(value: Any, generator: str, place: str) -> Any:
    if not is_key(value):
        return value
    random = sys.modules["jax"].random
    if str(random.key_impl(value)) != generator:
        raise Error(f"{place} must be a key of {generator}, but is one of {random.key_impl(value)}")
    return random.key_data(value)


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
