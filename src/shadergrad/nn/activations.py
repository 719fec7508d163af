"""Activation functions."""

import math
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.engine import apply
from shadergrad.core.primitive import Primitive, like_first_input
from shadergrad.core.spec import as_axis
from shadergrad.core.tensor import Tensor
from shadergrad.ops.elementwise import erf, tanh
from shadergrad.ops.scalar_calls import call_scalar, cast
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.normalization import SOFTMAX


def as_floats(x: Any) -> Tensor:
    tensor = as_tensor(x)
    return cast(tensor, dtypes.inexact(tensor.dtype))


def relu(x: Any) -> Tensor:
    return call_scalar("relu", x)


def sigmoid(x: Any) -> Tensor:
    return call_scalar("sigmoid", x)


def _gelu(approximate: str, x: Tensor) -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


GELU = Primitive("gelu", like_first_input, decompose=_gelu)


def gelu(x: Any, *, approximate: str = "none") -> Tensor:
    """The Gaussian error linear unit, exact or with `approximate="tanh"`."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return apply(GELU, approximate, as_floats(x))


def softmax(x: Any, axis: int = -1) -> Tensor:
    x = as_floats(x)
    return apply(SOFTMAX, as_axis("softmax", axis, x.ndim), x)
