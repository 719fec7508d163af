"""Sparing cffi most of the C that it would parse for wgpu. Its private names appear only here.

To read a type name such as "WGPULimits *", cffi parses a declaration of each of the header's typedefs again, which
takes 15 ms. A first result needs about 45 names.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

_MARK_OF_HEADER = "wgpuCreateInstance("
# A quarter of the header: a pointer type for each function, for programs that look the functions up themselves.
_UNUSED_TYPEDEF = re.compile(r"^typedef [^;{\n]*\(\*WGPUProc\w+\)[^;]*;", re.MULTILINE)


def _parse_briefly(parse: Callable[[Any, str], Any], parser: Any, text: str) -> Any:
    """The typedefs only tell the parser which words are types, so those that a text lacks make no difference."""
    named = (f"typedef {word}" for word in re.findall(r"\w+", text))
    brief = type(parser)()
    brief._declarations = {name: parser._declarations[name] for name in named if name in parser._declarations}
    return parse(brief, text)


@contextlib.contextmanager
def parsing_briefly() -> Iterator[None]:
    """For the import of wgpu. Only the parser that reads wgpu's header is changed, and stays so."""
    from cffi import cparser

    parse: Any = getattr(cparser.Parser, "_parse", None)
    if parse is None or not hasattr(cparser.Parser(), "_declarations"):  # a cffi that works in some other way
        yield
        return

    def parse_header(parser: Any, text: str) -> Any:
        if _MARK_OF_HEADER in text:
            parser._parse = partial(_parse_briefly, parse, parser)
            text = _UNUSED_TYPEDEF.sub("", text)
        return parse(parser, text)

    try:
        cparser.Parser._parse = parse_header
        yield
    finally:
        cparser.Parser._parse = parse
