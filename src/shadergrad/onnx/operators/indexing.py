"""Slices, the Gather and Scatter families, and the operators whose result's shape depends on data."""

import math
from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import accumulator, is_float
from shadergrad.core.sizes import greatest
from shadergrad.core.spec import Shape, around_axis, as_axes, as_axis, strides_of
from shadergrad.onnx.limits import check_iterations
from shadergrad.onnx.quantized import Quantized
from shadergrad.onnx.registry import operator
from shadergrad.onnx.size_arrays import SizeArray
from shadergrad.onnx.values import Value, choice, ints, table, tensor
from shadergrad.ops.gathering import require_in_range
from shadergrad.primitives.elementwise import widened

_COMBINATIONS = {"none": "replace", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum", "mean": "add"}


def sliced(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    return x[(slice(None),) * axis + (slice(start, stop),)]


@operator("Slice", reads="starts ends axes steps", takes_sizes=True)
def slice_of(x: Tensor, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None) -> Tensor:
    count, key = len(ints(starts)), [slice(None)] * x.ndim
    chosen = as_axes("axes", range(count) if axes is None else ints(axes), x.ndim)
    strides = [1] * count if steps is None else ints(steps)
    if not len(chosen) == len(ints(ends)) == len(strides) == count:
        raise ValueError("starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(chosen, ints(starts), ints(ends), strides, strict=True):
        # Unlike Python, a start before the first is the first.
        key[axis] = slice(greatest(start, -x.shape[axis]) if start < 0 and step < 0 else start, end, step)
    return x[tuple(key)]


@operator("Gather", constants="data", peeks="indices", takes_sizes=True)
def gather(data: Value, indices: Value, *, axis: int = 0) -> Tensor:
    if isinstance(data, Quantized):
        return data.take(tensor(indices), as_axis("axis", axis, len(data.shape)))
    x = tensor(data)
    axis = as_axis("axis", axis, x.ndim)
    if isinstance(indices, np.ndarray | SizeArray) and indices.shape == ():
        return x[(slice(None),) * axis + (*ints(indices),)]
    return sg.take(x, tensor(indices), axis=axis)


def _from_start(indices: Tensor, lengths: Any) -> Tensor:
    """As int32, counted from the start and clamped, so that an index can't stray into another row."""
    narrow = indices.astype(sg.int32)
    return sg.clip(sg.where(narrow < 0, narrow + lengths, narrow), 0, lengths - 1)


def _element_positions(shape: Shape, indices: Tensor, axis: int) -> Tensor:
    """The flat position of the element that each index names."""
    axis = as_axis("axis", axis, len(shape))
    if indices.ndim != len(shape) or any(indices.shape[a] > shape[a] for a in range(len(shape)) if a != axis):
        raise ValueError(f"indices of shape {indices.shape} don't fit shape {shape}")
    require_in_range("indices", indices, shape[axis])
    strides = strides_of(shape)
    positions = _from_start(indices, shape[axis]) * strides[axis]
    for other, size in enumerate(indices.shape):
        if other != axis and size > 1:
            positions = positions + sg.arange(size).reshape(size, *(1,) * (len(shape) - other - 1)) * strides[other]
    return positions


def _rows(x: Tensor, indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, Tensor]:
    """`x` with its indexed axes merged into one, and the row of that which each index tuple names."""
    end = batch_dims + (indices.shape[-1] if indices.ndim else 0)
    if not 0 <= batch_dims < indices.ndim or end > x.ndim or x.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise ValueError(f"indices of shape {indices.shape} don't fit shape {x.shape}")
    lengths, batch = x.shape[batch_dims:end], x.shape[:batch_dims]
    require_in_range("indices", indices, greatest(0, *lengths))
    rows = sg.sum(_from_start(indices, table(lengths)) * table(strides_of(lengths)), axis=-1)
    if batch_dims:
        rows = rows + sg.arange(math.prod(batch)).reshape(batch + (1,) * (rows.ndim - batch_dims)) * math.prod(lengths)
    return x.reshape(math.prod(x.shape[:end]), *x.shape[end:]), rows


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return sg.take(x.flatten(), _element_positions(x.shape, indices, axis), axis=0)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return sg.take(*_rows(x, indices, batch_dims), axis=0)


def _scatter(x: Tensor, rows: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if updates.shape != rows.shape + x.shape[1:]:
        raise ValueError(f"the updates must have shape {rows.shape + x.shape[1:]}")
    combine = _COMBINATIONS[choice("reduction", reduction, *_COMBINATIONS)]
    if reduction != "mean":
        return sg.scatter(x, rows, updates, combine=combine)
    wide = widened(x) if is_float(x.dtype) else x.astype(accumulator(x.dtype))
    total, count = sg.scatter_add(wide, rows, updates), sg.scatter_add(sg.ones_like(wide), rows, 1)
    return (total / count if is_float(x.dtype) else total // count).astype(x.dtype)


@operator("Scatter ScatterElements")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return _scatter(x.flatten(), _element_positions(x.shape, indices, axis), updates, reduction).reshape(x.shape)


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scatter(*_rows(x, indices), updates, reduction).reshape(x.shape)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = as_axis("axis", axis, cache.ndim)
    (outer, length, inner), count = around_axis(cache.shape, axis), update.shape[axis]
    is_circular = choice("mode", mode, "linear", "circular") == "circular"
    if update.shape != (*cache.shape[:axis], count, *cache.shape[axis + 1 :]) or count > length:
        raise ValueError(f"an update of shape {update.shape} doesn't fit a cache of shape {cache.shape}")
    if starts is None or not update.size:
        return sg.dynamic_update_slice(cache, update, (0,) * cache.ndim)
    places = starts.astype(sg.int32).reshape(-1, 1, 1) + sg.arange(count)
    places = places % length if is_circular else places
    first_rows = sg.arange(outer).reshape(cache.shape[0] if axis else 1, -1, 1) * length
    rows = sg.where((places >= 0) & (places < length), first_rows + places, outer * length)  # which is dropped
    updated = cache.reshape(outer * length, inner).at[rows.flatten()].set(update.reshape(outer * count, inner))
    return updated.reshape(cache.shape)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    if {batch_axis, time_axis} != {0, 1}:
        raise ValueError("batch_axis and time_axis must be 0 and 1, in either order")
    times = sg.arange(x.shape[time_axis]).reshape(x.shape[time_axis], *(1,) * (x.ndim - time_axis - 1))
    ends = lengths.astype(sg.int32).reshape(x.shape[batch_axis], *(1,) * (x.ndim - batch_axis - 1))
    source = sg.where(times < ends, ends - 1 - times, times)
    return gather_elements(x, sg.broadcast_to(source, x.shape), axis=time_axis)


@operator("NonZero", splits=True)
def nonzero(x: Tensor) -> Tensor:
    coordinates = sg.stack(sg.nonzero(x if x.ndim else x.flatten())).astype(sg.int64)
    return coordinates[: x.ndim]


@operator("Compress", splits=True)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    if condition.ndim != 1:
        raise ValueError("the condition must have one axis")
    length = x.size if axis is None else x.shape[as_axis("axis", axis, x.ndim)]
    return sg.take(x, sg.nonzero(condition[:length])[0], axis=axis)


@operator("Unique", splits=True)
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (x.flatten(), 0) if axis is None else (x, as_axis("axis", axis, x.ndim))
    count = x.shape[axis]
    if not count:
        return x, *(sg.zeros(0, dtype=sg.int64),) * 3
    rows, order = sg.moveaxis(x, axis, 0).reshape(count, x.size // count), sg.arange(count)
    check_iterations(rows.shape[1])
    for column in reversed(range(rows.shape[1])):  # stable sorts from the last column give the dictionary's order
        order = sg.take(order, sg.argsort(sg.take(rows[:, column], order), stable=True))
    rows = sg.take(rows, order, axis=0)
    is_first = sg.pad(sg.any(rows[1:] != rows[:-1], axis=1), (1, 0), constant_values=True)
    (starts,) = sg.nonzero(is_first)
    first = sg.take(order, starts)
    counts = sg.pad(starts[1:], (0, 1), constant_values=count) - starts
    inverse = sg.take(sg.cumulative_sum(is_first) - 1, sg.argsort(order))
    if not sorted:
        by_appearance = sg.argsort(first)
        first, counts = sg.take(first, by_appearance), sg.take(counts, by_appearance)
        inverse = sg.take(sg.argsort(by_appearance), inverse)
    return sg.take(x, first, axis=axis), *(indices.astype(sg.int64) for indices in (first, inverse, counts))
