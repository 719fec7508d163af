"""Writing a model as llama.cpp's converter would."""

import json

import gguf
import numpy as np
from gguf import GGMLQuantizationType, TokenType

import shadergrad as sg
from shadergrad.llm.config import config_from


def start(path, config, architecture="llama", theta=10000.0, **options):
    """A writer that has the settings."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_block_count(config.layers)
    writer.add_context_length(config.context)
    writer.add_vocab_size(config.vocabulary)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.hidden)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(theta)
    writer.add_layer_norm_rms_eps(config.eps)
    return writer


def renamer(config, architecture="llama"):
    (number,) = (number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.layers)
    return lambda name: names.get_name(name, try_suffixes=(".weight", ".bias"))


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_byte_level_tokenizer(writer, folder, rule):
    """From the files in a folder."""
    description = json.loads((folder / "tokenizer.json").read_bytes())
    ids = description["model"]["vocab"] | {token["content"]: token["id"] for token in description["added_tokens"]}
    kinds = {
        x["id"]: TokenType.CONTROL if x["special"] else TokenType.USER_DEFINED for x in description["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(rule)
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([kinds.get(id, TokenType.NORMAL) for id in range(len(ids))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def write_gguf(path, settings, weights, kind="F32", edit=lambda writer: None, **options):
    """`settings` and `weights` are Hugging Face's. `edit` may add to the writer."""
    config, architecture = config_from(settings), settings["model_type"].replace("mistral", "llama")
    writer = start(path, config, architecture, settings.get("rope_theta", 10000.0), **options)
    renamed = renamer(config, architecture)
    for name, values in weights.items():
        values = np.asarray(values, np.float32)
        if not architecture.startswith("qwen") and ("q_proj" in name or "k_proj" in name):
            halves = values.reshape(-1, 2, config.head_size // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = GGMLQuantizationType[kind if values.ndim == 2 else "F32"]
        writer.add_tensor(renamed(name), gguf.quantize(values, stored), raw_dtype=stored)
    edit(writer)
    finish(writer)
    return path


def convert_smollm2(folder, path, kind):
    with sg.options(device="cpu"):
        weights = sg.load(folder / "model.safetensors", "stored")
    settings = json.loads((folder / "config.json").read_bytes())
    return write_gguf(path, settings, weights, kind, lambda writer: add_byte_level_tokenizer(writer, folder, "smollm"))
