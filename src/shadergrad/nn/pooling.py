"""2-D pooling."""

from typing import Any

import numpy as np

from shadergrad.core import dtypes
from shadergrad.core.engine import apply
from shadergrad.core.tensor import Tensor
from shadergrad.nn.geometry import Ints, Padding, image_shape, per_axis, sliding
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, asarray
from shadergrad.primitives.pooling import POOL, Pool
from shadergrad.primitives.windows import Pair, Window, in_layout


def _window(
    operation: str, x: Tensor, kernel_size: Ints, stride: Ints | None, padding: Padding, dilation: Ints,
    ceil_mode: bool, layout: Any,
) -> tuple[Window, list[Pair]]:  # fmt: skip
    size: Any = image_shape(operation, x, layout)[2:]
    taps = per_axis(operation, "kernel_size", kernel_size)
    if min(size) < 1 or x.dtype.kind == "c":
        raise ValueError(f"{operation}: can't pool {x._value.spec}")
    strides = per_axis(operation, "stride", taps if stride is None else stride)
    if ceil_mode and not isinstance(padding, str):
        _, _, pads, dilations = sliding(operation, size, (1, 1), strides, padding, dilation)
        overhang = [(before, after + s - 1) for (before, after), s in zip(pads, strides, strict=True)]
        output = sliding(operation, size, taps, strides, overhang, dilation)[0]
        # A last window that would start in the padding is dropped.
        axes = zip(output, strides, size, pads, strict=True)
        output = tuple(o - ((o - 1) * s >= n + before) for o, s, n, (before, _) in axes)
    else:
        output, _, pads, dilations = sliding(operation, size, taps, strides, padding, dilation)
    return Window(size, output, taps, strides, (pads[0][0], pads[1][0]), dilations, layout), pads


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
    """The maximum of each window. The stride defaults to the window's size."""
    x = as_tensor(x)
    window, _ = _window("max_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode, layout)
    return apply(POOL, Pool("max_pool2d", window), x)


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
    x = as_tensor(x)
    x = cast(x, dtypes.inexact(x.dtype))
    window, pads = _window("avg_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode, layout)
    result = apply(POOL, Pool("avg_pool2d", window), x)
    counts = []
    for axis, (before, after) in enumerate(pads):
        starts = np.arange(window.output_size[axis]) * window.stride[axis] - before
        seen = starts[:, None] + np.arange(window.filter_size[axis]) * window.dilation[axis]
        low, high = (-before, after) if count_include_pad else (0, 0)
        counts.append(((seen >= low) & (seen < window.input_size[axis] + high)).sum(1))
    counted = np.outer(*counts)
    if (counted == window.taps).all():
        return result
    correction = (window.taps / np.maximum(counted, 1)).reshape(in_layout(window.layout, 1, 1, *window.output_size))
    return result * asarray(correction, dtype=x.dtype, device=x.device)
