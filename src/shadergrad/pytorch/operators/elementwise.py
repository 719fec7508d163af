"""Arithmetic, comparisons and functions of each element."""

import math
from collections.abc import Callable
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType, is_bool, is_float, is_inexact, working_dtype
from shadergrad.pytorch.operators.common import cast, operand_as, promoted, tensor_as
from shadergrad.pytorch.table import operator


def pointwise(names: str, **about: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function whose positional arguments, tensors or numbers, are all converted to its result's type."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*operands: Any, dtype: DType, **settings: Any) -> Any:
            return function(*(operand_as(x, working_dtype(dtype)) for x in operands), **settings)

        operator(names, **about)(run)
        return function

    return register


_SAME_NAMES = """
    acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf exp expm1 floor hypot log log10 log1p log2 maximum
    minimum reciprocal remainder sin sinh sqrt tan tanh trunc bitwise_and bitwise_or bitwise_xor
"""
for _name in _SAME_NAMES.split():
    pointwise(_name)(getattr(sg, _name))

pointwise("mul")(sg.multiply)
pointwise("neg")(sg.negative)
pointwise("bitwise_not")(sg.bitwise_invert)
pointwise("bitwise_left_shift __lshift__")(sg.bitwise_left_shift)
pointwise("bitwise_right_shift __rshift__")(sg.bitwise_right_shift)
pointwise("rsqrt")(lambda x: 1 / sg.sqrt(x))
pointwise("exp2")(lambda x: 2.0**x)
pointwise("ldexp")(lambda x, exponent: x * 2.0**exponent)
pointwise("sign")(lambda x: x if is_bool(x.dtype) else sg.where(sg.isnan(x), 0, sg.sign(x)))
pointwise("fmax")(lambda x, y: sg.where((x >= y) | sg.isnan(y), x, y))
pointwise("fmin")(lambda x, y: sg.where((x <= y) | sg.isnan(y), x, y))

# These keep their operands' types.
operator("abs")(lambda x: sg.abs(x))
operator("isnan")(lambda x: sg.isnan(x))
operator("isinf")(lambda x: sg.isinf(x))
operator("signbit")(lambda x: sg.signbit(x))
operator("_conj conj_physical _conj_physical")(lambda x: sg.conj(x))
operator("_neg_view")(lambda x: -x)
operator("nextafter")(lambda x, y: sg.nextafter(*promoted(x, y)))
operator("logical_not")(lambda x: ~cast(x, sg.bool))


def _register_comparison(name: str, function: Callable[..., Tensor]) -> None:
    operator(name)(lambda x, y: function(*promoted(x, y)))


def _register_logical(name: str) -> None:
    operator(name)(lambda x, y: getattr(sg, name)(cast(x, sg.bool), cast(y, sg.bool)))


_COMPARISONS = {
    "eq": sg.equal,
    "ne": sg.not_equal,
    "lt": sg.less,
    "le": sg.less_equal,
    "gt": sg.greater,
    "ge": sg.greater_equal,
}
for _name, _function in _COMPARISONS.items():
    _register_comparison(_name, _function)
for _name in ("logical_and", "logical_or", "logical_xor"):
    _register_logical(_name)


def _scaled(x: Any, alpha: Any) -> Any:
    return x if isinstance(alpha, int | float) and alpha == 1 else x * alpha


@pointwise("add")
def add(x: Tensor, y: Any, alpha: Any = 1) -> Tensor:
    is_truth = isinstance(x, Tensor) and is_bool(x.dtype)
    return x | (y & bool(alpha)) if is_truth else sg.add(x, _scaled(y, alpha))


@pointwise("sub")
def sub(x: Tensor, y: Any, alpha: Any = 1) -> Tensor:
    return sg.subtract(x, _scaled(y, alpha))


@pointwise("fmod")
def fmod(x: Tensor, y: Any) -> Tensor:
    return sg.where(x < 0, -(-x % abs(y)), x % abs(y))


@pointwise("div")
def div(x: Tensor, y: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return sg.divide(x, y)
    if rounding_mode == "floor":
        return sg.floor_divide(x, y)
    return sg.trunc(x / y) if is_inexact(x.dtype) else (x - fmod(x, y)) // y


@pointwise("pow")
def power(x: Any, y: Any) -> Tensor:
    if isinstance(y, Tensor) or not is_float(x.dtype) or y not in (2, 0.5, -0.5):
        return sg.pow(x, y)
    return x * x if y == 2 else sg.sqrt(x) if y > 0 else 1 / sg.sqrt(x)  # as PyTorch has them, for infinities too


@pointwise("round")
def round_(x: Tensor, *, decimals: int = 0) -> Tensor:
    if not decimals:
        return sg.round(x)
    scale = 10.0 ** abs(decimals)
    return sg.round(x * scale) / scale if decimals > 0 else sg.round(x / scale) * scale


@pointwise("clamp")
def clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return sg.clip(x, min, max)


@operator("where.self")
def where(condition: Tensor, x: Tensor, y: Tensor, *, dtype: DType) -> Tensor:
    return sg.where(cast(condition, sg.bool), cast(x, dtype), cast(y, dtype))


@operator("masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return sg.where(mask, operand_as(value, x.dtype), x)


@operator("angle")
def angle(x: Tensor, *, dtype: DType) -> Tensor:
    if sg.isdtype(x.dtype, "complex floating"):
        return sg.atan2(sg.imag(x), sg.real(x))
    return sg.where(sg.isnan(x), math.nan, sg.where(x < 0, tensor_as(math.pi, dtype), 0))


@operator("complex")
def complex_(real: Tensor, imag: Tensor, *, dtype: DType) -> Tensor:
    return cast(real, dtype) + cast(imag, dtype) * 1j


operator("polar")(lambda size, angle, *, dtype: complex_(size * sg.cos(angle), size * sg.sin(angle), dtype=dtype))
operator("view_as_complex")(lambda x, *, dtype: complex_(x[..., 0], x[..., 1], dtype=dtype))
operator("view_as_real")(lambda x: sg.stack([sg.real(x), sg.imag(x)], axis=-1))
