"""Quantised operators. Products are exact, in int32, unless the graph casts them to float32 at once."""

from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, HostArray, is_integer
from shadergrad.core.spec import as_axis
from shadergrad.onnx.narrow import bits_of
from shadergrad.onnx.operators.convolution import conv
from shadergrad.onnx.quantized import dequantized, is_constant, packed_integers, packed_once, spread_shape
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import Value, Weight, dtype_of, tensor
from shadergrad.primitives.elementwise import widened


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point for the whole tensor, for each slice along `axis`, or for each block along it."""
    if values.size == 1:
        return values.reshape(())
    values = values.reshape(spread_shape(values.shape, x.shape, axis, block_size))
    return sg.take(values, sg.arange(x.shape[axis]) // block_size, axis=axis) if block_size else values


def _centred(x: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    wide = x.astype(sg.int32)
    return wide if zero is None else wide - _spread(zero, x, axis).astype(sg.int32)


def _whole(x: Tensor) -> Tensor:
    """Rounding marks floats as whole numbers, whose sums `precision="float16"` then leaves in float32."""
    return sg.round(x.astype(sg.float32))


def saturated(scaled: Tensor, zero: Tensor | int, dtype: DType, unused_bits: int = 0) -> Tensor:
    if not is_integer(dtype):
        raise TypeError(f"can't quantise to {dtype}")
    low, high = (int(limit(dtype)) >> unused_bits for limit in (dtypes.lowest, dtypes.highest))
    return sg.clip(sg.round(widened(scaled)) + zero, low, high).astype(dtype)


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
    unused_bits = 8 - bits_of(output_dtype)
    if zero is None:
        return saturated(scaled, 0, dtype_of(output_dtype) if output_dtype else dtypes.uint8, unused_bits)
    return saturated(scaled, _spread(zero, x, axis, block_size), zero.dtype, unused_bits)


@operator("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    steps, points = (
        None if given is None else given.reshape(spread_shape(given.shape, x.shape, axis, block_size))
        for given in (scale, zero)
    )
    y = dequantized(x, steps, points, as_axis("axis", axis, x.ndim) if block_size else 0, block_size)
    return y.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = (sg.minimum(sg.min(x), 0), sg.maximum(sg.max(x), 0)) if x.size else sg.zeros(2)
    scale = sg.where(high == low, 1, (high - low) / 255)
    zero = saturated(-low / scale, 0, dtypes.uint8)
    return saturated(x / scale, zero, dtypes.uint8), scale, zero


def _per_row(values: Tensor) -> Tensor:
    return values.reshape(()) if values.size == 1 else values[:, None] if values.ndim == 1 else values


@operator("MatMulInteger")
def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    left = a.astype(sg.int32) - (0 if a_zero is None else _per_row(a_zero).astype(sg.int32))
    return left @ (b.astype(sg.int32) - (0 if b_zero is None else b_zero.astype(sg.int32)))


@operator("float_integer_product", constants="b b_zero")
def integer_matmul_as_float(a: Tensor, b: Value, a_zero: Tensor | None = None, b_zero: Value = None) -> Tensor:
    """The parser's name for MatMulInteger and a Cast. Weights are summed in float32, which is exact up to 2^24."""
    is_matrix = isinstance(b, Weight) and len(b.shape) == 2 and b.dtype in (dtypes.int8, dtypes.uint8)
    if not is_matrix or not is_constant(b_zero) or (b_zero is not None and b_zero.size not in (1, b.shape[1])):
        return integer_matmul(a, tensor(b), a_zero, None if b_zero is None else tensor(b_zero)).astype(sg.float32)

    def make(codes: HostArray, zero: HostArray | None) -> sg.nn.PackedWeight:
        return packed_integers(codes.T, None, None if zero is None else zero.reshape(-1, 1), 8, 0, sg.float32)

    left = a.astype(sg.float32) - (0 if a_zero is None else _per_row(a_zero).astype(sg.float32))
    return sg.nn.linear(_whole(left), packed_once(make, b.shape, b, b_zero))


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    factor = _per_row(widened(a_scale)) * widened(b_scale) / _per_row(widened(scale))
    return saturated(integer_matmul(a, b, a_zero, b_zero) * factor, _per_row(zero), zero.dtype)


@operator("ConvInteger")
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attributes: Any
) -> Tensor:
    return conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **attributes)


@operator("float_integer_convolution")
def integer_conv_as_float(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attributes: Any
) -> Tensor:
    """The parser's name for ConvInteger and a Cast."""
    return conv(_whole(_centred(x, x_zero, 1)), _centred(w, w_zero, 0).astype(sg.float32), **attributes)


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
    return saturated(y * factor, zero.reshape(()), zero.dtype)
