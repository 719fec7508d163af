"""Normalisation layers, as functions."""

from typing import Any

from shadergrad.core.tensor import Tensor
from shadergrad.nn.activations import as_floats
from shadergrad.ops.elementwise import sqrt
from shadergrad.ops.transfer import as_tensor


def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    layout: str = "NCHW",
) -> Tensor:
    """Normalise each channel by the given statistics. Channels are axis 1, or the last with `layout="NHWC"`."""
    x = as_floats(x)
    if layout not in ("NCHW", "NHWC") or x.ndim < 2:
        raise ValueError(f"batch_norm: expected an NCHW or NHWC tensor, got layout {layout!r} and shape {x.shape}")
    axis = 1 if layout == "NCHW" else x.ndim - 1

    def per_channel(values: Any) -> Tensor:
        tensor = as_tensor(values, x)
        if tensor.shape != (x.shape[axis],):
            raise ValueError(f"batch_norm: shape {tensor.shape} doesn't match the channels of shape {x.shape}")
        return tensor.reshape(tensor.size, *(1,) * (x.ndim - 1 - axis))

    scale = (1 if weight is None else per_channel(weight)) / sqrt(per_channel(running_var) + eps)
    result = (x - per_channel(running_mean)) * scale
    return result if bias is None else result + per_channel(bias)
