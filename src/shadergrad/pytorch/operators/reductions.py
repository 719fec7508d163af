"""Reductions and running totals."""

import math
from collections.abc import Callable
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType, is_bool, is_complex, is_inexact
from shadergrad.pytorch.operators.common import along_an_axis, axes_of, cast, key_along, widened
from shadergrad.pytorch.table import operator


def _register(names: str, function: Callable[..., Tensor]) -> None:
    def reduce(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: DType) -> Tensor:
        return function(cast(x, dtype), axis=axes_of(x, dim), keepdims=keepdim)

    operator(names)(reduce)


_register("sum", sg.sum)
_register("mean", sg.mean)
_register("prod", sg.prod)
_register("amax max.default", sg.max)
_register("amin min.default", sg.min)


def _register_truth(name: str) -> None:
    def reduce(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        return getattr(sg, name)(x, axis=() if dim == () else axes_of(x, dim), keepdims=keepdim)

    operator(name)(reduce)


def _register_extreme(name: str) -> None:
    def position(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        x = cast(x, sg.int8) if is_bool(x.dtype) else x
        return getattr(sg, f"arg{name}")(x, axis=dim if x.ndim else None, keepdims=keepdim)

    @along_an_axis
    def with_position(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
        """Through the position, so that one of equal values gets the whole gradient."""
        places = position(x, dim, True)
        values = sg.take_along_axis(x, places, axis=dim)
        return (values, places) if keepdim else (sg.squeeze(values, dim), sg.squeeze(places, dim))

    operator(f"arg{name}")(position)
    operator(f"{name}.dim")(with_position)


for _name in ("any", "all"):
    _register_truth(_name)
for _name in ("max", "min"):
    _register_extreme(_name)


@operator("var.correction")
def var(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    if is_complex(x.dtype):
        return sum(var(part, dim, correction=correction, keepdim=keepdim) for part in (x.real, x.imag))  # type: ignore[return-value]
    axes, correction = axes_of(x, dim), 1 if correction is None else correction
    count = math.prod(x.shape[axis] for axis in axes)
    if count <= correction:  # PyTorch divides by zero
        return sg.var(widened(x), axis=axes, keepdims=keepdim) * math.inf
    return sg.var(widened(x), axis=axes, correction=correction, keepdims=keepdim)


@operator("var_mean.correction")
def var_mean(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    return var(x, dim, correction=correction, keepdim=keepdim), sg.mean(x, axis=axes_of(x, dim), keepdims=keepdim)


@operator("linalg_vector_norm")
def vector_norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: DType) -> Tensor:
    x = x if is_complex(x.dtype) else cast(x, dtype)
    return sg.linalg.vector_norm(x, axis=axes_of(x, dim), keepdims=keepdim, ord=ord)


@operator("cumsum")
@along_an_axis
def cumsum(x: Tensor, dim: int, *, dtype: DType) -> Tensor:
    return sg.cumulative_sum(cast(x, dtype), axis=dim)


@operator("cumprod")
@along_an_axis
def cumprod(x: Tensor, dim: int, *, dtype: DType) -> Tensor:
    return sg.cumulative_prod(cast(x, dtype), axis=dim)


def _shifted(x: Tensor, dim: int, distance: int, first: Tensor) -> Tensor:
    """`x` moved on along an axis, after the start of `first`."""
    return sg.concat([first[key_along(dim, x, slice(distance))], x[key_along(dim, x, slice(-distance))]], axis=dim)


def _doublings(length: int) -> list[int]:
    return [1 << power for power in range(max(length - 1, 0).bit_length())]


@operator("logcumsumexp _logcumsumexp")
@along_an_axis
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    x = widened(x)
    for distance in _doublings(x.shape[dim]):
        x = sg.logaddexp(x, _shifted(x, dim, distance, sg.full_like(x, -math.inf)))
    return x


def _register_running_extreme(name: str, keeps: Callable[[Tensor, Tensor], Tensor]) -> None:
    @along_an_axis
    def running(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        """The last of equal values wins, and a NaN stays."""
        places = sg.broadcast_to(sg.arange(x.shape[dim]).reshape(x.shape[dim], *[1] * (~dim % x.ndim)), x.shape)
        for distance in _doublings(x.shape[dim]):
            earlier = _shifted(x, dim, distance, x)
            is_kept = keeps(x, earlier) | sg.isnan(x) if is_inexact(x.dtype) else keeps(x, earlier)
            x, places = (
                sg.where(is_kept, x, earlier),
                sg.where(is_kept, places, _shifted(places, dim, distance, places)),
            )
        return x, places

    operator(name)(running)


_register_running_extreme("cummax", sg.greater_equal)
_register_running_extreme("cummin", sg.less_equal)
