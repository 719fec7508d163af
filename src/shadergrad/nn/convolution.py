"""2-D convolutions. Arguments mean what they mean in `torch.nn.functional`."""

from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import as_shape
from shadergrad.nn.arguments import as_integer
from shadergrad.nn.geometry import Ints, Padding, forward_window, image_shape, transposed, window_of
from shadergrad.ops.creation import zeros
from shadergrad.ops.data_types import promoted
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensors
from shadergrad.primitives.autocast import apply_product, rounding_for
from shadergrad.primitives.convolution import BACKPROP_INPUT, CONV, WITH_BIAS
from shadergrad.primitives.windows import Window, as_nchw, in_layout


def check_filter(operation: str, x: Tensor, w: Tensor, channels: int, groups: int, reads_axis: int) -> None:
    """`reads_axis` is the filter axis that meets the channels of `x`."""
    if w.ndim != x.ndim or as_integer(operation, "groups", groups) < 1:
        raise ValueError(f"{operation}: expected a {x.ndim}-D filter and groups >= 1, got shape {w.shape} and {groups}")
    if w.shape[0] % groups or channels != w.shape[reads_axis] * (groups if reads_axis else 1):
        raise ValueError(f"{operation}: input {x.shape} and filter {w.shape} don't match in {groups} group(s)")


def summable(*operands: Tensor | None) -> list[Tensor]:
    """Those that are given, in one type in which products can be added up."""
    tensors = promoted(*(x for x in operands if x is not None))
    return [cast(tensor, dtypes.accumulator(tensor.dtype)) for tensor in tensors]


def check_bias(operation: str, bias: list[Tensor], channels: int) -> None:
    if bias and bias[0].shape != (channels,):
        raise ValueError(f"{operation}: a bias of shape {bias[0].shape} doesn't match {channels} output channels")


def convolve(operation: str, primitive: Primitive, window: Window, *operands: Tensor | None) -> Tensor:
    x, w, *bias = summable(*operands)
    shape = primitive.rule(window, x._value.spec, w._value.spec).shape
    channels = as_nchw(shape, window.layout)[1]
    check_bias(operation, bias, channels)
    if not x.size or not w.size:
        y = zeros(shape, dtype=x.dtype, device=x.device)
    elif bias and not rounding_for(x.dtype):
        return apply(WITH_BIAS, (primitive, window), x, w, *bias)
    else:
        y = apply_product(primitive, window, x, w)
    return y + bias[0].reshape(in_layout(window.layout, 1, channels, 1, 1)) if bias else y


def conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    layout: str = "NCHW",
) -> Tensor:
    """Cross-correlate `x` with filters `w` of shape (out channels, in channels / groups, height, width).

    >>> sg.nn.conv2d(sg.ones((1, 3, 32, 32)), sg.ones((8, 3, 3, 3)), stride=2, padding=1).shape
    (1, 8, 16, 16)
    """
    x, w = as_tensors(x, w)
    shape = image_shape("conv2d", x, layout)
    check_filter("conv2d", x, w, shape[1], groups, 1)
    window = forward_window("conv2d", shape[2:], w.shape[2:], stride, padding, dilation, layout, int(groups))
    return convolve("conv2d", CONV, window, x, w, bias)


def depthwise_conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    layout: str = "NCHW",
) -> Tensor:
    """`conv2d` with a group for each input channel: `w` is (channels * multiplier, 1, height, width).

    >>> sg.nn.depthwise_conv2d(sg.ones((1, 8, 16, 16)), sg.ones((8, 1, 3, 3)), padding=1).shape
    (1, 8, 16, 16)
    """
    operation = "depthwise_conv2d"
    x, w = as_tensors(x, w)
    _, channels, *size = image_shape(operation, x, layout)
    check_filter(operation, x, w, channels, channels, 1)
    window = forward_window(operation, size, w.shape[2:], stride, padding, dilation, layout, channels)
    return convolve(operation, CONV, window, x, w, bias)


def conv_transpose2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    layout: str = "NCHW",
) -> Tensor:
    """Transposed convolution with filters `w` of shape (in channels, out channels / groups, height, width).

    >>> sg.nn.conv_transpose2d(sg.ones((1, 8, 4, 4)), sg.ones((8, 3, 4, 4)), stride=2, padding=1).shape
    (1, 3, 8, 8)
    """
    operation = "conv_transpose2d"
    x, w = as_tensors(x, w)
    shape = image_shape(operation, x, layout)
    check_filter(operation, x, w, shape[1], groups, 0)
    axes = transposed(operation, shape[2:], w.shape[2:], stride, padding, output_padding, dilation)
    return convolve(operation, BACKPROP_INPUT, window_of(axes, layout, int(groups)), x, w, bias)


def conv2d_backprop_input(
    dy: Any,
    w: Any,
    input_shape: Any,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    layout: str = "NCHW",
) -> Tensor:
    """The gradient of `conv2d` for an input of `input_shape`, given the gradient `dy` of its output.

    >>> sg.nn.conv2d_backprop_input(sg.ones((1, 1, 1, 2)), sg.ones((1, 1, 1, 2)), (1, 1, 1, 3)).tolist()
    [[[[1.0, 2.0, 1.0]]]]
    """
    operation = "conv2d_backprop_input"
    dy, w = as_tensors(dy, w)
    input_shape = as_shape(operation, input_shape)
    dy_shape, shape = image_shape(operation, dy, layout), image_shape(operation, input_shape, layout)
    check_filter(operation, dy, w, dy_shape[1], groups, 0)
    window = forward_window(operation, shape[2:], w.shape[2:], stride, padding, dilation, layout, int(groups))
    if shape[:2] != (dy_shape[0], w.shape[1] * groups) or window.output_size != dy_shape[2:]:
        raise ValueError(f"{operation}: conv2d of {input_shape} with filter {w.shape} doesn't give shape {dy.shape}")
    return convolve(operation, BACKPROP_INPUT, window, dy, w)
