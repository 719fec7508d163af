"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Shape, as_axes, as_axis, broadcast
from shadergrad.ops.creation import zeros
from shadergrad.ops.data_types import promoted
from shadergrad.ops.manipulation import broadcast_to, moveaxis
from shadergrad.ops.scalar_calls import cast
from shadergrad.primitives.autocast import apply_product
from shadergrad.primitives.elementwise import widened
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
    return cast(apply_product(MATMUL, None, a, b).reshape(shape), x1.dtype)


def tensordot(x1: Any, x2: Any, /, axes: int | Sequence[Any] = 2) -> Tensor:
    """Sums of products over the last `axes` axes of `x1` and the first of `x2`, or over two given lists of axes."""
    x1, x2 = promoted(x1, x2)
    if not isinstance(axes, Sequence):
        if not 0 <= axes <= min(x1.ndim, x2.ndim):
            raise ValueError(f"tensordot: can't contract {axes} axes of shapes {x1.shape} and {x2.shape}")
        axes = (range(x1.ndim - axes, x1.ndim), range(axes))
    if len(axes) != 2:
        raise ValueError(f"tensordot: axes must be a count, or one list for each operand, not {axes!r}")
    summed1, summed2 = as_axes("tensordot", axes[0], x1.shape), as_axes("tensordot", axes[1], x2.shape)
    sizes = [x1.shape[axis] for axis in summed1]
    if sizes != [x2.shape[axis] for axis in summed2]:
        raise ValueError(f"tensordot: axes {summed1} of shape {x1.shape} and {summed2} of {x2.shape} don't match")
    count, inner = len(sizes), math.prod(sizes)
    a, b = moveaxis(x1, summed1, range(-count, 0)), moveaxis(x2, summed2, range(count))
    rows, columns = a.shape[: a.ndim - count], b.shape[count:]
    return matmul(a.reshape(math.prod(rows), inner), b.reshape(inner, math.prod(columns))).reshape(rows + columns)


def aligned_vectors(operation: str, x1: Any, x2: Any, axis: int) -> list[Tensor]:
    """Both operands in one type, with `axis` last. That axis must match, and the others must broadcast."""
    x1, x2 = promoted(x1, x2)
    a, b = (moveaxis(x, as_axis(operation, axis, x.shape), -1) for x in (x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"{operation}: shapes {x1.shape} and {x2.shape} differ along axis {axis}")
    broadcast(operation, a.shape, b.shape)
    return [a, b]


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """Dot products of the vectors along `axis`, with `x1` conjugated."""
    a, b = aligned_vectors("vecdot", x1, x2, axis)
    products = widened(a) * widened(b) if dtypes.is_half(a.dtype) else xp.conj(a) * b
    return cast(products.sum(-1), a.dtype)
