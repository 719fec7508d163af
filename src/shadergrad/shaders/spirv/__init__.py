"""A shader as SPIR-V 1.3, for Vulkan 1.1. It is compiled from the shader's WGSL, and has that program's interface."""

from shadergrad.core.runtime.backend import Limits
from shadergrad.shaders import family
from shadergrad.shaders.language import needs
from shadergrad.shaders.language.program import check
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Global, Program
from shadergrad.shaders.program import Shader, compile_error
from shadergrad.shaders.spirv.module import Module
from shadergrad.shaders.spirv.statements import write_program
from shadergrad.shaders.wgsl import wgsl_source

_NEEDS_MET = {
    family.NATIVE_FLOAT16: needs.FLOAT16,
    family.NATIVE_BFLOAT16: needs.BFLOAT16,
    family.SUBGROUPS: needs.SUBGROUPS,
    family.COOPERATIVE_MATRIX: needs.MATRICES,
}
# Only in a "group" kernel do all threads run. Elsewhere one of these could wait for ever for a thread that has left.
_COLLECTIVE = {needs.BARRIERS, needs.STORAGE_BARRIERS, needs.SUBGROUPS, needs.MATRICES}
# One instruction each, where the device can be told how to round. The library's own take about ten for a number.
_NATIVE_HALVES = {
    "pack_halves": "return bitcast<u32>(vec2h(x));",
    "pack_exact_halves": "return pack2x16float(x);",
    # A driver may drop a conversion that is undone at once. An integer step with a uniform 0 hides the link.
    "round_to_half": "return unpack2x16float(bitcast<u32>(vec2h(vec2f(x, 0.0))) ^ u32(u.scalar_zero)).x;",
}
_OPERAND_NAMES = {"f16": "float16", "bf16": "bfloat16"}


def _offered(shader: Shader, limits: Limits) -> set[str]:
    offered = {needs.ATOMICS, needs.BARRIERS, needs.STORAGE_BARRIERS}
    offered |= {need for feature, need in _NEEDS_MET.items() if feature in limits.features}
    return offered if shader.unit == "group" else offered - _COLLECTIVE


def _check_fits(program: Program, module: Module, limits: Limits) -> None:
    """What a driver needn't check, and may answer with a hang."""
    variables = (item.variable for item in program.declarations if isinstance(item, Global))
    if (shared := sum(x.type.size for x in variables if x.space == "workgroup")) > limits.shared_bytes:
        raise ShaderError(f"it has {shared:,} bytes of workgroup memory, and the limit is {limits.shared_bytes:,}")
    for matrix in (of for of in module.types if of.form == "cooperative"):
        operands = _OPERAND_NAMES.get(matrix.scalar.name)
        if not any(
            matrix.detail in (("left_matrix", m, k), ("right_matrix", k, n))
            if operands == name
            else operands is None and matrix.detail == ("sum_matrix", m, n)
            for name, m, n, k in limits.matrix_shapes
        ):
            raise ShaderError(f"this device has no {matrix}")


def spirv_module(shader: Shader, limits: Limits, *, always_checks: bool = False, pushes: bool = False) -> bytes:
    """Indices are clamped into their arrays unless the shader is trusted. With `always_checks` they are even then.

    With `pushes`, the uniforms are push constants.
    """
    source = wgsl_source(shader)
    rounds = {family.NATIVE_FLOAT16, family.ROUNDS_FLOAT16} <= limits.features
    try:
        program = check(source, ["main"], _offered(shader, limits), _NATIVE_HALVES if rounds else None)
        checks = always_checks or not shader.trusted
        module = Module(program.needs, checks_bounds=checks, rounds_halves=rounds, pushes=pushes)
        streamed = (each for each in shader.inputs if each.name in shader.streamed)
        module.streamed = {f"{each.name}_page{page}" for each in streamed for page in range(each.pages)}
        entry = write_program(module, program)
        _check_fits(program, module, limits)
    except ShaderError as error:
        raise compile_error(shader, source, str(error), error.line) from None
    except RecursionError:  # constants and types are written out in full, through those that they are made of
        raise compile_error(shader, source, "its constants or types are nested too deeply", None) from None
    return module.finished(entry, shader)
