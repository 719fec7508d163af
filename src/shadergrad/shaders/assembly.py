"""Putting a shader together, in the common dialect: library, accessors, formula, the kernel, its entry."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from shadergrad.core.dtypes import DType, kind_of
from shadergrad.shaders import formulas, template, types
from shadergrad.shaders.program import Binding, Shader

_HERE = Path(__file__).parent
_FUNCTION = re.compile(r"^fn (\w+)\((?:[^\n]*\}$|.*?^\}$)", re.MULTILINE | re.DOTALL)
_CALL_BACKWARDS = re.compile(r"\((\w+)")
_ATOMIC_CALL = re.compile(r"result_atomic_(add|min|max|and|or|xor|exchange)\(")
_HELPERS = {"kind_of": kind_of} | {
    name: getattr(types, name)
    for name in ("scalar_type", "quad_type", "lane_of", "has_quads", "scalar_call", "constant_value", "narrowed")
}


class Buffer(NamedTuple):
    name: str
    dtype: DType
    pages: int
    element: str  # the type of the array's items
    per_page: int


class Assembled(NamedTuple):
    """The code defines `block` or `work`. A dialect adds the declarations before it, and `main` after it."""

    code: str
    read: list[Buffer]
    written: list[Buffer]


@cache
def _library() -> dict[str, str]:
    text = "\n".join(template.read(path) for path in sorted((_HERE / "library").glob("*.wgsl")))
    return {match[1]: match[0] for match in _FUNCTION.finditer(text)}


def _calls(code: str) -> list[str]:
    """The library functions that `code` calls. Searching backwards, from each bracket, is several times faster."""
    names = (name[::-1] for name in dict.fromkeys(_CALL_BACKWARDS.findall(code[::-1])))
    return [name for name in names if name in _library()]


@cache
def _with_callees(name: str) -> tuple[str, ...]:
    return (
        *(needed for callee in _calls(_library()[name]) if callee != name for needed in _with_callees(callee)),
        name,
    )


def _library_for(code: str) -> str:
    """The library functions that `code` needs, each after those it calls."""
    needed = dict.fromkeys(name for called in _calls(code) for name in _with_callees(called))
    return "".join(f"{_library()[name]}\n" for name in needed)


def _buffer(binding: Binding, accessor: str, code: str, page_bytes: int) -> Buffer:
    """Its items are as wide as the widest of the accessors that the code calls."""
    dtype = binding.dtype
    if accessor == "store" and _ATOMIC_CALL.search(code):
        element, lanes = f"atomic<{types.scalar_type(dtype)}>", 1
    elif dtype.itemsize == 2 and f"{accessor}_octet(" in code:
        element, lanes = "vec4u", 8
    elif dtype.itemsize < 4:
        element, lanes = "u32" if dtype.itemsize == 1 else "vec2u", 4
    elif f"{accessor}_quad(" in code and types.has_quads(dtype):
        element, lanes = types.quad_type(dtype), 4
    else:
        element, lanes = types.scalar_type(dtype), 1
    return Buffer(*binding, element, page_bytes // (lanes * dtype.itemsize))


def _part(name: str, parameters: dict[str, Any]) -> str:
    return template.expand(template.read(_HERE / name), parameters)


def template_text(shader: Shader) -> str:
    return shader.template if isinstance(shader.template, str) else template.read(shader.template)


def assemble(shader: Shader) -> Assembled:
    parameters: dict[str, Any] = {
        **_HELPERS,
        "FRAGMENT": shader.stage == "fragment",
        "THREADS": shader.threads,
        "UNIT": shader.unit,
        "INPUTS": shader.inputs,
        "OUTPUT": shader.output.dtype,
        "PLANES": shader.planes,
        "ONLY_COPIES": False,
        "IS_VOLUME": False,
        "RESULT": shader.result,
        "T": types.scalar_type(shader.result),
        "T4": types.quad_type(shader.result),
        "OUT": types.scalar_type(shader.output.dtype),
        "OUT4": types.quad_type(shader.output.dtype),
        "OPERANDS": (),
        **(formulas.template_parameters(shader.finish, shader.stage == "compute") if shader.finish else {}),
        **dict(shader.parameters),
    }
    text = template_text(shader)
    body = template.expand(text, parameters)
    parameters |= {
        "HAS_BODY": bool(text),
        "VALUES": shader.values_per_invocation,
        "USES_QUADS": shader.unit == "quad" or "finish_quad(" in body or "operand0_lanes(" in body,
        "FINISH": shader.finish is not None,
        "SETS_COLUMN": "own_column = " in body,
    }
    code = _part("finish.wgsl", parameters) + body
    if shader.unit in ("value", "quad"):
        code += _part("invocation.wgsl", parameters)
    read, written = [], []
    if shader.stage == "fragment":
        code = _part("textures.wgsl", parameters) + code
    else:
        read = [_buffer(binding, binding.name, code, shader.page_bytes) for binding in shader.inputs]
        written = [_buffer(binding, "store", code, shader.page_bytes) for binding in shader.outputs]
        readers = [(buffer.name, buffer) for buffer in read]
        if shader.overwritten and not written[0].element.startswith("atomic"):
            readers.append((shader.overwritten, written[0]))
        code = _part("buffers.wgsl", parameters | {"READ": readers, "WRITTEN": written}) + code
    if baked := dict(shader.baked):
        code = re.sub(r"\bu\.(\w+)", lambda m: f"baked({baked[m[1]]})" if m[1] in baked else m[0], code)
    return Assembled(_library_for(code) + code, read, written)
