"""Interval arithmetic over the reference functions: the range that a correct backend's value must lie in.

A value that a backend shows is checked against its interval and then replaces it, so the next function is judged on
the very inputs that the backend had. Values that `jit` fuses away are never seen, and their intervals carry on.
"""

import itertools
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.differential.reference import FUNCTIONS, HALF_TOLERANCES, TOLERANCES, cast, kind_of, working_dtype

_SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)  # GPUs flush smaller numbers to zero
_LARGEST = float(np.finfo(np.float32).max)


class Interval(NamedTuple):
    """Floats are in double precision. NaN at both ends means NaN, and -inf to inf means anything, NaN too."""

    low: np.ndarray
    high: np.ndarray
    dtype: np.dtype

    @property
    def shape(self):
        return self.low.shape

    @property
    def is_open(self):
        return (self.low == -np.inf) & (self.high == np.inf)

    def holds(self, values):
        return ((self.low <= values) & (values <= self.high)) | (np.isnan(self.low) & np.isnan(values)) | self.is_open


def exactly(array):
    array = np.asarray(array)
    wide = array.astype(np.float64) if kind_of(array.dtype) == "f" else array
    return Interval(wide, wide, array.dtype)


def _converted(x, dtype):
    if not isinstance(x, Interval):
        return exactly(np.array(x, dtype))
    if x.dtype == dtype:
        return x
    if x.low is x.high or kind_of(dtype) != "f":
        return exactly(cast(x.low.astype(x.dtype), dtype))
    return _rounded(x.low, x.high, dtype)


def _rounded(low, high, dtype):
    """A fused launch may skip the rounding."""
    return Interval(np.minimum(low, low.astype(dtype)), np.maximum(high, high.astype(dtype)), dtype)


def _samples(x):
    if not isinstance(x, Interval):
        return [x]
    if x.low is x.high:
        return [x.low]
    return [x.low, x.high, np.clip(0, x.low, x.high), np.where(x.is_open, np.nan, x.low)]


def _finite_size(x):
    return np.where(np.isfinite(x), np.abs(x), 0)


def _map_floats(arguments, function):
    return [function(x) if isinstance(x, Interval) and kind_of(x.dtype) == "f" else _samples(x)[0] for x in arguments]


def _range(function, arguments, options):
    """The lowest and highest result, and where it is uncertain whether the result is NaN."""
    results = np.array([function.compute(*point, **options) for point in itertools.product(*map(_samples, arguments))])
    low, high = results.min(axis=0), results.max(axis=0)
    unsure = np.isnan(low) & ~np.isnan(results).all(axis=0)
    if function.propagation == "bilinear":
        sizes = _map_floats(arguments, lambda x: _finite_size(x.low))
        widened = _map_floats(arguments, lambda x: _finite_size(x.low) + np.where(x.high > x.low, x.high - x.low, 0))
        spread = function.compute(*widened, **options) - function.compute(*sizes, **options)
        unsure |= (~np.isfinite(spread) | (np.isinf(low) & (low != high))) & ~np.isnan(low)
        # An infinity times a value of uncertain sign.
        has_infinity = any(np.isinf(x.low).any() for x in arguments)
        if has_infinity and any(((x.low <= 0) & (x.high >= 0) & (x.low < x.high)).any() for x in arguments):
            only_nans = _map_floats(arguments, lambda x: np.where(np.isnan(x.low), np.nan, 1.0))
            unsure |= ~np.isfinite(low) & ~np.isnan(function.compute(*only_nans, **options))
        low, high = low - spread, high + spread
    return low, high, unsure


def _has_subnormals(x):
    return (
        isinstance(x, Interval) and kind_of(x.dtype) == "f" and ((x.low != 0) & (abs(x.low) < _SMALLEST_NORMAL)).any()
    )


@np.errstate(all="ignore")
def expected(name, arguments, options):
    """The interval of a function's result, from the intervals of its tensor arguments."""
    if name == "astype":
        return _converted(arguments[0], np.dtype(arguments[1]))
    function, arguments = FUNCTIONS[name], list(arguments)
    options = dict(options)
    dtype = np.dtype(options.pop("dtype", working_dtype(function, arguments[function.operands])))
    arguments[function.operands] = [_converted(x, dtype) for x in arguments[function.operands]]
    dtype = np.dtype({"bool": "bool", "index": "int32"}.get(function.gives, dtype))
    if kind_of(dtype) != "f":
        return exactly(np.asarray(function.compute(*(_samples(x)[0] for x in arguments), **options)).astype(dtype))
    low, high, unsure = _range(function, arguments, options)
    if function.propagation is None and any(map(_has_subnormals, arguments)):
        unsure = unsure | True
    if function.scale:
        scale = function.scale(arguments[0].low, **options)
    elif function.family == "sum":
        sizes = _map_floats(arguments, lambda x: np.maximum(_finite_size(x.low), _finite_size(x.high)))
        scale = np.nan_to_num(function.compute(*sizes, **options))
        # Whether a partial sum overflows depends on the order. A mean's sum is larger than the mean.
        terms = arguments[0].low.size if function.gives == "float" else 1
        scale = np.where((scale * terms > _LARGEST) | (scale > float(ml_dtypes.finfo(dtype).max)), np.inf, scale)
    else:
        scale = np.maximum(_finite_size(low), _finite_size(high))
    relative, absolute = TOLERANCES[function.family]
    if dtype.name in HALF_TOLERANCES and function.family not in ("exact", "arithmetic"):
        relative, absolute = HALF_TOLERANCES[dtype.name]
    margin = relative * scale + absolute + _SMALLEST_NORMAL * (function.family != "exact")
    unsure = unsure | (np.isinf(margin) & ~np.isnan(low))
    if function.family == "exact" and all(len(_samples(x)) == 1 for x in arguments) and not np.any(unsure):
        return exactly(np.asarray(low).astype(dtype))
    return _rounded(np.where(unsure, -np.inf, low - margin), np.where(unsure, np.inf, high + margin), dtype)


def needs_identical_inputs(name, arguments):
    if name == "astype":
        return kind_of(np.dtype(arguments[1])) != "f"
    return FUNCTIONS[name].propagation is None
