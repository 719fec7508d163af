"""Host values that follow from free axes: what `Shape` gives, and the arithmetic that exporters do on that."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, HostArray
from shadergrad.core.sizes import derived, example, fixed, greatest, is_symbolic, least
from shadergrad.core.spec import Shape


class SizeArray:
    """A small array, some of whose `items` are symbolic. Handing it to NumPy ties the trace to their values."""

    def __init__(self, items: tuple[Any, ...], shape: Shape, dtype: DType) -> None:
        self.items, self.shape, self.dtype = items, shape, dtype
        self.ndim, self.size = len(shape), len(items)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.asarray(np.array(fixed(self.items), self.dtype).reshape(self.shape), dtype)

    def __len__(self) -> int:
        return len(self._positions())

    def reshape(self, *shape: Any) -> Any:
        return _picked(self.items, self._positions().reshape(*shape), self.dtype)

    def transpose(self, order: Any) -> Any:
        return _picked(self.items, self._positions().transpose(order), self.dtype)

    def astype(self, dtype: DType) -> Any:
        result = converted(self, dtype)
        return np.asarray(self).astype(dtype) if result is None else result

    def _positions(self) -> HostArray:
        return np.arange(self.size).reshape(self.shape)


def host_value(items: Sequence[Any], shape: Shape, dtype: DType) -> Any:
    """A `SizeArray`, or a NumPy array if no item is symbolic."""
    items = tuple(items)
    return SizeArray(items, shape, dtype) if is_symbolic(items) else np.array(example(items), dtype).reshape(shape)


def items_of(value: Any) -> Sequence[Any]:
    return value.items if isinstance(value, SizeArray) else np.ravel(value).tolist()


def _picked(items: Sequence[Any], positions: HostArray, dtype: DType) -> Any:
    return host_value([items[position] for position in positions.flat], positions.shape, dtype)


def moved(parts: Sequence[Any], move: Callable[..., Sequence[HostArray]]) -> list[Any]:
    """The results of an operator that only moves elements, which `move` applies to the elements' positions."""
    items: list[Any] = []
    positions = []
    for part in parts:
        positions.append(np.arange(len(items), len(items) + part.size).reshape(part.shape))
        items += items_of(part)
    return [_picked(items, where, parts[0].dtype) for where in move(*positions)]


def _fits(number: Any, dtype: DType) -> bool:
    return bool(math.isfinite(number) and dtypes.lowest(dtype) <= number <= dtypes.highest(dtype))


def _rounded(function: Callable[..., Any], dtype: DType, *numbers: Any) -> float:
    with np.errstate(all="ignore"):
        return float(function(*map(dtype.type, numbers)))


def _each(function: Callable[..., Any], values: Sequence[Any], dtype: DType) -> Any:
    """`function` of the broadcast elements, or `None` if an integer would wrap around."""
    positions = np.broadcast_arrays(*(np.arange(value.size).reshape(value.shape) for value in values))
    columns = ([items[at] for at in where.flat] for items, where in zip(map(items_of, values), positions, strict=True))
    results = [function(*row) for row in zip(*columns, strict=True)]
    if dtypes.is_integer(dtype) and not all(derived(_fits, result, dtype) for result in results):
        return None
    return host_value(results, positions[0].shape, dtype)


def converted(x: Any, dtype: DType) -> Any:
    """A cast, or `None` where only a kernel knows the result."""
    if dtype == dtypes.bool_:
        return _each(bool, [x], dtype)
    if dtype in (dtypes.float32, dtypes.float64):
        return _each(functools.partial(derived, _rounded, operator.pos, dtype), [x], dtype)
    if dtypes.is_integer(dtype) and all(derived(_fits, item, dtype) for item in items_of(x)):
        return _each(lambda item: item if isinstance(item, int) else math.trunc(item), [x], dtype)
    return None


def _quotient(a: int, b: int) -> int:
    """Rounded towards zero. A division by zero gives what fits no type, so that a kernel decides."""
    if not b:
        return 1 << 64
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


_COMPARISONS: dict[str, Callable[..., Any]] = {
    "Equal": operator.eq, "Greater": operator.gt, "GreaterOrEqual": operator.ge, "Less": operator.lt,
    "LessOrEqual": operator.le,
}  # fmt: skip
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "Abs": abs, "Add": operator.add, "Div": _quotient, "Max": greatest, "Min": least, "Mul": operator.mul,
    "Neg": operator.neg, "Sub": operator.sub,
}  # fmt: skip
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "Abs": abs, "Add": operator.add, "Ceil": np.ceil, "Div": operator.truediv, "Floor": np.floor, "Mul": operator.mul,
    "Neg": operator.neg, "Reciprocal": np.reciprocal, "Round": np.round, "Sqrt": np.sqrt, "Sub": operator.sub,
}  # fmt: skip


def arithmetic(name: str, values: Sequence[Any], attributes: Any) -> Any:
    """An elementwise operator's result as a host value, or `None` if it has to be a tensor."""
    dtype = values[-1].dtype
    if name == "Where":
        return _each(lambda condition, a, b: a if condition else b, values, dtype)
    if any(value.dtype != dtype for value in values):
        return None
    if name in _COMPARISONS:
        return _each(_COMPARISONS[name], values, dtypes.bool_)
    if dtype in (dtypes.float32, dtypes.float64) and name in _ON_FLOATS:
        return _each(functools.partial(derived, _rounded, _ON_FLOATS[name], dtype), values, dtype)
    if not dtypes.is_integer(dtype):
        return None
    if name == "Mod" and not attributes.get("fmod") and all(items_of(values[1])):
        return _each(operator.mod, values, dtype)
    if name == "ReduceProd" and len(values) == values[0].ndim == 1 and not attributes.get("noop_with_empty_axes"):
        shape = (1,) if attributes.get("keepdims", 1) else ()
        return _each(operator.pos, [SizeArray((math.prod(items_of(values[0])),), shape, dtype)], dtype)
    return _each(_ON_INTEGERS[name], values, dtype) if name in _ON_INTEGERS else None
