"""Nested containers as a flat list of leaves and a hashable structure."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from typing import Any, Literal, NamedTuple, TypeAlias

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Spec
from shadergrad.transforms import records
from shadergrad.transforms.attributes import Followed
from shadergrad.transforms.keys import ExactKeys

# `None` for a leaf, else the container's type, what it needs besides its children, and their structures.
Structure: TypeAlias = tuple[type, Hashable, tuple["Structure", ...]] | None

# Where a leaf stands: in plain containers only, among a layer's attributes, or among its buffers or `notes`.
Role: TypeAlias = Literal["plain", "attribute", "buffer", "note"]
_STATE_ROLES = ("buffer", "note")


class Container(NamedTuple):
    """`names` and `roles` describe the children, from the type and what `split` gave besides them."""

    split: Callable[[Any], tuple[Hashable, Iterable[Any]]]
    join: Callable[[Any, Any, list[Any]], Any]
    names: Callable[[Any, Any], Iterable[Any]] | None = None
    roles: Callable[[Any, Any], Iterable[Role]] | None = None


_SEQUENCE = Container(lambda items: (None, items), lambda cls, _, children: cls(children))
_NAMED_TUPLE = Container(_SEQUENCE.split, lambda cls, _, children: cls(*children), lambda cls, _: cls._fields)
_STRINGS = frozenset({str})
_NEVER_CONTAINERS = frozenset({int, float, bool, str, type(None), Tensor})
_MAPPING = Container(
    lambda items: (tuple(items) if _STRINGS.issuperset(map(type, items)) else ExactKeys(items), items.values()),
    lambda cls, keys, children: cls(zip(keys, children, strict=True)),
    lambda _, keys: keys,
)
CONTAINERS: dict[type, Container] = {list: _SEQUENCE, tuple: _SEQUENCE, dict: _MAPPING, OrderedDict: _MAPPING}


_DATACLASS = Container(records.split_dataclass, records.join_dataclass, lambda _, extra: extra[0])


def container_of(item: Any, for_jit: bool = False) -> Container | None:
    cls = type(item)
    if container := CONTAINERS.get(cls):
        return container
    if issubclass(cls, tuple):
        return _NAMED_TUPLE if hasattr(cls, "_fields") and cls is not Spec else None
    if cls in _NEVER_CONTAINERS or not records.is_dataclass(cls) or (for_jit and records.selects_trace(item)):
        return None
    return _DATACLASS if records.holds_tensor(item) else None


def _container_in_structure(cls: type) -> Container:
    return CONTAINERS.get(cls) or (_NAMED_TUPLE if issubclass(cls, tuple) else _DATACLASS)


def walk(tree: Any, leaves: list[Any], holders: list[Any], for_jit: bool = False) -> Structure:
    """The structure. It adds to the two lists what `Parts` has in them."""
    cls = type(tree)
    container = CONTAINERS.get(cls) or container_of(tree, for_jit)
    if container is None:
        leaves.append(tree)
        return None
    extra, children = (None, tree) if container is _SEQUENCE else container.split(tree)
    structures: list[Structure] = []
    for child in children:
        if type(child) is Tensor:
            leaves.append(child)
            structures.append(None)
        else:
            structures.append(walk(child, leaves, holders, for_jit))
    if cls is not tuple and container is not _NAMED_TUPLE:
        holders.append(tree)
    return cls, extra, tuple(structures)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, walk(tree, leaves, [])


class Parts(NamedTuple):
    leaves: list[Any]
    structure: Structure
    holders: list[Any]  # the containers that can change, so all but tuples: one for each path, inner ones first


def take_apart(tree: Any) -> Parts:
    leaves: list[Any] = []
    holders: list[Any] = []
    return Parts(leaves, walk(tree, leaves, holders), holders)


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    cls, extra, children = structure
    return _container_in_structure(cls).join(cls, extra, [_build(child, leaves) for child in children])


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def rebuild(
    structure: Structure, leaves: Iterable[Any], holders: Iterable[Any], choose: Callable[[Any, Any, list[Any]], Any]
) -> tuple[Any, list[Any]]:
    """As `unflatten`, with `choose(holder, its copy, the copy's children)` in each holder's place. Also lists those."""
    chosen: list[Any] = []
    return _rebuild(structure, iter(leaves), iter(holders), choose, chosen), chosen


def _rebuild(
    structure: Structure, leaves: Iterator[Any], holders: Iterator[Any], choose: Callable[..., Any], chosen: list[Any]
) -> Any:
    if structure is None:
        return next(leaves)
    cls, extra, structures = structure
    children = [_rebuild(child, leaves, holders, choose, chosen) for child in structures]
    copy = _container_in_structure(cls).join(cls, extra, children)
    if issubclass(cls, tuple):
        return copy
    chosen.append(choose(next(holders), copy, children))
    return chosen[-1]


def with_leaves(parts: Parts, leaves: Iterable[Any]) -> tuple[Any, list[Any]]:
    """A new tree, and its holders. What was one holder at two paths still is, if it gets the same children at both."""
    first: dict[int, tuple[Any, list[Any]]] = {}

    def shared(holder: Any, copy: Any, children: list[Any]) -> Any:
        earlier, its_children = first.setdefault(id(holder), (copy, children))
        return earlier if earlier is copy or _are_same(children, its_children) else copy

    return rebuild(parts.structure, leaves, parts.holders, shared)


