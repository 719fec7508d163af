"""A shader as GLSL: version 330 for the fragment stage, 430 for the compute stage."""

import re
from collections.abc import Iterable

from shadergrad.core.dtypes import DType, is_bfloat16
from shadergrad.primitives.scalars import shader_kind
from shadergrad.shaders import own_text
from shadergrad.shaders.assembly import Assembled, assemble
from shadergrad.shaders.glsl import loose
from shadergrad.shaders.glsl.expressions import lane_selects
from shadergrad.shaders.glsl.names import name_of, type_name
from shadergrad.shaders.glsl.statements import Lines
from shadergrad.shaders.language import needs, types
from shadergrad.shaders.language.program import check
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Function, Program
from shadergrad.shaders.program import GRID_WIDTH, Shader, compile_error
from shadergrad.shaders.types import scalar_type
from shadergrad.shaders.wgsl import declarations

VERTEX_SOURCE = """\
#version 330
// One triangle that covers the viewport.
void main() { gl_Position = vec4(float((gl_VertexID & 1) * 4 - 1), float((gl_VertexID & 2) * 2 - 1), 0.0, 1.0); }
"""

_OFFERED = {"fragment": {needs.TEXTURES}, "compute": {needs.ATOMICS, needs.BARRIERS, needs.STORAGE_BARRIERS}}
# In GLSL a zero divisor gives some value and does no harm, and no kernel uses that value. Guards slow the compiler.
_UNGUARDED = {
    "quotient": "return i32(uncheckedDivide(u32(a), u32(b)));",
    "modulo": "return i32(uncheckedRemainder(u32(a), u32(b)));",
}
_NESTED_ARRAY = re.compile(r"\]\[\d+\](?:\(|; for)")  # one is made by a constructor, or filled by a loop


def _texel_kind(dtype: DType) -> str:
    return "u" if is_bfloat16(dtype) or shader_kind(dtype) not in "fi" else shader_kind(dtype)


def _dialect_head(shader: Shader, assembled: Assembled) -> str:
    """What the frame declares, as the checker reads it."""
    lines = declarations(shader, assembled)
    if shader.stage == "fragment":
        lines += [f"var {x.name}_texture: texture_2d<{_texel_kind(x.dtype)}32>;" for x in shader.inputs]
        lines += [f"var<output> result{n}: vec4{_texel_kind(shader.output.dtype)};" for n in range(shader.planes)]
    return "\n".join(lines) + "\n"


def _fragment_frame(shader: Shader) -> tuple[list[str], list[str]]:
    """Its declarations, and the statements of `main`."""
    lines = [f"uniform {_texel_kind(x.dtype).strip('f')}sampler2D {x.name}_texture;" for x in shader.inputs]
    texel = f"{_texel_kind(shader.output.dtype).strip('f')}vec4"
    lines += [f"layout(location = {plane}) out {texel} result{plane};" for plane in range(shader.planes)]
    return lines, [
        "int n = int(gl_FragCoord.y) * u.row_texels + int(gl_FragCoord.x);",
        "if (n >= u.count) { discard; }",
        "measure_textures();",
        "block(min(n, u.count - 1));  // some drivers run on after a discard",
    ]


def _compute_frame(shader: Shader, assembled: Assembled, program: Program) -> tuple[list[str], list[str]]:
    lines = [f"layout(local_size_x = {shader.threads}) in;"]
    writing = "coherent restrict" if needs.STORAGE_BARRIERS in program.needs else "restrict"
    buffers = [(buffer, "readonly") for buffer in assembled.read] + [(buffer, writing) for buffer in assembled.written]
    pages = ((buffer, access, page) for buffer, access in buffers for page in range(buffer.pages))
    for binding, (buffer, access, page) in enumerate(pages):
        element = type_name(types.PREDECLARED[buffer.element.removeprefix("atomic<").removesuffix(">")])
        block = f"Block{binding} {{ {element} {name_of(f'{buffer.name}_page{page}')}[]; }};"
        lines.append(f"layout(std430, binding = {binding}) {access} buffer {block}")
    main = [f"int n = u.first_group + int(gl_WorkGroupID.y) * {GRID_WIDTH} + int(gl_WorkGroupID.x);"]
    if shader.unit == "group":
        main.append("if (n < u.count) { work(n, int(gl_LocalInvocationIndex)); }")
    else:
        main += [f"n = n * {shader.threads} + int(gl_LocalInvocationIndex);", "if (n < u.count) { block(n); }"]
    return lines, main


