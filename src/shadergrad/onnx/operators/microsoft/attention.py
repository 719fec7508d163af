"""Attention and rotary embeddings. Heads come before tokens, as (batch, heads, tokens, size), unless a name says so."""

import math
from collections.abc import Sequence

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import HostArray
from shadergrad.core.sizes import derived, greatest
from shadergrad.onnx.operators.microsoft.quantization import scaled_integer_matmul
from shadergrad.onnx.operators.products import matmul, rotated
from shadergrad.onnx.operators.shapes import pieces
from shadergrad.onnx.registry import microsoft
from shadergrad.onnx.values import UnsupportedError, Value, choice, number
from shadergrad.primitives.elementwise import widened

_MASKED = -10000.0


def _by_token(x: Tensor, heads: int) -> Tensor:
    """(batch, tokens, heads, size)."""
    if x.ndim != 3 or heads < 1 or x.shape[2] % heads:
        raise ValueError(f"shape {x.shape} is not (batch, tokens, {heads} heads)")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


def _swapped(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3)


def _joined(y: Tensor) -> Tensor:
    return _swapped(y).reshape(y.shape[0], y.shape[2], y.shape[1] * y.shape[3])


def _scale_for(q: Tensor, scale: float) -> float:
    return scale or 1 / derived(math.sqrt, q.shape[-1])


def _per_query_head(x: Tensor, q: Tensor) -> Tensor:
    return sg.repeat(widened(x), q.shape[1] // x.shape[1], axis=1)


@microsoft("RotaryEmbedding", only={"is_packed_batching": 0, "scale": 1})
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    length = x.shape[-2]
    if length > cos.shape[0]:
        raise ValueError(f"the model has angles for {cos.shape[0]} positions, and is given {length}")
    if positions.ndim < 2:  # that of the first token
        positions = positions.reshape(1, 1) + sg.arange(length)
    heads = num_heads or x.shape[-1] // (2 * cos.shape[-1])
    return rotated(x, cos, sin, positions, heads, rotary_embedding_dim or 2 * cos.shape[-1], interleaved)


def _seen_keys(mask: Tensor, batch: int, keys: int) -> Tensor:
    """From any of the forms of a padding mask, what broadcasts to the scores."""
    if mask.ndim in (2, 3):
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    if mask.ndim != 1:
        raise UnsupportedError("a mask_index of 4 axes is not supported")
    if mask.shape[0] not in (batch, 2 * batch, 3 * batch + 2):
        raise ValueError(f"a mask of {mask.shape[0]} numbers doesn't fit a batch of {batch}")
    columns, limits = sg.arange(keys), mask.reshape(-1, 1, 1, 1)
    is_seen = columns < limits[:batch]
    return is_seen & (columns >= limits[batch:]) if mask.shape[0] == 2 * batch else is_seen


def _attend(
    heads: Sequence[Tensor],
    pasts: Sequence[Tensor] | None,
    mask: Tensor | None,
    bias: Tensor | None,
    is_causal: int,
    scale: float,
    masked: float,
    gives_scores: bool = False,
) -> tuple[Tensor, ...]:
    """The result, the keys and values with their past, and perhaps the scores before the softmax."""
    q, k, v = heads
    past, scale = 0, _scale_for(q, scale)
    if pasts is not None:
        past, k, v = pasts[0].shape[2], sg.concat([pasts[0], k], axis=2), sg.concat([pasts[1], v], axis=2)
    is_causal = is_causal and q.shape[2] > 1
    if mask is not None:
        added = sg.where(_seen_keys(mask, q.shape[0], k.shape[2]), 0.0, masked)
        bias = added if bias is None else added + bias
    if is_causal:
        is_earlier = sg.arange(k.shape[2]) <= sg.arange(q.shape[2])[:, None] + past
        bias = sg.where(is_earlier, 0.0 if bias is None else widened(bias), float(sg.finfo(sg.float32).min))
    y = _joined(sg.nn.scaled_dot_product_attention(q, k, v, bias, scale=scale))
    if not gives_scores:
        return y, k, v
    scores = (widened(q) @ widened(k).mT) * scale
    return y, k, v, (scores if bias is None else scores + bias).astype(q.dtype)


@microsoft("MultiHeadAttention", only={"past_sequence_length": None, "cache_indirection": None})
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: None = None,
    cache_indirection: None = None,
    *,
    outputs: int,
    num_heads: int,
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = _MASKED,
) -> tuple[Tensor, ...]:
    is_projected = key is not None and key.ndim == 4  # a cross-attention's cache, which has its biases
    if key is None:
        parts = list(sg.unstack(query, axis=3))
    elif value is None:
        parts = [_by_token(query, num_heads), *sg.unstack(key, axis=3)]
    else:
        parts = [_by_token(x, num_heads) for x in ((query,) if is_projected else (query, key, value))]
    if bias is not None:
        widths = [math.prod(x.shape[2:]) for x in parts]
        biases = pieces(bias[: widths[0]] if is_projected else bias, 0, widths)
        parts = [x + own.reshape(x.shape[2:]) for x, own in zip(parts, biases, strict=True)]
    heads = [*map(_swapped, parts), *((key, value) if is_projected else ())]
    pasts = None if past_key is None and past_value is None else (past_key, past_value)
    return _attend(heads, pasts, mask, score_bias, unidirectional, scale, mask_filter_value, outputs > 3)  # type: ignore[arg-type]


