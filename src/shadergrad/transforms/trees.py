"""Nested containers as a flat list of leaves and a hashable structure."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from shadergrad.core.spec import Spec

# `None` for a leaf, else the container's type, what it needs besides its children, and their structures.
Structure: TypeAlias = tuple[type, Hashable, tuple["Structure", ...]] | None


class Container(NamedTuple):
    split: Callable[[Any], tuple[Hashable, Iterable[Any]]]
    join: Callable[[type, Any, list[Any]], Any]


_SEQUENCE = Container(lambda items: (None, items), lambda cls, _, children: cls(children))
_NAMED_TUPLE = Container(_SEQUENCE.split, lambda cls, _, children: cls(*children))
_MAPPING = Container(
    lambda items: (tuple(items), items.values()), lambda cls, keys, children: cls(zip(keys, children, strict=True))
)
CONTAINERS: dict[type, Container] = {list: _SEQUENCE, tuple: _SEQUENCE, dict: _MAPPING, OrderedDict: _MAPPING}


def _container(cls: type) -> Container | None:
    if cls in CONTAINERS:
        return CONTAINERS[cls]
    return _NAMED_TUPLE if issubclass(cls, tuple) and hasattr(cls, "_fields") and cls is not Spec else None


def _walk(tree: Any, leaves: list[Any]) -> Structure:
    container = _container(type(tree))
    if container is None:
        leaves.append(tree)
        return None
    extra, children = container.split(tree)
    return type(tree), extra, tuple([_walk(child, leaves) for child in children])


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _walk(tree, leaves)


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    cls, extra, children = structure
    return CONTAINERS.get(cls, _NAMED_TUPLE).join(cls, extra, [_build(child, leaves) for child in children])


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))
