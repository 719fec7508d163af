"""Running a function once on stand-ins, and writing down all that a replay has to repeat."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.graph.changes import commit
from shadergrad.core.graph.late_float import FloatNeeded, LateFloat, Step, has_placeholder
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, recording
from shadergrad.core.options import options
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.core.sizes import identity_key
from shadergrad.core.spec import Spec
from shadergrad.transforms import trees
from shadergrad.transforms.advice import Advice
from shadergrad.transforms.attributes import Followed, Slot, Use, Watch
from shadergrad.transforms.calls import Call, is_foreign_array
from shadergrad.transforms.guards import Entries, Guards, Listing
from shadergrad.transforms.holders import ABSENT, Edit, Snapshot, table_of, writes_for
from shadergrad.transforms.keys import is_plain_data
from shadergrad.transforms.outcome import Outcome, OutcomeWriter
from shadergrad.transforms.variables import Reach


class IndexCheck(NamedTuple):
    argument: int
    operation: str
    length: int


class HostCheck(NamedTuple):
    argument: int
    check: Callable[..., None]  # of the host copy and the settings
    settings: tuple[Any, ...]


class Effects(NamedTuple):
    """What a call changes, and what it captured. An object that is both passed and captured mustn't change."""

    assigned: list[int]  # positions among the call's tensors
    state: list[Tensor]  # captured tensors that each run reads and assigns to
    edits_holders: bool
    captured: dict[int, Any]  # tensors and modules, by id

    def conflicts(self, tensors: list[Tensor], holders: list[Any]) -> dict[int, Any]:
        """The arguments whose stand-ins would miss a change made under their captured name, or the reverse."""
        captured = self.captured.keys()
        if captured.isdisjoint(map(id, tensors)) and captured.isdisjoint(map(id, holders)):
            return {}
        changed = {id(x) for x in (*self.state, *(tensors[position] for position in self.assigned))}
        found = {id(x): x for x in tensors if id(x) in changed and id(x) in captured}
        return found | {id(x): x for x in holders if self.edits_holders and id(x) in captured}

    def conflicts_in(self, call: Call) -> dict[int, Any]:
        """Those that the call's amendment hasn't settled."""
        found = self.conflicts(call.tensors, call.holders)
        return {key: x for key, x in found.items() if key not in call.amendment.captured} if found else found


class Recording(NamedTuple):
    """The graph takes the call's tensors, the state, and the host inputs.

    It gives the outcome's new tensors, the assigned arguments' next values, and the state's.
    """

    graph: Graph
    outcome: Outcome
    effects: Effects
    guards: Guards
    float_steps: list[Step]
    host_inputs: list[Any]  # for each, the place of a step and a type
    index_checks: tuple[IndexCheck, ...]
    host_checks: tuple[HostCheck, ...]
    slots: list[Slot]  # attributes that the function read tensors from and rebound: they have to be arguments
    unfollowed: list[str]  # what the function changed in a way that no replay can repeat

    @property
    def assigned_inputs(self) -> list[int]:
        """The places among the graph's inputs of those that its last outputs replace."""
        end = len(self.graph.inputs) - len(self.host_inputs)
        return [*self.effects.assigned, *range(end - len(self.effects.state), end)]


class _State(NamedTuple):
    """A captured tensor that the function assigned to."""

    tensor: Tensor
    before: Node
    after: Node


def _substitute(graph: Graph, replacements: dict[Node, Node]) -> Graph:
    def rule(node: Node, _: Node) -> Node:
        return node.with_inputs(replacements.get(child, child) for child in node.inputs)

    rewritten = rewrite(graph, rule) if replacements else graph
    return Graph(graph.inputs, [replacements.get(output, output) for output in rewritten.outputs])


def _target(edit: Edit) -> tuple[Any, ...]:
    return id(edit.holder), edit.key.start if isinstance(edit.key, slice) else edit.key, edit.value is ABSENT


def _can_be_argument(value: Any) -> bool:
    leaves = trees.flatten(value)[0]
    others = [leaf for leaf in leaves if not isinstance(leaf, Tensor)]
    return len(others) < len(leaves) and not any(is_foreign_array(x) or type(x).__hash__ is None for x in others)


