"""Activations, and the products and convolutions that have one or a transpose fused into them."""

from collections.abc import Callable, Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.onnx.operators.activations import ACTIVATIONS
from shadergrad.onnx.operators.convolution import conv
from shadergrad.onnx.operators.pooling import max_pool
from shadergrad.onnx.operators.products import gemm, matmul
from shadergrad.onnx.registry import microsoft
from shadergrad.onnx.values import Value, choice, tensor
from shadergrad.primitives.elementwise import widened

WINDOW = "auto_pad dilations kernel_shape pads strides"

_FUSABLE: dict[str, Callable[..., Tensor]] = ACTIVATIONS | {
    "": lambda x: x,
    "Clip": lambda x, low, high: sg.clip(x, low, high),
    "ParametricSoftplus": lambda x, alpha, beta: alpha * sg.nn.softplus(beta * x),
    "Relu": lambda x: sg.nn.relu(x),
    "ScaledTanh": lambda x, alpha, beta: alpha * sg.tanh(beta * x),
    "Tanh": lambda x: sg.tanh(x),
}


def _activated(y: Tensor, activation: str, *parameters: float, **named: float) -> Tensor:
    return _FUSABLE[choice("activation", activation, *_FUSABLE)](widened(y), *parameters, **named).astype(y.dtype)


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return widened(x) if bias is None else widened(x) + bias


@microsoft("Gelu BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return sg.nn.gelu(_biased(x, bias)).astype(x.dtype)


@microsoft("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return sg.nn.gelu(_biased(x, bias), approximate="tanh").astype(x.dtype)


@microsoft("QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return sg.nn.silu(x) if alpha == 1 else _activated(x, "Swish", alpha)


@microsoft("BiasSplitGelu")
def gated_gelu(x: Tensor, bias: Tensor) -> Tensor:
    y, half = _biased(x, bias), x.shape[-1] // 2
    return (y[..., :half] * sg.nn.gelu(y[..., half:])).astype(x.dtype)


@microsoft("BiasAdd")
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return (_biased(x, bias) + skip).astype(x.dtype)


@microsoft("GemmFastGelu", constants="w")
def product_with_gelu(x: Tensor, w: Value, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(matmul(x, w), bias)


def _arranged(x: Tensor, has_rows_first: int, is_transposed: int) -> Tensor:
    x = sg.moveaxis(x, 0, -2) if has_rows_first else x
    return x.mT if is_transposed and x.ndim > 1 else x


@microsoft("FusedMatMul TransposeMatMul", constants="b")
def fused_matmul(
    a: Tensor,
    b: Value,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    left = _arranged(a, transBatchA, transA)
    if len(b.shape) == 2 and not transBatchB:
        return gemm(left, b, alpha=alpha, transB=transB)
    y = left @ _arranged(tensor(b), transBatchB, transB)
    return y if alpha == 1 else (widened(y) * alpha).astype(y.dtype)


@microsoft("FusedGemm", constants="b")
def fused_gemm(
    a: Tensor,
    b: Value,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Tensor:
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(y, activation, **{name: value for name, value in given.items() if value is not None})


@microsoft("FusedConv", passes_on=f"{WINDOW} group")
def fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    y = conv(x, w, bias, **attributes)
    return _activated(y if residual is None else y + residual, activation, *activation_params)


def with_channels_first(function: Callable[[Tensor], Tensor], x: Tensor, channels_last: int = 1) -> Tensor:
    return sg.moveaxis(function(sg.moveaxis(x, -1, 1)), 1, -1) if channels_last else function(x)


@microsoft("NhwcConv", passes_on=f"{WINDOW} group")
def channels_last_conv(x: Tensor, w: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    return with_channels_first(lambda x: conv(x, sg.moveaxis(w, -1, 1), bias, **attributes), x)


@microsoft("NhwcMaxPool", passes_on=f"{WINDOW} ceil_mode")
def channels_last_max_pool(x: Tensor, **attributes: Any) -> Tensor:
    return with_channels_first(lambda x: max_pool(x, outputs=1, **attributes)[0], x)
