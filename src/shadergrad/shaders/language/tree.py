"""The typed tree. Whatever WGSL defines and other languages leave open is spelt out in it, except for bounds checks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from shadergrad.shaders.language.types import Type


class Node:
    """An expression, which is never changed and may be shared. With a `space` it is a place in memory, not a value.

    op          detail            args
    constant    the number
    zero
    value       a name                                 a `let` or a parameter; every use is this very node
    variable    a name                                 likewise, for a `var`
    load                          place
    address                       place                only as an argument
    index                         composite, index
    member      its position      struct
    swizzle     the positions     vector
    unary       the operator      operand
    binary      the operator      left, right          of one type, except in shifts and products of floats
    construct                     parts                a vector's may be vectors, or one scalar for all
    convert                       operand
    bitcast                       operand
    builtin     its name          arguments
    call        a `Signature`     arguments

    A name that hides another ends in one more "'" than that one, so emitters need no scopes.
    """

    __slots__ = ("args", "detail", "op", "space", "type")

    def __init__(self, op: str, type: Type, args: tuple[Node, ...] = (), detail: Any = None, space: str = "") -> None:
        self.op = op
        self.type = type
        self.args = args
        self.detail = detail
        # function, pointer (a parameter's target), private, workgroup, uniform, read, read_write, texture or output
        self.space = space


class Signature(NamedTuple):
    name: str
    parameters: tuple[Type, ...]
    result: Type
    has_effects: bool = False  # it writes something other than its own variables
    definition: str = ""  # of a built-in that is written in WGSL: see `helpers`


class Declare(NamedTuple):
    symbol: Node
    value: Node


class Assign(NamedTuple):
    target: Node
    value: Node


class Evaluate(NamedTuple):
    value: Node


class Leave(NamedTuple):
    keyword: str  # return, break or continue
    value: Node | None = None


class Block(NamedTuple):
    body: Body


class If(NamedTuple):
    branches: list[tuple[Node, Body]]
    otherwise: Body


class Loop(NamedTuple):
    condition: Node | None
    body: Body
    continuing: Body  # sees the body's declarations
    break_if: Node | None


class Switch(NamedTuple):
    selector: Node
    cases: list[tuple[list[Node | None], Body]]  # `None` is the default


Statement: TypeAlias = Declare | Assign | Evaluate | Leave | Block | If | Loop | Switch
Body: TypeAlias = list[Statement]  # nothing follows a statement that never ends normally


class Function(NamedTuple):
    signature: Signature
    parameters: tuple[Node, ...]  # a pointer is the variable that it points to
    builtins: tuple[str, ...]  # what each parameter of an entry point is
    body: Body


class Global(NamedTuple):
    variable: Node
    value: Node | None
    binding: int | None


class Program(NamedTuple):
    declarations: list[Type | Global | Function]  # what the roots reach, each after all that it uses
    needs: frozenset[str]


def walk(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.args


def has_effects(root: Node) -> bool:
    return any(
        (node.op == "call" and node.detail.has_effects) or (node.op == "builtin" and node.detail.startswith("atomic"))
        for node in walk(root)
    )
