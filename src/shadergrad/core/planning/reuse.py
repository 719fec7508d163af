"""Which launches write into the memory of an input, and an order in which they can.

A launch may overwrite a value only if it is the last to read it. What else it takes depends on the value's source:

- One that the same stage made is simply overwritten.
- A *gift* is an input whose tensor gets the result assigned. Only the last stage takes one, so nothing fails later.
- A *loan* is any other value from outside. Its owner may read it again, so what is overwritten is saved as a patch.

A launch that writes a part of its input gets a copy where none of these holds.
"""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.primitive import LAUNCH
from shadergrad.core.planning.origins import Origin, origin_of
from shadergrad.core.runtime.backend import IN_PLACE, Launch, Limits

# Below these sizes a copy costs less than making sure that no one can tell, and than saving a patch.
MIN_BYTES = 1 << 12
MIN_PATCHED_BYTES = 1 << 18


class Gift(NamedTuple):
    source: Origin
    target: int  # which of the assigned tensors


class Loan(NamedTuple):
    source: Origin
    result: Origin
    patches: list[tuple[Node, Node]]  # each launch that saves one, with the launch that then writes


class Group(NamedTuple):
    """The launches of one stage."""

    nodes: list[Node]
    gifts: list[Gift]
    loans: list[Loan]
    waves: Sequence[int] = ()  # of the nodes, in ascending order; without them each has its own


class _Wish(NamedTuple):
    operand: Origin
    launch: Launch  # as it is when it overwrites that


def _launch_of(node: Node) -> Launch:
    launch: Launch = node.attrs if node.primitive is LAUNCH else node.attrs.launch
    return launch


def _grouped(launches: Sequence[Node]) -> list[Group]:
    runs = itertools.groupby(launches, key=lambda node: node.primitive is LAUNCH or node)
    return [Group(list(run), [], []) for _, run in runs]


def arrange(
    launches: list[Node], outputs: Sequence[Origin], assigned: Sequence[Origin], limits: Limits, borrows: bool
) -> list[Group]:
    """Lowered launches as stages, changed to overwrite what they may. The last `outputs` replace the `assigned`."""
    if IN_PLACE not in limits.features:
        assigned = ()
    if not assigned and not any(_launch_of(node).partial for node in launches):
        return _grouped(launches)
    return _Analysis(launches, outputs, assigned).groups(borrows)


