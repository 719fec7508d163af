"""Attention."""

import math
from typing import Any

from shadergrad.core.dtypes import float32, int32, is_bool, is_integer, kind_of, promote
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.options import autocasting
from shadergrad.core.sizes import derived, least
from shadergrad.core.spec import Shape, broadcast
from shadergrad.nn.arguments import as_common_floats, as_floats, as_integer, as_number
from shadergrad.nn.dense import dropout
from shadergrad.ops.creation import arange, full, zeros
from shadergrad.ops.elementwise import where
from shadergrad.ops.manipulation import broadcast_to
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.attention import ATTENTION, STRUCTURED_ATTENTION, Sight, attention_weights
from shadergrad.primitives.autocast import apply_product, rounding_for

_OPERATION = "scaled_dot_product_attention"
_WIDEST_WINDOW = 1 << 30  # hides no key, and leaves room for int32 arithmetic


def _shared_heads(x: Tensor, heads: int) -> Tensor:
    """Each key or value head, repeated for the query heads that share it."""
    if x.ndim < 3 or not x.shape[-3] or heads % x.shape[-3]:
        raise ValueError(f"{_OPERATION}: {heads} query heads can't share the heads of shape {x.shape}")
    *batch, own, length, depth = x.shape
    repeated = broadcast_to(x.reshape(*batch, own, 1, length, depth), (*batch, own, heads // own, length, depth))
    return repeated.reshape(*batch, heads, length, depth)


def _can_share(batch: Shape, k: Tensor, v: Tensor) -> bool:
    """Whether keys and values have equally many heads, and fewer than the queries."""
    return min(k.ndim, v.ndim) > 2 and k.shape[-3] == v.shape[-3] != batch[-1]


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

    >>> x = sg.ones((2, 1))
    >>> sg.nn.scaled_dot_product_attention(x, x, [[2.0], [4.0]], is_causal=True).tolist()
    [[2.0], [3.0]]
    """
    q, k, v = as_common_floats(_OPERATION, query, key, value)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(f"{_OPERATION}: shapes {q.shape}, {k.shape} and {v.shape} don't align")
    given_k, given_v = k, v
    if enable_gqa and q.ndim > 2:
        k, v = (_shared_heads(x, q.shape[-3]) for x in (k, v))
    batch = broadcast(_OPERATION, q.shape[:-2], k.shape[:-2], v.shape[:-2])
    shape = (*batch, q.shape[-2], v.shape[-1])
    scale = 1 / derived(math.sqrt, q.shape[-1] or 1) if scale is None else as_number(_OPERATION, "scale", scale)
    dropout_p = as_number(_OPERATION, "dropout_p", dropout_p, 0, 1)
    drops = isinstance(dropout_p, LateFloat) or dropout_p > 0
    if drops and dropout_key is None:
        raise ValueError(f"{_OPERATION}: dropout_p needs a dropout_key")
    skips_keys = bool(is_causal) and attn_mask is None and not drops
    mask = _additive_mask(attn_mask, is_causal and not skips_keys, q, (*batch, q.shape[-2], k.shape[-2]))
    if not k.shape[-2] or not math.prod(shape):
        return zeros(shape, dtype=q.dtype, device=q.device)
    if isinstance(scale, LateFloat):
        q, scale = q * scale, 1.0
    shares_heads = not drops and _can_share(batch, given_k, given_v)
    if shares_heads:
        k, v = (_as_batch(x, (*batch[:-1], x.shape[-3])) for x in (given_k, given_v))
    else:
        k, v = _as_batch(k, batch), _as_batch(v, batch)
    q = _as_batch(q, batch)
    masks, is_blind = [], None
    if mask is not None:
        if attn_mask is not None:
            is_blind = (mask == -math.inf).all(-1, keepdims=True)
            mask = where(is_blind, 0, mask)
        masks = [_as_batch(mask, batch) if math.prod(mask.shape[:-2]) > 1 else mask.reshape(1, *mask.shape[-2:])]
    if drops:
        with autocasting(rounding_for(q.dtype)):
            y = cast(dropout(attention_weights(scale, q, k, *masks), dropout_p, key=dropout_key) @ v, q.dtype)
    elif skips_keys or shares_heads:
        y = apply_product(STRUCTURED_ATTENTION, Sight(scale, skips_keys), q, k, v, *masks)
    else:
        y = apply_product(ATTENTION, scale, q, k, v, *masks)
    return y.reshape(shape) if is_blind is None else where(is_blind, 0, y.reshape(shape))


def _first_positions(position: Any, q: Tensor, capacity: int) -> Tensor:
    """As int32, of shape (1,) or (B,)."""
    if not isinstance(position, Tensor | list | tuple) and not getattr(position, "ndim", 0):
        position = as_integer("cached_attention", "position", position)
        if position < 0 or position + q.shape[2] > capacity:
            raise ValueError(f"cached_attention: {q.shape[2]} queries at {position} aren't within {capacity} keys")
        return full((1,), position, dtype=int32, device=q.device)
    position = as_tensor(position, q)
    if not is_integer(position.dtype):
        raise TypeError(f"cached_attention: position must hold integers, not {position.dtype}")
    if position.shape not in ((), (1,), q.shape[:1]):
        raise ValueError(f"cached_attention: position must have shape () or {q.shape[:1]}, not {position.shape}")
    return cast(position, int32).reshape(position.size)


def cached_attention(
    query: Any, keys: Any, values: Any, position: Any, *, scale: float | None = None, window: int | None = None
) -> Tensor:
    """Causal attention of `query`, (B, H, M, D), over a cache, (B, Hkv, capacity, D), that already holds the new rows.

    `position` is an int, or an integer tensor of shape () or (B,). Query i stands at `position + i` and sees the keys
    up to there, or the last `window` of those. Rows that no query sees may hold anything. A query that sees no row
    gives zeros. The cache may have a narrower type than `query`, and isn't converted then.

    >>> keys, values = sg.ones((1, 1, 8, 4)), sg.arange(32.0).reshape(1, 1, 8, 4)
    >>> sg.nn.cached_attention(sg.ones((1, 1, 1, 4)), keys, values, 1).tolist()  # sees two rows
    [[[[2.0, 3.0, 4.0, 5.0]]]]
    """
    operation = "cached_attention"
    q = as_floats(operation, query, keys if isinstance(keys, Tensor) else None)
    k, v = as_common_floats(operation, as_tensor(keys, q), as_tensor(values, q))
    q = cast(q, promote(q.dtype, k.dtype))
    if not q.ndim == k.ndim == v.ndim == 4 or q.shape[::3] != k.shape[::3] or k.shape[:3] != v.shape[:3]:
        raise ValueError(f"{operation}: shapes {q.shape}, {k.shape} and {v.shape} don't align as (B, heads, rows, D)")
    if not k.shape[1] or q.shape[1] % k.shape[1]:
        raise ValueError(f"{operation}: {q.shape[1]} query heads can't share {k.shape[1]} key heads")
    scale = 1 / derived(math.sqrt, q.shape[3] or 1) if scale is None else as_number(operation, "scale", scale)
    if window is not None and (window := as_integer(operation, "window", window)) < 1:
        raise ValueError(f"{operation}: window must be at least 1, not {window}")
    positions, shape = _first_positions(position, q, k.shape[2]), (*q.shape[:3], v.shape[3])
    if not k.shape[2] or not math.prod(shape):
        return zeros(shape, dtype=q.dtype, device=q.device)
    if isinstance(scale, LateFloat):
        q, scale = q * scale, 1.0
    sight = Sight(scale, True, None if window is None else least(window, _WIDEST_WINDOW))
    q, k, v = (_as_batch(x, x.shape[:2]) for x in (q, k, v))
    return apply_product(STRUCTURED_ATTENTION, sight, q, k, v, positions).reshape(shape)
