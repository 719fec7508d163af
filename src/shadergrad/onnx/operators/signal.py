"""Fourier transforms and mel filters."""

import math
from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import HostArray
from shadergrad.core.options import autocasting
from shadergrad.core.spec import as_axis
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import dtype_of, number, table
from shadergrad.primitives.elementwise import widened

# A short transform is quickest as one product with its real matrix. So is any on a device without complex numbers.
_LONGEST_BY_MATRIX, _LONGEST_WITHOUT_COMPLEX = 32, 2048
_TILT = 2.0**-40  # far below rounding


def _is_tilted(length: int, inverse: bool) -> bool:
    """Whether the real frequencies get a tiny imaginary part, positive beside a negative real one.

    Exporters spell a phase with `imag > 0`, which makes an exact 0 beside a negative real part -pi. PyTorch has pi, and
    models depend on that. At these lengths ONNX Runtime's rounding mostly leans to that side too.
    """
    return not inverse and bool(length & (length - 1))


def _by_fft(x: Tensor, length: int, inverse: bool, onesided: bool) -> Tensor:
    is_real = x.shape[-1] == 1
    values = x[..., 0] if is_real else x[..., 0] + 1j * x[..., 1]
    if inverse and onesided:
        return sg.fft.irfft(values, length)[..., None]
    y = (sg.fft.ifft if inverse else sg.fft.rfft if is_real and onesided else sg.fft.fft)(values, length)
    y = y[..., : length // 2 + 1] if onesided else y
    lean = y.real * -_TILT if _is_tilted(length, inverse) else 0.0
    is_own_mirror = 2 * sg.arange(y.shape[-1], device=x.device) % length == 0
    return sg.stack([y.real, sg.where(is_own_mirror, lean if is_real else y.imag + lean, y.imag)], axis=-1)


def _matrix(rows: int, length: int, inverse: bool, onesided: bool) -> HostArray:
    """Indexed by the input's position and part, then the output's position and part."""
    columns = length // 2 + 1 if onesided and not inverse else length
    check_size((rows, 2, columns, 2))
    angles = np.outer(np.arange(rows), np.arange(columns)) % length * ((2 if inverse else -2) * np.pi / length)
    # The sine of a rounded pi is 1e-16, which would give a real frequency an imaginary part of either sign.
    cosines, sines = (np.where(abs(wave) < 1e-12, 0.0, wave) for wave in (np.cos(angles), np.sin(angles)))
    matrix: HostArray = np.stack([np.stack([cosines, sines], -1), np.stack([-sines, cosines], -1)], 1)
    if _is_tilted(length, inverse):
        is_real = 2 * np.arange(columns) % length == 0
        matrix[:, 0, is_real, 1] = -_TILT * matrix[:, 0, is_real, 0]
    if inverse and onesided:  # each frequency but the two real ones also stands for its mirror image
        matrix = matrix[..., :1] * np.where(2 * np.arange(rows) % length, 2, 1)[:, None, None, None]
    return matrix / length if inverse else matrix


def _off_zero(y: Tensor) -> Tensor:
    """A steady signal's terms may cancel exactly, and a phase that is spelled `atan(imag / real)` would be NaN."""
    return y + sg.where(sg.arange(2, device=y.device) == 0, sg.abs(y[..., :1, :1]) * _TILT, -0.0)


def _transform(x: Tensor, length: int, inverse: bool, onesided: bool) -> Tensor:
    """Along the last axis but one. The last holds a real number, or a real and an imaginary part."""
    if length < 1 or x.shape[-1] not in (1, 2):
        raise ValueError("needs a positive length, and a last axis of 1 or 2")
    wide = widened(x[..., : length // 2 + 1 if inverse and onesided else length, :])
    *batch, rows, parts = wide.shape
    has_complex = "complex64" in sg.__array_namespace_info__().dtypes(device=x.device)
    if length > (_LONGEST_BY_MATRIX if has_complex else _LONGEST_WITHOUT_COMPLEX):
        y = _by_fft(wide, length, inverse, onesided)
    else:
        matrix = _matrix(rows, length, inverse, onesided)[:, :parts]
        factors = table(matrix.reshape(rows * parts, math.prod(matrix.shape[2:])), wide.dtype)
        with autocasting(None):
            y = (wide.reshape(*batch, rows * parts) @ factors).reshape(*batch, *matrix.shape[2:])
    return (_off_zero(y) if _is_tilted(length, inverse) else y).astype(x.dtype)


@operator("DFT", reads="length axis")
def dft(x: Tensor, length: Any = None, axis: Any = None, *, opset: int, inverse: int = 0, onesided: int = 0) -> Tensor:
    axis = as_axis("axis", (1 if opset < 20 else -2) if axis is None else number(axis), x.ndim)
    usual = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    y = _transform(sg.moveaxis(x, axis, -2), usual if length is None else number(length), bool(inverse), bool(onesided))
    return sg.moveaxis(y, -2, axis)


@operator("STFT", reads="step length")
def stft(x: Tensor, step: HostArray, window: Tensor | None = None, length: Any = None, *, onesided: int = 1) -> Tensor:
    x = x[..., None] if x.ndim == 2 else x
    size = number(length) if length is not None else x.shape[1] if window is None else window.size
    if not 1 <= size <= x.shape[1] or number(step) < 1:
        raise ValueError(f"frames of {size} samples, {number(step)} apart, don't fit the signal")
    frames = sg.take(x, sg.arange(0, x.shape[1] - size + 1, number(step))[:, None] + sg.arange(size), axis=1)
    return _transform(frames if window is None else frames * window.reshape(size, 1), size, False, bool(onesided))


@operator("MelWeightMatrix", reads="bands length")
def mel_weight_matrix(
    bands: HostArray, length: HostArray, rate: Tensor, lowest: Tensor, highest: Tensor, *, output_datatype: int = 1
) -> Tensor:
    count, size = number(bands), number(length)
    low, high = (sg.log1p(widened(hertz).reshape(()) / 700) for hertz in (lowest, highest))
    hertz = 700 * sg.expm1(sg.arange(count + 2) * ((high - low) / (count + 2)) + low)
    edges, bins = sg.floor((size + 1) * hertz / rate.reshape(())), sg.arange(size // 2 + 1)[:, None]
    start, centre, end = edges[:-2], edges[1:-1], edges[2:]
    slope = sg.where(
        bins < centre, (bins - start) / sg.maximum(centre - start, 1), (end - bins) / sg.maximum(end - centre, 1)
    )
    return sg.where(bins == centre, 1, sg.maximum(slope, 0)).astype(dtype_of(output_datatype))
