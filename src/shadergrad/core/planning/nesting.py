"""Loops and branches in a plan: stages that run schedules of their own.

A body is lowered with the graph around it. Its launches that read nothing which varies stay in that graph, so they
run once for the whole loop, or fold with its constants.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.dtypes import bool_
from shadergrad.core.graph.bodies import Repeat
from shadergrad.core.graph.nodes import Node, in_order, unreshaped
from shadergrad.core.graph.primitive import HOST_LAUNCH, LAUNCH
from shadergrad.core.planning.origins import Origin, origin_of
from shadergrad.core.planning.overwriting import OverwritingStage
from shadergrad.core.planning.schedule import NestedStage, Schedule
from shadergrad.core.runtime.backend import Limits
from shadergrad.core.runtime.pool import bucket
from shadergrad.core.runtime.storage import Storage, copied
from shadergrad.core.sizes import decided, is_symbolic
from shadergrad.core.spec import Spec, spec_of

# A stage costs the host as much as several launches, so a short body is laid out several times in one.
_UNROLLED_LAUNCHES = 64
_UNROLLED_BYTES = 32 << 20  # the values of all those iterations may be alive at once
_FLAG = spec_of((), bool_)


class Lowered:
    """The part of a lowered graph that depends on the leaves `varying`. `fixed` is the rest of what it reads."""

    def __init__(self, varying: Sequence[Node], outputs: Sequence[Node], outside: Sequence[Node]) -> None:
        self.varying, self.outputs = varying, outputs
        self.nodes: list[Node] = []
        varies = set(varying)
        for node in in_order(outputs, {*outside, *map(unreshaped, outside)}):
            if any(child in varies for child in node.inputs):
                varies.add(node)
                self.nodes.append(node)
        read = [*(child for node in self.nodes for child in node.inputs), *outputs]
        self.fixed = list(dict.fromkeys(node for node in read if node not in varies))

    def schedule(self, limits: Limits, times: int = 1, is_loop: bool = False) -> Schedule:
        """From the varying values, then the fixed ones. It has nodes of its own, since arranging them changes them."""
        leaves = [Node(node.spec, node.device) for node in (*self.varying, *self.fixed)]
        values, fixed = leaves[: len(self.varying)], leaves[len(self.varying) :]
        for _ in range(times):
            new = dict(zip((*self.varying, *self.fixed), values + fixed, strict=True))
            for node in self.nodes:
                new[node] = node.with_inputs(new[child] for child in node.inputs)
            values = [new[node] for node in self.outputs]
        outputs = [origin_of(node) for node in values]
        updated = [
            at for at, (node, _) in enumerate(outputs) if is_loop and node.primitive is LAUNCH and node.attrs.partial
        ]
        sources = [(leaf, 0) for leaf in leaves]
        return Schedule(sources, outputs + [outputs[at] for at in updated], limits, updated, borrows=True)

    def unrolling(self, count: int | None) -> int:
        launches = [node for node in self.nodes if node.primitive is LAUNCH]
        if count is None or not launches or any(node.primitive is HOST_LAUNCH for node in self.nodes):
            return 1
        times = _UNROLLED_LAUNCHES // len(launches)
        if times < 2 or (not is_symbolic(count) and count < 2 * times):
            return 1
        return times if _is_small(times * sum(node.spec.nbytes for node in launches if not node.attrs.partial)) else 1


@decided
def _is_small(nbytes: int) -> bool:
    return nbytes <= _UNROLLED_BYTES


class _Stage(NestedStage):
    """Its node's launch has the schedules and `settings` as arguments."""

    def __init__(self, node: Node, slots: Mapping[Origin, int]) -> None:
        launch = node.attrs.launch
        self.device = node.device
        self.schedules, self.settings = launch.arguments
        self.inputs = [slots[origin_of(child)] for child in node.inputs]
        self.outputs = [(slots[node, plane], plane) for plane in range(launch.planes) if (node, plane) in slots]

    @property
    def sized_parts(self) -> tuple[Any, ...]:
        return self.settings, tuple(schedule.sized_parts for schedule in self.schedules)

    def resized(self, settings: Any, parts: Sequence[Any]) -> _Stage:
        result = copy.copy(self)
        result.settings = settings
        result.schedules = [schedule.resized(own) for schedule, own in zip(self.schedules, parts, strict=True)]
        return result

    def run(self, values: list[Any]) -> None:
        results = self.compute([values[slot] for slot in self.inputs])
        for slot, plane in self.outputs:
            values[slot] = results[plane]

    def compute(self, inputs: list[Storage]) -> list[Storage]:
        raise NotImplementedError


