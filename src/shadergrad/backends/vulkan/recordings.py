"""Runs that repeat on the same blocks, kept as command buffers. Sending one again costs the same however long it is."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.commands import CommandBuffer, Step
from shadergrad.backends.vulkan.device import Device
from shadergrad.backends.vulkan.queue import Queue
from shadergrad.core.runtime.backend import Memory

SHORTEST = 6  # fewer launches are written sooner than a submit of their own is made
MOST_RECORDINGS, MOST_LAUNCHES = 128, 32768
_MOST_REMEMBERED = 1024


class Recordings:
    """A freed block never comes back, so a recording that uses one is never found again, and in time is dropped."""

    def __init__(self, device: Device, queue: Queue) -> None:
        self._device, self._queue = device, queue
        self._kept: OrderedDict[tuple[Any, ...], CommandBuffer] = OrderedDict()
        self._seen_once: set[int] = set()

    def __len__(self) -> int:
        return len(self._kept)

    def find(self, steps: Sequence[Step], memories: Sequence[Memory]) -> CommandBuffer | None:
        """The run's recording, which is made when it comes for the second time."""
        key = (*steps, *memories)
        if (recording := self._kept.get(key)) is not None:
            self._kept.move_to_end(key)
            return recording
        # With uniforms and serials, because a new step or block may lie at the address of a dead one.
        trace = hash((steps[0], *[step.uniforms for step in steps], *[memory.serial for memory in memories]))
        if trace not in self._seen_once:
            if len(self._seen_once) >= _MOST_REMEMBERED:
                self._seen_once.clear()
            self._seen_once.add(trace)
            return None
        self._seen_once.remove(trace)
        self._make_room(len(steps))
        recording = CommandBuffer(self._device, self._queue.uniform_heap, api.COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)
        blocks = [memory.handle for memory in memories]
        try:
            recording.write([(step, blocks) for step in steps])
        except BaseException:
            recording.destroy()
            raise
        self._kept[key] = recording
        return recording

    def _make_room(self, launches: int) -> None:
        launches += sum(len(recording.commands) for recording in self._kept.values())
        while self._kept and (len(self._kept) >= MOST_RECORDINGS or launches > MOST_LAUNCHES):
            _, oldest = self._kept.popitem(last=False)
            launches -= len(oldest.commands)
            self._queue.afterwards(oldest.destroy)
