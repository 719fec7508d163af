"""Objects whose attributes are a container's children: modules, and dataclasses that hold a tensor."""

import contextlib
import marshal
from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

from shadergrad.core.graph.tensor import Tensor
from shadergrad.transforms.attributes import Followed
from shadergrad.transforms.holders import table_of

_SETTING_TYPES = frozenset({bool, int, float, str})
_joined: WeakValueDictionary[int, Any] = WeakValueDictionary()


def _is_setting(value: Any) -> bool:
    return type(value) in _SETTING_TYPES or (type(value) is tuple and all(map(_is_setting, value)))


def split_attributes(table: dict[str, Any]) -> tuple[tuple[str, ...], bytes, list[Any]]:
    """The children's names, the numbers and strings, and the children."""
    names, children, settings = [], [], []
    for name, value in table.items():
        if type(value) in _SETTING_TYPES or (type(value) is tuple and _is_setting(value)):
            settings.append((name, value))
        else:
            names.append(name)
            children.append(value)
    # As bytes, 1 differs from 1.0 and True, 0.0 from -0.0, and NaN equals NaN. Version 2 depends on no identities.
    return tuple(names), marshal.dumps(settings, 2), children


def joined_attributes(names: tuple[str, ...], settings: bytes, children: list[Any]) -> dict[str, Any]:
    return dict([*zip(names, children, strict=True), *marshal.loads(settings)])


def split_dataclass(item: Any) -> tuple[Hashable, list[Any]]:
    names, settings, children = split_attributes(table_of(item))
    return (names, settings), children


def join_dataclass(cls: Any, extra: Any, children: list[Any]) -> Any:
    """Without its `__init__`, which may check or change values that are gradients or stand-ins here."""
    item, attributes = object.__new__(cls), joined_attributes(extra[0], extra[1], children)
    for name, value in attributes.items():
        object.__setattr__(item, name, value)
    if cls.__hash__ is object.__hash__:
        with contextlib.suppress(TypeError):  # its slots may lack a weak reference
            _joined[id(item)] = item
    return item


def is_dataclass(cls: Any) -> bool:
    return hasattr(cls, "__dataclass_fields__") and cls.__new__ is object.__new__


def holds_tensor(item: Any) -> bool:
    """Whether a dataclass has a tensor in it, at any depth, and no way back to itself."""
    pending, seen, found = list(table_of(item).values()), set[int](), False
    while pending:
        if (value := pending.pop()) is item:
            return False
        cls = type(value)
        found = found or issubclass(cls, Tensor)
        if (issubclass(cls, list | tuple | dict | Followed) or is_dataclass(cls)) and id(value) not in seen:
            seen.add(id(value))
            table = value if issubclass(cls, tuple) else table_of(value)
            pending += table.values() if isinstance(table, dict) else table
    return found


def selects_trace(item: Any) -> bool:
    """Whether `jit` takes a dataclass as itself, like any hashable object. One that a transform made has no identity
    to keep.
    """
    try:
        hash(item)
    except TypeError:
        return False
    return _joined.get(id(item)) is not item