def _are_same(these: Iterable[Any], those: Iterable[Any]) -> bool:
    pairs = zip(these, those, strict=True)
    return all(a is b or (isinstance(a, tuple) and isinstance(b, tuple) and _are_same(a, b)) for a, b in pairs)


def describe(
    structure: Structure, prefix: str = "", role: Role = "plain", in_layer: bool = False
) -> Iterator[tuple[str, Role]]:
    """Each leaf's path, joined by dots, and its role."""
    if structure is None:
        yield prefix[:-1], role
        return
    cls, extra, children = structure
    container = _container_in_structure(cls)
    names = container.names(cls, extra) if container.names else range(len(children))
    roles = container.roles(cls, extra) if container.roles and role not in _STATE_ROLES else [role] * len(children)
    if container is _DATACLASS and role not in _STATE_ROLES:
        # What a layer keeps in a dataclass is no parameter, and stored checkpoints of such layers lack it.
        roles = ["note" if in_layer else "attribute"] * len(children)
    for child, name, child_role in zip(children, names, roles, strict=True):
        yield from describe(child, f"{prefix}{name}.", child_role, in_layer or container.roles is not None)


def settings_in(structure: Structure, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The numbers and strings of layers and dataclasses, by path."""
    if structure is not None:
        cls, extra, children = structure
        container = _container_in_structure(cls)
        if container is _DATACLASS or issubclass(cls, Followed):
            settings = records.joined_attributes((), extra[1], [])  # type: ignore[index]
            yield from ((prefix + name, value) for name, value in settings.items())
        names = container.names(cls, extra) if container.names else range(len(children))
        for child, name in zip(children, names, strict=True):
            yield from settings_in(child, f"{prefix}{name}.")


def named_leaves(operation: str, tree: Any) -> dict[str, Any]:
    """The leaves by path. Unlike a structure, paths don't depend on the order of a dict, or on list against tuple."""
    leaves, structure = flatten(tree)
    named: dict[str, Any] = {}
    for (path, _), leaf in zip(describe(structure), leaves, strict=True):
        if path in named:
            raise ValueError(f"{operation}: two entries have the path {path!r}")
        named[path] = leaf
    return named


def unmatched(paths: Set[str], *trees: Structure) -> list[str]:
    """Of the paths that only one of these trees has, those that matter: a layer may gain state during a call."""
    state = [f"{path}." for tree in trees for path, role in describe(tree) if role in _STATE_ROLES]
    return sorted(path for path in paths if not any(known.startswith(f"{path}.") for known in state))


def _holds_data(leaf: Any, role: Role) -> bool:
    return leaf is not None if role == "plain" else isinstance(leaf, Tensor)


def tree_leaves(tree: Any, /) -> list[Any]:
    """The leaves of nested lists, tuples and dicts that aren't `None`, and the tensors of layers and dataclasses.

    >>> sg.tree_leaves({"a": [1, None], "b": (2, 3)})
    [1, 2, 3]
    """
    leaves, structure = flatten(tree)
    return [leaf for leaf, (_, role) in zip(leaves, describe(structure), strict=True) if _holds_data(leaf, role)]


def tree_map(function: Callable[..., Any], tree: Any, /, *others: Any) -> Any:
    """A new `tree` with `function` applied to each of `tree_leaves`, and to the leaves at its path in `others`.

    A leaf stays as it is where another tree has `None`, which is the gradient of what isn't a parameter.
    A tensor at several paths gives one result, where the other trees' leaves at those paths are one object too.

    >>> sg.tree_map(lambda x, y: x + y, {"a": [1, 2]}, {"a": [10, 20]})
    {'a': [11, 22]}
    """
    parts = take_apart(tree)
    described = list(describe(parts.structure))
    tables = [named_leaves("tree_map", other) for other in others]
    for other, table in zip(others, tables, strict=True):
        differing = table.keys() ^ {path for path, _ in described}
        if differing and (shown := unmatched(differing, parts.structure, flatten(other)[1])):
            raise ValueError(f"tree_map: the trees differ at {shown}")
    results, known = [], dict[tuple[int, ...], Any]()
    for leaf, (path, role) in zip(parts.leaves, described, strict=True):
        operands = [leaf, *(table.get(path) for table in tables)]
        if not _holds_data(leaf, role) or any(operand is None for operand in operands):
            results.append(leaf)
            continue
        key = tuple(map(id, operands))
        if key not in known or not isinstance(leaf, Tensor):
            known[key] = _with_tie(function(*operands), operands)
        results.append(known[key])
    return with_leaves(parts, results)[0]


def _with_tie(result: Any, operands: list[Any]) -> Any:
    """What is made from one path's share of a gradient is that path's share of something too."""
    tie = next((x._tie for x in operands if isinstance(x, Tensor) and x._tie), None)
    if tie and isinstance(result, Tensor) and result._tie is not tie:
        result = result.copy()  # it may be a tensor that the caller has elsewhere
        result._tie = tie
    return result
