"""PyTorch's conventions for types, axes and gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType, highest, is_bool, is_inexact, is_integer, kind_of, lowest, working_dtype

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def cast(x: Tensor, dtype: DType) -> Tensor:
    return sg.astype(x, dtype, copy=False)


def widened(x: Tensor) -> Tensor:
    """Half precision as float32, which PyTorch computes it in too."""
    return cast(x, working_dtype(x.dtype))


def number_as(number: Any, dtype: DType) -> Any:
    """A Python number as PyTorch converts it: integers wrap around."""
    if is_bool(dtype):
        return bool(number)
    if is_inexact(dtype):
        return number if isinstance(number, complex) else number * 1.0
    number = number + 0 if isinstance(number, int) else int(number)
    if type(number) is int and is_integer(dtype):
        return (number - lowest(dtype)) % (highest(dtype) - lowest(dtype) + 1) + lowest(dtype)
    return number


def operand_as(x: Any, dtype: DType) -> Any:
    return cast(x, dtype) if isinstance(x, Tensor) else None if x is None else number_as(x, dtype)


def tensor_as(x: Any, dtype: DType) -> Tensor:
    return cast(x, dtype) if isinstance(x, Tensor) else sg.full((), number_as(x, dtype), dtype=dtype)


def promoted(*operands: Any) -> list[Any]:
    """In one type. A tensor without axes, like a number, can only raise the kind of those with axes."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    strong = [x.dtype for x in tensors if x.ndim] or [x.dtype for x in tensors]
    rank = max(_RANKS[kind_of(dtype)] for dtype in strong)
    dtype = sg.result_type(*strong, *(x.dtype for x in tensors if _RANKS[kind_of(x.dtype)] > rank))
    return [cast(x, dtype) if isinstance(x, Tensor) else x for x in operands]


def axes_of(x: Tensor, dim: int | Sequence[int] | None) -> tuple[int, ...]:
    """No axes mean all of them, and a tensor without any accepts 0 and -1."""
    dims = [dim] if isinstance(dim, int) else dim
    return tuple(axis % x.ndim for axis in dims) if dims and x.ndim else tuple(range(x.ndim))


def along_an_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that needs an axis: a tensor without any counts as having one element."""

    @functools.wraps(function)
    def run(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if x.ndim:
            return function(x, *args, **kwargs)
        result = function(x.reshape(1), *args, **kwargs)
        return [item.reshape(()) for item in result] if isinstance(result, tuple) else result.reshape(())

    return run


def key_along(axis: int, x: Tensor, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (axis % x.ndim), item)


def per_axis(values: int | Sequence[int], rank: int) -> tuple[int, ...]:
    items = (values,) if isinstance(values, int) else tuple(values)
    return items * rank if len(items) == 1 else items


def gradients(function: Callable[..., Tensor], g: Tensor, *primals: Tensor) -> tuple[Tensor, ...]:
    """A backward operator from our gradient of the forward one. `jit` drops the forward work that isn't used."""
    found: tuple[Tensor, ...] = sg.vjp(function, *primals)[1](g)
    return found
