"""Parsing one phrase: a statement, a declaration, or what stands before a block. Names mean nothing yet."""

from __future__ import annotations

import re
from functools import lru_cache

from shadergrad.shaders.language.source import MAX_NESTING, ShaderError

CACHED_PHRASES = 8192
MAX_ITEMS = 16000  # arguments or cases; SPIR-V has limits just above these two
MAX_FIELDS = 255  # parameters or members

_TOKEN = re.compile(
    r"[^\W\d]\w*|0[xX][\da-fA-F.]*[pP][-+]?\w+|0[xX][\w.]*|\.?\d[\d.]*(?:[eE][-+]?\d+)?\w*"
    r"|<<=?|>>=?|&&|\|\||\+\+|--|->|[-+*/%&|^<>=!]=|\S"
)
_FOR = re.compile(r"for\s*\(\s*([^;]*);\s*([^;]*);\s*([^;]*)\)\s*")
_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators.split()}
_ASSIGNMENTS = {f"{operator}=" for operator in ("", "<<", ">>", *"+-*/%&|^")}
# After any other name, "<" compares.
_TEMPLATES = {
    *("array", "atomic", "bitcast", "ptr", "texture_2d", "vec2", "vec3", "vec4"),
    *(f"mat{columns}x{rows}" for columns in "234" for rows in "234"),
    *("left_matrix", "right_matrix", "sum_matrix", "matrixLoad", "matrixLoadColumns"),
}
_END = "the end of the statement"


class Syntax:
    """An expression or a type. Its kind is name, literal, call, index, member, unary or binary."""

    __slots__ = ("kind", "parts", "template", "text")

    def __init__(self, kind: str, text: str, parts: tuple[Syntax, ...] = (), template: tuple[Syntax, ...] = ()) -> None:
        self.kind = kind
        self.text = text  # the name, the digits or the operator
        self.parts = parts
        self.template = template


