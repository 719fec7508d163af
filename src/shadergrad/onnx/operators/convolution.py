"""Convolutions in 1 to 3 dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import HostArray
from shadergrad.onnx.operators.shapes import pad
from shadergrad.onnx.operators.windows import halves, padded_windows, spatial_size, windows_of
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import ints


def _filter_size(w: Tensor, declared: Sequence[int]) -> tuple[int, ...]:
    if declared and tuple(declared) != w.shape[2:]:
        raise ValueError(f"kernel_shape {list(declared)} is not the filter's")
    return w.shape[2:]


@operator("Conv")
def conv(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int = 1, kernel_shape: Any = (), **attributes: Any
) -> Tensor:
    windows = padded_windows(x, _filter_size(w, kernel_shape), **attributes)
    return sg.asarray(getattr(sg.nn, f"conv{x.ndim - 2}d")(x, w, bias, groups=group, **windows.arguments))


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Any = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    **attributes: Any,
) -> Tensor:
    windows = windows_of(spatial_size(x), _filter_size(w, kernel_shape), auto_pad, **attributes)
    rank = x.ndim - 2
    extras = output_padding or (0,) * rank
    if len(extras) != rank or min(extras) < 0 or len(output_shape) not in (0, rank, x.ndim):
        raise ValueError("output_padding and output_shape need a size for each spatial axis")
    crops = []  # of the full result; a negative one adds zeros
    for axis, (size, stride, span) in enumerate(zip(windows.size, windows.strides, windows.spans, strict=True)):
        before, after = windows.pads[axis]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis - rank] if output_shape else size * stride
            total = (size - 1) * stride + span + extras[axis] - wanted
            before, after = halves(total, auto_pad) if total >= 0 else (0, total)
        crops.append((before, after - extras[axis]))
    function = getattr(sg.nn, f"conv_transpose{rank}d")
    padding, zeros = [(before, max(after, 0)) for before, after in crops], [max(-after, 0) for _, after in crops]
    arguments = windows.arguments | {"padding": padding, "groups": group}
    if all(count < stride for count, stride in zip(zeros, windows.strides, strict=True)):
        return sg.asarray(function(x, w, bias, output_padding=zeros, **arguments))
    y = pad(function(x, w, **arguments), [0] * (x.ndim + 2) + zeros)
    return y if bias is None else y + bias.reshape(y.shape[1], *(1,) * rank)


@operator("Col2Im", reads="image_shape block_shape")
def columns_to_image(x: Tensor, image_shape: HostArray, block_shape: HostArray, **attributes: Any) -> Tensor:
    windows = windows_of(tuple(ints(image_shape)), ints(block_shape), **attributes)
    taps, counts = math.prod(windows.taps), windows.counts()
    batch, rows, _ = x.shape
    # A transposed convolution whose filters are the blocks with a single 1 puts each row in its place.
    filters = sg.eye(taps, dtype=x.dtype).reshape(taps, 1, *windows.taps)
    axes = zip(windows.size, windows.pads, windows.spans, windows.strides, strict=True)
    unreached = [(size + sum(pair) - span) % stride for size, pair, span, stride in axes]
    y = conv_transpose(x.reshape(batch * rows // taps, taps, *counts), filters, output_padding=unreached, **attributes)
    return y.reshape(batch, rows // taps, *windows.size).astype(x.dtype)
