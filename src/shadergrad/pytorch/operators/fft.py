"""Fourier transforms."""

from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.spec import Shape
from shadergrad.pytorch.table import operator

# PyTorch numbers what the result is divided by: nothing, the root of the length, or the length.
_FORWARD_NORMS: Any = ("backward", "ortho", "forward")
_INVERSE_NORMS: Any = _FORWARD_NORMS[::-1]


@operator("_fft_c2c")
def complex_to_complex(x: Tensor, dims: Shape, normalization: int, forward: bool) -> Tensor:
    if not dims:
        return x
    if forward:
        return sg.fft.fftn(x, axes=dims, norm=_FORWARD_NORMS[normalization])
    return sg.fft.ifftn(x, axes=dims, norm=_INVERSE_NORMS[normalization])


@operator("_fft_r2c")
def real_to_complex(x: Tensor, dims: Shape, normalization: int, onesided: bool) -> Tensor:
    return (sg.fft.rfftn if onesided else sg.fft.fftn)(x, axes=dims, norm=_FORWARD_NORMS[normalization])


@operator("_fft_c2r")
def complex_to_real(x: Tensor, dims: Shape, normalization: int, last_size: int) -> Tensor:
    sizes = [*(x.shape[dim] for dim in dims[:-1]), last_size]
    return sg.fft.irfftn(x, s=sizes, axes=dims, norm=_INVERSE_NORMS[normalization])
