"""Comparing Python values as strictly as a function can tell them apart: 1, 1.0 and True differ, as do 0.0 and -0.0."""

import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

_PLAIN = frozenset({int, bool, str, bytes, type(None)})
_MAX_RECENT_SETS = 64
_recent_sets: dict[int, tuple[weakref.ref[Any], Hashable]] = {}


def exact(value: Any) -> Hashable:
    """Equal for two values only if their types and signs are too, at every depth. NaN equals NaN."""
    cls: Any = type(value)
    if cls in _PLAIN:
        return cls, value
    if isinstance(value, float | complex | np.inexact):
        return cls, np.asarray(value).tobytes()
    if isinstance(value, tuple):
        return cls, tuple(map(exact, value))
    if isinstance(value, frozenset):
        return _exact_set(value)
    if getattr(getattr(cls, "__dataclass_params__", None), "eq", False) and cls.__hash__ is not None:
        fields = [getattr(value, name, None) for name, field in cls.__dataclass_fields__.items() if field.compare]
        return cls, value, tuple(exact(field) for field in fields if _is_hashable(field))
    return cls, value


def _exact_set(value: frozenset[Any]) -> Hashable:
    """Remembered by identity, because an optimiser that is an argument brings a large set to every call."""
    known = _recent_sets.get(id(value))
    if known is None or known[0]() is not value:
        if len(_recent_sets) >= _MAX_RECENT_SETS:
            _recent_sets.clear()
        cls: Any = type(value)
        known = _recent_sets[id(value)] = weakref.ref(value), (cls, frozenset(map(exact, value)))
    return known[1]


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class ExactKeys(tuple[Any, ...]):
    """A dict's keys, compared by `exact`."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(exact(tuple(self)))

    def __eq__(self, other: object) -> bool:
        return type(other) is ExactKeys and exact(tuple(self)) == exact(tuple(other))

    def __ne__(self, other: object) -> bool:
        return not self == other


def is_plain_data(value: Any) -> bool:
    """Whether it is a number, a string, `None`, or a tuple of such."""
    cls = type(value)
    if issubclass(cls, tuple):
        return all(map(is_plain_data, value))
    return cls in _PLAIN or issubclass(cls, float | complex | np.number | np.bool_)
