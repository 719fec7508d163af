"""Normalisation layers, as functions."""

import math
from typing import Any

from shadergrad.core.dtypes import is_float
from shadergrad.core.engine import apply
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Shape, as_shape
from shadergrad.nn.arguments import as_floats, as_integer, as_number
from shadergrad.nn.geometry import Ints
from shadergrad.ops.creation import full
from shadergrad.ops.elementwise import sqrt
from shadergrad.ops.scalar_calls import cast
from shadergrad.primitives.composite import composite
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.normalization import DIVIDE_BY_RMS, STANDARDIZE
from shadergrad.transforms.bodies import detached
from shadergrad.transforms.grad_tape import Gradients, Pullback
from shadergrad.transforms.pullbacks import with_pullback


def _parameter(operation: str, values: Any, x: Tensor, shape: Shape, trailing_axes: int = 0) -> Any:
    """A weight, bias or statistic of `shape`, ready to broadcast against `x`. `None` stays."""
    if values is None:
        return None
    tensor = as_floats(operation, values, x)
    if tensor.shape != shape:
        raise ValueError(f"{operation}: input {x.shape} needs parameters of shape {shape}, not {tensor.shape}")
    return tensor.reshape(shape + (1,) * trailing_axes)


def _channel_axis(operation: str, x: Tensor, layout: str) -> int:
    if layout not in ("NCHW", "NHWC") or x.ndim < 2:
        raise ValueError(f"{operation}: expected an NCHW or NHWC tensor, got layout {layout!r} and shape {x.shape}")
    return 1 if layout == "NCHW" else x.ndim - 1


