"""How shaders name and convert element types."""

from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, is_complex, is_float, kind_of
from shadergrad.core.sizes import derived, per_size
from shadergrad.primitives.scalars import SCALARS, shader_kind

_SCALAR_TYPES = {"b": "bool", "i": "i32", "u": "u32", "f": "f32", "l": "vec2u", "c": "vec2f"}
_NARROWING = {
    "float16": "round_to_half({})", "bfloat16": "round_to_bfloat({})",
    "int8": "((({}) << 24u) >> 24u)", "uint8": "(({}) & 255u)",
}  # fmt: skip
_CASTS = {
    "fb": "!equal_f({}, 0.0)", "ib": "({} != 0)", "ub": "({} != 0u)", "lb": "!equal_l({}, vec2u(0u))",
    "fi": "i_from_f({})", "fu": "u_from_f({})", "fl": "l_from_f({})",
    "il": "l_from_i({})", "ul": "vec2u({}, 0u)", "bl": "vec2u(u32({}), 0u)",
    "lf": "f_from_l({})", "li": "i32({}.x)", "lu": "{}.x",
}  # fmt: skip


def scalar_type(dtype: DType) -> str:
    return _SCALAR_TYPES[shader_kind(dtype)]


def lane_of(dtype: DType, quad: str, index: str) -> str:
    """The code for one lane of a quad, by an index that is computed."""
    return f"lane_f({quad}, {index})" if kind_of(dtype) == "f" else f"{quad}[{index}]"


def quad_type(dtype: DType) -> str:
    """The type of four neighbouring elements. Types of eight bytes have none."""
    return f"vec4{kind_of(dtype)}"


def has_quads(*element_types: DType) -> bool:
    return all(dtype.itemsize <= 4 for dtype in element_types)


@per_size
def are_quads(*counts: int) -> int:
    """Whether all are multiples of four, as a uniform: both cases run one program, so one plan serves them."""
    return int(all(count % 4 == 0 for count in counts))


def in_registers(dtype: DType) -> DType:
    """The type that loses nothing of what a shader holds for `dtype`: right for partial results."""
    return dtypes.float32 if is_float(dtype) else dtype


def narrowed(expression: str, dtype: DType) -> str:
    """Small types are computed in 32 bits, then wrapped or rounded."""
    return _NARROWING.get(dtype.name, "{}").format(expression)


def cast(name: str, source: DType, target: DType) -> str:
    if is_complex(source) and not is_complex(target):
        return f"!is_zero_c({name})" if target == dtypes.bool_ else cast(f"{name}.x", dtypes.float32, target)
    if is_complex(target) and not is_complex(source):
        return f"real_c({cast(name, source, dtypes.float32)})"
    if is_float(source) and target == dtypes.uint8:
        return narrowed(f"u32(i_from_f({name}))", target)
    if dtypes.is_bfloat16(target) and dtypes.is_integer(source) and source.itemsize > 2:
        return narrowed(f"sticky_f_from_l({cast(name, source, dtypes.int64)})", target)
    kinds = shader_kind(source) + shader_kind(target)
    return narrowed(
        name if kinds[0] == kinds[1] else _CASTS.get(kinds, scalar_type(target) + "({})").format(name), target
    )


def scalar_call(name: str, dtype: DType, *operands: str) -> str:
    """A row of the scalar table applied to named values of `dtype`."""
    text = SCALARS[name].shader_for(dtype)
    assert text is not None
    return text.format(k=shader_kind(dtype), **dict(zip("xyz", operands, strict=False)))


def _constant_word(data: bytes, dtype: DType, word: int) -> int:
    """One of the 32-bit uniforms that `constant_value` reads."""
    wide = {"f": dtypes.float32, "i": dtypes.int32, "l": dtypes.int64, "c": dtype}.get(
        shader_kind(dtype), dtypes.uint32
    )
    return int(dtypes.decode(data, dtype).astype(wide).reshape(1).view(dtypes.int32)[word])


def constant_uniforms(name: str, data: bytes, dtype: DType) -> dict[str, int]:
    """Uniforms whose names start with "scalar" stay uniforms even with `shape_uniforms=False`."""
    words = range(2 if dtype.itemsize == 8 else 1)
    return {f"scalar_{name}_{word}": derived(_constant_word, data, dtype, word) for word in words}


def constant_value(name: str, dtype: DType) -> str:
    word = f"u.scalar_{name}_0"
    return {
        "b": f"({word} != 0)",
        "i": word,
        "u": f"u32({word})",
        "f": f"bitcast<f32>({word})",
        "l": f"vec2u(u32({word}), u32(u.scalar_{name}_1))",
        "c": f"bitcast<vec2f>(vec2i({word}, u.scalar_{name}_1))",
    }[shader_kind(dtype)]
