"""Elementwise functions. They broadcast, and take tensors, NumPy arrays and Python numbers."""

import builtins
from collections.abc import Callable
from typing import Any, TypeAlias

from shadergrad.core.dtypes import bool_, highest, is_complex, is_integer, kind_of, lowest
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.ops.comparisons import compare
from shadergrad.ops.scalar_calls import call_binary, call_scalar, cast
from shadergrad.ops.transfer import as_tensor, as_tensors

_Unary: TypeAlias = Callable[[Any], Tensor]
_Binary: TypeAlias = Callable[[Any, Any], Tensor]


def _unary(name: str) -> _Unary:
    def function(x: Any, /) -> Tensor:
        return call_scalar(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise `{name}`."
    return function


def _binary(name: str, call: Callable[..., Tensor] = call_binary) -> _Binary:
    def function(x1: Any, x2: Any, /) -> Tensor:
        return call(name, x1, x2)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise `{name}` of two operands, broadcast together."
    return function


abs: _Unary = _unary("abs")
acos: _Unary = _unary("acos")
acosh: _Unary = _unary("acosh")
add: _Binary = _binary("add")
asin: _Unary = _unary("asin")
asinh: _Unary = _unary("asinh")
atan: _Unary = _unary("atan")
atan2: _Binary = _binary("atan2")
atanh: _Unary = _unary("atanh")
bitwise_and: _Binary = _binary("bitwise_and")
bitwise_invert: _Unary = _unary("bitwise_invert")
bitwise_left_shift: _Binary = _binary("bitwise_left_shift")
bitwise_or: _Binary = _binary("bitwise_or")
bitwise_right_shift: _Binary = _binary("bitwise_right_shift")
bitwise_xor: _Binary = _binary("bitwise_xor")
ceil: _Unary = _unary("ceil")
copysign: _Binary = _binary("copysign")
cos: _Unary = _unary("cos")
cosh: _Unary = _unary("cosh")
divide: _Binary = _binary("divide")
equal: _Binary = _binary("equal", compare)
exp: _Unary = _unary("exp")
expm1: _Unary = _unary("expm1")
floor: _Unary = _unary("floor")
floor_divide: _Binary = _binary("floor_divide")
greater: _Binary = _binary("greater", compare)
greater_equal: _Binary = _binary("greater_equal", compare)
hypot: _Binary = _binary("hypot")
isfinite: _Unary = _unary("isfinite")
isinf: _Unary = _unary("isinf")
isnan: _Unary = _unary("isnan")
less: _Binary = _binary("less", compare)
less_equal: _Binary = _binary("less_equal", compare)
log: _Unary = _unary("log")
log10: _Unary = _unary("log10")
log1p: _Unary = _unary("log1p")
log2: _Unary = _unary("log2")
logaddexp: _Binary = _binary("logaddexp")
maximum: _Binary = _binary("maximum")
minimum: _Binary = _binary("minimum")
multiply: _Binary = _binary("multiply")
negative: _Unary = _unary("negative")
nextafter: _Binary = _binary("nextafter")
not_equal: _Binary = _binary("not_equal", compare)
pow: _Binary = _binary("pow")
remainder: _Binary = _binary("remainder")
round: _Unary = _unary("round")
sign: _Unary = _unary("sign")
signbit: _Unary = _unary("signbit")
sin: _Unary = _unary("sin")
sinh: _Unary = _unary("sinh")
sqrt: _Unary = _unary("sqrt")
subtract: _Binary = _binary("subtract")
tan: _Unary = _unary("tan")
tanh: _Unary = _unary("tanh")
trunc: _Unary = _unary("trunc")


def erf(x: Any, /) -> Tensor:
    """The error function.

    >>> sg.erf([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.843], dtype=float32)
    """
    return call_scalar("erf", x)


def positive(x: Any, /) -> Tensor:
    """`+x`, which has the same values."""
    return as_tensor(x).copy()


def square(x: Any, /) -> Tensor:
    """`x * x`"""
    tensor = as_tensor(x)
    return tensor * tensor


def reciprocal(x: Any, /) -> Tensor:
    """`1 / x`"""
    return call_scalar("divide", 1, x)


def real(x: Any, /) -> Tensor:
    """The real part."""
    x = as_tensor(x)
    return call_scalar("real", x) if is_complex(x.dtype) else x.copy()


def imag(x: Any, /) -> Tensor:
    """The imaginary part."""
    x = as_tensor(x)
    return call_scalar("imag", x) if is_complex(x.dtype) else xp.zeros_like(x)


def conj(x: Any, /) -> Tensor:
    """The complex conjugate. A real number is its own."""
    x = as_tensor(x)
    return call_scalar("conj", x) if is_complex(x.dtype) else x.copy()


def _truths(*operands: Any) -> list[Tensor]:
    return [cast(x, bool_) for x in as_tensors(*operands)]


def logical_and(x1: Any, x2: Any, /) -> Tensor:
    """Whether both elements are true, broadcast together."""
    return call_scalar("logical_and", *_truths(x1, x2))


def logical_or(x1: Any, x2: Any, /) -> Tensor:
    """Whether either element is true, broadcast together."""
    return call_scalar("logical_or", *_truths(x1, x2))


def logical_xor(x1: Any, x2: Any, /) -> Tensor:
    """Whether exactly one of the elements is true, broadcast together."""
    return call_scalar("logical_xor", *_truths(x1, x2))


def logical_not(x: Any, /) -> Tensor:
    """Whether each element is false."""
    return call_scalar("logical_not", *_truths(x))


def where(condition: Any, x1: Any, x2: Any, /) -> Tensor:
    """`x1` where `condition` holds, else `x2`."""
    return call_scalar("where", condition, x1, x2)


def _limit(limit: Any, x: Tensor) -> Any:
    """One end of `clip`'s range, in `x`'s type if it is of the same kind."""
    dtype = x.dtype
    if isinstance(limit, int) and not isinstance(limit, LateFloat) and is_integer(dtype):
        return builtins.min(builtins.max(limit, lowest(dtype)), highest(dtype))
    if isinstance(limit, int | float | LateFloat):
        return limit
    limit = as_tensor(limit, x)
    if limit.dtype != dtype and is_integer(limit.dtype) and is_integer(dtype):
        return cast(clip(limit, lowest(dtype), highest(dtype)), dtype)
    return cast(limit, dtype) if kind_of(limit.dtype) == kind_of(dtype) else limit


def clip(x: Any, /, min: Any = None, max: Any = None) -> Tensor:
    """`x` limited to a range, of which either end may be left out. Only float limits on integers change the type."""
    x = as_tensor(x)
    limits = [None if limit is None else _limit(limit, x) for limit in (min, max)]
    dtype = xp.result_type(x, *(limit for limit in limits if limit is not None))
    if is_complex(dtype):
        raise TypeError(f"clip: not defined for {dtype}")
    low, high = limits
    return call_scalar("clip", x, lowest(dtype) if low is None else low, highest(dtype) if high is None else high)
