"""Attention, and its gradient."""

import functools
import math
from typing import Any

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.pytorch.operators.common import cast, gradients, widened
from shadergrad.pytorch.table import argument, operator


@operator("scaled_dot_product_attention", is_random=lambda node: argument(node, "dropout_p") > 0)
def attention(
    q: Tensor, k: Tensor, v: Tensor, attn_mask: Any = None, dropout_p: float = 0.0, is_causal: bool = False,
    *, scale: float | None = None, enable_gqa: bool = False, key: Tensor | None = None,
) -> Tensor:  # fmt: skip
    settings: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa, "dropout_key": key}
    return nn.scaled_dot_product_attention(q, k, v, attn_mask, dropout_p, is_causal, **settings)


def _log_sum_exp(q: Tensor, k: Tensor, is_causal: bool, mask: Tensor | None, scale: float | None) -> Tensor:
    keys = sg.repeat(widened(k), q.shape[1] // k.shape[1], axis=1)
    scores = widened(q) @ keys.mT * (q.shape[-1] ** -0.5 if scale is None else scale) + (0 if mask is None else mask)
    if is_causal:
        scores = sg.where(sg.tril(sg.ones(scores.shape[-2:], dtype=sg.bool)), scores, -math.inf)
    top = scores.max(-1)
    return sg.where(top == -math.inf, 0, top + sg.log(sg.exp(scores - top[..., None]).sum(-1)))


@operator("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0.0, is_causal: bool = False,
    *, attn_mask: Tensor | None = None, scale: float | None = None,
) -> tuple[Any, ...]:  # fmt: skip
    y = attention(q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=q.shape[1] != k.shape[1])
    return y, lambda: _log_sum_exp(q, k, is_causal, attn_mask, scale)


@operator("_scaled_dot_product_flash_attention_for_cpu_backward", unread=(4, 5))
def flash_attention_backward(
    g: Tensor, q: Tensor, k: Tensor, v: Tensor, y: None, log_sum_exp: None, *settings: Any, **named: Any
) -> tuple[Tensor, ...]:
    return gradients(lambda *qkv: flash_attention(*qkv, *settings, **named)[0], g, q, k, v)


def _fused_mask(mask: Tensor | None, kind: int | None) -> Tensor | None:
    """As PyTorch's fast path reads it: whatever isn't zero hides a key. Kind 1 is for each sequence's padding."""
    if mask is None:
        return None
    return ~cast(mask[:, None, None] if kind == 1 and mask.ndim == 2 else mask, sg.bool)


@operator("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, weight: Tensor, bias: Tensor,
    out_weight: Tensor, out_bias: Tensor, mask: Tensor | None = None, need_weights: bool = True, average: bool = True,
    mask_kind: int | None = None,
) -> tuple[Any, ...]:  # fmt: skip
    parts = [slice(start, start + width) for start in (0, width, 2 * width)]
    if query is key is value:
        together = nn.linear(query, weight, bias)
        projected = [together[..., part] for part in parts]
    else:
        projected = [nn.linear(x, weight[part], bias[part]) for x, part in zip((query, key, value), parts, strict=True)]
    q, k, v = (x.reshape(*x.shape[:2], heads, width // heads).swapaxes(1, 2) for x in projected)
    visible = _fused_mask(mask, mask_kind)

    def weights() -> Tensor | None:
        scores = q @ k.mT * (width // heads) ** -0.5
        shares = nn.softmax(scores if visible is None else sg.where(visible, scores, -math.inf))
        return None if not need_weights else shares.mean(1) if average else shares

    y = attention(q, k, v, visible).swapaxes(1, 2).reshape(query.shape)
    return nn.linear(y, out_weight, out_bias), weights


@operator("_transformer_encoder_layer_fwd")
def encoder_layer(x: Tensor, width: int, heads: int, *arguments: Any) -> Tensor:
    """What `nn.TransformerEncoderLayer` calls for inference."""
    projections, (use_gelu, norm_first, eps), (mask, mask_kind) = (
        arguments[:4],
        arguments[4:7],
        (*arguments, None, None)[15:17],
    )
    first_norm, second_norm, up, down = (arguments[start : start + 2] for start in range(7, 15, 2))

    def attend(x: Tensor) -> Any:
        return multi_head_attention(x, x, x, width, heads, *projections, mask=mask, mask_kind=mask_kind)[0]  # type: ignore[misc]

    def feed_forward(x: Tensor) -> Tensor:
        return nn.linear((nn.gelu if use_gelu else nn.relu)(nn.linear(x, *up)), *down)

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        norm = functools.partial(nn.layer_norm, normalized_shape=width, weight=weight, bias=bias, eps=eps)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x
