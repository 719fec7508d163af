"""3-D convolution with the channels last. Where it has no kernel, and for gradients, depth taps become channels."""

from typing import NamedTuple

from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.autocast import apply_product
from shadergrad.primitives.convolution import CONV
from shadergrad.primitives.windows import Axis, Window

TO_NDHWC = (0, 2, 3, 4, 1)
TO_NCDHW = (0, 4, 1, 2, 3)


class Volume(NamedTuple):
    depth: Axis
    window: Window  # in NHWC


def _rule(volume: Volume, x: Spec, w: Spec) -> Spec:
    return spec_of((x.shape[0], volume.depth.output_size, *volume.window.output_size, w.shape[0]), x.dtype)


def as_images(volume: Volume, x: Tensor, w: Tensor) -> Tensor:
    """Each output depth is one image, which holds a copy of what every depth tap sees."""
    (depth, window), (batch, _, *size, channels) = volume, x.shape
    padded = xp.pad(x, ((0, 0), (depth.before, depth.after), (0, 0), (0, 0), (0, 0)))
    grouped = padded.reshape(*padded.shape[:4], window.groups, w.shape[1])
    seen = xp.stack([grouped[:, depth.seen(tap)] for tap in range(depth.taps)], axis=5)
    images = seen.reshape(batch * depth.output_size, *size, depth.taps * channels)
    filters = w.transpose(0, 2, 1, 3, 4).reshape(w.shape[0], depth.taps * w.shape[1], *window.filter_size)
    y = apply_product(CONV, window, images, filters)
    return y.reshape(batch, depth.output_size, *y.shape[1:])


# Inputs: x, (batch, depth, height, width, channels), and filters, (out channels, channels / groups, *taps).
CONV3D = Primitive("conv3d", _rule, decompose=as_images)
