"""Operators that only move elements."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType
from shadergrad.core.sizes import greatest, is_same
from shadergrad.core.spec import Shape
from shadergrad.pytorch.operators.common import axes_of, cast, gradients, key_along, number_as
from shadergrad.pytorch.strides import is_row_major, is_view, source_of
from shadergrad.pytorch.table import argument, operator

_NO_END = 2**63 - 1

operator("view.default _unsafe_view _reshape_copy _reshape_alias")(lambda x, size, *_: x.reshape(size))
operator("permute")(lambda x, dims: sg.permute_dims(x, dims))
operator("t")(lambda x: x.T)
operator("transpose.int")(lambda x, first, second: x.swapaxes(first, second) if x.ndim else x)
operator("unsqueeze")(lambda x, dim: sg.expand_dims(x, dim))
operator("flip")(lambda x, dims: sg.flip(x, axis=dims) if x.ndim and dims else x)
operator("repeat")(lambda x, repeats: sg.tile(x, repeats))
operator("select.int")(lambda x, dim, index: x[key_along(dim, x, index)])
operator("tril")(lambda x, diagonal=0: sg.tril(x, k=diagonal))
operator("triu")(lambda x, diagonal=0: sg.triu(x, k=diagonal))


@operator("squeeze")
def squeeze(x: Tensor, dim: Any = None) -> Tensor:
    return x if dim == () else sg.squeeze(x, tuple(axis for axis in axes_of(x, dim) if x.shape[axis] == 1))


@operator("expand")
def expand(x: Tensor, size: Shape, *, implicit: bool = False) -> Tensor:
    own = (1,) * (len(size) - x.ndim) + x.shape
    return sg.broadcast_to(x, [old if is_same(new, -1) else new for old, new in zip(own, size, strict=True)])


@operator("prims.broadcast_in_dim")
def broadcast_in_dim(x: Tensor, shape: Shape, places: Sequence[int]) -> Tensor:
    sizes = dict(zip(places, x.shape, strict=True))
    return sg.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


@operator("cat")
def cat(tensors: Sequence[Tensor], dim: int = 0, *, dtype: DType) -> Tensor:
    parts = [cast(x, dtype) for x in tensors if not is_same(x.shape, (0,))]  # an empty vector goes with any shape
    return sg.concat(parts, axis=dim) if parts else tensors[0]


def _slice_key(x: Tensor, dim: int, start: int | None, end: int | None, step: int) -> tuple[Any, ...]:
    return key_along(dim, x, slice(start, None if is_same(end, _NO_END) else end, step))


@operator("slice.Tensor")
def slice_(x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    return x[_slice_key(x, dim, start, end, step)]


@operator("slice_scatter")
def slice_scatter(
    x: Tensor, source: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return x.at[_slice_key(x, dim, start, end, step)].set(source)


operator("select_scatter")(lambda x, source, dim, index: x.at[key_along(dim, x, index)].set(source))


@operator("split_with_sizes")
def split_with_sizes(x: Tensor, sizes: Shape, dim: int = 0) -> list[Tensor]:
    return [slice_(x, dim, *ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


@operator("roll")
def roll(x: Tensor, shifts: Shape, dims: Shape = ()) -> Tensor:
    return x if not x.size else sg.roll(x, shifts, axis=dims) if dims else sg.roll(x, shifts[0])


@operator("diagonal")
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return sg.linalg.diagonal(sg.moveaxis(x, (dim1, dim2), (-2, -1)), offset=offset)


@operator("diagonal_scatter")
def diagonal_scatter(x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    steps = sg.arange(source.shape[-1])
    matrices = sg.moveaxis(x, (dim1, dim2), (-2, -1))
    written = matrices.at[..., steps + max(-offset, 0), steps + max(offset, 0)].set(source)
    return sg.moveaxis(written, (-2, -1), (dim1, dim2))


@operator("unfold")
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.ndim:
        return x.reshape(1)[:size]
    starts = sg.arange((x.shape[dim] - size) // step + 1) * step
    return sg.moveaxis(sg.take(x, starts[:, None] + sg.arange(size), axis=dim), dim % x.ndim + 1, -1)


def _positions(size: Shape, stride: Shape, offset: int) -> Tensor:
    positions = sg.full((), offset)
    for length, step in zip(size, stride, strict=True):
        positions = positions[..., None] + sg.arange(length) * step
    return positions


@operator("as_strided", when=is_row_major)
def as_strided(x: Tensor, size: Shape, stride: Shape, offset: int) -> Tensor:
    order = sorted(range(len(size)), key=lambda axis: -stride[axis])
    sizes = [size[axis] for axis in order]
    if all(size[axis] == 1 or stride[axis] == math.prod(sizes[place + 1 :]) for place, axis in enumerate(order)):
        block = x.flatten()[offset : offset + math.prod(size)].reshape(sizes)
        return sg.permute_dims(block, [order.index(axis) for axis in range(len(size))])
    return sg.take(x, _positions(size, stride, offset))


@operator("as_strided_scatter", when=is_row_major)
def as_strided_scatter(x: Tensor, source: Tensor, size: Shape, stride: Shape, offset: int) -> Tensor:
    return sg.scatter(x.flatten(), _positions(size, stride, offset), source).reshape(x.shape)


def _widths(x: Tensor, padding: Shape) -> list[tuple[int, int]]:
    """PyTorch lists both ends of the last axis first."""
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


def _padded(x: Tensor, padding: Shape, mode: str, **settings: Any) -> Tensor:
    """A negative width cuts."""
    widths = _widths(x, padding)
    y = sg.pad(x, [(greatest(before, 0), greatest(after, 0)) for before, after in widths], mode, **settings)
    ends = zip(widths, y.shape, strict=True)
    return y[tuple(slice(greatest(-before, 0), size - greatest(-after, 0)) for (before, after), size in ends)]


@operator("constant_pad_nd")
def constant_pad(x: Tensor, padding: Shape, value: Any = 0) -> Tensor:
    return _padded(x, padding, "constant", constant_values=number_as(value, x.dtype)) if padding else x


operator("reflection_pad1d reflection_pad2d reflection_pad3d")(lambda x, padding: _padded(x, padding, "reflect"))
operator("replication_pad1d replication_pad2d replication_pad3d")(lambda x, padding: _padded(x, padding, "edge"))


@operator("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def replication_pad_backward(g: Tensor, x: Tensor, padding: Shape) -> Tensor:
    return gradients(lambda x: _padded(x, padding, "edge"), g, x)[0]


@operator("resize", when=lambda node: argument(node, "self").is_contiguous() and not is_view(source_of(node)))
def resize(x: Tensor, size: Shape) -> Tensor:
    count = math.prod(size)
    return sg.pad(x.flatten()[:count], (0, max(count - x.size, 0))).reshape(size)
