"""A shader as GLSL: version 330 for the fragment stage, 430 for the compute stage."""

import re

from shadergrad.core.dtypes import DType, is_bfloat16
from shadergrad.primitives.scalars import shader_kind
from shadergrad.shaders.assembly import assemble
from shadergrad.shaders.program import GRID_WIDTH, Shader

_PREFIXES = {"f": "", "i": "i", "u": "u", "b": "b"}
_NAMES = {
    "f32": "float",
    "i32": "int",
    "u32": "uint",
    **{f"vec{n}{kind}": f"{prefix}vec{n}" for n in (2, 3, 4) for kind, prefix in _PREFIXES.items()},
    "round": "roundEven",
    "atan2": "atan",
    "inverseSqrt": "inversesqrt",
    "pack2x16float": "packHalf2x16",
    "unpack2x16float": "unpackHalf2x16",
}
_VERBATIM = "//verbatim glsl"
_TYPE = r"(array<[^;=]*>|\w+)"

# `bitcast` works between float and either integer type. Between the two integer types, use their constructors.
_PRELUDE = """\
#define select(if_false, if_true, condition) ((condition) ? (if_true) : (if_false))
#define bitcast_i32 floatBitsToInt
#define bitcast_u32 floatBitsToUint
float bitcast_f32(int bits) { return intBitsToFloat(bits); }
float bitcast_f32(uint bits) { return uintBitsToFloat(bits); }
"""

VERTEX_SOURCE = """\
#version 330
// One triangle that covers the viewport.
void main() { gl_Position = vec4(float((gl_VertexID & 1) * 4 - 1), float((gl_VertexID & 2) * 2 - 1), 0.0, 1.0); }
"""


def _declaration(name: str, type_name: str | None) -> str:
    """A declaration without a type is an index."""
    if array := re.fullmatch(r"array<(\w+),\s*(.*)>", type_name or ""):
        return f"{array[1]} {name}[{array[2]}]"
    return f"{type_name or 'int'} {name}"


def _function(match: re.Match[str]) -> str:
    parameters = re.sub(r"(\w+):\s*(\w+)", r"\2 \1", match[2])
    return f"{match[3] or 'void'} {match[1]}({parameters})"


def _variable(match: re.Match[str]) -> str:
    qualifier = {"const": "const ", "var<workgroup>": "shared "}.get(match[1], "")
    return qualifier + _declaration(match[2], match[3])


def verbatim(glsl: str) -> str:
    """Text that is GLSL already, marked so that `translate` leaves it alone."""
    return f"{_VERBATIM}\n{glsl}\n{_VERBATIM}"


def translate(code: str) -> str:
    """From the common dialect, keeping the lines."""
    return "".join(part if index % 2 else _translate(part) for index, part in enumerate(code.split(_VERBATIM)))


def _translate(code: str) -> str:
    code = re.sub(r"//.*", "", code)
    code = re.sub(r"\bfn (\w+)\(([^)]*)\)(?:\s*->\s*(\w+))?", _function, code)
    code = re.sub(rf"\b(let|const|var<workgroup>|var<private>|var) (\w+)(?::\s*{_TYPE})?", _variable, code)
    code = re.sub(r"bitcast<(\w+)>", r"bitcast_\1", code)
    code = code.replace("workgroupBarrier()", "memoryBarrierShared(); barrier()")
    return re.sub(r"\b\w+\b", lambda word: _NAMES.get(word[0], word[0]), code)


def _texel_prefix(dtype: DType) -> str:
    return "u" if is_bfloat16(dtype) else {"f": "", "i": "i"}.get(shader_kind(dtype), "u")


def glsl_source(shader: Shader) -> str:
    code, read, written = assemble(shader)
    lines = [f"uniform ivec4 uniforms[{-(-len(shader.uniforms) // 4)}];"]
    if shader.stage == "fragment":
        lines += [f"uniform {_texel_prefix(dtype)}sampler2D {name}_texture;" for name, dtype, _ in shader.inputs]
        texel = f"{_texel_prefix(shader.output.dtype)}vec4"
        lines += [f"layout(location = {plane}) out {texel} result{plane};" for plane in range(shader.planes)]
        main = [
            "int n = int(gl_FragCoord.y) * u.row_texels + int(gl_FragCoord.x);",
            "if (n >= u.count) { discard; }",
            "measure_textures();",
            "block(min(n, u.count - 1));  // some drivers run on after a discard",
        ]
    else:
        lines.append(f"layout(local_size_x = {shader.threads}) in;")
        output_access = "restrict" if shader.overwritten else "writeonly"
        buffers = [(buffer, "readonly") for buffer in read] + [(buffer, output_access) for buffer in written]
        pages = ((buffer, access, page) for buffer, access in buffers for page in range(buffer.pages))
        for binding, (buffer, access, page) in enumerate(pages):
            block = f"Block{binding} {{ {_NAMES[buffer.element]} {buffer.name}_page{page}[]; }};"
            lines.append(f"layout(std430, binding = {binding}) {access} buffer {block}")
        main = [f"int n = int(gl_WorkGroupID.y) * {GRID_WIDTH} + int(gl_WorkGroupID.x);"]
        if shader.unit == "group":
            main.append("if (n < u.count) { work(n, int(gl_LocalInvocationIndex)); }")
        else:
            main += [f"n = n * {shader.threads} + int(gl_LocalInvocationIndex);", "if (n < u.count) { block(n); }"]
    lines += [f"#define u_{name} uniforms[{at // 4}].{'xyzw'[at % 4]}" for at, name in enumerate(shader.uniforms)]
    text = "\n".join([*lines, "", translate(code), "void main() {", *(f"    {line}" for line in main), "}", ""])
    version = 330 if shader.stage == "fragment" else 430
    return f"#version {version}\n// {shader.name}\n{_PRELUDE}" + re.sub(r"\bu\.(?=\w)", "u_", text)
