"""Elementwise functions. They broadcast, and take tensors, NumPy arrays and Python numbers."""

from collections.abc import Callable
from typing import Any

from shadergrad.core.dtypes import bool_
from shadergrad.core.tensor import Tensor
from shadergrad.ops.scalar_calls import call_scalar, cast
from shadergrad.ops.transfer import as_tensor, as_tensors


def _unary(name: str) -> Callable[[Any], Tensor]:
    def function(x: Any, /) -> Tensor:
        return call_scalar(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise `{name}`."
    return function


def _binary(name: str) -> Callable[[Any, Any], Tensor]:
    def function(x1: Any, x2: Any, /) -> Tensor:
        return call_scalar(name, x1, x2)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise `{name}` of two operands, broadcast together."
    return function


abs = _unary("abs")
add = _binary("add")
bitwise_and = _binary("bitwise_and")
bitwise_invert = _unary("bitwise_invert")
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_or = _binary("bitwise_or")
bitwise_right_shift = _binary("bitwise_right_shift")
bitwise_xor = _binary("bitwise_xor")
ceil = _unary("ceil")
cos = _unary("cos")
divide = _binary("divide")
equal = _binary("equal")
erf = _unary("erf")
exp = _unary("exp")
expm1 = _unary("expm1")
floor = _unary("floor")
floor_divide = _binary("floor_divide")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
less = _binary("less")
less_equal = _binary("less_equal")
log = _unary("log")
log1p = _unary("log1p")
log2 = _unary("log2")
log10 = _unary("log10")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
negative = _unary("negative")
not_equal = _binary("not_equal")
pow = _binary("pow")
remainder = _binary("remainder")
round = _unary("round")
sign = _unary("sign")
sin = _unary("sin")
sqrt = _unary("sqrt")
subtract = _binary("subtract")
tanh = _unary("tanh")
trunc = _unary("trunc")


def greater(x1: Any, x2: Any, /) -> Tensor:
    return call_scalar("less", x2, x1)


def greater_equal(x1: Any, x2: Any, /) -> Tensor:
    return call_scalar("less_equal", x2, x1)


def positive(x: Any, /) -> Tensor:
    return as_tensor(x).copy()


def square(x: Any, /) -> Tensor:
    x = as_tensor(x)
    return x * x


def reciprocal(x: Any, /) -> Tensor:
    return call_scalar("divide", 1, x)


def _truths(*operands: Any) -> list[Tensor]:
    return [cast(x, bool_) for x in as_tensors(*operands)]


def logical_and(x1: Any, x2: Any, /) -> Tensor:
    return call_scalar("bitwise_and", *_truths(x1, x2))


def logical_or(x1: Any, x2: Any, /) -> Tensor:
    return call_scalar("bitwise_or", *_truths(x1, x2))


def logical_xor(x1: Any, x2: Any, /) -> Tensor:
    return call_scalar("bitwise_xor", *_truths(x1, x2))


def logical_not(x: Any, /) -> Tensor:
    return call_scalar("bitwise_invert", *_truths(x))


def where(condition: Any, x1: Any, x2: Any, /) -> Tensor:
    """`x1` where `condition` holds, else `x2`."""
    return call_scalar("where", condition, x1, x2)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Tensor:
    """`x` limited to a range. Either end may be left out."""
    x = positive(x)
    if min is not None:
        x = maximum(x, min)
    return x if max is None else minimum(x, max)
