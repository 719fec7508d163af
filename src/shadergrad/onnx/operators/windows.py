"""The attributes that convolutions and pools share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shadergrad import Tensor
from shadergrad.core.sizes import greatest
from shadergrad.core.spec import Shape, ceil_div
from shadergrad.nn.geometry import overhanging_windows
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.values import choice


def _per_axis(name: str, values: Sequence[int] | None, count: int, least: int) -> tuple[int, ...]:
    if not values:
        return (least,) * count
    if len(values) != count or any(value < least for value in values):
        raise ValueError(f"{name} must be {count} integers of at least {least}, not {list(values)}")
    return tuple(values)


def spatial_size(x: Tensor) -> Shape:
    if not 3 <= x.ndim <= 5:
        raise ValueError("needs a batch, channels, and 1 to 3 spatial axes")
    return x.shape[2:]


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    """The padding before and after. Only SAME_UPPER puts the odd cell at the end."""
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


class Windows(NamedTuple):
    size: Shape
    taps: Shape
    strides: Shape
    dilations: Shape
    pads: list[tuple[int, int]]

    @property
    def spans(self) -> list[int]:
        return [(taps - 1) * dilation + 1 for taps, dilation in zip(self.taps, self.dilations, strict=True)]

    @property
    def arguments(self) -> dict[str, Any]:
        return {"stride": self.strides, "padding": self.pads, "dilation": self.dilations}

    def counts(self, ceil_mode: bool = False) -> list[int]:
        """How many windows each axis has. One that would start in the padding after the end doesn't count."""
        counts = []
        for size, span, stride, (before, after) in zip(self.size, self.spans, self.strides, self.pads, strict=True):
            whole = (size + before + after - span) // stride + 1
            counts.append(overhanging_windows(size, span, stride, before, after) if ceil_mode else whole)
        return counts


def windows_of(
    size: Shape,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
) -> Windows:
    rank = len(size)
    flat = _per_axis("pads", pads, 2 * rank, 0)
    windows = Windows(
        size,
        _per_axis("kernel_shape", kernel_shape or (0,), rank, 1),
        _per_axis("strides", strides, rank, 1),
        _per_axis("dilations", dilations, rank, 1),
        list(zip(flat[:rank], flat[rank:], strict=True)),
    )
    if choice("auto_pad", auto_pad or "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER") == "VALID":
        windows = windows._replace(pads=[(0, 0)] * rank)
    elif auto_pad.startswith("SAME"):
        axes = zip(size, windows.strides, windows.spans, strict=True)
        same = [
            halves(greatest(0, (ceil_div(n, stride) - 1) * stride + span - n), auto_pad) for n, stride, span in axes
        ]
        windows = windows._replace(pads=same)
    return windows


def padded_windows(x: Tensor, kernel_shape: Sequence[int], **attributes: Any) -> Windows:
    """For `x` of shape (batch, channels, ...). A kernel may pad it, so that much must fit too."""
    windows = windows_of(spatial_size(x), kernel_shape, **attributes)
    padded = (size + sum(pair) for size, pair in zip(windows.size, windows.pads, strict=True))
    check_size((*x.shape[:2], *padded), x.dtype.itemsize)
    return windows
