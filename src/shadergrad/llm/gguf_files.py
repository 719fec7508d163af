"""A model in llama.cpp's format, translated to Hugging Face's settings, names and order of rows."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np

import shadergrad as sg
from shadergrad.llm.checkpoint import Checkpoint, StoredWeight
from shadergrad.llm.config import EMBEDDING, HEAD, Config, config_from, require_architecture
from shadergrad.llm.gguf_blocks import FORMATS, packed
from shadergrad.llm.gguf_vocabulary import tokenizer_from

_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})(\.gguf)", re.IGNORECASE)
_FLOATS = {"F32": sg.float32, "F16": sg.float16, "BF16": sg.bfloat16}
_FREQUENCY_DIVISORS = "rope_freqs.weight"  # Llama 3's rotary scaling, worked out
_NAMES = {"token_embd.weight": EMBEDDING, "output_norm.weight": "model.norm.weight", "output.weight": HEAD}
_LAYER_NAMES = {
    "attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm",
    "attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj", "attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm",
    "ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
}  # fmt: skip
_SETTINGS = {
    "block_count": "num_hidden_layers", "context_length": "max_position_embeddings", "vocab_size": "vocab_size",
    "embedding_length": "hidden_size", "feed_forward_length": "intermediate_size", "expert_count": "num_experts",
    "attention.head_count": "num_attention_heads", "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim", "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window", "attention.causal": "is_causal", "rope.freq_base": "rope_theta",
}  # fmt: skip
_ROTARY_SETTINGS = {
    "rope.scaling.type": "rope_type", "rope.scaling.factor": "factor", "rope.scale_linear": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings", "rope.scaling.finetuned": "finetuned",
    "rope.scaling.yarn_beta_fast": "beta_fast", "rope.scaling.yarn_beta_slow": "beta_slow",
}  # fmt: skip
_HEAD_SIZES = ("attention.value_length", "rope.dimension_count")
_LEFTOVERS = ("tensor_data_layout", "use_parallel_residual")  # early converters wrote them, and llama.cpp reads neither


class _Reader(gguf.GGUFReader):
    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        """The library's own takes ten seconds over a large vocabulary, and reads on past the end of a cut file."""
        return np.frombuffer(self.data, dtype, int(count), int(offset))


def part_names(name: str) -> list[str]:
    """A large model is split into files that are numbered as in model-00001-of-00003.gguf."""
    if not (match := _PART.fullmatch(name)) or not int(match[2]):
        return [name]
    return [f"{match[1]}-{part + 1:05}-of-{match[2]}{match[3]}" for part in range(int(match[2]))]


def _read_file(path: Path) -> tuple[dict[str, Any], list[gguf.ReaderTensor]]:
    if not path.is_file():
        raise FileNotFoundError(f"load: {path.name} is missing from {path.parent}")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path.name} is a Git LFS pointer; run `git lfs pull`")
    if start[:4] != b"GGUF":
        raise ValueError(f"{path.name} is not a GGUF file; for a model in safetensors, name its folder")
    if len(start) >= 8 and (version := int.from_bytes(start[4:8], "little")) not in (2, 3):
        raise ValueError(
            f"{path.name} is {'big-endian' if version >> 24 else f'of version {version}'}, which is not supported"
        )
    try:
        reader = _Reader(path)
        return {name: field.contents() for name, field in reader.fields.items()}, reader.tensors
    except (ValueError, LookupError, OverflowError, RecursionError) as error:
        is_format = "GGMLQuantizationType" in str(error)
        raise ValueError(
            f"{path.name} {'has an unknown weight format' if is_format else 'is cut short or damaged'}: {error}"
        ) from None


def _own_name(name: str) -> str:
    match = re.fullmatch(r"blk\.(\d+)\.(\w+)\.(weight|bias)", name)
    if match and match[2] in _LAYER_NAMES:
        return f"model.layers.{match[1]}.{_LAYER_NAMES[match[2]]}.{match[3]}"
    return _NAMES.get(name, name)


