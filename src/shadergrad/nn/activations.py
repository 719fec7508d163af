"""Activation functions. At a kink, each has the gradient that PyTorch gives it."""

import math
from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import as_axis
from shadergrad.nn.arguments import as_common_floats, as_floats, as_number
from shadergrad.ops.elementwise import erf, exp, expm1, log1p, tanh, where
from shadergrad.ops.scalar_calls import call_scalar
from shadergrad.primitives.composite import composite
from shadergrad.primitives.normalization import LOG_SOFTMAX, SOFTMAX


def relu(x: Any) -> Tensor:
    return call_scalar("relu", x)


def sigmoid(x: Any) -> Tensor:
    return call_scalar("sigmoid", x)


def _gelu(approximate: str, x: Tensor) -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


GELU = Primitive("gelu", like_first_input, decompose=_gelu)


def gelu(x: Any, *, approximate: str = "none") -> Tensor:
    """The Gaussian error linear unit, exact or with `approximate="tanh"`."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return apply(GELU, approximate, as_floats("gelu", x))


@composite
def _relu6(x: Tensor) -> Tensor:
    return where(x >= 6, 6, relu(x))


def relu6(x: Any) -> Tensor:
    """`x` limited to the range from 0 to 6."""
    return _relu6(as_floats("relu6", x))


@composite
def _leaky_relu(x: Tensor, slope: Any) -> Tensor:
    return where(x > 0, x, x * slope)


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Tensor:
    return _leaky_relu(as_floats("leaky_relu", x), as_number("leaky_relu", "negative_slope", negative_slope))


def prelu(x: Any, weight: Any) -> Tensor:
    """`leaky_relu` with a learnt slope: one for all, or one for each channel of axis 1."""
    x, weight = as_common_floats("prelu", x, weight)
    if weight.ndim > 1 or (weight.size != 1 and weight.shape != x.shape[1:2]):
        raise ValueError(f"prelu: a weight of shape {weight.shape} doesn't match the channels of shape {x.shape}")
    return _leaky_relu(x, weight.reshape((weight.size, *(1,) * (x.ndim - 2)) if weight.size != 1 else ()))


@composite
def _elu(x: Tensor, alpha: float) -> Tensor:
    # The branch not taken must stay finite, or its gradient would be 0 * inf.
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))


def elu(x: Any, alpha: float = 1.0) -> Tensor:
    """`x` if it is positive, else `alpha * (exp(x) - 1)`."""
    return _elu(as_floats("elu", x), as_number("elu", "alpha", alpha))


@composite
def _silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


def silu(x: Any) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
    return _silu(as_floats("silu", x))


@composite
def _hardsigmoid(x: Tensor) -> Tensor:
    return where(x <= -3, 0, where(x >= 3, 1, (x + 3) * (1 / 6)))


def hardsigmoid(x: Any) -> Tensor:
    """`x / 6 + 1 / 2`, limited to the range from 0 to 1."""
    return _hardsigmoid(as_floats("hardsigmoid", x))


@composite
def _hardswish(x: Tensor) -> Tensor:
    return x * _hardsigmoid(x)


def hardswish(x: Any) -> Tensor:
    """`x * hardsigmoid(x)`"""
    return _hardswish(as_floats("hardswish", x))


@composite
def _log_sigmoid(x: Tensor) -> Tensor:
    # `where` in place of `abs` and `minimum`, whose gradients at 0 would spoil the second derivative.
    return where(x < 0, x, 0) - log1p(exp(where(x < 0, x, -x)))


def log_sigmoid(x: Any) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return _log_sigmoid(as_floats("log_sigmoid", x))


@composite
def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    return where(x * beta > threshold, x, _log_sigmoid(x * -beta) / -beta)


def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and just `x` where `beta * x` is above the threshold."""
    beta, threshold = as_number("softplus", "beta", beta), as_number("softplus", "threshold", threshold)
    return _softplus(as_floats("softplus", x), beta, threshold)


@composite
def _mish(x: Tensor) -> Tensor:
    return x * tanh(-_log_sigmoid(-x))


def mish(x: Any) -> Tensor:
    """`x * tanh(softplus(x))`"""
    return _mish(as_floats("mish", x))


def softmax(x: Any, axis: int = -1) -> Tensor:
    x = as_floats("softmax", x)
    return apply(SOFTMAX, as_axis("softmax", axis, x.shape), x)


def log_softmax(x: Any, axis: int = -1) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    x = as_floats("log_softmax", x)
    return apply(LOG_SOFTMAX, as_axis("log_softmax", axis, x.shape), x)
