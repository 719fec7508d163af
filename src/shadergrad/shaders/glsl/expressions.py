"""Expressions of the typed tree as GLSL text."""

import re
from functools import lru_cache

from shadergrad.shaders.glsl.names import name_of, type_name
from shadergrad.shaders.language import types
from shadergrad.shaders.language.syntax import CACHED_PHRASES, PRECEDENCE
from shadergrad.shaders.language.tree import Node
from shadergrad.shaders.language.types import U32, Type

_LANE_COMPARISONS = {
    "==": "equal",
    "!=": "notEqual",
    "<": "lessThan",
    "<=": "lessThanEqual",
    ">": "greaterThan",
    ">=": "greaterThanEqual",
}
_BITCASTS = {"fi": "floatBitsToInt", "fu": "floatBitsToUint", "if": "intBitsToFloat", "uf": "uintBitsToFloat"}
RENAMED = {
    "round": "roundEven",
    "atan2": "atan",
    "inverseSqrt": "inversesqrt",
    "faceForward": "faceforward",
    "pack2x16float": "packHalf2x16",
    "unpack2x16float": "unpackHalf2x16",
    "atomicStore": "atomicExchange",
    "atomicCompareExchangeWeak": "atomicCompSwap",
}
_SPELT_OUT = {
    "fma": "(({}) * ({}) + ({}))",
    "arrayLength": "uint({}.length())",
    "atomicLoad": "atomicOr({}, {zero})",
    "atomicSub": "atomicAdd({}, {zero} - ({}))",
    "workgroupBarrier": "memoryBarrierShared(); barrier()",
    "storageBarrier": "memoryBarrierBuffer(); barrier()",
}
_LANE_SELECT = re.compile(r"\bsg_select_(\w+)\(")


def lane_selects(text: str) -> list[str]:
    """The functions that the text calls in place of `mix`, which takes only floats before GLSL 450."""
    return [
        f"{of} sg_select_{of}({of} a, {of} b, bvec{of[-1]} c) {{ "
        f"return {of}({', '.join(f'c.{lane} ? b.{lane} : a.{lane}' for lane in 'xyzw'[: int(of[-1])])}); }}"
        for of in (sorted(set(_LANE_SELECT.findall(text))) if "sg_select_" in text else ())
    ]


def _number(value: float, of: Type) -> str:
    if of.kind == "b":
        return "true" if value else "false"
    if of.kind == "f":
        digits = f"{value:.9g}"  # enough to tell any two float32 apart
        return digits if "." in digits or "e" in digits else f"{digits}.0"
    return f"{value}u" if of is U32 else "(-2147483647 - 1)" if value == -(1 << 31) else str(value)


def _zero(of: Type) -> str:
    if of.form not in ("array", "struct"):
        return f"{type_name(of)}(0)"
    return f"{type_name(of)}({', '.join(map(_zero, types.parts_of(of)))})"


class _Writer:
    def __init__(self, checks_bounds: bool) -> None:
        self._checks_bounds = checks_bounds

    def text(self, node: Node) -> str:
        op = node.op
        if op in ("value", "variable"):
            return name_of(node.detail)
        if op in ("load", "address"):
            return self.text(node.args[0])
        if op == "constant":
            return _number(node.detail, node.type)
        if op == "binary":
            return self._binary(node)
        if op in ("index", "member", "swizzle"):
            return self._part(node)
        if op == "zero":
            return _zero(node.type)
        if op == "unary":
            is_of_lanes = node.detail == "!" and node.type.form == "vector"
            return f"not({self.text(node.args[0])})" if is_of_lanes else node.detail + self._operand(node.args[0])
        arguments = [self.text(argument) for argument in node.args]
        if op == "builtin":
            return self._builtin(node, arguments)
        if op == "bitcast":
            return f"{_BITCASTS[node.args[0].type.kind + node.type.kind]}({arguments[0]})"
        return f"{name_of(node.detail.name) if op == 'call' else type_name(node.type)}({', '.join(arguments)})"

    def _operand(self, node: Node) -> str:
        text = self.text(node)
        return f"({text})" if node.op in ("binary", "unary") or text[0] == "-" else text

    def _part(self, node: Node) -> str:
        base, of = self._operand(node.args[0]), node.args[0].type
        if node.op == "swizzle":
            return f"{base}.{''.join('xyzw'[lane] for lane in node.detail)}"
        if node.op == "member":
            if node.space == "uniform":
                return f"uniforms[{node.detail // 4}].{'xyzw'[node.detail % 4]}"
            return f"{base}.{name_of(list(of.detail)[node.detail])}"
        index = node.args[1]
        if index.op == "constant":
            return f"{base}.{'xyzw'[index.detail]}" if of.form == "vector" else f"{base}[{index.detail}]"
        if self._checks_bounds and of.form == "array" and of.count:
            return f"{base}[min(uint({self.text(index)}), {of.count - 1}u)]"
        return f"{base}[{self.text(index)}]"

    def _binary(self, node: Node) -> str:
        """A loop over a + b + c + ..., which is as deep as it is long."""
        steps = []
        while node.op == "binary":
            steps.append(node)
            node = node.args[0]
        text, binding = self._operand(node), max(PRECEDENCE.values())
        for step in reversed(steps):
            symbol, right, of = step.detail, self._operand(step.args[1]), step.type
            if symbol in _LANE_COMPARISONS and of.form == "vector":
                text = f"{_LANE_COMPARISONS[symbol]}({text}, {right})"
            elif symbol in ("&", "|") and of.kind == "b":
                bits = type_name(types.with_scalar(of, U32))
                text = f"{type_name(of)}({bits}({text}) {symbol} {bits}({right}))"
            else:
                text = f"{text} {symbol} {right}" if binding >= PRECEDENCE[symbol] else f"({text}) {symbol} {right}"
                binding = PRECEDENCE[symbol]
        return text

    def _builtin(self, node: Node, arguments: list[str]) -> str:
        name = node.detail
        if name in _SPELT_OUT:
            return _SPELT_OUT[name].format(*arguments, zero="0u" if node.type is U32 else "0")
        if name == "select":
            if node.args[2].type.form == "scalar":
                return "({2} ? {1} : {0})".format(*arguments)
            name = f"sg_select_{type_name(node.type)}"
        return f"{RENAMED.get(name, name)}({', '.join(arguments)})"


@lru_cache(CACHED_PHRASES)
def expression_text(node: Node, checks_bounds: bool) -> str:
    """Equal phrases share their nodes, so this is usually a look-up."""
    return _Writer(checks_bounds).text(node)
