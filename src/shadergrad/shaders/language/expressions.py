"""Typing expressions and types, given what their names mean."""

from typing import TypeAlias

from shadergrad.shaders.language import builtins, collectives, composites, needs, operators, types
from shadergrad.shaders.language.composites import loaded
from shadergrad.shaders.language.constants import coerced, constant, literal
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.syntax import Syntax
from shadergrad.shaders.language.tree import Node, Signature
from shadergrad.shaders.language.types import BF16, BOOL, F16, F32, I32, U32, Type

MAX_VALUE_BYTES = 1 << 20

Symbol: TypeAlias = Node | Type | Signature | None
Note: TypeAlias = str | Signature | Type  # a need, or a helper or a struct that no text declares

_BOOLEANS = {"true": constant(True, BOOL), "false": constant(False, BOOL)}
_GENERIC = {"array", "vec2", "vec3", "vec4", *(f"mat{columns}x{rows}" for columns in "234" for rows in "234")}
_NEEDS = {
    "workgroupBarrier": needs.BARRIERS,
    "storageBarrier": needs.STORAGE_BARRIERS,
    **{name: needs.SUBGROUPS for name in builtins.NAMES if name.startswith("subgroup")},
    **dict.fromkeys(collectives.ATOMIC_OPERANDS, needs.ATOMICS),
    **dict.fromkeys(collectives.MATRIX_FUNCTIONS, needs.MATRICES),
}
_SCALAR_NEEDS = {F16: needs.FLOAT16, BF16: needs.BFLOAT16}
_LOCAL_SPACES = ("function", "pointer", "private")


