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
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.normalization import LOG_SOFTMAX, SOFTMAX
from shadergrad.primitives.rules import leading_axes


def relu(x: Any) -> Tensor:
    """`x`, with zeros for its negative elements.

    >>> sg.nn.relu([-1.0, 2.0]).tolist()
    [0.0, 2.0]
    """
    return call_scalar("relu", x)


def sigmoid(x: Any) -> Tensor:
    """`1 / (1 + exp(-x))`

    >>> sg.nn.sigmoid([0.0, 100.0]).tolist()
    [0.5, 1.0]
    """
    return call_scalar("sigmoid", x)


def _gelu(approximate: str, x: Tensor) -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@composite
def _times_gelu_slope(g: Tensor, x: Tensor, approximate: str) -> Tensor:
    """No term is written as in `_gelu`: `jit` would share it, and store it until the backward pass."""
    x = widened(x)
    if approximate == "tanh":
        factor = math.sqrt(2 / math.pi)
        curve = tanh(x * (x * x * (0.044715 * factor) + factor))
        bell = (1 - curve * curve) * x * (0.5 * factor)
        slope = 0.5 * (1 + curve) + bell + bell * x * x * (3 * 0.044715)
    else:
        slope = 0.5 * (1 - erf(x * -math.sqrt(0.5))) + exp(x * x * -0.5) * x * math.sqrt(0.5 / math.pi)
    return (g * slope).astype(g.dtype)


GELU = Primitive(
    "gelu",
    like_first_input,
    lambda g, use, _: _times_gelu_slope(g, use.inputs[0], use.attrs),
    _gelu,
    tangent=lambda use: _times_gelu_slope(use.tangents[0], use.inputs[0], use.attrs),
    batch=leading_axes,
)


def gelu(x: Any, *, approximate: str = "none") -> Tensor:
    """The Gaussian error linear unit, exact or with `approximate="tanh"`.

    >>> sg.nn.gelu([-1.0, 1.0]).numpy().round(3)
    array([-0.159,  0.841], dtype=float32)
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return apply(GELU, approximate, as_floats("gelu", x))


@composite
def _relu6(x: Tensor) -> Tensor:
    return where(x >= 6, 6, relu(x))


def relu6(x: Any) -> Tensor:
    """`x` limited to the range from 0 to 6.

    >>> sg.nn.relu6([-1.0, 2.0, 9.0]).tolist()
    [0.0, 2.0, 6.0]
    """
    return _relu6(as_floats("relu6", x))


@composite
def _leaky_relu(x: Tensor, slope: Any) -> Tensor:
    return where(x > 0, x, x * slope)


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Tensor:
    """`x` if it is positive, else `negative_slope * x`.

    >>> sg.nn.leaky_relu([-2.0, 3.0], 0.25).tolist()
    [-0.5, 3.0]
    """
    return _leaky_relu(as_floats("leaky_relu", x), as_number("leaky_relu", "negative_slope", negative_slope))


def prelu(x: Any, weight: Any) -> Tensor:
    """`leaky_relu` with a learnt slope: one for all, or one for each channel of axis 1.

    >>> sg.nn.prelu([[-2.0, -2.0]], [0.5, 0.25]).tolist()
    [[-1.0, -0.5]]
    """
    x, weight = as_common_floats("prelu", x, weight)
    if weight.ndim > 1 or (weight.size != 1 and weight.shape != x.shape[1:2]):
        raise ValueError(f"prelu: a weight of shape {weight.shape} doesn't match the channels of shape {x.shape}")
    return _leaky_relu(x, weight.reshape((weight.size, *(1,) * (x.ndim - 2)) if weight.size != 1 else ()))


@composite
def _elu(x: Tensor, alpha: float) -> Tensor:
    # The branch not taken must stay finite, or its gradient would be 0 * inf.
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))


def elu(x: Any, alpha: float = 1.0) -> Tensor:
    """`x` if it is positive, else `alpha * (exp(x) - 1)`.

    >>> sg.nn.elu([-1.0, 2.0]).numpy().round(3)
    array([-0.632,  2.   ], dtype=float32)
    """
    return _elu(as_floats("elu", x), as_number("elu", "alpha", alpha))


@composite
def _silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


def silu(x: Any) -> Tensor:
    """`x * sigmoid(x)`, also called swish.

    >>> sg.nn.silu([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.731], dtype=float32)
    """
    return _silu(as_floats("silu", x))


@composite
def _hardsigmoid(x: Tensor) -> Tensor:
    return where(x <= -3, 0, where(x >= 3, 1, (x + 3) * (1 / 6)))


def hardsigmoid(x: Any) -> Tensor:
    """`x / 6 + 1 / 2`, limited to the range from 0 to 1.

    >>> sg.nn.hardsigmoid([-4.0, 0.0, 4.0]).tolist()
    [0.0, 0.5, 1.0]
    """
    return _hardsigmoid(as_floats("hardsigmoid", x))


@composite
def _hardswish(x: Tensor) -> Tensor:
    return x * _hardsigmoid(x)


def hardswish(x: Any) -> Tensor:
    """`x * hardsigmoid(x)`

    >>> sg.nn.hardswish([1.5, 4.0]).tolist()
    [1.125, 4.0]
    """
    return _hardswish(as_floats("hardswish", x))


@composite
def _log_sigmoid(x: Tensor) -> Tensor:
    # `where` in place of `abs` and `minimum`, whose gradients at 0 would spoil the second derivative.
    return where(x < 0, x, 0) - log1p(exp(where(x < 0, x, -x)))


def log_sigmoid(x: Any) -> Tensor:
    """`log(sigmoid(x))`, without underflow.

    >>> sg.nn.log_sigmoid([-200.0, 0.0]).numpy().round(3)
    array([-200.   ,   -0.693], dtype=float32)
    """
    return _log_sigmoid(as_floats("log_sigmoid", x))


@composite
def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    return where(x * beta > threshold, x, _log_sigmoid(x * -beta) / -beta)


def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and just `x` where `beta * x` is above the threshold.

    >>> sg.nn.softplus([0.0, 30.0]).numpy().round(3)
    array([ 0.693, 30.   ], dtype=float32)
    """
    beta, threshold = as_number("softplus", "beta", beta), as_number("softplus", "threshold", threshold)
    return _softplus(as_floats("softplus", x), beta, threshold)


@composite
def _mish(x: Tensor) -> Tensor:
    return x * tanh(-_log_sigmoid(-x))


def mish(x: Any) -> Tensor:
    """`x * tanh(softplus(x))`

    >>> sg.nn.mish([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.865], dtype=float32)
    """
    return _mish(as_floats("mish", x))


def softmax(x: Any, axis: int = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`, without overflow.

    >>> sg.nn.softmax([1000.0, 1000.0]).tolist()
    [0.5, 0.5]
    """
    x = as_floats("softmax", x)
    return apply(SOFTMAX, as_axis("softmax", axis, x.shape), x)


def log_softmax(x: Any, axis: int = -1) -> Tensor:
    """`log(softmax(x))`, without underflow.

    >>> sg.nn.log_softmax([0.0, 200.0]).tolist()
    [-200.0, 0.0]
    """
    x = as_floats("log_softmax", x)
    return apply(LOG_SOFTMAX, as_axis("log_softmax", axis, x.shape), x)
