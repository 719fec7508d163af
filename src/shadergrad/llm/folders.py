"""A model as Hugging Face lays it out: config.json, safetensors files and the tokenizer's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import safetensors

import shadergrad as sg
from shadergrad.llm.checkpoint import Checkpoint, StoredWeight
from shadergrad.llm.config import EMBEDDING, HEAD, Config, config_from
from shadergrad.llm.settings import flag, read_json, token_ids
from shadergrad.llm.tokenizer import Tokenizer

_INDEX = "model.safetensors.index.json"
OPTIONAL_FILES = [
    "generation_config.json", _INDEX,
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "chat_template.json",
]  # fmt: skip
# Naming bfloat16 also teaches it to NumPy, where safetensors looks it up.
_DTYPES = {"F32": sg.float32, "F16": sg.float16, "BF16": sg.bfloat16, "F64": sg.float32}


def read_config(folder: Path) -> Config:
    if not (folder / "config.json").exists():
        raise FileNotFoundError(f"load: there is no config.json in {folder}")
    return config_from(read_json(folder / "config.json"))


def shard_names(folder: Path) -> list[str]:
    if (folder / "model.safetensors").exists() or not (folder / _INDEX).exists():
        return ["model.safetensors"]
    places = read_json(folder / _INDEX).get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(x, str) and PurePath(x).name == x for x in places.values()):
        raise ValueError(f"the weight_map of {_INDEX} must name files beside it")
    return sorted(set(places.values()))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        other = next((file for pattern in ("*.bin", "*.pth") for file in path.parent.glob(pattern)), None)
        hint = f"; {other.name} is a pickle, which could run code" if other and path.stem == "model" else ""
        raise FileNotFoundError(f"load: {path.name} is missing from {path.parent}{hint}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except safetensors.SafetensorError as error:
        with path.open("rb") as raw:
            is_pointer = raw.read(64).startswith(b"version https://git-lfs")
        cause = "a Git LFS pointer; run `git lfs pull`" if is_pointer else f"cut short or damaged: {error}"
        raise ValueError(f"{path.name} is {cause}") from None


def _read(path: Path, name: str, dtype: Any) -> Any:
    with _opened(path) as file:  # for each weight, since what an open file has mapped stays in memory
        return file.get_tensor(name)


def _stored_weights(folder: Path) -> tuple[dict[str, StoredWeight], Any]:
    """With the type that the embedding is stored in."""
    weights, dtype = {}, sg.float32
    for path in (folder / name for name in shard_names(folder)):
        with _opened(path) as file:
            for name in file.keys():  # noqa: SIM118
                if name.endswith("rotary_emb.inv_freq"):  # older files keep what the config says anyway
                    continue
                entry = file.get_slice(name)
                if entry.get_dtype() not in _DTYPES:
                    raise ValueError(f"the weight format {entry.get_dtype()} of {name} is not supported")
                weights[name] = StoredWeight(tuple(entry.get_shape()), partial(_read, path, name))
                dtype = _DTYPES[entry.get_dtype()] if name in (EMBEDDING, HEAD) else dtype
    return weights, dtype


def _settle_head(config: Config, weights: dict[str, StoredWeight]) -> Config:
    """A tied table may be stored under either name, or both. As in transformers, two that differ aren't tied."""
    if not config.is_tied or HEAD not in weights:
        return config
    if EMBEDDING in weights and not np.array_equal(weights[HEAD].read(None), weights[EMBEDDING].read(None)):
        return replace(config, is_tied=False)
    weights[EMBEDDING] = weights.pop(HEAD)
    return config


def _template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text(encoding="utf-8-sig")
    template = settings.get("chat_template") or read_json(folder / "chat_template.json").get("chat_template")
    if isinstance(template, list):
        template = next(
            (x.get("template") for x in template if isinstance(x, dict) and x.get("name") == "default"), None
        )
    return template if isinstance(template, str) else None


def _tokenizer(folder: Path) -> tuple[Tokenizer | None, list[int]]:
    """With its end token."""
    if not (folder / "tokenizer.json").exists():
        return None, []
    settings = read_json(folder / "tokenizer_config.json")
    named = {}
    for name, token in (*read_json(folder / "special_tokens_map.json").items(), *settings.items()):
        text = token.get("content") if isinstance(token, dict) else token
        if name.endswith("_token") and isinstance(text, str):
            named[name] = text
    description = read_json(folder / "tokenizer.json")
    tokenizer = Tokenizer(description, _template(folder, settings), named, flag(settings, "add_bos_token"))
    return tokenizer, tokenizer.ids_of([named.get("eos_token")])


def open_folder(folder: Path) -> Checkpoint:
    config = read_config(folder)
    weights, dtype = _stored_weights(folder)
    tokenizer, end_ids = _tokenizer(folder)
    for name in ("config.json", "generation_config.json"):
        end_ids += token_ids(read_json(folder / name), "eos_token_id")
    return Checkpoint(_settle_head(config, weights), weights, dtype, tokenizer, frozenset(end_ids))
