"""The geometry that convolutions and pools share. A window is 2-D; other ranks are built on that."""

from typing import Literal, NamedTuple, TypeAlias

from shadergrad.core.spec import Shape

Pair: TypeAlias = tuple[int, int]
Layout: TypeAlias = Literal["NCHW", "NHWC"]

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)


def as_nchw(shape: Shape, layout: Layout) -> Shape:
    return shape if layout == "NCHW" else (shape[0], shape[3], shape[1], shape[2])


def in_layout(layout: Layout, batch: int, channels: int, height: int, width: int) -> Shape:
    return (batch, channels, height, width) if layout == "NCHW" else (batch, height, width, channels)


class Window(NamedTuple):
    """A filter sliding from the "input" image to the "output" one, whichever way a primitive computes.

    Output pixel `o` sees input pixel `o * stride - padding + tap * dilation`, or nothing outside the image.
    """

    input_size: Pair
    output_size: Pair
    filter_size: Pair
    stride: Pair
    padding: Pair  # before; the padding after follows from the sizes
    dilation: Pair
    layout: Layout
    groups: int = 1

    @property
    def taps(self) -> int:
        return self.filter_size[0] * self.filter_size[1]

    @property
    def is_pointwise(self) -> bool:
        """Whether each output pixel is a mix of all channels of the input pixel at its place."""
        sees_one_pixel = self.filter_size == self.stride == (1, 1) and self.padding == (0, 0)
        return sees_one_pixel and self.groups == 1 and self.output_size == self.input_size

    def reach(self, axis: int) -> int:
        """How many padded input pixels the output sees along an axis."""
        last_tap = (self.filter_size[axis] - 1) * self.dilation[axis]
        return (self.output_size[axis] - 1) * self.stride[axis] + last_tap + 1


class Axis(NamedTuple):
    """A filter sliding along one axis, in a `Window`'s terms."""

    input_size: int = 1
    output_size: int = 1
    taps: int = 1
    stride: int = 1
    before: int = 0
    dilation: int = 1
    after: int = 0

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def seen(self, tap: int) -> slice:
        """The part of the padded input that a tap sees."""
        first = tap * self.dilation
        return slice(first, first + (self.output_size - 1) * self.stride + 1, self.stride)
