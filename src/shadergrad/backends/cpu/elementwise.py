"""Formulas in NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel, widened_bfloat16
from shadergrad.core.dtypes import DType, HostArray, is_bfloat16, is_complex, is_float, is_integer, kind_of
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import broadcast
from shadergrad.primitives.elementwise import MAP, Formula, Term
from shadergrad.primitives.scalars import SCALARS


def _cast(x: HostArray, dtype: DType) -> HostArray:
    if is_complex(x.dtype) and kind_of(dtype) in "iuf":
        x = x.real
    if not is_float(x.dtype) or not is_integer(dtype):
        return x.astype(dtype)
    # C leaves these casts undefined out of range. Like the shaders: NaN is 0, words saturate, and narrow types wrap.
    info = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
    wide = x.astype(np.float64)
    inside = np.where((wide > info.min) & (wide < info.max), wide, 0).astype(info.dtype)
    return np.where(wide >= info.max, info.max, np.where(wide <= info.min, info.min, inside)).astype(dtype)


def _function(term: Term, terms: Sequence[Term]) -> Callable[..., Any]:
    function = (lambda x: _cast(np.asarray(x), term.dtype)) if term.op == "cast" else SCALARS[term.op].numpy
    if term.op == "nextafter" or not is_bfloat16(terms[term.args[-1]].dtype):
        return function
    return lambda *operands: np.asarray(function(*map(widened_bfloat16, operands))).astype(term.dtype, copy=False)


@cpu_kernel(MAP)
def evaluate(call: Call) -> HostFunction:
    formula: Formula = call.attrs
    *leading, last = formula.terms
    shape = call.output.shape
    widens = broadcast("map", *(spec.shape for spec in call.inputs)) != shape
    in_order = [(term.op, term.args) for term in leading] == [("input", (k,)) for k in range(len(call.inputs))]
    if in_order and not widens and last.op not in ("input", "constant") and last.args == tuple(range(len(leading))):
        return _function(last, formula.terms)
    start = [np.asarray(formula.constant(term)) if term.op == "constant" else None for term in formula.terms]
    inputs = [(position, term.args[0]) for position, term in enumerate(formula.terms) if term.op == "input"]
    computed = ((at, term) for at, term in enumerate(formula.terms) if term.op not in ("input", "constant"))
    steps = [(at, _function(term, formula.terms), term.args) for at, term in computed]

    def run(*arrays: HostArray) -> Any:
        values: list[Any] = start.copy()
        for position, index in inputs:
            values[position] = arrays[index]
        for position, function, args in steps:
            values[position] = function(*[values[arg] for arg in args])
        return np.broadcast_to(values[-1], shape).copy() if widens else values[-1]

    return run
