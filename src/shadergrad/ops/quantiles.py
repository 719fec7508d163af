"""Medians and quantiles, read from sorted slices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shadergrad.core.dtypes import DType, float32, int32, is_complex, is_float, promote
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import as_axes
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.special import as_inexact
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.reductions import dropped_shape, kept_shape

_Axes = int | Sequence[int] | None
_METHODS = ("linear", "lower", "higher", "midpoint", "nearest")


def _fractions(operation: str, q: Any, whole: int, like: Tensor) -> Any:
    """A tensor, or else a NumPy array of doubles: float32 can't tell apart the places in a long slice."""
    if isinstance(q, Tensor | LateFloat) or (isinstance(q, list | tuple) and not all(map(_is_plain, q))):
        return widened(as_inexact(as_tensor(q, like))) / whole
    fractions = np.asarray(q, np.float64) / whole
    if not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError(f"{operation}: q must be from 0 to {whole}, got {q!r}")
    return fractions


def _is_plain(item: Any) -> bool:
    return not isinstance(item, Tensor | LateFloat)


def _places(fractions: Any, last: Any, dtype: DType, like: Tensor) -> tuple[Tensor, Tensor]:
    """`fractions * last` along a new last axis, as whole places and what is left."""
    if not isinstance(fractions, Tensor) and not isinstance(last, Tensor):
        rest, whole = np.modf(fractions.reshape(-1) * int(last))
        return xp.asarray(whole, dtype=int32, device=like.device), xp.asarray(rest, dtype=dtype, device=like.device)
    fractions = xp.asarray(fractions, dtype=dtype, device=like.device).flatten()
    places = xp.where((fractions >= 0) & (fractions <= 1), fractions, math.nan) * last
    return cast(places, int32), places - xp.floor(places)


def _between(low: Tensor, high: Tensor, share: Tensor) -> Tensor:
    """From the nearer end, so that both ends are exact. Where the gap overflows, each end is weighted alone."""
    gap = high - low
    is_finite = xp.isfinite(gap)
    gap = xp.where(is_finite, gap, 0)
    usual = xp.where(share < 0.5, low + gap * share, high - gap * (1 - share))
    return xp.where(is_finite, usual, xp.where(share == 0, low, low * (1 - share) + high * share))


def _quantile(operation: str, data: Any, q: Any, axis: _Axes, method: str, keepdims: bool) -> Tensor:
    x = as_tensor(data, q if isinstance(q, Tensor) else None)
    if is_complex(x.dtype):
        raise TypeError(f"{operation}: not defined for {x.dtype}")
    if method not in _METHODS:
        raise ValueError(f"{operation}: method must be one of {', '.join(_METHODS)}, not {method!r}")
    interpolates = method in ("linear", "midpoint")
    x = as_inexact(x) if interpolates or not x.size else x
    axes, fractions = as_axes(operation, axis, x.shape), _fractions(operation, q, 100 if "perc" in operation else 1, x)
    shape = (*fractions.shape, *(kept_shape if keepdims else dropped_shape)(x.shape, axes))
    if not x.size:
        return xp.full(shape, math.nan, dtype=x.dtype, device=x.device)
    length = math.prod(x.shape[a] for a in axes)
    rows = xp.sort(xp.moveaxis(x, axes, range(-len(axes), 0)).reshape(x.size // length, length))  # NaN goes last
    skips_nan = operation.startswith("nan")
    last: Any = xp.maximum(xp.count_nonzero(~xp.isnan(rows), axis=1, keepdims=True) - 1, 0) if skips_nan else length - 1
    below, share = _places(fractions, last, promote(x.dtype, float32), x)

    def at(places: Tensor) -> Tensor:
        return xp.take_along_axis(rows, xp.minimum(places, last).reshape(len(rows) if skips_nan else 1, fractions.size))

    if interpolates:
        weight = share if method == "linear" else xp.ceil(share) / 2
        result = cast(_between(widened(at(below)), widened(at(below + (share > 0))), weight), x.dtype)
    elif method == "nearest":
        result = at(below + ((share > 0.5) | ((share == 0.5) & (below % 2 == 1))))
    else:
        result = at(below if method == "lower" else below + (share > 0))
    if isinstance(fractions, Tensor) and is_float(x.dtype):
        result = xp.where(xp.isnan(share), math.nan, result)
    if not skips_nan:
        result = xp.where(xp.isnan(rows[:, -1:]), rows[:, -1:], result)
    return result.T.reshape(shape)


def quantile(x: Any, /, q: Any, axis: _Axes = None, *, method: str = "linear", keepdims: bool = False) -> Tensor:
    """The values below which the fractions `q` of the elements lie, with `q`'s axes first.

    `method` is "linear", "lower", "higher", "midpoint" or "nearest". A slice that holds NaN gives NaN.

    >>> sg.quantile([0.0, 10.0, 20.0], 0.75).item()
    15.0
    """
    return _quantile("quantile", x, q, axis, method, keepdims)


def nanquantile(x: Any, /, q: Any, axis: _Axes = None, *, method: str = "linear", keepdims: bool = False) -> Tensor:
    """`quantile` of the elements that aren't NaN.

    >>> sg.nanquantile([sg.nan, 1.0, 3.0], 0.25).item()
    1.5
    """
    return _quantile("nanquantile", x, q, axis, method, keepdims)


def percentile(x: Any, /, q: Any, axis: _Axes = None, *, method: str = "linear", keepdims: bool = False) -> Tensor:
    """`quantile` with `q` from 0 to 100.

    >>> sg.percentile([0.0, 10.0, 20.0], [25, 50]).tolist()
    [5.0, 10.0]
    """
    return _quantile("percentile", x, q, axis, method, keepdims)


def nanpercentile(x: Any, /, q: Any, axis: _Axes = None, *, method: str = "linear", keepdims: bool = False) -> Tensor:
    """`percentile` of the elements that aren't NaN.

    >>> sg.nanpercentile([sg.nan, 1.0, 3.0], 25).item()
    1.5
    """
    return _quantile("nanpercentile", x, q, axis, method, keepdims)


def median(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle value, or the mean of the two in the middle.

    >>> sg.median([4.0, 1.0, 2.0, 9.0]).item()
    3.0
    """
    return _quantile("median", x, 0.5, axis, "linear", keepdims)


def nanmedian(x: Any, /, axis: _Axes = None, *, keepdims: bool = False) -> Tensor:
    """`median` of the elements that aren't NaN.

    >>> sg.nanmedian([sg.nan, 1.0, 3.0, 8.0]).item()
    3.0
    """
    return _quantile("nanmedian", x, 0.5, axis, "linear", keepdims)
