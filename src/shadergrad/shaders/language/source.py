"""Cutting a shader's text into nested phrases, and finding a phrase's line for an error."""

import re
from itertools import islice
from typing import TypeAlias

MAX_CHARACTERS = 1 << 22
MAX_NESTING = 64  # of blocks, and of the parts of an expression

_LINE_COMMENT = re.compile(r"//.*")
_COMMENT_MARK = re.compile(r"//|/\*|\*/|\n")
_PHRASE = re.compile(r"\s*(for\b[^{]*|[^{};]*)([{};]|\Z)")

# Its text, its place among the source's phrases, and the block that it opens if it ends in a brace.
Piece: TypeAlias = tuple[str, int, "list[Piece] | None"]


class ShaderError(Exception):
    """What is wrong with a shader. The code that knows the phrase fills in `place`, and from that comes `line`."""

    def __init__(self, message: str, place: int | None = None) -> None:
        super().__init__(message)
        self.place = place
        self.line: int | None = None

    def locate(self, place: int) -> None:
        if self.place is None:
            self.place = place


def without_comments(source: str) -> str:
    """With the same lines. Block comments nest."""
    if len(source) > MAX_CHARACTERS:
        raise ShaderError(f"the shader has {len(source):,} characters, and the limit is {MAX_CHARACTERS:,}")
    if "/*" not in source:
        return _LINE_COMMENT.sub("", source)
    kept, start, depth, in_line_comment = [], 0, 0, False
    position = 0
    while mark := _COMMENT_MARK.search(source, position):
        was_code, position = not (depth or in_line_comment), mark.end()
        if mark[0] == "\n":
            in_line_comment = False
        elif mark[0] == "/*" and not in_line_comment:
            depth += 1
        elif mark[0] == "*/" and depth:
            depth -= 1
        elif mark[0] == "//" and not depth:
            in_line_comment = True
        else:
            position -= 1  # its second character may start a mark
            continue
        kept += [source[start : mark.start()] if was_code else "", "\n" if mark[0] == "\n" else " "]
        start = position
    if depth:
        raise ShaderError("a /* comment has no end")
    return "".join(kept) + ("" if in_line_comment else source[start:])


def pieces_of(code: str) -> list[Piece]:
    """The phrases of text without comments. A struct's members are one phrase."""
    block: list[Piece] = []
    outer: list[list[Piece]] = []
    for place, (text, end) in enumerate(_PHRASE.findall(code)):
        if end == ";":
            if text:
                block.append((text, place, None))
        elif end == "{":
            if len(outer) == MAX_NESTING:
                raise ShaderError(f"blocks are nested more than {MAX_NESTING} deep", place)
            outer.append(block)
            block = []
            outer[-1].append((text, place, block))
        else:
            if text and not (outer and outer[-1][-1][0].startswith("struct")):
                raise ShaderError("expected ';'", place)
            if text:
                block.append((text, place, None))
            if end and not outer:
                raise ShaderError("this '}' closes nothing", place)
            if end:
                block = outer.pop()
    if outer:
        raise ShaderError("this '{' is never closed", outer[-1][-1][1])
    return block


def line_of(code: str, place: int) -> int:
    phrase = next(islice(_PHRASE.finditer(code), place, None))
    return code.count("\n", 0, phrase.start(1)) + 1
