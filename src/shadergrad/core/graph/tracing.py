"""Recording primitives instead of running them (for `jit`), or as well as running them (for `grad`)."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from shadergrad.core.errors import TracingError
from shadergrad.core.graph.nodes import Node, constant_node, in_order
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.core.spec import Spec

if TYPE_CHECKING:
    from shadergrad.core.graph.tensor import Tensor


class Trace:
    """What one run of a function under `jit` touched."""

    # For a `Subtrace`: the trace of the `jit` around it, and how often its graph may yet be differentiated.
    root: Trace | None = None
    derivatives = 0
    may_not_run = False  # a branch may guard against the very indices that a check would refuse

    def __init__(self, device: Device, is_rewrite: bool = False) -> None:
        self.device = device
        self.is_rewrite = is_rewrite  # the engine's own traces build on nodes of earlier ones
        self.captured: dict[int, tuple[Tensor, Node]] = {}
        self.made: set[StoredValue] = set()  # by the function itself, so each call starts from them afresh
        self.read: set[Node] = set()  # constants whose values Python code saw
        self.computed: tuple[set[Node], dict[Node, Node]] = (set(), {})  # for those reads: see `compute_constant`
        self.float_steps: dict[Any, int] = {}  # the arithmetic on Python floats, each step with its place
        self.may_fix_floats = False  # whether one whose value is needed may be traced again as a setting
        self.host_inputs: dict[Hashable, Node] = {}  # computed from Python floats before each replay
        self.index_checks: list[tuple[Node, str, int]] = []  # a leaf, the operation it indexes, the axis length
        self.host_checks: list[tuple[Node, Any, tuple[Any, ...]]] = []  # a leaf, a check of its host copy, settings

    def close(self) -> None:
        """Nodes point to their trace. With no pointers back, reference counting frees what it captured."""
        for notes in (self.captured, self.made, self.read, self.host_inputs, self.index_checks, self.host_checks):
            notes.clear()
        self.computed = (set(), {})

    def note_read(self, tensor: Tensor) -> None:
        """The trace now depends on this tensor's value, even if no operation uses it."""
        node = tensor._value if isinstance(tensor._value, Node) else self.node_of(tensor)
        if node.is_constant:
            self.read.update(in_order([node], self.read))

    def new_input(self, spec: Spec) -> Node:
        return Node(spec, self.device, owner=self)

    def node_of(self, tensor: Tensor) -> Node:
        value = tensor._value
        if isinstance(value, StoredValue):
            if id(tensor) not in self.captured:
                self.captured[id(tensor)] = (tensor, constant_node(value, self))
            return self.captured[id(tensor)][1]
        if value.owner is not self and not self.is_rewrite:
            if value.stored is None:
                raise TracingError(f"a traced tensor ({value.spec}) from another jit call was used; return it instead")
            return constant_node(value.stored, self)
        return value


class Tape:
    """The uses of primitives that depend on watched values, in order."""

    def __init__(self, is_forward: bool = False) -> None:
        self.is_forward = is_forward  # it will be walked for tangents
        self.watched: set[StoredValue | Node] = set()
        self.entries: list[tuple[Primitive, Application]] = []
        # Each path of an argument has a stand-in. By its id: the objects that get whatever is assigned to it.
        self.twins: dict[int, list[Any]] = {}
        self.warned: set[str] = set()  # of these ways of losing a gradient


class Recorders(NamedTuple):
    trace: Trace | None
    tapes: tuple[Tape, ...]


recorders: ContextVar[Recorders | None] = ContextVar("shadergrad_recorders", default=None)

# The tapes of the functions that `grad` is running now, outermost first. A worker thread has no recorders of its own,
# so it records on these. Each watches values of its own making, so a thread with other business adds nothing.
open_tapes: dict[Tape, None] = {}


def current_trace() -> Trace | None:
    active = recorders.get()
    return active.trace if active else None


def current_tapes() -> tuple[Tape, ...]:
    active = recorders.get()
    return active.tapes if active else tuple(open_tapes)


@contextmanager
def recording(trace: Trace | None, tapes: tuple[Tape, ...] = ()) -> Iterator[Any]:
    """Replace the recorders for a block. With neither, primitives just run."""
    outer = recorders.get()
    try:  # Ctrl-C may strike as soon as `set` returns
        recorders.set(Recorders(trace, tapes) if trace or tapes else None)
        yield trace
    finally:
        recorders.set(outer)
