"""1-D and 3-D convolutions. A signal is an image of one row, and a transposed filter's depth taps become channels."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.nn.convolution import check_bias, check_filter, convolve, summable
from shadergrad.nn.geometry import Ints, Padding, sliding, spatial_size, transposed, window_of
from shadergrad.ops.creation import zeros
from shadergrad.ops.manipulation import expand_dims, squeeze
from shadergrad.ops.transfer import as_tensor, as_tensors
from shadergrad.primitives.autocast import rounding_for
from shadergrad.primitives.convolution import BACKPROP_INPUT, CONV
from shadergrad.primitives.movement import PAD, Pad
from shadergrad.primitives.volumes import CONV3D, TO_NCDHW, TO_NDHWC, Volume, as_images
from shadergrad.primitives.windows import Axis

_SWAP_CHANNELS_AND_DEPTH = (0, 2, 1, 3, 4)


def _operands(operation: str, x: Any, w: Any, rank: int, groups: int, reads_axis: int) -> tuple[Tensor, Tensor]:
    x, w = as_tensors(x, w)
    spatial_size(operation, x, rank)
    check_filter(operation, x, w, x.shape[1], groups, reads_axis)
    return x, w


def _depth_as_channels(w: Tensor) -> Tensor:
    return w.reshape(w.shape[0], w.shape[1] * w.shape[2], *w.shape[3:])


def conv1d(
    x: Any, w: Any, bias: Any = None, *, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1
) -> Tensor:
    """`conv2d` for `x` of shape (batch, channels, length).

    >>> sg.nn.conv1d([[[1.0, 2.0, 4.0]]], [[[-1.0, 1.0]]]).tolist()
    [[[1.0, 2.0]]]
    """
    x, w = _operands("conv1d", x, w, 1, groups, 1)
    window = window_of(sliding("conv1d", x.shape[2:], w.shape[2:], stride, padding, dilation), groups=int(groups))
    return squeeze(convolve("conv1d", CONV, window, expand_dims(x, 2), expand_dims(w, 2), bias), 2)


def conv_transpose1d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """`conv_transpose2d` for `x` of shape (batch, channels, length).

    >>> sg.nn.conv_transpose1d([[[1.0, 2.0]]], [[[1.0, 10.0]]], stride=2).tolist()
    [[[1.0, 10.0, 2.0, 20.0]]]
    """
    operation = "conv_transpose1d"
    x, w = _operands(operation, x, w, 1, groups, 0)
    axes = transposed(operation, x.shape[2:], w.shape[2:], stride, padding, output_padding, dilation)
    window = window_of(axes, groups=int(groups))
    return squeeze(convolve(operation, BACKPROP_INPUT, window, expand_dims(x, 2), expand_dims(w, 2), bias), 2)


def conv3d(
    x: Any, w: Any, bias: Any = None, *, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1
) -> Tensor:
    """`conv2d` for `x` of shape (batch, channels, depth, height, width).

    >>> sg.nn.conv3d(sg.ones((1, 2, 4, 8, 8)), sg.ones((5, 2, 3, 3, 3))).shape
    (1, 5, 2, 6, 6)
    """
    x, w = _operands("conv3d", x, w, 3, groups, 1)
    depth, *plane = sliding("conv3d", x.shape[2:], w.shape[2:], stride, padding, dilation)
    volume = Volume(depth, window_of(plane, "NHWC", int(groups)))
    x, w, *shift = summable(x, w, bias)
    check_bias("conv3d", shift, w.shape[0])
    x = x.transpose(TO_NDHWC)
    if not x.size or not w.size:
        y = zeros(CONV3D.rule(volume, x._value.spec, w._value.spec).shape, dtype=x.dtype, device=x.device)
    else:
        y = as_images(volume, x, w) if rounding_for(x.dtype) else apply(CONV3D, volume, x, w)
    return sum(shift, y).transpose(TO_NCDHW)


def _overlap_add(parts: Tensor, depth: Axis) -> Tensor:
    """Sum (batch, position, channel, tap, height, width) into the depths that each position sees through each tap."""
    batch, _, channels, _, *size = parts.shape
    shape = (batch, depth.before + depth.input_size + max(depth.after, 0), channels, *size)
    zero = bytes(parts.dtype.itemsize)
    first, *others = (
        apply(
            PAD, Pad((0, tap * depth.dilation, 0, 0, 0), (1, depth.stride, 1, 1, 1), shape, zero), parts[:, :, :, tap]
        )
        for tap in range(depth.taps)
    )
    return sum(others, first)[:, depth.before : depth.before + depth.input_size]


def conv_transpose3d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """`conv_transpose2d` for `x` of shape (batch, channels, depth, height, width).

    >>> sg.nn.conv_transpose3d(sg.ones((1, 4, 2, 3, 3)), sg.ones((4, 1, 2, 2, 2)), stride=2).shape
    (1, 1, 4, 6, 6)
    """
    operation = "conv_transpose3d"
    x, w = _operands(operation, x, w, 3, groups, 0)
    depth, *plane = transposed(operation, x.shape[2:], w.shape[2:], stride, padding, output_padding, dilation)
    (batch, channels, positions, *size), filters = x.shape, w.shape[1] * groups
    if bias is not None and (bias := as_tensor(bias, x)).shape != (filters,):
        raise ValueError(f"{operation}: a bias of shape {bias.shape} doesn't match {filters} output channels")
    images = x.transpose(_SWAP_CHANNELS_AND_DEPTH).reshape(batch * positions, channels, *size)
    parts = convolve(operation, BACKPROP_INPUT, window_of(plane, groups=int(groups)), images, _depth_as_channels(w))
    y = _overlap_add(parts.reshape(batch, positions, filters, depth.taps, *parts.shape[2:]), depth)
    y = y.transpose(_SWAP_CHANNELS_AND_DEPTH)
    return y if bias is None else y + bias.reshape(filters, 1, 1, 1)
