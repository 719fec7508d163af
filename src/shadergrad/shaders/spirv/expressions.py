"""Writing expressions, and the places that they read."""

from collections.abc import Callable
from functools import partial

from shadergrad.shaders.language.constants import is_known
from shadergrad.shaders.language.tree import Node, walk
from shadergrad.shaders.language.types import BOOL, U32, Type
from shadergrad.shaders.spirv import codes
from shadergrad.shaders.spirv.blocks import Blocks
from shadergrad.shaders.spirv.builtins import write_builtin
from shadergrad.shaders.spirv.module import Module

# For floats, signed and unsigned integers, and booleans. The tree has only unsigned remainders.
_BINARY_ROWS = {
    "+": (codes.OpFAdd, codes.OpIAdd, codes.OpIAdd),
    "-": (codes.OpFSub, codes.OpISub, codes.OpISub),
    "*": (codes.OpFMul, codes.OpIMul, codes.OpIMul),
    "/": (codes.OpFDiv, codes.OpSDiv, codes.OpUDiv),
    "%": (0, 0, codes.OpUMod),
    "==": (codes.OpFOrdEqual, codes.OpIEqual, codes.OpIEqual, codes.OpLogicalEqual),
    "!=": (codes.OpFUnordNotEqual, codes.OpINotEqual, codes.OpINotEqual, codes.OpLogicalNotEqual),
    "<": (codes.OpFOrdLessThan, codes.OpSLessThan, codes.OpULessThan),
    "<=": (codes.OpFOrdLessThanEqual, codes.OpSLessThanEqual, codes.OpULessThanEqual),
    ">": (codes.OpFOrdGreaterThan, codes.OpSGreaterThan, codes.OpUGreaterThan),
    ">=": (codes.OpFOrdGreaterThanEqual, codes.OpSGreaterThanEqual, codes.OpUGreaterThanEqual),
    "&": (0, codes.OpBitwiseAnd, codes.OpBitwiseAnd, codes.OpLogicalAnd),
    "|": (0, codes.OpBitwiseOr, codes.OpBitwiseOr, codes.OpLogicalOr),
    "^": (0, codes.OpBitwiseXor, codes.OpBitwiseXor),
    "<<": (0, codes.OpShiftLeftLogical, codes.OpShiftLeftLogical),
    ">>": (0, codes.OpShiftRightArithmetic, codes.OpShiftRightLogical),
    "&&": (0, 0, 0, codes.OpLogicalAnd),
    "||": (0, 0, 0, codes.OpLogicalOr),
}
_BINARY = {symbol: dict(zip("fiub", row, strict=False)) for symbol, row in _BINARY_ROWS.items()}
_PRODUCTS = {
    ("vector", "scalar"): codes.OpVectorTimesScalar,
    ("matrix", "scalar"): codes.OpMatrixTimesScalar,
    ("cooperative", "scalar"): codes.OpMatrixTimesScalar,
    ("vector", "matrix"): codes.OpVectorTimesMatrix,
    ("matrix", "vector"): codes.OpMatrixTimesVector,
    ("matrix", "matrix"): codes.OpMatrixTimesMatrix,
}
_UNARY = {"-f": codes.OpFNegate, "-i": codes.OpSNegate, "!b": codes.OpLogicalNot, "~i": codes.OpNot, "~u": codes.OpNot}
_CONVERSIONS = {
    "fi": codes.OpConvertFToS,
    "fu": codes.OpConvertFToU,
    "if": codes.OpConvertSToF,
    "uf": codes.OpConvertUToF,
    "ff": codes.OpFConvert,
    "iu": codes.OpBitcast,
    "ui": codes.OpBitcast,
}
_BUFFERS = ("read", "read_write")


def _is_harmless(root: Node) -> bool:
    """Whether it may be computed when WGSL would skip it, which saves a branch."""
    return not any(node.op in ("call", "address") or (node.op == "index" and node.space) for node in walk(root))


def _variable_of(place: Node) -> Node:
    return place if place.op == "variable" else _variable_of(place.args[0])


