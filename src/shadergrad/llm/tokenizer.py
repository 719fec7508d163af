"""Text to token ids and back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tokenizers

from shadergrad.llm.templates import ChatTemplate


class Tokenizer:
    def __init__(
        self, description: Mapping[str, Any], template: str | None, named_tokens: Mapping[str, str], adds_start: bool
    ) -> None:
        """`description` is the content of a tokenizer.json, and `named_tokens` has texts such as "bos_token"'s."""
        try:
            loaded: Any = tokenizers.Tokenizer.from_str(
                json.dumps({**description, "truncation": None, "padding": None})
            )
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded  # a step that 1.0 added
        except Exception as error:  # before 1.0 it has no narrower type
            raise ValueError(f"the tokenizer can't be read: {error}") from None
        self.template = ChatTemplate(template, named_tokens) if template else None
        self._special = {token["content"] for token in description.get("added_tokens") or () if token.get("special")}
        self._start = self.ids_of([named_tokens.get("bos_token")])
        self._adds_start = adds_start

    def ids_of(self, tokens: Iterable[str | None]) -> list[int]:
        """Of those tokens that the vocabulary has."""
        ids = (self._tokenizer.token_to_id(token) for token in tokens if token)
        return [id for id in ids if id is not None]

    def special_ids(self, texts: Iterable[str]) -> list[int]:
        return self.ids_of(self._special.intersection(texts))

    def _ids(self, text: str, add_special_tokens: bool) -> list[int]:
        text.encode()  # a lone surrogate gets Python's message, which says where it is
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
        return ids

    def encode(self, text: str) -> list[int]:
        """With the start token that the model expects, unless the text begins with it."""
        ids = self._ids(text, add_special_tokens=True)
        if self._adds_start and ids[:1] != self._start:
            return self._start + ids
        if len(ids) > 1 and ids[0] == ids[1] and not self.decode(ids[:1]):
            return self._ids(text, add_special_tokens=False)
        return ids

    def encode_chat(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        if self.template is None:
            raise ValueError("this model has no chat template, so it takes a text or ids, not messages")
        return self._ids(self.template.render(messages), add_special_tokens=False)  # the template writes those

    def decode(self, ids: Sequence[int]) -> str:
        known = [id for id in ids if self._tokenizer.id_to_token(id) is not None]  # embeddings may have spare rows
        text: str = self._tokenizer.decode(known, skip_special_tokens=True)
        return text
