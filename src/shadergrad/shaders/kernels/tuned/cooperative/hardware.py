"""What matrix hardware asks for: one of the device's shapes, and operands in whole quads."""

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.runtime.backend import MatrixShape

SPEED_UP = 4  # about how much sooner matrices multiply than the tiled product does
PRIORITY = 15  # above the tiled kernels, and below those that stream a vector or a depthwise filter
OCTET_BYTES = 16
MOST_SUMS = 128  # of one thread: more would spill from its registers


def _is_usable(shape: MatrixShape) -> bool:
    """Tiles are cut by halving, and a matrix's rows must start at octets."""
    return all(size.bit_count() == 1 for size in shape[1:]) and shape.n % 8 == shape.k % 8 == 0


def matrix_shape(call: Call, operands: int) -> MatrixShape | None:
    """For the call's first `operands` inputs: the shape nearest to eight sums a thread, and of those the deepest."""
    limits, names = call.target.limits, {spec.dtype.name for spec in call.inputs[:operands]}
    shapes = (shape for shape in limits.matrix_shapes if {shape.operands} == names and _is_usable(shape))
    return min(shapes, key=lambda shape: (abs(shape.m * shape.n - 8 * limits.subgroup_size), -shape.k), default=None)


def padded(x: Tensor, axis: int) -> Tensor:
    """`x` with zeros after this axis, unless that is whole quads: up to one quad, or else to whole octets."""
    length = x.shape[axis]
    if length % 4 == 0:
        return x
    zeros = 4 - length if length < 4 else -length % 8
    return xp.pad(x, [(0, zeros if other == axis else 0) for other in range(x.ndim)])
