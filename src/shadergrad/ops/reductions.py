"""Sums, extremes and statistics over axes."""

import builtins
import math
from collections.abc import Sequence
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import as_axes, as_axis
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, dtype_argument
from shadergrad.primitives.composite import composite_reduction
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.reductions import ARG_REDUCE, REDUCE, ArgReduce, Reduce, dropped_shape, kept_shape
from shadergrad.primitives.statistics import centred, root_of_sum, scale_for_squares

_Axes = int | Sequence[int] | None


def _reduce(operation: str, scalar: Any, x: Tensor, axis: _Axes, keepdims: bool, of_nothing: Any = None) -> Tensor:
    axes = tuple(sorted(as_axes(operation, axis, x.shape)))
    shape = (kept_shape if keepdims else dropped_shape)(x.shape, axes)
    if is_complex(x.dtype) and scalar in ("maximum", "minimum"):
        raise TypeError(f"{operation}: not defined for {x.dtype}")
    if builtins.any(x.shape[a] == 0 for a in axes):
        if of_nothing is None:
            raise ValueError(f"{operation}: shape {x.shape} is empty along the reduced axes")
        return xp.full(shape, of_nothing, dtype=x.dtype, device=x.device)
    return (apply(REDUCE, Reduce(scalar, axes), x) if axes else x).reshape(shape)


def accumulating(operation: str, x: Any, dtype: Any) -> Tensor:
    """`x` in the type of its sums and products. Foreign data goes straight to `dtype`, so that it loses no digits."""
    if dtype is not None:
        return xp.astype(x, dtype_argument(operation, dtype), copy=False)
    x = as_tensor(x)
    return cast(x, dtypes.accumulator(x.dtype))


def sum(x: Any, /, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum along `axis`."""
    return _reduce("sum", "add", accumulating("sum", x, dtype), axis, keepdims, 0)


def prod(x: Any, /, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The product along `axis`."""
    return _reduce("prod", "multiply", accumulating("prod", x, dtype), axis, keepdims, 1)


def max(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element along `axis`, or NaN if there is one."""
    return _reduce("max", "maximum", as_tensor(x), axis, keepdims)


def min(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element along `axis`, or NaN if there is one."""
    return _reduce("min", "minimum", as_tensor(x), axis, keepdims)


def any(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element along `axis` is other than zero."""
    return _reduce("any", "maximum", cast(as_tensor(x), dtypes.bool_), axis, keepdims, False)


def all(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element along `axis` is other than zero."""
    return _reduce("all", "minimum", cast(as_tensor(x), dtypes.bool_), axis, keepdims, True)


def count_nonzero(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements along `axis` are other than zero."""
    return _reduce("count_nonzero", "add", cast(cast(as_tensor(x), dtypes.bool_), dtypes.int32), axis, keepdims, 0)


def _count(operation: str, x: Tensor, axis: _Axes) -> int:
    return math.prod(x.shape[a] for a in as_axes(operation, axis, x.shape))


def mean(x: Any, /, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The average along `axis`."""
    x = as_tensor(x) if dtype is None else accumulating("mean", x, dtype)
    count = _count("mean", x, axis)
    return cast(sum(widened(x), axis=axis, keepdims=keepdims) / count, dtypes.inexact(x.dtype))


@composite_reduction
def _var(x: Tensor, axes: tuple[int, ...], divisor: float) -> Tensor:
    deviations = centred(widened(x), axes)
    # Each term is divided first, so that the sum overflows only if the variance does.
    return cast(sum(deviations * (deviations / divisor), axis=axes, keepdims=True), x.dtype)


@composite_reduction
def _std(x: Tensor, axes: tuple[int, ...], divisor: float) -> Tensor:
    deviations = centred(widened(x), axes)
    scale = scale_for_squares(deviations, axes)
    scaled = deviations * scale
    return cast(root_of_sum(sum(scaled * scaled, axis=axes, keepdims=True) / divisor) / scale, x.dtype)


def _spread(operation: str, x: Tensor, axis: _Axes, correction: float, keepdims: bool) -> Tensor:
    if is_complex(x.dtype):
        real, imag = (_spread(operation, part, axis, correction, keepdims) for part in (x.real, x.imag))
        return xp.hypot(real, imag) if operation == "std" else real + imag
    axes, count = tuple(as_axes(operation, axis, x.shape)), _count(operation, x, axis)
    x, divisor = cast(x, dtypes.inexact(x.dtype)), count - correction if count > correction else math.nan
    if not x.size:
        return sum(x, axis=axes, keepdims=keepdims) / divisor
    result = (_std if operation == "std" else _var)(x, axes, divisor)
    return result if keepdims else result.reshape(dropped_shape(x.shape, axes))


def degrees_lost(operation: str, correction: float, ddof: float) -> float:
    if ddof and correction:
        raise ValueError(f"{operation}: give correction or ddof, not both")
    return ddof or correction


def var(x: Any, /, axis: _Axes = None, *, correction: float = 0.0, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance, with the count less `correction` as its divisor. `ddof` is NumPy's name for that."""
    return _spread("var", as_tensor(x), axis, degrees_lost("var", correction, ddof), keepdims)


def std(x: Any, /, axis: _Axes = None, *, correction: float = 0.0, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The root of `var`."""
    return _spread("std", as_tensor(x), axis, degrees_lost("std", correction, ddof), keepdims)


def _arg_reduce(name: Any, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    if axis is None:
        index = _arg_reduce(name, x.flatten(), 0, False)
        return index.reshape((1,) * x.ndim) if keepdims else index
    axis = as_axis(name, axis, x.shape)
    if x.shape[axis] == 0:
        raise ValueError(f"{name}: shape {x.shape} is empty along axis {axis}")
    if is_complex(x.dtype):
        raise TypeError(f"{name}: not defined for {x.dtype}")
    index = apply(ARG_REDUCE, ArgReduce(name, axis), x)
    return index.reshape(kept_shape(x.shape, (axis,))) if keepdims else index


def argmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first maximum, or of the first NaN."""
    return _arg_reduce("argmax", as_tensor(x), axis, keepdims)


def argmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first minimum, or of the first NaN."""
    return _arg_reduce("argmin", as_tensor(x), axis, keepdims)
