"""What a model computes, from settings that are named as in Hugging Face's config.json."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shadergrad.llm.rotary import Rotary, rotary_of
from shadergrad.llm.settings import flag, number, size

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
_MOST_LAYERS, _LARGEST_HEAD = 1024, 4096

_QWEN = {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}
# What transformers assumes of each architecture where a config is silent.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
    "smollm3": {
        "max_position_embeddings": 32768,
        "num_key_value_heads": 4,
        "tie_word_embeddings": True,
        "rope_theta": 2e6,
    },
}
# Settings of related architectures that change the mathematics, each with the values that don't.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("silu", "swish"),
    "is_causal": (True,),
    **dict.fromkeys(("attention_multiplier", "query_pre_attn_scalar", "clip_qkv"), ()),
    **dict.fromkeys(
        ("embedding_multiplier", "residual_multiplier", "logits_scaling", "logit_scale", "scale_emb"), (1,)
    ),
    **dict.fromkeys(("attn_logit_softcapping", "final_logit_softcapping", "num_experts", "num_local_experts"), (0,)),
    **dict.fromkeys(("rope_interleaved", "alibi", "use_bidirectional_attention"), (False,)),
    **dict.fromkeys(("dual_chunk_attention_config", "per_layer_config"), ({},)),
}


@dataclass(frozen=True)
class Config:
    vocabulary: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    head_size: int
    eps: float
    context: int
    rotary: Rotary
    windows: tuple[int | None, ...]  # for each layer
    is_turned: tuple[bool, ...]  # for each layer
    biased: frozenset[str]  # the projections that have a bias
    has_head_norms: bool
    is_tied: bool

    @property
    def layers(self) -> int:
        return len(self.windows)

    @property
    def head(self) -> str:
        """The name of the weight that gives the logits."""
        return EMBEDDING if self.is_tied else HEAD

    def weight_shapes(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        queries, keys = self.heads * self.head_size, self.key_heads * self.head_size
        projections = {
            "self_attn.q_proj": (queries, self.width),
            "self_attn.k_proj": (keys, self.width),
            "self_attn.v_proj": (keys, self.width),
            "self_attn.o_proj": (self.width, queries),
            "mlp.gate_proj": (self.hidden, self.width),
            "mlp.up_proj": (self.hidden, self.width),
            "mlp.down_proj": (self.width, self.hidden),
        }
        norms = {"input_layernorm": (self.width,), "post_attention_layernorm": (self.width,)}
        if self.has_head_norms:
            norms |= {"self_attn.q_norm": (self.head_size,), "self_attn.k_norm": (self.head_size,)}
        yield EMBEDDING, (self.vocabulary, self.width)
        for layer in range(self.layers):
            for name, shape in (*projections.items(), *norms.items()):
                yield f"model.layers.{layer}.{name}.weight", shape
                if name in self.biased:
                    yield f"model.layers.{layer}.{name}.bias", shape[:1]
        yield "model.norm.weight", (self.width,)
        if not self.is_tied:
            yield HEAD, (self.vocabulary, self.width)


def require_architecture(name: Any) -> str:
    if not isinstance(name, str) or name not in _DEFAULTS:
        raise ValueError(f"the architecture {name!r:.40} is not supported; these are: {', '.join(_DEFAULTS)}")
    return name


def _refuse_other_mathematics(settings: Mapping[str, Any]) -> None:
    classes = settings.get("architectures") or ["ForCausalLM"]
    if "ForCausalLM" not in str(classes):
        raise ValueError(f"the architecture {classes!s:.80} is not a causal language model")
    if scheme := settings.get("quantization_config"):
        method = scheme.get("quant_method") if isinstance(scheme, dict) else scheme
        raise ValueError(
            f"the weight format {method!r:.40} of quantization_config is not supported; use a GGUF file, or the "
            "unquantised model with bits=4"
        )
    for name, neutral in _NEUTRAL.items():
        if settings.get(name) not in (None, *neutral):
            raise ValueError(f"the setting {name} = {settings[name]!r:.40} is not supported")


def _for_each_layer(settings: Mapping[str, Any], name: str, choices: tuple[Any, ...], default: list[Any]) -> list[Any]:
    values = settings.get(name) or default
    if not isinstance(values, list) or len(values) < len(default):
        raise ValueError(f"the setting {name} must list {len(default)} layers")
    if unknown := [value for value in values if value not in choices]:
        raise ValueError(f"the setting {name} has {unknown[0]!r:.40}, which is not supported")
    return values[: len(default)]


def _turned_layers(architecture: str, settings: Mapping[str, Any], layers: int) -> list[bool]:
    interval = size(settings, "no_rope_layer_interval", 4 if architecture == "smollm3" else layers + 1)
    turned = [(layer + 1) % interval != 0 for layer in range(layers)]
    return list(map(bool, _for_each_layer(settings, "no_rope_layers", (0, 1), turned)))  # 1 stands for a turned layer


def _windows(architecture: str, settings: Mapping[str, Any], is_turned: list[bool]) -> list[int | None]:
    is_on = flag(settings, "use_sliding_window", architecture in ("llama", "mistral"))
    window = size(settings, "sliding_window") if is_on and settings.get("sliding_window") is not None else None
    first = settings.get("max_window_layers") and size(settings, "max_window_layers")
    kinds = [
        "full_attention" if layer < (first or 0) or (architecture == "smollm3" and turned) else "sliding_attention"
        for layer, turned in enumerate(is_turned)
    ]
    kinds = _for_each_layer(settings, "layer_types", ("full_attention", "sliding_attention"), kinds)
    return [window if kind == "sliding_attention" else None for kind in kinds]


def _biased(architecture: str, settings: Mapping[str, Any]) -> frozenset[str]:
    attention = "qkv" if architecture == "qwen2" else "qkvo" if flag(settings, "attention_bias") else ""
    mlp = ("gate", "up", "down") if flag(settings, "mlp_bias") else ()
    return frozenset([*(f"self_attn.{name}_proj" for name in attention), *(f"mlp.{name}_proj" for name in mlp)])


def config_from(given: Mapping[str, Any]) -> Config:
    architecture = require_architecture(given.get("model_type"))
    settings = {"rope_theta": 10000.0, **_DEFAULTS[architecture], **given}
    _refuse_other_mathematics(settings)
    width, heads = size(settings, "hidden_size"), size(settings, "num_attention_heads")
    key_heads = size(settings, "num_key_value_heads", heads)
    if heads % key_heads:
        raise ValueError(f"{heads} heads can't share the {key_heads} of num_key_value_heads equally")
    head_size = size(settings, "head_dim", width // heads, _LARGEST_HEAD)
    is_turned = _turned_layers(architecture, settings, size(settings, "num_hidden_layers", most=_MOST_LAYERS))
    return Config(
        vocabulary=size(settings, "vocab_size"),
        width=width,
        hidden=size(settings, "intermediate_size"),
        heads=heads,
        key_heads=key_heads,
        head_size=head_size,
        eps=number(settings, "rms_norm_eps", 1e-6),
        context=size(settings, "max_position_embeddings"),
        rotary=rotary_of(settings, head_size),
        windows=tuple(_windows(architecture, settings, is_turned)),
        is_turned=tuple(is_turned),
        biased=_biased(architecture, settings),
        has_head_norms=architecture == "qwen3",
        is_tied=flag(settings, "tie_word_embeddings"),
    )
