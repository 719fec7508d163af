"""Functions of numbers that NumPy, SciPy and PyTorch have beyond the standard."""

import math
from collections.abc import Sequence
from typing import Any

from shadergrad.core.dtypes import inexact, is_complex, is_inexact, is_integer
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import as_axes
from shadergrad.ops.data_types import promoted
from shadergrad.ops.scalar_calls import call_scalar, cast
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.composite import composite, composite_reduction
from shadergrad.primitives.elementwise import widened


def as_inexact(x: Any) -> Tensor:
    x = as_tensor(x)
    return cast(x, inexact(x.dtype))


def lgamma(x: Any, /) -> Tensor:
    """The logarithm of the gamma function's absolute value.

    >>> sg.exp(sg.lgamma(5.0)).round().item()
    24.0
    """
    return call_scalar("lgamma", x)


@composite
def _rsqrt(x: Tensor) -> Tensor:
    return cast(1 / xp.sqrt(widened(x)), x.dtype)


def rsqrt(x: Any, /) -> Tensor:
    """`1 / sqrt(x)`

    >>> sg.rsqrt([4.0, 16.0]).tolist()
    [0.5, 0.25]
    """
    return _rsqrt(as_inexact(x))


def angle(z: Any, /, deg: bool = False) -> Tensor:
    """The angle of a complex number from the positive real axis, from -pi to pi, or in degrees.

    >>> sg.angle([1j, -1], deg=True).tolist()
    [90.0, 180.0]
    """
    z = as_tensor(z)
    radians = xp.atan2(xp.imag(z), xp.real(z))
    return radians * (180 / math.pi) if deg else radians


def _shift(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """What to take off each slice so that no exponential overflows."""
    largest = xp.stop_gradient(xp.real(x)).max(axes, keepdims=True)
    return xp.where(xp.isfinite(largest), largest, 0)


@composite_reduction
def _logsumexp(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    wide = widened(x)
    shift = _shift(wide, axes)
    return cast(xp.log(xp.exp(wide - shift).sum(axes, keepdims=True)) + shift, x.dtype)


def logsumexp(x: Any, /, axis: int | Sequence[int] | None = None, b: Any = None, keepdims: bool = False) -> Tensor:
    """`log(sum(b * exp(x)))` without overflow, as in SciPy.

    >>> sg.logsumexp([1000.0, -1000.0]).item()
    1000.0
    """
    x = as_inexact(x)
    if b is not None:
        x, b = xp.broadcast_arrays(*promoted(x, b))
    axes = as_axes("logsumexp", axis, x.shape)
    if not x.size:
        return xp.log(x.sum(axes, keepdims=keepdims))
    if b is None:
        result = _logsumexp(x, axes)
    else:
        wide = widened(x)
        shift = _shift(xp.where(b == 0, -math.inf, wide), axes)
        terms = xp.exp(wide - shift)
        terms = xp.exp(xp.where((b == 0) & ~xp.isfinite(terms), -math.inf, wide - shift))
        result = cast(xp.log((b * terms).sum(axes, keepdims=True)) + shift, x.dtype)
    return result if keepdims else xp.squeeze(result, axes)


def nan_to_num(x: Any, /, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    """`x` with NaN and the infinities replaced, by default with 0 and the ends of its type. `copy=False` assigns it.

    >>> sg.nan_to_num([sg.nan, 1.0, sg.inf], posinf=9).tolist()
    [0.0, 1.0, 9.0]
    """
    x = as_tensor(x)
    if not is_inexact(x.dtype):
        return x.copy()  # type: ignore[no-any-return]
    if is_complex(x.dtype):
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        result: Tensor = real + 1j * imag
    else:
        largest = xp.finfo(x).max
        result = xp.where(x == math.inf, largest if posinf is None else posinf, x)
        result = xp.where(x == -math.inf, -largest if neginf is None else neginf, result)
        result = cast(xp.where(xp.isnan(x), nan, result), x.dtype)
    if not copy:
        x._assign(result)
    return result


def isclose(a: Any, b: Any, /, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself.

    >>> sg.isclose([1.0, 2.0], [1.05, 2.5], atol=0.1).tolist()
    [True, False]
    """
    like = next((x for x in (a, b) if isinstance(x, Tensor)), None)
    first, second = as_tensor(a, like), as_tensor(b, like)
    dtype = inexact(xp.result_type(*(x if type(x) in (int, float) else y for x, y in ((a, first), (b, second)))))
    x, y = (widened(cast(tensor, dtype)) for tensor in (first, second))
    gap, are_equal = xp.abs(x - y), x == y
    if is_integer(first.dtype) and is_integer(second.dtype):  # float32 merges large neighbours
        exact = xp.maximum(first, second) - xp.minimum(first, second)
        gap, are_equal = xp.where(exact < 0, gap, exact), first == second
    close: Tensor = ((gap <= xp.abs(y) * rtol + atol) & xp.isfinite(y)) | are_equal
    return close | (xp.isnan(x) & xp.isnan(y)) if equal_nan else close


def allclose(a: Any, b: Any, /, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere, as a tensor without axes.

    >>> sg.allclose([1.0, 2.0], [1.0, 2.000001]).item()
    True
    """
    return isclose(a, b, rtol, atol, equal_nan).all()
