"""The closure variables, globals and attributes of plain objects that a function can reach.

Nothing reports their use, as a module's attributes do. So they are found before a trace, from the names in the
function's code and in the code that those lead to, and looked at again afterwards.
"""

import dis
import functools
import io
import random
import sys
import sysconfig
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.transforms.attributes import Followed, within
from shadergrad.transforms.holders import ABSENT, Snapshot, table_of
from shadergrad.transforms.keys import exact, is_plain_data
from shadergrad.transforms.records import is_dataclass

MAX_OBJECTS = 20_000  # that one search looks into
MAX_ENTRIES = 4096  # of a list or dict that is looked into

_NAMED_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST"})
_ALWAYS_CALLED = ("__call__", "__wrapped__", "__getitem__", "__next__")


class Variable:
    """`value` is what `read` gave before the trace."""

    __slots__ = ("label", "name", "read", "value")

    def __init__(self, label: str, name: str, read: Callable[[], Any]) -> None:
        self.label, self.name, self.read, self.value = label, name, read, read()


def _kind(load: dis.Instruction) -> str:
    """From Python 3.12, a bit of `LOAD_ATTR` says that the attribute is called."""
    is_called = sys.version_info >= (3, 12) and load.opname == "LOAD_ATTR" and (load.arg or 0) & 1
    return "LOAD_METHOD" if is_called else load.opname


@functools.lru_cache(1024)
def _loads(code: CodeType) -> Counter[tuple[str, str]]:
    """How often the code, with the functions inside it, loads each name and each string, by instruction."""
    instructions = dis.get_instructions(code)
    loads = Counter((_kind(x), x.argval) for x in instructions if x.opname in _NAMED_LOADS and type(x.argval) is str)
    return sum((_loads(inner) for inner in code.co_consts if isinstance(inner, CodeType)), loads)


@functools.cache
def _is_library(module_name: str | None) -> bool:
    """The state of shadergrad, of Python and of installed packages is their own affair."""
    package = str(module_name).partition(".")[0]
    if package == "__main__":
        return False
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    is_installed = path.startswith((sysconfig.get_path("purelib"), sysconfig.get_path("platlib")))
    return package == "shadergrad" or package in sys.stdlib_module_names or is_installed


def is_own_function(function: Any) -> bool:
    """Whether shadergrad put it under `jit` for its own ends, as the parts of an ONNX model are."""
    return isinstance(function, functools.partial) and str(function.func.__module__).startswith("shadergrad.onnx")


def _random_state(value: Any) -> Callable[[], Any] | None:
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate
    if "numpy.random" in sys.modules:
        if isinstance(value, np.random.Generator):
            return lambda: repr(value.bit_generator.state)
        if isinstance(value, np.random.RandomState):
            return lambda: repr(value.get_state(legacy=False))
    return None


def _is_traced(item: Any) -> bool:
    is_node = isinstance(item, Tensor) and isinstance(item._value, Node) and not item._value.is_constant
    return is_node or isinstance(item, LateFloat)


def _has_traced(value: Any) -> bool:
    return any(map(_is_traced, within(value)))


