"""Quantised operators. Products are exact, in int32."""

from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, is_integer
from shadergrad.core.spec import as_axis, ceil_div
from shadergrad.onnx.operators.convolution import conv
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import dtype_of
from shadergrad.primitives.elementwise import widened


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point for the whole tensor, for each slice along `axis`, or for each block along it."""
    if values.size == 1:
        return values.reshape(())
    axis = as_axis("axis", axis, x.ndim)
    if not block_size:
        return values.reshape(x.shape[axis], *(1,) * (x.ndim - axis - 1))
    if block_size < 0 or values.ndim != x.ndim or values.shape[axis] != ceil_div(x.shape[axis], block_size):
        raise ValueError(f"shape {values.shape} doesn't have one value for each block of {block_size}")
    return sg.take(values, sg.arange(x.shape[axis]) // block_size, axis=axis)


def _centred(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    wide = x.astype(sg.int32)
    return wide if zero is None else wide - _spread(zero, x, axis, block_size).astype(sg.int32)


def _saturated(scaled: Tensor, zero: Tensor | int, dtype: DType) -> Tensor:
    if not is_integer(dtype):
        raise TypeError(f"can't quantise to {dtype}")
    return sg.clip(sg.round(widened(scaled)) + zero, dtypes.lowest(dtype), dtypes.highest(dtype)).astype(dtype)


@operator("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns 8-bit floats alone
) -> Tensor:
    working = dtype_of(precision) if precision else dtypes.promote(x.dtype, scale.dtype)
    scaled = x.astype(working) / _spread(scale, x, axis, block_size).astype(working)
    if zero is None:
        return _saturated(scaled, 0, dtype_of(output_dtype) if output_dtype else dtypes.uint8)
    return _saturated(scaled, _spread(zero, x, axis, block_size), zero.dtype)


@operator("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    y = _centred(x, zero, axis, block_size) * widened(_spread(scale, x, axis, block_size))
    return y.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = (sg.minimum(sg.min(x), 0), sg.maximum(sg.max(x), 0)) if x.size else sg.zeros(2)
    scale = sg.where(high == low, 1, (high - low) / 255)
    zero = _saturated(-low / scale, 0, dtypes.uint8)
    return _saturated(x / scale, zero, dtypes.uint8), scale, zero


def _per_row(values: Tensor) -> Tensor:
    return values.reshape(()) if values.size == 1 else values[:, None] if values.ndim == 1 else values


@operator("MatMulInteger")
def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    left = a.astype(sg.int32) - (0 if a_zero is None else _per_row(a_zero).astype(sg.int32))
    return left @ (b.astype(sg.int32) - (0 if b_zero is None else b_zero.astype(sg.int32)))


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    factor = _per_row(widened(a_scale)) * widened(b_scale) / _per_row(widened(scale))
    return _saturated(integer_matmul(a, b, a_zero, b_zero) * factor, _per_row(zero), zero.dtype)


@operator("ConvInteger")
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attributes: Any
) -> Tensor:
    return conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **attributes)


@operator("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    y = conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), bias, **attributes)
    factor = x_scale.reshape(()) * _spread(w_scale, y, 1) / scale.reshape(())
    return _saturated(y * factor, zero.reshape(()), zero.dtype)
