"""Reductions of a view formula, in which each invocation loops along one axis. The terms are never stored."""

import math
from collections.abc import Sequence
from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided, per_size
from shadergrad.core.spec import Shape, ceil_div, spec_of, strides_of
from shadergrad.primitives.reductions import REDUCE, Reduce
from shadergrad.primitives.view_formulas import VIEW_REDUCE, Viewed
from shadergrad.shaders.dispatch import LOOP_LIMIT, TERM_WORK, dispatch, finish_with, gpu_kernel
from shadergrad.shaders.kernels.generic.reductions import neutral_uniforms
from shadergrad.shaders.kernels.generic.view_maps import can_read
from shadergrad.shaders.types import in_registers
from shadergrad.shaders.view_formulas import loop_turns
from shadergrad.shaders.view_loops import Tile, by_turns

_RUN = 64
_BUSY_INVOCATIONS = 1 << 18
_FEWEST_TURNS, _TURNS_WORTH_A_LAUNCH = 16, 64


@decided
def _longest(shape: Shape, axes: tuple[int, ...]) -> int:
    return max(axes, key=shape.__getitem__)


def looped_axis(viewed: Viewed) -> int:
    return _longest(viewed.view.shape, viewed.axes)


@per_size
def _parts(turns: int, most_turns: int, invocations: int) -> int:
    to_be_busy = min(_BUSY_INVOCATIONS // invocations, turns // _FEWEST_TURNS) if turns > _TURNS_WORTH_A_LAUNCH else 1
    return max(ceil_div(turns, most_turns), to_be_busy)


def by_loops(call: Call, inputs: Sequence[Tensor], tile: Tile) -> Tensor:
    """Other reduced axes are treated as parts of the loop, and a second reduction combines those."""
    viewed: Viewed = call.attrs
    shape, dtype = viewed.view.shape, in_registers(call.output.dtype)
    others = sorted((axis for axis in range(len(shape)) if axis != tile.looped), key=lambda x: x not in viewed.axes)
    blocks = {axis: ceil_div(shape[axis], tile.copies) if axis == tile.copied else shape[axis] for axis in others}
    turns, outputs = shape[tile.looped] // tile.lanes, tuple(shape[axis] for axis in others)
    most_turns = max(1, LOOP_LIMIT * 3 // (3 + loop_turns(viewed.view) * tile.copies * tile.lanes))
    parts = _parts(turns, most_turns, math.prod(blocks.values()))
    before, source = by_turns(viewed.view, inputs, tile)
    sizes = {**source.sizes, "turns": turns, "parts": parts, "part_stride": math.prod(outputs)}
    sizes |= neutral_uniforms(call.attrs.combine, dtype)
    for axis, stride in zip(others, strides_of(outputs), strict=True):
        sizes |= {f"blocks{axis}": blocks[axis], f"output_stride{axis}": stride}
    if tile.copied is not None:
        sizes["copied_size"] = shape[tile.copied]
    is_whole = parts == 1 and len(viewed.axes) == 1
    rows = parts * math.prod(outputs[: len(viewed.axes) - 1])
    result = dispatch(
        call, Path(__file__).with_name("view_reduce.wgsl"), source.inputs, sizes, name=viewed.name,
        output=None if is_whole else spec_of((rows, call.output.size), dtype), COMBINE=viewed.combine, RUN=_RUN,
        multiply_adds=TERM_WORK * math.prod(shape),
        OTHER_AXES=tuple(others), COPIED=tile.copied, COPIES=tile.copies, BEFORE=before, INSIDE=source.text,
        **({} if tile.copied is None else {"unit": "block", "count": parts * math.prod(blocks.values())}),
    )  # fmt: skip
    return result if is_whole else finish_with(call, REDUCE, Reduce(call.attrs.combine, (0,)), result)


def can_reduce(call: Call) -> bool:
    return bool(call.attrs.axes) and can_read(call)


@gpu_kernel(VIEW_REDUCE, can_reduce)
def view_reduce(call: Call, *inputs: Tensor) -> Tensor:
    return by_loops(call, inputs, Tile(looped_axis(call.attrs)))
