"""Types and tensors, from PyTorch's to ours and back."""

from typing import Any

import numpy as np
import torch

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import ALL_DTYPES, DType, HostArray, is_bfloat16

_DTYPES: dict[torch.dtype, DType] = {getattr(torch, dtype.name): dtype for dtype in ALL_DTYPES}


def dtype_of(dtype: torch.dtype) -> DType:
    return sg.bfloat16 if dtype is torch.bfloat16 else _DTYPES[dtype]


def is_supported(x: torch.Tensor) -> bool:
    """Whether it is a dense tensor on the CPU, of a type that we have."""
    is_dense = x.layout is torch.strided and not x.is_nested
    return is_dense and x.device.type == "cpu" and (x.dtype in _DTYPES or x.dtype is torch.bfloat16)


def to_numpy(x: torch.Tensor) -> HostArray:
    """The values in row-major order, in `x`'s own memory if they lie so. `x.numpy()` would forbid resizing `x`."""
    x = x.detach().resolve_conj().resolve_neg().contiguous()
    if x.dtype is torch.bfloat16:
        return np.from_dlpack(x.view(torch.int16)).view(sg.bfloat16)
    return np.from_dlpack(x)


def from_torch(x: torch.Tensor) -> Tensor:
    array = to_numpy(x)
    return sg.asarray(array, dtype=array.dtype)


def to_torch(x: Any) -> torch.Tensor:
    array = x.numpy() if isinstance(x, Tensor) else np.array(x)
    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
