"""Gathers and scatters."""

import math
from collections.abc import Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import highest, is_inexact, lowest
from shadergrad.core.spec import Shape
from shadergrad.pytorch.operators.common import along_an_axis, cast, key_along, tensor_as
from shadergrad.pytorch.table import argument, operator

_COMBINERS = {
    None: "replace",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}


def _key(indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if x is None else cast(x, sg.bool) if x.dtype == sg.uint8 else x for x in indices)


def _has_mask(node: Any) -> bool:
    return any(x is not None and x.meta["val"].dtype.itemsize == 1 for x in node.args[1])


def _counts_a_mask(node: Any) -> bool:
    """One mask and one value need no count of the mask's places."""
    return _has_mask(node) and (sum(x is not None for x in node.args[1]) > 1 or argument(node, "values").ndim > 0)


@operator("index.Tensor _unsafe_index", reads_values=_has_mask)
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return x[_key(indices)]


@operator("index_put _unsafe_index_put", reads_values=_counts_a_mask)
def index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    if accumulate:
        return x.at[_key(indices)].add(values)
    result = x.copy()
    result[_key(indices)] = values
    return result


@operator("index_select")
@along_an_axis
def index_select(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return sg.take(x, indices.flatten(), axis=dim)


def _cut_to(x: Tensor, shape: Shape, but: int | None = None) -> Tensor:
    return x[tuple(slice(None if axis == but else size) for axis, size in enumerate(shape))]


def _with_an_axis(x: Tensor) -> Tensor:
    return x if x.ndim else x.reshape(1)


@operator("gather")
def gather(x: Tensor, dim: int, indices: Tensor, *, sparse_grad: bool = False) -> Tensor:
    if not indices.size:
        return sg.zeros(indices.shape, dtype=x.dtype)
    x, picks = _with_an_axis(x), _with_an_axis(indices)
    return sg.take_along_axis(_cut_to(x, picks.shape, dim % x.ndim), picks, axis=dim).reshape(indices.shape)


def reduced_into(x: Tensor, key: Any, values: Tensor, reduce: str | None, include_self: bool) -> Tensor:
    combine = _COMBINERS[reduce]
    if not include_self:
        neutral = {"add": 0, "multiply": 1, "maximum": lowest(x.dtype), "minimum": highest(x.dtype)}[combine]
        x = x.at[key].set(tensor_as(neutral, x.dtype))
    result: Tensor = getattr(x.at[key], {"replace": "set", "maximum": "max", "minimum": "min"}.get(combine, combine))(
        values
    )
    if reduce != "mean":
        return result
    counts = sg.maximum(sg.full(x.shape, int(include_self)).at[key].add(1), 1)
    return result / counts if is_inexact(x.dtype) else result // counts


@operator("scatter scatter_reduce")
@along_an_axis
def scatter(
    x: Tensor, dim: int, indices: Tensor, source: Any, reduce: str | None = None, *, include_self: bool = True
) -> Tensor:
    if not indices.size:
        return x
    indices, values = _with_an_axis(indices), tensor_as(source, x.dtype)
    grid = [sg.arange(size).reshape(size, *[1] * (x.ndim - 1 - axis)) for axis, size in enumerate(indices.shape)]
    grid[dim] = indices
    return reduced_into(x, tuple(grid), _cut_to(values, indices.shape[: values.ndim]), reduce, include_self)


operator("scatter_add")(lambda x, dim, indices, source: scatter(x, dim, indices, source, "add"))


@operator("index_reduce")
@along_an_axis
def index_reduce(
    x: Tensor, dim: int, indices: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    return reduced_into(x, key_along(dim, x, indices.flatten()), _with_an_axis(source), reduce, include_self)


@operator("put")
def put(x: Tensor, indices: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    combine = "add" if accumulate else "replace"
    return sg.scatter(x.flatten(), indices.flatten(), source.flatten(), combine=combine).reshape(x.shape)


def _places_among_true(mask: Tensor, length: int) -> Tensor:
    return sg.clip(sg.cumulative_sum(mask.flatten(), dtype=sg.int32) - 1, 0, length - 1)


@operator("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = sg.broadcast_arrays(x, mask)
    if not source.size or not x.size:
        return x
    return sg.where(mask, sg.take(source, _places_among_true(mask, source.size)).reshape(x.shape), x)


@operator("masked_scatter_backward")
def masked_scatter_backward(g: Tensor, mask: Tensor, shape: Shape) -> Tensor:
    mask, size = sg.broadcast_to(mask, g.shape), math.prod(shape)
    if not size or not g.size:
        return sg.zeros(shape, dtype=g.dtype)
    terms = sg.where(mask, g, 0).flatten()
    return sg.scatter_add(sg.zeros(size, dtype=g.dtype), _places_among_true(mask, size), terms).reshape(shape)


@operator("masked_select", reads_values=True)
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = sg.broadcast_arrays(x, mask)
    return x.flatten()[mask.flatten()]


@operator("nonzero", reads_values=True)
def nonzero(x: Tensor) -> Tensor:
    return sg.stack(sg.nonzero(x), axis=1) if x.ndim else sg.zeros((int(bool(x)), 0))


@operator("nonzero_static")
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.ndim or not x.size:
        return sg.full((size, x.ndim), fill_value)
    counts = sg.cumulative_sum(cast(x, sg.bool).flatten(), dtype=sg.int32)
    places = sg.searchsorted(counts, sg.arange(1, size + 1))
    axes = [places // math.prod(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.ndim)]
    return sg.where((places < x.size)[:, None], sg.stack(axes, axis=1), fill_value)


@operator("repeat_interleave.Tensor", reads_values=lambda node: argument(node, "output_size") is None)
def repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    if output_size is None:
        return sg.repeat(sg.arange(repeats.size), repeats)
    return sg.searchsorted(sg.cumulative_sum(repeats, dtype=sg.int32), sg.arange(output_size), side="right")


@operator("bincount", reads_values=True)
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0, *, dtype: Any) -> Tensor:
    if x.size and int(x.min()) < 0:
        raise ValueError("bincount: the values can't be negative")
    length = max(minlength, int(x.max()) + 1 if x.size else 0)
    return sg.scatter_add(sg.zeros(length, dtype=dtype), x, 1 if weights is None else weights)