class Expressions(Blocks):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.ids = module.ids

    def value(self, node: Node) -> int:
        return self.ids.get(node) or _WRITERS[node.op](self, node)

    def values(self, nodes: tuple[Node, ...]) -> list[int]:
        return [self.ids.get(node) or _WRITERS[node.op](self, node) for node in nodes]

    def _constant(self, node: Node) -> int:
        made = self.ids[node] = self.module.number(node.detail, node.type)
        return made

    def _zero(self, node: Node) -> int:
        of = node.type
        innermost = of
        while innermost.form == "array":
            innermost = innermost.element
        if innermost.form == "cooperative":  # as glslang writes it, which is what drivers are tested with
            part = Node("constant", of.scalar, (), 0) if of.form == "cooperative" else Node("zero", of.element)
            return self.module.unique_constant(codes.OpConstantComposite, of, *[self.value(part)] * (of.count or 1))
        return self.module.unique_constant(codes.OpConstantNull, of)

    def _construct(self, node: Node) -> int:
        parts = self.values(node.args)
        if len(parts) == 1 and node.type.form == "vector":
            parts *= node.type.count
        if not is_known(node):
            return self.result(codes.OpCompositeConstruct, node.type, *parts)
        made = self.ids[node] = self.module.unique_constant(codes.OpConstantComposite, node.type, *parts)
        return made

    def length(self, array: Node) -> int:
        return self.result(codes.OpArrayLength, U32, self.ids[array], 0)

    def _position(self, base: Node, index: Node) -> int:
        of, position = base.type, self.value(index)
        if not self.module.checks_bounds or (of.count and index.op == "constant"):
            return position
        if of.count:
            last = self.module.number(of.count - 1)
        else:
            if of.form == "array":
                length = self.length(base)
            else:
                length = self.result(codes.OpCooperativeMatrixLengthKHR, U32, self.module.types[of])
            last = self.result(codes.OpISub, U32, length, self.module.number(1))
        if index.type is not U32:
            position = self.result(codes.OpBitcast, U32, position)
        return self.standard(codes.GLSLstd450UMin, U32, position, last)

    def chain(self, of: Type, storage_class: int, base: int, *path: int) -> int:
        pointer_type, made = self.module.pointer_type(of, storage_class), self.module.new_id()
        self.code += ((len(path) + 4) << 16 | codes.OpAccessChain, pointer_type, made, base, *path)
        return made

    def _path(self, place: Node) -> list[int]:
        if place.op == "variable":
            return [self.ids[place], self.module.position(0)] if place.space in _BUFFERS else [self.ids[place]]
        path = self._path(place.args[0])
        path.append(self.module.position(place.detail) if place.op == "member" else self._position(*place.args))
        return path

    def pointer(self, place: Node, *further: int, of: Type | None = None) -> int:
        if place.op == "variable" and not further:
            return self.ids[place]
        return self.chain(of or place.type, self.module.storage_classes[place.space], *self._path(place), *further)

    def access(self, space: str, direction: int) -> tuple[int, ...]:
        """In Vulkan's memory model a barrier orders only the accesses that say they are shared."""
        module = self.module
        if module.has_memory_model and (space == "workgroup" or (space == "read_write" and module.shares_storage)):
            return (direction | codes.MemoryAccessNonPrivatePointer, module.number(codes.ScopeWorkgroup))
        return ()

    def _load(self, node: Node) -> int:
        place = node.args[0]
        pointer = self.ids.get(place) or self.pointer(place)
        if self.module.streamed and _variable_of(place).detail in self.module.streamed:
            return self.result(codes.OpLoad, node.type, pointer, codes.MemoryAccessNontemporal)
        if not self.module.has_memory_model:
            return self.result(codes.OpLoad, node.type, pointer)
        access = self.access(place.space, codes.MemoryAccessMakePointerVisible)
        return self.result(codes.OpLoad, node.type, pointer, *access)

    def _index(self, node: Node) -> int:
        base, index = node.args
        composite = self.value(base)
        if index.op == "constant" and base.type.count:
            return self.result(codes.OpCompositeExtract, node.type, composite, index.detail)
        position = self._position(base, index)
        if base.type.form == "vector":
            return self.result(codes.OpVectorExtractDynamic, node.type, composite, position)
        if is_known(base):
            holder, storage_class = self.module.table(base.type, composite), codes.StorageClassPrivate
        else:
            holder, storage_class = self.variable(base.type), codes.StorageClassFunction
            self.do(codes.OpStore, holder, composite)
        return self.result(codes.OpLoad, node.type, self.chain(node.type, storage_class, holder, position))

    def _member(self, node: Node) -> int:
        return self.result(codes.OpCompositeExtract, node.type, self.value(node.args[0]), node.detail)

    def _swizzle(self, node: Node) -> int:
        vector = self.value(node.args[0])
        return self.result(codes.OpVectorShuffle, node.type, vector, vector, *node.detail)

    def _unary(self, node: Node) -> int:
        return self.result(_UNARY[node.detail + node.type.kind], node.type, self.value(node.args[0]))

    def _binary(self, node: Node) -> int:
        """A loop over a + b + c + ..., which is as deep as it is long."""
        steps, ids = [node], self.ids
        while (node := node.args[0]).op == "binary":
            steps.append(node)
        made = ids.get(node) or _WRITERS[node.op](self, node)
        for step in reversed(steps):
            (left, right), symbol = step.args, step.detail
            if symbol in ("&&", "||") and not _is_harmless(right):
                made = self.only_if(made, partial(self.value, right), BOOL, made, symbol == "&&")
                continue
            other = ids.get(right) or _WRITERS[right.op](self, right)
            if left.type.form == right.type.form != "matrix":
                made = self.result(_BINARY[symbol][left.type.kind], step.type, made, other)
            elif symbol != "*":
                made = self._by_columns(_BINARY[symbol]["f"], step.type, made, other)
            elif left.type.form == "scalar":
                made = self.result(_PRODUCTS[right.type.form, "scalar"], step.type, other, made)
            else:
                made = self.result(_PRODUCTS[left.type.form, right.type.form], step.type, made, other)
        return made

    def _by_columns(self, opcode: int, of: Type, *matrices: int) -> int:
        columns = [
            self.result(
                opcode, of.element, *[self.result(codes.OpCompositeExtract, of.element, m, n) for m in matrices]
            )
            for n in range(of.count)
        ]
        return self.result(codes.OpCompositeConstruct, of, *columns)

    def _convert(self, node: Node) -> int:
        given, target, operand = node.args[0].type, node.type, self.value(node.args[0])
        if given.kind == "b":
            return self.result(codes.OpSelect, target, operand, *[self.module.number(n, target) for n in (1, 0)])
        if target.kind == "b":
            return self.result(_BINARY["!="][given.kind], target, operand, self.module.number(0, given))
        return self.result(_CONVERSIONS[given.kind + target.kind], target, operand)

    def _bitcast(self, node: Node) -> int:
        return self.result(codes.OpBitcast, node.type, self.value(node.args[0]))

    def _call(self, node: Node) -> int:
        """A pointer must be to a whole variable of the function. Any other place is copied in and out."""
        arguments, copies = [], []
        for argument in node.args:
            if argument.op != "address":
                arguments.append(self.value(argument))
            elif (place := argument.args[0]).op == "variable" and place.space != "private":
                arguments.append(self.ids[place])
            else:
                arguments.append(self.variable(place.type))
                copies.append((self.pointer(place), arguments[-1]))
        for original, copy in copies:
            self.do(codes.OpCopyMemory, copy, original)
        made = self.result(codes.OpFunctionCall, node.type, self.module.functions[node.detail.name], *arguments)
        for original, copy in copies:
            self.do(codes.OpCopyMemory, original, copy)
        return made


_WRITERS: dict[str, Callable[[Expressions, Node], int]] = {
    "constant": Expressions._constant,
    "zero": Expressions._zero,
    "construct": Expressions._construct,
    "load": Expressions._load,
    "index": Expressions._index,
    "member": Expressions._member,
    "swizzle": Expressions._swizzle,
    "unary": Expressions._unary,
    "binary": Expressions._binary,
    "convert": Expressions._convert,
    "bitcast": Expressions._bitcast,
    "call": Expressions._call,
    "builtin": write_builtin,
}
