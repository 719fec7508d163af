"""Talk with a language model from the Hugging Face hub, a folder or a .gguf file."""

from __future__ import annotations

import importlib
import io
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import shadergrad as sg
from shadergrad.cli.reporting import Progress, Report, one_line
from shadergrad.cli.session import named_device
from shadergrad.core.options import current_options

if TYPE_CHECKING:
    from shadergrad.llm import Model


def _within(kind: Callable[[str], float], least: float, most: float = 2**31 - 1) -> Callable[[str], float]:
    """So that a wrong number is refused before a model is downloaded."""

    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise ArgumentTypeError(f"must be from {least:,} to {most:,}")
        return value

    return number


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="such as HuggingFaceTB/SmolLM2-135M-Instruct")
    add("-p", "--prompt", metavar="TEXT", help="answer this one message; - reads it from standard input")
    add("--system", metavar="TEXT", help="the system message")
    add("-n", "--max-tokens", type=_within(int, 0), metavar="N", help="for each reply")
    add("--temperature", type=_within(float, 0, 100), default=0, metavar="T", help="default: 0, the likeliest token")
    add("--top-k", type=_within(int, 0), metavar="K")
    add("--top-p", type=_within(float, 0, 1), metavar="P")
    add("--seed", type=_within(int, 0, 2**64 - 1), metavar="N")
    add("--stop", action="append", default=[], metavar="TEXT", help="end a reply before this")
    add("--bits", type=int, choices=[4, 8], help="pack the weights while loading")
    add("--dtype", choices=["float32", "float16", "bfloat16"], help="of activations, the cache and unpacked weights")
    add("--context", type=_within(int, 1), metavar="N", help="the most tokens held (default: the model's length)")
    add("-d", "--device", help="such as webgpu, opengl:1 or cpu (default: fastest)")
    add("--strict", action="store_true", help="fail instead of falling back to the CPU")


