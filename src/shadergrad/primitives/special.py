"""Scalar functions that NumPy lacks."""

import math

import numpy as np

from shadergrad.core.dtypes import HostArray, is_float, is_signed

_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(11)]
# Abramowitz and Stegun, formula 7.1.26: absolute error 1.5e-7.
_ERFC_FIT = [0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]
_ERFC_SCALE = 0.3275911
_LARGEST_LGAMMA_ARGUMENT = 2.556e305


def erf(x: HostArray) -> HostArray:
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[np.float64])(x)  # type: ignore[no-any-return]
    wide = x.astype(np.float64)
    polyval = np.polynomial.polynomial.polyval
    near = wide * polyval(wide * wide, _ERF_SERIES)
    far = 1 - polyval(1 / (1 + _ERFC_SCALE * np.abs(wide)), _ERFC_FIT) * np.exp(-wide * wide)
    return np.where(np.abs(wide) < 1, near, np.copysign(far, wide)).astype(x.dtype)


def lgamma(x: HostArray) -> HostArray:
    wide = x.astype(np.float64)
    is_infinite = ((wide <= 0) & (wide == np.floor(wide))) | (wide > _LARGEST_LGAMMA_ARGUMENT)  # `math` raises there
    finite = np.vectorize(math.lgamma, otypes=[np.float64])(np.where(is_infinite, 1, wide))
    return np.where(is_infinite, np.inf, finite).astype(x.dtype)


def sigmoid(x: HostArray) -> HostArray:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)  # type: ignore[no-any-return]


def nextafter(x: HostArray, y: HostArray) -> HostArray:
    """NumPy's, except that from 0 towards -0 gives -0 in float16 too."""
    return np.where(x == y, y, np.nextafter(x, y))


def log10(x: HostArray) -> HostArray:
    """NumPy's, except that powers of ten are exact on every processor. Its float32 loop for AVX-512 misses them."""
    return np.log10(x, dtype=np.float64).astype(x.dtype) if x.dtype == np.float32 else np.log10(x)


def power(x: HostArray, y: HostArray) -> HostArray:
    """NumPy's, except that a negative integer exponent truncates as in C: a GPU can't raise an error."""
    if is_float(x.dtype) and y.size == 1 and y.item() == 0.5:
        # NumPy takes a square root here, which differs from a power at -0 and at minus infinity.
        return np.power(np.where(x == -np.inf, np.inf, x + 0), y)
    if not is_signed(x.dtype):
        return np.power(x, y)
    return np.where(y < 0, np.where(np.abs(x) == 1, np.power(x, y & 1), 0), np.power(x, np.maximum(y, 0)))
