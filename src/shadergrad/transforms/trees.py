"""Nested containers as a flat list of leaves and a hashable structure."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Spec

# `None` for a leaf, else the container's type, what it needs besides its children, and their structures.
Structure: TypeAlias = tuple[type, Hashable, tuple["Structure", ...]] | None

# Where a leaf stands: in plain containers only, among a layer's attributes, or among a layer's buffers.
Role: TypeAlias = Literal["plain", "attribute", "buffer"]


class Container(NamedTuple):
    """`names` and `roles` describe the children, from the type and what `split` gave besides them."""

    split: Callable[[Any], tuple[Hashable, Iterable[Any]]]
    join: Callable[[Any, Any, list[Any]], Any]
    names: Callable[[Any, Any], Iterable[Any]] | None = None
    roles: Callable[[Any, Any], Iterable[Role]] | None = None


_SEQUENCE = Container(lambda items: (None, items), lambda cls, _, children: cls(children))
_NAMED_TUPLE = Container(_SEQUENCE.split, lambda cls, _, children: cls(*children), lambda cls, _: cls._fields)
_MAPPING = Container(
    lambda items: (tuple(items), items.values()),
    lambda cls, keys, children: cls(zip(keys, children, strict=True)),
    lambda _, keys: keys,
)
CONTAINERS: dict[type, Container] = {list: _SEQUENCE, tuple: _SEQUENCE, dict: _MAPPING, OrderedDict: _MAPPING}


def _other_container(cls: type) -> Container | None:
    return _NAMED_TUPLE if issubclass(cls, tuple) and hasattr(cls, "_fields") and cls is not Spec else None


def _walk(tree: Any, leaves: list[Any]) -> Structure:
    cls = type(tree)
    container = None if cls is Tensor else CONTAINERS.get(cls) or _other_container(cls)
    if container is None:
        leaves.append(tree)
        return None
    if container is _SEQUENCE:
        return cls, None, tuple([_walk(child, leaves) for child in tree])
    extra, children = container.split(tree)
    return cls, extra, tuple([_walk(child, leaves) for child in children])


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


def describe(structure: Structure, prefix: str = "", role: Role = "plain") -> Iterator[tuple[str, Role]]:
    """Each leaf's path, joined by dots, and its role."""
    if structure is None:
        yield prefix[:-1], role
        return
    cls, extra, children = structure
    container = CONTAINERS.get(cls, _NAMED_TUPLE)
    names = container.names(cls, extra) if container.names else range(len(children))
    roles = container.roles(cls, extra) if container.roles and role != "buffer" else [role] * len(children)
    for child, name, child_role in zip(children, names, roles, strict=True):
        yield from describe(child, f"{prefix}{name}.", child_role)


def named_leaves(operation: str, tree: Any) -> dict[str, Any]:
    """The leaves by path. Unlike a structure, paths don't depend on the order of a dict, or on list against tuple."""
    leaves, structure = flatten(tree)
    named: dict[str, Any] = {}
    for (path, _), leaf in zip(describe(structure), leaves, strict=True):
        if path in named:
            raise ValueError(f"{operation}: two entries have the path {path!r}")
        named[path] = leaf
    return named


def _holds_data(leaf: Any, role: Role) -> bool:
    return leaf is not None if role == "plain" else isinstance(leaf, Tensor)


def tree_leaves(tree: Any, /) -> list[Any]:
    """The leaves of nested lists, tuples and dicts that aren't `None`, and the tensors of layers."""
    leaves, structure = flatten(tree)
    return [leaf for leaf, (_, role) in zip(leaves, describe(structure), strict=True) if _holds_data(leaf, role)]


def tree_map(function: Callable[..., Any], tree: Any, /, *others: Any) -> Any:
    """A new `tree` with `function` applied to each of `tree_leaves`, and to the leaves at its path in `others`.

    A leaf stays as it is where another tree has `None`, which is the gradient of what isn't a parameter.
    """
    leaves, structure = flatten(tree)
    described = list(describe(structure))
    tables = [named_leaves("tree_map", other) for other in others]
    for table in tables:
        if differing := table.keys() ^ {path for path, _ in described}:
            raise ValueError(f"tree_map: the trees differ at {sorted(differing)}")
    results = []
    for leaf, (path, role) in zip(leaves, described, strict=True):
        partners = [table[path] for table in tables]
        applies = _holds_data(leaf, role) and all(partner is not None for partner in partners)
        results.append(function(leaf, *partners) if applies else leaf)
    return unflatten(structure, results)
