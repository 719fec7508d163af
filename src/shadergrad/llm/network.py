"""The transformer of the Llama family. Weights have Hugging Face's names."""

from collections.abc import Mapping
from typing import Any

import shadergrad as sg
from shadergrad.llm.config import EMBEDDING, Config


class Network:
    def __init__(self, config: Config, weights: Mapping[str, Any], dtype: Any) -> None:
        self.config, self.weights, self.dtype = config, weights, dtype

    def cache_shape(self, capacity: int) -> tuple[int, ...]:
        """Of one layer: the heads of its keys, and then those of its values."""
        return (1, 2 * self.config.key_heads, capacity, self.config.head_size)

    def __call__(
        self, ids: sg.Tensor, position: sg.Tensor, caches: list[sg.Tensor], rows: sg.Tensor | None = None
    ) -> sg.Tensor:
        """Write the tokens that stand from `position` on into the caches, and give their features, or those `rows`."""
        x = sg.nn.embedding(ids, self.weights[EMBEDDING])
        turn = self._turn(position + sg.arange(ids.shape[0]))
        for layer, cache in enumerate(caches):
            at = f"model.layers.{layer}"
            x = x + self._attention(layer, self._norm(f"{at}.input_layernorm", x), position, turn, cache)
            if rows is not None and cache is caches[-1]:
                x = sg.take(x, rows, axis=0)
            x = x + self._mlp(f"{at}.mlp", self._norm(f"{at}.post_attention_layernorm", x))
        return x

    def logits(self, features: sg.Tensor) -> sg.Tensor:
        return sg.nn.linear(self._norm("model.norm", features), self.weights[self.config.head]).astype(sg.float32)

    def _turn(self, positions: sg.Tensor) -> tuple[sg.Tensor, sg.Tensor]:
        frequencies, amplitude = self.config.rotary
        angles = positions[:, None].astype(sg.float32) * sg.asarray(frequencies, dtype=sg.float32)
        return sg.cos(angles) * amplitude, sg.sin(angles) * amplitude

    def _attention(
        self, layer: int, x: sg.Tensor, position: sg.Tensor, turn: tuple[sg.Tensor, sg.Tensor], cache: sg.Tensor
    ) -> sg.Tensor:
        config, at, rows = self.config, f"model.layers.{layer}.self_attn", x.shape[0]
        q, k, v = (
            sg.permute_dims(self._linear(f"{at}.{name}_proj", x).reshape(1, rows, -1, config.head_size), (0, 2, 1, 3))
            for name in "qkv"
        )
        if config.has_head_norms:
            q, k = self._norm(f"{at}.q_norm", q), self._norm(f"{at}.k_norm", k)
        if config.is_turned[layer]:
            q, k = sg.nn.rotary_embedding(q, *turn), sg.nn.rotary_embedding(k, *turn)
        cache[...] = sg.dynamic_update_slice(cache, sg.concat([k, v], axis=1), (0, 0, position, 0))
        keys, values = cache[:, : config.key_heads], cache[:, config.key_heads :]
        mixed = sg.nn.cached_attention(q, keys, values, position, window=config.windows[layer])
        return self._linear(f"{at}.o_proj", sg.permute_dims(mixed, (0, 2, 1, 3)).reshape(rows, -1))

    def _mlp(self, at: str, x: sg.Tensor) -> sg.Tensor:
        gated = sg.nn.silu(self._linear(f"{at}.gate_proj", x)) * self._linear(f"{at}.up_proj", x)
        return self._linear(f"{at}.down_proj", gated)

    def _linear(self, name: str, x: sg.Tensor) -> sg.Tensor:
        return sg.nn.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def _norm(self, name: str, x: sg.Tensor) -> sg.Tensor:
        return sg.nn.rms_norm(x, x.shape[-1], self.weights[f"{name}.weight"], self.config.eps)
