"""Seeing which attributes of which modules a function reads and rebinds, while `jit` traces it."""

import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from shadergrad.core.graph.bodies import Subtrace
from shadergrad.core.graph.changes import latest
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_tapes, current_trace
from shadergrad.transforms.holders import ABSENT, Edit, Snapshot, table_of

_Result = TypeVar("_Result")


class Followed:
    """The base of `Module`. It reports changes of its attributes, and during a trace also reads."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if super().__new__ is not object.__new__:  # a further base has its own
            return _made(super().__new__(cls, *args, **kwargs))
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        return blank(cls)

    if not TYPE_CHECKING:  # a type checker would take these for leave to set any attribute

        def __setattr__(self, name, value):
            _change(self, name, super().__setattr__, value)

        def __delattr__(self, name):
            _change(self, name, super().__delattr__)


def blank(cls: type[_Result]) -> _Result:
    """A module without attributes."""
    return _made(object.__new__(cls))


def _made(module: _Result) -> _Result:
    if watch := _watch.get():
        watch.made[id(module)] = module
    if isinstance(trace := current_trace(), Subtrace):
        trace.modules[id(module)] = module
    return module


def _change(module: Followed, name: str, change: Callable[..., None], *value: Any) -> None:
    table = table_of(module)
    before = table.get(name, ABSENT)
    if (watch := _watch.get()) and (use := watch.use_of(module)):
        use.written.add(name)
    if isinstance(trace := current_trace(), Subtrace) and id(module) not in trace.modules:
        trace.rebound.setdefault((id(module), name), (module, before))
    try:
        change(name, *value)
    finally:
        if table.get(name, ABSENT) is not before:
            latest.rebinding = object()
    for tape in current_tapes():
        for twin in tape.twins.get(id(module), ()):
            if name in table:
                table_of(twin)[name] = table[name]
            else:
                table_of(twin).pop(name, None)


def _reporting_getattribute(module: Followed, name: str) -> Any:
    if watch := _watch.get():
        watch.note_read(module, name)
    return object.__getattribute__(module, name)


class Slot(NamedTuple):
    """One attribute of one module."""

    module: Any
    name: str

    def value(self) -> Any:
        return table_of(self.module).get(self.name, ABSENT)

    def identity(self) -> tuple[int, str]:
        return id(self.module), self.name


def undo_rebindings(trace: Subtrace) -> list[tuple[Slot, Any, Any]]:
    """Take a body's values out of the modules from outside it. Gives each attribute, with its old and new value."""
    found = [
        (Slot(module, name), old, table_of(module).get(name)) for (_, name), (module, old) in trace.rebound.items()
    ]
    found = [
        (slot, old, new)
        for slot, old, new in found
        if new is not old and any(isinstance(x, Tensor) for x in within(new))
    ]
    for (module, name), old, _ in found:
        if old is ABSENT:
            Followed.__delattr__(module, name)
        else:
            Followed.__setattr__(module, name, old)
    trace.rebound.clear()
    return found


class Use:
    """What a function did with a module that it captured."""

    def __init__(self, module: Followed) -> None:
        self.module = module
        self.before: dict[str, Any] = table_of(module).copy()
        self.read: set[str] = set()  # before any write, so that the old value mattered
        self.written: set[str] = set()
        self.holders: dict[str, list[Snapshot]] = {}  # the lists and dicts in each attribute that was read

    @property
    def is_listed(self) -> bool:
        """Whether its attributes were gone through, as `Sequential`, `grad` and optimisers do."""
        return "__dict__" in self.read

    def note_direct_writes(self) -> None:
        """Those through `vars(module)`, as far as traced tensors give them away."""
        for name, value in table_of(self.module).items() if self.is_listed else ():
            if value is not self.before.get(name) and _has_node(value):
                self.written.add(name)

    def note_read(self, name: str) -> None:
        self.read.add(name)
        for each in self.before if name == "__dict__" else [name]:
            if each not in self.holders and each not in self.written:
                self.holders[each] = [Snapshot(x) for x in within(self.before.get(each)) if isinstance(x, list | dict)]


def within(value: Any) -> Iterator[Any]:
    """The value, and all that is in its lists, tuples and dicts."""
    pending, seen = [value], set[int]()
    while pending:
        yield (item := pending.pop())
        if issubclass(type(item), list | tuple | dict) and id(item) not in seen:
            seen.add(id(item))
            pending.extend(item.values() if isinstance(item, dict) else item)


def _has_node(value: Any) -> bool:
    return any(type(x) is Tensor and type(x._value) is Node for x in within(value))


def is_part(value: Any) -> bool:
    """Whether an attribute is or has a tensor, a layer or a function, and is no mere note such as a count."""
    return any(issubclass(type(item), Tensor | Followed) or callable(item) for item in within(value))


class Watch:
    """The uses of captured modules in one trace."""

    def __init__(self) -> None:
        self.made: dict[int, Any] = {}  # by the function or for it, and so not captured
        self.uses: dict[int, Use] = {}
        self.names: set[str] = set()  # read on any module, which may be `grad`'s copy of a captured one

    def use_of(self, module: Followed) -> Use | None:
        if id(module) not in self.uses and id(module) not in self.made:
            self.uses[id(module)] = Use(module)
        return self.uses.get(id(module))

    def note_read(self, module: Followed, name: str) -> None:
        name = "__dict__" if name == "__reduce_ex__" else name  # copying and pickling read every attribute
        self.names.add(name)
        if (use := self.use_of(module)) and name not in use.read and name not in use.written:
            use.note_read(name)

    def mattered(self, use: Use) -> set[str]:
        """The attributes whose old values the trace depends on."""
        names = {name for name in use.read if not name.startswith("__")}
        if use.is_listed:
            names |= {name for name in use.holders if name in self.names or is_part(use.before.get(name))}
        return names

    def undoing(self) -> list[Edit]:
        """The edits that put every captured module back as it was."""
        edits = []
        for use in self.uses.values():
            edits += [Edit(use.module, name, use.before.get(name, ABSENT)) for name in use.written]
            for snapshots in use.holders.values():
                edits += [edit for snapshot in snapshots if snapshot.edits() for edit in snapshot.undoing()]
        return edits

    def run(self, function: Callable[[], _Result]) -> _Result:
        """Reads are reported only while some thread is in here, since that slows every attribute of every module."""
        outer = _watch.get()
        try:
            _watch.set(self)
            with _hook_lock:
                _running.add(self)
                Followed.__getattribute__ = _reporting_getattribute  # type: ignore[method-assign, assignment]
            return function()
        finally:
            _watch.set(outer)
            for use in self.uses.values():
                use.note_direct_writes()
            with _hook_lock:
                _running.discard(self)
                if not _running and "__getattribute__" in vars(Followed):
                    del Followed.__getattribute__


_watch: ContextVar[Watch | None] = ContextVar("shadergrad_watch", default=None)
_running: set[Watch] = set()
_hook_lock = threading.Lock()