class _Looping(NamedTuple):
    count: int | None  # type: ignore[assignment]
    limit: int | None
    carried: int
    blanks: tuple[Spec, ...]
    times: tuple[int, ...]  # the iterations in each schedule


class LoopStage(_Stage):
    """It reads nothing back, except for the flag of a loop without a count."""

    settings: _Looping

    @staticmethod
    def arguments(repeat: Repeat, body: Lowered, limits: Limits) -> Any:
        times = tuple(dict.fromkeys([body.unrolling(repeat.count), 1]))
        specs = repeat.body.outputs
        looping = _Looping(repeat.count, repeat.limit, len(specs), specs[len(specs) - repeat.blanks :], times)
        return [body.schedule(limits, each, is_loop=True) for each in times], looping

    def compute(self, inputs: list[Storage]) -> list[Storage]:
        total, limit, count, blanks, all_times = self.settings
        given = count - len(blanks)
        fixed = inputs[given:]
        # Untouched pages of zeros cost nothing, and a blank that is updated on the device never gets them.
        carried = inputs[:given] + [Storage(np.zeros(*spec)) for spec in blanks]
        done, private = 0, set[int]()
        for schedule, times in zip(self.schedules, all_times, strict=True):
            last = schedule.stages[-1] if schedule.takes_gifts else None
            gifts = (
                {last.inputs[place][0]: place for place, _ in last.gifts} if isinstance(last, OverwritingStage) else {}
            )
            unshared = {at for at in gifts if schedule.outputs[:count].count(schedule.outputs[at]) == 1}
            while carried[0].on_host(_FLAG, self.device) if total is None else done + times <= total:
                if done == limit:
                    raise ValueError(f"a loop needs more than {limit:,} iterations, which is the limit")
                if isinstance(last, OverwritingStage) and not private.issuperset(gifts):
                    for at in gifts.keys() - private:
                        carried[at] = last.runtime.call(
                            _own, last, gifts[at], carried[at] if done or at < given else None
                        )
                carried = schedule.run(carried + fixed)[:count]
                done, private = done + times, unshared
        return carried


def _own(stage: OverwritingStage, place: int, value: Storage | None) -> Storage:
    """Memory that the stage may overwrite as its input at `place`, holding `value` if there is one."""
    _, spec, kind = stage.inputs[place]
    if value is None:
        return Storage(None, stage.runtime.pool.take((kind, bucket(spec.nbytes))))
    return Storage(None, copied(value.on_device(spec, stage.device, kind), spec, stage.device, kind))


class _Branching(NamedTuple):
    index: Spec | None  # type: ignore[assignment]
    reads: tuple[tuple[int, ...], ...]  # for each schedule, the places of its sources among the inputs


class BranchStage(_Stage):
    settings: _Branching

    @staticmethod
    def arguments(index: Spec | None, bodies: Sequence[Lowered], shared: int, limits: Limits) -> Any:
        """The inputs are the index if there is one, `shared` varying values, and each body's fixed ones."""
        first = 0 if index is None else 1
        reads, end = [], first + shared
        for body in bodies:
            reads.append((*range(first, first + shared), *range(end, end + len(body.fixed))))
            end += len(body.fixed)
        return [body.schedule(limits) for body in bodies], _Branching(index, tuple(reads))

    def compute(self, inputs: list[Storage]) -> list[Storage]:
        index, reads = self.settings
        chosen = 0 if index is None else int(inputs[0].on_host(index, self.device))
        return self.schedules[chosen].run([inputs[place] for place in reads[chosen]])
