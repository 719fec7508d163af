"""A WebGPU device: buffers, batched launches, and read-back."""

import contextlib
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import wgpu

from shadergrad.backends.pacing import Pace
from shadergrad.backends.threads import meanwhile
from shadergrad.backends.webgpu import native
from shadergrad.backends.webgpu.compiler import Compiler, Pipeline
from shadergrad.core.dtypes import HostArray
from shadergrad.core.errors import BackendError
from shadergrad.core.options import Options, current_options
from shadergrad.core.runtime import process
from shadergrad.core.runtime.backend import IN_PLACE, Backend, Launch, Limits, Memory
from shadergrad.core.runtime.pool import Shared
from shadergrad.core.spec import Spec, round_up
from shadergrad.shaders.family import shader_limits
from shadergrad.shaders.kernels import register_all
from shadergrad.shaders.overwriting import over_operand
from shadergrad.shaders.paging import MAX_PAGES, page_sizes, page_slices, power_of_two_below
from shadergrad.shaders.program import Arguments
from shadergrad.shaders.tuning import Identity
from shadergrad.shaders.wgsl import wgsl_source

_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_STORAGE |= wgpu.BufferUsage.VERTEX | wgpu.BufferUsage.INDEX  # for renderers
_STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_TRANSFER_BYTES = 32 << 20  # the most that waits in staging memory
_SMALLEST_STAGING = 1 << 16
# After a wait the GPU is idle, so the first batch is short. Each next one is longer, to spend less on submits.
_FIRST_BATCH, _LONGEST_BATCH = 8, 128
_SHORTEST_HANDED_OVER = 128  # of a batch and of its replay. Short or eager work loses more by sharing the GIL.
_MAX_BIND_GROUPS = 2048
_MAX_QUEUED_LAUNCHES = 8192  # the driver keeps their resources until someone waits

_work_of = itemgetter(5)  # a dispatch

_FEATURES = frozenset({"timestamp-query"})
_PORTABLE_LIMITS = {
    "max-storage-buffer-binding-size": 128 << 20,
    "max-buffer-size": 256 << 20,
    "max-storage-buffers-per-shader-stage": 8,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-storage-size": 16384,
}


class Pages:
    __slots__ = ("buffers", "last_batch", "ranges")

    def __init__(self, buffers: list[Any]) -> None:
        self.buffers = buffers
        self.ranges = [(native.handle(buffer), buffer.size) for buffer in buffers]
        self.last_batch = -1


class _Step:
    """A launch, with the bind group for the memories that it last ran on."""

    __slots__ = ("bound", "compiled", "dispatch", "launch", "serials_of", "slots", "uniforms")

    def __init__(self, launch: Any, compiled: Pipeline, slots: Sequence[int], uniforms: native.UniformRange) -> None:
        self.launch, self.compiled, self.slots, self.uniforms = launch, compiled, slots, uniforms
        self.serials_of = itemgetter(*slots)
        self.bound: Any = None
        self.dispatch: Any = None


@dataclass(slots=True)
class _Download:
    staging: Any  # until its bytes are in `target`
    target: HostArray
    next_batch: int
    was_begun: bool = False  # Ctrl-C may then have left the buffer mapped


def _dispatch(
    compiled: Pipeline, arguments: Arguments, uniforms: native.UniformRange, bind_group: Any, ranges: list[Any]
) -> native.Dispatch:
    source = compiled, arguments, ranges
    return native.handle(compiled.pipeline), bind_group, uniforms.offset, *arguments.grid, arguments.work, source


def _request_device(adapter: Any, portable: bool) -> Any:
    features = [] if portable else list(_FEATURES.intersection(adapter.features))
    required = {name: min(most, adapter.limits[name]) for name, most in _PORTABLE_LIMITS.items() if portable}
    try:
        return adapter.request_device_sync(required_features=features, required_limits=required)
    except Exception as error:
        raise BackendError(f"webgpu: {adapter.info['device']} didn't start: {error}") from error


