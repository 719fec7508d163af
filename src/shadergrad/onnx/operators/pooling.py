"""Pooling in 1 to 3 dimensions."""

import math
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core import dtypes
from shadergrad.core.dtypes import HostArray
from shadergrad.core.sizes import greatest
from shadergrad.nn.pooling import positions_of_maxima, window_cells
from shadergrad.onnx.operators.windows import Windows, padded_windows, windows_of
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import ints
from shadergrad.primitives.elementwise import widened


def _pool(kind: str, x: Tensor, windows: Windows, ceil_mode: int, **options: Any) -> Tensor:
    function = getattr(sg.nn, f"{kind}_pool{x.ndim - 2}d")
    return sg.asarray(function(x, windows.taps, ceil_mode=bool(ceil_mode), **windows.arguments, **options))


def _flat_positions(x: Tensor, maxima: Tensor, windows: Windows, column_major: bool) -> Tensor:
    """The flat position in `x` of the first element of each window that equals its maximum."""
    rank, area, befores = x.ndim - 2, math.prod(windows.size), [before for before, _ in windows.pads]
    cells = map(window_cells, maxima.shape[2:], windows.taps, windows.strides, befores, windows.dilations)
    found = positions_of_maxima(x, maxima, list(cells))
    if column_major:
        found = sg.take(sg.arange(area).reshape(windows.size[::-1]).T, found)
    images = sg.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *(1,) * rank)
    return (images * area + found).astype(dtypes.int64)


@operator("MaxPool")
def max_pool(
    x: Tensor, *, outputs: int, ceil_mode: int = 0, storage_order: int = 0, **attributes: Any
) -> tuple[Tensor, ...]:
    windows = padded_windows(x, **attributes)
    maxima = _pool("max", x, windows, ceil_mode)
    return (maxima,) if outputs < 2 else (maxima, _flat_positions(x, maxima, windows, bool(storage_order)))


@operator("AveragePool")
def average_pool(x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **attributes: Any) -> Tensor:
    return _pool("avg", x, padded_windows(x, **attributes), ceil_mode, count_include_pad=bool(count_include_pad))


@operator("LpPool")
def lp_pool(x: Tensor, *, p: int = 2, ceil_mode: int = 0, **attributes: Any) -> Tensor:
    windows = padded_windows(x, **attributes)
    # With the overhang as padding, each mean is over all of the window's taps.
    axes = zip(windows.counts(bool(ceil_mode)), windows.strides, windows.spans, windows.size, windows.pads, strict=True)
    pads = [
        (before, greatest(0, (count - 1) * stride + span - size - before))
        for count, stride, span, size, (before, _) in axes
    ]

    def norms(sizes: Tensor) -> Tensor:
        return (_pool("avg", sizes**p, windows._replace(pads=pads), False) * math.prod(windows.taps)) ** (1 / p)

    sizes = abs(widened(x))
    if not x.size:
        return norms(sizes).astype(x.dtype)
    # Where powers overflow or vanish, they are taken in units of the channel's largest value.
    largest = sg.max(sg.where(sg.isfinite(sizes), sizes, 0), axis=range(2, x.ndim), keepdims=True)
    plain, unit = norms(sizes), sg.where(largest > 0, largest, 1)
    is_spoilt = sg.isinf(plain) | ((plain**p < 1e-30) & (unit < 1))
    return sg.where(is_spoilt, norms(sizes / unit) * unit, plain).astype(x.dtype)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return sg.mean(x, axis=range(2, x.ndim), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return sg.max(x, axis=range(2, x.ndim), keepdims=True)


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return sg.linalg.vector_norm(x, axis=range(2, x.ndim), keepdims=True, ord=p)


@operator("MaxUnpool", reads="output_shape")
def max_unpool(x: Tensor, indices: Tensor, output_shape: HostArray | None = None, **attributes: Any) -> Tensor:
    windows = windows_of(x.shape[2:], **attributes)
    axes = zip(windows.size, windows.strides, windows.taps, windows.pads, strict=True)
    inferred = [*x.shape[:2], *((size - 1) * stride + taps - sum(pair) for size, stride, taps, pair in axes)]
    shape = inferred if output_shape is None else ints(output_shape)
    return sg.scatter(sg.zeros(math.prod(shape), dtype=x.dtype), indices, x).reshape(shape)
