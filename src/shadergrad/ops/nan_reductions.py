"""Reductions that skip NaN. A slice of nothing else gives NaN, or the sum's 0 or the product's 1, with no warning."""

import math
from collections.abc import Sequence
from typing import Any

from shadergrad.core.dtypes import is_inexact, real_part
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import as_axes
from shadergrad.ops.reductions import degrees_lost
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.special import as_inexact
from shadergrad.ops.transfer import as_tensor, asarray
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.statistics import root_of_sum, scale_for_squares

_Axes = int | Sequence[int] | None


def _filled(data: Any, value: float, dtype: Any = None) -> Tensor:
    x = as_tensor(data) if dtype is None or not is_inexact(xp.result_type(dtype)) else asarray(data, dtype=dtype)
    return xp.where(xp.isnan(x), value, x) if is_inexact(x.dtype) else x


def nansum(x: Any, /, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """`sum` of the elements that aren't NaN.

    >>> sg.nansum([sg.nan, 1.0, 3.0]).item()
    4.0
    """
    return _filled(x, 0, dtype).sum(axis, dtype, keepdims=keepdims)


def nanprod(x: Any, /, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """`prod` of the elements that aren't NaN.

    >>> sg.nanprod([sg.nan, 2.0, 3.0]).item()
    6.0
    """
    return _filled(x, 1, dtype).prod(axis, dtype, keepdims=keepdims)


def nancumsum(x: Any, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumsum` with NaN as 0.

    >>> sg.nancumsum([2.0, sg.nan, 3.0]).tolist()
    [2.0, 2.0, 5.0]
    """
    return _filled(x, 0, dtype).cumsum(axis, dtype)


def nancumprod(x: Any, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumprod` with NaN as 1.

    >>> sg.nancumprod([2.0, sg.nan, 3.0]).tolist()
    [2.0, 2.0, 6.0]
    """
    return _filled(x, 1, dtype).cumprod(axis, dtype)


def _extreme(x: Tensor, axis: _Axes, keepdims: bool, is_largest: bool) -> Tensor:
    extreme = (xp.max if is_largest else xp.min)(
        _filled(x, -math.inf if is_largest else math.inf), axis, keepdims=keepdims
    )
    return xp.where(xp.isnan(x).all(axis, keepdims=keepdims), math.nan, extreme) if is_inexact(x.dtype) else extreme


def nanmax(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """`max` of the elements that aren't NaN.

    >>> sg.nanmax([sg.nan, 1.0, 3.0]).item()
    3.0
    """
    return _extreme(as_tensor(x), axis, keepdims, is_largest=True)


def nanmin(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """`min` of the elements that aren't NaN.

    >>> sg.nanmin([sg.nan, 1.0, 3.0]).item()
    1.0
    """
    return _extreme(as_tensor(x), axis, keepdims, is_largest=False)


def _first(matches: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    return xp.where(matches.any(axis, keepdims=keepdims), matches.argmax(axis, keepdims=keepdims), -1)


def nanargmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first maximum that isn't NaN. With none it is -1, as in JAX.

    >>> sg.nanargmax([sg.nan, 1.0, 3.0]).item()
    2
    """
    return _first(xp.equal(x, nanmax(x, axis, keepdims=True)), axis, keepdims)


def nanargmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first minimum that isn't NaN. With none it is -1, as in JAX.

    >>> sg.nanargmin([sg.nan, 1.0, 3.0]).item()
    1
    """
    return _first(xp.equal(x, nanmin(x, axis, keepdims=True)), axis, keepdims)


def _per_element(total: Tensor, count: Tensor) -> Tensor:
    """NaN without elements, but not by a division, whose gradient would spread it."""
    return xp.where(count > 0, total / xp.where(count > 0, count, 1), math.nan)


def nanmean(x: Any, /, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """`mean` of the elements that aren't NaN.

    >>> sg.nanmean([sg.nan, 1.0, 3.0]).item()
    2.0
    """
    x = as_inexact(asarray(x, dtype=dtype))
    count = xp.count_nonzero(~xp.isnan(x), as_axes("nanmean", axis, x.shape), keepdims=keepdims)
    return cast(_per_element(nansum(widened(x), axis, keepdims=keepdims), count), x.dtype)


def _spread(operation: str, x: Tensor, axis: _Axes, lost: float, keepdims: bool) -> Tensor:
    axes, deviations, is_number = as_axes(operation, axis, x.shape), widened(x), ~xp.isnan(x)
    if not x.size:
        return xp.var(x, axes, keepdims=keepdims)
    for _ in range(2):  # the second round takes off the first mean's rounding error
        deviations = xp.where(is_number, deviations - nanmean(deviations, axes, keepdims=True), math.nan)
    sizes = xp.abs(xp.where(is_number, deviations, 0))
    scale, count = scale_for_squares(sizes, axes), xp.count_nonzero(is_number, axes, keepdims=True)
    scaled = _per_element(xp.square(sizes * scale).sum(axes, keepdims=True), count - lost)
    result = cast((root_of_sum(scaled) if operation == "nanstd" else scaled / scale) / scale, real_part(x.dtype))
    return result if keepdims else xp.squeeze(result, axes)


def nanvar(
    x: Any, /, axis: _Axes = None, *, correction: float = 0.0, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """`var` of the elements that aren't NaN.

    >>> sg.nanvar([sg.nan, 1.0, 5.0]).item()
    4.0
    """
    return _spread("nanvar", as_inexact(x), axis, degrees_lost("nanvar", correction, ddof), keepdims)


def nanstd(
    x: Any, /, axis: _Axes = None, *, correction: float = 0.0, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """`std` of the elements that aren't NaN.

    >>> sg.nanstd([sg.nan, 1.0, 5.0]).item()
    2.0
    """
    return _spread("nanstd", as_inexact(x), axis, degrees_lost("nanstd", correction, ddof), keepdims)
