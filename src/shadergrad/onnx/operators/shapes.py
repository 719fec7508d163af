"""Operators that make tensors, or ask about or change their shape. The structural ones also take host values."""

import itertools
import math
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import HostArray
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import as_axes, as_axis, broadcast, ceil_div
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.operators.indexing import sliced
from shadergrad.onnx.registry import operator
from shadergrad.onnx.size_arrays import host_value
from shadergrad.onnx.values import Value, choice, dtype_of, ints, number, tensor


@operator("Identity", structural=True)
def identity(x: Value) -> Value:
    return x


@operator("Shape", structural=True)
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    sizes = x.shape[start:end]
    return host_value(sizes, (len(sizes),), sg.int64)


@operator("Size", structural=True)
def size_of(x: Value) -> Value:
    return host_value([x.size], (), sg.int64)


@operator("Reshape", reads="shape", structural=True, takes_sizes=True)
def reshape(x: Value, shape: HostArray, *, allowzero: int = 0) -> Value:
    sizes = ints(shape)
    if any(size < -1 for size in sizes) or (not allowzero and 0 in sizes[x.ndim :]):
        raise ValueError(f"can't turn shape {x.shape} into {sizes}")
    return x.reshape([x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(sizes)])


@operator("Flatten", structural=True)
def flatten(x: Value, *, axis: int = 1) -> Value:
    if not -x.ndim <= axis <= x.ndim:
        raise ValueError(f"axis {axis} is out of range")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", reads="axes", structural=True)
def squeeze(x: Value, axes: Any = None) -> Value:
    given = [] if axes is None else ints(axes)
    dropped = as_axes("axes", given, x.ndim) if given else [axis for axis, size in enumerate(x.shape) if size == 1]
    if any(x.shape[axis] != 1 for axis in dropped):
        raise ValueError(f"axes {given} are not all of size 1")
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze", reads="axes", structural=True)
def unsqueeze(x: Value, axes: Any = None) -> Value:
    rank, sizes = x.ndim + len(ints(axes)), iter(x.shape)
    added = as_axes("axes", ints(axes), rank)
    return x.reshape([1 if axis in added else next(sizes) for axis in range(rank)])


@operator("Transpose", structural=True)
def transpose(x: Value, *, perm: Any = None) -> Value:
    return x.transpose(perm)


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    # Exporters start a growing tensor from an empty one of any shape.
    return sg.concat([part for part in parts if part.size] or parts, axis=axis)


def pieces(x: Tensor, axis: int, sizes: list[int]) -> list[Tensor]:
    if any(size < 0 for size in sizes) or sum(sizes) != x.shape[axis]:
        raise ValueError(f"can't split {x.shape[axis]} elements into {sizes}")
    ends = itertools.accumulate(sizes)
    return [sliced(x, axis, end - size, end) for size, end in zip(sizes, ends, strict=True)]


@operator("Split", reads="split", takes_sizes=True)
def split(x: Tensor, split: Any = None, *, outputs: int, axis: int = 0, num_outputs: int = 0) -> tuple[Tensor, ...]:
    axis = as_axis("axis", axis, x.ndim)
    if split is not None and len(split):
        return tuple(pieces(x, axis, ints(split)))
    size = ceil_div(x.shape[axis], num_outputs or outputs)
    return tuple(sliced(x, axis, index * size, (index + 1) * size) for index in range(outputs))


@operator("Expand", reads="shape", takes_sizes=True)
def expand(x: Tensor, shape: HostArray) -> Tensor:
    return sg.broadcast_to(x, broadcast("expand", x.shape, tuple(ints(shape))))


@operator("Tile", reads="repeats", takes_sizes=True)
def tile(x: Tensor, repeats: HostArray) -> Tensor:
    if repeats.size != x.ndim:
        raise ValueError(f"{ints(repeats)} is not a count for each axis")
    return sg.tile(x, tuple(ints(repeats)))


@operator("Pad", reads="pads axes", peeks="value", takes_sizes=True)
def pad(x: Tensor, pads: Any = None, value: Value = None, axes: Any = None, *, mode: str = "constant") -> Tensor:
    chosen, counts = as_axes("axes", None if axes is None else ints(axes), x.ndim), ints(pads)
    if len(counts) != 2 * len(chosen):
        raise ValueError(f"{counts} is not two counts for each of {len(chosen)} axes")
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, counts, counts[len(chosen) :], strict=False):
        size = x.shape[axis] + before + after
        if size < 0:
            raise ValueError(f"pads {counts} remove more than there is")
        x = sliced(x, axis, greatest(-before, 0), greatest(x.shape[axis] + least(after, 0), 0))
        first = least(greatest(before, 0), size)
        widths[axis] = (first, size - first - x.shape[axis])
    check_size([size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)], x.dtype.itemsize)
    if value is None or not getattr(value, "size", 1):
        value = 0
    value = value.reshape(()) if isinstance(value, Tensor) else number(value)
    return sg.pad(x, widths, choice("mode", mode, "constant", "reflect", "edge", "wrap"), constant_values=value)


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    depth = channels // blocksize**2
    if choice("mode", mode, "DCR", "CRD") == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, depth, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, depth, height * blocksize, width * blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    order = (0, 3, 5, 1, 2, 4) if choice("mode", mode, "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize).transpose(order)
    return blocks.reshape(batch, channels * blocksize**2, rows, columns)


@operator("ConstantOfShape", reads="shape", takes_sizes=True)
def constant_of_shape(shape: HostArray, *, value: HostArray | None = None) -> Tensor:
    return sg.zeros(ints(shape)) if value is None else sg.full(ints(shape), number(value), dtype=value.dtype)


@operator("Range", reads="start limit delta", takes_sizes=True)
def range_of(start: HostArray, limit: HostArray, delta: HostArray, *, stash_type: int = 1) -> Tensor:
    return sg.arange(number(start), number(limit), number(delta), dtype=start.dtype)


def _above_diagonal(x: Value) -> Tensor:
    rows, columns = x.shape[-2:]
    return sg.arange(columns) - sg.arange(rows)[:, None]


@operator("EyeLike", structural=True)
def eye_like(x: Value, *, k: int = 0, dtype: int = 0) -> Tensor:
    return (_above_diagonal(x) == k).astype(dtype_of(dtype) if dtype else x.dtype)


@operator("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    offset = 0 if k is None else k.reshape(())
    kept = _above_diagonal(x) >= offset if upper else _above_diagonal(x) <= offset
    return sg.where(kept, x, sg.zeros((), dtype=x.dtype))


@operator("OneHot", reads="depth", peeks="values", takes_sizes=True)
def one_hot(indices: Tensor, depth: HostArray, values: Value, *, axis: int = -1) -> Tensor:
    count, axis = math.trunc(number(depth)), as_axis("axis", axis, indices.ndim + 1)
    if count < 1 or values.shape != (2,):
        raise ValueError("needs a positive depth and two values")
    positions = sg.expand_dims(indices.astype(sg.int64), axis)
    classes = sg.arange(count).reshape(count, *(1,) * (indices.ndim - axis))
    off, on = tensor(values)
    return sg.where((positions == classes) | (positions == classes - count), on, off)
