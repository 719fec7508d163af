"""Pooling over one, two or three axes."""

from typing import Any

import numpy as np

from shadergrad.core import dtypes
from shadergrad.core.dtypes import HostArray, is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import derived
from shadergrad.core.spec import Shape
from shadergrad.nn.arguments import as_floats
from shadergrad.nn.geometry import Axis, Ints, Padding, image_shape, per_axis, sliding, spatial_size, window_of
from shadergrad.nn.resize import resample
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, table
from shadergrad.primitives.pooling import POOL, Pool
from shadergrad.primitives.windows import in_layout


def _counted(axis: Axis, counts_padding: bool) -> HostArray:
    """How many cells each window's mean is over."""
    starts = np.arange(axis.output_size) * axis.stride - axis.before
    low, high = (-axis.before, axis.input_size + axis.after) if counts_padding else (0, axis.input_size)
    first, stop = (np.clip(-((starts - edge) // axis.dilation), 0, axis.taps) for edge in (low, high))
    return np.asarray(stop - first)


def _all_are_whole(rows: Axis, columns: Axis, counts_padding: bool) -> bool:
    return all(_counted(axis, counts_padding).min() == axis.taps for axis in (rows, columns))


def _corrections(rows: Axis, columns: Axis, counts_padding: bool) -> HostArray:
    counts = np.outer(_counted(rows, counts_padding), _counted(columns, counts_padding))
    return np.asarray(rows.taps * columns.taps / np.maximum(counts, 1))


def _pool_images(x: Tensor, rows: Axis, columns: Axis, counts_padding: bool | None, layout: Any = "NCHW") -> Tensor:
    """The mean of each window, or the maximum if `counts_padding` is `None`."""
    window = window_of((rows, columns), layout)
    if counts_padding is None:
        return apply(POOL, Pool("max_pool2d", window), x)
    result = apply(POOL, Pool("avg_pool2d", window), x)
    if derived(_all_are_whole, rows, columns, counts_padding):
        return result
    shape, dtype = in_layout(layout, 1, 1, *window.output_size), dtypes.promote(x.dtype, dtypes.float32)
    corrections = table(_corrections, rows, columns, counts_padding, shape=shape, dtype=dtype, device=x.device)
    return cast(result * corrections, x.dtype)


def _size_to_pool(operation: str, x: Tensor, rank: int, layout: str) -> Shape:
    size = image_shape(operation, x, layout)[2:] if rank == 2 else spatial_size(operation, x, rank)
    if not all(size) or is_complex(x.dtype):
        raise ValueError(f"{operation}: can't pool {x._value.spec}")
    return size


def _pool(
    rank: int, x: Any, kernel_size: Ints, stride: Ints | None, padding: Padding, dilation: Ints, ceil_mode: bool,
    counts_padding: bool | None = None, layout: str = "NCHW",
) -> Tensor:  # fmt: skip
    operation = f"{'max' if counts_padding is None else 'avg'}_pool{rank}d"
    x = as_tensor(x) if counts_padding is None else as_floats(operation, x)
    size, taps = _size_to_pool(operation, x, rank, layout), per_axis(operation, "kernel_size", kernel_size, rank)
    axes = sliding(operation, size, taps, taps if stride is None else stride, padding, dilation, ceil_mode)
    if rank == 2:
        return _pool_images(x, axes[0], axes[1], counts_padding, layout)
    batch, channels = x.shape[:2]
    if rank == 1:
        y = _pool_images(x.reshape(batch, channels, 1, *size), Axis(), axes[0], counts_padding)
    else:
        # Planes first and then depth, so that the first of equal maxima still wins.
        planes = _pool_images(x.reshape(batch, channels * size[0], *size[1:]), axes[1], axes[2], counts_padding)
        area = planes.shape[2] * planes.shape[3]
        y = _pool_images(planes.reshape(batch, channels, size[0], area), axes[0], Axis(area, area), counts_padding)
    return y.reshape(batch, channels, *(axis.output_size for axis in axes))


def max_pool1d(
    x: Any,
    kernel_size: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """`max_pool2d` for `x` of shape (batch, channels, length)."""
    return _pool(1, x, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    x: Any,
    kernel_size: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """The maximum of each window. The stride defaults to the window's size, and the first maximum gets the gradient."""
    return _pool(2, x, kernel_size, stride, padding, dilation, ceil_mode, layout=layout)


def max_pool3d(
    x: Any,
    kernel_size: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """`max_pool2d` for `x` of shape (batch, channels, depth, height, width)."""
    return _pool(3, x, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool1d(
    x: Any,
    kernel_size: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` for `x` of shape (batch, channels, length)."""
    return _pool(1, x, kernel_size, stride, padding, dilation, ceil_mode, bool(count_include_pad))


def avg_pool2d(
    x: Any,
    kernel_size: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    layout: str = "NCHW",
) -> Tensor:
    """The mean of each window. Padding counts as zeros unless `count_include_pad` is false."""
    return _pool(2, x, kernel_size, stride, padding, dilation, ceil_mode, bool(count_include_pad), layout=layout)


def avg_pool3d(
    x: Any,
    kernel_size: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` for `x` of shape (batch, channels, depth, height, width)."""
    return _pool(3, x, kernel_size, stride, padding, dilation, ceil_mode, bool(count_include_pad))


def _adaptive_windows(length: int, count: int) -> tuple[HostArray, HostArray]:
    starts = np.arange(count)[:, None] * length // count
    stops = -(np.arange(1, count + 1)[:, None] * -length // count)
    cells = starts + np.arange((stops - starts).max())
    return np.minimum(cells, stops - 1), (cells < stops) / (stops - starts)


def adaptive_avg_pool2d(x: Any, output_size: Ints, *, layout: str = "NCHW") -> Tensor:
    """Means over windows chosen to give `output_size`. A size of 1 is global average pooling."""
    operation = "adaptive_avg_pool2d"
    y = as_floats(operation, x)
    size, new = _size_to_pool(operation, y, 2, layout), per_axis(operation, "output_size", output_size)
    first_axis = layout.index("H")
    if new == (1, 1):
        return y.mean((first_axis, first_axis + 1), keepdims=True)
    for axis, (length, count) in enumerate(zip(size, new, strict=True), first_axis):
        y = resample(y, axis, count, _adaptive_windows, length, count)
    return y
