"""Typing one phrase. The outcome depends only on the phrase and on what its names mean, so it is cached."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from shadergrad.shaders.language import needs, operators, types
from shadergrad.shaders.language.composites import loaded, zero
from shadergrad.shaders.language.constants import coerced, made_concrete
from shadergrad.shaders.language.expressions import MAX_VALUE_BYTES, Expressions, Note, Symbol
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.syntax import CACHED_PHRASES, Phrase
from shadergrad.shaders.language.tree import Assign, Declare, Evaluate, Leave, Node, Statement, has_effects, walk
from shadergrad.shaders.language.types import BOOL, VOID, Type

MAX_CONSTANT_TERMS = 1 << 16  # a constant is written out where it is used


class Typed(NamedTuple):
    statements: tuple[Statement, ...] = ()
    symbol: Symbol = None  # what it declares, or a function's result type
    nodes: tuple[Node, ...] = ()  # a condition, selectors, parameters, or the first value of a module's variable
    notes: tuple[Note, ...] = ()


@lru_cache(CACHED_PHRASES)
def named(name: str, of: Type, space: str = "") -> Node:
    """Equal declarations give one node, so that the phrases which use them meet in the cache."""
    return Node("variable" if space else "value", of, (), name, space)


def _pinned(place: Node, prefix: str, statements: list[Statement]) -> Node:
    """The same place, whenever it is used: its indices are computed once, in `statements`."""
    if place.op == "variable":
        return place
    base, *index = _pinned(place.args[0], prefix, statements), *place.args[1:]
    if index and index[0].op != "constant":
        statements.append(Declare(name := named(f"{prefix}'{len(statements)}", index[0].type), index[0]))
        index = [name]
    return Node(place.op, place.type, (base, *index), place.detail, place.space)


def _require_constant(node: Node) -> Node:
    terms = list(islice(walk(node), MAX_CONSTANT_TERMS + 1))
    if len(terms) > MAX_CONSTANT_TERMS:
        raise ShaderError(f"a constant may have {MAX_CONSTANT_TERMS:,} terms at most")
    if any(term.op in ("value", "variable") or (term.op == "call" and not term.detail.definition) for term in terms):
        raise ShaderError("expected a constant")
    return node


def _storable(of: Type) -> Type:
    if not types.is_value(of):
        raise ShaderError(f"{of} can't be kept in a variable here")
    return of


def _initial(scope: Expressions, phrase: Phrase) -> Node:
    declared = scope.type(phrase.type) if phrase.type else None
    if not phrase.parts:
        return zero(declared or VOID)
    value = scope.value(phrase.parts[0])
    return coerced(value, declared) if declared else value


def _declaration(scope: Expressions, phrase: Phrase, name: str) -> Typed:
    value = _initial(scope, phrase)
    if phrase.kind in ("const", "override"):
        _storable(_require_constant(value).type)
        return Typed(symbol=value if phrase.kind == "const" else made_concrete(value))
    if phrase.space not in ((), ("function",)):
        raise ShaderError(f"a {phrase.space[0]} variable belongs outside functions")
    if phrase.kind == "let" and value.op == "address":
        statements: list[Statement] = []
        pointer = Node("address", value.type, (_pinned(value.args[0], name, statements),))
        return Typed(tuple(statements), pointer)
    value = made_concrete(value)
    symbol = named(name, _storable(value.type), "function" if phrase.kind == "var" else "")
    return Typed((Declare(symbol, value),), symbol)


def _global_variable(scope: Expressions, phrase: Phrase) -> Typed:
    space = phrase.space[0] if phrase.space else "texture"
    if space == "private":
        value = _require_constant(made_concrete(_initial(scope, phrase)))
        return Typed((), named(phrase.name, _storable(value.type), space), (value,))
    of = scope.type(phrase.type) if phrase.type and not phrase.parts else VOID
    fits = {
        "workgroup": types.has_size(of),
        "storage": of.form == "array" and not of.count,
        "uniform": of.form == "struct",
        "texture": of.form == "texture",
        "output": of.form == "vector",
    }
    if not fits.get(space):
        raise ShaderError("a variable outside functions must be var<private>, or var<workgroup> without a value")
    if space == "output":
        scope.notes[needs.TEXTURES] = None
    return Typed(symbol=named(phrase.name, of, (*phrase.space, "read")[1] if space == "storage" else space))


def _assignment(scope: Expressions, phrase: Phrase) -> Typed:
    left, right = phrase.parts
    if left.text == "_" and not phrase.name:
        value = made_concrete(scope.value(right))
        return Typed((Evaluate(value),) if has_effects(value) else ())
    target, value = scope.expression(left), scope.value(right)
    if target.space in ("", "uniform", "read", "texture"):
        raise ShaderError("only a var, or one element or member of it, can be assigned to")
    if target.space != "function":
        scope.notes[needs.EFFECTS] = None
    statements: list[Statement] = []
    if phrase.name:
        if target.op != "variable" and has_effects(target):
            target = _pinned(target, "", statements)
        value = scope.noted(operators.binary(phrase.name, loaded(target), value))
    return Typed((*statements, Assign(target, coerced(value, _storable(target.type)))))


def _fields(scope: Expressions, phrase: Phrase) -> dict[str, Type]:
    fields = {field.name: scope.type(field.type) for field in phrase.fields if field.type}
    if len(fields) < len(phrase.fields):
        raise ShaderError(f"{phrase.name} has a name twice")
    return fields


def _function_head(scope: Expressions, phrase: Phrase) -> Typed:
    parameters = [
        named(name, _storable(of.element), "pointer") if of.form == "pointer" else named(name, _storable(of))
        for name, of in _fields(scope, phrase).items()
    ]
    return Typed((), _storable(scope.type(phrase.type)) if phrase.type else VOID, tuple(parameters))


def _struct(scope: Expressions, phrase: Phrase) -> Typed:
    members = _fields(scope, phrase)
    if not members or not all(map(types.has_size, members.values())):
        raise ShaderError("a struct needs members, of fixed size")
    if sum(member.size for member in members.values()) > MAX_VALUE_BYTES:
        raise ShaderError(f"a struct may take {MAX_VALUE_BYTES:,} bytes at most")
    return Typed(symbol=types.struct(phrase.name, members))


def _typed(scope: Expressions, phrase: Phrase, context: str | Type | None) -> Typed:
    kind = phrase.kind
    if kind == "assign":
        return _assignment(scope, phrase)
    if kind == "var" and context is None:
        return _global_variable(scope, phrase)
    if kind in ("let", "var", "const", "override"):
        return _declaration(scope, phrase, str(context))
    if kind == "fn":
        return _function_head(scope, phrase)
    if kind == "members":
        return _struct(scope, phrase)
    if kind == "alias" and phrase.type:
        return Typed(symbol=scope.type(phrase.type))
    if kind == "case":
        return Typed(nodes=tuple(scope.value(part) for part in phrase.parts if part.text != "default"))
    value = scope.value(phrase.parts[0]) if phrase.parts else None
    if isinstance(context, Type):
        if (value is None) != (context is VOID):
            raise ShaderError(f"this function returns {context}")
        return Typed((Leave("return", value and coerced(value, context)),))
    assert value is not None
    if kind == "call":
        return Typed((Evaluate(made_concrete(value)),))
    if kind == "const_assert" and (value.op != "constant" or value.detail is not True):
        raise ShaderError("this assertion doesn't hold")
    return Typed(nodes=(value if kind == "switch" else coerced(value, BOOL),))


@lru_cache(CACHED_PHRASES)
def typed(phrase: Phrase, context: str | Type | None, *symbols: Symbol) -> Typed:
    """`context` is the name that a local declaration gets in the tree, or the type that a `return` must give."""
    scope = Expressions(dict(zip(phrase.names, symbols, strict=True)))
    outcome = _typed(scope, phrase, context)
    return outcome._replace(notes=tuple(scope.notes)) if scope.notes else outcome
