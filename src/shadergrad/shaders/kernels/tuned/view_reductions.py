"""Reductions of a view formula in the compute stage: by teams where memory is the limit, and else in register tiles."""

import math
from functools import partial

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided, is_same
from shadergrad.core.spec import around_axis, spec_of
from shadergrad.primitives.reductions import REDUCE, Reduce
from shadergrad.primitives.view_formulas import VIEW_ARG_REDUCE, VIEW_REDUCE, Viewed, cost_of
from shadergrad.shaders.dispatch import finish_with, gpu_kernel, is_compute, through_float32, writes_numbers
from shadergrad.shaders.kernels.generic.view_reductions import by_loops, can_reduce, looped_axis
from shadergrad.shaders.kernels.tuned.arg_reductions import search
from shadergrad.shaders.kernels.tuned.reductions import by_teams
from shadergrad.shaders.types import are_quads, has_quads, in_registers
from shadergrad.shaders.view_formulas import by_lanes, by_values, loop_turns
from shadergrad.shaders.view_loops import Tile, axes_of_names

_LEAST_REUSE = 8  # terms for each element of the inputs, from which loads come from the cache
_MOST_COPIES, _MOST_TILE_COST = 8, 192
_LOAD_COST = 2
_MOST_LOOP_TURNS = 48  # in each of a team member's 1,024 terms

_are_quads = decided(are_quads)


def _suits_teams(call: Call) -> bool:
    view = call.attrs.view
    is_indexable = math.prod(view.shape) <= call.target.limits.max_elements
    return is_indexable and has_quads(view.formula.terms[-1].dtype) and loop_turns(view) <= _MOST_LOOP_TURNS


def _reuses_inputs(call: Call) -> bool:
    terms = math.prod(call.attrs.view.shape)
    if any(is_same(x.size, terms) for x in call.inputs):
        return False
    return bool(_LEAST_REUSE * sum(x.size for x in call.inputs) <= terms)


def _whole_quads(call: Call, looped: int, neighbours: int) -> tuple[int, ...]:
    """The reads that can load a quad at a turn, if one of them is far from what the next invocation reads."""
    view, quads = call.attrs.view, []
    axes = view.axes_of_steps()
    for k, read in enumerate(view.reads):
        if read.source is None or read.outside is not None or not has_quads(call.inputs[read.source].dtype):
            continue
        _, args, (offset, *numbers), _ = view.steps[read.at]
        factors = dict(zip(args, numbers, strict=True))
        is_along = is_same(factors.pop(looped, 0), 1) and not any(looped in axes[arg] for arg in factors)
        if is_along and _are_quads(view.shape[looped], offset, *factors.values()):
            quads.append(k)
    return tuple(quads) if any(neighbours in axes[view.reads[k].at] for k in quads) else ()


def _tile(call: Call) -> Tile:
    """An invocation's outputs lie along the axis that the most work is independent of."""
    view, looped = call.attrs.view, looped_axis(call.attrs)
    axes = axes_of_names(view)
    costs = [
        (axes[f"t{k}"], _LOAD_COST if x.op == "input" else cost_of(x.op)) for k, x in enumerate(view.formula.terms)
    ]
    costs = [(own, cost) for own, cost in costs if looped in own]
    others = [axis for axis in range(len(view.shape)) if axis != looped]
    shared = {axis: sum(cost for own, cost in costs if axis not in own) for axis in others}
    if not any(shared.values()):
        return Tile(looped)
    copied = max(others, key=shared.__getitem__)
    size, repeated = view.shape[copied], 1 + sum(cost for _, cost in costs) - shared[copied]
    quads = _whole_quads(call, looped, max((axis for axis in others if axis != copied), default=copied))
    if 16 * repeated > _MOST_TILE_COST:
        quads = ()
    copies = _MOST_COPIES if _MOST_COPIES * repeated * (4 if quads else 1) <= _MOST_TILE_COST else 4
    if 4 * repeated > _MOST_TILE_COST:
        return Tile(looped)
    return Tile(looped, copied, size if type(size) is int and size <= 4 else copies, quads)


def _by_teams(call: Call, inputs: tuple[Tensor, ...]) -> Tensor:
    """Reduced axes that lie before a kept one are left to a second reduction."""
    viewed: Viewed = call.attrs
    shape, source = viewed.view.shape, by_lanes(viewed.view, inputs)
    first = last = viewed.axes[-1]
    while first - 1 in viewed.axes:
        first -= 1
    merged = math.prod(shape[:first]), math.prod(shape[first : last + 1]), math.prod(shape[last + 1 :])
    if first == viewed.axes[0]:
        return by_teams(call, call.attrs.combine, merged, source)
    output = spec_of(shape[:first] + shape[last + 1 :], in_registers(source.dtype))
    totals = by_teams(Call(viewed, call.inputs, output, call.target), call.attrs.combine, merged, source)
    rest = Reduce(call.attrs.combine, tuple(axis for axis in viewed.axes if axis < first))
    return finish_with(call, REDUCE, rest, totals.reshape(output.shape))


@gpu_kernel(VIEW_REDUCE, lambda call: writes_numbers(call) and can_reduce(call), priority=10)
def view_reduce(call: Call, *inputs: Tensor) -> Tensor:
    if _suits_teams(call) and not _reuses_inputs(call):
        return _by_teams(call, inputs)
    return through_float32(call, partial(by_loops, inputs=inputs, tile=_tile(call)))


@gpu_kernel(VIEW_ARG_REDUCE, lambda call: is_compute(call) and can_reduce(call) and _suits_teams(call), priority=10)
def view_arg_reduce(call: Call, *inputs: Tensor) -> Tensor:
    view = call.attrs.view
    merged = around_axis(view.shape, call.attrs.axes[0])
    source = by_lanes(view, inputs) if merged[2] == 1 else by_values(view, inputs)
    source = source._replace(sizes={**source.sizes, "last_viewed": math.prod(view.shape) - 1})
    return search(call, call.attrs.combine, merged, source)
