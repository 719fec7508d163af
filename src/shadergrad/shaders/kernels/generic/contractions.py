"""Matrix products, convolutions, pools and resampling: each output combines a run of terms."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shadergrad.core.dtypes import encode, lowest
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import Shape, around_axis, ceil_div, spec_of
from shadergrad.primitives.convolution import BACKPROP_FILTER, BACKPROP_INPUT, CONV
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.pooling import POOL
from shadergrad.primitives.reductions import REDUCE, Reduce
from shadergrad.primitives.resampling import RESAMPLE
from shadergrad.primitives.windows import Window, as_nchw
from shadergrad.shaders.dispatch import LOOP_LIMIT, TERM_WORK, dispatch, finish_with, gpu_kernel
from shadergrad.shaders.types import constant_uniforms, in_registers

_HERE = Path(__file__).parent


def contract(
    call: Call, template: str, inputs: Mapping[str, Tensor], sizes: Mapping[str, int], terms: int,
    combine: Any = "add", **parameters: Any,
) -> Tensor:  # fmt: skip
    parts = ceil_div(terms, LOOP_LIMIT)
    output = None if parts == 1 else spec_of((parts, call.output.size), in_registers(call.output.dtype))
    sizes = {**sizes, "terms": terms, "part_terms": ceil_div(terms, parts), "outputs": call.output.size}
    parameters["multiply_adds"] = TERM_WORK * terms * call.output.size
    result = dispatch(call, _HERE / template, inputs, sizes, output=output, SPLIT=parts > 1, **parameters)
    return result if parts == 1 else finish_with(call, REDUCE, Reduce(combine, (0,)), result)


def window_sizes(window: Window, channels: int, filters: int) -> dict[str, int]:
    """The uniforms of every convolution and pool. `channels` belong to the input image, `filters` to the output."""
    sizes = {"channels": channels, "filters": filters}
    sizes |= {"group_channels": channels // window.groups, "group_filters": filters // window.groups}
    for name, pair in zip(("in", "out", "taps", "stride", "pad", "dilation"), window[:6], strict=True):
        sizes[f"{name}_y"], sizes[f"{name}_x"] = pair
    return sizes


def filter_sizes(window: Window, filter_shape: Shape) -> dict[str, int]:
    return window_sizes(window, filter_shape[1] * window.groups, filter_shape[0])


@gpu_kernel(MATMUL)
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    (_, rows, depth), columns = a.shape, b.shape[2]
    sizes = {"rows": rows, "columns": columns}
    sizes |= {"a_stride": rows * depth * (a.shape[0] > 1), "b_stride": depth * columns * (b.shape[0] > 1)}
    return contract(call, "matmul.wgsl", {"a": a, "b": b}, sizes, depth)


@gpu_kernel(CONV)
def conv(call: Call, x: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    sizes, terms = filter_sizes(window, w.shape), window.taps * w.shape[1]
    return contract(call, "conv2d.wgsl", {"x": x, "w": w}, sizes, terms, LAYOUT=window.layout)


@gpu_kernel(BACKPROP_INPUT)
def backprop_input(call: Call, dy: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    sizes, terms = filter_sizes(window, w.shape), window.taps * w.shape[0] // window.groups
    by_tap = w.transpose(2, 3, 0, 1)  # neighbouring channels read neighbouring weights
    return contract(call, "conv2d_backprop_input.wgsl", {"dy": dy, "w": by_tap}, sizes, terms, LAYOUT=window.layout)


@gpu_kernel(BACKPROP_FILTER)
def backprop_filter(call: Call, x: Tensor, dy: Tensor) -> Tensor:
    window: Window = call.attrs
    sizes, terms = filter_sizes(window, call.output.shape), dy.size // call.output.shape[0]
    return contract(call, "conv2d_backprop_filter.wgsl", {"x": x, "dy": dy}, sizes, terms, LAYOUT=window.layout)


def pool_sizes(call: Call) -> dict[str, int]:
    (name, window), (x,) = call.attrs, call.inputs
    channels = as_nchw(x.shape, window.layout)[1]
    start = encode(lowest(x.dtype) if name == "max_pool2d" else 0, x.dtype)
    return window_sizes(window, channels, channels) | constant_uniforms("start", start, x.dtype)


@gpu_kernel(POOL)
def pool(call: Call, x: Tensor) -> Tensor:
    name, window = call.attrs
    combine = "maximum" if name == "max_pool2d" else "add"
    parameters = {"name": name, "LAYOUT": window.layout, "COMBINE": combine}
    return contract(call, "pool2d.wgsl", {"x": x}, pool_sizes(call), window.taps, combine, **parameters)


@gpu_kernel(RESAMPLE)
def resample(call: Call, x: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    _, length, inner = around_axis(x.shape, call.attrs)
    sizes = {"length": length, "inner": inner, "picks": indices.shape[0]}
    return contract(call, "resample.wgsl", {"x": x, "indices": indices, "weights": weights}, sizes, indices.shape[1])
