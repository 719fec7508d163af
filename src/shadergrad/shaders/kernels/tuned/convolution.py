"""Convolution and its backprops as tiled products, in NHWC."""

import math
from collections.abc import Callable

from shadergrad.core.dtypes import is_half
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call, count_named_kernels
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.convolution import BACKPROP_FILTER, BACKPROP_INPUT, CONV
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.movement import TRANSPOSE
from shadergrad.primitives.volumes import CONV3D
from shadergrad.primitives.windows import TO_NCHW, TO_NHWC, Window
from shadergrad.shaders.dispatch import finish_with, form_in, gpu_kernel
from shadergrad.shaders.family import PACKED_BACKPROP
from shadergrad.shaders.kernels.generic.contractions import filter_sizes
from shadergrad.shaders.kernels.tuned import gemm

_MAX_STRIDE = 64  # finding a phase's first live tap loops over the stride


def _through_nhwc(call: Call, primitive: Primitive, image: Tensor, w: Tensor) -> Tensor:
    """For one NCHW convolution on its own. Two copies cost little beside its arithmetic; `jit` avoids even those."""
    result = apply(form_in(call, primitive), call.attrs._replace(layout="NHWC"), image.transpose(TO_NHWC), w)
    return finish_with(call, TRANSPOSE, TO_NCHW, result)


def _mix_channels(call: Call, image: Tensor, matrix: Tensor) -> Tensor:
    """A pointwise convolution by a (new channels, channels) matrix."""
    if call.attrs.layout == "NCHW":
        return finish_with(call, MATMUL, None, matrix[None], image.reshape(*image.shape[:2], -1))
    return finish_with(call, MATMUL, None, image.reshape(1, -1, image.shape[3]), matrix.mT[None])


def _condition(product_of: Callable[[Call], gemm.Product], filter_at: int | None) -> Callable[[Call], bool]:
    def holds(call: Call) -> bool:
        filters = call.output if filter_at is None else call.inputs[filter_at]
        is_depthwise = call.attrs.groups > 1 and filters.shape[1] == 1
        return gemm.suits(call) and not is_depthwise and gemm.has_room(call, product_of(call))

    return holds


def conv_product(call: Call) -> gemm.Product:
    window: Window = call.attrs
    filters, channels = call.inputs[1].shape[:2]
    return gemm.Product(
        window.groups, call.output.size // filters, filters // window.groups, window.taps * channels, True
    )


