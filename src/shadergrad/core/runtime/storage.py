"""Data that has a host copy, a device copy, or both. Its value never changes, though an update may take its memory."""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.dtypes import HostArray, is_integer
from shadergrad.core.events import listeners, record
from shadergrad.core.runtime.backend import Memory
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.pool import Lease, Shared, bucket
from shadergrad.core.spec import Spec

_KEEP_HOST_COPY_BYTES = 1 << 18
_HOST = "host"  # as a kind of memory
_MOST_KEPT_VIEWS = 16  # of one value
_MOST_PATCHES = 1024  # between a value and the one that has its memory

_host_lock = threading.RLock()  # for the CPU what `Backend.active` is for a device, when memory changes hands


def _replace_lock() -> None:
    global _host_lock
    _host_lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # a thread that the child doesn't have may hold the lock
    os.register_at_fork(after_in_child=_replace_lock)


class Undo(NamedTuple):
    """How to get back a value whose memory an update took."""

    newer: Storage
    revert: Callable[[Any], None]  # patches a copy of `newer`'s block or array
    kind: Hashable  # of that block
    burden: int  # the bytes of this patch, and of those that older values need


def copied(lease: Lease, spec: Spec, device: Device, kind: Hashable) -> Lease:
    """A new block with the same contents. Call with the backend active."""
    runtime = device._runtime
    assert runtime is not None
    result = runtime.pool.take((kind, bucket(spec.nbytes)))
    if is_timed := bool(listeners.get()):
        runtime.backend.synchronize()
    start = time.perf_counter()
    runtime.backend.copy(lease.memory, result.memory, spec.nbytes)
    device._counters.launches += 1
    if is_timed:
        runtime.backend.synchronize()
        record("launch", "copy", device.backend, start)
    return result


class _ViewUploads(dict[Hashable, Lease]):
    """The device copies of a small host value's slices and transposes. Together they hold no more than it does."""

    __slots__ = ("room",)
    room: int


