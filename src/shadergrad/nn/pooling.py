"""Pooling over one, two or three axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shadergrad.core import dtypes
from shadergrad.core.dtypes import HostArray, is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import derived, is_same
from shadergrad.core.spec import Shape
from shadergrad.nn.arguments import as_floats
from shadergrad.nn.geometry import Ints, Padding, image_shape, per_axis, sliding, spatial_size, window_of
from shadergrad.nn.resize import resample
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, table
from shadergrad.primitives.pooling import POOL, Pool
from shadergrad.primitives.windows import Axis, in_layout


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
    """`max_pool2d` for `x` of shape (batch, channels, length).

    >>> sg.nn.max_pool1d([[[1.0, 3.0, 7.0, 5.0]]], 2).tolist()
    [[[3.0, 7.0]]]
    """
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
    """The maximum of each window. The stride defaults to the window's size, and the first maximum gets the gradient.

    >>> sg.nn.max_pool2d([[[[1.0, 6.0], [3.0, 2.0]]]], 2).tolist()
    [[[[6.0]]]]
    """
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
    """`max_pool2d` for `x` of shape (batch, channels, depth, height, width).

    >>> sg.nn.max_pool3d(sg.ones((1, 3, 4, 8, 8)), 2).shape
    (1, 3, 2, 4, 4)
    """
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
    """`avg_pool2d` for `x` of shape (batch, channels, length).

    >>> sg.nn.avg_pool1d([[[1.0, 3.0, 5.0, 7.0]]], 2).tolist()
    [[[2.0, 6.0]]]
    """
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
    """The mean of each window. Padding counts as zeros unless `count_include_pad` is false.

    >>> sg.nn.avg_pool2d([[[[1.0, 2.0], [3.0, 6.0]]]], 2).tolist()
    [[[[3.0]]]]
    """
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
    """`avg_pool2d` for `x` of shape (batch, channels, depth, height, width).

    >>> sg.nn.avg_pool3d(sg.ones((1, 3, 4, 8, 8)), 2).shape
    (1, 3, 2, 4, 4)
    """
    return _pool(3, x, kernel_size, stride, padding, dilation, ceil_mode, bool(count_include_pad))


def adaptive_windows(length: int, count: int) -> tuple[HostArray, HostArray]:
    starts = np.arange(count)[:, None] * length // count
    stops = -(np.arange(1, count + 1)[:, None] * -length // count)
    cells = starts + np.arange((stops - starts).max())
    return np.minimum(cells, stops - 1), (cells < stops) / (stops - starts)


def adaptive_avg_pool2d(x: Any, output_size: Ints, *, layout: str = "NCHW") -> Tensor:
    """Means over windows chosen to give `output_size`. A size of 1 is global average pooling.

    >>> sg.nn.adaptive_avg_pool2d(sg.ones((1, 3, 7, 9)), 1).shape
    (1, 3, 1, 1)
    """
    operation = "adaptive_avg_pool2d"
    y = as_floats(operation, x)
    _size_to_pool(operation, y, 2, layout)
    return adaptive_means(y, per_axis(operation, "output_size", output_size), layout.index("H"))


def adaptive_means(x: Tensor, sizes: Shape, first_axis: int) -> Tensor:
    """Adaptive average pooling over as many axes as there are `sizes`."""
    if all(count == 1 for count in sizes):
        return x.mean(tuple(range(first_axis, first_axis + len(sizes))), keepdims=True)
    for axis, count in enumerate(sizes, first_axis):
        if not is_same(count, x.shape[axis]):
            x = resample(x, axis, count, adaptive_windows, x.shape[axis], count)
    return x


def window_cells(count: int, taps: int, stride: int, before: int, dilation: int) -> Tensor:
    """Along one axis, the coordinates that each of `count` windows sees. Some may lie in the padding."""
    return xp.arange(count)[:, None] * stride + xp.arange(taps) * dilation - before


def positions_of_maxima(x: Tensor, maxima: Tensor, cells: Sequence[Tensor]) -> Tensor:
    """Where in its flattened image each window first has its maximum. `cells` are for the last axes of `x`."""
    rank, places, inside = len(cells), xp.zeros((), dtype=dtypes.int32), xp.ones((), dtype=dtypes.bool_)
    for axis, (size, seen) in enumerate(zip(x.shape[-rank:], cells, strict=True)):
        # The axes are all the windows, then all the taps.
        coordinate = seen.reshape(seen.shape[0], *(1,) * (rank - 1), seen.shape[1], *(1,) * (rank - axis - 1))
        places = places * size + xp.clip(coordinate, 0, size - 1)
        inside = inside & (coordinate >= 0) & (coordinate < size)
    area, taps = math.prod(x.shape[-rank:]), math.prod(places.shape[rank:])
    places, inside = (item.reshape(*maxima.shape[-rank:], taps) for item in (places, inside))
    values = xp.take(x.reshape(*x.shape[:-rank], area), places, axis=-1)
    return xp.min(xp.where(inside & ((values == maxima[..., None]) | xp.isnan(values)), places, area - 1), axis=-1)
