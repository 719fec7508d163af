"""Every use of wgpu's private parts. Raw calls cost a third to a tenth of the public ones.

They don't raise, and an invalid submit ends the process. So whatever can fail goes through `libf`, which does
raise, and a batch is submitted only after `wgpuCommandEncoderFinish` has accepted it.
"""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import wgpu
from wgpu._coreutils import get_library_filename
from wgpu.backends.wgpu_native import _api
from wgpu.backends.wgpu_native._ffi import ffi, lib
from wgpu.backends.wgpu_native.extras import set_instance_extras

from shadergrad.backends.copying import in_pieces
from shadergrad.backends.pacing import Pace
from shadergrad.backends.threads import offer
from shadergrad.backends.vulkan_loader import runtime_directory
from shadergrad.core.dtypes import HostArray
from shadergrad.core.spec import round_up

libf = _api.libf
NULL = ffi.NULL
_NO_CHECKS = 0
_SHORTEST_SLEEP = 5e-5
_IDENTITIES = (("vendor_id", "device_id"), ("device",))


def _disarm_finalisers() -> None:
    """Releasing a device waits for threads that a forked child doesn't have. Without `libf`, wgpu releases nothing."""
    _api.libf = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disarm_finalisers)


def _apis() -> list[str]:
    """Best first. On Windows, Direct3D 12 compiles several times slower than Vulkan, and keeps nothing on disk."""
    own = {"darwin": ["Metal"], "win32": ["Vulkan", "D3D12"]}.get(sys.platform, ["Vulkan"])
    chosen = os.environ.get("WGPU_BACKEND_TYPE", "").strip()
    return [chosen] if chosen in own else own


def _direct3d_compiler() -> str:
    """Only a DXC that was put where wgpu looks: one that another program left on the PATH may be too old to work."""
    try:
        get_library_filename("dxcompiler.dll")
    except RuntimeError:
        return "fxc"
    return "dxc"


def _is_same_gpu(first: Any, second: Any) -> bool:
    """Qualcomm has another vendor number in each API, and a driver may word the name differently in each."""
    return any(all(first.info[key] == second.info[key] for key in keys) for keys in _IDENTITIES)


def find_adapters() -> list[Any]:
    """Each GPU once, through the best API that offers it. Probing no others starts faster, and spares GL contexts."""
    apis = _apis()
    compiler = _direct3d_compiler() if "D3D12" in apis else "fxc"
    with runtime_directory():
        with contextlib.suppress(RuntimeError):  # the program has already started wgpu in its own way
            set_instance_extras(backends=[api.replace("D3D", "DX") for api in apis], dx12_compiler=compiler)
        adapters = wgpu.gpu.enumerate_adapters_sync()
    found: list[Any] = []
    for api in apis:
        offered = [adapter for adapter in adapters if adapter.info["backend_type"] == api]
        found += [adapter for adapter in offered if not any(_is_same_gpu(adapter, other) for other in found)]
    return found


def handle(wgpu_object: Any) -> Any:
    return wgpu_object._internal


def device_of(buffer: Any) -> Any:
    return buffer._device


def shader_module(device: Any, source: str, trusted: bool) -> Any:
    """A `trusted` module has no bounds checks or loop counters."""
    text = ffi.new("char[]", source.encode())
    wgsl = ffi.new("WGPUShaderSourceWGSL *", {"code": {"data": text, "length": len(text) - 1}})
    wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", {"nextInChain": ffi.cast("WGPUChainedStruct *", wgsl)})
    _api.error_handler.capture("shader_module")  # `libf` would raise without releasing the invalid module
    try:
        if trusted:
            created = lib.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, _NO_CHECKS)
        else:
            created = lib.wgpuDeviceCreateShaderModule(device._internal, descriptor)
    finally:
        error = _api.error_handler.release("shader_module")
    module = _api.GPUShaderModule("", created, device)
    if error:
        raise wgpu.GPUValidationError(error[1])
    return module


# A pipeline's handle, a bind group, its uniforms' offset, the grid's columns and rows, its work, and its source.
Dispatch: TypeAlias = tuple[Any, Any, Any, int, int, int, Any]
_Copy: TypeAlias = tuple[Any, int, Any, int, int]  # a source, its offset, a target, its offset, and a size
_Timer: TypeAlias = tuple[Any, Any]  # a query set, and the buffer that gets the dispatches' two timestamps


