"""A formula as shader functions: `finish` for one element, and `finish_quad` for four."""

import math
from collections.abc import Sequence

from shadergrad.core.dtypes import float32, is_float, is_half
from shadergrad.core.sizes import is_same
from shadergrad.core.spec import Shape, Spec
from shadergrad.primitives.elementwise import Formula, Term
from shadergrad.primitives.scalars import SCALARS
from shadergrad.shaders import types
from shadergrad.shaders.program import Finish, Operand


def is_supported(formula: Formula) -> bool:
    return all(
        term.op not in SCALARS or SCALARS[term.op].shader_for(formula.terms[term.args[-1]].dtype) is not None
        for term in formula.terms
    )


def _runs(operand: Shape, output: Shape) -> list[tuple[int, int, int]]:
    """For each run of axes that isn't broadcast, innermost first: its stride in the output, size, and own stride."""
    runs: list[tuple[int, int, int]] = []
    output_stride = stride = 1
    for size, full in zip(reversed(operand), reversed(output), strict=False):
        if size > 1:
            if runs and runs[-1][0] * runs[-1][1] == output_stride:
                runs[-1] = (runs[-1][0], runs[-1][1] * size, runs[-1][2])
            else:
                runs.append((output_stride, size, stride))
        output_stride *= full
        stride *= size
    return runs


def describe(
    formula: Formula, operands: Sequence[Spec], shape: Shape, has_head: bool, columns: int | None = None
) -> tuple[Finish, dict[str, int]]:
    """Split a formula on these operands into its structure and its uniforms."""
    uniforms: dict[str, int] = {}
    layouts = []
    for k, spec in enumerate(operands):
        if spec.size == math.prod(shape):
            layouts.append(Operand(None))
            continue
        runs = _runs(spec.shape, shape)
        if is_same(tuple(runs), ((1, columns, 1),)) and types.has_quads(spec.dtype):
            layouts.append(Operand(1, is_innermost=True, by_column=True))
            continue
        layouts.append(Operand(len(runs), bool(runs) and runs[0][0] == 1))
        for r, run in enumerate(runs):
            uniforms |= zip((f"operand{k}_period{r}", f"operand{k}_size{r}", f"operand{k}_stride{r}"), run, strict=True)
        if runs:
            uniforms[f"operand{k}_aligned"] = types.are_quads(runs[0][1] if runs[0][0] == 1 else runs[0][0])
    for term in formula.terms:
        if term.op == "constant":
            uniforms |= types.constant_uniforms(str(term.args[0]), formula.constants[term.args[0]], term.dtype)
    return Finish(formula.terms, tuple(layouts), has_head), uniforms


def _operand(term: Term, place: int, terms: Sequence[Term]) -> str:
    """Drivers simplify floats by algebra, so that (x + y) - y is x. An integer step with a uniform 0 hides the link."""
    arg = term.args[place]
    is_plain = terms[arg].op in ("input", "constant") and arg not in term.args[:place]
    if is_plain or not is_float(terms[arg].dtype):
        return f"t{arg}"
    return f"bitcast<f32>(bitcast<u32>(t{arg}) {'^' if place else '|'} u32(u.scalar_zero))"


def expression(term: Term, terms: Sequence[Term], has_head: bool) -> str:
    if term.op == "input":
        # The head comes in 32 bits, and must be what the formula would have read had it been stored.
        return types.narrowed("x0", term.dtype) if has_head and term.args[0] == 0 else f"x{term.args[0]}"
    if term.op == "constant":
        return types.constant_value(str(term.args[0]), term.dtype)
    operand_dtype = terms[term.args[-1]].dtype
    if term.op == "cast":
        return types.cast(f"t{term.args[0]}", operand_dtype, term.dtype)
    operands = (_operand(term, place, terms) for place in range(len(term.args)))
    return types.narrowed(types.scalar_call(term.op, operand_dtype, *operands), term.dtype)


def unrounded(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    """Packing rounds a half-precision result, so its last step needn't."""
    *earlier, last = terms
    is_computed = last.op not in ("input", "constant") and is_float(terms[last.args[-1]].dtype)
    return (*earlier, last._replace(dtype=float32)) if is_computed and is_half(last.dtype) else terms


def template_parameters(finish: Finish, is_packed: bool) -> dict[str, object]:
    """What finish.wgsl needs."""
    terms = unrounded(finish.terms) if is_packed else finish.terms
    by_index = {term.args[0]: term.dtype for term in terms if term.op == "input"}
    inputs = [by_index[index] for index in range(len(by_index))]
    return {
        "HEAD": inputs[0] if finish.has_head else None,
        "FORMULA_INPUTS": inputs,
        "OPERANDS": list(zip(inputs[finish.has_head :], finish.operands, strict=True)),
        "STEPS": [(types.scalar_type(term.dtype), expression(term, terms, finish.has_head)) for term in terms],
    }
