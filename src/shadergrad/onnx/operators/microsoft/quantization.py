"""What dynamic and static quantisation write beside ONNX's own operators."""

from collections.abc import Callable
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.onnx.operators.activations import ACTIVATIONS, softmax
from shadergrad.onnx.operators.microsoft.fused import WINDOW, with_channels_first
from shadergrad.onnx.operators.pooling import average_pool, global_average_pool
from shadergrad.onnx.operators.quantization import (
    dequantize,
    dynamic_quantize,
    integer_matmul,
    integer_matmul_as_float,
    quantize,
    quantized_conv,
    saturated,
)
from shadergrad.onnx.operators.recurrent import lstm
from shadergrad.onnx.quantized import dequantized
from shadergrad.onnx.registry import microsoft
from shadergrad.onnx.values import Value

microsoft("QuantizeLinear")(quantize)
microsoft("DequantizeLinear")(dequantize)


@microsoft("MatMulIntegerToFloat", constants="b b_zero")
def scaled_integer_matmul(
    a: Tensor,
    b: Value,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Value = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = integer_matmul_as_float(a, b, a_zero, b_zero) * (a_scale.astype(sg.float32) * b_scale)
    return (y if bias is None else y + bias).astype(a_scale.dtype)


@microsoft("DynamicQuantizeMatMul", constants="b b_zero")
def dynamic_matmul(a: Tensor, b: Value, b_scale: Tensor, b_zero: Value = None, bias: Tensor | None = None) -> Tensor:
    codes, scale, zero = dynamic_quantize(a)
    return scaled_integer_matmul(codes, b, scale, b_scale, zero, b_zero, bias)


@microsoft(
    "DynamicQuantizeLSTM",
    splits=True,
    passes_on="activation_alpha activation_beta activations clip direction hidden_size input_forget",
)
def dynamic_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    """Only the weights are quantised: ONNX Runtime also rounds the input and the state to 8 bits, for its own speed."""
    w, r = (
        dequantized(codes.mT, scale.reshape(codes.shape[0], -1, 1), zero.reshape(codes.shape[0], -1, 1))
        for codes, scale, zero in ((w, w_scale, w_zero), (r, r_scale, r_zero))
    )
    return lstm(x, w, r, bias, lengths, h, c, peepholes, **attributes)


@microsoft("QGemm")
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = integer_matmul(a.mT if transA else a, b.mT if transB else b, a_zero, b_zero)
    y, factor = y if c is None else y + c, alpha * a_scale * b_scale
    if scale is None or zero is None:
        return y * factor
    return saturated(y * (factor / scale), zero, zero.dtype)


@microsoft("QLinearConv", passes_on=f"{WINDOW} group")
def channels_last_quantized_conv(x: Tensor, *others: Tensor, channels_last: int = 0, **attributes: Any) -> Tensor:
    return with_channels_first(lambda x: quantized_conv(x, *others, **attributes), x, channels_last)


def _requantized(y: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    return quantize(y, scale, sg.zeros((), dtype=like.dtype) if zero is None else zero)


def _between_quantized(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def entry(
        x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor | None = None, **attributes: Any
    ) -> Tensor:
        return _requantized(function(dequantize(x, x_scale, x_zero), **attributes), scale, zero, x)

    return entry


def _pooling(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, channels_last=0, **others: with_channels_first(lambda x: function(x, **others), x, channels_last)


# Each function, with its attributes.
_UNARY: dict[str, tuple[Callable[..., Tensor], str]] = {
    "QLinearAveragePool": (_pooling(average_pool), f"{WINDOW} ceil_mode channels_last count_include_pad"),
    "QLinearGlobalAveragePool": (_pooling(global_average_pool), "channels_last"),
    "QLinearLeakyRelu": (ACTIVATIONS["LeakyRelu"], "alpha"),
    "QLinearSigmoid": (ACTIVATIONS["Sigmoid"], ""),
    "QLinearSoftmax": (lambda x, opset, axis=-1: softmax(x, opset=opset, axis=axis), "axis opset"),
}
for _name, (_function, _attributes) in _UNARY.items():
    microsoft(_name, passes_on=_attributes)(_between_quantized(_function))


def _of_two_quantized(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def entry(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor | None,
        scale: Tensor,
        zero: Tensor | None = None,
    ) -> Tensor:
        return _requantized(function(dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)), scale, zero, a)

    return entry


microsoft("QLinearAdd")(_of_two_quantized(lambda a, b: a + b))
microsoft("QLinearMul")(_of_two_quantized(lambda a, b: a * b))


@microsoft("QLinearWhere")
def quantized_where(condition: Tensor, *others: Tensor) -> Tensor:
    return _of_two_quantized(lambda a, b: sg.where(condition, a, b))(*others)


@microsoft("QLinearConcat")
def quantized_concat(scale: Tensor, zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    parts = [dequantize(*triple) for triple in zip(triples[::3], triples[1::3], triples[2::3], strict=True)]
    return sg.concat([quantize(part, scale, zero) for part in parts], axis=axis)
