"""The two kinds of step in a replay: one host function, or a run of device launches over planned buffers."""

from __future__ import annotations

import contextvars
import copy
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from shadergrad.core.events import Kind, listeners, record
from shadergrad.core.graph.nodes import Node, unreshaped
from shadergrad.core.planning.origins import Origin, accesses_of, origin_of
from shadergrad.core.planning.reuse import Group
from shadergrad.core.planning.scratch import Need, pack
from shadergrad.core.runtime.backend import Launch, Limits, Memory
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import HOST_BACKEND
from shadergrad.core.runtime.pool import Sizing, bucket
from shadergrad.core.runtime.storage import Storage
from shadergrad.core.sizes import derived, is_symbolic
from shadergrad.core.spec import Spec

# A GPU doesn't warn of overflow, so NumPy mustn't. Entering this context costs a fraction of `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
_KINDS: dict[str, Kind] = {"launches": "launch", "forwarded": "forwarded", "fallbacks": "fallback"}


def quietly(function: Callable[..., Any], *arrays: Any) -> Any:
    return _QUIET.copy().run(function, *arrays)


class HostStage:
    def __init__(self, node: Node, slots: Mapping[Origin, int]) -> None:
        self.launch, self.reason = node.attrs
        self.device = node.device
        self.has_planes = self.launch.planes > 1
        self.counts = vars(node.device._counters) if self.reason in _KINDS else {self.reason: 0}
        self.function: Any = None if is_symbolic(self.launch) else self.launch.program(self.launch.arguments)
        self.inputs = tuple((slots[origin_of(child)], child.spec) for child in node.inputs)
        self.outputs = [(slots[node, plane], plane) for plane in range(self.launch.planes) if (node, plane) in slots]

    @property
    def sized_parts(self) -> tuple[Any, ...]:
        return self.launch, self.inputs

    def resized(self, launch: Any, inputs: tuple[tuple[int, Spec], ...]) -> HostStage:
        result = copy.copy(self)
        result.launch, result.inputs, result.function = launch, inputs, launch.program(launch.arguments)
        return result

    def run(self, values: list[Any]) -> None:
        result = self.compute(values)
        for slot, plane in self.outputs:
            values[slot] = result[plane] if self.has_planes else result

    def compute(self, values: list[Storage]) -> Any:
        """A storage, or a list of them if the launch has several planes."""
        arrays = []
        for slot, spec in self.inputs:
            host = values[slot].host  # usually there and in shape, which saves a call
            arrays.append(
                host if host is not None and host.shape == spec[0] else values[slot].on_host(spec, self.device)
            )
        self.counts[self.reason] += 1
        if not listeners.get() or self.reason not in _KINDS:
            result = _QUIET.copy().run(self.function, *arrays)
        else:
            start = time.perf_counter()
            result = quietly(self.function, *arrays)
            self._record(start)
        return [Storage(np.asarray(plane)) for plane in result] if self.has_planes else Storage(np.asarray(result))

    def _record(self, start: float) -> None:
        backend = self.device.backend if self.reason == "launches" else HOST_BACKEND
        record(_KINDS[self.reason], self.launch.name, backend, start)


