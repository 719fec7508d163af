"""Attention."""

import math
from typing import Any

from shadergrad.core.dtypes import float32, is_bool, kind_of, promote
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.options import autocasting
from shadergrad.core.sizes import derived
from shadergrad.core.spec import Shape, broadcast
from shadergrad.nn.arguments import as_common_floats, as_number
from shadergrad.nn.dense import dropout
from shadergrad.ops.creation import arange, zeros
from shadergrad.ops.elementwise import where
from shadergrad.ops.manipulation import broadcast_to
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.attention import ATTENTION, attention_weights
from shadergrad.primitives.autocast import apply_product, rounding_for
from shadergrad.transforms.grad_tape import is_watched

_OPERATION = "scaled_dot_product_attention"


def _shared_heads(x: Tensor, heads: int) -> Tensor:
    """Each key or value head, repeated for the query heads that share it."""
    if x.ndim < 3 or not x.shape[-3] or heads % x.shape[-3]:
        raise ValueError(f"{_OPERATION}: {heads} query heads can't share the heads of shape {x.shape}")
    *batch, own, length, depth = x.shape
    repeated = broadcast_to(x.reshape(*batch, own, 1, length, depth), (*batch, own, heads // own, length, depth))
    return repeated.reshape(*batch, heads, length, depth)


def _as_batch(x: Tensor, batch: Shape) -> Tensor:
    return broadcast_to(x, batch + x.shape[-2:]).reshape(math.prod(batch), *x.shape[-2:])


def _additive_mask(given: Any, is_causal: bool, q: Tensor, scores: Shape) -> Tensor | None:
    mask = None
    if given is not None:
        mask = as_tensor(given, q)
        if kind_of(mask.dtype) not in "bf":
            raise TypeError(f"{_OPERATION}: the mask must be bool or float, not {mask.dtype}")
        if broadcast(_OPERATION, mask.shape, scores) != scores:
            raise ValueError(f"{_OPERATION}: a mask of shape {mask.shape} doesn't broadcast to the scores {scores}")
        mask = mask.reshape((1,) * (2 - mask.ndim) + mask.shape)
        mask = where(mask, 0.0, -math.inf) if is_bool(mask.dtype) else mask
    if is_causal:
        rows, columns = (arange(size, device=q.device) for size in scores[-2:])
        mask = where(columns <= rows[:, None], 0.0 if mask is None else mask, -math.inf)
    # Scores are summed in float32 at least, and in float16 a mask such as -1e9 would become an infinity.
    return None if mask is None else cast(mask, q.dtype if mask.dtype == q.dtype else promote(q.dtype, float32))


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    dropout_key: Any = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, over any leading axes.

    A bool mask is true where a query may look. A query that may look nowhere gives zeros.
    """
    q, k, v = as_common_floats(_OPERATION, query, key, value)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(f"{_OPERATION}: shapes {q.shape}, {k.shape} and {v.shape} don't align")
    if enable_gqa and q.ndim > 2:
        k, v = (_shared_heads(x, q.shape[-3]) for x in (k, v))
    batch = broadcast(_OPERATION, q.shape[:-2], k.shape[:-2], v.shape[:-2])
    shape = (*batch, q.shape[-2], v.shape[-1])
    scale = 1 / derived(math.sqrt, q.shape[-1] or 1) if scale is None else as_number(_OPERATION, "scale", scale)
    dropout_p = as_number(_OPERATION, "dropout_p", dropout_p, 0, 1)
    drops = isinstance(dropout_p, LateFloat) or dropout_p > 0
    if drops and dropout_key is None:
        raise ValueError(f"{_OPERATION}: dropout_p needs a dropout_key")
    mask = _additive_mask(attn_mask, is_causal, q, (*batch, q.shape[-2], k.shape[-2]))
    if not k.shape[-2] or not math.prod(shape):
        return zeros(shape, dtype=q.dtype, device=q.device)
    if isinstance(scale, LateFloat):
        q, scale = q * scale, 1.0
    q, k, v = (_as_batch(x, batch) for x in (q, k, v))
    masks, is_blind = [], None
    if mask is not None:
        if attn_mask is not None:
            is_blind = (mask == -math.inf).all(-1, keepdims=True)
            mask = where(is_blind, 0, mask)
        masks = [_as_batch(mask, batch) if math.prod(mask.shape[:-2]) > 1 else mask.reshape(1, *mask.shape[-2:])]
    half = rounding_for(q.dtype)
    if drops or (half and is_watched(q, k, v, *masks)):  # its gradient is that of its two products
        with autocasting(half):
            weights = attention_weights(scale, q, k, *masks)
            y = cast((dropout(weights, dropout_p, key=dropout_key) if drops else weights) @ v, q.dtype)
    else:
        y = apply_product(ATTENTION, scale, q, k, v, *masks)
    return y.reshape(shape) if is_blind is None else where(is_blind, 0, y.reshape(shape))