class Tracer:
    """One trace of `function`. Afterwards, every argument and all captured tensors and modules are as they were."""

    def __init__(self, function: Callable[..., Any], call: Call, advice: Advice) -> None:
        self._function, self._call, self._advice = function, call, advice
        self._trace, self._watch = Trace(call.device), Watch()
        self._inputs = [self._trace.new_input(item) for item in call.signature if isinstance(item, Spec)]
        self._tensors = self._tensor_stand_ins()
        self._holders: list[Any] = []
        self._lifted: dict[tuple[int, str], Any] = {}  # the stand-ins in the amendment's slots
        settings = [leaf for leaf in call.leaves if not isinstance(leaf, Tensor | float)]
        self._reach = Reach([function, *settings, *dict.fromkeys(map(type, call.holders))])

    def record(self) -> Recording:
        try:
            try:
                with options(device=self._call.device), recording(self._trace):
                    return self._write_down(*self._watch.run(self._run))
            finally:
                self._undo()
        finally:
            self._undo()  # in case Ctrl-C struck the first
            self._trace.close()

    def _tensor_stand_ins(self) -> list[Tensor]:
        stand_ins: dict[int, Tensor] = dict(self._call.amendment.captured)
        for tensor, node in zip(self._call.tensors, self._inputs, strict=True):
            if id(tensor) not in stand_ins:
                stand_ins[id(tensor)] = Tensor(node)
                stand_ins[id(tensor)]._tie = tensor._tie
        return [stand_ins[id(tensor)] for tensor in self._call.tensors]

    def _stand_ins(self) -> Any:
        call, tensors = self._call, iter(self._tensors)
        floats = (LateFloat(position, self._trace) for position in range(len(call.floats)))
        leaves = [
            next(tensors) if isinstance(item, Spec) else next(floats) if item is float else leaf
            for leaf, item in zip(call.leaves, call.signature, strict=True)
        ]
        copies = dict(call.amendment.captured)
        tree, self._holders = trees.rebuild(
            call.structure, leaves, call.holders, lambda holder, copy, _: copies.setdefault(id(holder), copy)
        )
        return tree

    def _run(self) -> tuple[Any, list[Snapshot]]:
        args, kwargs, *lifted = self._stand_ins()
        kwargs = kwargs or {}
        for slot, stand_in in zip(self._call.amendment.slots, lifted, strict=True):
            use = self._watch.use_of(slot.module)
            assert use is not None
            use.written.add(slot.name)  # so its old value is put back, and is no part of the trace
            self._lifted[slot.identity()] = stand_in
            commit((), (), writes_for([Edit(*slot, stand_in)]))
        copies = {id(x): x for x in self._holders if x is not kwargs and id(x) not in self._call.amendment.captured}
        snapshots = [Snapshot(copy) for copy in copies.values()]
        return self._function(*args, **kwargs), snapshots

    def _state(self) -> list[_State]:
        trace = self._trace
        assigned = [_State(x, node, x._value) for x, node in trace.captured.values() if isinstance(x._value, Node)]
        return [item for item in assigned if item.before.stored not in trace.made]

    def _undo(self) -> None:
        state = self._state()
        values = [item.before.stored for item in state if item.before.stored is not None]
        commit([item.tensor for item in state], values, writes_for(self._watch.undoing()))

    def _write_down(self, result: Any, snapshots: list[Snapshot]) -> Recording:
        trace = self._trace
        captured_edits = {slot.identity(): (slot, edits) for slot, edits in self._edits_of_captured_modules() if edits}
        edits = [edit for snapshot in snapshots for edit in snapshot.edits()]
        # A list may stand in two attributes, and is edited once.
        edits += {_target(edit): edit for _, each in captured_edits.values() for edit in each}.values()
        writer = OutcomeWriter(self._tensors, self._holders, self._captured_test())
        outcome = writer.write(result, edits)
        if trace.float_steps and has_placeholder(outcome.constants()):
            raise FloatNeeded
        outputs = [trace.node_of(tensor) for tensor in writer.new_tensors]
        assigned, state = self._assigned_arguments(), self._state()
        outputs += [trace.node_of(self._tensors[position]) for position in assigned] + [item.after for item in state]
        state_inputs = {item.before: trace.new_input(item.before.spec) for item in state}
        graph = Graph([*self._inputs, *state_inputs.values(), *trace.host_inputs.values()], outputs)
        captured: dict[int, Any] = {key: use.module for key, use in self._watch.uses.items()}
        captured |= {key: x for key, (x, node) in trace.captured.items() if node.stored not in trace.made}
        used = self._reach.leading_to(captured)
        position = {node: position for position, node in enumerate(self._inputs)}
        index_checks = [IndexCheck(position[x], name, size) for x, name, size in trace.index_checks if x in position]
        host_checks = [HostCheck(position[x], check, rest) for x, check, rest in trace.host_checks if x in position]
        return Recording(
            graph=_substitute(graph, state_inputs),
            outcome=outcome,
            effects=Effects(assigned, [item.tensor for item in state], bool(edits), captured),
            guards=self._guards(used),
            float_steps=list(trace.float_steps),
            host_inputs=list(trace.host_inputs),
            index_checks=tuple({identity_key(check): check for check in index_checks}.values()),
            host_checks=tuple(host_checks),
            slots=[slot for slot, _ in captured_edits.values() if self._needs_lifting(slot)],
            unfollowed=[*self._reach.lost_changes(used), *self._edited_under_one_name(edits)],
        )

    def _edited_under_one_name(self, edits: list[Edit]) -> Iterator[str]:
        """The lists and dicts that are both passed and captured, of which a change reached only one side."""
        edited, is_captured = {id(edit.holder) for edit in edits}, self._captured_test()
        kept = self._call.amendment.captured
        # What stands in a module that counts as captured is reached through that module alone.
        inside = {id(x) for item in kept.values() for x in trees.take_apart(item).holders}
        for holder, stand_in in zip(self._call.holders, self._holders, strict=True):
            is_copied = isinstance(holder, list | dict) and id(holder) not in inside
            if is_copied and {id(holder), id(stand_in)} & edited and is_captured(holder):
                yield f"a {type(holder).__name__} that it both takes and captures"

    def _assigned_arguments(self) -> list[int]:
        first: dict[int, int] = {}
        for position, tensor in enumerate(self._tensors):
            if id(tensor) not in self._call.amendment.captured:
                first.setdefault(id(tensor), position)
        return [position for position in first.values() if self._tensors[position]._value is not self._inputs[position]]

    def _edits_of_captured_modules(self) -> Iterator[tuple[Slot, list[Edit]]]:
        for use in self._watch.uses.values():
            for name in dict.fromkeys([*table_of(use.module), *sorted(use.written), *use.holders]):
                slot = Slot(use.module, name)
                edits = [edit for snapshot in use.holders.get(name, ()) for edit in snapshot.edits()]
                yield slot, [*edits, Edit(*slot, slot.value())] if self._is_rebound(use, slot) else edits

    def _is_rebound(self, use: Use, slot: Slot) -> bool:
        """`self.n += 1` writes back what it read. A write of what happens to be there counts: later it may not be."""
        if slot.identity() in self._lifted:
            return slot.value() is not self._lifted[slot.identity()]
        before = use.before.get(slot.name, ABSENT)
        is_known = slot.name in use.read or before is ABSENT
        return slot.name in use.written and not (is_known and slot.value() is before)

    def _needs_lifting(self, slot: Slot) -> bool:
        use = self._watch.uses[id(slot.module)]
        if slot.identity() in self._lifted or slot.name not in self._watch.mattered(use):
            return False
        old = [use.before.get(slot.name), *(snapshot.before for snapshot in use.holders.get(slot.name, ()))]
        return _can_be_argument(old)

    def _captured_test(self) -> Callable[[Any], bool]:
        """Whether an object was there before the call, so that each call gives or changes that very object."""
        uses = self._watch.uses.values()
        holders = {id(snapshot.holder) for use in uses for each in use.holders.values() for snapshot in each}

        def is_captured(item: Any) -> bool:
            if isinstance(item, Tensor):
                known = self._trace.captured.get(id(item))
                first = known[1].stored if known else item._value
                return isinstance(first, StoredValue) and first not in self._trace.made
            if issubclass(type(item), Followed):
                return id(item) not in self._watch.made
            return id(item) in holders or id(item) in self._reach.holders or self._reach.has_dataclass(item)

        return is_captured

    def _narrowed(self, snapshot: Snapshot, used: set[int]) -> Snapshot | Entries:
        if not isinstance(snapshot.holder, dict):
            return snapshot
        watched = {key: x for key, x in snapshot.before.items() if self._reach.may_use(key, x, used)}
        length = len(snapshot.before)
        return snapshot if len(watched) == length else Entries(snapshot.holder, length, watched)

    def _guards(self, used: set[int]) -> Guards:
        guards, trace = Guards(self._advice.changed_setting), self._trace
        for tensor, node in trace.captured.values():
            # State is an input of each run, unless Python code read it: then its next value needs a new trace.
            if isinstance(tensor._value, StoredValue) or (node in trace.read and node.stored not in trace.made):
                guards.tensors.append((tensor, node.stored))
        for use in self._watch.uses.values():
            for name in self._watch.mattered(use):
                guards.attributes.append((Slot(use.module, name), use.before.get(name, ABSENT)))
                guards.holders += use.holders.get(name, ())
            if use.is_listed:
                guards.listings.append(Listing(use.module, frozenset(use.before)))
        guards.holders += [
            self._narrowed(x, used) for key, x in self._reach.holders.items() if key in used and x.has_same_values()
        ]
        for variable in self._reach.variables:
            if variable.read() is variable.value:
                if id(variable.value) in used:
                    guards.variables.append(variable)
                elif is_plain_data(variable.value) or type(variable.value) is np.ndarray:
                    guards.settings.append(variable)
        return guards
