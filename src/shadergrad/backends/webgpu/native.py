"""Every use of wgpu's private parts. Raw calls cost a third to a tenth of the public ones.

They don't raise, and an invalid submit ends the process. So whatever can fail goes through `libf`, which does
raise, and a batch is submitted only after `wgpuCommandEncoderFinish` has accepted it.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native import _api
from wgpu.backends.wgpu_native._ffi import ffi, lib
from wgpu.backends.wgpu_native.extras import set_instance_extras

from shadergrad.core.dtypes import HostArray
from shadergrad.core.errors import BackendError

libf = _api.libf
NULL = ffi.NULL
_WHOLE_SIZE = 2**64 - 1
_NO_CHECKS = 0

set_pipeline = lib.wgpuComputePassEncoderSetPipeline
set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups


@contextlib.contextmanager
def _runtime_directory() -> Iterator[None]:
    """Without this variable, Mesa's search for a Wayland display prints an error."""
    missing = sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ
    if missing:
        os.environ["XDG_RUNTIME_DIR"] = tempfile.gettempdir()
    try:
        yield
    finally:
        if missing:
            del os.environ["XDG_RUNTIME_DIR"]


def find_adapters() -> list[Any]:
    """Each GPU once: only the platform's own API is probed, which also starts faster and spares OpenGL contexts."""
    api = {"darwin": "Metal", "win32": "DX12"}.get(sys.platform, "Vulkan")
    with _runtime_directory():
        with contextlib.suppress(RuntimeError):  # the program has already started wgpu in its own way
            set_instance_extras(backends=[api])
        adapters = wgpu.gpu.enumerate_adapters_sync()
    return [adapter for adapter in adapters if adapter.info["backend_type"] == api.replace("DX", "D3D")]


def handle(wgpu_object: Any) -> Any:
    return wgpu_object._internal


def trusted_shader_module(device: Any, source: str) -> Any:
    """A module without bounds checks or loop counters."""
    text = ffi.new("char[]", source.encode())
    wgsl = ffi.new("WGPUShaderSourceWGSL *", {"code": {"data": text, "length": len(text) - 1}})
    wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", {"nextInChain": ffi.cast("WGPUChainedStruct *", wgsl)})
    module = libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, _NO_CHECKS)
    return _api.GPUShaderModule("", module, device)


class BindGroupMaker:
    """Makes bind groups of a fixed layout: a uniform buffer of its own, then whole storage buffers."""

    def __init__(self, device: Any, layout: Any, uniforms: bytes, storage_buffers: int) -> None:
        self._device = device._internal
        usage = lib.WGPUBufferUsage_Uniform | lib.WGPUBufferUsage_CopyDst
        descriptor = ffi.new("WGPUBufferDescriptor *", {"size": len(uniforms), "usage": usage})
        self._uniforms = ffi.gc(libf.wgpuDeviceCreateBuffer(self._device, descriptor), lib.wgpuBufferRelease)
        libf.wgpuQueueWriteBuffer(device.queue._internal, self._uniforms, 0, uniforms, len(uniforms))
        count = storage_buffers + 1
        self._entries = ffi.new("WGPUBindGroupEntry[]", [{"binding": n, "size": _WHOLE_SIZE} for n in range(count)])
        self._entries[0].buffer = self._uniforms
        self._storage_entries = [self._entries[n] for n in range(1, count)]
        fields = {"layout": layout._internal, "entryCount": count, "entries": self._entries}
        self._descriptor = ffi.new("WGPUBindGroupDescriptor *", fields)

    def make(self, buffers: Sequence[Any]) -> Any:
        for entry, buffer in zip(self._storage_entries, buffers, strict=True):
            entry.buffer = buffer
        return ffi.gc(lib.wgpuDeviceCreateBindGroup(self._device, self._descriptor), lib.wgpuBindGroupRelease)


class Queue:
    """The batch being encoded, and the calls that send it and wait for it."""

    def __init__(self, device: Any) -> None:
        self._device = device._internal
        self._queue = device.queue._internal
        self._encoder: Any = None
        self._pass: Any = None
        self._map_status: list[int] = []

        @ffi.callback("void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)")  # type: ignore[untyped-decorator]
        def on_mapped(status: int, *_: Any) -> None:
            self._map_status.append(status)

        self._on_mapped = on_mapped
        fields = {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": on_mapped}
        self._map_callback = ffi.new("WGPUBufferMapCallbackInfo *", fields)

    def _outside_pass(self) -> Any:
        current, self._pass = self._pass, None
        if current is not None:
            lib.wgpuComputePassEncoderEnd(current)
            lib.wgpuComputePassEncoderRelease(current)
        if self._encoder is None:
            self._encoder = lib.wgpuDeviceCreateCommandEncoder(self._device, NULL)
        return self._encoder

    def compute_pass(self) -> Any:
        if self._pass is None:
            self._pass = lib.wgpuCommandEncoderBeginComputePass(self._outside_pass(), NULL)
        return self._pass

    def begin_timed_pass(self, query_set: Any) -> None:
        stamps = {"querySet": query_set._internal, "beginningOfPassWriteIndex": 0, "endOfPassWriteIndex": 1}
        writes = ffi.new("WGPUPassTimestampWrites *", stamps)
        descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
        self._pass = lib.wgpuCommandEncoderBeginComputePass(self._outside_pass(), descriptor)

    def resolve_timestamps(self, query_set: Any, buffer: Any) -> None:
        lib.wgpuCommandEncoderResolveQuerySet(self._outside_pass(), query_set._internal, 0, 2, buffer._internal, 0)

    def nanoseconds_per_tick(self) -> float:
        return float(lib.wgpuQueueGetTimestampPeriod(self._queue))

    def copy(self, source: Any, offset: int, target: Any, size: int) -> None:
        lib.wgpuCommandEncoderCopyBufferToBuffer(self._outside_pass(), source, offset, target, 0, size)

    def write(self, buffer: Any, offset: int, data: HostArray) -> None:
        """Takes effect before the batch being encoded."""
        libf.wgpuQueueWriteBuffer(self._queue, buffer, offset, ffi.from_buffer(data), data.nbytes)

    def submit(self) -> None:
        encoder, self._encoder = self._outside_pass(), None
        try:
            commands = libf.wgpuCommandEncoderFinish(encoder, NULL)
        except wgpu.GPUError as error:
            raise BackendError(f"webgpu: the driver refused a batch of launches: {error}") from error
        finally:
            lib.wgpuCommandEncoderRelease(encoder)
        lib.wgpuQueueSubmit(self._queue, 1, [commands])
        lib.wgpuCommandBufferRelease(commands)

    def wait(self) -> None:
        libf.wgpuDevicePoll(self._device, True, NULL)

    def read_mapped(self, buffer: Any, size: int, target: HostArray) -> None:
        """Wait for a staging buffer, and copy its first bytes to `target`."""
        self._map_status.clear()
        libf.wgpuBufferMapAsync(buffer, lib.WGPUMapMode_Read, 0, size, self._map_callback[0])
        while not self._map_status:
            self.wait()
        if self._map_status[0] != lib.WGPUMapAsyncStatus_Success:
            raise BackendError("webgpu: a result could not be read back; the device may be lost")
        mapped = ffi.buffer(lib.wgpuBufferGetConstMappedRange(buffer, 0, size), target.nbytes)
        target[:] = np.frombuffer(mapped, np.uint8)
        lib.wgpuBufferUnmap(buffer)
