"""Literals, arithmetic on constants, and how an abstract value takes the type that its use asks for."""

import math
import operator
import re
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Node
from shadergrad.shaders.language.types import (
    ABSTRACT_FLOAT,
    ABSTRACT_INT,
    BOOL,
    F16,
    F32,
    I32,
    U32,
    Type,
    concrete,
    with_scalar,
)

_INTEGER = re.compile(r"(0|[1-9]\d{0,19}|0[xX][\da-fA-F]{1,32})([iu]?)")
_DECIMAL = re.compile(r"((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|(?:0|[1-9]\d*)(?=[fh]))([fh]?)")
_HEXADECIMAL = re.compile(r"(0[xX](?:[\da-fA-F]+\.?[\da-fA-F]*|\.[\da-fA-F]+)(?:[pP][-+]?\d{1,3})?)([fh]?)")
_RANGES = {I32: range(-(1 << 31), 1 << 31), U32: range(1 << 32), ABSTRACT_INT: range(-(1 << 63), 1 << 63)}
_FORMATS = {F16: "<e", ABSTRACT_FLOAT: "<d"}


def _quotient(a: Any, b: Any) -> Any:
    if isinstance(a, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


FOLDS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": _quotient,
    "%": lambda a, b: math.fmod(a, b) if isinstance(a, float) else a - _quotient(a, b) * b,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "&&": operator.and_, "||": operator.or_,
    "<<": operator.lshift, ">>": operator.rshift,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "min": min, "max": max, "abs": abs, "clamp": lambda x, low, high: min(max(x, low), high),
    "select": lambda if_false, if_true, condition: if_true if condition else if_false,
    "floor": math.floor, "ceil": math.ceil, "sqrt": math.sqrt, "pow": math.pow, "log2": math.log2,
}  # fmt: skip


def constant(value: Any, scalar: Type) -> Node:
    if scalar.kind == "f":
        try:
            code = _FORMATS.get(scalar, "<f")
            rounded = struct.unpack(code, struct.pack(code, value))[0]
        except OverflowError:
            rounded = math.inf
        if math.isfinite(rounded):
            return Node("constant", scalar, (), rounded)
    elif scalar is BOOL or value in _RANGES[scalar]:
        return Node("constant", scalar, (), bool(value) if scalar is BOOL else int(value))
    raise ShaderError(f"{value} is outside the range of {scalar}")


def wrapped(value: Any, scalar: Type) -> Node:
    """The constant that 32-bit arithmetic or a conversion gives."""
    if scalar is I32 or scalar is U32:
        bounds = _RANGES[scalar]
        if isinstance(value, float):
            value = min(max(int(value), bounds[0]), bounds[-1])
        value = (value - bounds[0]) % (1 << 32) + bounds[0]
    return constant(value, scalar)


@lru_cache(1024)
def literal(text: str) -> Node:
    if match := _INTEGER.fullmatch(text):
        return constant(int(match[1], 0), {"": ABSTRACT_INT, "i": I32, "u": U32}[match[2]])
    if match := _DECIMAL.fullmatch(text) or _HEXADECIMAL.fullmatch(text):
        value = float.fromhex(match[1]) if match.re is _HEXADECIMAL else float(match[1])
        return constant(value, {"": ABSTRACT_FLOAT, "f": F32, "h": F16}[match[2]])
    raise ShaderError(f"{text} is not a number")


def is_known(node: Node) -> bool:
    """Whether it is written out in numbers. Every abstract value is."""
    return node.op == "constant" or (node.op == "construct" and all(map(is_known, node.args)))


def lanes_of(node: Node) -> list[Node]:
    """The scalars of a known scalar or vector."""
    if node.op == "constant":
        return [node]
    lanes = [lane for part in node.args for lane in lanes_of(part)]
    return lanes * node.type.count if len(lanes) == 1 else lanes


def folded(function: Callable[..., Any], operands: Sequence[Node], result: Type) -> Node | None:
    """`function` of known scalars or vectors, lane by lane."""
    if result.form not in ("scalar", "vector") or not all(map(is_known, operands)):
        return None
    columns = [lanes_of(x) * (4 if x.type.form == "scalar" else 1) for x in operands]
    try:
        values = [function(*[column[lane].detail for column in columns]) for lane in range(result.count or 1)]
    except (ArithmeticError, ValueError) as error:
        raise ShaderError(f"this constant has no value: {error}") from None
    lanes = tuple([wrapped(value, result.scalar) for value in values])
    return lanes[0] if result.form == "scalar" else Node("construct", result, lanes)


def can_become(scalar: Type, other: Type) -> bool:
    if scalar is ABSTRACT_INT:
        return other.kind in ("i", "u", "f")
    return scalar is other or (scalar is ABSTRACT_FLOAT and other.kind == "f")


def coerced(node: Node, wanted: Type) -> Node:
    """The value as `wanted`, which only an abstract one can be without having been so already."""
    given = node.type
    if given is wanted:
        return node
    if not (given.is_abstract and can_become(given.scalar, wanted.scalar)) or (
        with_scalar(given, wanted.scalar) is not wanted
    ):
        raise ShaderError(f"expected {wanted}, and found {given}")
    if node.op == "constant":
        return constant(node.detail, wanted)
    return Node("construct", wanted, tuple([in_scalar(part, wanted.scalar) for part in node.args]))


def in_scalar(node: Node, scalar: Type) -> Node:
    return coerced(node, with_scalar(node.type, scalar))


def made_concrete(node: Node) -> Node:
    return coerced(node, concrete(node.type)) if node.type.is_abstract else node


def common_scalar(nodes: Sequence[Node]) -> Type:
    common = nodes[0].type.scalar
    for node in nodes:
        if can_become(common, node.type.scalar):
            common = node.type.scalar
        elif not can_become(node.type.scalar, common):
            raise ShaderError(f"{common} and {node.type} don't mix: convert one of them")
    return common
