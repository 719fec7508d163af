"""Convolutions and pools in NumPy: one matrix product or elementwise step for each filter tap."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray, lowest, working_dtype
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.convolution import BACKPROP_FILTER, BACKPROP_INPUT, CONV
from shadergrad.primitives.pooling import POOL
from shadergrad.primitives.windows import TO_NCHW, TO_NHWC, Window


def _axis_taps(window: Window, axis: int) -> Iterator[tuple[int, slice, slice]]:
    stride = window.stride[axis]
    for tap in range(window.filter_size[axis]):
        shift = tap * window.dilation[axis] - window.padding[axis]
        first = max(0, ceil_div(-shift, stride))
        stop = min(window.output_size[axis], ceil_div(window.input_size[axis] - shift, stride))
        if first < stop:
            yield tap, slice(first * stride + shift, (stop - 1) * stride + shift + 1, stride), slice(first, stop)


def live_taps(window: Window) -> Iterator[tuple[Any, Any, Any]]:
    """For each tap that sees the image, an index into the filter, into the input and into the output."""
    for rows, columns in itertools.product(_axis_taps(window, 0), _axis_taps(window, 1)):
        tap, inputs, outputs = zip(rows, columns, strict=True)
        yield (..., *tap), (..., *inputs, slice(None)), (..., *outputs, slice(None))


def by_group(image: HostArray, window: Window) -> HostArray:
    """(groups, batch, height, width, channels of the group)"""
    image = image.transpose(TO_NHWC) if window.layout == "NCHW" else image
    grouped = np.moveaxis(image.reshape(*image.shape[:3], window.groups, -1), 3, 0)
    return np.ascontiguousarray(grouped, working_dtype(image.dtype))


def from_groups(grouped: HostArray, call: Call, window: Window) -> HostArray:
    image = np.moveaxis(grouped, 0, 3).reshape(*grouped.shape[1:4], -1)
    return (image.transpose(TO_NCHW) if window.layout == "NCHW" else image).astype(call.output.dtype, copy=False)


def _mix_channels(pixels: HostArray, matrices: HostArray) -> Any:
    """Each group's pixels times its (channels, new channels) matrix."""
    if matrices.shape[1] == 1:
        return pixels * matrices[:, None, None]
    flat = pixels.reshape(len(pixels), -1, pixels.shape[-1]) @ np.ascontiguousarray(matrices)
    return flat.reshape(*pixels.shape[:-1], -1)


def _filters(w: HostArray, window: Window) -> HostArray:
    return w.reshape(window.groups, -1, *w.shape[1:]).astype(working_dtype(w.dtype), copy=False)


@cpu_kernel(CONV)
def conv(call: Call) -> HostFunction:
    window: Window = call.attrs

    def run(x: HostArray, w: HostArray) -> HostArray:
        x, w = by_group(x, window), _filters(w, window)
        y = np.zeros((*x.shape[:2], *window.output_size, w.shape[1]), x.dtype)
        for tap, inputs, outputs in live_taps(window):
            y[outputs] += _mix_channels(x[inputs], w[tap].mT)
        return from_groups(y, call, window)

    return run


@cpu_kernel(BACKPROP_INPUT)
def backprop_input(call: Call) -> HostFunction:
    window: Window = call.attrs

    def run(dy: HostArray, w: HostArray) -> HostArray:
        dy, w = by_group(dy, window), _filters(w, window)
        dx = np.zeros((*dy.shape[:2], *window.input_size, w.shape[2]), dy.dtype)
        for tap, inputs, outputs in live_taps(window):
            dx[inputs] += _mix_channels(dy[outputs], w[tap])
        return from_groups(dx, call, window)

    return run


@cpu_kernel(BACKPROP_FILTER)
def backprop_filter(call: Call) -> HostFunction:
    window: Window = call.attrs

    def rows(pixels: HostArray) -> HostArray:
        return pixels.reshape(window.groups, -1, pixels.shape[-1])

    def run(x: HostArray, dy: HostArray) -> HostArray:
        x, dy = by_group(x, window), by_group(dy, window)
        dw = np.zeros((window.groups, dy.shape[-1], x.shape[-1], *window.filter_size), x.dtype)
        for tap, inputs, outputs in live_taps(window):
            dw[tap] = rows(dy[outputs]).mT @ rows(x[inputs])
        return dw.reshape(call.output.shape).astype(call.output.dtype, copy=False)

    return run


@cpu_kernel(POOL)
def pool(call: Call) -> HostFunction:
    name, window = call.attrs
    combine: Callable[..., Any] = np.maximum if name == "max_pool2d" else np.add

    def run(x: HostArray) -> HostArray:
        x = by_group(x, window)
        start = lowest(x.dtype) if name == "max_pool2d" else 0
        y = np.full((*x.shape[:2], *window.output_size, x.shape[-1]), start, x.dtype)
        for _, inputs, outputs in live_taps(window):
            combine(y[outputs], x[inputs], out=y[outputs])
        return from_groups(y if name == "max_pool2d" else y / window.taps, call, window)

    return run
