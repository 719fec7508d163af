"""Lists, dicts, modules and dataclasses: the containers that a function can change, and what it changed in them."""

import dataclasses
from collections.abc import Iterable
from operator import delitem, is_, setitem
from typing import Any, NamedTuple

from shadergrad.core.graph.changes import Write, latest

ABSENT: Any = type("Absent", (), {})()  # the value of an entry that isn't there


def table_of(holder: Any) -> Any:
    """The list or dict that has the holder's entries. For a dataclass with slots, it is a copy."""
    # `isinstance` would ask a module for `__class__`, which a trace notes.
    if issubclass(type(holder), (list, dict)):
        return holder
    if not _has_slots(holder):
        return object.__getattribute__(holder, "__dict__")
    names = (field.name for field in dataclasses.fields(holder))
    return {name: getattr(holder, name) for name in names if hasattr(holder, name)} | getattr(holder, "__dict__", {})


def _has_slots(holder: Any) -> bool:
    return hasattr(type(holder), "__dataclass_fields__") and bool(getattr(type(holder), "__slots__", ()))


class Edit(NamedTuple):
    """`holder[key] = value`, or for a module, the attribute. `ABSENT` removes the entry."""

    holder: Any
    key: Any
    value: Any


def writes_for(edits: Iterable[Edit]) -> list[Write]:
    writes: list[Write] = []
    for holder, key, value in edits:
        table = table_of(holder)
        if table is not holder and _has_slots(holder):
            writes.append(
                (object.__delattr__, holder, key) if value is ABSENT else (object.__setattr__, holder, key, value)
            )
        elif value is not ABSENT:
            writes.append((setitem, table, key, value))
        else:
            writes.append((delitem, table, key) if isinstance(table, list) else (table.pop, key, None))
        if table is not holder:
            writes.append((setattr, latest, "rebinding", object()))
    return writes


def _common_length(a: Iterable[Any], b: Iterable[Any]) -> int:
    return [*map(is_, a, b), False].index(False)


class Snapshot:
    """A holder's entries at one moment."""

    __slots__ = ("_now", "before", "holder", "values")

    def __init__(self, holder: Any) -> None:
        table = table_of(holder)
        self.holder, self.before = holder, table.copy()
        self._now = table.values() if isinstance(table, dict) else table
        self.values = tuple(self._now)

    def has_same_values(self) -> bool:
        return len(self._now) == len(self.values) and all(map(is_, self._now, self.values))

    def edits(self) -> list[Edit]:
        """What has been done to the holder since, leaving out the entries that are as they were."""
        holder, before, now = self.holder, self.before, table_of(self.holder)
        if isinstance(now, list):
            if len(now) == len(before):
                return [Edit(holder, index, item) for index, item in enumerate(now) if item is not before[index]]
            kept = _common_length(before, now)
            return [Edit(holder, slice(kept, None), now[kept:])]
        staying = [key for key in before if key in now]
        # An entry that moved has to be removed and added again. The order of a module's attributes means nothing.
        in_place = set(staying[: _common_length(staying, now)] if now is holder else staying)
        removals = [Edit(holder, key, ABSENT) for key in before if key not in in_place]
        return removals + [Edit(holder, k, v) for k, v in now.items() if k not in in_place or v is not before[k]]

    def undoing(self) -> list[Edit]:
        """The edits that put a list or a dict back as it was."""
        if isinstance(self.holder, list):
            return [Edit(self.holder, slice(None), self.before)]
        removals = [Edit(self.holder, key, ABSENT) for key in self.holder]
        return removals + [Edit(self.holder, key, value) for key, value in self.before.items()]