def _config(architecture: str, metadata: Mapping[str, Any], tensors: Mapping[str, gguf.ReaderTensor]) -> Config:
    fields = {key.partition(".")[2]: value for key, value in metadata.items() if key.startswith(f"{architecture}.")}
    for name in sorted(fields.keys() - {*_SETTINGS, *_ROTARY_SETTINGS, *_HEAD_SIZES, *_LEFTOVERS}):
        if fields[name]:
            raise ValueError(f"the setting {architecture}.{name} = {fields[name]!r:.40} is not supported")
    if EMBEDDING not in tensors:
        raise ValueError("the weight token_embd.weight is missing")
    rotary = {_ROTARY_SETTINGS[name]: value for name, value in fields.items() if name in _ROTARY_SETTINGS}
    kind = rotary.setdefault("rope_type", "linear")
    if kind == "none" or (kind == "linear" and not rotary.get("factor")):
        rotary = {}
    settings = {
        "model_type": architecture,
        "vocab_size": int(tensors[EMBEDDING].shape[-1]),
        "tie_word_embeddings": HEAD not in tensors,
        "rope_scaling": rotary,
        **dict.fromkeys(("head_dim", "num_key_value_heads", "sliding_window")),  # Hugging Face's defaults don't apply
        **{_SETTINGS[name]: value for name, value in fields.items() if name in _SETTINGS},
    }
    if settings["sliding_window"] and architecture != "llama":  # the file doesn't say in which layers
        raise ValueError(f"the setting {architecture}.attention.sliding_window is not supported")
    config = config_from(settings | {"sliding_window": settings["sliding_window"] or None})
    for name in _HEAD_SIZES:
        if fields.get(name, config.head_size) != config.head_size:
            raise ValueError(f"the setting {architecture}.{name} is not supported unless it is the size of a head")
    biased = frozenset(name for name in _LAYER_NAMES.values() if f"model.layers.0.{name}.bias" in tensors)
    return replace(config, biased=frozenset(name for name in biased if name.endswith("_proj")))


def _floats(tensor: gguf.ReaderTensor) -> Any:
    if tensor.tensor_type.name in _FLOATS:
        return tensor.data.view(_FLOATS[tensor.tensor_type.name])
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def _with_divisors(config: Config, tensor: gguf.ReaderTensor) -> Config:
    divisors = _floats(tensor).astype(np.float64)
    if divisors.shape != (config.head_size // 2,) or not (divisors > 0).all():
        raise ValueError(f"{_FREQUENCY_DIVISORS} must have a positive number for each pair of a head")
    return replace(config, rotary=config.rotary._replace(frequencies=tuple(config.rotary.frequencies / divisors)))


def _read(tensor: gguf.ReaderTensor, paired_head_size: int | None, dtype: Any) -> Any:
    is_packed = tensor.tensor_type.name in FORMATS and len(tensor.shape) == 2
    rows = tensor.data if is_packed else _floats(tensor)
    if paired_head_size:  # from pairs of neighbours to halves
        rows = rows[np.arange(len(rows)).reshape(-1, paired_head_size // 2, 2).transpose(0, 2, 1).ravel()]
    if not is_packed:
        return rows
    blocks = rows.reshape(len(rows), -1, gguf.GGML_QUANT_SIZES[tensor.tensor_type][1])
    return packed(tensor.tensor_type.name, blocks, dtype)


def open_gguf(path: Path) -> Checkpoint:
    parts = [_read_file(path.with_name(name)) for name in part_names(path.name)]
    metadata = parts[0][0]
    if metadata.get("split.count", 0) not in (0, len(parts)):
        raise ValueError(f"it is one of {metadata['split.count']} parts, which must keep their numbered names")
    architecture = require_architecture(metadata.get("general.architecture"))
    tensors = {_own_name(tensor.name): tensor for _, tensors in parts for tensor in tensors}
    for tensor in tensors.values():
        if (kind := tensor.tensor_type.name) not in (*_FLOATS, *FORMATS):
            supported = ", ".join((*_FLOATS, *FORMATS))
            raise ValueError(f"the weight format {kind} of {tensor.name} is not supported; these are: {supported}")
    config = _config(architecture, metadata, tensors)
    if _FREQUENCY_DIVISORS in tensors:
        config = _with_divisors(config, tensors.pop(_FREQUENCY_DIVISORS))
    weights = {}
    for name, tensor in tensors.items():
        is_paired = not architecture.startswith("qwen") and ("q_proj" in name or "k_proj" in name)
        read = partial(_read, tensor, config.head_size if is_paired else None)
        weights[name] = StoredWeight(tuple(tensor.shape.tolist()[::-1]), read)
    tokenizer, end_ids = tokenizer_from(metadata)
    # Even F16 is mostly converted from bfloat16, and the model's activations need that range.
    is_single = all(tensor.tensor_type.name == "F32" for tensor in tensors.values())
    return Checkpoint(config, weights, sg.float32 if is_single else sg.bfloat16, tokenizer, frozenset(end_ids))