class _Analysis:
    def __init__(self, launches: list[Node], outputs: Sequence[Origin], assigned: Sequence[Origin]) -> None:
        self.launches, self.outputs = launches, set(outputs)
        self.reads = {node: [origin_of(child) for child in node.inputs] for node in launches}
        self.readers = defaultdict[Origin, list[Node]](list)
        for node, origins in self.reads.items():
            for origin in dict.fromkeys(origins):
                self.readers[origin].append(node)
        partial = (node for node in launches if _launch_of(node).partial)
        self.wishes = {node: wish for node in partial if (wish := self._wish(node, self.reads[node][0]))}
        self.gifts: dict[Origin, tuple[int, Origin]] = {}
        for target, (source, result) in enumerate(zip(assigned, outputs[len(outputs) - len(assigned) :], strict=True)):
            if source[0].spec.nbytes >= MIN_BYTES and (way := self._way(source, result)):
                self.wishes |= way
                self.gifts[source] = (target, result)

    def _wish(self, node: Node, operand: Origin) -> _Wish | None:
        """The launch overwriting `operand`, if it can once the other readers are done."""
        launch, reads = _launch_of(node), self.reads[node]
        if reads.count(operand) > 1 or operand in self.outputs:
            return None
        if operand[0] not in self.reads and (operand[0].primitive is not None or operand[0].stored is not None):
            return None  # a constant
        if launch.partial:
            return _Wish(operand, launch) if operand == reads[0] else None
        runtime = node.device._runtime
        if node.primitive is not LAUNCH or runtime is None or node in self.wishes:
            return None
        overwriting = runtime.backend.overwriting(launch, reads.index(operand))
        return _Wish(operand, overwriting) if overwriting else None

    def _way(self, source: Origin, result: Origin) -> dict[Node, _Wish]:
        """Launches that lead from `source` to `result`, each of which can overwrite the value before it."""
        reached: dict[Origin, _Wish] = {}
        waiting = deque([source])
        while waiting and result not in reached:
            operand = waiting.popleft()
            for node in self.readers[operand]:
                if (node, 0) not in reached and (wish := self._wish(node, operand)):
                    reached[node, 0] = wish
                    waiting.append((node, 0))
        way = {}
        while result in reached:
            way[result[0]] = reached[result]
            result = reached[result].operand
        return way

    def _writers_last(self) -> Iterator[Node]:
        """The launches in their order, except that one with a wish waits for its operand's other readers if it can."""
        place = {node: index for index, node in enumerate(self.launches)}
        lacking = {node: sum(origin[0] in place for origin in set(reads)) for node, reads in self.reads.items()}
        unread = {origin: len(readers) for origin, readers in self.readers.items()}
        ready = [index for node, index in place.items() if not lacking[node]]  # a heap
        held: dict[int, None] = {}
        held_for = defaultdict[Origin, list[int]](list)
        while ready or held:
            index = heapq.heappop(ready) if ready else min(held)
            node, is_forced = self.launches[index], index in held
            if not is_forced and (wish := self.wishes.get(node)) and unread[wish.operand] > 1:
                held[index] = None
                held_for[wish.operand].append(index)
                continue
            held.pop(index, None)
            yield node
            for origin in set(self.reads[node]):
                unread[origin] -= 1
                for waiter in held_for[origin] if unread[origin] == 1 else ():
                    if waiter in held:
                        del held[waiter]
                        heapq.heappush(ready, waiter)
            for reader in (other for plane in range(node.attrs.planes) for other in self.readers[node, plane]):
                lacking[reader] -= 1
                if not lacking[reader]:
                    heapq.heappush(ready, place[reader])

    def groups(self, borrows: bool) -> list[Group]:
        order = list(self._writers_last())
        self.last_reader = {origin: node for node in order for origin in self.reads[node]}
        self.wishes = {node: wish for node, wish in self.wishes.items() if self.last_reader[wish.operand] is node}
        groups = _grouped(order)
        for group in groups:
            if group.nodes[0].primitive is LAUNCH:
                self._settle(group, is_last=group is groups[-1], borrows=borrows)
            elif (node := group.nodes[0]).attrs.launch.partial and node not in self.wishes:
                node.attrs = node.attrs._replace(launch=node.attrs.launch._replace(overwrites=None))
        return groups

    def _settle(self, group: Group, is_last: bool, borrows: bool) -> None:
        """Decide for one device stage, and put the launches that copy or save into it."""
        own = set(group.nodes)
        writer_of = {self.wishes[node].operand: node for node in group.nodes if node in self.wishes}
        for source in [origin for origin in writer_of if origin[0] not in own]:
            chain = [writer_of[source]]
            while (chain[-1], 0) in writer_of:
                chain.append(writer_of[chain[-1], 0])
            target, assigned_result = self.gifts.get(source, (0, None))
            if is_last and assigned_result == (chain[-1], 0):
                group.gifts.append(Gift(source, target))
            elif borrows and self._is_worth_patches(chain, own):
                group.loans.append(Loan(source, (chain[-1], 0), [(_saving(node), node) for node in chain]))
            else:
                del self.wishes[chain[0]]
        saving = {writer: patch for loan in group.loans for patch, writer in loan.patches}
        nodes = []
        for node in group.nodes:
            if wish := self.wishes.get(node) or (None if node.is_constant else self._wish_to_go_on(node, own)):
                node.attrs = wish.launch
                nodes += [saving[node]] if node in saving else []
            elif node.attrs.partial:
                first, *others = node.inputs
                nodes.append(Node(first.spec, node.device, LAUNCH, node.attrs.partial.copy, (first,)))
                node.inputs = (nodes[-1], *others)
            nodes.append(node)
        group.nodes[:] = nodes

    def _is_worth_patches(self, chain: list[Node], own: set[Node]) -> bool:
        """Not if the result ends in this stage: the old value is rebuilt from it."""
        result, launches = (chain[-1], 0), [node.attrs for node in chain]
        if result not in self.outputs and all(reader in own for reader in self.readers[result]):
            return False
        if not all(launch.partial and launch.partial.save for launch in launches):
            return False
        return bool(2 * sum(launch.partial.save.output.nbytes for launch in launches) <= chain[-1].spec.nbytes)

    def _wish_to_go_on(self, node: Node, own: set[Node]) -> _Wish | None:
        """Elementwise work after an update stays in its memory. Elsewhere, or run once, it isn't worth a program."""
        for operand in self.reads[node]:
            is_updated = operand[0] in own and operand[0].attrs.overwrites is not None
            if is_updated and self.last_reader[operand] is node and (wish := self._wish(node, operand)):
                return wish
        return None


def _saving(writer: Node) -> Node:
    parts, (target, *others) = writer.attrs.partial, writer.inputs
    return Node(parts.save.output, writer.device, LAUNCH, parts.save, (target, *others[len(others) - parts.places :]))
