"""Scatters that add many updates, with the same result on every run."""

from pathlib import Path

from shadergrad.core.dtypes import DType, float32, int32, is_float
from shadergrad.core.engine import launch
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call, count_named_kernels
from shadergrad.core.runtime.backend import IN_PLACE
from shadergrad.core.sizes import per_size
from shadergrad.core.spec import spec_of
from shadergrad.primitives.gathering import SCATTER
from shadergrad.primitives.reductions import REDUCE, Reduce
from shadergrad.primitives.scalars import shader_kind
from shadergrad.primitives.updates import PUT
from shadergrad.shaders.dispatch import dispatch, finish_with, gpu_kernel, has_bindings, writes_numbers
from shadergrad.shaders.family import ATOMICS
from shadergrad.shaders.kernels.generic.gathering import is_chained, sorted_segments
from shadergrad.shaders.kernels.generic.updates import with_copy
from shadergrad.shaders.overwriting import described, over_input
from shadergrad.shaders.paging import power_of_two_below
from shadergrad.shaders.types import in_registers

_HERE = Path(__file__).parent
_FLOAT_LIMBS = 33 + 4 + 1  # for the exponents, for carries, and for infinities
_FEWEST_PICKS = 1025
_WORDS_AN_UPDATE, _FREE_WORDS, _MOST_WORDS = 8, 1 << 22, 1 << 25  # of the table
_UNCONTENDED_CELLS, _UPDATES_A_CELL = 1 << 15, 64
_BLOCK, _MOST_BLOCKS = 32, 2048
_NARROWEST_ROW = 16


def _limbs(dtype: DType) -> int:
    return _FLOAT_LIMBS if is_float(dtype) else 1


def _suits_atomics(call: Call) -> bool:
    x, indices, updates = call.inputs
    if call.attrs.combine != "add" or not writes_numbers(call) or indices.shape[1] < _FEWEST_PICKS:
        return False
    words = _limbs(x.dtype) * x.size
    is_small = words <= _FREE_WORDS or (words <= _WORDS_AN_UPDATE * updates.size and words <= _MOST_WORDS)
    return is_small and has_bindings(call, spec_of((words,), int32), spec_of((words,), int32), indices, updates)


def _suits_put(call: Call) -> bool:
    """Few updates to a large tensor are written in place."""
    x, indices, _ = call.inputs
    if count_named_kernels(SCATTER, call.target) or (_suits_rows(call) and not call.attrs.drops):
        return False
    return _suits_atomics(call) and 4 * indices.size > x.shape[1]


@per_size
def _copies(cells: int, updates: int) -> int:
    """Updates of one word take turns, so a small table is spread over several."""
    return power_of_two_below(max(1, min(_UNCONTENDED_CELLS, updates // _UPDATES_A_CELL) // cells))


@gpu_kernel(PUT, _suits_put, priority=10, features=[ATOMICS, IN_PLACE])
@gpu_kernel(SCATTER, _suits_atomics, priority=10, features=[ATOMICS, IN_PLACE])
def by_atomics(call: Call, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Floats are added exactly, as long integers, so the order of the updates doesn't matter."""
    (_, length, inner), (lists, picks, _) = x.shape, indices.shape
    copies, limbs = _copies(x.size, updates.size), _limbs(x.dtype)
    spec, sizes = spec_of((limbs, copies, x.size), int32), {"cells": x.size, "limb_stride": copies * x.size}
    # With an input, the zeros are no constant, which the plan would keep and copy.
    inputs, text = {"indices": indices, "updates": updates}, "fn quad(q: i32) -> vec4i { return vec4i(0); }"
    zeros = dispatch(call, text, inputs, {}, name="scatter_zeros", output=spec, unit="quad")
    adding = dispatch(
        call, _HERE / "scatter_limbs.wgsl", {"table": zeros, **inputs},
        {**sizes, "length": length, "inner": inner, "picks": picks, "lists": lists, "copies": copies},
        output=spec, unit="block", count=updates.size, X=x.dtype, LIMBS=limbs, INDEX=shader_kind(indices.dtype),
        DROPS=getattr(call.attrs, "drops", False),
    )  # fmt: skip
    table = launch(over_input(described(adding), 0, with_copy(call, zeros)), zeros, indices, updates)
    output = None if copies == 1 else spec_of((copies, x.size), in_registers(x.dtype))
    inputs = {"table": table, "base": x}
    totals = dispatch(call, _HERE / "scatter_limb_totals.wgsl", inputs, sizes, output=output, LIMBS=limbs)
    return totals if copies == 1 else finish_with(call, REDUCE, Reduce("add", (0,)), totals)


def _suits_rows(call: Call) -> bool:
    x, indices, updates = call.inputs
    (outer, length, inner), picks = x.shape, indices.shape[1]
    if call.attrs.combine != "add" or not is_float(x.dtype) or outer != 1 or is_chained(1, length, picks):
        return False
    is_wide = inner >= _NARROWEST_ROW and inner % 4 == 0
    return is_wide and picks <= _BLOCK * _MOST_BLOCKS and has_bindings(call, x, x, updates, indices, indices, indices)


@gpu_kernel(SCATTER, _suits_rows, priority=20)
def by_rows(call: Call, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """As for an embedding's gradient: the table is gone over once, and the updates are read where they lie."""
    (_, length, inner), template = x.shape, _HERE / "scatter_rows.wgsl"
    positions, order, bounds = sorted_segments(call, indices, length)
    inputs, sizes = {"updates": updates, "order": order}, {"row_quads": inner // 4}
    blocks = dispatch(
        call, template, {**inputs, "positions": positions}, sizes, name="scatter_blocks", unit="quad",
        output=spec_of((indices.size // _BLOCK, inner), float32), JOB="blocks", BLOCK=_BLOCK,
    )  # fmt: skip
    inputs |= {"base": x, "bounds": bounds, "blocks": blocks}
    return dispatch(call, template, inputs, sizes, unit="quad", JOB="rows", BLOCK=_BLOCK)
