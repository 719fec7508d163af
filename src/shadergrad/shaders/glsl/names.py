"""Names and types as GLSL spells them."""

import re
from functools import lru_cache

from shadergrad.shaders.language.types import Type

_SCALARS = {"f": "float", "i": "int", "u": "uint", "b": "bool"}
_OWN_PREFIX = "sg_"
# GLSL's keywords and reserved words, the built-in functions that we call, and what a shader's frame declares.
_TAKEN = """
active asm atomic_uint attribute bool break buffer case cast centroid class coherent common const continue default
discard do double else enum extern external false filter fixed flat float for goto half highp if in inline inout input
int interface invariant layout long lowp mediump namespace noinline noperspective out output packed partition patch
precise precision public readonly resource restrict return row_major sample shared short sizeof smooth static struct
subroutine superp switch template this true typedef uint uniform union unsigned using varying void volatile while
writeonly main uniforms defined
abs acos acosh all any asin asinh atan atanh barrier ceil clamp cos cosh cross degrees determinant distance dot equal
exp exp2 faceforward floatBitsToInt floatBitsToUint floor fract greaterThan greaterThanEqual intBitsToFloat inversesqrt
length lessThan lessThanEqual log log2 max memoryBarrierBuffer memoryBarrierShared min mix normalize not notEqual
packHalf2x16 pow radians reflect refract roundEven sign sin sinh sqrt step tan tanh transpose trunc uintBitsToFloat
unpackHalf2x16
"""
_RESERVED = frozenset(_TAKEN.split())
_UNUSABLE = re.compile(r"^gl_|^GL_|__|[^A-Za-z0-9_]")
_LIKE_A_TAKEN_NAME = re.compile(
    rf"{_OWN_PREFIX}|Block\d|atomic[A-Z]|[a-z]?\d*(vec|mat)\d|[iu]?(sampler|image)([123]D|Cube|Buffer)|(u?int|float)\d+_t"
)
_ESCAPES = {"_": "_u", "'": "_q"}


@lru_cache(4096)
def name_of(name: str) -> str:
    """Itself where GLSL allows that. No two names become the same."""
    is_accessor = name.endswith("_at")  # a user's own GLSL calls it by this name
    if not _UNUSABLE.search(name) and (is_accessor or not (name in _RESERVED or _LIKE_A_TAKEN_NAME.match(name))):
        return name
    return _OWN_PREFIX + "n" + re.sub(r"[^A-Za-z0-9]", lambda sign: _ESCAPES.get(sign[0], f"_x{ord(sign[0])}x"), name)


@lru_cache(256)
def type_name(of: Type) -> str:
    if of.form == "vector":
        return f"{of.kind.strip('f')}vec{of.count}"
    if of.form == "matrix":
        return f"mat{of.count}x{of.element.count}"
    if of.form == "array":
        innermost, bracket, inner_sizes = type_name(of.element).partition("[")
        return f"{innermost}[{of.count}]{bracket}{inner_sizes}"
    if of.form == "struct":
        return name_of(of.name)
    return "void" if of.form == "void" else _SCALARS[of.element.kind]
