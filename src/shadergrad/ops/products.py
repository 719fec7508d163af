"""Matrix products."""

import math
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.engine import apply
from shadergrad.core.spec import Shape, broadcast
from shadergrad.core.tensor import Tensor
from shadergrad.ops.creation import zeros
from shadergrad.ops.data_types import promoted
from shadergrad.ops.manipulation import broadcast_to
from shadergrad.ops.scalar_calls import cast
from shadergrad.primitives.matmul import MATMUL


def _as_batch(x: Tensor, batch: Shape) -> Tensor:
    if math.prod(x.shape[:-2]) == 1:
        return x.reshape(1, *x.shape[-2:])
    return broadcast_to(x, batch + x.shape[-2:]).reshape(math.prod(batch), *x.shape[-2:])


def matmul(x1: Any, x2: Any, /) -> Tensor:
    """The matrix product, broadcast over leading axes. A 1-D operand is a row on the left, a column on the right."""
    x1, x2 = promoted(x1, x2)
    if not x1.ndim or not x2.ndim or x1.shape[-1] != x2.shape[-min(2, x2.ndim)]:
        raise ValueError(f"matmul: shapes {x1.shape} and {x2.shape} don't align")
    a = x1.reshape(1, x1.size) if x1.ndim == 1 else x1
    b = x2.reshape(x2.size, 1) if x2.ndim == 1 else x2
    try:
        batch = broadcast("matmul", a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"matmul: the leading axes of shapes {x1.shape} and {x2.shape} don't broadcast") from None
    shape = batch + x1.shape[-2:-1] + (x2.shape[-1:] if x2.ndim > 1 else ())
    if not a.size or not b.size:
        return zeros(shape, dtype=a.dtype, device=a.device)
    wide = dtypes.accumulator(a.dtype)
    a, b = cast(a, wide), _as_batch(cast(b, wide), batch)
    # With one right operand, the batch is just more rows.
    a = a.reshape(1, -1, a.shape[-1]) if b.shape[0] == 1 else _as_batch(a, batch)
    return cast(apply(MATMUL, None, a, b).reshape(shape), x1.dtype)
