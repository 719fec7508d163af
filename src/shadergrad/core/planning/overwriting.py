"""Stages that write into memory from outside. reuse.py explains gifts, loans and patches."""

import sys
import time
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.events import listeners
from shadergrad.core.planning import reuse
from shadergrad.core.planning.origins import Origin
from shadergrad.core.planning.stages import DeviceStage, HostStage, quietly
from shadergrad.core.runtime.backend import Launch, Limits, Memory
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.pool import Lease, Shared, Sizing
from shadergrad.core.runtime.storage import Storage, Undo, copied


def see_through(finish: Callable[[], None]) -> None:
    """Call `finish` until no Ctrl-C cuts it short. It must go on from where it was."""
    while True:
        try:
            return finish()
        except KeyboardInterrupt:
            continue


class HostUpdateStage(HostStage):
    """A host function that gives an index and the values for it, where others give a whole array."""

    def compute(self, values: list[Storage]) -> Storage:
        start = time.perf_counter()
        index, new = quietly(self.function, *[values[slot].on_host(spec, self.device) for slot, spec in self.inputs])
        (slot, spec), result = self.inputs[0], None
        is_worth_a_patch = self.launch.overwrites is not None and spec.nbytes >= reuse.MIN_PATCHED_BYTES
        if is_worth_a_patch and self.device._runtime is None:
            result = values[slot].updated_on_host(spec, index, new)
        if result is None:
            array = np.array(values[slot].on_host(spec, self.device), order="C")
            array[index] = new
            result = Storage(array)
        self.counts[self.reason] += 1
        if listeners.get():
            self._record(start)
        return result


class _Loan(NamedTuple):
    place: int  # among the stage's inputs
    result: int  # a slot
    patches: list[tuple[int, int]]  # each one's slot, and the place of the launch that it undoes
    saves: list[int]  # the places of the launches that make them


def _revert(device: Device, patches: Sequence[tuple[Launch, Any, Storage]], memory: Memory) -> None:
    assert device._runtime is not None
    backend = device._runtime.backend
    for launch, program, patch in reversed(patches):
        assert patch.lease is not None
        backend.run([backend.prepare(launch, program, (0, 1))], [patch.lease.memory, memory])
        device._counters.launches += 1


class OverwritingStage(DeviceStage):
    """It has all its memory before the first launch. Once one is queued, the rest follow, even through a Ctrl-C."""

    def __init__(self, group: reuse.Group, slots: Mapping[Origin, int], limits: Limits, sizing: Sizing) -> None:
        super().__init__(group, slots, limits, sizing)
        place = {slot: index for index, (slot, _, _) in enumerate(self.inputs)}
        turn = {node: index for index, node in enumerate(group.nodes)}
        self.gifts = [(place[slots[gift.source]], gift.target) for gift in group.gifts]
        self._loans = [
            _Loan(
                place[slots[source]],
                slots[result],
                [(slots[patch, 0], turn[writer]) for patch, writer in patches],
                [turn[patch] for patch, _ in patches],
            )
            for source, result, patches in group.loans
        ]
        self._restores: dict[int, tuple[Launch, Any]] = {}

    def _restore(self, turn: int) -> Launch:
        parts = self.launches[turn].partial
        assert parts is not None and parts.restore is not None
        return parts.restore

    def restores(self) -> list[Launch]:
        return [self._restore(turn) for loan in self._loans for _, turn in loan.patches]

    def prepare(self, compiled: Mapping[Hashable, Future[Any]]) -> None:
        super().prepare(compiled)
        launches = {turn: self._restore(turn) for loan in self._loans for _, turn in loan.patches}
        self._restores = {turn: (launch, compiled[launch.program].result()) for turn, launch in launches.items()}

    def run(self, values: list[Any]) -> None:
        self.runtime.call(self.run_whole, values, None)

    def run_whole(self, values: list[Any], commit: Callable[[], None] | None) -> None:
        """Call with the backend active. `commit` is a part of the whole, and may be called more than once."""
        backend, steps = self.runtime.backend, self.steps
        try:
            leases = [values[slot].on_device(spec, self.device, kind) for slot, spec, kind in self.inputs]
            burdens = [self._borrow(loan, values, leases) for loan in self._loans]
            leases += map(self.runtime.pool.take, self.blocks)
        except MemoryError as error:
            raise self._named(error) from None
        for slot, index in self.outputs:
            values[slot] = Storage(None, leases[index])
        lenders = [
            self._undo(loan, values, burden) for loan, burden in zip(self._loans, burdens, strict=True) if burden
        ]
        memories, first = [lease.memory for lease in leases], backend.steps_queued

        def hand_over() -> None:
            for storage, undo in lenders:
                storage.lease, storage.undo = None, undo
            if commit:
                commit()

        def finish() -> None:
            backend.recover()
            with backend.active:
                backend.run(steps[backend.steps_queued - first :], memories)
                hand_over()

        try:
            if listeners.get():
                self._measure(memories)
            else:
                backend.run(steps, memories)
            hand_over()
        except BaseException:
            if backend.steps_queued != first:
                see_through(finish)
            raise
        self.device._counters.launches += len(steps)

    def _borrow(self, loan: _Loan, values: list[Storage], leases: list[Lease]) -> int | None:
        """The burden of the loan's patches. `None` if the memory isn't to be had, and `leases` now has a copy."""
        slot, spec, kind = self.inputs[loan.place]
        burden = values[slot].burden_with(sum(self.launches[turn].output.nbytes for turn in loan.saves), spec)
        # Its storage and the list refer to the lease. Any more are another storage's, or another input's.
        if burden and sys.getrefcount(leases[loan.place]) == 3 and type(leases[loan.place].memory.kind) is not Shared:
            return burden
        leases[loan.place] = copied(leases[loan.place], spec, self.device, kind)
        return None

    def _undo(self, loan: _Loan, values: list[Storage], burden: int) -> tuple[Storage, Undo]:
        slot, _, kind = self.inputs[loan.place]
        older, newer = values[slot], values[loan.result]
        newer.older = weakref.ref(older)
        patches = [(*self._restores[turn], values[patch]) for patch, turn in loan.patches]
        return older, Undo(newer, partial(_revert, self.device, patches), kind, burden)
