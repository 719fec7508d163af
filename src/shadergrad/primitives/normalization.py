"""Normalisations. A backend may run one as a single kernel; its decomposition serves everywhere else."""

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.primitives.elementwise import widened


def _softmax(axis: int, x: Tensor) -> Tensor:
    wide = widened(x)
    weights = xp.exp(wide - wide.max(axis, keepdims=True))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


def _softmax_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return use.output * (g - (g * use.output).sum(use.attrs, keepdims=True))


SOFTMAX = Primitive("softmax", like_first_input, _softmax_gradient, _softmax)


def _log_softmax(axis: int, x: Tensor) -> Tensor:
    wide = widened(x)
    shifted = wide - wide.max(axis, keepdims=True)
    return (shifted - xp.log(xp.exp(shifted).sum(axis, keepdims=True))).astype(x.dtype)


def _log_softmax_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return g - xp.exp(use.output) * g.sum(use.attrs, keepdims=True)


LOG_SOFTMAX = Primitive("log_softmax", like_first_input, _log_softmax_gradient, _log_softmax)


def _standardize(epsilon: float, x: Tensor) -> Tensor:
    wide = widened(x)
    centred = wide - wide.mean(-1, keepdims=True)
    return (centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + epsilon)).astype(x.dtype)


def _standardize_backprop(epsilon: float, g: Tensor, x: Tensor) -> Tensor:
    wide, g = widened(x), widened(g)
    centred = wide - wide.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True) + epsilon
    slope = (g * centred).mean(-1, keepdims=True) / variance
    return ((g - g.mean(-1, keepdims=True) - centred * slope) / xp.sqrt(variance)).astype(x.dtype)


def _standardize_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return apply(STANDARDIZE_BACKPROP, use.attrs, g, use.inputs[0])


# Zero mean and unit variance along the last axis: layer, group and instance norm before their scale and shift.
STANDARDIZE = Primitive("standardize", like_first_input, _standardize_gradient, _standardize)
# Its input's gradient, from its output's gradient and its input.
STANDARDIZE_BACKPROP = Primitive("standardize_backprop", like_first_input, decompose=_standardize_backprop)
