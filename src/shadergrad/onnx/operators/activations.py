"""Activation functions."""

import functools
from collections.abc import Callable
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.spec import around_axis, as_axis
from shadergrad.onnx.registry import operator
from shadergrad.primitives.elementwise import widened

# Each takes `x` and its attributes. The recurrent operators look their gates up here too.
ACTIVATIONS: dict[str, Any] = {
    "Celu": lambda x, alpha=1.0: sg.where(x > 0, x, alpha * sg.expm1(x / alpha)),
    "Elu": lambda x, alpha=1.0: sg.where(x > 0, x, alpha * sg.expm1(x)),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: sg.clip(x * alpha + beta, 0, 1),
    "HardSwish": lambda x: x * sg.clip(x * (1 / 6) + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha=0.01: sg.where(x < 0, x * alpha, x),
    "Mish": lambda x: x * sg.tanh(sg.nn.softplus(x)),
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: gamma * sg.where(x > 0, x, alpha * sg.expm1(x)),
    "Shrink": lambda x, bias=0.0, lambd=0.5: sg.where(x < -lambd, x + bias, sg.where(x > lambd, x - bias, 0)),
    "Sigmoid": lambda x: sg.nn.sigmoid(x),
    "Softplus": lambda x: sg.nn.softplus(x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x, alpha=1.0: x * sg.nn.sigmoid(x * alpha),
    "ThresholdedRelu": lambda x, alpha=1.0: sg.where(x > alpha, x, 0),
    "Gelu": lambda x, approximate="none": sg.nn.gelu(x, approximate=approximate),
}


def _in_float32(activation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(activation)
    def function(x: Tensor, **attributes: Any) -> Tensor:
        return activation(widened(x), **attributes).astype(x.dtype)

    return function


for _name, _activation in ACTIVATIONS.items():
    operator(_name)(_in_float32(_activation))


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return sg.nn.relu(x)


@operator("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return sg.where(x < 0, x * slope, x)


def _along_axis(function: Callable[[Tensor, int], Tensor], x: Tensor, axis: int | None, opset: int) -> Tensor:
    """Before opset 13, `axis` and all axes after it count as one."""
    axis = as_axis("axis", (1 if opset < 13 else -1) if axis is None else axis, x.ndim)
    if not x.size:
        return x
    if opset >= 13 or axis == x.ndim - 1:
        return function(x, axis)
    return function(x.reshape(around_axis(x.shape, axis)[0], -1), 1).reshape(x.shape)


@operator("Softmax")
def softmax(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
    return _along_axis(sg.nn.softmax, x, axis, opset)


@operator("LogSoftmax")
def log_softmax(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
    return _along_axis(sg.nn.log_softmax, x, axis, opset)


def _one_at_maximum(x: Tensor, axis: int) -> Tensor:
    positions = sg.arange(x.shape[axis]).reshape(-1, *(1,) * (x.ndim - axis - 1))
    return (sg.argmax(x, axis=axis, keepdims=True) == positions).astype(x.dtype)


@operator("Hardmax")
def hardmax(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
    return _along_axis(_one_at_maximum, x, axis, opset)
