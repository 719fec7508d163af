"""Sharing a wgpu device and its buffers with a renderer. One queue serves both, so order needs only a submit."""

from functools import partial
from typing import Any

import wgpu

from shadergrad.backends.webgpu import native
from shadergrad.backends.webgpu.backend import Pages, WebGPUBackend
from shadergrad.core.runtime.backend import Adapter, Memory
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import unlisted_device
from shadergrad.core.runtime.pool import Lease, Shared

_NEEDED_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC


def backend_of(device: Device) -> WebGPUBackend:
    assert device._runtime is not None and isinstance(device._runtime.backend, WebGPUBackend)
    return device._runtime.backend


def attach(renderer: Any) -> Device:
    def adapter() -> Adapter:
        info = renderer.adapter.info
        return Adapter(
            info["device"], info["adapter_type"] == "CPU", partial(WebGPUBackend, renderer.adapter, renderer)
        )

    return unlisted_device("webgpu", lambda device: backend_of(device).device is renderer, adapter)


def export(device: Device, lease: Lease) -> Any:
    backend_of(device).flush()
    return lease.memory.handle.buffers[0]


def adopt_buffer(buffer: Any) -> tuple[Device, Memory]:
    if buffer.usage & _NEEDED_USAGE != _NEEDED_USAGE:
        raise ValueError("the buffer's usage must include STORAGE and COPY_SRC")
    if buffer.size % 4:
        raise ValueError(f"the buffer's size must be a multiple of 4, not {buffer.size:,}")
    device = attach(native.device_of(buffer))
    return device, Memory(Pages([buffer]), Shared(None, backend_of(device).claim), buffer.size)
