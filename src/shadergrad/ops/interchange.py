"""Exchanging tensors with other libraries and other processes. Every exchange is a copy through the host."""

from typing import Any

import numpy as np

from shadergrad.core.dtypes import HostArray
from shadergrad.core.errors import BackendError
from shadergrad.core.graph.tensor import DLPACK_HOST, Tensor
from shadergrad.core.pickling import restores
from shadergrad.core.runtime.discovery import as_device
from shadergrad.ops.dlpack import capsule_of, from_foreign_dlpack
from shadergrad.ops.transfer import asarray


class CopyNeededError(BufferError, ValueError):
    """The standard names both of these for a `copy=False` that can't be honoured."""


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor with the values of any array that speaks DLPack. Types are chosen as by `asarray`."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__ method; try asarray")
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise CopyNeededError("from_dlpack: a tensor never shares memory, so copy=False is impossible")
    return asarray(x if isinstance(x, np.ndarray) else from_foreign_dlpack(x), device=device)


def to_dlpack(x: Tensor, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    if copy is False:
        raise CopyNeededError("__dlpack__: a tensor never shares its memory, so copy=False is impossible")
    if stream is not None or (dl_device is not None and tuple(dl_device) != DLPACK_HOST):
        raise BufferError("__dlpack__: a tensor is exported only to host memory, which has no streams")
    return capsule_of(x.numpy(), max_version)


@restores("Tensor", 1)
def unpickle(values: HostArray, device_name: str, was_software: bool) -> Tensor:
    """Pickles of release 0.1.0 name this function itself."""
    try:
        device = as_device(device_name)
    except (BackendError, ValueError):
        device = None
    if device is not None and device.is_software and not was_software:
        device = None
    return asarray(values, dtype=values.dtype, device=device)


@restores("Share", 1)
def _unpickle_share(tie: object, *state: Any) -> Tensor:
    """One path's share of a tied tensor's gradient."""
    tensor = unpickle(*state)
    tensor._tie = tie
    return tensor