class DeviceStage:
    """Scratch blocks are borrowed from the pool for each run, so an idle plan holds no memory but its constants."""

    def __init__(self, group: Group, slots: Mapping[Origin, int], limits: Limits, sizing: Sizing) -> None:
        """`sizing` gives the block for a value whose size is open."""
        nodes, waves = group.nodes, group.waves or range(len(group.nodes))
        self.device: Device = nodes[0].device
        assert self.device._runtime is not None
        self.runtime = self.device._runtime
        self.launches: Sequence[Launch] = tuple(node.attrs for node in nodes)
        self.steps: list[Any] = []
        # Shared with its resized copies: the programs, and the launches that one last prepared, with their steps.
        self._programs: list[Any] = []
        self._prepared: list[tuple[Sequence[Launch], list[Any]]] = []

        def kind(spec: Spec) -> Hashable:
            return self.runtime.backend.memory_kind(limits, spec.dtype)

        def block(node: Node) -> tuple[Hashable, int]:
            return kind(node.spec), derived(sizing if is_symbolic(node.spec) else bucket, node.spec.nbytes)

        home, reads, writes = accesses_of(nodes)
        kept = [origin for origin in home if origin in slots]
        own = set(nodes)
        read = {origin_of(child): unreshaped(child).spec for node in nodes for child in node.inputs}
        inputs = [origin for origin in read if origin[0] not in own]
        outputs = [home[origin] for origin in kept if home[origin][0] in own]
        position = {origin: index for index, origin in enumerate(inputs + outputs)}
        last_use = {origin: wave for index, wave in enumerate(waves) for origin in writes[index] + reads[index]}
        scratch = {
            origin: Need(*block(node), waves[index], last_use[origin], node.attrs.planes > 1)
            for index, node in enumerate(nodes)
            for origin in writes[index]
            if origin not in position and origin[0] is node
        }
        scratch_blocks, chosen = pack(list(scratch.values()))
        position |= {origin: len(position) + block for origin, block in zip(scratch, chosen, strict=True)}
        self.bindings = [[position[origin] for origin in reads[index] + writes[index]] for index in range(len(nodes))]
        self.inputs = tuple((slots[origin], read[origin], kind(read[origin])) for origin in inputs)
        self.outputs = [(slots[origin], position[home[origin]]) for origin in kept]
        self.blocks = (*(block(node) for node, _ in outputs), *scratch_blocks)

    @property
    def sized_parts(self) -> tuple[Any, ...]:
        return self.launches, self.inputs, self.blocks

    def resized(self, *parts: Any) -> DeviceStage:
        result = copy.copy(self)
        result.launches, result.inputs, result.blocks = parts
        return result

    def prepare(self, compiled: Mapping[Hashable, Future[Any]]) -> None:
        programs = self._programs
        if not programs:
            programs[:] = [compiled[launch.program].result() for launch in self.launches]
        self.steps = self.runtime.call(self._steps)
        self._prepared[:] = [(self.launches, self.steps)]

    def _steps(self) -> list[Any]:
        """A launch that depends on no size is the same object in each copy, and keeps its step."""
        prepare, each = self.runtime.backend.prepare, (self.launches, self._programs, self.bindings)
        for launches, steps in self._prepared:
            return [
                step if launch is earlier else prepare(launch, program, slots)
                for launch, program, slots, earlier, step in zip(*each, launches, steps, strict=True)
            ]
        return list(map(prepare, *each))

    def run(self, values: list[Any]) -> None:
        device, backend, take = self.device, self.runtime.backend, self.runtime.pool.take
        try:  # `Runtime.call`, written out to save a call
            with backend.active:
                leases = [
                    lease  # a network has hundreds of weights, and this saves a call for each
                    if (lease := values[slot].lease) is not None and lease.memory.kind == kind
                    else values[slot].on_device(spec, device, kind)
                    for slot, spec, kind in self.inputs
                ]
                leases += map(take, self.blocks)
                memories = [lease.memory for lease in leases]
                if listeners.get():
                    self._measure(memories)
                else:
                    backend.run(self.steps, memories)
                device._counters.launches += len(self.steps)
        except BaseException as error:
            backend.recover()
            if isinstance(error, MemoryError):
                raise self._named(error) from None
            raise
        for slot, index in self.outputs:
            values[slot] = Storage(None, leases[index])

    def _measure(self, memories: Sequence[Memory]) -> None:
        for launch, step in zip(self.launches, self.steps, strict=True):
            start = time.perf_counter()
            record("launch", launch.name, self.device.backend, start, ms=self.runtime.backend.measure(step, memories))

    def _named(self, error: MemoryError) -> MemoryError:
        return MemoryError(f"{self.launches[0].name if len(self.launches) == 1 else 'replay'}: {error}")