def _checked(shader: Shader, source: str, also: Iterable[str] = ()) -> Program:
    roots = ("measure_textures", "work" if shader.unit == "group" else "block", *also)
    return check(source, roots, _OFFERED[shader.stage], _UNGUARDED)


def _program(shader: Shader, source: str) -> tuple[Program, str | None]:
    """The tree, and the user's GLSL if that defines `value`. In the tree a stand-in then does."""
    parts = own_text.around("glsl", source)
    try:
        if parts is None:
            try:
                return _checked(shader, source), None
            except ShaderError:
                if not (parts := own_text.around("wgsl", source)):
                    raise
                parts = (parts[0], loose.rewritten(parts[1]), parts[2])
        result = scalar_type(shader.result)
        source = f"{parts[0]}fn value(i: i32) -> {result} {{ return {result}(); }}{parts[2]}"
        return _checked(shader, source, re.findall(r"\w+", parts[1])), parts[1]
    except ShaderError as error:
        raise compile_error(shader, source, str(error), error.line) from None


def _with_uniforms(shader: Shader, text: str) -> str:
    places = {name: f"uniforms[{at // 4}].{'xyzw'[at % 4]}" for at, name in enumerate(shader.uniforms)}
    return re.sub(r"\bu[._](\w+)", lambda match: places.get(match[1], match[0]), text)


def _code(shader: Shader, program: Program, own_glsl: str | None) -> str:
    """A user's GLSL comes as late as it can, since its macros apply to all that follows."""
    writer, last = Lines(checks_bounds=not shader.trusted), []
    for item in program.declarations:
        if own_glsl is None or not (isinstance(item, Function) and item.signature.name in ("value", "block")):
            writer.declaration(item)
        elif item.signature.name == "block":
            last.append(item)
    if own_glsl is not None:
        writer.lines += [loose.PRELUDE, _with_uniforms(shader, own_glsl)]
    for item in last:
        writer.declaration(item)
    return "\n".join(writer.lines)


def glsl_source(shader: Shader) -> str:
    """Raises `BackendError` for a mistake in a kernel. One in a user's text is left for the driver to find."""
    assembled = assemble(shader)
    program, own_glsl = _program(shader, _dialect_head(shader, assembled) + assembled.code)
    is_fragment = shader.stage == "fragment"
    frame, main = _fragment_frame(shader) if is_fragment else _compute_frame(shader, assembled, program)
    code = _code(shader, program, own_glsl)
    lines = [f"#version {330 if is_fragment else 430}", f"// {shader.name}"]
    if is_fragment and _NESTED_ARRAY.search(code):
        lines.append("#extension GL_ARB_arrays_of_arrays : enable")
    lines += [f"uniform ivec4 uniforms[{-(-len(shader.uniforms) // 4)}];", *frame, *lane_selects(code), "", code]
    lines += ["void main() {", _with_uniforms(shader, "\n".join(f"    {line}" for line in main)), "}", ""]
    return "\n".join(lines)


def why_rewritten(shader: Shader) -> str:
    """To follow a driver's error: what made a user's text no WGSL, which is the likelier mistake. Else empty."""
    assembled = assemble(shader)
    source = _dialect_head(shader, assembled) + assembled.code
    try:
        if own_text.around("wgsl", source):
            _checked(shader, source)
    except ShaderError as error:
        line = f"\n    {source.splitlines()[error.line - 1].strip()}" if error.line else ""
        return f"\nIt went to the driver as GLSL, since it isn't WGSL: {error}{line}"
    return ""
