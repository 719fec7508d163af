"""Matrix products and attention."""

import math

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import promote
from shadergrad.core.sizes import derived
from shadergrad.onnx.quantized import Quantized
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import Value, choice, tensor
from shadergrad.primitives.elementwise import widened


def _times(a: Tensor, b: Value, is_transposed: int = 0) -> Tensor:
    if isinstance(b, Quantized) and a.dtype == b.dtype and (packed := b.packed(0 if is_transposed else 1)) is not None:
        return sg.nn.linear(a, packed)
    return a @ (tensor(b).mT if is_transposed else tensor(b))


@operator("MatMul", constants="b")
def matmul(a: Tensor, b: Value) -> Tensor:
    return _times(a, b)


@operator("Gemm", constants="b")
def gemm(
    a: Tensor,
    b: Value,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = _times(a.mT if transA and a.ndim > 1 else a, b, transB)
    if alpha != 1:
        y = widened(y) * alpha
    if c is not None and beta != 0:
        y = y + sg.broadcast_to(c if beta == 1 else widened(c) * beta, y.shape)
    return y.astype(a.dtype)


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return sg.einsum(equation.replace(" ", ""), *inputs).astype(inputs[0].dtype)


@operator("Det")
def determinant(x: Tensor) -> Tensor:
    return sg.linalg.det(x)


def rotated(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, heads: int, turned: int, interleaved: int
) -> Tensor:
    """The first `turned` elements of each head, or all for 0. `x` has its heads first, or joined in a last axis."""
    if x.ndim not in (3, 4) or (x.ndim == 3 and (heads < 1 or x.shape[2] % heads)):
        raise ValueError("needs an input of 4 axes, or one of 3 and the number of its heads")
    by_head = x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads)
    pairs = (turned or by_head.shape[3]) // 2
    if cos.shape != sin.shape or cos.shape[-1] < pairs:
        raise ValueError(f"needs {pairs} cosines and sines for each position")
    rows = (table if positions is None else sg.take(table, positions, axis=0) for table in (cos, sin))
    angles = (sg.expand_dims(table[..., :pairs], -3 if x.ndim == 4 else -2) for table in rows)
    return sg.nn.rotary_embedding(by_head, *angles, interleaved=bool(interleaved)).reshape(x.shape)


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    return rotated(x, cos, sin, positions, num_heads, rotary_embedding_dim, interleaved)


def _heads_first(x: Tensor, heads: int) -> Tensor:
    if x.ndim == 4:
        return x
    if heads < 1:
        raise ValueError("3-D inputs need q_num_heads and kv_num_heads")
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).transpose(0, 2, 1, 3)


def _score_bias(
    mask: Tensor | None, q: Tensor, keys: int, past: int, lengths: Tensor | None, left: int, right: int
) -> Tensor | None:
    """What is added to the scores. A query sees `left` keys before itself and `right` after, or all for -1."""
    bias, dtype = None, promote(q.dtype, sg.float32)
    if mask is not None:
        bias = (sg.where(mask, 0.0, -math.inf) if mask.dtype == sg.bool else mask).astype(dtype)
        bias = sg.pad(bias, [(0, 0)] * (bias.ndim - 1) + [(0, keys - bias.shape[-1])], constant_values=-math.inf)
    ends = None if lengths is None else lengths.astype(sg.int32).reshape(-1, 1, 1, 1)
    columns = sg.arange(keys)
    ahead = columns - sg.arange(q.shape[2])[:, None] - (past if ends is None else ends - q.shape[2])
    rules = [] if ends is None else [columns < ends]
    rules += [distance <= most for distance, most in ((ahead, right), (-ahead, left)) if most >= 0]
    for is_seen in rules:
        bias = sg.where(is_seen, 0.0 if bias is None else bias, -math.inf).astype(dtype)
    return bias


def _keys_in_use(keys: int, mask: Tensor | None, lengths: Tensor | None) -> Tensor | None:
    """True for the rows of the keys and values within a stated length. A short mask states one too."""
    rows = sg.arange(keys)[:, None]
    in_use = None if lengths is None else rows < lengths.astype(sg.int32).reshape(-1, 1, 1, 1)
    if mask is not None and mask.shape[-1] < keys:
        in_use = rows < mask.shape[-1] if in_use is None else in_use & (rows < mask.shape[-1])
    return in_use


@operator("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    outputs: int,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 0,  # always float32 at least
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor | None, ...]:
    q, k, v = _heads_first(query, q_num_heads), _heads_first(key, kv_num_heads), _heads_first(value, kv_num_heads)
    past = 0
    if past_key is not None or past_value is not None:
        past = 0 if past_key is None else past_key.shape[2]
        k, v = sg.concat([past_key, k], axis=2), sg.concat([past_value, v], axis=2)
    bias = _score_bias(mask, q, k.shape[2], past, lengths, left_window_size, 0 if is_causal else right_window_size)
    scale = 1 / derived(math.sqrt, q.shape[3]) if scale is None else scale
    # The rest of a cache may hold anything, and a weight of 0 doesn't cancel a NaN.
    shown, in_use = None, _keys_in_use(k.shape[2], mask, lengths)
    used_k, used_v = (x if in_use is None else sg.where(in_use, x, 0) for x in (k, v))
    if softcap <= 0 and outputs < 4:
        y = sg.nn.scaled_dot_product_attention(q, used_k, used_v, bias, scale=scale, enable_gqa=True)
    else:
        keys, values = (sg.repeat(widened(x), q.shape[1] // x.shape[1], axis=1) for x in (k, used_v))
        scores = (widened(q) @ keys.mT) * scale
        capped = sg.tanh(scores / softcap) * softcap if softcap > 0 else scores
        biased = capped if bias is None else capped + bias
        biased = biased if in_use is None else sg.where(in_use.mT, biased, -math.inf)
        weights = sg.where(sg.all(biased == -math.inf, axis=-1, keepdims=True), 0, sg.nn.softmax(biased))
        y = (weights @ values).astype(q.dtype)
        stage = choice("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
        shown = (scores, capped, biased, weights)[stage].astype(q.dtype)
    if query.ndim == 3:
        y = y.transpose(0, 2, 1, 3).reshape(*query.shape[:2], y.shape[1] * y.shape[3])
    return y, k, v, shown
