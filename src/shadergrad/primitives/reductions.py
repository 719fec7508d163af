"""Reductions over axes that aren't empty. The reduced axes are dropped."""

from typing import Literal, NamedTuple

from shadergrad.core.dtypes import int32
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Shape, Spec, spec_of
from shadergrad.primitives.autocast import with_widening
from shadergrad.primitives.rules import linear, next_axes, next_axis


class Reduce(NamedTuple):
    name: Literal["add", "multiply", "maximum", "minimum"]  # the scalar that combines two values
    axes: tuple[int, ...]  # ascending


class ArgReduce(NamedTuple):
    name: Literal["argmax", "argmin"]  # the first of equals wins, and NaN beats everything
    axis: int


def kept_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    """`shape` after a reduction with `keepdims`."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def dropped_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _reduce_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    (x,), (name, axes) = use.inputs, use.attrs
    g = g.reshape(kept_shape(x.shape, axes))
    if name == "add":
        return xp.broadcast_to(g, x.shape)
    if name == "multiply":
        # The product of the others, without dividing by a zero.
        is_zero = x == 0
        safe = xp.where(is_zero, 1, x)
        other_zeros = is_zero.sum(axes, keepdims=True) - is_zero
        zeros = xp.where(is_zero, x, 0)  # worth 0, but a higher derivative needs the dependence
        zero_factor = xp.where(other_zeros == 1, zeros.sum(axes, keepdims=True) - zeros, other_zeros == 0)
        return g * (safe.prod(axes, keepdims=True) / safe) * zero_factor
    winners = ((x == use.output.reshape(g.shape)) | xp.isnan(x)).astype(x.dtype)
    return winners * (g / winners.sum(axes, keepdims=True))


def _arg_reduce_rule(attrs: ArgReduce, x: Spec) -> Spec:
    return spec_of(dropped_shape(x.shape, (attrs.axis,)), int32)


REDUCE = with_widening(
    Primitive(
        "reduce",
        lambda attrs, x: spec_of(dropped_shape(x.shape, attrs.axes), x.dtype),
        _reduce_gradient,
        tangent=lambda use: linear(use) if use.attrs.name == "add" else NotImplemented,
        batch=next_axes,
    )
)
ARG_REDUCE = Primitive("arg_reduce", _arg_reduce_rule, batch=next_axis)
