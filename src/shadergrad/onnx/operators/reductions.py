"""Reductions, scans and TopK."""

import math
from collections.abc import Callable
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_float
from shadergrad.core.spec import as_axes, as_axis
from shadergrad.onnx.operators.indexing import sliced
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import ints, number
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.reductions import kept_shape

Axes = tuple[int, ...]


def _sum(x: Tensor, axes: Axes) -> Tensor:
    return sg.sum(x, axis=axes, keepdims=True)


def _extreme(function: Callable[..., Tensor], of_nothing: Callable[[Any], Any]) -> Callable[[Tensor, Axes], Tensor]:
    def reduce(x: Tensor, axes: Axes) -> Tensor:
        if not x.size:
            return sg.full(kept_shape(x.shape, axes), of_nothing(x.dtype), dtype=x.dtype)
        return function(x, axis=axes, keepdims=True)

    return reduce


_maximum = _extreme(sg.max, dtypes.lowest)


def _long(x: Tensor) -> Tensor:
    return x if x.dtype.itemsize == 8 else x.astype(sg.int64)


def _toward_zero(floor: Tensor, has_fraction: Tensor) -> Tensor:
    return sg.where((floor < 0) & has_fraction, floor + 1, floor)


def _mean(x: Tensor, axes: Axes) -> Tensor:
    if is_float(x.dtype):
        return sg.mean(x, axis=axes, keepdims=True)
    # The sum may not fit any integer type, but those of the quotients and of the remainders do.
    long, count = _long(x), max(math.prod(x.shape[axis] for axis in axes), 1)
    rest = _sum(long % count, axes)
    return _toward_zero(_sum(long // count, axes) + rest // count, rest % count != 0)


def _euclidean_norm(x: Tensor, axes: Axes) -> Tensor:
    norm = sg.linalg.vector_norm(x, axis=axes, keepdims=True)
    if is_float(x.dtype):
        return norm
    # A float has too few digits, so a Newton step follows. The squares may wrap around, but up to a norm of 2^38
    # their difference from the estimate's square is small enough to come out right.
    squares, estimate = _sum(sg.square(x.astype(sg.int64)), axes), sg.maximum(norm.astype(sg.int64), 1)
    root = estimate + (squares - estimate * estimate) // (2 * estimate)
    root = sg.where(squares - root * root < 0, root - 1, root)
    highest = dtypes.highest(x.dtype)
    large = sg.where(norm >= float(highest), highest, norm.astype(x.dtype))
    return sg.where(norm < 2.0**38, sg.minimum(root, min(highest, 2**62)).astype(x.dtype), large)


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    if not is_float(x.dtype) and x.size:
        largest = _maximum(x, axes)
        gaps = _long(largest) - _long(x)  # negative if it wraps around
        excess = sg.log(_sum(sg.where(gaps < 0, 0, sg.exp(-gaps.astype(sg.float32))), axes))
        return _toward_zero(largest + excess.astype(x.dtype), excess != sg.floor(excess))
    largest = _maximum(widened(x), axes)
    shift = sg.where(sg.isfinite(largest), largest, 0)
    return sg.log(_sum(sg.exp(x - shift), axes)) + shift


def _log_sum(x: Tensor, axes: Axes) -> Tensor:
    wide, shrink = widened(x), 2.0**-32
    total = _sum(wide, axes)
    return sg.where(sg.isfinite(total), sg.log(total), sg.log(_sum(wide * shrink, axes)) - math.log(shrink))


def _squares(x: Tensor) -> Tensor:
    return sg.square(widened(x) if is_float(x.dtype) else x)


_REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceL1": lambda x, axes: _sum(abs(x), axes),
    "ReduceL2": _euclidean_norm,
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _maximum,
    "ReduceMean": _mean,
    "ReduceMin": _extreme(sg.min, dtypes.highest),
    "ReduceProd": lambda x, axes: sg.prod(x, axis=axes, keepdims=True),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(_squares(x), axes),
}


def _reduction(reduce: Callable[[Tensor, Axes], Tensor]) -> Callable[..., Tensor]:
    def function(x: Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        given = [] if axes is None else ints(axes)
        chosen = as_axes("axes", given if given or noop_with_empty_axes else None, x.ndim)
        result = reduce(x, chosen).astype(x.dtype)
        return result if keepdims else sg.squeeze(result, chosen)

    return function


for _name, _reduce in _REDUCTIONS.items():
    operator(_name, reads="axes")(_reduction(_reduce))


def _position_of(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        index = find(sg.flip(x, axis=axis) if select_last_index else x, axis=axis, keepdims=bool(keepdims))
        return (x.shape[axis] - 1 - index if select_last_index else index).astype(sg.int64)

    return function


operator("ArgMax")(_position_of(sg.argmax))
operator("ArgMin")(_position_of(sg.argmin))


def _running(name: str) -> Callable[..., Tensor]:
    def function(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = as_axis("axis", number(axis), x.ndim)
        y = getattr(sg, name)(sg.flip(x, axis=axis) if reverse else x, axis=axis, include_initial=bool(exclusive))
        y = sliced(y, axis, 0, x.shape[axis])
        return sg.astype(sg.flip(y, axis=axis) if reverse else y, x.dtype)

    return function


operator("CumSum", reads="axis")(_running("cumulative_sum"))
operator("CumProd", reads="axis")(_running("cumulative_prod"))


@operator("TopK", reads="k", takes_sizes=True)
def top_k(x: Tensor, k: Any = None, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    values, indices = sg.topk(x, number(k), axis=axis, largest=bool(largest))
    return values, indices.astype(sg.int64)