def _callback_info(kind: str, callback: Any) -> Any:
    fields = {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": ffi.cast(f"WGPU{kind}Callback", callback)}
    return ffi.new(f"WGPU{kind}CallbackInfo *", fields)


class Queue:
    """The batch of dispatches not yet sent, and the calls that send it and wait for it.

    A batch is encoded only as it is sent, so one whose sending is interrupted is simply encoded again.
    """

    def __init__(self, device: Any, pace: Pace) -> None:
        self.device = device._internal
        self.pace = pace
        self._queue = device.queue._internal
        self.batch: list[Dispatch] = []
        # Earlier batches, left to a helper. Each has its encoder in a list, until someone takes it to finish it.
        self._handed_over: deque[tuple[list[Dispatch], list[Any]]] = deque()
        self._delivering = threading.Lock()
        # Handles die on any thread and in forked children, so they wait here for the next submit.
        self.dead_bind_groups: deque[Any] = deque()
        self.dead_buffers: deque[Any] = deque()
        self._dead_encoders: deque[Any] = deque()
        self._is_asking = False
        self._callbacks: list[Any] = []
        self._listen()

    def _listen(self) -> None:
        """For the answer to a request to map a buffer, or to tell when all work is done."""
        statuses: list[int] = []
        # A callback written in Python would swallow a Ctrl-C that came during the wait. This takes the first argument.
        self._callbacks.append(callback := ffi.callback("void(int)", statuses.append))
        when = {kind: _callback_info(kind, callback) for kind in ("BufferMap", "QueueWorkDone")}
        self._when, self._statuses = when, statuses

    def nanoseconds_per_tick(self) -> float:
        return float(lib.wgpuQueueGetTimestampPeriod(self._queue))

    def write(self, buffer: Any, offset: int, data: HostArray | bytes) -> None:
        """Takes effect before the batch."""
        source, write = ffi.from_buffer(data), libf.wgpuQueueWriteBuffer
        in_pieces(
            len(data), lambda start, stop: write(self._queue, buffer, offset + start, source + start, stop - start)
        )

    def _encode(self, encoder: Any, dispatches: list[Dispatch], query_set: Any) -> None:
        descriptor = NULL
        if query_set is not None:
            stamps = {"querySet": query_set._internal, "beginningOfPassWriteIndex": 0, "endOfPassWriteIndex": 1}
            writes = ffi.new("WGPUPassTimestampWrites *", stamps)
            descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
        set_pipeline, set_bind_group = lib.wgpuComputePassEncoderSetPipeline, lib.wgpuComputePassEncoderSetBindGroup
        dispatch, current = lib.wgpuComputePassEncoderDispatchWorkgroups, None
        compute_pass = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor)
        try:
            for pipeline, bind_group, offset, columns, rows, _, _ in dispatches:
                if pipeline is not current:
                    set_pipeline(compute_pass, current := pipeline)
                set_bind_group(compute_pass, 0, bind_group, 1, offset)
                dispatch(compute_pass, columns, rows, 1)
            lib.wgpuComputePassEncoderEnd(compute_pass)
        finally:
            lib.wgpuComputePassEncoderRelease(compute_pass)

    def _encoder(self, dispatches: list[Dispatch], copy: _Copy | None = None, timer: _Timer | None = None) -> Any:
        encoder = ffi.gc(lib.wgpuDeviceCreateCommandEncoder(self.device, NULL), self._dead_encoders.append)
        if dispatches:
            self._encode(encoder, dispatches, timer[0] if timer else None)
        if timer:
            lib.wgpuCommandEncoderResolveQuerySet(encoder, timer[0]._internal, 0, 2, timer[1]._internal, 0)
        if copy:
            lib.wgpuCommandEncoderCopyBufferToBuffer(encoder, *copy)
        return encoder

    def hand_over(self, count: int, work: int) -> None:
        """Let a helper send the batch's first dispatches. wgpu's checks take longer than the encoding, and no GIL."""
        dispatches = self.batch[:count]
        encoder = self._encoder(dispatches)
        self.pace.sending(work)
        del self.batch[:count]
        self._handed_over.append((dispatches, [encoder]))
        offer([self._try_delivering])

    def _try_delivering(self) -> None:
        with contextlib.suppress(wgpu.GPUError):  # the batch stays, and fails again for a caller who can raise
            self.deliver()

    def deliver(self) -> None:
        """Return once all that was handed over is sent."""
        with self._delivering:
            while self._handed_over:
                dispatches, encoders = self._handed_over[0]
                encoder = encoders.pop() if encoders else self._encoder(dispatches)
                commands = libf.wgpuCommandEncoderFinish(encoder, NULL)
                del self._handed_over[0]
                lib.wgpuQueueSubmit(self._queue, 1, [commands])
                lib.wgpuCommandBufferRelease(commands)

    def submit(self, count: int, work: int, copy: _Copy | None = None, timer: _Timer | None = None) -> None:
        """Send the batch's first dispatches, and then a `copy`."""
        commands = libf.wgpuCommandEncoderFinish(self._encoder(self.batch[:count], copy, timer), NULL)
        self.deliver()
        self.pace.sending(work)
        del self.batch[:count]  # Ctrl-C can strike after any call, and they must be sent exactly once
        lib.wgpuQueueSubmit(self._queue, 1, [commands])
        lib.wgpuCommandBufferRelease(commands)
        while self._dead_encoders:
            lib.wgpuCommandEncoderRelease(self._dead_encoders.popleft())
        while self.dead_bind_groups:
            lib.wgpuBindGroupRelease(self.dead_bind_groups.popleft())
        while self.dead_buffers:
            lib.wgpuBufferRelease(self.dead_buffers.popleft())

    def _has_answer(self, start: float, seconds: float) -> bool:
        """A poll that waits has no limit, and the result of one that doesn't says "done" even while work is queued."""
        end = time.perf_counter() + seconds
        while True:
            libf.wgpuDevicePoll(self.device, False, NULL)
            if self._statuses or (now := time.perf_counter()) >= end:
                return bool(self._statuses)
            time.sleep(min(_SHORTEST_SLEEP + (now - start) / 100, seconds))

    def _ask(self, kind: str, request: Callable[..., Any], *arguments: Any, is_last: bool = True) -> int:
        """The status of a request, which `is_last` if all that was sent comes before. `TimeoutError` if none comes."""
        if self._is_asking:  # the answer to an interrupted request mustn't be taken for this one's
            self._listen()
        self._is_asking = True
        self._statuses.clear()
        request(*arguments, self._when[kind][0])
        wait = self.pace.wait_until_idle if is_last else self.pace.wait
        if not wait(partial(self._has_answer, time.perf_counter())):
            raise TimeoutError(self.pace.complaint)
        self._is_asking = False
        return self._statuses[0]

    def wait(self) -> None:
        self.deliver()
        self._ask("QueueWorkDone", lib.wgpuQueueOnSubmittedWorkDone, self._queue)

    def read_mapped(self, buffer: Any, target: HostArray, is_last: bool) -> bool:
        """Wait for a staging buffer, and copy its first bytes to `target`. False if the driver couldn't map it."""
        size = round_up(len(target), 4)
        status = self._ask("BufferMap", libf.wgpuBufferMapAsync, buffer, lib.WGPUMapMode_Read, 0, size, is_last=is_last)
        if status != lib.WGPUMapAsyncStatus_Success:
            return False
        mapped = ffi.buffer(lib.wgpuBufferGetConstMappedRange(buffer, 0, size), target.nbytes)
        source = np.frombuffer(mapped, np.uint8)
        in_pieces(len(source), lambda start, stop: np.copyto(target[start:stop], source[start:stop]))
        unmap(buffer)
        return True


