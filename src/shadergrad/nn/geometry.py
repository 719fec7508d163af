"""Turning the arguments of convolutions and pools into a `Window`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import greatest, per_size
from shadergrad.core.spec import Shape, as_ints, ceil_div
from shadergrad.primitives.windows import Axis, Pair, Window, as_nchw

Ints: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]

_LARGEST_SETTING = 1 << 28  # kernels add these to 32-bit indices


def per_axis(operation: str, name: str, value: Ints, rank: int = 2, least: int = 1) -> Any:
    values = as_ints(operation, value)
    if len(values) not in (1, rank) or not all(least <= item <= _LARGEST_SETTING for item in values):
        raise ValueError(f"{operation}: {name} must be 1 or {rank} integers from {least} to 2**28, not {value!r}")
    return values if len(values) == rank else values * rank


def padding_pairs(operation: str, padding: Padding, same_totals: Sequence[int]) -> list[Pair]:
    """(before, after) for each axis. `same_totals` is the padding that "same" stands for."""
    rank = len(same_totals)
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(f"{operation}: padding must be 'same', 'valid' or integers, not {padding!r}")
        return [(total // 2, total - total // 2) if padding == "same" else (0, 0) for total in same_totals]
    items: list[Any] = list(padding) if isinstance(padding, Sequence) else list(as_ints(operation, padding))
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


def spatial_size(operation: str, x: Tensor, rank: int) -> Shape:
    if x.ndim != rank + 2:
        raise ValueError(f"{operation}: expected a batch axis, a channel axis and {rank} more, got shape {x.shape}")
    return x.shape[2:]


def window_of(axes: Sequence[Axis], layout: Any = "NCHW", groups: int = 1) -> Window:
    """The window over two axes, or over one as an image with a single row."""
    rows, columns = axes if len(axes) == 2 else (Axis(), *axes)
    size, output, taps, stride, before, dilation, _ = zip(rows, columns, strict=True)
    return Window(size, output, taps, stride, before, dilation, layout, groups)


@per_size
def overhanging_windows(size: int, span: int, stride: int, before: int, after: int) -> int:
    """How many there are if the last may hang over the padding. One that would start in the padding is dropped."""
    count = ceil_div(size + before + after - span, stride) + 1
    return count - 1 if (count - 1) * stride >= size + before else count


def sliding(
    operation: str, size: Sequence[int], taps: Shape, stride: Ints, padding: Padding, dilation: Ints,
    ceil_mode: bool = False,
) -> list[Axis]:  # fmt: skip
    """A filter sliding over any number of axes. With `ceil_mode` the last window may hang over the padding."""
    strides = per_axis(operation, "stride", stride, len(size))
    dilations = per_axis(operation, "dilation", dilation, len(size))
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]
    same = [greatest(0, (ceil_div(n, s) - 1) * s + span - n) for n, s, span in zip(size, strides, spans, strict=True)]
    pads = padding_pairs(operation, padding, same)
    axes = []
    for n, k, s, d, span, (before, after) in zip(size, taps, strides, dilations, spans, pads, strict=True):
        count = (n + before + after - span) // s + 1
        if ceil_mode and not isinstance(padding, str):
            count = overhanging_windows(n, span, s, before, after)
        if count < 1 or k < 1:
            raise ValueError(
                f"{operation}: a {taps} filter doesn't fit an input of size {tuple(size)} padded by {pads}"
            )
        axes.append(Axis(n, count, k, s, before, d, after))
    return axes


def forward_window(
    operation: str, size: Any, taps: Any, stride: Ints, padding: Padding, dilation: Ints, layout: Any, groups: int = 1
) -> Window:
    return window_of(sliding(operation, size, taps, stride, padding, dilation), layout, groups)


def transposed(
    operation: str, size: Shape, taps: Shape, stride: Ints, padding: Padding, output_padding: Ints, dilation: Ints
) -> list[Axis]:
    """The convolution that a transposed one reverses, so `size` is its output's. "same" scales by the stride."""
    strides = per_axis(operation, "stride", stride, len(size))
    dilations = per_axis(operation, "dilation", dilation, len(size))
    extras = per_axis(operation, "output_padding", output_padding, len(size), least=0)
    if any(extra >= max(s, d) for extra, s, d in zip(extras, strides, dilations, strict=True)):
        raise ValueError(f"{operation}: output_padding {extras} must be smaller than the stride or the dilation")
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]
    pads = padding_pairs(operation, padding, [greatest(0, span - s) for span, s in zip(spans, strides, strict=True)])
    axes = []
    for n, k, s, d, span, (before, after), extra in zip(
        size, taps, strides, dilations, spans, pads, extras, strict=True
    ):
        after = (span - s - before if isinstance(padding, str) and padding == "same" else after) - extra
        length = (n - 1) * s + span - before - after
        if length < 1 or k < 1:
            raise ValueError(f"{operation}: size {size} with a {taps} filter and padding {pads} leaves no output")
        axes.append(Axis(length, n, k, s, before, d, after))
    return axes
