"""A small preprocessor: `${expression}`, and lines with `#if`, `#elif`, `#else`, `#for`, `#end` or `#include`.

Expressions are Python over the kernel's parameters. Templates come from the package or from the programmer,
never from a model file.
"""

import itertools
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

_DIRECTIVE = re.compile(r"\s*#(if|elif|else|for|end|include)\b\s*(.*)")
_SUBSTITUTION = re.compile(r"\$\{(.*?)\}")


@cache
def read(path: Path) -> str:
    """A template file, with the files that it includes by relative path."""
    lines = path.read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines):
        if (match := _DIRECTIVE.match(line)) and match[1] == "include":
            lines[number] = read(path.parent / match[2])
    return "\n".join(lines)


def _emitting(lines: Iterable[str]) -> str:
    """One statement for all of them, which compiles much sooner than one for each."""
    parts = _SUBSTITUTION.split("\n".join(lines))
    text = "%s".join(part.replace("%", "%%") for part in parts[::2])
    return f"_emit({text!r} % ({''.join(f'({part}),' for part in parts[1::2])}))"


@lru_cache(256)
def _as_python(template: str) -> CodeType:
    code, depth = [], 0
    for match, lines in itertools.groupby(template.splitlines(), _DIRECTIVE.match):
        if match:
            keyword, rest = match.groups()
            depth -= keyword in ("elif", "else", "end")
            if keyword != "end":
                code += [f"{' ' * depth}{keyword} {rest}:", f"{' ' * depth} pass"]
                depth += 1
        else:
            code.append(" " * depth + _emitting(lines))
    return compile("\n".join(code), "<shader template>", "exec")


def expand(template: str, parameters: Mapping[str, Any]) -> str:
    lines: list[str] = []
    exec(_as_python(template), {**parameters, "_emit": lines.append})
    return "\n".join(lines) + "\n"
