"""Normalisations. A backend may run one as a single kernel; its decomposition serves everywhere else."""

import math
from collections.abc import Callable
from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Perturbed, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import spec_of
from shadergrad.primitives.autocast import with_widening
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.rules import leading_axes, next_axis
from shadergrad.primitives.statistics import centred, scale_for_squares


def _softmax(axis: int, x: Tensor) -> Tensor:
    wide = widened(x)
    weights = xp.exp(wide - wide.max(axis, keepdims=True))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


def _softmax_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return use.output * (g - (g * use.output).sum(use.attrs, keepdims=True))


def _symmetric(gradient: Callable[[Tensor, Any, int], Tensor]) -> Callable[[Perturbed], Tensor]:
    """The tangent rule for a Jacobian that is its own transpose."""
    return lambda use: gradient(use.tangents[0], use, 0)  # type: ignore[arg-type]


SOFTMAX = with_widening(
    Primitive(
        "softmax", like_first_input, _softmax_gradient, _softmax, tangent=_symmetric(_softmax_gradient), batch=next_axis
    )
)


def _log_softmax(axis: int, x: Tensor) -> Tensor:
    wide = widened(x)
    shifted = wide - wide.max(axis, keepdims=True)
    return (shifted - xp.log(xp.exp(shifted).sum(axis, keepdims=True))).astype(x.dtype)


def _log_softmax_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return g - xp.exp(use.output) * g.sum(use.attrs, keepdims=True)


def _log_softmax_tangent(use: Perturbed) -> Any:
    (t,) = use.tangents
    return t - (xp.exp(use.output) * t).sum(use.attrs, keepdims=True)


LOG_SOFTMAX = Primitive(
    "log_softmax", like_first_input, _log_softmax_gradient, _log_softmax, tangent=_log_softmax_tangent, batch=next_axis
)


def _peak_and_total(axis: int, x: Tensor) -> tuple[Tensor, Tensor]:
    peak = xp.stop_gradient(x).max(axis, keepdims=True)
    return peak, xp.exp(x - peak).sum(axis, keepdims=True)


def _log_softmax_at(axis: int, x: Tensor, labels: Tensor) -> Tensor:
    peak, total = _peak_and_total(axis, x)
    return xp.take_along_axis(x, labels, axis=axis) - peak - xp.log(total)


def _log_softmax_at_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    axis, (x, labels) = use.attrs, use.inputs
    peak, total = _peak_and_total(axis, x)
    classes = xp.arange(x.shape[axis], device=x.device).reshape(-1, *[1] * (x.ndim - 1 - axis))
    # Not `x - peak`: `jit` would share the exponentials with their sum, and so store them.
    return xp.where(labels == classes, g, 0) - xp.exp(-(peak - x)) * (g / total)


# One element of `log_softmax` along an axis, where `labels` has size 1. Only the gradient is as large as the scores.
LOG_SOFTMAX_AT = Primitive(
    "log_softmax_at", lambda _, x, labels: spec_of(labels.shape, x.dtype), _log_softmax_at_gradient, _log_softmax_at
)


def _divide_by_rms(epsilon: float, x: Tensor) -> Tensor:
    wide = widened(x)
    scale = scale_for_squares(wide, (-1,), epsilon)
    scaled = wide * scale
    return (scaled / xp.sqrt((scaled * scaled).mean(-1, keepdims=True) + scale * epsilon * scale)).astype(x.dtype)


# `x / sqrt(mean(x * x) + epsilon)` along the last axis: RMS norm before its scale.
DIVIDE_BY_RMS = with_widening(
    Primitive("divide_by_rms", like_first_input, decompose=_divide_by_rms, batch=leading_axes)
)


def _standardize(epsilon: float, x: Tensor) -> Tensor:
    return _divide_by_rms(epsilon, centred(widened(x), (-1,))).astype(x.dtype)


def _standardize_backprop(epsilon: float, g: Tensor, x: Tensor) -> Tensor:
    wide, g = widened(x), widened(g)
    y = apply(STANDARDIZE, epsilon, wide)
    # With d = sqrt(variance + epsilon), this is variance / 2d. It squares nothing, and since y sums to 0, it doesn't
    # matter how the mean is rounded. Then d solves d * d = 2 * half * d + epsilon.
    half = (y * (wide - wide.mean(-1, keepdims=True))).mean(-1, keepdims=True) * 0.5
    deviation = half + xp.hypot(half, math.sqrt(epsilon))
    return ((g - g.mean(-1, keepdims=True) - y * (g * y).mean(-1, keepdims=True)) / deviation).astype(x.dtype)


def _standardize_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return apply(STANDARDIZE_BACKPROP, use.attrs, g, use.inputs[0])


# Zero mean and unit variance along the last axis: layer, group and instance norm before their scale and shift.
STANDARDIZE = with_widening(
    Primitive(
        "standardize",
        like_first_input,
        _standardize_gradient,
        _standardize,
        tangent=_symmetric(_standardize_gradient),
        batch=leading_axes,
    )
)
# Its input's gradient, from its output's gradient and its input.
STANDARDIZE_BACKPROP = Primitive(
    "standardize_backprop", like_first_input, decompose=_standardize_backprop, batch=leading_axes
)
