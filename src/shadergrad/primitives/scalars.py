"""The scalar table: each elementwise function's NumPy form, shader form and gradient, in one row."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from shadergrad.core.dtypes import DType, float16, is_complex, is_half, kind_of, working_dtype
from shadergrad.core.namespace import xp
from shadergrad.primitives import special

SCALARS: dict[str, "Scalar"] = {}


def shader_kind(dtype: DType) -> str:
    """How a shader holds a value: b(ool), i(32), u(32), f(32), c(omplex) as a vec2f, or l for an int64 in two words."""
    return "l" if dtype.itemsize == 8 and not is_complex(dtype) else kind_of(dtype)


@dataclass(frozen=True, eq=False)
class Scalar:
    """`shader` is one expression over `{x}`, `{y}` and `{z}`, or one for each group of shader kinds; a lone
    expression serves floats, and with `{k}` complex numbers too. That is the kind's letter, which ends library names.
    The groups "h" and "g" are for float16 and bfloat16, where rounding the float32 result would be wrong.

    `gradient` takes the output's gradient, the operands and the output. There is one for each operand.
    Complex gradients aren't conjugated, as in JAX. `takes` lists the NumPy kinds accepted. `gives` is "float" where
    integers are converted first, and "real" where a complex operand gives a real result.
    """

    name: str
    numpy: Callable[..., Any]
    shader: str | Mapping[str, str]
    gradient: Callable[..., Any] | Sequence[Callable[..., Any] | None] | None = None
    takes: str = "biufc"
    gives: Literal["same", "float", "real", "bool"] = "float"

    def __post_init__(self) -> None:
        SCALARS[self.name] = self

    def shader_for(self, dtype: DType) -> str | None:
        """`None` where operands of this type fall back to the CPU."""
        table = {"fc" if "{k}" in self.shader else "f": self.shader} if isinstance(self.shader, str) else self.shader
        if is_half(dtype) and (group := "h" if dtype == float16 else "g") in table:
            return table[group]
        return next((text for kinds, text in table.items() if shader_kind(dtype) in kinds), None)

    def gradient_for(self, operand: int) -> Callable[..., Any] | None:
        return self.gradient[operand] if isinstance(self.gradient, Sequence) else self.gradient


def _share_of_extreme(g: Any, mine: Any, other: Any, result: Any) -> Any:
    """The winner takes the gradient, and a tie splits it."""
    return xp.where(mine == result, xp.where(other == result, g * 0.5, g), 0)


def _base_gradient(g: Any, x: Any, y: Any, result: Any) -> Any:
    """`x ** 0` is flat, but the formula would give 0 times infinity at 0, in higher derivatives too."""
    return g * y * xp.where((y == 0) & ~xp.isfinite(1 / x), 1, x) ** (y - 1)


def _exponent_gradient(g: Any, x: Any, y: Any, result: Any) -> Any:
    base = xp.full_like(result, x) if isinstance(x, int | float | complex) else x
    return g * result * xp.log(xp.where((base == 0) & xp.isfinite(result), 1, base))


def _sign_gradient(g: Any, x: Any, result: Any) -> Any:
    return xp.where(x == 0, 0, xp.imag(g * result) * 1j / x) if is_complex(x.dtype) else None


def _over_square_sum(value: Any, x: Any, y: Any) -> Any:
    length = xp.hypot(x, y)
    return _over_length(_over_length(value, length), length)


def _over_length(value: Any, length: Any) -> Any:
    return value / xp.where(length == 0, 1, length)


def _digamma(x: Any) -> Any:
    """The slope of `lgamma`: whole steps up to where its asymptotic series holds, after reflecting a negative `x`."""
    steps, is_negative = 16 if x.dtype.itemsize == 8 else 6, x < 0
    x = x.astype(working_dtype(x.dtype))
    positive = xp.where(is_negative, 1 - x, x)
    far = positive + steps
    z = 1 / (far * far)
    series = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z / 132))))
    value = xp.log(far) - 0.5 / far - series - sum(1 / (positive + step) for step in range(steps))
    fraction = xp.where(is_negative, x - xp.round(x), 0.5)
    return xp.where(is_negative, value - math.pi / xp.tan(math.pi * fraction), value)


_CLIP_GRADIENTS = (  # unlike a maximum, `x` keeps the whole gradient at either end, as in PyTorch
    lambda g, x, low, high, r: xp.where(x == r, g, 0),
    lambda g, x, low, high, r: xp.where((x != r) & (low == r) & (high != r), g, 0),
    lambda g, x, low, high, r: xp.where((x != r) & (high == r), g, 0),
)
_EXTREME_GRADIENTS = (_share_of_extreme, lambda g, x, y, r: _share_of_extreme(g, y, x, r))
_NUMBERS, _REALS, _INTEGERS = "iufc", "biuf", "biu"

# fmt: off
# Arithmetic
Scalar("add", np.add, {"fiu": "{x} + {y}", "lc": "add_{k}({x}, {y})", "b": "{x} || {y}"},
       (lambda g, x, y, r: g, lambda g, x, y, r: g), gives="same")
Scalar("subtract", np.subtract, {"fiu": "{x} - {y}", "l": "add_l({x}, negative_l({y}))", "c": "subtract_c({x}, {y})"},
       (lambda g, x, y, r: g, lambda g, x, y, r: -g), _NUMBERS, "same")
Scalar("multiply", np.multiply, {"fiu": "{x} * {y}", "lc": "multiply_{k}({x}, {y})", "b": "{x} && {y}"},
       (lambda g, x, y, r: g * y, lambda g, x, y, r: g * x), gives="same")
Scalar("divide", np.divide, "divide_{k}({x}, {y})", (lambda g, x, y, r: g / y, lambda g, x, y, r: -g * r / y))
Scalar("floor_divide", np.floor_divide, {"fiul": "floor_divide_{k}({x}, {y})"}, None, "iuf", "same")
Scalar("remainder", np.remainder, {"fiul": "remainder_{k}({x}, {y})"},
       (lambda g, x, y, r: g, lambda g, x, y, r: -g * (x // y)), "iuf", "same")
Scalar("pow", special.power, {"fiulc": "pow_{k}({x}, {y})"},
       (_base_gradient, _exponent_gradient), _NUMBERS, "same")
Scalar("negative", np.negative, {"flc": "negative_{k}({x})", "i": "-{x}", "u": "0u - {x}"},
       lambda g, x, y: -g, _NUMBERS, "same")
Scalar("abs", np.abs, {"i": "abs({x})", "ub": "{x}", "flc": "abs_{k}({x})"},
       lambda g, x, y: g * xp.conj(xp.sign(x)), gives="real")
Scalar("sign", np.sign, {"i": "sign({x})", "u": "min({x}, 1u)", "flc": "sign_{k}({x})"},
       _sign_gradient, _NUMBERS, "same")
Scalar("maximum", np.maximum, {"fl": "maximum_{k}({x}, {y})", "iu": "max({x}, {y})", "b": "{x} || {y}"},
       _EXTREME_GRADIENTS, _REALS, "same")
Scalar("minimum", np.minimum, {"fl": "minimum_{k}({x}, {y})", "iu": "min({x}, {y})", "b": "{x} && {y}"},
       _EXTREME_GRADIENTS, _REALS, "same")
Scalar("clip", lambda x, low, high: np.minimum(np.maximum(x, low), high),
       {"fl": "minimum_{k}(maximum_{k}({x}, {y}), {z})", "iu": "min(max({x}, {y}), {z})", "b": "({x} || {y}) && {z}"},
       _CLIP_GRADIENTS, _REALS, "same")
Scalar("where", np.where, {"fiublc": "select({z}, {y}, {x})"},
       (None, lambda g, c, x, y, r: xp.where(c, g, 0), lambda g, c, x, y, r: xp.where(c, 0, g)), gives="same")

# Parts of a number
Scalar("real", np.real, {"c": "{x}.x"}, lambda g, x, y: g.astype(x.dtype), "c", "real")
Scalar("imag", np.imag, {"c": "{x}.y"}, lambda g, x, y: g * -1j, "c", "real")
Scalar("conj", np.conj, {"c": "conj_c({x})"}, lambda g, x, y: xp.conj(g), "c", "same")
Scalar("signbit", np.signbit, {"f": "has_sign_bit({x})", "i": "{x} < 0", "l": "i32({x}.y) < 0", "ub": "false"},
       None, _REALS, "bool")
Scalar("copysign", np.copysign, "copysign_f({x}, {y})", (lambda g, x, y, r: g * xp.sign(x) * xp.sign(r), None), _REALS)
Scalar("nextafter", special.nextafter,
       {"f": "nextafter_f({x}, {y})", "h": "nextafter_h({x}, {y})", "g": "nextafter_g({x}, {y})"},
       (lambda g, x, y, r: g, None), _REALS)

# Rounding
Scalar("floor", np.floor, {"f": "copysign_f(floor({x}), {x})", "iubl": "{x}"}, None, _REALS, "same")
Scalar("ceil", np.ceil, {"f": "copysign_f(ceil({x}), {x})", "iubl": "{x}"}, None, _REALS, "same")
Scalar("trunc", np.trunc, {"f": "copysign_f(trunc({x}), {x})", "iubl": "{x}"}, None, _REALS, "same")
Scalar("round", np.round, {"f": "copysign_f(round({x}), {x})", "iul": "{x}", "c": "round_c({x})"},
       None, _NUMBERS, "same")

# Powers and logarithms
Scalar("sqrt", np.sqrt, "sqrt_{k}({x})", lambda g, x, y: g * 0.5 / y)
Scalar("hypot", np.hypot, "hypot_f({x}, {y})",
       (lambda g, x, y, r: g * _over_length(x, r), lambda g, x, y, r: g * _over_length(y, r)), _REALS)
Scalar("exp", np.exp, "exp_{k}({x})", lambda g, x, y: g * y)
Scalar("expm1", np.expm1, "expm1_{k}({x})", lambda g, x, y: g * (y + 1))
Scalar("log", np.log, "log_{k}({x})", lambda g, x, y: g / x)
Scalar("log1p", np.log1p, "log1p_{k}({x})", lambda g, x, y: g / (1 + x))
Scalar("log2", np.log2, {"f": "log2_f({x})", "c": "log_c({x}) * 1.44269504"}, lambda g, x, y: g / (x * math.log(2)))
Scalar("log10", special.log10, {"f": "log10_f({x})", "c": "log_c({x}) * 0.434294482"},
       lambda g, x, y: g / (x * math.log(10)))
Scalar("logaddexp", np.logaddexp, "logaddexp_f({x}, {y})",
       (lambda g, x, y, r: g * xp.nn.sigmoid(x - y), lambda g, x, y, r: g * xp.nn.sigmoid(y - x)), _REALS)
Scalar("lgamma", special.lgamma, "lgamma_f({x})", lambda g, x, y: g * _digamma(x), _REALS)

# Angles
Scalar("sin", np.sin, "sin_{k}({x})", lambda g, x, y: g * xp.cos(x))
Scalar("cos", np.cos, "cos_{k}({x})", lambda g, x, y: -g * xp.sin(x))
Scalar("tan", np.tan, "tan_{k}({x})", lambda g, x, y: g * (1 + y * y))
Scalar("asin", np.asin, "asin_{k}({x})", lambda g, x, y: g / xp.sqrt((1 - x) * (1 + x)))
Scalar("acos", np.acos, "acos_{k}({x})", lambda g, x, y: -g / xp.sqrt((1 - x) * (1 + x)))
Scalar("atan", np.atan, {"f": "atan2_f({x}, 1.0)", "c": "atan_c({x})"}, lambda g, x, y: g / (1 + x * x))
Scalar("atan2", np.atan2, "atan2_f({x}, {y})",
       (lambda g, x, y, r: g * _over_square_sum(y, x, y), lambda g, x, y, r: -g * _over_square_sum(x, x, y)), _REALS)
Scalar("sinh", np.sinh, "sinh_{k}({x})", lambda g, x, y: g * xp.cosh(x))
Scalar("cosh", np.cosh, "cosh_{k}({x})", lambda g, x, y: g * xp.sinh(x))
Scalar("tanh", np.tanh, "tanh_{k}({x})", lambda g, x, y: g * (1 - y * y))
Scalar("asinh", np.asinh, "asinh_{k}({x})", lambda g, x, y: g / xp.cosh(y))
Scalar("acosh", np.acosh, "acosh_{k}({x})", lambda g, x, y: g / xp.sinh(y))
Scalar("atanh", np.atanh, "atanh_{k}({x})", lambda g, x, y: g / ((1 - x) * (1 + x)))

# Activations
Scalar("erf", special.erf, "erf_f({x})", lambda g, x, y: g * (2 / math.sqrt(math.pi)) * xp.exp(-x * x), _REALS)
Scalar("sigmoid", special.sigmoid, "sigmoid_f({x})", lambda g, x, y: g * y * (1 - y), _REALS)
Scalar("relu", lambda x: np.maximum(x, x.dtype.type(0)),
       {"f": "relu_f({x})", "i": "max({x}, 0)", "u": "{x}", "l": "maximum_l({x}, vec2u(0u))"},
       lambda g, x, y: xp.where(y > 0, g, 0), "iuf", "same")

# Comparisons and tests
Scalar("equal", np.equal, {"iub": "{x} == {y}", "flc": "equal_{k}({x}, {y})"}, gives="bool")
Scalar("not_equal", np.not_equal, {"iub": "{x} != {y}", "flc": "!equal_{k}({x}, {y})"}, gives="bool")
Scalar("less", np.less, {"iu": "{x} < {y}", "fl": "less_{k}({x}, {y})", "b": "!{x} && {y}"}, None, _REALS, "bool")
Scalar("less_equal", np.less_equal,
       {"iu": "{x} <= {y}", "f": "less_equal_f({x}, {y})", "l": "!less_l({y}, {x})", "b": "!{x} || {y}"},
       None, _REALS, "bool")
Scalar("greater", np.greater, {"iu": "{x} > {y}", "fl": "less_{k}({y}, {x})", "b": "{x} && !{y}"}, None, _REALS, "bool")
Scalar("greater_equal", np.greater_equal,
       {"iu": "{x} >= {y}", "f": "less_equal_f({y}, {x})", "l": "!less_l({x}, {y})", "b": "{x} || !{y}"},
       None, _REALS, "bool")
Scalar("isnan", np.isnan, {"f": "is_nan({x})", "c": "is_nan_c({x})", "iubl": "false"}, gives="bool")
Scalar("isinf", np.isinf, {"f": "is_infinite({x})", "c": "is_infinite_c({x})", "iubl": "false"}, gives="bool")
Scalar("isfinite", np.isfinite, {"f": "is_finite({x})", "c": "is_finite_c({x})", "iubl": "true"}, gives="bool")

# Truth values and bits
Scalar("logical_and", np.logical_and, {"b": "{x} && {y}"}, None, "b", "same")
Scalar("logical_or", np.logical_or, {"b": "{x} || {y}"}, None, "b", "same")
Scalar("logical_xor", np.logical_xor, {"b": "{x} != {y}"}, None, "b", "same")
Scalar("logical_not", np.logical_not, {"b": "!{x}"}, None, "b", "same")
Scalar("bitwise_and", np.bitwise_and, {"iul": "{x} & {y}", "b": "{x} && {y}"}, None, _INTEGERS, "same")
Scalar("bitwise_or", np.bitwise_or, {"iul": "{x} | {y}", "b": "{x} || {y}"}, None, _INTEGERS, "same")
Scalar("bitwise_xor", np.bitwise_xor, {"iul": "{x} ^ {y}", "b": "{x} != {y}"}, None, _INTEGERS, "same")
Scalar("bitwise_invert", np.invert, {"iul": "~{x}", "b": "!{x}"}, None, _INTEGERS, "same")
Scalar("bitwise_left_shift", np.left_shift, {"iul": "left_shift_{k}({x}, {y})"}, None, "iu", "same")
Scalar("bitwise_right_shift", np.right_shift, {"iul": "right_shift_{k}({x}, {y})"}, None, "iu", "same")
# fmt: on
