"""Primitives that move elements without computing on them."""

import math
from typing import Any, NamedTuple

from shadergrad.core.dtypes import int32
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Batched, Perturbed, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import least
from shadergrad.core.spec import Shape, Spec, around_axis, spec_of
from shadergrad.primitives.gathering import GATHER, scatter_along
from shadergrad.primitives.rules import linear, merged, next_axis


def inverse_order(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(order.index(axis) for axis in range(len(order)))


def _transpose_rule(order: tuple[int, ...], x: Spec) -> Spec:
    return spec_of((x.shape[axis] for axis in order), x.dtype)


TRANSPOSE = Primitive(
    "transpose",
    _transpose_rule,
    lambda g, use, _: g.transpose(inverse_order(use.attrs)),
    tangent=linear,
    batch=lambda use: use.apply((0, *(axis + 1 for axis in use.attrs)), *use.inputs),
)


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


def for_all_examples(region: Any, size: int) -> Any:
    """A `Slice` or a `Pad` that covers a new first axis whole."""
    return region._replace(starts=(0, *region.starts), steps=(1, *region.steps), shape=(size, *region.shape))


def _region_batch(use: Batched) -> Any:
    return use.apply(for_all_examples(use.attrs, use.size), *use.all_mapped())


def _pad_tangent(use: Perturbed) -> Any:
    return use.apply(use.attrs._replace(fill=bytes(use.output.itemsize)), *use.tangents)


SLICE = Primitive("slice", _given_shape, _slice_gradient, tangent=linear, batch=_region_batch)
PAD = Primitive("pad", _given_shape, _pad_gradient, tangent=_pad_tangent, batch=_region_batch)


def _set_slice(region: Slice, x: Tensor, values: Tensor) -> Tensor:
    inside = _among_zeros(xp.ones_like(values, dtype=bool), region, x.shape)
    return xp.where(inside, _among_zeros(values, region, x.shape), x)


# The first input with the second in place of a slice.
SET_SLICE = Primitive("set_slice", like_first_input, decompose=_set_slice, batch=_region_batch)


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


CONCAT = Primitive("concat", _concat_rule, _concat_gradient, tangent=linear, batch=next_axis)


def _take_rule(axis: int, x: Spec, indices: Spec) -> Spec:
    return spec_of((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)


def _take_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    x, indices = use.inputs
    outer, length, inner = around_axis(x.shape, use.attrs)
    zeros, updates = xp.zeros_like(x).reshape(outer, length, inner), g.reshape(outer, indices.size, inner)
    return scatter_along(zeros, indices.reshape(1, indices.size, 1), updates, "add").reshape(x.shape)


def _take_batch(use: Batched) -> Any:
    axis, (x, indices) = use.attrs, use.inputs
    if not use.is_mapped[1]:
        return use.apply(axis + 1, x, indices)
    if not use.is_mapped[0]:
        return xp.moveaxis(use.apply(axis, x, indices), axis, 0)
    (outer, length, inner), picks = around_axis(x.shape[1:], axis), math.prod(indices.shape[1:])
    each_row = xp.broadcast_to(indices.reshape(use.size, 1, picks, 1), (use.size, outer, picks, 1))
    return apply(GATHER, None, x.reshape(use.size * outer, length, inner), merged(each_row))


# Negative indices count from the end. A GPU clamps those out of range.
TAKE = Primitive("take", _take_rule, _take_gradient, tangent=linear, batch=_take_batch)

# 0, 1, ... up to the count in its attributes.
IOTA = Primitive("iota", lambda count: spec_of((count,), int32))
