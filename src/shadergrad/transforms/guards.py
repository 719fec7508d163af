"""What a trace took for granted about the things that its function captured."""

from collections.abc import Callable
from typing import Any, NamedTuple

from shadergrad.core.graph.changes import latest
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.transforms.attributes import Slot, is_part
from shadergrad.transforms.holders import ABSENT, Snapshot, table_of
from shadergrad.transforms.keys import exact, is_plain_data
from shadergrad.transforms.variables import Variable


class Listing(NamedTuple):
    """The names of the attributes that a module had when a function went through them all."""

    module: Any
    names: frozenset[str]

    def has_new_part(self) -> bool:
        table = table_of(self.module)
        return any(is_part(table[name]) for name in table.keys() - self.names)


class Entries(NamedTuple):
    """A dict of which only some entries matter."""

    table: dict[Any, Any]
    length: int
    watched: dict[Any, Any]

    def has_same_values(self) -> bool:
        table = self.table
        return len(table) == self.length and all(table.get(key, ABSENT) is x for key, x in self.watched.items())


def is_same(a: Any, b: Any) -> bool:
    return a is b or (is_plain_data(a) and is_plain_data(b) and exact(a) == exact(b))


class Guards:
    """Tensors and modules announce their changes, so they are looked at only after one. The rest is, in each call."""

    def __init__(self, on_changed_setting: Callable[[str], None]) -> None:
        self._on_changed_setting = on_changed_setting
        self.tensors: list[tuple[Tensor, StoredValue | None]] = []
        self.attributes: list[tuple[Slot, Any]] = []
        self.listings: list[Listing] = []
        self.holders: list[Snapshot | Entries] = []
        self.variables: list[Variable] = []  # that lead to a tensor or a module which the trace used
        self.settings: list[Variable] = []  # that hold plain data, which is read only in a trace
        self._assignment_seen: object = None
        self._rebinding_seen: object = None

    def hold(self) -> bool:
        if self._assignment_seen is not latest.assignment:
            assignment = latest.assignment
            if self.has_assigned_tensor():
                return False
            self._assignment_seen = assignment
        if self._rebinding_seen is not latest.rebinding:
            rebinding = latest.rebinding
            if self.rebound_attribute() is not None or any(map(Listing.has_new_part, self.listings)):
                return False
            self._rebinding_seen = rebinding
        for snapshot in self.holders:
            if not snapshot.has_same_values():
                return False
        for variable in self.variables:
            if variable.read() is not variable.value and variable.read() is not ABSENT:
                return False
        for variable in self.settings:
            if variable.read() is not variable.value:
                self._note_change(variable)
        return True

    def has_assigned_tensor(self) -> bool:
        return any(tensor._value is not value for tensor, value in self.tensors)

    def rebound_attribute(self) -> Slot | None:
        return next((slot for slot, value in self.attributes if not is_same(slot.value(), value)), None)

    def _note_change(self, variable: Variable) -> None:
        now = variable.read()
        if is_same(now, variable.value):
            variable.value = now
        elif now is not ABSENT:
            self.settings = [other for other in self.settings if other is not variable]
            self._on_changed_setting(variable.label)
