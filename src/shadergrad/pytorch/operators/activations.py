"""Activations. Those that PyTorch would decompose stay whole, because `jit` and the gradients know ours."""

import math
from typing import Any

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.core.dtypes import DType
from shadergrad.pytorch.operators.common import along_an_axis, cast, number_as
from shadergrad.pytorch.operators.elementwise import pointwise
from shadergrad.pytorch.table import operator

for _name in ("relu", "sigmoid", "gelu", "silu", "mish", "hardswish", "hardsigmoid", "leaky_relu", "softplus"):
    pointwise(_name)(getattr(nn, _name))


@operator("hardtanh")
def hardtanh(x: Tensor, low: Any = -1, high: Any = 1) -> Tensor:
    if (low, high) == (0, 6) and sg.isdtype(x.dtype, "real floating"):
        return nn.relu6(x)
    low, high = number_as(low, x.dtype), number_as(high, x.dtype)
    return sg.where(x <= low, low, sg.where(x >= high, high, x))  # unlike `clip`, no gradient at either end


@pointwise("elu")
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if scale == input_scale == 1:
        return nn.elu(x, alpha)
    return sg.where(x > 0, x, alpha * sg.expm1(sg.where(x > 0, 0, x) * input_scale)) * scale


@operator("_softmax")
@along_an_axis
def softmax(x: Tensor, dim: int, half_to_float: bool, *, dtype: DType) -> Tensor:
    return nn.softmax(cast(x, dtype), dim) if x.size else x


@operator("_log_softmax")
@along_an_axis
def log_softmax(x: Tensor, dim: int, half_to_float: bool, *, dtype: DType) -> Tensor:
    return nn.log_softmax(cast(x, dtype), dim) if x.size else x


@operator("_safe_softmax")
@along_an_axis
def safe_softmax(x: Tensor, dim: int, _: Any = None, *, dtype: DType) -> Tensor:
    """A row that is masked everywhere gives zeros."""
    is_blind = sg.all(x == -math.inf, axis=dim, keepdims=True)
    return sg.where(is_blind, 0, softmax(sg.where(is_blind, 0, x), dim, False, dtype=dtype))