@gpu_kernel(CONV, _condition(conv_product, 1), priority=10)
def conv(call: Call, x: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    if window.is_pointwise:
        return _mix_channels(call, x, w.reshape(w.shape[:2]))
    if window.layout == "NCHW":
        return _through_nhwc(call, CONV, x, w)
    by_term = w.reshape(window.groups, -1, w.shape[1], window.taps).transpose(0, 3, 2, 1)
    inputs = {"image": x, "b": gemm.padded_to_quads(by_term, -1)}
    sizes = filter_sizes(window, w.shape)
    return gemm.multiply(call, "conv2d_tiled.wgsl", conv_product(call), inputs, sizes, WHOLE_QUADS=w.shape[1] % 4 == 0)


def _volume_product(call: Call) -> gemm.Product:
    groups, (filters, *terms) = call.attrs.window.groups, call.inputs[1].shape
    return gemm.Product(groups, call.output.size // filters, filters // groups, math.prod(terms), True)


def _suits_volume(call: Call) -> bool:
    """The rest does better as images: halves may get matrix hardware, and a depthwise filter has its own kernel."""
    is_depthwise = call.attrs.window.groups > 1 and call.inputs[1].shape[1] == 1
    if is_depthwise or is_half(call.output.dtype) or count_named_kernels(CONV, call.target):
        return False
    return gemm.suits(call) and gemm.has_room(call, _volume_product(call))


@gpu_kernel(CONV3D, _suits_volume, priority=10)
def conv3d(call: Call, x: Tensor, w: Tensor) -> Tensor:
    depth, window = call.attrs
    by_term = w.reshape(window.groups, -1, w.shape[1], depth.taps * window.taps).transpose(0, 3, 2, 1)
    sizes = filter_sizes(window, w.shape) | {"in_z": depth.input_size, "out_z": depth.output_size}
    sizes |= {"stride_z": depth.stride, "pad_z": depth.before, "dilation_z": depth.dilation}
    return gemm.multiply(
        call, "conv2d_tiled.wgsl", _volume_product(call), {"image": x, "b": gemm.padded_to_quads(by_term, -1)}, sizes,
        name="conv3d_tiled", WHOLE_QUADS=w.shape[1] % 4 == 0, IS_VOLUME=True,
    )  # fmt: skip


def live_tap_sizes(window: Window) -> dict[str, int]:
    """The uniforms that live_taps.wgsl speaks of, and the size of one phase of the input."""
    sizes: dict[str, int] = {}
    for axis, size, stride, dilation in zip("yx", window.input_size, window.stride, window.dilation, strict=True):
        common = math.gcd(stride, dilation)
        sizes |= {f"period_{axis}": stride // common, f"step_{axis}": dilation // common}
        sizes[f"phase_{axis}"] = ceil_div(size, stride)
    return sizes


def has_small_stride(call: Call) -> bool:
    return bool(max(call.attrs.stride) <= _MAX_STRIDE)


def backprop_input_product(call: Call) -> gemm.Product:
    window: Window = call.attrs
    live = live_tap_sizes(window)
    filters, channels, height, width = call.inputs[1].shape
    taps = ceil_div(height, live["period_y"]) * ceil_div(width, live["period_x"])
    pixels = call.output.shape[0] * live["phase_y"] * live["phase_x"]
    return gemm.Product(window.groups * math.prod(window.stride), pixels, channels, taps * filters // window.groups)


_backprop_input_suits = _condition(backprop_input_product, 1)


def _is_tiled(call: Call) -> bool:
    return PACKED_BACKPROP not in call.target.limits.features and has_small_stride(call) and _backprop_input_suits(call)


@gpu_kernel(BACKPROP_INPUT, _is_tiled, priority=10)
def backprop_input(call: Call, dy: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    if window.is_pointwise:
        return _mix_channels(call, dy, w.reshape(w.shape[:2]).mT)
    if window.layout == "NCHW":
        return _through_nhwc(call, BACKPROP_INPUT, dy, w)
    inputs = {"image": dy, "b": gemm.padded_to_quads(w.transpose(2, 3, 0, 1), -1)}
    sizes = {**filter_sizes(window, w.shape), **live_tap_sizes(window), "groups": window.groups}
    product, whole_quads = backprop_input_product(call), sizes["group_filters"] % 4 == 0
    return gemm.multiply(call, "conv2d_backprop_input_tiled.wgsl", product, inputs, sizes, WHOLE_QUADS=whole_quads)


def backprop_filter_product(call: Call) -> gemm.Product:
    window: Window = call.attrs
    filters, channels = call.output.shape[:2]
    return gemm.Product(window.groups, filters // window.groups, window.taps * channels, call.inputs[1].size // filters)


def backprop_filter_factors(window: Window, x: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """The image in NHWC, and `dy` with its filters first."""
    if window.layout == "NCHW":
        return x.transpose(TO_NHWC), dy.transpose(1, 0, 2, 3)
    return x, dy.transpose(3, 0, 1, 2)


@gpu_kernel(BACKPROP_FILTER, _condition(backprop_filter_product, None), priority=10)
def backprop_filter(call: Call, x: Tensor, dy: Tensor) -> Tensor:
    window: Window = call.attrs
    product, (filters, channels, _, _) = backprop_filter_product(call), call.output.shape
    as_it_lies = window.layout == "NHWC" and gemm.reads_transposed(call, product)
    x, a = (x, dy) if as_it_lies else backprop_filter_factors(window, x, dy)
    sizes = filter_sizes(window, call.output.shape) | {"a_row_stride": filters if as_it_lies else product.depth}
    by_tap = gemm.multiply(
        call._replace(epilogue=None), "conv2d_backprop_filter_tiled.wgsl", product, {"a": a, "image": x}, sizes,
        A_TRANSPOSED=as_it_lies, WHOLE_ROWS=as_it_lies or product.depth % 4 == 0, WHOLE_QUADS=channels % 4 == 0,
    )  # fmt: skip
    return finish_with(call, TRANSPOSE, (0, 2, 1), by_tap.reshape(filters, window.taps, channels))
