"""Writing calls of built-in functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shadergrad.shaders.language import collectives
from shadergrad.shaders.language.tree import Node
from shadergrad.shaders.language.types import BOOL, I32, U32, VOID, with_scalar
from shadergrad.shaders.spirv import codes

if TYPE_CHECKING:
    from shadergrad.shaders.spirv.expressions import Expressions

_SAME_NAME = (
    "acos acosh asin asinh atan atanh atan2 ceil cos cosh cross degrees determinant distance exp exp2 faceForward "
    "floor fma fract inverseSqrt length log log2 normalize pow radians reflect refract sin sinh sqrt step tan "
    "tanh trunc"
)
_STANDARD: dict[str, int] = {
    **{name: getattr(codes, f"GLSLstd450{name[0].upper()}{name[1:]}") for name in _SAME_NAME.split()},
    "round": codes.GLSLstd450RoundEven,
    "mix": codes.GLSLstd450FMix,
    "pack2x16float": codes.GLSLstd450PackHalf2x16,
    "unpack2x16float": codes.GLSLstd450UnpackHalf2x16,
}
_CORE = {"dot": codes.OpDot, "all": codes.OpAll, "any": codes.OpAny, "transpose": codes.OpTranspose}
# For floats, and signed and unsigned integers.
_STANDARD_BY_KIND = {
    "abs": (codes.GLSLstd450FAbs, codes.GLSLstd450SAbs),
    "sign": (codes.GLSLstd450FSign, codes.GLSLstd450SSign),
    "min": (codes.GLSLstd450FMin, codes.GLSLstd450SMin, codes.GLSLstd450UMin),
    "max": (codes.GLSLstd450FMax, codes.GLSLstd450SMax, codes.GLSLstd450UMax),
}
_SUBGROUP_SUM = (codes.OpGroupNonUniformFAdd, codes.OpGroupNonUniformIAdd, codes.OpGroupNonUniformIAdd)
_REDUCTIONS = {
    "subgroupAdd": _SUBGROUP_SUM,
    "subgroupInclusiveAdd": _SUBGROUP_SUM,
    "subgroupExclusiveAdd": _SUBGROUP_SUM,
    "subgroupMul": (codes.OpGroupNonUniformFMul, codes.OpGroupNonUniformIMul, codes.OpGroupNonUniformIMul),
    "subgroupMin": (codes.OpGroupNonUniformFMin, codes.OpGroupNonUniformSMin, codes.OpGroupNonUniformUMin),
    "subgroupMax": (codes.OpGroupNonUniformFMax, codes.OpGroupNonUniformSMax, codes.OpGroupNonUniformUMax),
    "subgroupAnd": (codes.OpGroupNonUniformBitwiseAnd,) * 3,
    "subgroupOr": (codes.OpGroupNonUniformBitwiseOr,) * 3,
    "subgroupXor": (codes.OpGroupNonUniformBitwiseXor,) * 3,
}
_SCANS = {
    "subgroupInclusiveAdd": codes.GroupOperationInclusiveScan,
    "subgroupExclusiveAdd": codes.GroupOperationExclusiveScan,
}
_SHUFFLES = {"subgroupShuffle": codes.OpGroupNonUniformShuffle, "subgroupShuffleXor": codes.OpGroupNonUniformShuffleXor}
_SUBGROUP_INPUTS = {
    "subgroupId": codes.BuiltInSubgroupId,
    "subgroupCount": codes.BuiltInNumSubgroups,
    "subgroupSize": codes.BuiltInSubgroupSize,
    "subgroupInvocationId": codes.BuiltInSubgroupLocalInvocationId,
}
_BARRIERS = {
    "workgroupBarrier": (codes.ScopeWorkgroup, codes.MemorySemanticsWorkgroupMemory),
    "storageBarrier": (codes.ScopeWorkgroup, codes.MemorySemanticsUniformMemory),
    "subgroupBarrier": (codes.ScopeSubgroup, codes.MemorySemanticsWorkgroupMemory),
}
# For signed and unsigned integers, where they differ.
_ATOMICS = {
    "atomicLoad": (codes.OpAtomicLoad,),
    "atomicStore": (codes.OpAtomicStore,),
    "atomicAdd": (codes.OpAtomicIAdd,),
    "atomicSub": (codes.OpAtomicISub,),
    "atomicMin": (codes.OpAtomicSMin, codes.OpAtomicUMin),
    "atomicMax": (codes.OpAtomicSMax, codes.OpAtomicUMax),
    "atomicAnd": (codes.OpAtomicAnd,),
    "atomicOr": (codes.OpAtomicOr,),
    "atomicXor": (codes.OpAtomicXor,),
    "atomicExchange": (codes.OpAtomicExchange,),
    "atomicCompareExchangeWeak": (codes.OpAtomicCompareExchange,),
}


def _atomic(writer: Expressions, node: Node) -> int:
    module, place = writer.module, node.args[0].args[0]
    widest = codes.ScopeQueueFamily if module.has_memory_model else codes.ScopeDevice
    scope, relaxed = module.number(codes.ScopeWorkgroup if place.space == "workgroup" else widest), module.number(0)
    opcode = _ATOMICS[node.detail][0 if place.type.element is I32 else -1]
    pointer, operands = writer.pointer(place), writer.values(node.args[1:])
    if opcode == codes.OpAtomicStore:
        writer.do(opcode, pointer, scope, relaxed, *operands)
        return 0
    if opcode == codes.OpAtomicCompareExchange:
        operands = [relaxed, *reversed(operands)]
    return writer.result(opcode, node.type, pointer, scope, relaxed, *operands)


def _unsigned(writer: Expressions, node: Node) -> int:
    return writer.value(node) if node.type is U32 else writer.result(codes.OpBitcast, U32, writer.value(node))


def _subgroup(writer: Expressions, node: Node) -> int:
    module, name = writer.module, node.detail
    module.capabilities.add(codes.CapabilityGroupNonUniform)
    if name in _SUBGROUP_INPUTS:
        return writer.result(codes.OpLoad, I32, module.input(_SUBGROUP_INPUTS[name], I32))
    scope, operand = module.number(codes.ScopeSubgroup), writer.value(node.args[0])
    if name in _SHUFFLES:
        module.capabilities.add(codes.CapabilityGroupNonUniformShuffle)
        return writer.result(_SHUFFLES[name], node.type, scope, operand, _unsigned(writer, node.args[1]))
    module.capabilities.add(codes.CapabilityGroupNonUniformArithmetic)
    opcode = _REDUCTIONS[name]["fiu".index(node.type.kind)]
    return writer.result(opcode, node.type, scope, _SCANS.get(name, codes.GroupOperationReduce), operand)


def _lines_fit(writer: Expressions, array: Node, offset: int, stride: int, lines: int, line_bytes: int) -> int:
    """Whether `lines` lines from `offset` on, `stride` elements apart, are in the array. No step can overflow."""
    number, result = writer.module.number, writer.result
    length = number(array.type.count) if array.type.count else writer.length(array)
    line = number(-(-line_bytes // array.type.element.size))
    last_start = result(codes.OpISub, U32, length, line)
    widest = result(codes.OpUDiv, U32, result(codes.OpISub, U32, last_start, offset), number(max(lines - 1, 1)))
    first, second, third = (
        result(codes.OpULessThanEqual, BOOL, *pair) for pair in ((line, length), (offset, last_start), (stride, widest))
    )
    return result(codes.OpLogicalAnd, BOOL, result(codes.OpLogicalAnd, BOOL, first, second), third)


def _transfer(writer: Expressions, node: Node) -> int:
    """With bounds checks, a matrix that isn't wholly inside its array loads as zero, and isn't stored."""
    array, is_load = node.args[0].args[0], node.type is not VOID
    offset, stride = _unsigned(writer, node.args[1]), _unsigned(writer, node.args[2])
    matrix, stored = (node.type, 0) if is_load else (node.args[3].type, writer.value(node.args[3]))
    by_columns = node.detail.endswith("Columns")
    layout = codes.CooperativeMatrixLayoutColumnMajorKHR if by_columns else codes.CooperativeMatrixLayoutRowMajorKHR

    def transfer() -> int:
        pointer, layout_id = writer.pointer(array, offset, of=array.type.element), writer.module.number(layout)
        if not array.type.count:
            # An unused load, which drivers drop. Khronos's validation layer (1.4.341) overlooks matrix transfers, and
            # then reports a hazard on a buffer that has no other access.
            writer.result(codes.OpLoad, array.type.element, pointer)
        if is_load:
            access = writer.access(array.space, codes.MemoryAccessMakePointerVisible) or (0,)
            return writer.result(codes.OpCooperativeMatrixLoadKHR, matrix, pointer, layout_id, stride, *access)
        access = writer.access(array.space, codes.MemoryAccessMakePointerAvailable) or (0,)
        writer.do(codes.OpCooperativeMatrixStoreKHR, pointer, stored, layout_id, stride, *access)
        return 0

    if not writer.module.checks_bounds:
        return transfer()
    lines, width = matrix.detail[:0:-1] if by_columns else matrix.detail[1:]
    fits = _lines_fit(writer, array, offset, stride, lines, width * matrix.scalar.size)
    return writer.only_if(fits, transfer, matrix, writer.value(Node("zero", matrix)) if is_load else 0)


def _on_values(writer: Expressions, node: Node) -> int:
    name, of, operands = node.detail, node.type, writer.values(node.args)
    if name == "select":
        if_false, if_true, condition = operands
        if node.args[2].type.form != of.form:  # SPIR-V 1.3 wants a condition for each lane
            condition = writer.result(codes.OpCompositeConstruct, with_scalar(of, BOOL), *[condition] * of.count)
        return writer.result(codes.OpSelect, of, condition, if_true, if_false)
    if name in _STANDARD_BY_KIND:
        return writer.standard(_STANDARD_BY_KIND[name]["fiu".index(of.kind)], of, *operands)
    if name == "clamp":  # the instruction for it is undefined if the bounds cross
        x, low, high = operands
        if of.kind == "f":  # these give a bound for NaN, so that converting the result to an integer is defined
            larger, smaller = codes.GLSLstd450NMax, codes.GLSLstd450NMin
        else:
            larger, smaller = (_STANDARD_BY_KIND[end]["fiu".index(of.kind)] for end in ("max", "min"))
        return writer.standard(smaller, of, writer.standard(larger, of, x, low), high)
    if name == "matrixMultiplyAdd":
        return writer.result(codes.OpCooperativeMatrixMulAddKHR, of, *operands)
    if name in _CORE:
        return writer.result(_CORE[name], of, *operands)
    return writer.standard(_STANDARD[name], of, *operands)


def write_builtin(writer: Expressions, node: Node) -> int:
    """The id of the result, or 0 if there is none."""
    name, module = node.detail, writer.module
    if name in _BARRIERS:
        scope, memory = _BARRIERS[name]
        if scope == codes.ScopeSubgroup:
            module.capabilities.add(codes.CapabilityGroupNonUniform)
        semantics = module.number(memory | codes.MemorySemanticsAcquireRelease)
        writer.do(codes.OpControlBarrier, module.number(scope), module.number(scope), semantics)
        return 0
    if name in _ATOMICS:
        return _atomic(writer, node)
    if name.startswith("subgroup"):
        return _subgroup(writer, node)
    if name in collectives.MATRIX_LOADS or name in collectives.MATRIX_STORES:
        return _transfer(writer, node)
    if name == "matrixLength":
        length = writer.result(codes.OpCooperativeMatrixLengthKHR, U32, module.types[node.args[0].type])
        return writer.result(codes.OpBitcast, I32, length)
    if name == "arrayLength":
        return writer.length(node.args[0].args[0])
    return _on_values(writer, node)
