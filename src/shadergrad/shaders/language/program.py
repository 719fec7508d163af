"""Typing a whole shader. Only what its roots reach is typed, and ends up in the tree."""

from collections.abc import Collection, Iterable, Mapping

from shadergrad.shaders.language import helpers
from shadergrad.shaders.language.constants import constant
from shadergrad.shaders.language.expressions import Note, Symbol
from shadergrad.shaders.language.functions import FunctionChecker, Scope
from shadergrad.shaders.language.phrases import Typed, named, typed
from shadergrad.shaders.language.source import Piece, ShaderError, line_of, pieces_of, without_comments
from shadergrad.shaders.language.syntax import Phrase, parse, parse_members
from shadergrad.shaders.language.tree import Function, Global, Node, Program, Signature
from shadergrad.shaders.language.types import I32, Type, holding

_BOUND = ("uniform", "read", "read_write")
_WITH_BLOCK = ("fn", "struct")
_WITHOUT_BLOCK = ("var", "const", "override", "alias", "const_assert")


class _Module:
    def __init__(self, offered: Collection[str]) -> None:
        self.declarations: list[Type | Global | Function] = []
        self.notes: set[Note] = set()
        self.texts: dict[str, tuple[Phrase, Piece]] = {}
        self._offered = offered
        self._symbols: dict[str, Symbol] = {}
        self._started: set[str] = set()

    def read(self, pieces: list[Piece]) -> list[str]:
        """Learn where each name is declared. Gives names for the assertions, which nothing refers to."""
        assertions, has_functions = [], False
        for piece in pieces:
            text, place, inner = piece
            try:
                phrase = parse(text)
                if phrase.kind not in (_WITHOUT_BLOCK if inner is None else _WITH_BLOCK):
                    raise ShaderError("expected fn, struct, const, var or alias")
                if phrase.name in self.texts:
                    raise ShaderError(f"{phrase.name!r} is declared twice")
                if has_functions and phrase.kind == "var" and phrase.space[:1] not in (("private",), ("workgroup",)):
                    raise ShaderError("a variable outside functions must be var<private> or var<workgroup>")
            except ShaderError as error:
                error.locate(place)
                raise
            has_functions |= phrase.kind == "fn"  # bindings come before any, so a user's text can't add one
            if not phrase.name:
                assertions.append(f"assertion {place}")
            self.texts[phrase.name or assertions[-1]] = (phrase, piece)
        return assertions

    def look_up(self, name: str) -> Symbol:
        if name in self._symbols or name not in self.texts:
            return self._symbols.get(name)
        if name in self._started:
            raise ShaderError(f"{name!r} refers to itself, and shaders have no recursion")
        self._started.add(name)
        phrase, (_, place, inner) = self.texts[name]
        try:
            symbol = self._symbols[name] = self._declare(phrase, inner or [])
        except ShaderError as error:
            error.locate(place)
            raise
        return symbol

    def _typed(self, phrase: Phrase) -> Typed:
        outcome = typed(phrase, None, *map(self.look_up, phrase.names))
        for note in outcome.notes:
            self._note(note)
        return outcome

    def _declare(self, phrase: Phrase, pieces: list[Piece]) -> Symbol:
        if phrase.kind == "fn":
            return self._function(phrase, pieces)
        if phrase.kind == "struct":
            phrase = parse_members(phrase.name, ";".join(text for text, _, _ in pieces))
        outcome = self._typed(phrase)
        if phrase.kind == "members" and isinstance(outcome.symbol, Type):
            self.declarations.append(outcome.symbol)
        elif phrase.kind == "var" and isinstance(outcome.symbol, Node):
            binding = int(dict(phrase.attributes)["binding"]) if outcome.symbol.space in _BOUND else None
            self.declarations.append(Global(outcome.symbol, outcome.nodes[0] if outcome.nodes else None, binding))
        return outcome.symbol

    def _function(self, phrase: Phrase, pieces: list[Piece]) -> Signature:
        head = self._typed(phrase)
        assert isinstance(head.symbol, Type)
        checker = FunctionChecker(Scope(self.look_up), self.texts, self._note, head.symbol)
        parameters, body = checker.check(head.nodes, pieces)
        given = tuple([holding("pointer", x.type) if x.space else x.type for x in parameters])
        signature = Signature(phrase.name, given, head.symbol, checker.has_effects)
        builtins = tuple([dict(field.attributes)["builtin"] for field in phrase.fields if _is_builtin(field)])
        self.declarations.append(Function(signature, parameters, builtins, body))
        return signature

    def _note(self, note: Note) -> None:
        if note in self.notes:
            return
        self.notes.add(note)
        if isinstance(note, Signature):
            self.declarations.append(self._helper(note))
        elif isinstance(note, Type):
            self.declarations.append(note)
        elif note not in self._offered:
            raise ShaderError(f"{note} can't be used in this kind of shader, or on this device")

    def _helper(self, signature: Signature) -> Function:
        names: dict[str, Symbol] = {"LANES": constant(signature.parameters[0].count, I32)}
        names |= helpers.type_names(signature)
        checker = FunctionChecker(Scope(names.get), (), self._note, signature.result)
        parameters = map(named, "abcd", signature.parameters)
        try:
            checked, body = checker.check(parameters, pieces_of(helpers.DEFINITIONS[signature.definition]))
        except ShaderError:  # its place would be one in the definition
            raise ShaderError(f"{signature.definition} doesn't take {signature.parameters[0]}") from None
        return Function(signature, checked, (), body)


def _is_builtin(field: Phrase) -> bool:
    return bool(field.attributes) and "builtin" in dict(field.attributes)


def check(
    source: str, roots: Iterable[str], offered: Collection[str], replacements: Mapping[str, str] | None = None
) -> Program:
    """The tree of all that `roots` reach, of which unknown ones are skipped. Raises `ShaderError`, with the line.

    `offered` are the `needs` that the target meets. `replacements` gives other bodies for some functions.
    """
    module, code = _Module(offered), without_comments(source)
    try:
        assertions = module.read(pieces_of(code))
        for name, body in (replacements or {}).items():
            if name in module.texts:
                head, (text, place, _) = module.texts[name]
                module.texts[name] = (head, (text, place, pieces_of(body)))
        for name in (*assertions, *roots):
            module.look_up(name)
    except ShaderError as error:
        error.line = None if error.place is None else line_of(code, error.place)
        raise
    except RecursionError:
        raise ShaderError("calls, blocks and expressions are nested too deeply between them") from None
    return Program(module.declarations, frozenset(note for note in module.notes if isinstance(note, str)))
