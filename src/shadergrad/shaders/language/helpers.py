"""Built-in functions and operators that are written in WGSL, since a target lacks them or defines them differently.

The parameters are a, b, c and d. T is the type of a, S its scalar, U, I and B the same shape of u32, i32 and bool, and
R the result's type.
"""

from shadergrad.shaders.language.tree import Node, Signature
from shadergrad.shaders.language.types import BOOL, I32, U32, Type, with_scalar

_SMEARED = "var v = U(a); " + "".join(f"v |= v >> U({n}); " for n in (1, 2, 4, 8, 16))
_BYTES = "vec4u(0, 8, 16, 24)"
_FIELD = "let first = min({}, 32u); let count = min({}, 32u - first);"

DEFINITIONS = {
    # Operators. A zero divisor, and the one quotient that overflows, divide by one.
    "divide": "return uncheckedDivide(a, select(b, T(1), (b == T(0)) | ((a == T(-2147483648)) & (b == T(-1)))));",
    "remainder": "return select(a - a / b * b, T(0), b == T(0));",
    "floatRemainder": "return a - b * trunc(a / b);",
    # Taking its operands as parameters evaluates both, which a conditional expression doesn't.
    "select": "return select(a, b, c);",
    "exchanged": "return R(a, a == b);",
    "dot": "let p = a * b; var sum = S(0); for (var n = 0; n < LANES; n++) { sum += p[n]; } return sum;",
    "saturate": "return clamp(a, T(0), T(1));",
    "smoothstep": "let t = saturate((c - a) / (b - a)); return t * t * (3 - 2 * t);",
    "modf": "return R(a - trunc(a), trunc(a));",
    "frexp": """
        let bits = bitcast<U>(a);
        let is_zero = (bits & U(0x7f800000)) == U(0);
        let fraction = bitcast<T>((bits & U(0x807fffff)) | U(0x3f000000));
        return R(select(fraction, a, is_zero), select(I((bits >> U(23)) & U(255)) - 126, I(0), is_zero));""",
    "ldexp": """
        let n = clamp(b, I(-252), I(254));
        let part = bitcast<T>(bitcast<U>(a * bitcast<T>(((n >> U(1)) + 127) << U(23))));
        return part * bitcast<T>((n - (n >> U(1)) + 127) << U(23));""",
    "quantizeToF16": """
        let size = bitcast<U>(abs(a));
        let normal = bitcast<T>((size + 0xfff + ((size >> U(13)) & U(1))) & U(0xffffe000));
        let small = round(abs(a) * 0x1p24) * 0x1p-24;
        return sign(a) * select(normal, small, size < U(0x38800000));""",
    "countOneBits": """
        var v = U(a) - ((U(a) >> U(1)) & U(0x55555555));
        v = (v & U(0x33333333)) + ((v >> U(2)) & U(0x33333333));
        return T((((v + (v >> U(4))) & U(0x0f0f0f0f)) * 0x01010101) >> U(24));""",
    "countLeadingZeros": _SMEARED + "return T(countOneBits(~v));",
    "countTrailingZeros": "return countOneBits(~a & (a - 1));",
    "firstLeadingBit": "return 31 - countLeadingZeros(select(a, ~a, a < T(0)));",
    "firstTrailingBit": "return select(countTrailingZeros(a), ~T(0), a == T(0));",
    "reverseBits": "var v = U(a); "
    + "".join(
        f"v = ((v >> U({n})) & U({0xFFFFFFFF // (2**n + 1)})) | ((v & U({0xFFFFFFFF // (2**n + 1)})) << U({n})); "
        for n in (1, 2, 4, 8, 16)
    )
    + "return T(v);",
    "extractBits": _FIELD.format("b", "c")
    + "return select((a << U(32 - first - count)) >> U(32 - count), T(0), count == 0);",
    "insertBits": _FIELD.format("c", "d")
    + """let mask = T(U(select((~0u >> (32 - count)) << first, 0u, count == 0)));
        return (a & ~mask) | ((b << U(first)) & mask);""",
    "pack4xU8": f"let v = (a & vec4u(255)) << {_BYTES}; return v.x | v.y | v.z | v.w;",
    "pack4xI8": "return pack4xU8(vec4u(a));",
    "pack4xU8Clamp": "return pack4xU8(min(a, T(255)));",
    "pack4xI8Clamp": "return pack4xI8(clamp(a, T(-128), T(127)));",
    "pack4x8unorm": "return pack4xU8(U(0.5 + 255 * saturate(a)));",
    "pack4x8snorm": "return pack4xI8(I(floor(0.5 + 127 * clamp(a, T(-1), T(1)))));",
    "pack2x16unorm": "let v = U(0.5 + 65535 * saturate(a)); return v.x | (v.y << 16);",
    "pack2x16snorm": "let v = U(I(floor(0.5 + 32767 * clamp(a, T(-1), T(1))))); return (v.x & 65535) | (v.y << 16);",
    "unpack4xU8": f"return (R(a) >> {_BYTES}) & R(255);",
    "unpack4xI8": f"return (R(i32(a)) << {_BYTES}.wzyx) >> vec4u(24);",
    "unpack4x8unorm": "return R(unpack4xU8(a)) / 255;",
    "unpack4x8snorm": "return max(R(unpack4xI8(a)) / 127, R(-1));",
    "unpack2x16unorm": "return R(vec2(a & 65535, a >> 16)) / 65535;",
    "unpack2x16snorm": "return max(R(vec2(i32(a << 16), i32(a)) >> vec2u(16)) / 32767, R(-1));",
    "dot4U8Packed": "return dot(unpack4xU8(a), unpack4xU8(b));",
    "dot4I8Packed": "return dot(unpack4xI8(a), unpack4xI8(b));",
}


def helper_call(name: str, arguments: tuple[Node, ...], result: Type) -> Node:
    parameters = tuple(argument.type for argument in arguments)
    shapes = dict.fromkeys(f"{of.scalar}x{of.count}" if of.count else of.name for of in parameters)
    return Node("call", result, arguments, Signature("'".join([name, *shapes]), parameters, result, False, name))


def type_names(signature: Signature) -> dict[str, Type]:
    first = signature.parameters[0]
    shaped = {name: with_scalar(first, scalar) for name, scalar in (("U", U32), ("I", I32), ("B", BOOL))}
    return {"T": first, "S": first.scalar, "R": signature.result, **shaped}
