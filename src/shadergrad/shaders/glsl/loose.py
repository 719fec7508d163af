"""A custom operation's `wgsl` that isn't WGSL. Release 0.1.0 rewrote it word by word, and let GLSL in it through."""

import re

from shadergrad.shaders.glsl.expressions import RENAMED

_NAMES = {
    "f32": "float",
    "i32": "int",
    "u32": "uint",
    **{f"vec{n}{kind}": f"{kind.strip('f')}vec{n}" for n in (2, 3, 4) for kind in "fiub"},
    **RENAMED,
}
_TYPE = r"(array<[^;=]*>|\w+)"

# What the rewritten text calls. Users' own GLSL could call it too.
PRELUDE = """\
#define select(if_false, if_true, condition) ((condition) ? (if_true) : (if_false))
#define bitcast_i32 floatBitsToInt
#define bitcast_u32 floatBitsToUint
float bitcast_f32(int bits) { return intBitsToFloat(bits); }
float bitcast_f32(uint bits) { return uintBitsToFloat(bits); }"""


def _function(match: re.Match[str]) -> str:
    parameters = re.sub(r"(\w+):\s*(\w+)", r"\2 \1", match[2])
    return f"{match[3] or 'void'} {match[1]}({parameters})"


def _variable(match: re.Match[str]) -> str:
    """A declaration without a type is an index."""
    qualifier = {"const": "const ", "var<workgroup>": "shared "}.get(match[1], "")
    if array := re.fullmatch(r"array<(\w+),\s*(.*)>", match[3] or ""):
        return f"{qualifier}{array[1]} {match[2]}[{array[2]}]"
    return f"{qualifier}{match[3] or 'int'} {match[2]}"


def rewritten(code: str) -> str:
    code = re.sub(r"//.*", "", code)
    code = re.sub(r"\bfn (\w+)\(([^)]*)\)(?:\s*->\s*(\w+))?", _function, code)
    code = re.sub(rf"\b(let|const|var<workgroup>|var<private>|var) (\w+)(?::\s*{_TYPE})?", _variable, code)
    code = re.sub(r"bitcast<(\w+)>", r"bitcast_\1", code)
    code = code.replace("workgroupBarrier()", "memoryBarrierShared(); barrier()")
    return re.sub(r"\b\w+\b", lambda word: _NAMES.get(word[0], word[0]), code)