def _attend_to_itself(
    projected: Tensor,
    widths: Sequence[int],
    heads: int,
    past: Tensor | None,
    mask: Tensor | None,
    bias: Tensor | None,
    settings: tuple[int, float, float],
    outputs: int,
) -> tuple[Tensor, ...]:
    parts = pieces(projected, 2, list(widths) or [projected.shape[2] // 3] * 3)
    pasts = None if past is None else sg.unstack(past)
    y, k, v = _attend([_swapped(_by_token(x, heads)) for x in parts], pasts, mask, bias, *settings)
    return (y,) if outputs < 2 else (y, sg.stack([k, v]))


_PLAIN_SELF_ATTENTION = {"do_rotary": 0, "past_present_share_buffer": 0}


@microsoft(
    "Attention",
    constants="weights",
    only=_PLAIN_SELF_ATTENTION | {"rotary_embedding_dim": 0, "past_sequence_length": None},
)
def self_attention(
    x: Tensor,
    weights: Value,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_sequence_length: None = None,
    *,
    outputs: int,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = _MASKED,
) -> tuple[Tensor, ...]:
    projected = matmul(x, weights) if bias is None else matmul(x, weights) + bias
    settings = (unidirectional, scale, mask_filter_value)
    return _attend_to_itself(projected, qkv_hidden_sizes, num_heads, past, mask, score_bias, settings, outputs)


@microsoft("QAttention", constants="weights weight_zero", only=_PLAIN_SELF_ATTENTION)
def quantized_self_attention(
    x: Tensor,
    weights: Value,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Value = None,
    past: Tensor | None = None,
    *,
    outputs: int,
    num_heads: int,
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = _MASKED,
) -> tuple[Tensor, ...]:
    projected = scaled_integer_matmul(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    settings = (unidirectional, scale, mask_filter_value)
    return _attend_to_itself(projected, (), num_heads, past, mask, None, settings, outputs)


def _appended(past: Tensor | None, new: Tensor, starts: Tensor, total: int) -> Tensor:
    """The cache with each sequence's new rows from its start on. It grows to `total` rows, unless it has room."""
    batch, heads, count, size = new.shape
    if past is None:
        past = sg.zeros((batch, heads, 0, size), dtype=new.dtype)
    if (past.shape[:2], past.shape[3:]) != ((batch, heads), (size,)):
        raise ValueError(f"a cache of shape {past.shape} doesn't fit new rows of shape {new.shape}")
    if past.shape[2] < total:
        if not past.shape[2] and count == total:
            return new
        past = sg.pad(past, [(0, 0), (0, 0), (0, total - past.shape[2]), (0, 0)])
        if count == 1:  # all of it is copied anyway, and this is one launch
            return sg.where(sg.arange(total)[:, None] == starts.reshape(batch, 1, 1, 1), new, past)
    if batch == 1:
        return sg.dynamic_update_slice(past, new, (0, 0, starts.reshape(()), 0))
    capacity = past.shape[2]
    first_rows = sg.arange(batch * heads).reshape(batch, heads, 1) * capacity
    rows = first_rows + sg.minimum(starts, capacity - count).reshape(batch, 1, 1) + sg.arange(count)
    flat = past.reshape(batch * heads * capacity, size)
    return flat.at[rows.flatten()].set(new.reshape(batch * heads * count, size)).reshape(past.shape)


def _attend_by_scores(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    is_seen: Tensor,
    scale: float,
    softcap: float,
    bias: Tensor | None,
    sinks: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and the scores before and after the softmax. A head's sink is one more score, with no value."""
    raw = (widened(q) @ _per_query_head(k, q).mT) * scale
    scores = sg.tanh(raw / softcap) * softcap if softcap > 0 else raw
    scores = scores if bias is None else scores + bias
    hidden = sg.where(is_seen, scores, -math.inf)
    if sinks is not None:
        hidden = sg.concat([hidden, sg.broadcast_to(widened(sinks).reshape(-1, 1, 1), (*q.shape[:3], 1))], axis=3)
    weights = sg.where(is_seen, sg.nn.softmax(hidden)[..., : k.shape[2]], 0)
    return (weights @ _per_query_head(v, q)).astype(q.dtype), sg.where(is_seen, scores, 0), weights


@microsoft(
    "GroupQueryAttention",
    reads="total_length",
    takes_sizes=True,
    only={
        "k_scale": None, "v_scale": None, "k_quant_type": "NONE", "v_quant_type": "NONE", "kv_cache_bit_width": 0,
        "sliding_window_cache": 0,
    },
)  # fmt: skip
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_rows: Tensor,
    total_length: HostArray,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: None = None,
    v_scale: None = None,
    q_norm: Tensor | None = None,
    k_norm: Tensor | None = None,
    query_lengths: Tensor | None = None,
    *,
    outputs: int,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    softcap: float = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float = 0,
    k_norm_epsilon: float = 0,
) -> tuple[Tensor, ...]:
    """`last_rows` has each sequence's length less 1, with the new tokens. A first prompt may be padded at its end."""
    both = None  # queries and keys that lie side by side are turned in one launch
    if key is None or value is None:
        both, v = pieces(_by_token(query, num_heads + 2 * kv_num_heads), 2, [num_heads + kv_num_heads, kv_num_heads])
        q, k = pieces(both, 2, [num_heads, kv_num_heads])
    else:
        q, k, v = _by_token(query, num_heads), _by_token(key, kv_num_heads), _by_token(value, kv_num_heads)
    (batch, count), total = q.shape[:2], number(total_length)
    past = 0 if past_key is None else past_key.shape[2]
    if k.shape[1] != count and k.shape[1] != 0:  # with none, it reads the cache of another layer
        raise UnsupportedError("keys for another number of tokens than the queries are not supported")
    if num_heads % kv_num_heads or total < count or (query_lengths is None and total > past + k.shape[1]):
        raise ValueError(f"{num_heads} heads and a total length of {total} don't fit its inputs")
    ends = last_rows.reshape(batch).astype(sg.int32) + 1
    starts = sg.maximum(ends - (count if query_lengths is None else query_lengths), 0)
    if q_norm is not None or k_norm is not None:
        q = sg.nn.rms_norm(q, q.shape[3:], q_norm, q_norm_epsilon or qk_norm_epsilon)
        k = sg.nn.rms_norm(k, k.shape[3:], k_norm, k_norm_epsilon or qk_norm_epsilon)
        both = None
    places = starts[:, None] + sg.arange(count)
    if do_rotary:
        if cos is None or sin is None or (positions is None and query_lengths is None and total > cos.shape[0]):
            raise ValueError(f"do_rotary needs angles for {total} positions")
        if positions is not None and query_lengths is None and count == total:
            positions = positions.flatten()[:1] + sg.arange(count)[None]  # a first prompt counts on from the first
        angles = [sg.take(x, places if positions is None else positions, axis=0)[:, :, None] for x in (cos, sin)]

        def turned(x: Tensor) -> Tensor:
            return sg.nn.rotary_embedding(x, *angles, interleaved=bool(rotary_interleaved)) if x.size else x

        q, k = map(turned, (q, k)) if both is None else pieces(turned(both), 2, [num_heads, kv_num_heads])
    q, scale = _swapped(q), _scale_for(q, scale)
    keys, values = (_appended(old, _swapped(new), starts, total) for old, new in ((past_key, k), (past_value, v)))
    window = local_window_size if local_window_size > 0 else None
    if sinks is None and smooth_softmax == 1:
        sinks = sg.zeros(num_heads)
    if causal and bias is None and sinks is None and softcap <= 0 and outputs < 4:
        return _joined(sg.nn.cached_attention(q, keys, values, starts, scale=scale, window=window)), keys, values
    columns, behind = sg.arange(total), places[:, None, :, None] - sg.arange(total)
    is_filled = columns < ends.reshape(batch, 1, 1, 1)
    is_seen = is_filled & (behind >= 0) & (behind < (window or greatest(total, count))) if causal else is_filled
    # The rest of a cache may hold anything, and a weight of 0 doesn't cancel a NaN.
    k, v = (sg.where(is_filled.mT, x[:, :, :total], 0) for x in (keys, values))
    bias = None if bias is None else bias[..., :total]
    if sinks is None and softcap <= 0 and outputs < 4:
        mask = sg.where(is_seen, 0.0 if bias is None else bias, -math.inf)
        return _joined(sg.nn.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)), keys, values
    y, *scores = _attend_by_scores(q, k, v, is_seen, scale, softcap, bias, sinks)
    shown = [scores[choice("qk_output", qk_output, 1, 2) - 1].astype(q.dtype)] if outputs > 3 else []
    return _joined(y), keys, values, *shown
