"""Sharing a tensor's memory with a wgpu or moderngl renderer on the same GPU, without a copy.

These are the only calls that share memory: what the renderer writes, the tensor shows.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.options import current_options
from shadergrad.core.planning.lowering import check_fits
from shadergrad.core.runtime.backend import Memory
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import as_device
from shadergrad.core.runtime.pool import Lease, foreign_lease
from shadergrad.core.runtime.storage import Storage, StoredValue
from shadergrad.core.spec import Spec, round_up

__all__ = ["attach", "from_buffer", "from_texture", "to_buffer", "to_texture", "wgpu_device"]

_QUAD_BYTES = 16  # kernels read four words at a time
_TEXTURE_FORMATS = ("f4", "f2", "i4", "u4", "i1", "u1")


def _is(value: Any, library: str, class_name: str) -> bool:
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], class_name))


def _sharing(backend: str) -> Any:
    return import_module(f"shadergrad.backends.{backend}.sharing")


def attach(renderer: Any, /) -> Device:
    """The device whose tensors can be shared with a `wgpu.GPUDevice`, or with the current `moderngl.Context`.

    >>> renderer = sg.interop.wgpu_device("webgpu")
    >>> sg.interop.attach(renderer).backend
    'webgpu'
    """
    is_wgpu = _is(renderer, "wgpu", "GPUDevice")
    if not is_wgpu and not _is(renderer, "moderngl", "Context"):
        raise TypeError(f"attach: expected a wgpu device or a moderngl context, got {type(renderer).__name__}")
    try:
        device: Device = _sharing("webgpu" if is_wgpu else "opengl").attach(renderer)
    except ValueError as error:
        raise ValueError(f"attach: {error}") from None
    return device


def wgpu_device(device: Any = None, /) -> Any:
    """The `wgpu.GPUDevice` behind a WebGPU device, by default the current one, for a renderer that has none yet.

    >>> type(sg.interop.wgpu_device("webgpu")).__name__
    'GPUDevice'
    """
    device = as_device(device)
    if device.backend != "webgpu":
        raise ValueError(f"wgpu_device: {device} is not a webgpu device")
    return _sharing("webgpu").backend_of(device).device


def _checked_kind(operation: str, device: Device, spec: Spec, stage: str) -> Any:
    """The kind of memory that holds `spec` in one block."""
    target = device._target(current_options())
    if target.limits.stage != stage:
        raise ValueError(f"{operation}: needs the opengl option gl_stage={stage!r}")
    if not target.limits.stores(spec.dtype):
        raise TypeError(f"{operation}: {spec.dtype} doesn't live on the GPU")
    check_fits(operation, spec, target)
    if target.limits.pages(spec) > 1:
        raise ValueError(f"{operation}: {spec} is more than the {target.limits.page_bytes:,} bytes of one buffer")
    assert device._runtime is not None
    return device._runtime.backend.memory_kind(target.limits, spec.dtype)


def _export(operation: str, x: Tensor, backends: tuple[str, ...], stage: str) -> Any:
    if not isinstance(x, Tensor):
        raise TypeError(f"{operation}: expected a tensor, got {type(x).__name__}")
    if current_trace():
        raise TypeError(f"{operation}: can't be traced; return the tensor from jit first")
    device, spec, storage = x.device, x._value.spec, x._value.storage
    if device.backend not in backends:
        raise ValueError(f"{operation}: the tensor is on {device}, not on {' or '.join(backends)}")
    sharing, runtime = _sharing(device.backend), device._runtime
    if device.backend == "opengl" and sharing.partner_of(device) is None:
        raise ValueError(f"{operation}: no renderer can reach {device}; use the device that `attach(context)` returns")
    kind = _checked_kind(operation, device, spec, stage)

    def share() -> Lease:
        assert runtime is not None
        storage.lease_to_share(spec, device)
        lease = storage.on_device(spec, device, kind)
        runtime.pool.share(lease.memory, sharing.backend_of(device).claim)
        storage.host = None
        return lease

    assert runtime is not None
    return runtime.call(lambda: sharing.export(device, share()))


def to_buffer(x: Tensor, /) -> Any:
    """The `wgpu.GPUBuffer` or `moderngl.Buffer` that starts with the elements of `x`, in row-major order.

    >>> buffer = sg.interop.to_buffer(sg.ones(4, device="webgpu"))
    >>> sg.interop.wgpu_device("webgpu").queue.read_buffer(buffer, size=8).cast("f").tolist()
    [1.0, 1.0]
    """
    return _export("to_buffer", x, ("webgpu", "opengl"), "compute")


def to_texture(x: Tensor, /) -> Any:
    """The RGBA `moderngl.Texture` whose texels, row after row, start with the elements of `x`.

    >>> import moderngl
    >>> context = moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
    >>> with sg.options(device=sg.interop.attach(context), gl_stage="fragment"):
    ...     print(sg.interop.to_texture(sg.ones(4)).components)
    4
    """
    return _export("to_texture", x, ("opengl",), "fragment")


def _import(operation: str, adopt: Callable[[], tuple[Device, Memory]], spec: Spec, stage: str) -> Tensor:
    try:
        device, memory = adopt()
        runtime = device._runtime
        assert runtime is not None
        largest = device._target(current_options()).limits.page_bytes
        needed = max(_QUAD_BYTES, round_up(spec.nbytes, _QUAD_BYTES)) if stage == "compute" else spec.nbytes
        if memory.capacity < needed:
            raise ValueError(f"{spec} needs {needed:,} bytes, and there are {memory.capacity:,}")
        if device.backend == "webgpu" and memory.capacity > largest:
            raise ValueError(f"a buffer may have {largest:,} bytes, and this has {memory.capacity:,}")
        runtime.call(_sharing(device.backend).backend_of(device).claim, memory)
    except ValueError as error:
        raise ValueError(f"{operation}: {error}") from None
    _checked_kind(operation, device, spec, stage)
    return Tensor(StoredValue(spec, device, Storage(None, foreign_lease(memory), pinned=True)))


def from_buffer(buffer: Any, /, shape: Any, dtype: Any = np.float32) -> Tensor:
    """A tensor over the start of a `wgpu.GPUBuffer` or `moderngl.Buffer`, on the device that `attach` gives for it.

    >>> buffer = sg.interop.to_buffer(sg.arange(4.0, device="webgpu"))
    >>> sg.interop.from_buffer(buffer, (2, 2)).tolist()
    [[0.0, 1.0], [2.0, 3.0]]
    """
    is_wgpu = _is(buffer, "wgpu", "GPUBuffer")
    if not is_wgpu and not _is(buffer, "moderngl", "Buffer"):
        raise TypeError(f"from_buffer: expected a wgpu or moderngl buffer, got {type(buffer).__name__}")
    sharing = _sharing("webgpu" if is_wgpu else "opengl")
    return _import("from_buffer", lambda: sharing.adopt_buffer(buffer), Spec(shape, dtype), "compute")


def from_texture(texture: Any, /, shape: Any = None) -> Tensor:
    """A tensor over an RGBA `moderngl.Texture` whose width is a power of two. By default it is (height, width, 4).

    >>> import moderngl
    >>> context = moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
    >>> texture = context.texture((1, 1), 4, sg.arange(4.0).numpy(), dtype="f4")
    >>> with sg.options(device=sg.interop.attach(context), gl_stage="fragment"):
    ...     print(sg.interop.from_texture(texture, (4,)).tolist())
    [0.0, 1.0, 2.0, 3.0]
    """
    if not _is(texture, "moderngl", "Texture"):
        raise TypeError(f"from_texture: expected a moderngl texture, got {type(texture).__name__}")
    if texture.dtype not in _TEXTURE_FORMATS:
        raise TypeError(
            f"from_texture: the texture's dtype is {texture.dtype}, not one of {', '.join(_TEXTURE_FORMATS)}"
        )
    spec = Spec((texture.height, texture.width, 4) if shape is None else shape, np.dtype(texture.dtype))
    return _import("from_texture", lambda: _sharing("opengl").adopt_texture(texture), spec, "fragment")
