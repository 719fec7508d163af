"""Typing a function's body: its scopes, and the statements that hold blocks."""

from collections.abc import Callable, Container, Iterable

from shadergrad.shaders.language import needs, types
from shadergrad.shaders.language.constants import coerced, common_scalar
from shadergrad.shaders.language.expressions import Note, Symbol
from shadergrad.shaders.language.phrases import Typed, named, typed
from shadergrad.shaders.language.source import Piece, ShaderError
from shadergrad.shaders.language.syntax import MAX_ITEMS, Phrase, parse
from shadergrad.shaders.language.tree import Block, Body, If, Leave, Loop, Node, Switch
from shadergrad.shaders.language.types import I32, U32, VOID, Type

MAX_BRANCHES = 512  # open at once. Each `else if` nests in SPIR-V, whose limit is 1,023.


class Scope(dict[str, Symbol]):
    """The names in sight. One that isn't local is looked up in the module at its first use."""

    def __init__(self, look_up: Callable[[str], Symbol]) -> None:
        self._look_up = look_up

    def __missing__(self, name: str) -> Symbol:
        symbol = self[name] = self._look_up(name)
        return symbol


class _Breakable:
    """A loop or a switch that is being checked."""

    def __init__(self, kind: str, level: int) -> None:
        self.kind = kind  # loop, switch or continuing
        self.level = level  # of its body among the open blocks
        self.is_left = False  # by a break
        self.declared_before_continue: int | None = None


