"""The types of WGSL's built-in functions. Those that threads perform together are in `collectives`."""

from shadergrad.shaders.language import types
from shadergrad.shaders.language.constants import FOLDS, coerced, common_scalar, folded, in_scalar, made_concrete
from shadergrad.shaders.language.helpers import DEFINITIONS, helper_call
from shadergrad.shaders.language.operators import splat
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Node, has_effects
from shadergrad.shaders.language.types import ABSTRACT_FLOAT, ABSTRACT_INT, BF16, BOOL, I32, U32, Type, with_scalar

# The kinds of scalar that T may have, the parameters and the result. T is a scalar or a vector, V only a vector,
# S their scalar, and I the same shape of i32.
_TABLE = {
    "f: T -> T": "acos acosh asin asinh atan atanh ceil cos cosh degrees exp exp2 floor fract inverseSqrt log log2 "
    "quantizeToF16 radians round saturate sin sinh sqrt tan tanh trunc modf frexp",
    "f: T T -> T": "atan2 pow step",
    "f: T T T -> T": "fma mix smoothstep",
    "f: T I -> T": "ldexp",
    "f: T -> S": "length",
    "f: T T -> S": "distance",
    "f: V -> V": "normalize",
    "f: V V -> V": "reflect",
    "f: V V V -> V": "faceForward",
    "f: V V S -> V": "refract",
    "f: vec3f vec3f -> vec3f": "cross",
    "fi: T -> T": "sign",
    "fiu: T -> T": "abs subgroupAdd subgroupMul subgroupMin subgroupMax subgroupInclusiveAdd subgroupExclusiveAdd",
    "fiu: T T -> T": "min max",
    "fiu: T T T -> T": "clamp",
    "fiu: V V -> S": "dot",
    "fiu: T index -> T": "subgroupShuffle subgroupShuffleXor",
    "iu: T T -> T": "uncheckedDivide",  # ours: the targets' own operators
    "u: T T -> T": "uncheckedRemainder",
    "iu: T -> T": "countOneBits countLeadingZeros countTrailingZeros firstLeadingBit firstTrailingBit reverseBits "
    "subgroupAnd subgroupOr subgroupXor",
    "iu: T u32 u32 -> T": "extractBits",
    "iu: T T u32 u32 -> T": "insertBits",
    "b: T -> bool": "all any",
    ": -> i32": "subgroupId subgroupCount subgroupSize subgroupInvocationId",
    ": -> nothing": "workgroupBarrier storageBarrier subgroupBarrier",
    ": vec2f -> u32": "pack2x16float pack2x16unorm pack2x16snorm",
    ": vec4f -> u32": "pack4x8unorm pack4x8snorm",
    ": vec4u -> u32": "pack4xU8 pack4xU8Clamp",
    ": vec4i -> u32": "pack4xI8 pack4xI8Clamp",
    ": u32 -> vec2f": "unpack2x16float unpack2x16unorm unpack2x16snorm",
    ": u32 -> vec4f": "unpack4x8unorm unpack4x8snorm",
    ": u32 -> vec4u": "unpack4xU8",
    ": u32 -> vec4i": "unpack4xI8",
    ": u32 u32 -> u32": "dot4U8Packed",
    ": u32 u32 -> i32": "dot4I8Packed",
}
_SIGNATURES = {
    name: (row.partition(":")[0], row.partition(":")[2].replace("->", "").split())
    for row, names in _TABLE.items()
    for name in names.split()
}
_OTHERS = {"select": 3, "transpose": 1, "determinant": 1, "arrayLength": 1, "texelFetch": 3, "textureSize": 2}
NAMES = {*_SIGNATURES, *_OTHERS}


def no_overload(name: str, arguments: list[Node]) -> ShaderError:
    return ShaderError(f"{name} doesn't take ({', '.join(argument.type.name for argument in arguments)})")


def as_index(node: Node) -> Node:
    return node if node.type is U32 else coerced(node, I32)


