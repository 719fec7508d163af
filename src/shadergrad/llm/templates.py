"""A model's chat template, in Jinja's sandbox and with the helpers that transformers gives it."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from jinja2 import ext, nodes, sandbox
from jinja2.parser import Parser
from jinja2.runtime import Context

MOST_SECONDS = 2.0
_LONGEST_REPETITION = 1 << 20
_DEADLINE = "<deadline>"  # a variable that no template can name


class _GenerationTag(ext.Extension):
    """`{% generation %}` marks the assistant's part for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _require_time(context: Context) -> None:
    if time.thread_time() > context[_DEADLINE]:
        _refuse(f"it runs for more than {MOST_SECONDS:g} s")


@jinja2.pass_context
def _in_time(context: Context, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _require_time(context)
        yield item


class _Sandbox(sandbox.ImmutableSandboxedEnvironment):
    """Jinja's keeps a template from Python's objects. This one also ends loops and recursion that run on."""

    intercepted_binops = frozenset({"*", "**"})

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, _GenerationTag])
        self.filters.update(tojson=_to_json, in_time=_in_time)
        self.globals.update(raise_exception=_refuse, strftime_now=time.strftime)

    def template(self, source: str) -> jinja2.Template:
        tree = self.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "in_time", [], [], None, None, lineno=loop.lineno)
        return self.from_string(tree.set_environment(self))  # type: ignore[arg-type]

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _require_time(context)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        first, second = (len(x) if isinstance(x, Sequence) else abs(x) for x in (left, right))
        if operator == "**" or first * second > _LONGEST_REPETITION:
            _refuse(f"it computes too large a value with {operator}")
        return left * right


class ChatTemplate:
    def __init__(self, source: str, named_tokens: Mapping[str, str]) -> None:
        self.source, self._named_tokens = source, named_tokens

    @cached_property
    def _compiled(self) -> jinja2.Template:
        """On first use, so that a model with a broken template still takes text."""
        return _Sandbox().template(self.source)

    def render(self, messages: Sequence[Mapping[str, Any]]) -> str:
        for index, message in enumerate(messages):
            has_role = isinstance(message, Mapping) and isinstance(message.get("role"), str)
            if not has_role or not (isinstance(message.get("content"), str) or "tool_calls" in message):
                raise TypeError(f"message {index} must be a dict with the strings 'role' and 'content'")
        variables = {"messages": messages, "add_generation_prompt": True, "tools": None, "documents": None}
        try:
            return self._compiled.render(
                {**self._named_tokens, **variables, _DEADLINE: time.thread_time() + MOST_SECONDS}
            )
        except Exception as error:  # a template can raise whatever its expressions do
            raise ValueError(f"the model's chat template failed: {error}") from None
