"""Arithmetic, comparisons, logic and casts."""

import functools
from collections.abc import Callable

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType, is_float, is_unsigned
from shadergrad.onnx.narrow import NARROW
from shadergrad.onnx.precision import stated_cast
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import Value, choice, dtype_of, tensor
from shadergrad.primitives.elementwise import widened

# fmt: off
_SAME_AS: dict[str, str] = {
    "Abs": "abs", "Acos": "acos", "Acosh": "acosh", "Add": "add", "And": "logical_and", "Asin": "asin",
    "Asinh": "asinh", "Atan": "atan", "Atanh": "atanh", "BitwiseAnd": "bitwise_and", "BitwiseNot": "bitwise_invert",
    "BitwiseOr": "bitwise_or", "BitwiseXor": "bitwise_xor", "Ceil": "ceil", "Cos": "cos", "Cosh": "cosh",
    "Equal": "equal", "Erf": "erf", "Exp": "exp", "Expm1": "expm1", "Floor": "floor", "Greater": "greater",
    "GreaterOrEqual": "greater_equal", "IsNaN": "isnan", "Less": "less", "LessOrEqual": "less_equal", "Log": "log",
    "Log1p": "log1p", "Max": "maximum", "Min": "minimum", "Mul": "multiply", "Neg": "negative", "Not": "logical_not",
    "Or": "logical_or", "Reciprocal": "reciprocal", "Round": "round", "Sign": "sign", "Sin": "sin", "Sinh": "sinh",
    "Sqrt": "sqrt", "Sub": "subtract", "Sum": "add", "Tan": "tan", "Tanh": "tanh", "Where": "where",
    "Xor": "logical_xor",
}
# fmt: on


def _same_as(name: str, is_variadic: bool) -> Callable[..., Tensor]:
    def function(*inputs: Tensor) -> Tensor:
        result: Tensor = functools.reduce(getattr(sg, name), inputs) if is_variadic else getattr(sg, name)(*inputs)
        return result

    return function


for _operator, _function in _SAME_AS.items():
    operator(_operator)(_same_as(_function, _operator in ("Max", "Min", "Sum")))


@operator("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return (functools.reduce(sg.add, map(widened, inputs)) / len(inputs)).astype(inputs[0].dtype)


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    if is_float(a.dtype):
        return a / b
    floor = a // b
    return floor if is_unsigned(a.dtype) else sg.where((floor * b != a) & ((a < 0) != (b < 0)), floor + 1, floor)


@operator("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if not fmod:
        return a % b
    return sg.copysign(abs(a) % abs(b), a) if is_float(a.dtype) else a - divide(a, b) * b


@operator("Pow", peeks="exponent")
def power(x: Tensor, exponent: Value) -> Tensor:
    if isinstance(exponent, np.ndarray) and exponent.size == 1 and exponent.ndim <= x.ndim:
        if exponent.item() == 2:
            return x * x
        if exponent.item() == 3:
            return x * x * x
    y = tensor(exponent)
    if not is_float(x.dtype) and is_float(y.dtype):
        # A float power may come out just below the whole number, and be truncated to the one before.
        return sg.where(y == sg.trunc(y), x ** y.astype(x.dtype), (x ** widened(y)).astype(x.dtype))
    return (widened(x) ** y if is_float(x.dtype) else x**y).astype(x.dtype)


@operator("BitShift")
def shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    return x << y if choice("direction", direction, "LEFT", "RIGHT") == "LEFT" else x >> y


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return sg.isinf(x) & sg.where(x > 0, bool(detect_positive), bool(detect_negative))


@operator("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    low, high = (bound.reshape(()) if isinstance(bound, Tensor) else bound for bound in (min, max))
    return sg.clip(x, low, high)


def _to_narrow(x: Tensor, dtype: DType, bits: int) -> Tensor:
    """An integer wraps around. A float out of range is undefined, and gives 0 as in ONNX's reference."""
    least, whole = 0 if is_unsigned(dtype) else -(1 << (bits - 1)), x.astype(sg.int32)
    wrapped = ((whole - least) & ((1 << bits) - 1)) + least
    return (sg.where(wrapped == whole, whole, 0) if is_float(x.dtype) else wrapped).astype(dtype)


# `saturate` and `round_mode` concern 8-bit floats alone, which are refused at load.
@operator("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _to_narrow(x, *NARROW[to]) if to in NARROW else stated_cast(x, dtype_of(to))


@operator("CastLike", structural=True)
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up", to: int = 0) -> Value:
    if to:  # from the parser, for a type of under 8 bits
        return cast(tensor(x), to=to)
    return stated_cast(x, like.dtype) if isinstance(x, Tensor) else x.astype(like.dtype)
