"""Rotary position embedding."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import broadcast
from shadergrad.nn.arguments import as_floats
from shadergrad.ops.transfer import asarray
from shadergrad.primitives.rotary import ROTARY


def rotary_embedding(x: Any, cos: Any, sin: Any, *, interleaved: bool = False) -> Tensor:
    """Turn pairs of elements along `x`'s last axis, each by its angle. The result has `x`'s type.

    `cos` and `sin` have one value for each pair, and their other axes broadcast to `x`'s. With n of them, element i
    pairs with i + n, or if `interleaved`, 2i with 2i + 1. Elements from 2n on stay as they are.

    >>> sg.nn.rotary_embedding([[1.0, 2.0]], cos=[[0.0]], sin=[[1.0]]).tolist()  # a quarter turn
    [[-2.0, 1.0]]
    """
    x = as_floats("rotary_embedding", x)
    cos, sin = (as_floats("rotary_embedding", table, x) for table in (cos, sin))
    is_aligned = x.ndim and cos.ndim and cos.shape == sin.shape and 2 * cos.shape[-1] <= x.shape[-1]
    if not is_aligned or broadcast("rotary_embedding", x.shape[:-1], cos.shape[:-1]) != x.shape[:-1]:
        raise ValueError(
            f"rotary_embedding: cosines {cos.shape} and sines {sin.shape} don't fit the pairs of {x.shape}"
        )
    return apply(ROTARY, bool(interleaved), x, cos, sin) if cos.size else asarray(x)
