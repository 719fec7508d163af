"""A loaded model, and a reply from it."""

import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import shadergrad as sg
from shadergrad.llm.decoding import Decoder
from shadergrad.llm.sampling import require_count, sampler_for
from shadergrad.llm.streaming import Token, until_stop, with_texts
from shadergrad.llm.tokenizer import Tokenizer

Prompt = str | Sequence[int] | Sequence[Mapping[str, Any]]


class Reply:
    """An iterator over the tokens that `Model.generate` computes."""

    def __init__(self, tokens: Generator[Token, None, str], context: int) -> None:
        self._tokens, self._context = tokens, context
        self._stop_reason: str | None = None

    @property
    def stop_reason(self) -> str | None:
        """Why it ended: "end", "stop", "max_tokens" or "context". `None` until then."""
        return self._stop_reason

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Token:
        try:
            return next(self._tokens)
        except StopIteration as end:
            self._stop_reason = self._stop_reason or end.value
            if end.value == "context":
                message = f"generate: the reply stops because the context of {self._context:,} tokens is full"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            raise StopIteration from None

    def close(self) -> None:
        """End it early. Dropping it does the same."""
        self._tokens.close()


def _is_chat(prompt: Any) -> bool:
    return isinstance(prompt, list | tuple) and any(issubclass(kind, Mapping) for kind in set(map(type, prompt)))


class Model:
    """A language model on one device, with its tokenizer and its cache. `load` makes it."""

    def __init__(self, decoder: Decoder, tokenizer: Tokenizer | None, end_ids: frozenset[int]) -> None:
        self._decoder, self._tokenizer, self._end_ids = decoder, tokenizer, end_ids

    @property
    def device(self) -> sg.Device:
        return self._decoder.device

    @property
    def dtype(self) -> Any:
        return self._decoder.network.dtype

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its reply come to."""
        return self._decoder.context

    @property
    def nbytes(self) -> int:
        """The bytes of the weights, and of the cache as far as it has grown."""
        return sum(item.nbytes for item in (*self._decoder.network.weights.values(), *self._decoder.caches))

    @property
    def chat_template(self) -> str | None:
        """The Jinja text that turns messages into a prompt. A model without one takes no messages."""
        return self._tokenizer.template.source if self._tokenizer and self._tokenizer.template else None

    def __repr__(self) -> str:
        config = self._decoder.network.config
        return f"<Model of {config.layers} layers, {config.width} wide, in {self.dtype} on {self.device}>"

    def encode(self, prompt: Prompt) -> list[int]:
        """The token ids of a text, or of chat messages up to where the reply begins."""
        if not (isinstance(prompt, str) or _is_chat(prompt)):
            return self._checked_ids(prompt)
        if self._tokenizer is None:
            raise ValueError("this model came without a tokenizer (tokenizer.json, or a GGUF's own), so it takes ids")
        encode: Any = self._tokenizer.encode if isinstance(prompt, str) else self._tokenizer.encode_chat
        return self._checked_ids(encode(prompt))

    def decode(self, ids: Sequence[int]) -> str:
        """The text of token ids, without special tokens."""
        return self._text(self._checked_ids(ids))

    def logits(self, ids: Sequence[int]) -> sg.Tensor:
        """For n tokens from an empty context, the `float32` scores (n, vocabulary) of the token after each."""
        return self._decoder.logits(self._fitting("logits", self.encode(ids)))

    def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: str | Iterable[str | int] = (),
    ) -> Reply:
        """The tokens that follow ids, a text or chat messages. Temperature 0 takes the likeliest each time.

        It ends before an end token or any string or id in `stop`, after `max_tokens`, or with a warning when the
        context is full.
        """
        ids = self._fitting("generate", self.encode(prompt))
        room = self.context - len(ids)
        wanted = room + 1 if max_tokens is None else require_count("generate: max_tokens", max_tokens)
        stop_texts, stop_ids = self._stops(stop)
        sampler = sampler_for(self._decoder.network.config.vocabulary, temperature, top_k, top_p, seed, self.device)
        reason = "context" if wanted > room else "max_tokens"

        def reply_ids() -> Iterator[int]:
            nonlocal reason
            for id in self._decoder.continuation(ids, min(wanted, room), sampler):
                if id in self._end_ids or id in stop_ids:
                    reason = "end" if id in self._end_ids else "stop"
                    return
                yield id

        def tokens() -> Generator[Token, None, str]:
            texts = with_texts(reply_ids(), self._text, () if _is_chat(prompt) else ids[-8:])
            return "stop" if (yield from until_stop(texts, stop_texts)) else reason

        return Reply(tokens(), self.context)

    def _text(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids) if self._tokenizer else ""

    def _checked_ids(self, ids: Any) -> list[int]:
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
            raise TypeError(f"expected a list of token ids, a text or a list of messages, not a {type(ids).__name__}")
        checked = [id if type(id) is int else require_count("a token id", id) for id in ids]
        vocabulary = self._decoder.network.config.vocabulary
        if outside := [id for id in checked if not 0 <= id < vocabulary]:
            raise ValueError(f"the token id {outside[0]} is outside the vocabulary of {vocabulary:,}")
        return checked

    def _fitting(self, operation: str, ids: list[int]) -> list[int]:
        if not ids:
            raise ValueError(f"{operation}: the prompt is empty")
        if len(ids) > self.context:
            raise ValueError(f"{operation}: the prompt has {len(ids):,} tokens, and the context is {self.context:,}")
        return ids

    def _stops(self, stop: Any) -> tuple[list[str], list[int]]:
        stops = (
            [] if stop is None else list(stop) if isinstance(stop, Iterable) and not isinstance(stop, str) else [stop]
        )
        texts = [item for item in stops if isinstance(item, str)]
        ids = [require_count("generate: a stop that is no string", item) for item in stops if not isinstance(item, str)]
        if "" in texts:
            raise ValueError("generate: a stop string is empty")
        if not texts:
            return texts, ids
        if self._tokenizer is None:
            raise ValueError("generate: a model without a tokenizer has no text to stop at; give ids")
        # A special token has no text in a reply, so it is looked for by its id.
        return texts, ids + self._tokenizer.special_ids(texts)
