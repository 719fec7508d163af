"""The tokenizer that a GGUF file describes, rebuilt as the content of a tokenizer.json."""

import warnings
from collections.abc import Mapping
from typing import Any

from gguf import TokenType

from shadergrad.llm.settings import flag, token_ids
from shadergrad.llm.tokenizer import Tokenizer

_Json = dict[str, Any]
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS, _BLANKS = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _split(*patterns: str) -> list[_Json]:
    return [{"type": "Split", "pattern": {"Regex": "|".join(patterns)}, "behavior": "Isolated", "invert": False}]


_GPT2 = _split("'s|'t|'re|'ve|'m|'ll|'d", r" ?\p{L}+", r" ?\p{N}+", _SIGNS, r"\s+(?!\S)|\s+")
_LLAMA3 = _split(_CONTRACTION, _LEAD + r"\p{L}+", r"\p{N}{1,3}", _SIGNS + r"[\r\n]*", _BLANKS)
_QWEN2 = _split(_CONTRACTION, _LEAD + r"\p{L}+", r"\p{N}", _SIGNS + r"[\r\n]*", _BLANKS)
_TEKKEN = _split(f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*", r"\p{N}", _SIGNS + r"[\r\n/]*", _BLANKS)
# A file only names how it cuts text into words.
_WORD_RULES = {
    **dict.fromkeys(("llama-bpe", "llama3", "llama-v3", "smaug-bpe"), _LLAMA3),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), _QWEN2),
    "tekken": _TEKKEN,
    "smollm": _split(r"\p{N}") + _GPT2,
    "gpt-2": _GPT2,
    "default": _split(r"[\p{P}$+<=>^~|]+") + _GPT2 + _split(r"\p{N}+") + _split("[0-9]{3}"),
}
# Many files name just one of their end tokens, so llama.cpp also knows these by their text.
_END_TOKENS = ("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>", "<|end|>")


def _byte_level(fields: Mapping[str, Any], vocabulary: dict[str, int]) -> _Json:
    if "pre" not in fields:
        warnings.warn(
            "load: the file has no tokenizer.ggml.pre, so text may be cut into the wrong tokens", RuntimeWarning, 2
        )
    name = fields.get("pre", "default")
    if not isinstance(name, str) or name not in _WORD_RULES:
        raise ValueError(f"tokenizer.ggml.pre = {name!r:.40} is not supported; these are: {', '.join(_WORD_RULES)}")
    rule = _WORD_RULES[name]
    merges = [merge.split(" ") for merge in fields.get("merges", ())]
    return {
        "normalizer": {"type": "NFC"} if rule is _QWEN2 else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*rule, _BYTES]},
        "decoder": _BYTES,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "ignore_merges": rule in (_LLAMA3, _TEKKEN)},
    }


def _sentencepiece(fields: Mapping[str, Any], vocabulary: dict[str, int]) -> _Json:
    """It joins the two neighbours that make the piece with the best score. As merges, that is each piece's halves."""
    scores, types = fields.get("scores") or [0] * len(fields["tokens"]), fields["token_type"]
    pieces = [piece for piece, id in vocabulary.items() if types[id] == TokenType.NORMAL]
    merges = [
        [piece[:cut], piece[cut:]]
        for piece in sorted(pieces, key=lambda piece: -scores[vocabulary[piece]])
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    normalizers: list[_Json] = [{"type": "Replace", "pattern": {"String": " "}, "content": _SPACE}]
    decoders: list[_Json] = [{"type": "Replace", "pattern": {"String": _SPACE}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    if flag(fields, "add_space_prefix", True):
        normalizers.insert(0, {"type": "Prepend", "prepend": _SPACE})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    unknown = next((piece for piece, id in vocabulary.items() if types[id] == TokenType.UNKNOWN), None)
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "unk_token": unknown, "byte_fallback": True},
    }


def _added_tokens(vocabulary: dict[str, int], types: list[int]) -> list[_Json]:
    """Those that are found whole in a text."""
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return [
        {"id": id, "content": token, "special": types[id] != TokenType.USER_DEFINED, **plain}
        for token, id in vocabulary.items()
        if types[id] in (TokenType.CONTROL, TokenType.UNKNOWN, TokenType.USER_DEFINED, TokenType.UNUSED)
    ]


def tokenizer_from(metadata: Mapping[str, Any]) -> tuple[Tokenizer | None, list[int]]:
    """With the end tokens."""
    fields = {key.removeprefix("tokenizer.ggml."): x for key, x in metadata.items() if key.startswith("tokenizer.")}
    end_ids = [id for name in ("eos", "eot", "eom") for id in token_ids(fields, f"{name}_token_id")]
    if (kind := fields.get("model", "none")) in ("none", "no_vocab"):
        return None, end_ids
    if kind not in ("gpt2", "llama"):
        raise ValueError(f"tokenizer.ggml.model = {kind!r:.40} is not supported; gpt2 and llama are")
    try:
        tokens = fields["tokens"]
        types = fields.setdefault("token_type", [TokenType.NORMAL] * len(tokens))
        vocabulary = {token: id for id, token in enumerate(tokens)}
        description = (_byte_level if kind == "gpt2" else _sentencepiece)(fields, vocabulary)
        description |= {"version": "1.0", "added_tokens": _added_tokens(vocabulary, types)}
        named = {
            f"{short}_token": tokens[id]
            for short, name in (("bos", "bos"), ("eos", "eos"), ("unk", "unknown"), ("pad", "padding"))
            for id in token_ids(fields, f"{name}_token_id")
        }
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"the tokenizer's fields don't fit together: {error!r}") from None
    adds_start = flag(fields, "add_bos_token", kind == "llama" or fields.get("pre", "").startswith(("llama", "tekken")))
    tokenizer = Tokenizer(description, fields.get("tokenizer.chat_template"), named, adds_start)
    return tokenizer, end_ids + tokenizer.special_ids(_END_TOKENS)
