"""Matrix products and attention."""

import math

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import promote
from shadergrad.core.sizes import derived
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import choice
from shadergrad.primitives.elementwise import widened


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.mT if transB else b)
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
