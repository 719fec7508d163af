"""Turning the arguments of convolutions and pools into a `Window`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from shadergrad.core.spec import Shape, as_ints, ceil_div
from shadergrad.core.tensor import Tensor
from shadergrad.primitives.windows import Pair, Window, as_nchw

Ints: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]

_LARGEST_SETTING = 1 << 28  # kernels add these to 32-bit indices


def per_axis(operation: str, name: str, value: Ints, rank: int = 2, least: int = 1) -> Any:
    values = as_ints(operation, value)
    if len(values) not in (1, rank) or min(values) < least or max(values) > _LARGEST_SETTING:
        raise ValueError(f"{operation}: {name} must be 1 or {rank} integers from {least} to 2**28, not {value!r}")
    return values if len(values) == rank else values * rank


def padding_pairs(operation: str, padding: Padding, same_totals: Sequence[int]) -> list[Pair]:
    """(before, after) for each axis. `same_totals` is the padding that "same" stands for."""
    rank = len(same_totals)
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(f"{operation}: padding must be 'same', 'valid' or integers, not {padding!r}")
        return [(total // 2, total - total // 2) if padding == "same" else (0, 0) for total in same_totals]
    items = list(padding) if isinstance(padding, Sequence) else list(as_ints(operation, padding))
    if len(items) not in (1, rank):
        raise ValueError(f"{operation}: padding {padding!r} doesn't have one entry for each of {rank} axes")
    return [per_axis(operation, "padding", item, 2, least=0) for item in items * (rank // len(items))]


def image_shape(operation: str, x: Tensor | Shape, layout: Any) -> Shape:
    """(batch, channels, height, width)"""
    shape = x.shape if isinstance(x, Tensor) else x
    if layout not in ("NCHW", "NHWC"):
        raise ValueError(f"{operation}: layout must be 'NCHW' or 'NHWC', not {layout!r}")
    if len(shape) != 4:
        raise ValueError(f"{operation}: expected a 4-D {layout} tensor, got shape {shape}")
    return as_nchw(shape, layout)


def sliding(
    operation: str, size: Shape, taps: Shape, stride: Ints, padding: Padding, dilation: Ints
) -> tuple[Any, Any, list[Pair], Any]:
    """The output size, stride, padding and dilation of a filter sliding over any number of axes."""
    strides = per_axis(operation, "stride", stride, len(size))
    dilations = per_axis(operation, "dilation", dilation, len(size))
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]
    same = [max(0, (ceil_div(n, s) - 1) * s + span - n) for n, s, span in zip(size, strides, spans, strict=True)]
    pads = padding_pairs(operation, padding, same)
    output = tuple((n + sum(p) - span) // s + 1 for n, p, span, s in zip(size, pads, spans, strides, strict=True))
    if min(output) < 1 or min(taps) < 1:
        raise ValueError(f"{operation}: a filter of size {taps} doesn't fit an input of size {size} padded by {pads}")
    return output, strides, pads, dilations


def forward_window(
    operation: str, size: Any, taps: Any, stride: Ints, padding: Padding, dilation: Ints, layout: Any, groups: int = 1
) -> Window:
    output, strides, pads, dilations = sliding(operation, size, taps, stride, padding, dilation)
    return Window(size, output, taps, strides, (pads[0][0], pads[1][0]), dilations, layout, groups)


def transposed(
    operation: str, size: Shape, taps: Shape, stride: Ints, padding: Padding, output_padding: Ints, dilation: Ints
) -> tuple[Any, Any, list[Pair], Any]:
    """As `sliding`, for a transposed convolution. "same" gives `stride` times the input's size."""
    strides = per_axis(operation, "stride", stride, len(size))
    dilations = per_axis(operation, "dilation", dilation, len(size))
    extras = per_axis(operation, "output_padding", output_padding, len(size), least=0)
    if any(extra >= max(s, d) for extra, s, d in zip(extras, strides, dilations, strict=True)):
        raise ValueError(f"{operation}: output_padding {extras} must be smaller than the stride or the dilation")
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]
    pads = padding_pairs(operation, padding, [max(0, span - s) for span, s in zip(spans, strides, strict=True)])
    if padding == "same":
        pads = [(before, span - s - before) for (before, _), span, s in zip(pads, spans, strides, strict=True)]
    axes = zip(size, strides, spans, pads, extras, strict=True)
    output = tuple((n - 1) * s + span - sum(p) + extra for n, s, span, p, extra in axes)
    if min(output) < 1 or min(taps) < 1:
        raise ValueError(f"{operation}: size {size} with a {taps} filter and padding {pads} leaves no output")
    return output, strides, pads, dilations
