"""Normalisations."""

import math
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.spec import as_axes, as_axis
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import choice
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.statistics import centred


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    if values.shape != x.shape[1 : 1 + values.ndim] or not values.ndim:
        raise ValueError(f"shape {values.shape} doesn't match the channels of shape {x.shape}")
    return values.reshape(values.shape + (1,) * (x.ndim - 1 - values.ndim))


def _standardized(x: Tensor, count: int, epsilon: float) -> Tensor:
    """With zero mean and unit variance in each run of `count` elements."""
    if not x.size:
        return x
    rows = x if x.shape[-1] == count else x.reshape(-1, count)
    return sg.nn.layer_norm(rows, (count,), eps=epsilon).reshape(x.shape)


@operator("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,  # shows in the shape of the other inputs
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    wide, running = widened(x), []
    if training_mode:
        axes = (0, *range(2, x.ndim))
        batch = sg.mean(wide, axis=axes), sg.var(wide, axis=axes)
        pairs = zip((mean, variance), batch, strict=True)
        running = [(old * momentum + new * (1 - momentum)).astype(old.dtype) for old, new in pairs]
        deviations, variance = centred(wide, axes), batch[1]
    else:
        deviations = wide - _per_channel(widened(mean), x)
    scale, bias, variance = (_per_channel(widened(item), x) for item in (scale, bias, variance))
    return (deviations * (scale / sg.sqrt(variance + epsilon)) + bias).astype(x.dtype), *running


@operator("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    y = _standardized(widened(x), math.prod(x.shape[2:]), epsilon)
    return (y * _per_channel(scale, x) + _per_channel(bias, x)).astype(x.dtype)


# `stash_type` is met by statistics that are always in float32 at least.
@operator("GroupNormalization")
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    if num_groups < 1 or x.shape[1] % num_groups:
        raise ValueError(f"{num_groups} groups don't divide the channels")
    if scale.shape == (num_groups,):  # before opset 21
        scale, bias = (sg.repeat(item, x.shape[1] // num_groups) for item in (scale, bias))
    y = _standardized(widened(x), math.prod(x.shape[1:]) // num_groups, epsilon)
    return (y * _per_channel(scale, x) + _per_channel(bias, x)).astype(x.dtype)


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, ...]:
    axes = range(as_axis("axis", axis, x.ndim), x.ndim)
    y = _standardized(x, math.prod(x.shape[axes[0] :]), epsilon) * scale
    y = y if bias is None else y + bias
    if outputs < 2:
        return (y,)
    mean, variance = (statistic(widened(x), axis=axes, keepdims=True) for statistic in (sg.mean, sg.var))
    return y, mean.astype(sg.float32), (1 / sg.sqrt(variance + epsilon)).astype(sg.float32)


@operator("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    y = sg.nn.rms_norm(widened(x), x.shape[as_axis("axis", axis, x.ndim) :], eps=epsilon)
    return (y * scale).astype(scale.dtype)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(x: Tensor, *, axes: Any = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    wide, axes = widened(x), as_axes("axes", axes, x.ndim)
    return (centred(wide, axes) / (sg.std(wide, axis=axes, keepdims=True) + epsilon)).astype(x.dtype)


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    if not x.size:
        return x
    largest = sg.max(abs(widened(x)), axis=axis, keepdims=True)
    scaled = x / sg.where((largest == 0) | sg.isinf(largest), 1, largest)  # so that squares don't overflow
    total = sg.sum(abs(scaled) if choice("p", p, 1, 2) == 1 else scaled * scaled, axis=axis, keepdims=True)
    return sg.where(largest == 0, 0, scaled / (total if p == 1 else sg.sqrt(total))).astype(x.dtype)


@operator("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Tensor:
    wide = widened(x)
    check_size((x.shape[0], x.shape[1] + size, *x.shape[2:]), wide.dtype.itemsize)
    squares = (wide * wide).reshape(x.shape[0], 1, x.shape[1], math.prod(x.shape[2:]))
    means = sg.nn.avg_pool2d(squares, (size, 1), stride=1, padding=[((size - 1) // 2, size // 2), (0, 0)])
    return (wide / (bias + alpha * means.reshape(x.shape)) ** beta).astype(x.dtype)