def _select(if_false: Node, if_true: Node, condition: Node) -> Node:
    scalar = common_scalar((if_false, if_true))
    if_false = in_scalar(if_false, scalar)
    of = if_false.type
    if of.form not in ("scalar", "vector") or condition.type not in (BOOL, with_scalar(of, BOOL)):
        raise no_overload("select", [if_false, if_true, condition])
    if_true = coerced(if_true, of)
    if known := folded(FOLDS["select"], (if_false, if_true, condition), of):
        return known
    arguments = (made_concrete(if_false), made_concrete(if_true), condition)
    if has_effects(if_false) or has_effects(if_true):
        return helper_call("select", arguments, arguments[0].type)
    return Node("builtin", arguments[0].type, arguments, "select")


def _other(name: str, arguments: list[Node]) -> Node:
    if name == "select":
        return _select(*arguments)
    arguments = list(map(made_concrete, arguments))
    of, result = arguments[0].type, None
    if name == "transpose" and of.form == "matrix":
        result = types.matrix(of.scalar, of.element.count, of.count)
    elif name == "determinant" and of.form == "matrix" and of.count == of.element.count:
        result = of.scalar
    elif name == "arrayLength" and of.form == "pointer" and (of.element.form, of.element.count) == ("array", 0):
        result = U32
    elif name in ("texelFetch", "textureSize") and of.form == "texture":
        result = types.vector(of.element, 4) if name == "texelFetch" else types.vector(I32, 2)
    if result is None:
        raise no_overload(name, arguments)
    return Node("builtin", result, tuple(arguments), name)


def _generic_types(name: str, arguments: list[Node], kinds: str, parameters: list[str]) -> dict[str, Type]:
    generic = [x for x, parameter in zip(arguments, parameters, strict=True) if parameter in ("T", "V", "S")]
    if not generic:
        return {}
    scalar = common_scalar(generic)
    if scalar is ABSTRACT_INT and "i" not in kinds:
        scalar = ABSTRACT_FLOAT
    of = with_scalar(generic[0].type, scalar)
    forms = ("vector",) if "V" in parameters else ("scalar", "vector")
    if of.form not in forms or of.kind not in kinds or scalar is BF16:
        raise no_overload(name, arguments)
    return {"T": of, "V": of, "S": scalar, "I": with_scalar(of, I32)}


def _from_table(name: str, arguments: list[Node]) -> Node:
    kinds, (*parameters, result_name) = _SIGNATURES[name]
    if name == "mix":
        arguments[2] = splat(arguments[2], arguments[0].type)
    generic = _generic_types(name, arguments, kinds, parameters)
    if name in FOLDS and (known := folded(FOLDS[name], [coerced(x, generic["T"]) for x in arguments], generic["T"])):
        return known

    def named(word: str) -> Type:
        return types.concrete(generic.get(word) or types.PREDECLARED.get(word, types.VOID))

    given = tuple(
        as_index(x) if word == "index" else coerced(x, named(word))
        for x, word in zip(arguments, parameters, strict=True)
    )
    result = named(result_name)
    if name in ("modf", "frexp"):
        second = {"whole": result} if name == "modf" else {"exp": named("I")}
        result = types.struct(f"{name}'result{result.count}", {"fract": result, **second})
    if name in ("uncheckedDivide", "uncheckedRemainder"):
        return Node("binary", result, given, "/" if name == "uncheckedDivide" else "%")
    if (name == "abs" and result.kind == "u") or (name in ("all", "any") and given[0].type is BOOL):
        return given[0]
    if name in DEFINITIONS and not (name == "dot" and result.kind == "f"):
        return helper_call(name, given, result)
    return Node("builtin", result, given, name)


def builtin(name: str, arguments: list[Node]) -> Node:
    if len(arguments) != (_OTHERS.get(name) or len(_SIGNATURES[name][1]) - 1):
        raise no_overload(name, arguments)
    return _other(name, arguments) if name in _OTHERS else _from_table(name, arguments)
