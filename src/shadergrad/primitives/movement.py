"""Primitives that move elements without computing on them."""

from typing import NamedTuple

from shadergrad.core.dtypes import int32
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import least
from shadergrad.core.spec import Shape, Spec, around_axis, spec_of
from shadergrad.primitives.gathering import scatter_along


def inverse_order(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(order.index(axis) for axis in range(len(order)))


def _transpose_rule(order: tuple[int, ...], x: Spec) -> Spec:
    return spec_of((x.shape[axis] for axis in order), x.dtype)


TRANSPOSE = Primitive("transpose", _transpose_rule, lambda g, use, _: g.transpose(inverse_order(use.attrs)))


class Slice(NamedTuple):
    """Along each axis, `shape` elements from `starts`, `steps` apart. Steps may be negative."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]
    shape: Shape


class Pad(NamedTuple):
    """The opposite of a slice: the input's elements go `steps` apart from `starts`, and `fill` goes elsewhere."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]  # positive
    shape: Shape
    fill: bytes


def ascending(values: Tensor, region: Slice) -> tuple[Tensor, Slice]:
    """The same values for the same elements, with no negative step."""
    starts, steps, counts = region
    if any(step < 0 for step in steps):
        values = values[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
        starts = tuple(least(a, a + step * (n - 1)) for a, step, n in zip(starts, steps, counts, strict=True))
    return values, Slice(starts, tuple(map(abs, steps)), counts)


def _among_zeros(values: Tensor, region: Slice, shape: Shape) -> Tensor:
    values, (starts, steps, _) = ascending(values, region)
    return apply(PAD, Pad(starts, steps, shape, bytes(values.dtype.itemsize)), values)


def _slice_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return _among_zeros(g, use.attrs, use.inputs[0].shape)


def _pad_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return apply(SLICE, Slice(use.attrs.starts, use.attrs.steps, use.inputs[0].shape), g)


def _given_shape(attrs: Slice | Pad, x: Spec) -> Spec:
    return spec_of(attrs.shape, x.dtype)


SLICE = Primitive("slice", _given_shape, _slice_gradient)
PAD = Primitive("pad", _given_shape, _pad_gradient)


def _set_slice(region: Slice, x: Tensor, values: Tensor) -> Tensor:
    inside = _among_zeros(xp.ones_like(values, dtype=bool), region, x.shape)
    return xp.where(inside, _among_zeros(values, region, x.shape), x)


# The first input with the second in place of a slice.
SET_SLICE = Primitive("set_slice", like_first_input, decompose=_set_slice)


def _concat_rule(axis: int, *parts: Spec) -> Spec:
    first = parts[0].shape
    for part in parts:
        if (
            len(part.shape) != len(first)
            or part.shape[:axis] + part.shape[axis + 1 :] != first[:axis] + first[axis + 1 :]
        ):
            raise ValueError(f"concat: shapes {first} and {part.shape} differ off axis {axis}")
    return spec_of((*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :]), parts[0].dtype)


def _concat_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    axis = use.attrs
    start = sum(part.shape[axis] for part in use.inputs[:index])
    return g[(slice(None),) * axis + (slice(start, start + use.inputs[index].shape[axis]),)]


CONCAT = Primitive("concat", _concat_rule, _concat_gradient)


def _take_rule(axis: int, x: Spec, indices: Spec) -> Spec:
    return spec_of((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)


def _take_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    x, indices = use.inputs
    outer, length, inner = around_axis(x.shape, use.attrs)
    zeros, updates = xp.zeros_like(x).reshape(outer, length, inner), g.reshape(outer, indices.size, inner)
    return scatter_along(zeros, indices.reshape(1, indices.size, 1), updates, "add").reshape(x.shape)


# Negative indices count from the end. A GPU clamps those out of range.
TAKE = Primitive("take", _take_rule, _take_gradient)

# 0, 1, ... up to the count in its attributes.
IOTA = Primitive("iota", lambda count: spec_of((count,), int32))
