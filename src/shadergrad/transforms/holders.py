"""Lists, dicts and modules: the containers that a function can change, and what it changed in them."""

from collections.abc import Iterable
from operator import delitem, is_, setitem
from typing import Any, NamedTuple

from shadergrad.core.graph.changes import Write, latest

ABSENT: Any = type("Absent", (), {})()  # the value of an entry that isn't there


def table_of(holder: Any) -> Any:
    """The list or dict that has the holder's entries."""
    # `isinstance` would ask a module for `__class__`, which a trace notes.
    return holder if issubclass(type(holder), (list, dict)) else object.__getattribute__(holder, "__dict__")


class Edit(NamedTuple):
    """`holder[key] = value`, or for a module, the attribute. `ABSENT` removes the entry."""

    holder: Any
    key: Any
    value: Any


def writes_for(edits: Iterable[Edit]) -> list[Write]:
    writes: list[Write] = []
    for holder, key, value in edits:
        table = table_of(holder)
        if value is not ABSENT:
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
