"""Running sums and products."""

from typing import Literal, NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.primitives.rules import linear, next_axis


class Scan(NamedTuple):
    """Element i of the result combines elements 0 to i."""

    combine: Literal["add", "multiply"]
    axis: int


def shifted(x: Tensor, axis: int, before: int, after: int, fill: int) -> Tensor:
    """`x` with `fill` added at the ends of an axis, or cut short there for a negative count."""
    kept = slice(max(0, -before), x.shape[axis] + min(0, after))
    widths = [(max(0, before), max(0, after)) if other == axis else (0, 0) for other in range(x.ndim)]
    return xp.pad(x[(slice(None),) * axis + (kept,)], widths, constant_values=fill)


def _gradient(g: Tensor, use: Application, _: int) -> Tensor:
    (x,), (combine, axis) = use.inputs, use.attrs
    if combine == "add" or not x.size:
        return xp.flip(apply(SCAN, use.attrs, xp.flip(g, axis=axis)), axis=axis)
    # Solves s[i] = g[i] + x[i + 1] * s[i + 1] by doubling. Nothing is divided, so zeros are no special case.
    factor, distance = shifted(x, axis, -1, 1, 0), 1
    while distance < x.shape[axis]:
        g = g + factor * shifted(g, axis, -distance, distance, 0)
        factor = factor * shifted(factor, axis, -distance, distance, 0)
        distance *= 2
    return g * shifted(use.output, axis, 1, -1, 1)


SCAN = Primitive(
    "scan",
    like_first_input,
    _gradient,
    tangent=lambda use: linear(use) if use.attrs.combine == "add" else NotImplemented,
    batch=next_axis,
)
