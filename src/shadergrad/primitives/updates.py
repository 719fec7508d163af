"""Primitives that change a part of their first input. A device may run them in that input's memory."""

from typing import Any, NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Batched, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Shape, Spec, spec_of
from shadergrad.primitives.gathering import SCATTER, Scatter, is_inside, position
from shadergrad.primitives.movement import SET_SLICE, SLICE, TAKE, Slice, for_all_examples
from shadergrad.primitives.rules import linear


class Region(NamedTuple):
    """A slice whose starts along `axes` are in a vector, the last input. Along those it has start 0 and step 1 itself.

    Such a start counts from the end if it is negative, and is then clamped so that the slice fits.
    """

    slice: Slice
    axes: tuple[int, ...] = ()


def _starts(region: Region, shape: Shape, starts: Tensor) -> dict[int, Tensor]:
    return {
        axis: xp.minimum(position(starts[place], shape[axis]), shape[axis] - region.slice.shape[axis])
        for place, axis in enumerate(region.axes)
    }


def _band(region: Region, shape: Shape) -> Slice:
    """All that the region may cover, wherever it starts."""
    sizes = (shape[axis] if axis in region.axes else size for axis, size in enumerate(region.slice.shape))
    return region.slice._replace(shape=tuple(sizes))


def _dynamic_slice(region: Region, x: Tensor, starts: Tensor) -> Tensor:
    result, band = x, _band(region, x.shape)
    for axis, start in _starts(region, x.shape, starts).items():
        result = apply(TAKE, axis, result, start + xp.arange(region.slice.shape[axis], device=x.device))
    return result if band.shape == x.shape else apply(SLICE, region.slice, result)


def _update_slice(region: Region, x: Tensor, values: Tensor, starts: Tensor | None = None) -> Tensor:
    if starts is None:
        return apply(SET_SLICE, region.slice, x, values)
    band, inside = _band(region, x.shape), None
    for axis, start in _starts(region, x.shape, starts).items():
        count, offsets = values.shape[axis], xp.arange(x.shape[axis], device=x.device) - start
        values = apply(TAKE, axis, values, xp.clip(offsets, 0, count - 1))
        covered = ((offsets >= 0) & (offsets < count)).reshape((x.shape[axis],) + (1,) * (x.ndim - axis - 1))
        inside = covered if inside is None else inside & covered
    if band.shape == x.shape:
        return xp.where(inside, values, x)
    return apply(SET_SLICE, band, x, xp.where(inside, values, apply(SLICE, band, x)))


def _dynamic_slice_rule(region: Region, x: Spec, starts: Spec) -> Spec:
    return spec_of(region.slice.shape, x.dtype)


def _dynamic_slice_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    x, starts = use.inputs
    return apply(UPDATE_SLICE, use.attrs, xp.zeros_like(x), g, starts)


def _update_slice_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    region, (_, values, *starts) = use.attrs, use.inputs
    if index == 0:
        return apply(UPDATE_SLICE, region, g, xp.zeros_like(values), *starts)
    return apply(DYNAMIC_SLICE, region, g, *starts) if starts else apply(SLICE, region.slice, g)


def _region_batch(use: Batched) -> Any:
    """Examples that differ in their starts are gathered, by the decomposition."""
    region, count = use.attrs, len(use.inputs) - bool(use.attrs.axes)
    if any(use.is_mapped[count:]):
        return NotImplemented
    whole = Region(for_all_examples(region.slice, use.size), tuple(axis + 1 for axis in region.axes))
    return use.apply(whole, *map(use.mapped, range(count)), *use.inputs[count:])


# Inputs: x and the starts.
DYNAMIC_SLICE = Primitive(
    "dynamic_slice", _dynamic_slice_rule, _dynamic_slice_gradient, _dynamic_slice, tangent=linear, batch=_region_batch
)

# Inputs: x, values of the region's shape, which isn't empty, and the starts if the region has `axes`.
UPDATE_SLICE = Primitive(
    "update_slice", like_first_input, _update_slice_gradient, _update_slice, tangent=linear, batch=_region_batch
)

# Inputs: x, a mask and a number. It is `where` with x first, as an assignment in place needs it.
FILL_WHERE = Primitive("fill_where", like_first_input, decompose=lambda _, x, mask, value: xp.where(mask, value, x))


class Put(NamedTuple):
    combine: str  # as for a scatter
    drops: bool  # an update whose index is out of range, which is otherwise clamped
    name: str = "scatter"


def _put(put: Put, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    if not put.drops:
        return apply(SCATTER, Scatter(put.combine), x, indices, updates)
    length = x.shape[1]
    with_spare_row = xp.concat([x, xp.zeros_like(x[:, :1])], axis=1)
    indices = xp.where(is_inside(indices, length), position(indices, length), length)
    return apply(SCATTER, Scatter(put.combine), with_spare_row, indices, updates)[:, :length]


# A scatter with one list of indices, (1, picks, 1), as a user asks for it. Its kernels cost what the updates do, so
# they serve few updates to a large tensor. Gradients scatter many into zeros, and use `SCATTER` itself.
PUT = Primitive("put", like_first_input, decompose=_put)
