"""Normalisations. A backend may run one as a single kernel; its decomposition serves everywhere else."""

from shadergrad.core.dtypes import float32, promote
from shadergrad.core.namespace import xp
from shadergrad.core.primitive import Application, Primitive, like_first_input
from shadergrad.core.tensor import Tensor


def _widened(x: Tensor) -> Tensor:
    return x.astype(promote(x.dtype, float32))


def _softmax(axis: int, x: Tensor) -> Tensor:
    wide = _widened(x)
    weights = xp.exp(wide - wide.max(axis, keepdims=True))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


def _softmax_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return use.output * (g - (g * use.output).sum(use.attrs, keepdims=True))


SOFTMAX = Primitive("softmax", like_first_input, _softmax_gradient, _softmax)


def _standardize(epsilon: float, x: Tensor) -> Tensor:
    wide = _widened(x)
    centred = wide - wide.mean(-1, keepdims=True)
    return (centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + epsilon)).astype(x.dtype)


# Zero mean and unit variance along the last axis: layer, group and instance norm before their scale and shift.
STANDARDIZE = Primitive("standardize", like_first_input, decompose=_standardize)
