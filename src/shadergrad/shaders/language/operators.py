"""The types of WGSL's operators, and the guards that give them WGSL's results everywhere."""

import operator
from collections.abc import Callable
from typing import Any

from shadergrad.shaders.language import types
from shadergrad.shaders.language.constants import (
    FOLDS,
    coerced,
    common_scalar,
    constant,
    folded,
    in_scalar,
    is_known,
    lanes_of,
    made_concrete,
)
from shadergrad.shaders.language.helpers import helper_call
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Node
from shadergrad.shaders.language.types import BF16, BOOL, U32, Type, with_scalar

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_KINDS = {
    **dict.fromkeys(("+", "-", "*", "/", "%", "<", "<=", ">", ">="), ("i", "u", "f")),
    **dict.fromkeys(("==", "!="), ("b", "i", "u", "f")),
    **dict.fromkeys(("&", "|"), ("b", "i", "u")),
    **dict.fromkeys(("^", "<<", ">>"), ("i", "u")),
    **dict.fromkeys(("&&", "||"), ("b",)),
}
_UNARY: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "-": (("i", "f"), operator.neg),
    "!": (("b",), operator.not_),
    "~": (("i", "u"), operator.invert),
}
_LANES = ("scalar", "vector")


def splat(node: Node, shape: Type) -> Node:
    """A scalar in each lane of `shape`, if that is a vector."""
    if shape.form != "vector" or node.type.form != "scalar":
        return node
    return Node("construct", types.vector(node.type, shape.count), (node,))


def filled(value: float, shape: Type) -> Node:
    return splat(constant(value, shape.scalar), shape)


def unary(symbol: str, operand: Node) -> Node:
    kinds, function = _UNARY[symbol]
    of = operand.type
    if of.kind not in kinds or of.form not in (*_LANES, "cooperative") or of.scalar is BF16:
        raise ShaderError(f"{symbol} doesn't apply to {of}")
    return folded(function, (operand,), of) or Node("unary", of, (operand,), symbol)


def _mismatch(symbol: str, left: Node, right: Node) -> ShaderError:
    return ShaderError(f"{symbol} doesn't apply to {left.type} and {right.type}")


def _shift(symbol: str, left: Node, right: Node) -> Node:
    if left.type.form not in _LANES:
        raise _mismatch(symbol, left, right)
    right = coerced(right, with_scalar(left.type, U32))
    if not is_known(right):
        left, right = made_concrete(left), Node("binary", right.type, (right, filled(31, right.type)), "&")
    elif max(lane.detail for lane in lanes_of(right)) >= (64 if left.type.is_abstract else 32):
        raise ShaderError(f"this shifts {left.type} by more than its width")
    return folded(FOLDS[symbol], (left, right), left.type) or Node("binary", left.type, (left, right), symbol)


def _integer_division(symbol: str, left: Node, right: Node) -> Node:
    of = left.type
    divisors = [lane.detail for lane in lanes_of(right)] if is_known(right) else []
    if 0 in divisors:
        raise ShaderError("this divides by zero")
    if of.kind == "u" and not divisors:
        right = Node("builtin", of, (right, filled(1, of)), "max")
    elif of.kind == "i" and (symbol == "%" or not divisors or -1 in divisors):
        return helper_call("remainder" if symbol == "%" else "divide", (left, right), of)
    return Node("binary", of, (left, right), symbol)


def _matrix_result(symbol: str, a: Type, b: Type) -> Type | None:
    if a is b and (symbol in "+-" or (a.form == "cooperative" and symbol in "*/")):
        return a
    if symbol != "*" or "array" in (a.form, b.form):
        return None
    if "scalar" in (a.form, b.form):
        return b if a.form == "scalar" else a
    if (a.form, b.form) == ("matrix", "vector") and a.count == b.count:
        return a.element
    if b.form == "matrix" and a.form != "cooperative" and a.count == b.element.count:
        if a.form == "vector":
            return types.vector(a.scalar, b.count)
        return types.matrix(a.scalar, b.count, a.element.count)
    return None


def binary(symbol: str, left: Node, right: Node) -> Node:
    if left.type.kind not in _KINDS[symbol]:
        raise _mismatch(symbol, left, right)
    if symbol in ("<<", ">>"):
        return _shift(symbol, left, right)
    if left.type.scalar is not right.type.scalar:
        scalar = common_scalar((left, right))
        left, right = in_scalar(left, scalar), in_scalar(right, scalar)
    a, b = left.type, right.type
    if a.kind not in _KINDS[symbol] or a.scalar is BF16 or (symbol in ("&&", "||") and (a, b) != (BOOL, BOOL)):
        raise _mismatch(symbol, left, right)
    if a.form not in _LANES or b.form not in _LANES:
        left, right = made_concrete(left), made_concrete(right)
        if a.form == "array" or not (result := _matrix_result(symbol, left.type, right.type)):
            raise _mismatch(symbol, left, right)
        return Node("binary", result, (left, right), symbol)
    result = a
    if a is not b:
        if a.form == b.form or symbol not in "+-*/%":
            raise _mismatch(symbol, left, right)
        result = a if a.form == "vector" else b
        if symbol != "*" or a.kind != "f":
            left, right = splat(left, result), splat(right, result)
    if symbol in COMPARISONS:
        result = with_scalar(a, BOOL)
    if is_known(left) and (known := folded(FOLDS[symbol], (left, right), result)):
        return known
    if symbol in ("/", "%") and a.kind != "f":
        return _integer_division(symbol, left, right)
    if symbol == "%":
        return helper_call("floatRemainder", (left, right), result)
    return Node("binary", result, (left, right), symbol)
