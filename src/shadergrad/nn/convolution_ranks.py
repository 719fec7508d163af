"""1-D and 3-D convolutions, on the 2-D primitives: a signal is an image of one row, and depth taps become channels."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.nn.convolution import check_filter, convolve
from shadergrad.nn.geometry import Axis, Ints, Padding, sliding, spatial_size, transposed, window_of
from shadergrad.ops.manipulation import expand_dims, pad, squeeze, stack
from shadergrad.ops.transfer import as_tensor, as_tensors
from shadergrad.primitives.convolution import BACKPROP_INPUT, CONV
from shadergrad.primitives.movement import PAD, Pad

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
    """`conv2d` for `x` of shape (batch, channels, length)."""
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
    """`conv_transpose2d` for `x` of shape (batch, channels, length)."""
    operation = "conv_transpose1d"
    x, w = _operands(operation, x, w, 1, groups, 0)
    axes = transposed(operation, x.shape[2:], w.shape[2:], stride, padding, output_padding, dilation)
    window = window_of(axes, groups=int(groups))
    return squeeze(convolve(operation, BACKPROP_INPUT, window, expand_dims(x, 2), expand_dims(w, 2), bias), 2)


def conv3d(
    x: Any, w: Any, bias: Any = None, *, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1
) -> Tensor:
    """`conv2d` for `x` of shape (batch, channels, depth, height, width)."""
    x, w = _operands("conv3d", x, w, 3, groups, 1)
    depth, *plane = sliding("conv3d", x.shape[2:], w.shape[2:], stride, padding, dilation)
    batch, channels, _, *size = x.shape
    padded = pad(x.transpose(_SWAP_CHANNELS_AND_DEPTH), ((0, 0), (depth.before, depth.after), (0, 0), (0, 0), (0, 0)))
    seen = stack([padded[:, depth.seen(tap)] for tap in range(depth.taps)], axis=3)
    images = seen.reshape(batch * depth.output_size, channels * depth.taps, *size)
    y = convolve("conv3d", CONV, window_of(plane, groups=int(groups)), images, _depth_as_channels(w), bias)
    return y.reshape(batch, depth.output_size, *y.shape[1:]).transpose(_SWAP_CHANNELS_AND_DEPTH)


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
    """`conv_transpose2d` for `x` of shape (batch, channels, depth, height, width)."""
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
