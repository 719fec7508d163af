"""Multi-head attention as a layer."""

import math
from typing import Any

from shadergrad import random
from shadergrad.core.dtypes import is_bool, is_float
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Shape
from shadergrad.nn.activations import softmax
from shadergrad.nn.arguments import as_floats, as_integer, as_number
from shadergrad.nn.attention import scaled_dot_product_attention
from shadergrad.nn.dense import dropout, linear
from shadergrad.nn.layers import Linear
from shadergrad.nn.module import Module
from shadergrad.ops.creation import arange, zeros
from shadergrad.ops.elementwise import where
from shadergrad.ops.manipulation import broadcast_to, concat, pad
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.elementwise import widened

_NAME = "MultiheadAttention"


def _xavier_uniform(key: Tensor, number: int, shape: Shape) -> Tensor:
    bound = math.sqrt(6 / sum(shape))
    return random.uniform(random.fold_in(key, number), shape, minval=-bound, maxval=bound)


def _additive(name: str, given: Any, like: Tensor, *shapes: Shape) -> Tensor:
    mask = as_tensor(given, like)
    if not (is_bool(mask.dtype) or is_float(mask.dtype)):
        raise TypeError(f"{_NAME}: {name} must be bool or float, not {mask.dtype}")
    if mask.shape not in shapes:
        raise ValueError(f"{_NAME}: {name} must have shape {' or '.join(map(str, shapes))}, not {mask.shape}")
    return where(mask, -math.inf, 0.0) if is_bool(mask.dtype) else mask


class MultiheadAttention(Module):
    """A call gives the result and the weights. With `need_weights=False` those are `None`, and are never stored.

    As in PyTorch's layer, a bool mask is true where a query may not look. `is_causal` needs no mask.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        *,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        key: Tensor,
    ) -> None:
        width, heads = as_integer(_NAME, "embed_dim", embed_dim), as_integer(_NAME, "num_heads", num_heads)
        if min(width, heads) < 1 or width % heads:
            raise ValueError(f"{_NAME}: a width of {width} doesn't form {heads} equal heads")
        widths = [width, *(width if own is None else as_integer(_NAME, "kdim and vdim", own) for own in (kdim, vdim))]
        is_packed = len(set(widths)) == 1
        self.in_proj_weight = _xavier_uniform(key, 0, (3 * width, width)) if is_packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_packed else _xavier_uniform(key, number, (width, own)) for number, own in enumerate(widths)
        )
        self.in_proj_bias = zeros(3 * width) if bias else None
        self.bias_k, self.bias_v = (
            random.normal(random.fold_in(key, number), (1, 1, width)) / math.sqrt(width) if add_bias_kv else None
            for number in (3, 4)
        )
        self.out_proj = Linear(width, width, bias=False, key=random.fold_in(key, 5))
        self.out_proj.bias = zeros(width) if bias else None
        self.embed_dim, self.num_heads, self.dropout = width, heads, as_number(_NAME, "dropout", dropout, 0, 1)
        self.add_zero_attn, self.batch_first = bool(add_zero_attn), bool(batch_first)

    def _projected(self, inputs: list[Tensor], is_self_attention: bool) -> list[Tensor]:
        parts = [slice(start, start + self.embed_dim) for start in range(0, 3 * self.embed_dim, self.embed_dim)]
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if is_self_attention and packed is not None:
            together = linear(inputs[0], packed, bias)
            return [together[..., part] for part in parts]
        weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        return [
            linear(x, weight if packed is None else packed[part], None if bias is None else bias[part])
            for x, weight, part in zip(inputs, weights, parts, strict=True)
        ]

    def _heads(self, x: Tensor, appended: Tensor | None = None, adds_zeros: bool = False) -> Tensor:
        """A projection, with any further rows, as (batch, heads, rows, depth)."""
        x = x[None] if x.ndim == 2 else x if self.batch_first else x.transpose(1, 0, 2)
        if appended is not None:
            x = concat([x, broadcast_to(appended, (x.shape[0], 1, self.embed_dim))], axis=1)
        if adds_zeros:
            x = pad(x, [(0, 0), (0, 1), (0, 0)])
        return x.reshape(*x.shape[:2], self.num_heads, self.embed_dim // self.num_heads).transpose(0, 2, 1, 3)

    def __call__(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
        *,
        training: bool = False,
        dropout_key: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        inputs = [as_floats(_NAME, x, self.out_proj.weight) for x in (query, key, value)]
        is_batched, batch_axis = inputs[0].ndim == 3, 0 if self.batch_first else 1
        if (
            {x.ndim for x in inputs} not in ({2}, {3})
            or inputs[1].shape[:-1] != inputs[2].shape[:-1]
            or (is_batched and inputs[0].shape[batch_axis] != inputs[1].shape[batch_axis])
        ):
            raise ValueError(f"{_NAME}: shapes {', '.join(str(x.shape) for x in inputs)} don't align")
        rate = self.dropout if training else 0.0
        if rate and dropout_key is None:
            raise ValueError(f"{_NAME}: training with dropout needs a dropout_key")
        q, k, v = self._projected(inputs, query is key is value)
        q = self._heads(q)
        k, v = self._heads(k, self.bias_k, self.add_zero_attn), self._heads(v, self.bias_v, self.add_zero_attn)
        (batch, heads, queries, depth), added = q.shape, int(self.bias_k is not None) + int(self.add_zero_attn)
        keys, masks = k.shape[2] - added, []
        if attn_mask is not None:
            given = _additive("attn_mask", attn_mask, q, (queries, keys), (batch * heads, queries, keys))
            masks.append(given if given.ndim == 2 else given.reshape(batch, heads, queries, keys))
        if key_padding_mask is not None:
            given = _additive("key_padding_mask", key_padding_mask, q, (batch, keys) if is_batched else (keys,))
            masks.append(given.reshape(batch, 1, 1, keys))
        if is_causal and (need_weights or added):
            rows, columns = (arange(size, device=q.device) for size in (queries, keys))
            masks.append(where(columns <= rows[:, None], 0.0, -math.inf))
        mask = sum(masks[1:], masks[0]) if masks else None
        if mask is not None and added:
            mask = pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, added)])
        weights = None
        if need_weights:
            scores = widened(q) @ widened(k).mT / math.sqrt(depth)
            weights = dropout(softmax(scores if mask is None else scores + mask), rate, key=dropout_key).astype(v.dtype)
            y, weights = weights @ v, weights.mean(1) if average_attn_weights else weights
        else:
            y = scaled_dot_product_attention(q, k, v, mask, rate, is_causal and not added, dropout_key=dropout_key)
        y = y.transpose(0, 2, 1, 3) if self.batch_first else y.transpose(2, 0, 1, 3)
        y = self.out_proj(y.reshape(*inputs[0].shape[:-1], self.embed_dim))
        return y, weights if weights is None or is_batched else weights[0]
