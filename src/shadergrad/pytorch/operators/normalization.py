"""Batch, layer, group and RMS norm. The gradients of most are PyTorch's decompositions."""

from typing import Any

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.core.spec import Shape
from shadergrad.pytorch.operators.common import widened
from shadergrad.pytorch.table import operator


def _statistics(x: Tensor, axes: Any, eps: float, keepdims: bool = False) -> tuple[Any, Any]:
    """The mean and the inverse deviation, which only a backward pass uses."""
    return (
        lambda: sg.mean(widened(x), axis=axes, keepdims=keepdims),
        lambda: 1 / sg.sqrt(sg.var(widened(x), axis=axes, keepdims=keepdims) + eps),
    )


def _written_out(x: Tensor, statistics: tuple[Any, Any], weight: Any, bias: Any) -> Tensor:
    """For a negative `eps`, which PyTorch allows."""
    mean, inverse_deviation = (compute() for compute in statistics)
    return (x - mean) * inverse_deviation * (1 if weight is None else weight) + (0 if bias is None else bias)  # type: ignore[no-any-return]


@operator("native_layer_norm")
def native_layer_norm(x: Tensor, shape: Shape, weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    statistics = _statistics(x, tuple(range(-len(shape), 0)), eps, True)
    y = nn.layer_norm(x, shape, weight, bias, eps) if eps >= 0 else _written_out(x, statistics, weight, bias)
    return y, *statistics


@operator("rms_norm")
def rms_norm(x: Tensor, shape: Shape, weight: Any = None, eps: float | None = None) -> Tensor:
    return nn.rms_norm(x, shape, weight, eps)


@operator("native_group_norm")
def native_group_norm(
    x: Tensor, weight: Any, bias: Any, batch: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Any, ...]:
    rows = x.reshape(batch, groups, channels // groups * area)
    if eps >= 0:
        return nn.group_norm(x, groups, weight, bias, eps), *_statistics(rows, 2, eps)
    grid = x.reshape(batch, groups, channels // groups, area)
    weight, bias = (None if values is None else values.reshape(groups, -1, 1) for values in (weight, bias))
    y = _written_out(grid, _statistics(grid, (2, 3), eps, True), weight, bias)
    return y.reshape(x.shape), *_statistics(rows, 2, eps)


@operator("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float
) -> tuple[Any, ...]:
    """The result, the batch's statistics, and the next running ones."""
    running = [None if old is None else old.copy() for old in (mean, variance)]
    share = momentum if 0 <= momentum <= 1 else 1  # PyTorch allows any
    y = nn.batch_norm(x, running[0], running[1], weight, bias, training=training, momentum=share, eps=eps)
    if share != momentum and mean is not None:
        running = [old + (new - old) * momentum for old, new in zip((mean, variance), running, strict=True)]
    statistics = _statistics(x, (0, *range(2, x.ndim)), eps) if training else [lambda: sg.zeros(0)] * 2
    return y, *statistics, *running


@operator("_native_batch_norm_legit_no_training")
def batch_norm_no_training(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *settings: float) -> Any:
    return batch_norm(x, weight, bias, mean, variance, False, *settings)[:3]


@operator("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(x: Tensor, weight: Any, bias: Any, *settings: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *settings)[:3]