class Phrase:
    """Its kind is its keyword, or else assign, call, block or members. Each kind fills in the fields that it has."""

    kind = "block"
    name = ""  # what it declares, or an assignment's operator
    names: tuple[str, ...] = ()  # those it refers to
    type: Syntax | None = None
    parts: tuple[Syntax, ...] = ()  # its expressions; a `default` selector is the name "default"
    space: tuple[str, ...] = ()  # what is in var<...>
    fields: tuple[Phrase, ...] = ()  # parameters, members, or the three clauses of a `for`
    attributes: tuple[tuple[str, str], ...] = ()  # each with its first argument


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [_END, _END, *reversed(_TOKEN.findall(text))]  # the next one is last
        self.names: dict[str, None] = {}
        self.depth = 0

    def takes(self, token: str) -> bool:
        if self.tokens[-1] != token:
            return False
        self.tokens.pop()
        return True

    def expect(self, token: str) -> None:
        if not self.takes(token):
            raise self.unexpected(token if token == _END else repr(token))

    def unexpected(self, wanted: str) -> ShaderError:
        found = self.tokens[-1]
        return ShaderError(f"expected {wanted}, and found {found if found == _END else repr(found)}")

    def identifier(self) -> str:
        if not self.tokens[-1].isidentifier():
            raise self.unexpected("a name")
        return self.tokens.pop()

    def expression(self, lowest: int = 1, in_template: bool = False) -> Syntax:
        tokens = self.tokens
        left = self.operand()
        while (level := PRECEDENCE.get(tokens[-1], 0)) >= lowest and not (in_template and tokens[-1][0] == ">"):
            left = Syntax("binary", tokens.pop(), (left, self.expression(level + 1, in_template)))
        return left

    def deepen(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ShaderError(f"an expression is nested more than {MAX_NESTING} deep")

    def operand(self) -> Syntax:
        tokens, depth = self.tokens, self.depth
        self.deepen()
        token = tokens.pop()
        if token.isidentifier():
            self.names[token] = None
            template = self.template() if token in _TEMPLATES and self.takes("<") else ()
            if tokens[-1] == "(":
                result = Syntax("call", token, self.arguments(), template)
            else:
                result = Syntax("name", token, (), template)
        elif token == "(":
            result = self.expression()
            self.expect(")")
        elif token in ("-", "!", "~", "&", "*"):
            result = Syntax("unary", token, (self.operand(),))
        elif token.lstrip(".")[:1].isdigit():
            result = Syntax("literal", token)
        else:
            tokens.append(token)
            raise self.unexpected("an expression")
        while tokens[-1] in (".", "["):
            self.deepen()
            if tokens.pop() == ".":
                result = Syntax("member", self.identifier(), (result,))
            else:
                result = Syntax("index", "", (result, self.expression()))
                self.expect("]")
        self.depth = depth
        return result

    def arguments(self) -> tuple[Syntax, ...]:
        self.expect("(")
        arguments = []
        while self.tokens[-1] != ")":
            arguments.append(self.expression())
            if not self.takes(","):
                break
        self.expect(")")
        if len(arguments) > MAX_ITEMS:
            raise ShaderError(f"a call may have {MAX_ITEMS:,} arguments at most")
        return tuple(arguments)

    def template(self) -> tuple[Syntax, ...]:
        arguments = []
        while self.tokens[-1][0] != ">":
            arguments.append(self.expression(in_template=True))
            if not self.takes(","):
                break
        if self.tokens[-1][0] == ">" and len(self.tokens[-1]) > 1:  # the first of ">>" or ">=" closes the list
            self.tokens[-1] = self.tokens[-1][1:]
        else:
            self.expect(">")
        return tuple(arguments)

    def start(self) -> Phrase:
        phrase = Phrase()
        while self.takes("@"):
            name, names = self.identifier(), dict(self.names)
            arguments = self.arguments() if self.tokens[-1] == "(" else ()
            phrase.attributes += ((name, arguments[0].text if arguments else ""),)
            self.names = names
        return phrase

    def fields(self, end: str) -> tuple[Phrase, ...]:
        fields = []
        while self.tokens[-1] != end:
            field = self.start()
            field.name = self.identifier()
            self.expect(":")
            field.type = self.operand()
            fields.append(field)
            if not self.takes(","):
                break
        if len(fields) > MAX_FIELDS:
            raise ShaderError(f"there may be {MAX_FIELDS} parameters or members at most")
        return tuple(fields)

    def declaration(self, phrase: Phrase) -> None:
        if phrase.kind == "var" and self.takes("<"):
            names = dict(self.names)
            phrase.space, self.names = tuple(word.text for word in self.template()), names
        phrase.name = self.identifier()
        if self.takes(":"):
            phrase.type = self.operand()
        if phrase.kind != "var" or phrase.type is None or self.tokens[-1] == "=":
            self.expect("=")
            phrase.parts = (self.expression(),)

    def function(self, phrase: Phrase) -> None:
        phrase.name = self.identifier()
        self.expect("(")
        phrase.fields = self.fields(")")
        self.expect(")")
        if self.takes("->"):
            phrase.type = self.operand()

    def selectors(self, phrase: Phrase) -> None:
        while self.tokens[-1] not in (":", _END) or not phrase.parts:
            phrase.parts += (self.expression(),)
            if not self.takes(","):
                break
        self.takes(":")

    def assignment_or_call(self, phrase: Phrase) -> None:
        target = self.operand()
        if self.tokens[-1] in _ASSIGNMENTS:
            phrase.kind, phrase.name = "assign", self.tokens.pop()[:-1]
            phrase.parts = (target, self.expression())
        elif self.tokens[-1] in ("++", "--"):
            phrase.kind, phrase.name, phrase.parts = "assign", self.tokens.pop()[0], (target, Syntax("literal", "1"))
        elif target.kind == "call":
            phrase.kind, phrase.parts = "call", (target,)
        else:
            raise self.unexpected("'='")

    def statement(self, phrase: Phrase) -> None:
        kind = phrase.kind = self.tokens.pop()
        if kind in ("else", "break") and self.takes("if"):
            kind = phrase.kind = f"{kind} if"
        if kind in ("let", "var", "const", "override"):
            self.declaration(phrase)
        elif kind == "fn":
            self.function(phrase)
        elif kind in ("if", "else if", "break if", "while", "switch", "const_assert"):
            phrase.parts = (self.expression(),)
        elif kind == "return":
            phrase.parts = () if self.tokens[-1] == _END else (self.expression(),)
        elif kind in ("case", "default"):
            if kind == "default":
                self.tokens.append(kind)
            phrase.kind = "case"
            self.selectors(phrase)
        elif kind in ("struct", "alias"):
            phrase.name = self.identifier()
            if kind == "alias":
                self.expect("=")
                phrase.type = self.operand()
        elif kind not in ("else", "break", "continue", "loop", "continuing"):
            self.tokens.append(kind)
            self.assignment_or_call(phrase)

    def finish(self, phrase: Phrase) -> Phrase:
        self.expect(_END)
        phrase.names = tuple(self.names)
        return phrase


@lru_cache(CACHED_PHRASES)
def parse(text: str) -> Phrase:
    if clauses := _FOR.fullmatch(text):
        phrase = Phrase()
        first, condition, update = clauses.groups()
        phrase.kind, phrase.fields = "for", (parse(first), parse(f"while {condition or 'true'}"), parse(update))
        return phrase
    parser = _Parser(text)
    phrase = parser.start()
    if parser.tokens[-1] != _END:
        parser.statement(phrase)
    return parser.finish(phrase)


@lru_cache(256)
def parse_members(name: str, text: str) -> Phrase:
    parser, phrase = _Parser(text), Phrase()
    phrase.kind, phrase.name, phrase.fields = "members", name, parser.fields(_END)
    return parser.finish(phrase)
