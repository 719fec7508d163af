"""Immutable data that has a host copy, a device copy, or both."""

import time
from collections.abc import Hashable

import numpy as np

from shadergrad.core.dtypes import HostArray, is_integer
from shadergrad.core.events import listeners, record
from shadergrad.core.runtime.backend import Backend, Memory
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.pool import Lease, Shared, bucket
from shadergrad.core.spec import Spec

_KEEP_HOST_COPY_BYTES = 1 << 18


def _read(backend: Backend, memory: Memory, spec: Spec) -> HostArray:
    if type(memory.kind) is Shared:
        memory.kind.claim(memory)
    return backend.read(memory, spec)


class Storage:
    """Elements in row-major order. Nobody writes to `host`, so views of it may be shared."""

    __slots__ = ("__weakref__", "host", "lease", "pinned")

    def __init__(self, host: HostArray | None, lease: Lease | None = None, pinned: bool = False) -> None:
        self.host = host
        self.lease = lease
        self.pinned = pinned  # the user put it on the device: never forward it

    def on_host(self, spec: Spec, device: Device) -> HostArray:
        """The host copy, downloaded if need be. The caller must not write to it."""
        host = self.host
        if host is None:
            host = self.download(spec, device)
            # A renderer may write to a block that it shares.
            if host.nbytes <= _KEEP_HOST_COPY_BYTES and not (self.lease and type(self.lease.memory.kind) is Shared):
                self.host = host
        return host if host.shape == spec.shape else host.reshape(spec.shape)

    def copy_to_host(self, spec: Spec, device: Device) -> HostArray:
        """An array that the caller owns."""
        if self.host is None and spec.nbytes > _KEEP_HOST_COPY_BYTES:
            return self.download(spec, device)
        return self.on_host(spec, device).copy()

    def download(self, spec: Spec, device: Device) -> HostArray:
        assert device._runtime is not None
        lease = self.lease  # held, because another thread may move this storage to another kind of memory
        assert lease is not None
        device._counters.downloads += 1
        start = time.perf_counter()
        host = device._runtime.call(_read, device._runtime.backend, lease.memory, spec)
        if listeners.get():
            record("download", str(spec), device.backend, start, nbytes=host.nbytes)
        return host

    def on_device(self, spec: Spec, device: Device, kind: Hashable) -> Lease:
        """The device copy in memory of this kind, uploaded if need be. Call with the backend active."""
        if self.lease is not None and self.lease.memory.kind == kind:
            return self.lease
        if self.lease is not None and type(shared := self.lease.memory.kind) is Shared:
            if shared.kind != kind:
                raise ValueError(
                    f"a tensor ({spec}) shared with a renderer can't change its stage: a texture needs "
                    "gl_stage='fragment', and a buffer gl_stage='compute'"
                )
            shared.claim(self.lease.memory)
            return self.lease
        assert device._runtime is not None
        host = self.on_host(spec, device)
        lease = device._runtime.pool.take((kind, bucket(host.nbytes)))
        if host.size:
            start = time.perf_counter()
            device._runtime.backend.write(lease.memory, np.ascontiguousarray(host))
            device._counters.uploads += 1
            if listeners.get():
                record("upload", str(spec), device.backend, start, nbytes=host.nbytes)
        self.lease = lease
        may_be_indices = is_integer(spec.dtype) and spec.dtype.itemsize > 1  # those are checked on the host
        if host.nbytes > _KEEP_HOST_COPY_BYTES and not may_be_indices:
            self.host = None
        return lease


class StoredValue:
    """A value that exists: what a tensor holds outside a trace. A reshape shares the storage."""

    __slots__ = ("device", "spec", "storage")

    def __init__(self, spec: Spec, device: Device, storage: Storage) -> None:
        self.spec = spec
        self.device = device
        self.storage = storage


def check_indices(operation: str, indices: Storage, length: int) -> None:
    """Raise for an index out of range, if that needs no download."""
    host = indices.host
    if host is not None and host.size:
        for index in (int(host.min()), int(host.max())):
            if not -length <= index < length:
                raise IndexError(f"{operation}: index {index} is out of range for an axis of length {length}")
