"""Small random models of each family, and transformers' logits for them."""

import json
from functools import cache

import numpy as np
from gguf.vocab import bytes_to_unicode
from safetensors.numpy import save_file

from shadergrad.llm.config import config_from

SMALL = {
    "model_type": "llama", "vocab_size": 96, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5, "bos_token_id": None, "eos_token_id": None, "pad_token_id": None,
}  # fmt: skip
LLAMA3_SCALING = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
FAMILIES = {
    "llama2": {"num_key_value_heads": 4, "rope_scaling": {"type": "linear", "factor": 2.0}},
    "llama3": {"rope_theta": 500.0, "rope_scaling": {"rope_type": "llama3", **LLAMA3_SCALING}},
    "biases": {"attention_bias": True, "mlp_bias": True, "hidden_size": 6, "num_attention_heads": 2, "head_dim": 4},
    "mistral": {"model_type": "mistral", "sliding_window": 3},
    "qwen2": {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1},
    "qwen3": {"model_type": "qwen3", "head_dim": 16, "sliding_window": 2, "rope_scaling": YARN},
    "smollm2": {"tie_word_embeddings": True, "rope_theta": 100000},
    "smollm3": {"model_type": "smollm3", "no_rope_layers": [1, 0]},
}


def random_weights(settings):
    rng, weights = np.random.default_rng(0), {}
    for name, shape in config_from(settings).weight_shapes():
        values = rng.standard_normal(shape, np.float32)
        weights[name] = 1 + values / 2 if "norm" in name else values * 1.5 / shape[-1] ** 0.5
    return weights


def write_json(path, content):
    path.write_text(json.dumps(content), encoding="utf-8")


def write_folder(folder, weights=None, **changes):
    folder.mkdir(exist_ok=True)
    write_json(folder / "config.json", SMALL | changes)
    save_file(random_weights(SMALL | changes) if weights is None else weights, folder / "model.safetensors")
    return folder


def transformers_model(settings, weights):
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(**json.loads(json.dumps(settings)))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    missing, unexpected = model.load_state_dict({name: torch.tensor(x) for name, x in weights.items()}, strict=False)
    assert missing == ["lm_head.weight"] * config.tie_word_embeddings and not unexpected
    return model.requires_grad_(False)


def logits_of(model, ids):
    import torch

    return model(torch.tensor([ids])).logits[0].numpy()


def greedy_tokens(model, prompt, count):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(logits_of(model, ids)[-1].argmax()))
    return ids[len(prompt) :]


@cache
def reference(family):
    settings = SMALL | FAMILIES[family]
    return transformers_model(settings, random_weights(settings))


def some_ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, SMALL["vocab_size"], count).tolist()


def ids_of(tokens):
    return [token.id for token in tokens]


START, END, USER, THINK = range(256, 260)
TEMPLATE = "{{ bos_token }}{% for m in messages %}<|user|>{{ m.content }}{% endfor %}{{ '>' if add_generation_prompt }}"


def write_tokenizer(folder, adds_start=False, **settings):
    """Each byte is the token of its number. After the special ones come "a" and "b" joined to a part of "€"."""
    letters = bytes_to_unicode()
    merges = [["a", letters[0xE2]], [letters[0xAC], "b"]]
    added = dict(zip(("<s>", "</s>", "<|user|>", "<think>"), (START, END, USER, THINK), strict=True))
    vocabulary = (
        {letters[byte]: byte for byte in range(256)} | added | {a + b: 260 + n for n, (a, b) in enumerate(merges)}
    )
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    with_start = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
        "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [START], "tokens": ["<s>"]}},
    }
    description = {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [{"id": id, "content": text, "special": id != THINK, **plain} for text, id in added.items()],
        "pre_tokenizer": as_bytes,
        "post_processor": with_start if adds_start else None,
        "decoder": as_bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    }
    write_json(folder / "tokenizer.json", description)
    named = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": TEMPLATE}
    write_json(folder / "tokenizer_config.json", named | settings)
    return folder


def write_scripted(folder, *script, **changes):
    """A model with that tokenizer which answers each token of the script with the next."""
    changes = {"vocab_size": 264, "hidden_size": 264, "num_hidden_layers": 1} | changes
    weights = {name: np.zeros_like(x) + ("norm" in name) for name, x in random_weights(SMALL | changes).items()}
    weights["model.embed_tokens.weight"] = np.eye(264, dtype=np.float32)
    weights["lm_head.weight"][script[1:], script[:-1]] = 1
    return write_tokenizer(write_folder(folder, weights, **changes))


def text_of(tokens):
    return "".join(token.text for token in tokens)
