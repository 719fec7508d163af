"""Rotary position embedding: pairs of a vector's elements, turned by angles."""

from shadergrad.core.dtypes import float32, promote
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp


def _turn(interleaved: bool, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    pairs, dtype = cos.shape[-1], x.dtype
    wide, cos, sin = (y.astype(promote(dtype, float32)) for y in (x, cos, sin))
    a = wide[..., 0 : 2 * pairs : 2] if interleaved else wide[..., :pairs]
    b = wide[..., 1 : 2 * pairs : 2] if interleaved else wide[..., pairs : 2 * pairs]
    parts = [(a * cos - b * sin).astype(dtype), (b * cos + a * sin).astype(dtype)]
    if interleaved:
        parts = [xp.stack(parts, axis=-1).reshape(*x.shape[:-1], 2 * pairs)]
    if 2 * pairs < x.shape[-1]:
        parts.append(x[..., 2 * pairs :])
    return xp.concat(parts, axis=-1) if len(parts) > 1 else parts[0]


# Inputs: x, and cosines and sines of one shape, (..., pairs), whose leading axes broadcast to x's. The attribute says
# whether a pair is two neighbours, or an element from each half of the first `2 * pairs`.
ROTARY = Primitive(
    "rotary",
    like_first_input,
    decompose=_turn,
    batch=lambda use: NotImplemented if any(use.is_mapped[1:]) else use.apply(use.attrs, *use.inputs),
)
