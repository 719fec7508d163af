"""Special functions, to single precision. In double precision they are left to PyTorch."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import HostArray
from shadergrad.pytorch.operators.common import cast, gradients
from shadergrad.pytorch.operators.elementwise import pointwise
from shadergrad.pytorch.table import operator
from shadergrad.random import _normal_with_erf

_DEGREE, _KNEE = 18, 4.0  # of a series in `_KNEE / (_KNEE + x)`, which takes all positive numbers to (0, 1]
_ROOT_OF_TWO = math.sqrt(2)


def _is_single(node: Any) -> bool:
    return node.meta["val"].dtype in (torch.float16, torch.bfloat16, torch.float32)


single = functools.partial(pointwise, when=_is_single)
pointwise("lgamma")(sg.lgamma)


@functools.cache
def _coefficients(function: Callable[[HostArray], HostArray]) -> list[float]:
    series = Chebyshev.interpolate(lambda t: function(_KNEE / t - _KNEE), _DEGREE, domain=[0, 1])
    return [float(coefficient) for coefficient in series.coef]


def _fitted(function: Callable[[HostArray], HostArray], x: Tensor) -> Tensor:
    """A smooth function of `x >= 0` that has a limit, from its values on the host. Summed by Clenshaw's rule."""
    first, *others = _coefficients(function)
    u = 2 * _KNEE / (_KNEE + x) - 1
    later: Any = 0.0
    latest: Any = 0.0
    for coefficient in reversed(others):
        later, latest = 2 * u * later - latest + coefficient, later
    return u * later - latest + first  # type: ignore[no-any-return]


def _levelled_erfcx(x: HostArray) -> HostArray:
    fraction = x
    for term in range(200, 0, -1):  # Laplace's continued fraction, for where `exp` would overflow
        fraction = x + term / 2 / fraction
    near = np.minimum(x, 4)
    direct = np.exp(near * near) * np.vectorize(math.erfc)(near)
    return np.asarray((1 + x) * np.where(x < 4, direct, 1 / (math.sqrt(math.pi) * fraction)))


def _size(x: Tensor) -> Tensor:
    """`abs`, with a slope at 0."""
    return sg.where(x < 0, -x, x)


def _erfcx_of_size(x: Tensor) -> Tensor:
    return _fitted(_levelled_erfcx, _size(x)) / (1 + _size(x))


@single("erfc")
def erfc(x: Tensor) -> Tensor:
    tail = _erfcx_of_size(x) * sg.exp(-x * x)
    return sg.where(x < 0, 2 - tail, tail)


@single("special_erfcx")
def erfcx(x: Tensor) -> Tensor:
    return sg.where(x < 0, 2 * sg.exp(sg.square(sg.minimum(x, 0))) - _erfcx_of_size(x), _erfcx_of_size(x))


@single("special_log_ndtr")
def log_ndtr(x: Tensor) -> Tensor:
    """Each branch gets only its own side, since an overflow in the other would spoil the gradient."""
    below, above = sg.where(x < 0, -x, 0) / _ROOT_OF_TWO, sg.where(x < 0, 0, x) / _ROOT_OF_TWO
    return sg.where(x < 0, sg.log(_erfcx_of_size(below) / 2) - below * below, sg.log1p(-erfc(above) / 2))


@single("erfinv")
def erfinv(x: Tensor) -> Tensor:
    return sg.where(abs(x) == 1, sg.stop_gradient(x) * math.inf, _normal_with_erf(x) / _ROOT_OF_TWO)


@single("special_ndtri")
def ndtri(p: Tensor) -> Tensor:
    """Newton's method on the logarithm of the nearer tail, which keeps its digits where `2 * p - 1` would be -1."""
    logarithm = sg.log(sg.where(p < 0.5, p, 1 - p))
    z = sg.sqrt(-sg.stop_gradient(logarithm))
    for _ in range(5):
        scaled = _erfcx_of_size(z)
        z = z + (sg.log(scaled / 2) - z * z - logarithm) * scaled * (math.sqrt(math.pi) / 2)
    return sg.where(logarithm == -math.inf, math.inf, z) * sg.where(p < 0.5, -_ROOT_OF_TWO, _ROOT_OF_TWO)


def _scaled_bessel(order: int, x: HostArray) -> HostArray:
    """`I(order, x) * exp(-x)`, from its integral over a period, for which the mean of samples converges quickly."""
    angles = (np.arange(4096) + 0.5) * (math.pi / 4096)
    return np.asarray((np.exp(x[:, None] * (np.cos(angles) - 1)) * np.cos(order * angles)).mean(1))


def _levelled_i0e(x: HostArray) -> HostArray:
    return np.asarray(_scaled_bessel(0, x) * np.sqrt(1 + x))


def _levelled_i1e(x: HostArray) -> HostArray:
    return np.asarray(_scaled_bessel(1, x) * (1 + x) ** 1.5 / x)


@single("special_i0e")
def i0e(x: Tensor) -> Tensor:
    return _fitted(_levelled_i0e, abs(x)) / sg.sqrt(1 + abs(x))


@single("special_i1e")
def i1e(x: Tensor) -> Tensor:
    return _fitted(_levelled_i1e, abs(x)) * (x / (1 + abs(x))) / sg.sqrt(1 + abs(x))


single("i0 special_modified_bessel_i0")(lambda x: i0e(x) * sg.exp(abs(x)))
single("special_i1 special_modified_bessel_i1")(lambda x: i1e(x) * sg.exp(abs(x)))


@pointwise("digamma")
def digamma(x: Tensor) -> Tensor:
    (slope,) = gradients(sg.lgamma, sg.ones_like(x), x)
    return sg.where((x < 0) & (x == sg.floor(x)), math.nan, slope)


def _zeta(s: int, x: Tensor) -> Tensor:
    """Hurwitz's, for positive `x`: eight terms, and the rest by Euler and Maclaurin's formula."""

    def inverse_power(base: Tensor, exponent: int) -> Tensor:
        """A dozen calls of `pow` in one fragment shader take Mesa many minutes to compile."""
        return functools.reduce(sg.multiply, [1 / base] * exponent)

    far = x + 8
    rest = far / (s - 1) + 0.5
    for k, bernoulli in enumerate((1 / 6, -1 / 30, 1 / 42, -1 / 30), 1):
        factor = bernoulli / math.factorial(2 * k) * math.prod(range(s, s + 2 * k - 1))
        rest = rest + factor * inverse_power(far, 2 * k - 1)
    return sum((inverse_power(x + step, s) for step in range(8)), rest * inverse_power(far, s))


@operator("polygamma", when=_is_single)
def polygamma(order: int, x: Tensor) -> Tensor:
    x = cast(x, sg.float32)
    if not order:
        return digamma(x)  # type: ignore[no-any-return]
    sign, is_negative = (-1) ** (order + 1), x < 0
    value = float(sign * math.factorial(order)) * _zeta(order + 1, sg.where(is_negative, 1 - x, x))
    derivative = Polynomial([0, 1])  # of the cotangent, as a polynomial in it
    for _ in range(order):
        derivative = -Polynomial([1, 0, 1]) * derivative.deriv()
    cotangent = 1 / sg.tan(math.pi * sg.where(is_negative, x - sg.round(x), 0.25))
    pole: Any = 0.0
    for coefficient in derivative.coef[::-1]:
        pole = pole * cotangent + float(coefficient)
    reflected = sg.where(x == sg.round(x), sign * math.inf, -sign * value - math.pi ** (order + 1) * pole)
    return sg.where(is_negative, reflected, value)