class FunctionChecker:
    def __init__(self, scope: Scope, module_names: Container[str], note: Callable[[Note], None], result: Type) -> None:
        self.has_effects = False
        self._scope, self._module_names, self._note, self._result = scope, module_names, note, result
        self._blocks: list[dict[str, Symbol]] = []  # for each open block, what its declarations hide
        self._enclosing: list[_Breakable] = []
        self._branches = 0
        self._goes_on = True  # the point being checked can be reached

    def check(self, parameters: Iterable[Node], pieces: list[Piece]) -> tuple[tuple[Node, ...], Body]:
        self._blocks.append({})
        renamed = []
        for parameter in parameters:
            symbol = named(self._tree_name(parameter.detail), parameter.type, parameter.space)
            renamed.append(symbol)
            if symbol.space:
                symbol = Node("address", types.holding("pointer", symbol.type), (symbol,))
            self._declare(parameter.detail, symbol)
        body = self._statements(pieces)
        if self._goes_on and self._result is not VOID:
            raise ShaderError(f"this function can end without returning {self._result}")
        return tuple(renamed), body

    def _tree_name(self, name: str) -> str:
        if self._scope.get(name) is None and name not in self._module_names:
            return name
        if name in self._blocks[-1]:
            raise ShaderError(f"{name!r} is declared twice")
        return name + "'" * (1 + sum(name in block for block in self._blocks))

    def _declare(self, name: str, symbol: Symbol) -> None:
        self._blocks[-1][name] = self._scope.get(name)
        self._scope[name] = symbol

    def _close_block(self) -> None:
        for name, hidden in self._blocks.pop().items():
            if hidden is None:
                del self._scope[name]
            else:
                self._scope[name] = hidden

    def _typed(self, phrase: Phrase, context: str | Type = "") -> Typed:
        outcome = typed(phrase, context, *map(self._scope.__getitem__, phrase.names))
        for note in outcome.notes:
            if note is needs.EFFECTS:
                self.has_effects = True
            else:
                self._note(note)
        return outcome

    def _block(self, pieces: list[Piece]) -> Body:
        self._blocks.append({})
        body = self._statements(pieces)
        self._close_block()
        return body

    def _statements(self, pieces: list[Piece]) -> Body:
        body: Body = []
        position = 0
        while position < len(pieces):
            text, place, inner = pieces[position]
            position += 1
            is_reached = self._goes_on
            kept = body if is_reached else []
            try:
                phrase = parse(text)
                if inner is None:
                    self._simple(phrase, kept)
                elif phrase.kind == "if":
                    position = self._if(pieces, position - 1, kept)
                else:
                    kept.append(self._compound(phrase, inner))
            except ShaderError as error:
                error.locate(place)
                raise
            if not is_reached:
                self._goes_on = False
        return body

    def _simple(self, phrase: Phrase, body: Body) -> None:
        kind = phrase.kind
        if kind in ("assign", "call", "const_assert"):
            statements = self._typed(phrase).statements
            body += [Block(list(statements))] if len(statements) > 1 else statements
        elif kind in ("let", "var", "const"):
            outcome = self._typed(phrase, self._tree_name(phrase.name))
            self._declare(phrase.name, outcome.symbol)
            body += outcome.statements
        elif kind in ("return", "break", "continue"):
            self._leave(kind)
            body += self._typed(phrase, self._result).statements if kind == "return" else [Leave(kind)]
            self._goes_on = False
        elif kind != "block":
            raise ShaderError(f"this {kind} is out of place, or lacks its braces")

    def _leave(self, keyword: str) -> None:
        for enclosing in reversed(self._enclosing):
            if enclosing.kind == "continuing":
                raise ShaderError(f"{keyword} can't leave a continuing block")
            if keyword == "break":
                enclosing.is_left |= self._goes_on
                return
            if keyword == "continue" and enclosing.kind == "loop":
                if enclosing.declared_before_continue is None:
                    enclosing.declared_before_continue = len(self._blocks[enclosing.level])
                return
        if keyword != "return":
            raise ShaderError(f"{keyword} is outside a loop")

    def _if(self, pieces: list[Piece], first: int, body: Body) -> int:
        """The chain that starts at `first`. Gives the position after it."""
        branches: list[tuple[Node, Body]] = []
        otherwise, position = None, first
        is_reached, goes_on = self._goes_on, False
        while otherwise is None and position < len(pieces):
            text, place, inner = pieces[position]
            try:
                phrase = parse(text)
                if inner is None or (position > first and phrase.kind not in ("else", "else if")):
                    break
                if self._branches > MAX_BRANCHES:
                    raise ShaderError(f"more than {MAX_BRANCHES} branches are chained: use switch")
                self._goes_on = is_reached
                if phrase.kind == "else":
                    otherwise = self._block(inner)
                else:
                    self._branches += 1
                    branches.append((self._typed(phrase).nodes[0], self._block(inner)))
            except ShaderError as error:
                error.locate(place)
                raise
            goes_on |= self._goes_on
            position += 1
        self._branches -= len(branches)
        self._goes_on = goes_on or otherwise is None
        body.append(If(branches, otherwise or []))
        return position

    def _compound(self, phrase: Phrase, pieces: list[Piece]) -> Block | Loop | Switch:
        if phrase.kind == "block":
            return Block(self._block(pieces))
        if phrase.kind == "for":
            return self._for(phrase, pieces)
        if phrase.kind == "while":
            return self._loop(phrase, pieces, [])
        if phrase.kind == "loop":
            if pieces and pieces[-1][0].rstrip() == "continuing":
                return self._loop(None, pieces[:-1], pieces[-1][2] or [])
            return self._loop(None, pieces, [])
        if phrase.kind == "switch":
            return self._switch(self._typed(phrase).nodes[0], pieces)
        raise ShaderError(f"this {phrase.kind} is out of place, or lacks its ';'")

    def _for(self, head: Phrase, pieces: list[Piece]) -> Block:
        first, condition, update = head.fields
        if first.kind in ("return", "break", "continue") or update.kind not in ("assign", "call", "block"):
            raise ShaderError("expected for (declaration; condition; assignment)")
        self._blocks.append({})
        body: Body = []
        self._simple(first, body)
        body.append(loop := self._loop(condition, pieces, []))
        self._simple(update, loop.continuing)
        self._close_block()
        return Block(body)

    def _loop(self, head: Phrase | None, pieces: list[Piece], last_pieces: list[Piece]) -> Loop:
        condition = self._typed(head).nodes[0] if head else None
        self._enclosing.append(loop := _Breakable("loop", len(self._blocks)))
        self._blocks.append({})
        body = self._statements(pieces)
        if loop.declared_before_continue is not None:  # `continuing` can't see what a continue may have skipped
            self._scope.update(dict.fromkeys(list(self._blocks[-1])[loop.declared_before_continue :]))
        loop.kind, self._goes_on = "continuing", True
        self._blocks.append({})
        has_exit = bool(last_pieces) and last_pieces[-1][0].split(None, 1)[:1] == ["break"]
        continuing = self._statements(last_pieces[:-1] if has_exit else last_pieces)
        break_if = self._break_if(last_pieces[-1]) if has_exit else None
        self._close_block()
        self._close_block()
        self._enclosing.pop()
        self._goes_on = loop.is_left or has_exit or condition is not None
        return Loop(condition, body, continuing, break_if)

    def _break_if(self, piece: Piece) -> Node:
        try:
            if (phrase := parse(piece[0])).kind != "break if":
                raise ShaderError("only `break if` can leave a continuing block")
            return self._typed(phrase).nodes[0]
        except ShaderError as error:
            error.locate(piece[1])
            raise

    def _switch(self, selector: Node, pieces: list[Piece]) -> Switch:
        self._enclosing.append(switch := _Breakable("switch", len(self._blocks)))
        cases: list[tuple[list[Node | None], Body]] = []
        for text, place, inner in pieces:
            try:
                if (phrase := parse(text)).kind != "case" or inner is None:
                    raise ShaderError("expected a case, with its statements in braces")
                values = self._typed(phrase).nodes
            except ShaderError as error:
                error.locate(place)
                raise
            self._goes_on = True
            cases.append(([*values, *[None] * (len(phrase.parts) - len(values))], self._block(inner)))
            switch.is_left |= self._goes_on
        self._enclosing.pop()
        self._goes_on = switch.is_left
        labels = [label for labels, _ in cases for label in labels]
        of = types.concrete(common_scalar([selector, *filter(None, labels)]))
        if of not in (I32, U32) or len(labels) > MAX_ITEMS or any(label and label.op != "constant" for label in labels):
            raise ShaderError(f"a switch chooses among constant integers, {MAX_ITEMS:,} at most")
        if None not in labels or len({label and label.detail for label in labels}) < len(labels):
            raise ShaderError("a switch needs one default, and each value once")
        cases = [([label and coerced(label, of) for label in labels], body) for labels, body in cases]
        return Switch(coerced(selector, of), cases)