class Expressions:
    def __init__(self, symbols: dict[str, Symbol]) -> None:
        self.symbols = symbols
        self.notes: dict[Note, None] = {}

    def type(self, syntax: Syntax) -> Type:
        name = syntax.text
        if syntax.kind not in ("name", "call"):
            raise ShaderError("expected a type")
        found = self._generic_type(name, syntax.template) if syntax.template else self.symbols[name]
        found = found or types.PREDECLARED.get(name)
        if not isinstance(found, Type):
            raise ShaderError(f"{name!r} is not a type")
        if found.scalar in _SCALAR_NEEDS:
            self.notes[_SCALAR_NEEDS[found.scalar]] = None
        return found

    def _count(self, syntax: Syntax) -> int:
        count = self.value(syntax)
        if count.op != "constant" or count.type.kind not in "iu" or count.detail <= 0:
            raise ShaderError("a size must be a constant, positive integer")
        return int(count.detail)

    def _array_type(self, element: Type, count: int) -> Type:
        if not types.has_size(element):
            raise ShaderError(f"there are no arrays of {element}")
        if element.size * count > MAX_VALUE_BYTES:
            raise ShaderError(f"an array may take {MAX_VALUE_BYTES:,} bytes at most")
        return types.array(element, count)

    def _generic_type(self, name: str, template: tuple[Syntax, ...]) -> Type:
        if name == "ptr" and len(template) == 2 and template[0].text in _LOCAL_SPACES:
            return types.holding("pointer", self.type(template[1]))
        if name == "ptr":
            raise ShaderError("only pointers to function and private variables can be named as types")
        element, sizes = self.type(template[0]), [self._count(size) for size in template[1:]]
        if name == "array" and len(sizes) <= 1:
            return self._array_type(element, sizes[0] if sizes else 0)
        if name in types.MATRIX_USES and len(sizes) == 2 and element in (F16, BF16, F32):
            self.notes[needs.MATRICES] = None
            return types.cooperative(name, element, *sizes)
        if element.form == "scalar" and not sizes:
            if name.startswith("vec"):
                return types.vector(element, int(name[3]))
            if name in _GENERIC and element is F32:
                return types.matrix(element, int(name[3]), int(name[5]))
            if name == "atomic" and element in (I32, U32):
                return types.holding("atomic", element)
            if name == "texture_2d":
                self.notes[needs.TEXTURES] = None
                return types.holding("texture", element)
        raise ShaderError(f"there is no such {name}")

    def value(self, syntax: Syntax) -> Node:
        node = self.expression(syntax)
        return loaded(node) if node.space else node

    def expression(self, syntax: Syntax) -> Node:
        """A value, or a place."""
        kind = syntax.kind
        if kind == "name":
            symbol = self.symbols[syntax.text] or _BOOLEANS.get(syntax.text)
            if isinstance(symbol, Node):
                return symbol
            raise ShaderError(f"{syntax.text!r} is not a value" if symbol else f"unknown name {syntax.text!r}")
        if kind == "binary":
            return self._chain(syntax)
        if kind == "literal":
            node = literal(syntax.text)
            if node.type is F16:
                self.notes[needs.FLOAT16] = None
            return node
        if kind == "call":
            return self.noted(self._call(syntax))
        if kind == "unary":
            return self._unary(syntax.text, syntax.parts[0])
        base = self.expression(syntax.parts[0])
        if base.op == "address":
            base = base.args[0]
        if kind == "member":
            return composites.member(base, syntax.text)
        return composites.indexed(base, self.value(syntax.parts[1]))

    def noted(self, node: Node) -> Node:
        if node.op == "call":
            if node.detail.has_effects:
                self.notes[needs.EFFECTS] = None
            if node.detail.definition:
                if node.type.form == "struct":
                    self.notes[node.type] = None
                self.notes[node.detail] = None
        return node

    def _chain(self, syntax: Syntax) -> Node:
        """A loop over a + b + c + ..., which is as deep as it is long."""
        steps = []
        while syntax.kind == "binary":
            steps.append(syntax)
            syntax = syntax.parts[0]
        node = self.value(syntax)
        for step in reversed(steps):
            node = operators.binary(step.text, node, self.value(step.parts[1]))
            if node.op == "call":
                self.noted(node)
        return node

    def _unary(self, symbol: str, syntax: Syntax) -> Node:
        if symbol not in ("&", "*"):
            return operators.unary(symbol, self.value(syntax))
        operand = self.expression(syntax)
        if symbol == "*" and operand.op == "address":
            return operand.args[0]
        if symbol == "&" and operand.space:
            return Node("address", types.holding("pointer", operand.type), (operand,))
        raise ShaderError("only a variable has an address" if symbol == "&" else f"{operand.type} is not a pointer")

    def _call(self, syntax: Syntax) -> Node:
        name, arguments = syntax.text, [self.value(part) for part in syntax.parts]
        symbol = self.symbols[name]
        if isinstance(symbol, Signature):
            if len(arguments) != len(symbol.parameters):
                raise ShaderError(f"{name} takes {len(symbol.parameters)} argument(s), not {len(arguments)}")
            if any(x.op == "address" and x.args[0].space not in _LOCAL_SPACES for x in arguments):
                raise ShaderError("only function and private variables can be passed by pointer")
            return Node("call", symbol.result, tuple(map(coerced, arguments, symbol.parameters)), symbol)
        if isinstance(symbol, Node):
            raise ShaderError(f"{name!r} is not a function")
        if symbol is None:
            if name in _NEEDS:
                self.notes[_NEEDS[name]] = self.notes[needs.EFFECTS] = None
            if name in builtins.NAMES:
                return builtins.builtin(name, arguments)
            if name in collectives.ATOMIC_OPERANDS:
                return collectives.atomic(name, arguments)
            if name in collectives.MATRIX_FUNCTIONS:
                return collectives.matrix_function(name, list(map(self.type, syntax.template)), arguments)
            if name == "bitcast" and len(arguments) == len(syntax.template) == 1:
                return composites.bitcast(self.type(syntax.template[0]), arguments[0])
            if name in _GENERIC and not syntax.template:
                return composites.inferred(name, arguments)
            if name not in types.PREDECLARED and not syntax.template:
                raise ShaderError(f"unknown function {name!r}")
        return composites.constructed(self.type(syntax), arguments)
