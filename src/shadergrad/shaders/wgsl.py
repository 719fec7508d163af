"""A shader as WGSL."""

from shadergrad.shaders.assembly import Assembled, assemble
from shadergrad.shaders.program import GRID_WIDTH, Shader

UNIFORMS_TYPE = "Uniforms"


def declarations(shader: Shader, assembled: Assembled) -> list[str]:
    _, read, written = assembled
    lines = [
        f"// {shader.name}",
        "alias vec4b = vec4<bool>;",
        f"struct {UNIFORMS_TYPE} {{ {', '.join(f'{name}: i32' for name in shader.uniforms)} }}",
        f"@group(0) @binding(0) var<uniform> u: {UNIFORMS_TYPE};",
    ]
    buffers = [(buffer, "read") for buffer in read] + [(buffer, "read_write") for buffer in written]
    pages = ((buffer, access, page) for buffer, access in buffers for page in range(buffer.pages))
    for binding, (buffer, access, page) in enumerate(pages, 1):
        declaration = f"var<storage, {access}> {buffer.name}_page{page}: array<{buffer.element}>;"
        lines.append(f"@group(0) @binding({binding}) {declaration}")
    return lines


def wgsl_source(shader: Shader) -> str:
    assembled = assemble(shader)
    index = "group" if shader.unit == "group" else f"group * {shader.threads} + i32(thread)"
    job = "work(n, i32(thread))" if shader.unit == "group" else "block(n)"
    return f"""{chr(10).join(declarations(shader, assembled))}

{assembled.code}
@compute @workgroup_size({shader.threads})
fn main(@builtin(workgroup_id) position: vec3u, @builtin(local_invocation_index) thread: u32) {{
    let group = u.first_group + i32(position.y) * {GRID_WIDTH} + i32(position.x);
    let n = {index};
    if (n < u.count) {{ {job}; }}
}}
"""
