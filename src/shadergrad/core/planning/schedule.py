"""Launches in order, grouped into stages, with a slot for each value that passes between stages."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from shadergrad.core.graph.nodes import Node, in_order
from shadergrad.core.graph.primitive import HOST_LAUNCH, LAUNCH
from shadergrad.core.planning.checking import CheckStage
from shadergrad.core.planning.origins import Origin, origin_of
from shadergrad.core.planning.overwriting import HostUpdateStage, OverwritingStage
from shadergrad.core.planning.reuse import Group, arrange
from shadergrad.core.planning.stages import DeviceStage, HostStage
from shadergrad.core.planning.waves import waves_of
from shadergrad.core.runtime.backend import Launch, Limits
from shadergrad.core.runtime.pool import Sizing, coarse_bucket
from shadergrad.core.runtime.storage import Storage

_MANY_OUTPUTS = 8


class NestedStage:
    """A loop or a branch. Its node is a host launch whose program is the stage's class."""

    schedules: Sequence[Schedule]


def _stage(group: Group, slots: Mapping[Origin, int], limits: Limits, sizing: Sizing) -> Any:
    first = group.nodes[0]
    if first.primitive is HOST_LAUNCH and first.attrs.reason == "checks":
        return CheckStage(first, slots)
    if first.primitive is HOST_LAUNCH:
        if first.attrs.reason == "nested":
            return first.attrs.launch.program(first, slots)
        return HostUpdateStage(first, slots) if first.attrs.launch.partial else HostStage(first, slots)
    assert first.device._runtime is not None
    if len(group.nodes) > 2 and first.device._runtime.backend._overlaps_launches:
        waves = dict(zip(group.nodes, waves_of(group.nodes, slots), strict=True))
        group = group._replace(nodes=sorted(waves, key=waves.__getitem__), waves=sorted(waves.values()))
    return (OverwritingStage if group.loans or group.gifts else DeviceStage)(group, slots, limits, sizing)


def _in_frugal_order(outputs: Sequence[Node], sources: set[Node]) -> list[Node]:
    """Of many outputs, those with the shortest chains come first, unless that could split a stage.

    So a layer's gradient is finished, and its activations are freed, before the backward pass goes on.
    """
    nodes = in_order(outputs, sources)
    if len(outputs) < _MANY_OUTPUTS or any(node.primitive is HOST_LAUNCH for node in nodes):
        return nodes
    depths: dict[Node, int] = {}
    for node in nodes:
        depths[node] = max((depths.get(child, 0) for child in node.inputs), default=0) + int(node.primitive is LAUNCH)
    ranks = {node: (depths[node], place) for place, node in enumerate(nodes)}  # those that share work stay together
    return in_order(sorted(outputs, key=lambda node: ranks.get(node, (0, 0))), sources)


class Schedule:
    """Stages that compute `outputs` from `sources`. The last outputs replace the sources at the places `assigned`.

    One that `borrows` may update other values in place too, and then needs the programs of its `restores`.
    """

    def __init__(
        self,
        sources: Sequence[Origin],
        outputs: Sequence[Origin],
        limits: Limits,
        assigned: Sequence[int] = (),
        *,
        borrows: bool = False,
        sizing: Sizing = coarse_bucket,
    ) -> None:
        slots = {origin: index for index, origin in enumerate(sources)}
        nodes = _in_frugal_order([node for node, _ in outputs], {node for node, _ in sources})
        launches = [node for node in nodes if node.primitive in (LAUNCH, HOST_LAUNCH)]
        groups = arrange(launches, outputs, [sources[place] for place in assigned], limits, borrows)
        stage_of = {node: index for index, group in enumerate(groups) for node in group.nodes}
        last_read = {origin_of(child): index for node, index in stage_of.items() for child in node.inputs}
        last_read.update(dict.fromkeys(outputs, len(groups)))
        for origin, index in last_read.items():
            if origin not in slots and index > stage_of[origin[0]]:
                slots[origin] = len(slots)
        for patch in (patch for group in groups for loan in group.loans for patch, _ in loan.patches):
            slots[patch, 0], last_read[patch, 0] = len(slots), stage_of[patch]
        self.stages = [_stage(group, slots, limits, sizing) for group in groups]
        self.dead: list[list[int]] = [[] for _ in groups]
        for origin, slot in slots.items():
            if slot >= len(sources) and last_read[origin] < len(groups):
                self.dead[last_read[origin]].append(slot)
        self.unread = [
            slot for slot, origin in enumerate(sources) if origin not in last_read and not origin[0].is_constant
        ]
        last = self.stages[-1] if self.stages else None
        self.takes_gifts = isinstance(last, OverwritingStage) and bool(last.gifts)
        self.blank = [None] * (len(slots) - len(sources))
        self.outputs = [slots[origin] for origin in outputs]
        self.device_stages = [stage for stage in self.stages if isinstance(stage, DeviceStage)]

    @property
    def sized_parts(self) -> tuple[Any, ...]:
        return tuple(stage.sized_parts for stage in self.stages)

    def resized(self, parts: Sequence[Any]) -> Schedule:
        """A copy for other sizes, from `sized_parts` as they are there."""
        result = copy.copy(self)
        result.stages = [stage.resized(*own) for stage, own in zip(self.stages, parts, strict=True)]
        result.device_stages = [stage for stage in result.stages if isinstance(stage, DeviceStage)]
        return result

    def _all_device_stages(self) -> list[DeviceStage]:
        inner = (schedule for stage in self.stages if isinstance(stage, NestedStage) for schedule in stage.schedules)
        return self.device_stages + [stage for schedule in inner for stage in schedule._all_device_stages()]

    def launches(self) -> list[Launch]:
        return [launch for stage in self._all_device_stages() for launch in stage.launches]

    def restores(self) -> list[Launch]:
        """The launches that run only if someone reads a value whose memory was taken."""
        return [
            launch
            for stage in self._all_device_stages()
            if isinstance(stage, OverwritingStage)
            for launch in stage.restores()
        ]

    def prepare(self, compiled: Mapping[Hashable, Future[Any]]) -> None:
        for stage in self._all_device_stages():
            stage.prepare(compiled)

    def run(self, sources: list[Storage]) -> list[Storage]:
        values: list[Any] = sources + self.blank
        for stage, dead in zip(self.stages, self.dead, strict=False):
            stage.run(values)
            for slot in dead:
                values[slot] = None
        return [values[slot] for slot in self.outputs]