@composite
def _affine(x: Tensor, mean: Tensor | None, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    y = x if mean is None else x - mean
    y = y if scale is None else y * scale
    return cast(y if bias is None else y + bias, x.dtype)


def _scaled_and_shifted(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    return x if weight is None and bias is None else _affine(x, None, weight, bias)


# In these three every step has a full-sized operand. One of per-channel values alone would be a launch of its own.
# Each spells `x - mean` differently: under `jit`, equal steps become one, whose result would then be stored.
@composite
def _squared_deviation(x: Tensor, mean: Tensor) -> Tensor:
    deviation = mean - x
    return deviation * deviation


@composite
def _batch_norm_forward(x: Tensor, mean: Tensor, inverse_deviation: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return (x - mean) * inverse_deviation * weight + bias


@composite
def _batch_norm_backprop(
    g: Tensor, x: Tensor, mean: Tensor, inverse_deviation: Tensor, weight: Tensor, d_weight: Tensor, d_bias: Tensor
) -> Tensor:
    explained = (d_bias - (-x + mean) * d_weight * inverse_deviation) * (weight.size / g.size)
    return (g - explained) * inverse_deviation * weight


@composite
def _centred_sum(plain_sum: Tensor, mean: Tensor, d_bias: Tensor, inverse_deviation: Tensor) -> Tensor:
    """The sum of `g * (x - mean) * inverse_deviation`, from those of `g * x` and of `g`."""
    return (plain_sum - mean * d_bias) * inverse_deviation


@composite
def _inverse_deviation(variance: Tensor, eps: float) -> Tensor:
    return 1 / sqrt(variance + eps)


@composite
def _blend(running: Tensor, latest: Tensor, origin: Tensor | None, keep: float, take: float) -> Tensor:
    return cast(running * keep + (latest if origin is None else origin + latest) * take, running.dtype)


def _by_batch_statistics(x: Tensor, weight: Tensor, bias: Tensor, axis: int, eps: float) -> list[Tensor]:
    """The result, and each channel's first value, mean from there, and variance, with axes that suit any layout."""
    axes = [other for other in range(x.ndim) if other != axis]
    share = x.shape[axis] / x.size

    def forward(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[list[Tensor], Pullback]:
        # A mean of equal values may be rounded. Measured from the channel's first value, they are all exactly 0.
        origin = x[tuple(slice(None if other == axis else 1) for other in range(x.ndim))]
        shifted = x - origin
        mean = shifted.sum(axes, keepdims=True) * share
        variance = _squared_deviation(shifted, mean).sum(axes, keepdims=True) * share
        inverse_deviation = _inverse_deviation(variance, eps)

        def pullback(arriving: Gradients) -> Gradients:
            g = arriving[0]
            assert g is not None
            d_bias = g.sum(axes, keepdims=True)
            d_weight = _centred_sum((g * shifted).sum(axes, keepdims=True), mean, d_bias, inverse_deviation)
            dx = _batch_norm_backprop(g, shifted, mean, inverse_deviation, weight, d_weight, d_bias)
            return dx, d_weight.reshape(weight.shape), d_bias.reshape(bias.shape)

        y = _batch_norm_forward(shifted, mean, inverse_deviation, weight, bias)
        return [y, origin, mean, variance], pullback

    return with_pullback("batch_norm", forward, x, weight, bias)


def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    layout: str = "NCHW",
) -> Tensor:
    """Normalise each channel by the given statistics. Channels are axis 1, or the last with `layout="NHWC"`.

    With `training`, the batch's own statistics are used, and the running ones are updated in place or may be `None`.

    >>> sg.nn.batch_norm([[3.0, 3.0]], sg.asarray([1.0, 2.0]), sg.asarray([4.0, 1.0]), eps=0).tolist()
    [[1.0, 1.0]]
    """
    x = as_floats("batch_norm", x)
    axis, eps = _channel_axis("batch_norm", x, layout), as_number("batch_norm", "eps", eps, 0)
    channels, trailing = x.shape[axis], x.ndim - 1 - axis
    mean, variance, weight, bias = (
        _parameter("batch_norm", values, x, (channels,), trailing)
        for values in (running_mean, running_var, weight, bias)
    )
    if not training:
        if mean is None or variance is None:
            raise ValueError("batch_norm: running_mean and running_var are needed unless training is true")
        return _affine(x, mean, (1 if weight is None else weight) / sqrt(widened(variance) + eps), bias)
    momentum = as_number("batch_norm", "momentum", momentum, 0, 1)
    if not all(s is None or (isinstance(s, Tensor) and is_float(s.dtype)) for s in (running_mean, running_var)):
        raise TypeError("batch_norm: training updates the running statistics in place, so they must be float tensors")
    wide, shape = widened(x), (channels, *(1,) * trailing)
    if not x.size:
        return wide.astype(x.dtype)
    if (count := x.size // channels) == 1:
        raise ValueError(f"batch_norm: training needs more than one value for each channel, got shape {x.shape}")
    weight, bias = (
        full(shape, neutral, dtype=wide.dtype, device=x.device) if values is None else cast(values, wide.dtype)
        for values, neutral in ((weight, 1), (bias, 0))
    )
    y, *statistics = _by_batch_statistics(wide, weight, bias, axis, eps)
    origin, mean, variance = (detached(values).flatten() for values in statistics)
    if running_mean is not None:
        running_mean._assign(_blend(detached(running_mean), mean, origin, 1 - momentum, momentum))
    if running_var is not None:
        unbiased = momentum * (count / (count - 1))
        running_var._assign(_blend(detached(running_var), variance, None, 1 - momentum, unbiased))
    return cast(y, x.dtype)


def _by_rows(operation: str, primitive: Primitive, x: Tensor, length: int, eps: float) -> Tensor:
    """`primitive` applied to each run of `length` elements."""
    eps = as_number(operation, "eps", eps, 0)
    if not x.size:
        return x.copy()
    rows = x.reshape(x.size // length, length)
    if isinstance(eps, LateFloat):  # it can't be an attribute
        assert primitive.decompose is not None
        return primitive.decompose(eps, rows).reshape(x.shape)
    return apply(primitive, eps, rows).reshape(x.shape)


def _trailing_shape(operation: str, x: Tensor, normalized_shape: Ints) -> Shape:
    shape = as_shape(operation, normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{operation}: shape {x.shape} doesn't end in the normalized shape {shape}")
    return shape


def layer_norm(x: Any, normalized_shape: Ints, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Normalise over the last axes, whose sizes are `normalized_shape`.

    >>> sg.nn.layer_norm([[1.0, 5.0]], (2,), eps=0).tolist()
    [[-1.0, 1.0]]
    """
    x = as_floats("layer_norm", x)
    shape = _trailing_shape("layer_norm", x, normalized_shape)
    weight, bias = (_parameter("layer_norm", values, x, shape) for values in (weight, bias))
    return _scaled_and_shifted(_by_rows("layer_norm", STANDARDIZE, x, math.prod(shape), eps), weight, bias)


def rms_norm(x: Any, normalized_shape: Ints, weight: Any = None, eps: float | None = None) -> Tensor:
    """Divide by the root mean square over the last axes. `eps` defaults to the precision of the sum.

    >>> sg.nn.rms_norm([[1.0, 7.0]], (2,)).numpy().round(3)
    array([[0.2, 1.4]], dtype=float32)
    """
    x = as_floats("rms_norm", x)
    shape = _trailing_shape("rms_norm", x, normalized_shape)
    eps = 2.0 ** (-52 if x.dtype.itemsize == 8 else -23) if eps is None else eps
    y = _by_rows("rms_norm", DIVIDE_BY_RMS, widened(x), math.prod(shape), eps)
    return cast(_scaled_and_shifted(y, _parameter("rms_norm", weight, x, shape), None), x.dtype)


def group_norm(
    x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, layout: str = "NCHW"
) -> Tensor:
    """Normalise each sample over each group of channels. A group for every channel makes it instance norm.

    >>> sg.nn.group_norm([[0.0, 2.0, 10.0, 30.0]], 2, eps=0).tolist()
    [[-1.0, 1.0, -1.0, 1.0]]
    """
    x = as_floats("group_norm", x)
    axis = _channel_axis("group_norm", x, layout)
    channels = x.shape[axis]
    if as_integer("group_norm", "num_groups", num_groups) < 1 or channels % num_groups:
        raise ValueError(f"group_norm: the channels of shape {x.shape} don't form {num_groups} equal groups")
    weight, bias = (_parameter("group_norm", values, x, (channels,), x.ndim - 1 - axis) for values in (weight, bias))
    y = x if axis == 1 else x.transpose(0, axis, *range(1, axis))
    y = _by_rows("group_norm", STANDARDIZE, y, math.prod(x.shape[1:]) // num_groups, eps)
    return _scaled_and_shifted(y if axis == 1 else y.transpose(0, *range(2, x.ndim), 1), weight, bias)
