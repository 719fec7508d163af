"""Sorting, searching and order statistics."""

from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.pytorch.operators.common import along_an_axis, cast, promoted, tensor_as
from shadergrad.pytorch.table import operator


@operator("sort")
@along_an_axis
def sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> tuple[Tensor, Tensor]:
    order = sg.argsort(x, axis=dim, descending=descending)
    return sg.take_along_axis(x, order, axis=dim), order


@operator("topk")
@along_an_axis
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, ...]:
    return tuple(sg.topk(x, k, axis=dim, largest=largest))


def _at_rank(x: Tensor, dim: int, ranks: Tensor, keepdim: bool) -> tuple[Tensor, Tensor]:
    """`ranks` has the axes of `x`, with `dim` of length 1."""
    places = sg.take_along_axis(sg.argsort(x, axis=dim), ranks, axis=dim)
    values = sg.take_along_axis(x, places, axis=dim)
    return (values, places) if keepdim else (sg.squeeze(values, dim), sg.squeeze(places, dim))


@operator("kthvalue")
@along_an_axis
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _at_rank(x, dim, sg.full((1,) * x.ndim, k - 1), keepdim)


def _numbers_along(x: Tensor, dim: int) -> Tensor:
    return sg.sum(~sg.isnan(x), axis=dim, keepdims=True)


@operator("median.dim")
@along_an_axis
def median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The lower of the two middle values, or the first NaN. NaNs are sorted last."""
    count = _numbers_along(x, dim)
    return _at_rank(x, dim, sg.where(count < x.shape[dim], count, (count - 1) // 2), keepdim)


@operator("nanmedian.dim")
@along_an_axis
def nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _at_rank(x, dim, sg.maximum(_numbers_along(x, dim) - 1, 0) // 2, keepdim)


operator("median.default")(lambda x: median(x.flatten(), 0)[0] if x.size else sg.full((), sg.nan))
operator("nanmedian.default")(lambda x: nanmedian(x.flatten(), 0)[0] if x.size else sg.full((), sg.nan))


@operator("searchsorted")
def searchsorted(
    rows: Tensor, x: Any, *, out_int32: bool = False, right: bool = False, side: Any = None, sorter: Any = None
) -> Tensor:
    right = right or side == "right"
    rows = rows if sorter is None else sg.take_along_axis(rows, sorter)
    rows, x = promoted(rows, x if isinstance(x, Tensor) else tensor_as(x, sg.result_type(rows, x)))
    if rows.ndim == 1:
        return sg.searchsorted(rows, x, side="right" if right else "left")
    # A binary search in each row: `found` elements are known to come before `x`.
    length, found = rows.shape[-1], sg.zeros(x.shape, dtype=sg.int32)
    for power in reversed(range(length.bit_length())):
        further = found + (1 << power)
        last = sg.take_along_axis(rows, sg.minimum(further, length) - 1)
        found = sg.where((further <= length) & ~(last > x if right else last >= x), further, found)
    return found


operator("bucketize")(lambda x, boundaries, **settings: searchsorted(boundaries, x, **settings))


@operator("histc")
def histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    x = sg.stop_gradient(x.flatten())
    low, high = (x.min(), x.max()) if min == max and x.size else (tensor_as(min, x.dtype), tensor_as(max, x.dtype))
    margin = cast(low == high, x.dtype)
    low, high = low - margin, high + margin
    places = sg.clip(cast((x - low) * bins / (high - low), sg.int32), 0, bins - 1)
    return sg.scatter_add(sg.zeros(bins, dtype=sg.int32), places, (x >= low) & (x <= high))


@operator("mode")
@along_an_axis
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The least of the commonest values, where it stands last."""
    rows = sg.moveaxis(sg.sort(sg.stop_gradient(x), axis=dim), dim, -1)
    so_far = sg.arange(x.shape[dim]) - searchsorted(rows, rows)
    return _at_rank(x, dim, sg.moveaxis(sg.argmax(so_far, axis=-1, keepdims=True), -1, dim), keepdim)


operator("_unique", reads_values=True)(lambda *arguments: unique(*arguments)[:2])  # type: ignore[has-type]


@operator("_unique2", reads_values=True)
def unique(x: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    found, nothing = sg.unique_all(x), sg.zeros(0)
    return (
        found.values,
        found.inverse_indices if return_inverse else nothing,
        found.counts if return_counts else nothing,
    )
