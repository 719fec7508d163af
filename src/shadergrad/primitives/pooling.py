"""Pooling over a `Window`, and its gradients. Every input and output here is an image in the window's layout."""

from typing import Any, Literal, NamedTuple

from shadergrad.core.dtypes import int32
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Perturbed, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.rules import first_axis, linear
from shadergrad.primitives.windows import Pair, Window, as_nchw, in_layout


class Pool(NamedTuple):
    """A maximum ignores the padding. An average counts it as zeros, and divides by the window's full area."""

    name: Literal["max_pool2d", "avg_pool2d"]
    window: Window


def _resized(x: Spec, window: Window, size: Pair) -> Spec:
    batch, channels, _, _ = as_nchw(x.shape, window.layout)
    return spec_of(in_layout(window.layout, batch, channels, *size), x.dtype)


def _pooled_rule(pool: Pool, x: Spec, *_: Spec) -> Spec:
    return _resized(x, pool.window, pool.window.output_size)


def _spread_rule(pool: Pool, dy: Spec, *_: Spec) -> Spec:
    return _resized(dy, pool.window, pool.window.input_size)


def _pool_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    if use.attrs.name == "avg_pool2d":
        return apply(POOL_SPREAD, use.attrs, g)
    return apply(POOL_SPREAD, use.attrs, g, apply(POOL_WINNERS, use.attrs, use.inputs[0], use.output))


def _spread_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return apply(POOL if use.attrs.name == "avg_pool2d" else POOL_PICK, use.attrs, g, *use.inputs[1:])


def _pool_tangent(use: Perturbed) -> Any:
    (t,) = use.tangents
    if t is None or use.attrs.name == "avg_pool2d":
        return linear(use)
    return apply(POOL_PICK, use.attrs, t, apply(POOL_WINNERS, use.attrs, use.inputs[0], use.output))


POOL = Primitive("pool2d", _pooled_rule, _pool_gradient, tangent=_pool_tangent, batch=first_axis)
# From an image and its maxima, where each window's first maximum lies: row * width + column, or past the last pixel
# for a window that sees only padding.
POOL_WINNERS = Primitive("pool2d_winners", lambda pool, x, y: spec_of(y.shape, int32), batch=first_axis)
# The transpose of a pool: each value of `dy` is added to its window's winner, or shared evenly if none are given.
POOL_SPREAD = Primitive("pool2d_spread", _spread_rule, _spread_gradient, tangent=linear, batch=first_axis)
# The pixels of an image that the winners name, or 0.
POOL_PICK = Primitive(
    "pool2d_pick",
    _pooled_rule,
    lambda g, use, _: apply(POOL_SPREAD, use.attrs, g, use.inputs[1]),
    tangent=linear,
    batch=first_axis,
)