class _Conversation:
    def __init__(self, model: Model, arguments: Namespace) -> None:
        self._model, self._arguments = model, arguments
        self._system = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
        self._settings = {name: vars(arguments)[name] for name in ("temperature", "top_k", "top_p", "seed", "stop")}
        self._is_compiled = False
        self.history: list[dict[str, str]] = []
        self.turns: list[dict[str, Any]] = []

    def note(self, text: str) -> None:
        if not self._arguments.quiet:
            print(text, file=sys.stderr, flush=True)

    def _prompt(self, message: dict[str, str]) -> tuple[Any, int]:
        """With its length, and as much of the history as leaves room for a reply."""
        model = self._model
        if model.chat_template is None:
            return message["content"], len(model.encode(message["content"]))
        room = min(self._arguments.max_tokens or model.context, model.context // 4)
        for forgotten in range(0, len(self.history) + 1, 2):
            messages = [*self._system, *self.history[forgotten:], message]
            if (length := len(model.encode(messages))) + room <= model.context:
                break
        if forgotten and length <= model.context:
            self.note(f"[the oldest {forgotten} messages are dropped, to fit the context of {model.context:,} tokens]")
            del self.history[:forgotten]
        return messages, length

    def _stream(self, prompt: Any, tokens: list[sg.llm.Token], times: list[float]) -> str | None:
        """Fills the lists as it goes, so that Ctrl-C loses nothing. Returns why the reply ended."""
        reply = self._model.generate(prompt, max_tokens=self._arguments.max_tokens, **self._settings)
        with Progress(self._arguments.quiet) as progress:
            progress.step("reading the prompt" if self._is_compiled else "compiling, and reading the prompt")
            if not self._is_compiled:  # here, so that it doesn't count in the rate. The prompt stays in the cache.
                length = len(self._model.encode(prompt))
                list(self._model.generate(prompt, max_tokens=min(2, self._model.context - length), **self._settings))
                self._is_compiled = True
            token = next(reply, None)
        while token is not None:
            tokens.append(token)
            times.append(time.perf_counter())
            if not self._arguments.json:
                print(token.text, end="", flush=True)
            token = next(reply, None)
        return reply.stop_reason

    def answer(self, text: str) -> dict[str, Any]:
        message, tokens, times = {"role": "user", "content": text}, list[sg.llm.Token](), list[float]()
        (prompt, length), start = self._prompt(message), time.perf_counter()
        try:
            reason = self._stream(prompt, tokens, times)
        except KeyboardInterrupt:
            reason = "interrupted"
        rate = (len(times) - 1) / (times[-1] - times[0]) if len(set(times)) > 1 else None
        turn = {
            "text": "".join(token.text for token in tokens),
            "ids": [token.id for token in tokens],
            "stop_reason": reason,
            "prompt_tokens": length,
            "tokens": len(tokens),
            "first_token_ms": (times[0] - start) * 1e3 if times else None,
            "tokens_per_second": rate,
        }
        self.history += [message, {"role": "assistant", "content": str(turn["text"])}]
        self.turns.append(turn)
        if not self._arguments.json:
            print(flush=True)
        speed = f", {rate:.1f} tokens a second" if rate else ""
        self.note(f"[{len(tokens)} tokens{speed}{', interrupted' * (reason == 'interrupted')}]")
        return turn


def _lines() -> Iterator[str]:
    is_typed = sys.stdin.isatty()
    if is_typed and sys.stdout.isatty():
        with suppress(ImportError):  # it gives `input` editing and a history. Windows has those without it.
            importlib.import_module("readline")
    with suppress(EOFError):
        while (line := input("> " * (is_typed and sys.stdout.isatty())).strip()) != "/exit":
            if line:
                yield line


def _converse(conversation: _Conversation) -> str | None:
    """Returns what went wrong, if a script's message got no reply."""
    unanswered = 0
    if sys.stdin.isatty():
        conversation.note("Ctrl-C ends a reply, /clear starts afresh, and /exit or Ctrl-D leaves.")
    for line in _lines():
        if line == "/clear":
            conversation.history.clear()
            continue
        try:
            conversation.answer(line)
        except (ValueError, MemoryError) as error:  # such as a message past the context, which needn't end the rest
            if not sys.stdin.isatty() and not conversation.turns:
                raise
            print(f"shadergrad: error: {one_line(error)}", file=sys.stderr)
            unanswered += 1
    return f"{unanswered} of the messages got no reply" if unanswered and not sys.stdin.isatty() else None


def _load(arguments: Namespace, progress: Progress) -> Model:
    def show(step: str, done: int, total: int) -> None:
        progress.step(step, f"{done / total:.0%}" if total else "")

    progress.step(f"opening {arguments.model}")
    settings = {name: vars(arguments)[name] for name in ("bits", "dtype", "context")}
    return sg.llm.load(arguments.model, **settings, progress=show)


def execute(arguments: Namespace) -> Report:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a model writes characters that a console may lack
    device = named_device(arguments.device or current_options().device or "fastest")
    with sg.options(device=device, strict=arguments.strict or current_options().strict):
        fallbacks, failure = sg.stats().fallbacks, None
        with Progress(arguments.quiet) as progress:
            model = _load(arguments, progress)
        conversation = _Conversation(model, arguments)
        conversation.note(f"[{model.nbytes / 2**20:,.0f} MiB of weights on {device}, {device.name}]")
        if model.chat_template is None:
            conversation.note("[this model has no chat template, so it continues each text by itself]")
        if arguments.prompt is None:
            failure = _converse(conversation)
            data = {"turns": conversation.turns}
        else:
            data = conversation.answer(sys.stdin.read() if arguments.prompt == "-" else arguments.prompt)
            if conversation.turns[0]["stop_reason"] == "interrupted":
                raise KeyboardInterrupt
        common = {"model": arguments.model, "device": str(device), "fallbacks": sg.stats().fallbacks - fallbacks}
    return Report(common | data, None, failure)