class Reach:
    """What can be reached from `roots`, as it was when this was made."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.variables: list[Variable] = []
        self.holders: dict[int, Snapshot] = {}
        self._labels: dict[int, str] = {}
        self._names: dict[int, str] = {}  # of the first variable that held each object
        self._generators: list[Variable] = []
        self._iterators: list[str] = []
        self._queues: list[tuple[deque[Any], list[Any]]] = []  # each with what it held
        self._loads = Counter[str]()
        self._values: set[str] = set()  # the names that are loaded other than to be called
        self._objects: dict[int, Any] = {}
        self._parents = defaultdict[int, list[int]](list)
        self._known: set[tuple[int, str]] = set()
        self._namespaces: list[tuple[Any, Any, str]] = []  # an owner, its table, and the form of an entry's label
        self._pending = deque((root, "an argument") for root in roots)
        while self._pending and len(self._objects) < MAX_OBJECTS:
            self._enter(*self._pending.popleft())
            if not self._pending:  # the code seen since may name more entries
                self._follow_names()

    def _link(self, parent: Any, child: Any, label: str) -> None:
        if not is_plain_data(child):
            self._parents[id(child)].append(id(parent))
            self._pending.append((child, label))

    def _add(self, owner: Any, place: Any, variable: Variable) -> None:
        self._link(owner, variable.value, variable.label)
        self._names.setdefault(id(variable.value), variable.name)
        if (id(place), variable.name) not in self._known:
            self._known.add((id(place), variable.name))
            self.variables.append(variable)

    def _enter(self, item: Any, label: str) -> None:
        if id(item) in self._objects:
            return
        self._objects[id(item)], self._labels[id(item)] = item, label
        cls = type(item)  # `isinstance` would run a proxy's code
        if cls is FunctionType:
            self._enter_function(item)
        elif issubclass(cls, ModuleType | type):
            self._enter_namespace(item, label)
        elif not issubclass(cls, Tensor | np.ndarray):
            for child in self._children(item, label):
                self._link(item, child, label)

    def _enter_function(self, function: FunctionType) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        reads = {name: functools.partial(_contents, cell) for name, cell in cells.items()}
        if _is_library(function.__globals__.get("__name__")):  # it may wrap the user's, as `grad` does
            for read in reads.values():
                if callable(inner := read()):
                    self._link(function, inner, "a function")
            return
        for (instruction, name), count in _loads(code).items():
            self._loads[name] += count
            if instruction != "LOAD_METHOD":
                self._values.add(name)
            if instruction == "LOAD_GLOBAL" and name in function.__globals__:
                read = functools.partial(function.__globals__.get, name, ABSENT)
                self._add(function, function.__globals__, Variable(f"the global {name!r}", name, read))
        for name, cell in cells.items():
            self._add(function, cell, Variable(f"the closure variable {name!r}", name, reads[name]))
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._link(function, default, f"a default argument of {function.__name__}")

    def _enter_namespace(self, item: Any, label: str) -> None:
        if item is random:
            self._generators.append(Variable("the state of 'random'", "", random.getstate))
        elif item is np and "numpy.random" in sys.modules:
            self._pending.append((vars(np.random.mtrand)["_rand"], "'numpy.random'"))
        elif isinstance(item, ModuleType):
            if not _is_library(item.__name__):
                self._namespaces.append((item, vars(item), f"the global '{item.__name__}.{{}}'"))
        else:
            for cls in item.__mro__:
                if not _is_library(cls.__module__):
                    self._namespaces.append((item, vars(cls), f"the attribute '{cls.__name__}.{{}}'"))

    def _children(self, item: Any, label: str) -> Iterator[Any]:
        cls = type(item)
        if issubclass(cls, list | tuple | dict):
            if len(item) <= MAX_ENTRIES:
                if cls is not tuple and issubclass(cls, list | dict):
                    self.holders[id(item)] = Snapshot(item)
                if issubclass(cls, dict):
                    self._namespaces.append((item, item, f"the entry '{{}}' of {label}"))
                yield from list(item.values() if issubclass(cls, dict) else item)
        elif cls is deque:
            self._queues.append((item, list(item)))
            yield from self._queues[-1][1][:MAX_ENTRIES]
        elif cls is MethodType:
            yield from (item.__func__, item.__self__)
        elif issubclass(cls, functools.partial):
            yield from (item.func, *item.args, *item.keywords.values())
        elif issubclass(cls, property):
            yield item.fget
        elif issubclass(cls, staticmethod | classmethod):
            yield item.__func__
        elif issubclass(cls, Followed):
            yield cls
            # Its lists and dicts are followed with it. What else it holds isn't.
            yield from (
                x for x in within(list(table_of(item).values())) if not issubclass(type(x), list | tuple | dict)
            )
        elif state := _random_state(item):
            self._generators.append(Variable(f"the state of {label}", "", state))
        elif hasattr(cls, "__next__") and _is_library(cls.__module__) and not issubclass(cls, io.IOBase):
            self._iterators.append(label)
        elif str(cls.__module__).startswith("shadergrad."):
            yield getattr(item, "__dict__", {}).get("__wrapped__")
        else:
            yield cls
            self._namespaces.append((item, _Attributes(item), f"the attribute '{cls.__name__}.{{}}'"))

    def _follow_names(self) -> None:
        names = {*self._loads, *_ALWAYS_CALLED}
        for owner, table, form in self._namespaces:
            place = owner if isinstance(table, _Attributes) else table
            for name in list(table):
                if name in names and (id(place), name) not in self._known:
                    read = functools.partial(table.get, name, ABSENT)
                    if name in self._values or not is_plain_data(read()):  # `x.mean()` doesn't read a number `mean`
                        self._add(owner, place, Variable(form.replace("{}", name, 1), name, read))

    def has_dataclass(self, item: Any) -> bool:
        return id(item) in self._objects and is_dataclass(type(item))

    def may_use(self, key: Any, value: Any, used: set[int]) -> bool:
        """Whether an entry of a dict may be more than a record, such as the epoch or the last loss."""
        is_record = is_plain_data(value) or (isinstance(value, Tensor) and id(value) not in used)
        return not is_record or type(key) is not str or key in self._loads

    def leading_to(self, used: Iterable[int]) -> set[int]:
        """The ids of these objects, and of all that they were reached through."""
        found, pending = set[int](), list(used)
        while pending:
            if (item := pending.pop()) not in found:
                found.add(item)
                pending += self._parents.get(item, ())
        return found

    def lost_changes(self, used: set[int]) -> Iterator[str]:
        """What the trace changed, where a later call would have seen the change. `used` is from `leading_to`."""
        lost = [variable for variable in self.variables if self._is_lost(variable, used)]
        yield from (variable.label for variable in lost)
        named = {id(variable.value) for variable in lost}
        for key, snapshot in self.holders.items():
            if not snapshot.has_same_values() and named.isdisjoint(map(id, snapshot.values)):
                gone = set(map(id, snapshot.values)) - set(map(id, within(snapshot.holder)))
                is_read_too = self._loads[self._names.get(key, "")] > 1  # a log is loaded once, to be added to
                if not used.isdisjoint(gone) or (is_read_too and _has_traced(snapshot.holder)):
                    yield f"an entry of {self._labels[key]}"
        for owner, table, form in self._namespaces:
            if isinstance(table, _Attributes):
                new = [name for name in table if name in self._loads and (id(owner), name) not in self._known]
                yield from (form.format(name) for name in new if _has_traced(table.get(name, None)))
        for queue, before in self._queues:
            if not used.isdisjoint(map(id, before)) and list(map(id, queue)) != list(map(id, before)):
                yield f"a deque in {self._labels[id(queue)]}"
        yield from (state.label for state in self._generators if state.read() != state.value)
        yield from (f"the position of {label}" for label in self._iterators if "next" in self._loads)

    def _is_lost(self, variable: Variable, used: set[int]) -> bool:
        before, now = variable.value, variable.read()
        if now is before:
            return False
        loads = self._loads[variable.name]
        if is_plain_data(before) and is_plain_data(now):
            # A count of traces is loaded once, to be raised. A constant in the place of `None` is a cache.
            return before is not None and loads > 1 and exact(before) != exact(now)
        return id(before) in used or (loads > 0 and _has_traced(now))


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


class _Attributes:
    """A plain object's own attributes, in its `__dict__` or its slots, read without running any of its code."""

    def __init__(self, item: Any) -> None:
        self._item = item
        classes = [cls for cls in type(item).__mro__ if "__slots__" in vars(cls)]
        self._slots = {name: x for cls in classes for name, x in vars(cls).items() if type(x) is MemberDescriptorType}
        try:
            self._table = object.__getattribute__(item, "__dict__")
        except AttributeError:
            self._table = {}

    def __iter__(self) -> Iterator[str]:
        return iter([*self._table, *self._slots])

    def get(self, name: str, default: Any) -> Any:
        if name not in self._slots:
            return self._table.get(name, default)
        try:
            return self._slots[name].__get__(self._item)
        except AttributeError:
            return default