def unmap(buffer: Any) -> None:
    libf.wgpuBufferUnmap(buffer)


class UniformRange(NamedTuple):
    buffer: Any
    offset: Any  # a pointer to it
    size: int


class Uniforms:
    """Launches' uniforms, many to a buffer: making and writing one for each would cost more than a short replay.

    A buffer is only appended to, and lives as long as a launch that uses it.
    """

    _BUFFER_BYTES = 512 << 10  # a new buffer needs new bind groups
    _ALIGNMENT = 256  # the most that a device may ask for

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._buffer: Any = None
        self._placed: dict[bytes, UniformRange] = {}
        self._sent = 0
        self.unsent = bytearray()

    def place(self, data: bytes) -> UniformRange:
        """Where `data` will be, once it is sent."""
        if data not in self._placed:
            if self._buffer is None or self._sent + len(self.unsent) + len(data) > self._BUFFER_BYTES:
                self._start_buffer()
            offset = ffi.new("uint32_t *", self._sent + len(self.unsent))
            place = UniformRange(self._buffer, offset, len(data))
            self.unsent += data.ljust(-(-len(data) // self._ALIGNMENT) * self._ALIGNMENT, b"\0")
            self._placed[data] = place
        return self._placed[data]

    def send(self) -> None:
        if self.unsent:
            self._queue.write(self._buffer, self._sent, bytes(self.unsent))
            self._sent, self.unsent = self._sent + len(self.unsent), bytearray()

    def _start_buffer(self) -> None:
        self.send()
        usage = lib.WGPUBufferUsage_Uniform | lib.WGPUBufferUsage_CopyDst
        descriptor = ffi.new("WGPUBufferDescriptor *", {"size": self._BUFFER_BYTES, "usage": usage})
        created = libf.wgpuDeviceCreateBuffer(self._queue.device, descriptor)
        buffer = ffi.gc(created, self._queue.dead_buffers.append)
        self._buffer, self._placed, self._sent = buffer, {}, 0


class BindGroupMaker:
    """Makes bind groups of one layout: uniforms, then whole storage buffers."""

    def __init__(self, queue: Queue, layout: Any, storage_buffers: int) -> None:
        self._device = queue.device
        self._retire = queue.dead_bind_groups.append
        count = storage_buffers + 1
        self._entries = ffi.new("WGPUBindGroupEntry[]", [{"binding": n} for n in range(count)])
        self._first, *self._storage_entries = (self._entries[n] for n in range(count))
        fields = {"layout": layout._internal, "entryCount": count, "entries": self._entries}
        self._descriptor = ffi.new("WGPUBindGroupDescriptor *", fields)

    def make(self, uniforms: UniformRange, ranges: Sequence[tuple[Any, int]]) -> Any:
        """Each buffer comes with its size: wgpu pads vertex buffers, so a whole page could pass the binding limit."""
        first = self._first
        first.buffer, first.size = uniforms.buffer, uniforms.size
        for entry, extent in zip(self._storage_entries, ranges, strict=True):
            entry.buffer, entry.size = extent
        return ffi.gc(lib.wgpuDeviceCreateBindGroup(self._device, self._descriptor), self._retire)