class WebGPUBackend(Backend):
    def __init__(self, adapter: Any, device: Any = None) -> None:
        """`device` is a renderer's."""
        super().__init__()
        if device is None:
            device, _ = meanwhile(partial(_request_device, adapter, current_options().portable_limits), register_all)
        self.device = device
        process.keep_forever(self.device)
        limits = self.device.limits
        page_bytes = power_of_two_below(
            min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 1 << 30)
        )
        self.identity = Identity("webgpu", adapter.info["device"], adapter.info["description"])
        self._limits = shader_limits(
            self.identity,
            features={IN_PLACE, *_FEATURES.intersection(self.device.features)},
            page_bytes=page_bytes,
            max_bytes=MAX_PAGES * page_bytes,
            bindings=min(limits["max-storage-buffers-per-shader-stage"], 24),
            threads=limits["max-compute-invocations-per-workgroup"],
            shared_bytes=limits["max-compute-workgroup-storage-size"],
        )
        self._compiler = Compiler(self.device)
        self.pace = Pace(adapter.info["adapter_type"] == "CPU")
        self._queue = native.Queue(self.device, self.pace)
        self._uniforms = native.Uniforms(self._queue)
        self._bind_groups: dict[Hashable, Any] = {}
        self._makers: dict[Any, native.BindGroupMaker] = {}  # by layout
        self._staging: Any = None
        self._timer: tuple[Any, Any] | None = None
        self._batch = 0
        self._batch_length = _FIRST_BATCH
        self._queued = self._staged_bytes = 0
        self._reads_shared = False

    def limits(self, options: Options) -> Limits:
        return self._limits

    def _lose(self, cause: object) -> BackendError:
        """Launches were dropped, so any tensor may hold garbage."""
        return self.retire(f"webgpu: the device is lost, and its tensors with it; restart the process. Cause: {cause}")

    def _allocation_error(self, error: Exception, size: int) -> Exception:
        if "device is lost" in str(error):
            return self._lose(error)
        return MemoryError(f"the webgpu device is out of memory for {size:,} more bytes")

    def _create_buffer(self, size: int, usage: int) -> Any:
        try:
            return self.device.create_buffer(size=size, usage=usage)
        except wgpu.GPUError as error:
            raise self._allocation_error(error, size) from error

    def allocate(self, kind: Hashable, capacity: int) -> Pages:
        return Pages([self._create_buffer(size, _STORAGE) for size in page_sizes(capacity, self._limits.page_bytes)])

    def free(self, memory: Memory) -> None:
        # Cached bind groups would keep a dropped buffer alive. Destroying one that an unsent batch uses is fatal.
        self._send_uses_of(memory.handle)
        if isinstance(memory.kind, Shared):  # a renderer may still draw from that
            self._bind_groups.clear()
        else:
            for buffer in memory.handle.buffers:
                buffer.destroy()

    def claim(self, memory: Memory) -> None:
        """Check a shared buffer before a use. That use is then sent at once, while the buffer is known to be sound."""
        self.check_usable()
        (buffer,) = memory.handle.buffers
        if buffer.map_state != "unmapped":
            raise ValueError("a buffer shared with a renderer is mapped; unmap it first")
        try:
            self._compiler.try_binding(buffer)
        except wgpu.GPUError as error:
            if "device is lost" in str(error):
                raise self._lose(error) from error
            raise ValueError("a buffer shared with a renderer was destroyed, and its tensor with it") from error
        self._reads_shared = True

    def flush(self) -> None:
        """Send what is queued, so that it comes before whatever a renderer submits."""
        self._reads_shared = False
        self._submit()

    def _is_held_up(self, memory: Memory) -> bool:
        return bool(memory.handle.last_batch == self._batch)

    def _send_uses_of(self, pages: Pages) -> None:
        if pages.last_batch == self._batch:
            self._submit()
        try:
            self._queue.deliver()
        except wgpu.GPUError as error:
            raise self._lose(error) from error

    def _submit(self, **extras: Any) -> None:
        batch, pace = self._queue.batch, self.pace
        self._queued += len(batch)
        while (work := sum(map(_work_of, batch))) > pace.budget:
            if not (count := pace.fitting(map(_work_of, batch))):
                batch[:1], count = self._split(*batch[0][-1]), 1
            self._send(count, sum(map(_work_of, batch[:count])))
        self._send(len(batch), work, **extras)
        self._batch += 1
        self._staged_bytes = 0

    def _split(self, compiled: Pipeline, arguments: Arguments, ranges: list[Any]) -> list[native.Dispatch]:
        parts = []
        for part in arguments.split(self.pace.budget):
            uniforms = self._place(part.uniforms)
            parts.append(_dispatch(compiled, part, uniforms, self._bind(compiled, uniforms, ranges), ranges))
        self._send_uniforms()
        return parts

    def _send(self, count: int, work: int, hands_over: bool = False, **extras: Any) -> None:
        try:
            if hands_over:
                self._queue.hand_over(count, work)
            else:
                self._queue.submit(count, work, **extras)
        except wgpu.GPUError as error:
            raise self._lose(error) from error
        if self.pace.is_wait_due:
            self._wait()

    def _wait(self) -> None:
        try:
            self._queue.wait()
        except (wgpu.GPUError, TimeoutError) as error:
            raise self._lose(error) from error

    def write(self, memory: Memory, array: HostArray) -> None:
        pages: Pages = memory.handle
        if self._staging is None:  # the first one takes 20 ms, which pass unnoticed while shaders compile
            self._staging = self._create_buffer(_SMALLEST_STAGING, _STAGING)
        self._send_uses_of(pages)  # a write overtakes launches that are encoded but not sent
        for page, offset, data in page_slices(array, self._limits.page_bytes, _TRANSFER_BYTES):
            if self._staged_bytes + len(data) > _TRANSFER_BYTES:
                self._submit()
            pages.last_batch = self._batch
            padded = np.pad(data, (0, -len(data) % 4)) if len(data) % 4 else data
            try:
                self._queue.write(native.handle(pages.buffers[page]), offset, padded)
            except wgpu.GPUError as error:
                raise self._allocation_error(error, len(data)) from error
            self._staged_bytes += len(data)

    def read(self, memory: Memory, spec: Spec) -> HostArray:
        return self._read_later(memory, spec)()

    def _read_later(self, memory: Memory, spec: Spec) -> Callable[[], HostArray]:
        self.check_usable()  # it may have been lost while this thread waited for its turn
        result, download = np.empty(*spec), None

        def finish() -> HostArray:
            if download and download.staging:
                self._receive(download)
            return result

        for page, offset, data in page_slices(result, self._limits.page_bytes, _TRANSFER_BYTES):
            finish()
            download = self._request(native.handle(memory.handle.buffers[page]), offset, data)
        return finish

    def _request(self, buffer: Any, offset: int, target: HostArray) -> _Download:
        size = round_up(len(target), 4)
        # Until the read ends, the staging buffer is its own: no other gets one that an interrupt left mapped.
        staging, self._staging = self._staging, None
        if staging is None or staging.size < size:
            staging = self._create_buffer(max(_SMALLEST_STAGING, 1 << (size - 1).bit_length()), _STAGING)
        self._submit(copy=(buffer, offset, native.handle(staging), 0, size))
        return _Download(staging, target, self._batch)

    def _receive(self, download: _Download) -> None:
        self.check_usable()
        staging, is_last = download.staging, download.next_batch == self._batch
        if download.was_begun:
            with contextlib.suppress(wgpu.GPUError):  # it may not be mapped
                native.unmap(native.handle(staging))
        download.was_begun = True
        try:
            if not self._queue.read_mapped(native.handle(staging), download.target, is_last):
                raise self._lose("a result could not be read back")
        except (wgpu.GPUError, TimeoutError) as error:
            raise self._lose(error) from error
        download.staging, self._staging = None, staging
        if is_last:
            self._queued, self._batch_length = 0, _FIRST_BATCH

    def copy(self, source: Memory, target: Memory, nbytes: int) -> None:
        sizes = page_sizes(round_up(nbytes, 4), self._limits.page_bytes)
        for (first, _), (second, _), size in zip(source.handle.ranges, target.handle.ranges, sizes, strict=False):
            self._submit(copy=(first, 0, second, 0, size))

    def overwriting(self, launch: Launch, place: int) -> Launch | None:
        return over_operand(launch, place)

    def compile(self, programs: Sequence[Any], parallel: bool) -> list[Any]:
        return self._compiler.compile(programs, parallel)

    def source(self, program: Any) -> str:
        return wgsl_source(program)

    def prepare(self, launch: Launch, compiled: Any, slots: Sequence[int]) -> _Step:
        return _Step(launch, compiled, slots, self._place(launch.arguments.uniforms))

    def _place(self, uniforms: bytes) -> native.UniformRange:
        try:
            return self._uniforms.place(uniforms)
        except wgpu.GPUError as error:
            raise self._allocation_error(error, len(uniforms)) from error

    def _send_uniforms(self) -> None:
        try:
            self._uniforms.send()
        except wgpu.GPUError as error:
            raise self._allocation_error(error, len(self._uniforms.unsent)) from error

    def _bind(self, compiled: Pipeline, uniforms: native.UniformRange, ranges: list[Any]) -> Any:
        if compiled.layout not in self._makers:
            self._makers[compiled.layout] = native.BindGroupMaker(self._queue, compiled.layout, len(ranges))
        return self._makers[compiled.layout].make(uniforms, ranges)

    def _dispatch(self, step: _Step, serials: Hashable, memories: Sequence[Memory]) -> native.Dispatch:
        """Another size of a network, and a loop that takes turns among some blocks, find their bind groups made."""
        compiled, uniforms = step.compiled, step.uniforms
        key, known = (compiled.pipeline, uniforms.buffer, serials), self._bind_groups
        if (bound := known.get(key)) is None:
            if len(known) >= _MAX_BIND_GROUPS:
                known.clear()
            shader = step.launch.program
            bindings = zip(step.slots, (*shader.inputs, *shader.outputs), strict=True)
            ranges = [memories[slot].handle.ranges[page] for slot, binding in bindings for page in range(binding.pages)]
            bound = known[key] = self._bind(compiled, uniforms, ranges), ranges
        return _dispatch(compiled, step.launch.arguments, uniforms, *bound)

    def _queue_launches(self, steps: Sequence[_Step], memories: Sequence[Memory]) -> None:
        if self._uniforms.unsent:
            self._send_uniforms()
        serials = [memory.serial for memory in memories]
        batch, marked = self._queue.batch, False
        for step in steps:
            if not marked:
                for memory in memories:
                    memory.handle.last_batch = self._batch
                marked = True
            bound = step.serials_of(serials)
            if bound != step.bound:
                step.dispatch, step.bound = self._dispatch(step, bound, memories), bound
            self.steps_queued += 1  # first: Ctrl-C can strike only after the next call
            batch.append(step.dispatch)
            if len(batch) >= self._batch_length:
                self._batch_length = min(2 * self._batch_length, _LONGEST_BATCH)
                self._submit(hands_over=min(len(batch), len(steps)) >= _SHORTEST_HANDED_OVER)
                marked = False

    def run(self, steps: Sequence[Any], memories: Sequence[Memory]) -> None:
        self._queue_launches(steps, memories)
        if self._reads_shared or self.pace.should_start(map(_work_of, self._queue.batch)):
            self.flush()
        if self._queued > _MAX_QUEUED_LAUNCHES:
            self.synchronize()

    def measure(self, step: Any, memories: Sequence[Memory]) -> float:
        self.synchronize()
        start = time.perf_counter()
        if "timestamp-query" not in self._limits.features or step.launch.arguments.work > self.pace.budget:
            self.run([step], memories)
            self.synchronize()
            return (time.perf_counter() - start) * 1e3
        if self._timer is None:
            usage = wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC
            self._timer = self.device.create_query_set(type="timestamp", count=2), self._create_buffer(16, usage)
        self._queue_launches([step], memories)  # the timer has to see the launch
        self._submit(timer=self._timer)
        stamps = np.empty(2, np.int64)
        self._receive(self._request(native.handle(self._timer[1]), 0, stamps.view(np.uint8)))
        if not 0 < stamps[0] < stamps[1]:  # Metal may leave either at 0
            return (time.perf_counter() - start) * 1e3
        return int(stamps[1] - stamps[0]) * self._queue.nanoseconds_per_tick() / 1e6

    def synchronize(self) -> None:
        self._submit()
        self._wait()
        self._queued, self._batch_length = 0, _FIRST_BATCH
