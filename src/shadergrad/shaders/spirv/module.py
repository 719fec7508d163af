"""The parts of a module outside its functions: capabilities, types, constants, variables and their decorations."""

import struct
from collections.abc import Collection, Hashable

from shadergrad.shaders.language import needs, types
from shadergrad.shaders.language.tree import Global, Node
from shadergrad.shaders.language.types import BF16, BOOL, F16, U32, Type
from shadergrad.shaders.program import Shader
from shadergrad.shaders.spirv import codes

_STORAGE_CLASSES = {
    "function": codes.StorageClassFunction,
    "pointer": codes.StorageClassFunction,  # other variables are copied in and out
    "private": codes.StorageClassPrivate,
    "workgroup": codes.StorageClassWorkgroup,
    "uniform": codes.StorageClassUniform,
    "read": codes.StorageClassStorageBuffer,
    "read_write": codes.StorageClassStorageBuffer,
}
STANDARD_FUNCTIONS = 1  # the id of GLSL.std.450

_MAGIC, _VERSION = 0x07230203, 0x00010300


def instruction(opcode: int, *operands: int) -> tuple[int, ...]:
    return ((len(operands) + 1) << 16 | opcode, *operands)


def _text(text: str) -> tuple[int, ...]:
    words = len(text) // 4 + 1
    return struct.unpack(f"<{words}I", text.encode().ljust(4 * words, b"\0"))


def _bits(value: float, scalar: Type) -> int:
    if scalar.kind != "f":
        return int(value) & 0xFFFFFFFF
    bits = int.from_bytes(struct.pack("<e" if scalar is F16 else "<f", value), "little")
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 if scalar is BF16 else bits


class _TypeIds(dict[Type, int]):
    def __init__(self, module: "Module") -> None:
        self._module = module

    def __missing__(self, of: Type) -> int:
        made = self[of] = self._module.declare_type(of)
        return made


