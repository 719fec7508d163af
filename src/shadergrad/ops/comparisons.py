"""Comparisons. Those of integers with a Python float are exact, though float32 doesn't hold every integer."""

import math
from functools import cache, partial
from typing import Any

from shadergrad.core.dtypes import DType, bool_, encode, highest, is_integer, lowest
from shadergrad.core.engine import apply
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.ops.scalar_calls import call_scalar
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.elementwise import MAP, Formula, Term

_FLOATS = (float, LateFloat)
_NUMBERS = (*_FLOATS, int, complex)
_MIRRORED = {"less": "greater", "less_equal": "greater_equal", "greater": "less", "greater_equal": "less_equal"}


def _interval_end(name: str, dtype: DType, end: int, number: float) -> int:
    """The first or last integer for which the comparison with `number` holds. With none, the first is the larger."""
    low, high = int(lowest(dtype)), int(highest(dtype))
    if math.isnan(number):
        return (1, 0)[end]
    number = min(max(number, low - 1), high + 1)
    below, above = math.floor(number), math.ceil(number)
    first = max(low, {"less": low, "less_equal": low, "greater": below + 1}.get(name, above))
    last = min(high, {"greater": high, "greater_equal": high, "less": above - 1}.get(name, below))
    return ((first, last) if first <= last else (1, 0))[end]


@cache
def _end_functions(name: str, dtype: DType) -> tuple[partial[int], ...]:
    return tuple(partial(_interval_end, name, dtype, end) for end in (0, 1))


def _within(name: str, x: Tensor, number: float | LateFloat) -> Tensor:
    ends = _end_functions(name, x.dtype)
    if isinstance(number, LateFloat):
        first, last = (number.then(end).tensor(x.dtype) for end in ends)
        return (x >= first) & (x <= last)
    terms = (
        Term("input", x.dtype, (0,)),
        Term("constant", x.dtype, (0,)),
        Term("constant", x.dtype, (1,)),
        Term("greater_equal", bool_, (0, 1)),
        Term("less_equal", bool_, (0, 2)),
        Term("logical_and", bool_, (3, 4)),
    )
    return apply(MAP, Formula(terms, tuple(encode(end(number), x.dtype) for end in ends)), x)


def compare(name: str, x1: Any, x2: Any) -> Tensor:
    if isinstance(x2, _FLOATS):
        if not isinstance(x1, _NUMBERS) and is_integer((x1 := as_tensor(x1)).dtype):
            return ~_within("equal", x1, x2) if name == "not_equal" else _within(name, x1, x2)
    elif isinstance(x1, _FLOATS) and not isinstance(x2, _NUMBERS) and is_integer((x2 := as_tensor(x2)).dtype):
        return compare(_MIRRORED.get(name, name), x2, x1)
    return call_scalar(name, x1, x2)
