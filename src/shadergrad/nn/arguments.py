"""Checks that the network functions share."""

import math
from numbers import Real
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_complex
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import Symbolic, as_int, derived
from shadergrad.ops.data_types import promoted
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor


def as_floats(operation: str, x: Any, like: Tensor | None = None) -> Tensor:
    tensor = as_tensor(x, like)
    if is_complex(tensor.dtype):
        raise TypeError(f"{operation}: not defined for {tensor.dtype}")
    return cast(tensor, dtypes.inexact(tensor.dtype))


def as_common_floats(operation: str, *operands: Any) -> list[Tensor]:
    return [as_floats(operation, x) for x in promoted(*operands)]


def as_number(operation: str, name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> Any:
    """A Python float in a range, or a float argument of a traced function, whose value isn't known yet."""
    if isinstance(value, LateFloat):
        return value
    if not isinstance(value, Real):
        raise TypeError(f"{operation}: {name} must be a number, not {type(value).__name__}")
    number = derived(float, value) if isinstance(value, Symbolic) else float(value)
    if not least <= number <= most:
        raise ValueError(f"{operation}: {name} must be from {least} to {most}, not {value}")
    return number


def as_integer(operation: str, name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{operation}: {name} must be an integer, not {type(value).__name__}")
    return as_int(value)
