"""Reductions, scans and TopK."""

import math
from collections.abc import Callable
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_float
from shadergrad.core.spec import as_axes, as_axis
from shadergrad.onnx.operators.elementwise import divide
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


def _mean(x: Tensor, axes: Axes) -> Tensor:
    if is_float(x.dtype):
        return sg.mean(x, axis=axes, keepdims=True)
    total = _sum(x, axes)
    return divide(total, sg.full((), math.prod(x.shape[axis] for axis in axes), dtype=total.dtype))


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    largest = _maximum(widened(x), axes)
    shift = sg.where(sg.isfinite(largest), largest, 0)
    return sg.log(_sum(sg.exp(x - shift), axes)) + shift


def _squares(x: Tensor) -> Tensor:
    return sg.square(widened(x) if is_float(x.dtype) else x)


_REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceL1": lambda x, axes: _sum(abs(x), axes),
    "ReduceL2": lambda x, axes: sg.sqrt(_sum(_squares(x), axes)),
    "ReduceLogSum": lambda x, axes: sg.log(_sum(widened(x), axes)),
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
