"""Declarations and statements of the typed tree as lines of GLSL."""

from functools import lru_cache

from shadergrad.shaders.glsl.expressions import expression_text
from shadergrad.shaders.glsl.names import name_of, type_name
from shadergrad.shaders.language.tree import (
    Assign,
    Block,
    Body,
    Declare,
    Evaluate,
    Function,
    Global,
    If,
    Leave,
    Loop,
    Node,
    Switch,
)
from shadergrad.shaders.language.types import Type
from shadergrad.shaders.wgsl import UNIFORMS_TYPE

_INDENT = "    "
_LONGEST_LIST_OF_ZEROS = 16


@lru_cache(4096)
def _typed_name(name: str, of: Type) -> str:
    element, bracket, sizes = type_name(of).partition("[")
    return f"{element} {name_of(name)}{bracket}{sizes}"


class Lines:
    def __init__(self, checks_bounds: bool) -> None:
        self.lines: list[str] = []
        self._checks_bounds = checks_bounds

    def _text(self, node: Node) -> str:
        return expression_text(node, self._checks_bounds)

    def declaration(self, item: Type | Global | Function) -> None:
        """Buffers, textures, uniforms and outputs are left to the shader's frame."""
        if isinstance(item, Function):
            parameters = (f"{'inout ' if x.space else ''}{_typed_name(x.detail, x.type)}" for x in item.parameters)
            head = f"{type_name(item.signature.result)} {name_of(item.signature.name)}({', '.join(parameters)})"
            self._block(f"{head} ", item.body, "")
        elif isinstance(item, Type):
            if item.name == UNIFORMS_TYPE:
                return
            members = "".join(f"{_typed_name(name, of)}; " for name, of in item.detail.items())
            self.lines.append(f"struct {type_name(item)} {{ {members}}};")
        elif item.value:
            self.lines.append(f"{_typed_name(item.variable.detail, item.variable.type)} = {self._text(item.value)};")
        elif item.variable.space == "workgroup":
            self.lines.append(f"shared {_typed_name(item.variable.detail, item.variable.type)};")

    def _block(self, head: str, body: Body, indent: str) -> None:
        self.lines.append(f"{indent}{head}{{")
        self._body(body, indent + _INDENT)
        self.lines.append(indent + "}")

    def _simple(self, statement: Assign | Evaluate) -> str:
        value = self._text(statement.value)
        return f"{self._text(statement.target)} = {value}" if isinstance(statement, Assign) else value

    def _body(self, body: Body, indent: str) -> None:
        for statement in body:
            if isinstance(statement, Declare):
                self._declare(*statement, indent)
            elif isinstance(statement, (Assign, Evaluate)):
                self.lines.append(f"{indent}{self._simple(statement)};")
            elif isinstance(statement, Leave):
                value = f" {self._text(statement.value)}" if statement.value else ""
                self.lines.append(f"{indent}{statement.keyword}{value};")
            elif isinstance(statement, If):
                for position, (condition, branch) in enumerate(statement.branches):
                    self._block(f"{'else ' if position else ''}if ({self._text(condition)}) ", branch, indent)
                if statement.otherwise:
                    self._block("else ", statement.otherwise, indent)
            elif isinstance(statement, Block):
                self._block("", statement.body, indent)
            elif isinstance(statement, Loop):
                self._loop(statement, indent)
            else:
                self._switch(statement, indent)

    def _declare(self, symbol: Node, value: Node, indent: str) -> None:
        declaration, of = _typed_name(symbol.detail, symbol.type), symbol.type
        if value.op == "zero" and of.form == "array" and of.count > _LONGEST_LIST_OF_ZEROS:
            fill = f"{self._text(symbol)}[sg_n] = {self._text(Node('zero', of.element))};"
            self.lines.append(f"{indent}{declaration}; for (int sg_n = 0; sg_n < {of.count}; sg_n++) {{ {fill} }}")
        else:
            self.lines.append(f"{indent}{declaration} = {self._text(value)};")

    def _loop(self, loop: Loop, indent: str) -> None:
        """Drivers unroll a plain `for` best. Any other continuing block runs at the top of each turn but the first."""
        condition, body, continuing, break_if = loop
        if condition and len(continuing) <= 1 and all(isinstance(step, Assign) for step in continuing):
            update = "".join(self._simple(step) for step in continuing if isinstance(step, Assign))
            self._block(f"for (; {self._text(condition)}; {update}) ", body, indent)
            return
        if not (condition or continuing or break_if):
            self._block("while (true) ", body, indent)
            return
        inner = indent + _INDENT
        self.lines.append(indent + "{")
        self.lines += [f"{inner}{_typed_name(x.symbol.detail, x.symbol.type)};" for x in body if isinstance(x, Declare)]
        self.lines.append(f"{inner}for (bool sg_is_first = true; ; sg_is_first = false) {{")
        leave: Body = [Leave("break")]
        self._block("if (!sg_is_first) ", [*continuing, *([If([(break_if, leave)], [])] if break_if else [])], inner)
        if condition:
            self._block(f"if (!({self._text(condition)})) ", leave, inner)
        self._body([Assign(*step) if isinstance(step, Declare) else step for step in body], inner)
        self.lines += [inner + "}", indent + "}"]

    def _switch(self, switch: Switch, indent: str) -> None:
        self.lines.append(f"{indent}switch ({self._text(switch.selector)}) {{")
        for labels, body in switch.cases:
            head = "".join(f"case {self._text(label)}: " if label else "default: " for label in labels)
            self._block(head, [*body, Leave("break")], indent + _INDENT)
        self.lines.append(indent + "}")
