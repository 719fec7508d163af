"""Sorting and searching. NaN counts as larger than everything, and equal values keep their order."""

from typing import Any, NamedTuple

from shadergrad.core.dtypes import highest, int32, int64, is_inexact, lowest
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import as_int
from shadergrad.core.spec import around_axis, as_axis
from shadergrad.ops.data_types import promoted
from shadergrad.ops.gathering import as_indices, require_in_range
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.gathering import GATHER
from shadergrad.primitives.movement import TAKE
from shadergrad.primitives.sorting import ARGSORT, SEARCH, SORT, ArgSort


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def _with_axis(operation: str, x: Any, axis: int | None) -> tuple[Tensor, int]:
    x = as_tensor(x)
    return (x.flatten(), 0) if axis is None else (x, as_axis(operation, axis, x.shape))


def _order(x: Tensor, axis: int, descending: bool, kept: int) -> Tensor:
    order = apply(ARGSORT, ArgSort(bool(descending), kept), x.reshape(around_axis(x.shape, axis)))
    return order.reshape((*x.shape[:axis], kept, *x.shape[axis + 1 :]))


def _in_order(x: Tensor, order: Tensor, axis: int) -> Tensor:
    return apply(GATHER, None, *(t.reshape(around_axis(t.shape, axis)) for t in (x, order))).reshape(order.shape)


def argsort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The indices that sort `x` along `axis`. The sort is stable whatever `stable` says."""
    x, axis = _with_axis("argsort", x, axis)
    return _order(x, axis, descending, x.shape[axis])


def sort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """`x` sorted along `axis`. The sort is stable whatever `stable` says."""
    x, axis = _with_axis("sort", x, axis)
    return apply(SORT, bool(descending), x.reshape(around_axis(x.shape, axis))).reshape(x.shape)


def topk(x: Any, k: int, /, *, axis: int = -1, largest: bool = True) -> TopK:
    """The `k` largest or smallest values along `axis`, best first, and their indices.

    >>> [x.tolist() for x in sg.topk([3, 9, 1, 7], 2)]
    [[9, 7], [1, 3]]
    """
    if not hasattr(k, "__index__"):
        raise TypeError(f"topk: k must be an integer, not {k!r}")
    (x, axis), k = _with_axis("topk", x, axis), as_int(k)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"topk: can't take {k} elements along axis {axis} of shape {x.shape}")
    order = _order(x, axis, largest, k)
    return TopK(_in_order(x, order, axis), order)


def searchsorted(x1: Any, x2: Any, /, *, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each of `x2` would go in the ascending vector `x1`: before its equals, or after them for "right"."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    if type(x2) in (int, float):
        x1 = as_tensor(x1)
        holds_it = is_inexact(x1.dtype) or (type(x2) is int and lowest(x1.dtype) <= x2 <= highest(x1.dtype))
        x2 = xp.asarray(x2, dtype=x1.dtype if holds_it else int64 if type(x2) is int else None, device=x1.device)
    ascending, values = promoted(x1, x2)
    if ascending.ndim != 1:
        raise ValueError(f"searchsorted: needs a vector to search, not shape {ascending.shape}")
    if sorter is not None:
        sorter = as_indices("searchsorted", sorter, ascending)
        if sorter.shape != ascending.shape:
            raise ValueError(f"searchsorted: a sorter of shape {sorter.shape} doesn't fit shape {ascending.shape}")
        require_in_range("searchsorted", sorter, ascending.size)
        ascending = apply(TAKE, 0, ascending, sorter)
    return apply(SEARCH, side, ascending, values) if ascending.size else xp.zeros_like(values, dtype=int32)