class Module:
    def __init__(self, needed: Collection[str], *, checks_bounds: bool, rounds_halves: bool, pushes: bool) -> None:
        self.storage_classes = _STORAGE_CLASSES | ({"uniform": codes.StorageClassPushConstant} if pushes else {})
        self.checks_bounds = checks_bounds
        self.streamed: Collection[str] = ()  # the names of buffers that are read once
        self.last_id = STANDARD_FUNCTIONS
        self.code: list[int] = []
        self.types = _TypeIds(self)
        self.ids: dict[Node, int] = {}  # of constants, and of what names stand for
        self.functions: dict[str, int] = {}
        self.capabilities = {codes.CapabilityShader}
        self.has_memory_model = needs.MATRICES in needed  # cooperative matrices require Vulkan's
        self.shares_storage = needs.STORAGE_BARRIERS in needed  # threads read what others wrote to a buffer
        self._rounds_halves = rounds_halves
        self._decorations: list[int] = []
        self._globals: list[int] = []
        self._unique: dict[Hashable, int] = {}
        self._positions: dict[int, int] = {}
        self._inputs: dict[int, int] = {}

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def _decorate(self, target: int, *decoration: int) -> None:
        self._decorations += instruction(codes.OpDecorate, target, *decoration)

    def _decorate_member(self, target: int, member: int, *decoration: int) -> None:
        self._decorations += instruction(codes.OpMemberDecorate, target, member, *decoration)

    def _new_type(self, opcode: int, *operands: int) -> int:
        self._globals += instruction(opcode, made := self.new_id(), *operands)
        return made

    def unique_type(self, *definition: int) -> int:
        return self._unique.get(definition) or self._unique.setdefault(definition, self._new_type(*definition))

    def declare_type(self, of: Type) -> int:
        if of.form == "scalar":
            return self._declare_scalar(of)
        if of.form == "void":
            return self._new_type(codes.OpTypeVoid)
        if of.form == "struct":
            return self._new_type(codes.OpTypeStruct, *[self.types[member] for member in of.detail.values()])
        element = self.types[of.element]
        if of.form == "atomic":
            return element
        if of.form in ("vector", "matrix"):
            return self._new_type(codes.OpTypeVector if of.form == "vector" else codes.OpTypeMatrix, element, of.count)
        if of.form == "cooperative":
            use, rows, columns = of.detail
            operands = map(self.number, (codes.ScopeSubgroup, rows, columns, types.MATRIX_USES.index(use)))
            if of.scalar is BF16:
                self.capabilities.add(codes.CapabilityBFloat16CooperativeMatrixKHR)
            return self._new_type(codes.OpTypeCooperativeMatrixKHR, element, *operands)
        if of.count:
            return self._new_type(codes.OpTypeArray, element, self.number(of.count))
        made = self._new_type(codes.OpTypeRuntimeArray, element)
        self._decorate(made, codes.DecorationArrayStride, of.element.size)
        return made

    def _declare_scalar(self, of: Type) -> int:
        if of is BOOL:
            return self._new_type(codes.OpTypeBool)
        if of.kind != "f":
            return self._new_type(codes.OpTypeInt, 32, int(of.kind == "i"))
        if of is BF16:
            self.capabilities.add(codes.CapabilityBFloat16TypeKHR)
            return self._new_type(codes.OpTypeFloat, 16, codes.FPEncodingBFloat16KHR)
        if of is F16:
            self.capabilities.add(codes.CapabilityFloat16)
        return self._new_type(codes.OpTypeFloat, 8 * of.size)

    def pointer_type(self, of: Type, storage_class: int) -> int:
        definition = (codes.OpTypePointer, storage_class, self.types[of])
        return self._unique.get(definition) or self.unique_type(*definition)

    def position(self, value: int) -> int:
        """`number`, for the indices that nearly every access has."""
        return self._positions.get(value) or self._positions.setdefault(value, self.number(value))

    def unique_constant(self, opcode: int, of: Type, *operands: int) -> int:
        key = (opcode, of, operands)
        if not (made := self._unique.get(key)):
            type_id = self.types[of]
            made = self._unique[key] = self.new_id()
            self._globals += instruction(opcode, type_id, made, *operands)
        return made

    def number(self, value: float, of: Type = U32) -> int:
        """A constant scalar, or a vector that has it in every lane."""
        if of.form == "vector":
            return self.unique_constant(codes.OpConstantComposite, of, *[self.number(value, of.element)] * of.count)
        if of is BOOL:
            return self.unique_constant(codes.OpConstantTrue if value else codes.OpConstantFalse, of)
        return self.unique_constant(codes.OpConstant, of, _bits(value, of))

    def _variable(self, pointer_type: int, storage_class: int, *value: int) -> int:
        self._globals += instruction(codes.OpVariable, pointer_type, made := self.new_id(), storage_class, *value)
        return made

    def table(self, of: Type, value: int) -> int:
        """A variable that holds a constant, since only variables take an index that isn't constant."""
        if (key := ("table", value)) not in self._unique:
            private = codes.StorageClassPrivate
            self._unique[key] = self._variable(self.pointer_type(of, private), private, value)
        return self._unique[key]

    def input(self, builtin: int, of: Type) -> int:
        if builtin not in self._inputs:
            pointer_type = self.pointer_type(of, codes.StorageClassInput)
            self._inputs[builtin] = self._variable(pointer_type, codes.StorageClassInput)
            self._decorate(self._inputs[builtin], codes.DecorationBuiltIn, builtin)
        return self._inputs[builtin]

    def declare(self, declaration: Global) -> None:
        variable, _, binding = declaration
        storage_class = self.storage_classes[variable.space]
        if binding is None:
            self.ids[variable] = self._variable(self.pointer_type(variable.type, storage_class), storage_class)
            return
        if variable.space == "uniform":  # a struct of i32
            block = self.types[variable.type]
            for member in range(variable.type.count):
                self._decorate_member(block, member, codes.DecorationOffset, 4 * member)
        else:
            block = self._new_type(codes.OpTypeStruct, self.types[variable.type])
            self._decorate_member(block, 0, codes.DecorationOffset, 0)
            if variable.space == "read":
                self._decorate_member(block, 0, codes.DecorationNonWritable)
            elif self.shares_storage and not self.has_memory_model:
                self._decorate_member(block, 0, codes.DecorationCoherent)
        self._decorate(block, codes.DecorationBlock)
        made = self._variable(self.unique_type(codes.OpTypePointer, storage_class, block), storage_class)
        self.ids[variable] = made
        if storage_class == codes.StorageClassPushConstant:
            return
        self._decorate(made, codes.DecorationDescriptorSet, 0)
        self._decorate(made, codes.DecorationBinding, binding)
        if variable.space != "uniform":  # as in WebGPU, a buffer that is written is bound only once
            self._decorate(made, codes.DecorationRestrict)

    def finished(self, entry: int, shader: Shader) -> bytes:
        capabilities, extensions = set(self.capabilities), []
        modes: list[tuple[int, ...]] = [(codes.ExecutionModeLocalSize, shader.threads, 1, 1)]
        if self.has_memory_model:
            capabilities |= {codes.CapabilityVulkanMemoryModel, codes.CapabilityCooperativeMatrixKHR}
            extensions += ["SPV_KHR_vulkan_memory_model", "SPV_KHR_cooperative_matrix"]
        if BF16 in self.types:
            extensions.append("SPV_KHR_bfloat16")
        if F16 in self.types and self._rounds_halves:
            capabilities |= {codes.CapabilityRoundingModeRTE, codes.CapabilityDenormPreserve}
            extensions.append("SPV_KHR_float_controls")
            modes += [(codes.ExecutionModeRoundingModeRTE, 16), (codes.ExecutionModeDenormPreserve, 16)]
        memory_model = codes.MemoryModelVulkan if self.has_memory_model else codes.MemoryModelGLSL450
        head = [
            (_MAGIC, _VERSION, 0, self.last_id + 1, 0),
            *(instruction(codes.OpCapability, capability) for capability in sorted(capabilities)),
            *(instruction(codes.OpExtension, *_text(name)) for name in extensions),
            instruction(codes.OpExtInstImport, STANDARD_FUNCTIONS, *_text("GLSL.std.450")),
            instruction(codes.OpMemoryModel, codes.AddressingModelLogical, memory_model),
            instruction(
                codes.OpEntryPoint, codes.ExecutionModelGLCompute, entry, *_text("main"), *self._inputs.values()
            ),
            *(instruction(codes.OpExecutionMode, entry, *mode) for mode in modes),
        ]
        words = [word for part in head for word in part] + self._decorations + self._globals + self.code
        return struct.pack(f"={len(words)}I", *words)
