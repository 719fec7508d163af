"""A Vulkan device as the engine sees it."""

import ctypes
import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from shadergrad.backends.threads import meanwhile
from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.commands import CommandBuffer, Pages, Step
from shadergrad.backends.vulkan.compiler import Compiler
from shadergrad.backends.vulkan.declaring import Handle
from shadergrad.backends.vulkan.device import Device
from shadergrad.backends.vulkan.features import Features
from shadergrad.backends.vulkan.instance import PhysicalDevice
from shadergrad.backends.vulkan.memory import TENSORS, Heap, Range
from shadergrad.backends.vulkan.queue import Queue
from shadergrad.backends.vulkan.recordings import SHORTEST, Recordings
from shadergrad.backends.vulkan.transfers import Transfers
from shadergrad.core.dtypes import HostArray
from shadergrad.core.options import Options, current_options
from shadergrad.core.runtime.backend import IN_PLACE, Backend, Launch, Limits, Memory
from shadergrad.core.spec import Spec
from shadergrad.shaders.family import shader_limits
from shadergrad.shaders.overwriting import over_operand
from shadergrad.shaders.paging import MAX_PAGES, page_sizes, power_of_two_below
from shadergrad.shaders.tuning import Identity
from shadergrad.shaders.wgsl import wgsl_source

_TIMESTAMPS = "timestamp-query"
_LEAST = {"page_bytes": 128 << 20, "bindings": 4, "threads": 128, "shared_bytes": 16384}  # what Vulkan promises


def _sizes(offered: Any) -> dict[str, int]:
    return {
        "page_bytes": power_of_two_below(min(offered.maxStorageBufferRange, 1 << 30)),
        "bindings": min(offered.maxPerStageDescriptorStorageBuffers, offered.maxDescriptorSetStorageBuffers, 24),
        "threads": min(offered.maxComputeWorkGroupInvocations, offered.maxComputeWorkGroupSize[0]),
        "shared_bytes": offered.maxComputeSharedMemorySize,
    }


def _pushed_bytes(offered: Any, portable: bool) -> int:
    """Vulkan promises 128, and hardly a kernel has more than 256."""
    return 256 if offered.maxPushConstantsSize >= 256 and not portable else 128


class VulkanBackend(Backend):
    _overlaps_launches = True

    def __init__(self, physical: PhysicalDevice) -> None:
        super().__init__()
        options = current_options()
        features = Features(physical, portable=options.portable_limits, robust=options.robust_access)
        device, _ = meanwhile(partial(Device, physical, features, self.retire), shader_limits)  # imports the kernels
        sizes = _LEAST if options.portable_limits else _sizes(device.limits)
        has_timestamps = device.timestamp_bits and not options.portable_limits
        self.identity = Identity("vulkan", physical.name, hex(physical.properties.driverVersion))
        self._limits = shader_limits(
            self.identity,
            features={IN_PLACE, *features.names, *([_TIMESTAMPS] if has_timestamps else [])},
            max_bytes=MAX_PAGES * sizes["page_bytes"],
            subgroup_size=features.subgroup_size,
            matrix_shapes=features.matrix_shapes,
            **sizes,
        )
        self._device = device
        self._uniform_alignment: int = device.limits.minUniformBufferOffsetAlignment
        self._compiler = Compiler(device, self._limits, _pushed_bytes(device.limits, options.portable_limits))
        self._heap = Heap(device, TENSORS, smallest_slab=16 << 20)
        self._queue = Queue(device)
        self.pace = self._queue.pace
        self._transfers = Transfers(device, self._queue, self._limits.page_bytes)
        self._recordings = Recordings(device, self._queue)
        self._timer: Handle | None = None

    def limits(self, options: Options) -> Limits:
        return self._limits

    def allocate(self, kind: Hashable, capacity: int) -> Pages:
        self._queue.poll()  # for the ranges that were freed under launches
        pages: list[Range] = []
        try:
            for size in page_sizes(capacity, self._limits.page_bytes):
                pages.append(self._heap.allocate(size))
        except BaseException:
            self._heap.free(*pages)
            raise
        return tuple(pages)

    def free(self, memory: Memory) -> None:
        # A range is reused only once it is idle, so two that queued commands use are either one or apart.
        self._queue.afterwards(partial(self._heap.free, *memory.handle))

    def write(self, memory: Memory, array: HostArray) -> None:
        self._transfers.write(memory.handle, array)

    def read(self, memory: Memory, spec: Spec) -> HostArray:
        return self._read_later(memory, spec)()

    def _read_later(self, memory: Memory, spec: Spec) -> Callable[[], HostArray]:
        result = np.empty(*spec)
        self._transfers.start_reading(memory.handle, result)
        return partial(self._transfers.finish_reading, result)

    def copy(self, source: Memory, target: Memory, nbytes: int) -> None:
        self._transfers.copy(source.handle, target.handle, nbytes)

    def overwriting(self, launch: Launch, place: int) -> Launch | None:
        return over_operand(launch, place)

    def compile(self, programs: Sequence[Any], parallel: bool) -> list[Any]:
        return self._compiler.compile(programs, parallel)

    def source(self, program: Any) -> str:
        return wgsl_source(program)

    def prepare(self, launch: Launch, compiled: Any, slots: Sequence[int]) -> Step:
        return Step(compiled, launch.arguments, self._uniform_alignment, slots)

    def _queue_launches(self, steps: Sequence[Step], memories: Sequence[Memory]) -> None:
        """All at once, so that an interrupted run is whole or not begun."""
        blocks = [memory.handle for memory in memories]
        commands = [(step, blocks) for step in steps]
        self.steps_queued += len(commands)  # Ctrl-C can strike only at a call, and none follows
        self._queue.pending += commands

    def _replay(self, recording: CommandBuffer) -> None:
        queue, count = self._queue, len(recording.commands)
        end = queue.end
        try:
            queue.send(then=recording)
        finally:
            if queue.sent > end:
                self.steps_queued += count

    def run(self, steps: Sequence[Any], memories: Sequence[Memory]) -> None:
        recording = self._recordings.find(steps, memories) if len(steps) >= SHORTEST else None
        if recording and recording.work <= self.pace.budget:
            self._replay(recording)
        else:
            self._queue_launches(steps, memories)
            self._queue.send_full_batches()
            if self.pace.should_start(step.work for step in steps):
                self._queue.send()

    def measure(self, step: Any, memories: Sequence[Memory]) -> float:
        device, queue = self._device, self._queue
        if _TIMESTAMPS in self._limits.features and self._timer is None:
            info = api.QueryPoolCreateInfo(queryType=api.QUERY_TYPE_TIMESTAMP, queryCount=2)
            self._timer = device.create(device.vk.CreateQueryPool, info)
        queue.wait()
        timer, start = self._timer if step.work <= self.pace.budget else None, time.perf_counter()
        self._queue_launches([step], memories)
        queue.send(timer=timer)
        queue.wait()
        on_the_host = (time.perf_counter() - start) * 1e3
        if timer is None:
            return on_the_host
        stamps = (ctypes.c_uint64 * 2)()
        device.check(device.vk.GetQueryPoolResults(device.handle, timer, 0, 2, 16, stamps, 8, api.QUERY_RESULT_64_BIT))
        ticks = (stamps[1] - stamps[0]) % (1 << device.timestamp_bits)
        return float(ticks * device.limits.timestampPeriod / 1e6) or on_the_host

    def synchronize(self) -> None:
        self._queue.wait()