class Storage:
    """Elements in row-major order. Nobody writes to a `host` that anything else refers to, so views may be shared.

    After an update has taken its memory it has an `undo`, and is rebuilt when someone reads it.
    """

    __slots__ = ("__weakref__", "extremes", "host", "lease", "older", "pinned", "undo", "view", "views", "was_rebuilt")
    # These three stay unset until an update needs them, which keeps every other operation quick.
    undo: Undo | None
    older: weakref.ref[Storage]  # whose memory this has
    was_rebuilt: bool
    extremes: tuple[int, int]  # unset until the values are checked as indices
    views: _ViewUploads  # unset until a view of it is forwarded
    view: tuple[_ViewUploads, Hashable]  # only for such a view: its source's `views`, and which one it is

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
        if device._runtime is None:
            return self.rebuilt_on_host().reshape(spec.shape).copy()
        device._counters.downloads += 1
        start = time.perf_counter()
        host = device._runtime.call(self._read, spec, device)
        if listeners.get():
            record("download", str(spec), device.backend, start, nbytes=host.nbytes)
        return host

    def copy_to_host_later(self, spec: Spec, device: Device) -> Callable[[], HostArray]:
        """The function holds no reference to this value, whose memory an update may take meanwhile."""
        runtime = device._runtime
        if runtime is None or self.host is not None or listeners.get():  # a profile times each transfer alone
            host = self.copy_to_host(spec, device)
            return lambda: host
        device._counters.downloads += 1
        finish = runtime.call(lambda: runtime.backend._read_later(self._readable(spec, device), spec))
        return partial(runtime.call, finish)

    def _readable(self, spec: Spec, device: Device) -> Memory:
        memory = (self.lease or self._rebuilt_on_device(spec, device)).memory
        if type(memory.kind) is Shared:
            memory.kind.claim(memory)
        return memory

    def _read(self, spec: Spec, device: Device) -> HostArray:
        assert device._runtime is not None
        return device._runtime.backend.read(self._readable(spec, device), spec)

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
        if self.lease is None and getattr(self, "undo", None):
            self._rebuilt_on_device(spec, device)
            return self.on_device(spec, device, kind)
        assert device._runtime is not None
        host = self.on_host(spec, device)
        lease = device._runtime.pool.take((kind, bucket(host.nbytes)), is_for_upload=True)
        if host.size:
            start = time.perf_counter()
            device._runtime.backend.write(lease.memory, np.ascontiguousarray(host))
            device._counters.uploads += 1
            if listeners.get():
                record("upload", str(spec), device.backend, start, nbytes=host.nbytes)
        self.lease = lease
        if hasattr(self, "view"):
            uploads, key = self.view
            if key not in uploads and host.nbytes <= uploads.room and len(uploads) < _MOST_KEPT_VIEWS:
                uploads[key], uploads.room = lease, uploads.room - host.nbytes
        may_be_indices = is_integer(spec.dtype) and spec.dtype.itemsize > 1  # those are checked on the host
        if host.nbytes > _KEEP_HOST_COPY_BYTES and not may_be_indices:
            self.host = None
        return lease

    def share_upload(self, key: Hashable, view: Storage) -> Storage:
        """Let a new `view` of this value take the upload of an equal one that has died, or else leave its own."""
        if not hasattr(self, "views"):
            uploads = _ViewUploads()
            uploads.room, self.views = 0 if self.host is None else self.host.nbytes, uploads
        kept = self.views
        # Only the table and the argument refer to an idle one. A renderer might come to write to a tensor's.
        if key in kept and sys.getrefcount(kept[key]) == 2 and type(kept[key].memory.kind) is not Shared:
            view.lease = kept[key]
        else:
            view.view = kept, key
        return view

    def burden_with(self, patch_bytes: int, spec: Spec) -> int | None:
        """For an `Undo` with one more patch. `None` if an update should rather copy this value than take its memory.

        A value that had to be rebuilt is likely to be read again. And the patches behind one that is kept must end.
        """
        burden = max(patch_bytes, spec.nbytes // (2 * _MOST_PATCHES))
        if (older := self._dependant()) and older.undo:
            burden += older.undo.burden
        return None if burden > spec.nbytes // 2 or hasattr(self, "was_rebuilt") else burden

    def _dependant(self) -> Storage | None:
        """The older value that is still to be rebuilt from this one."""
        older = self.older() if hasattr(self, "older") else None
        return older if older and getattr(older, "undo", None) else None

    def _history(self) -> list[Undo]:
        """The way back from the value that now has this one's memory."""
        undos, storage = [], self
        while undo := getattr(storage, "undo", None):
            undos.append(undo)
            storage = undo.newer
        return undos[::-1]

    def _rebuilt_on_device(self, spec: Spec, device: Device) -> Lease:
        undos = self._history()
        kind = undos[0].kind
        lease = copied(undos[0].newer.on_device(spec, device, kind), spec, device, kind)
        for undo in undos:
            undo.revert(lease.memory)
        self.lease, self.undo, self.was_rebuilt = lease, None, True
        return lease

    def lease_to_share(self, spec: Spec, device: Device) -> Lease | None:
        """The lease, if any, with no older value left to depend on its block. Call with the backend active."""
        for storage in (self, self._dependant()):
            if storage and getattr(storage, "undo", None):
                storage._rebuilt_on_device(spec, device)
        return self.lease

    def rebuilt_on_host(self) -> HostArray:
        with _host_lock:
            if self.host is None:  # unless another thread's update has put it back
                undos = self._history()
                host = np.array(undos[0].newer.host)
                for undo in undos:
                    undo.revert(host)
                self.host, self.undo, self.was_rebuilt = host, None, True
            return self.host

    def updated_on_host(self, spec: Spec, index: Any, values: HostArray) -> Storage | None:
        """On the CPU: a storage that has taken this one's array, and set `array[index] = values`. `None` if it can't.

        This value stays valid at every moment, so a Ctrl-C or a later error undoes nothing.
        """
        with _host_lock:
            newer, burden = Storage(self.host), self.burden_with(values.nbytes, spec)
            if newer.host is None or burden is None or not _may_be_written(newer.host):
                return None
            patch = newer.host.reshape(spec.shape)[index].copy()

            def revert(array: HostArray) -> None:
                array.reshape(spec.shape)[index] = patch

            newer.older = weakref.ref(self)
            self.undo, self.host = Undo(newer, revert, _HOST, burden), None  # from here on, readers wait for the lock
            if sys.getrefcount(newer.host) != 2:  # a view, another storage, or a reader on another thread
                self.host, self.undo = newer.host, None
                return None
            newer.host.reshape(spec.shape)[index] = values
            return newer


def _may_be_written(array: HostArray) -> bool:
    return array.flags.owndata and array.flags.c_contiguous and array.flags.writeable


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
    if host is None and (undo := getattr(indices, "undo", None)) and undo.kind is _HOST:
        host = indices.rebuilt_on_host()
    if host is not None and host.size:
        if not hasattr(indices, "extremes"):
            indices.extremes = int(host.min()), int(host.max())
        for index in indices.extremes:
            if not -length <= index < length:
                raise IndexError(f"{operation}: index {index} is out of range for an axis of length {length}")
