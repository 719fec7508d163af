"""Argmax and argmin, in which a workgroup shares the search for each output."""

from pathlib import Path

from shadergrad.core.dtypes import int64
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import least, per_size
from shadergrad.core.spec import around_axis, ceil_div, round_up, spec_of
from shadergrad.primitives.reductions import ARG_REDUCE
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, group_size, is_compute
from shadergrad.shaders.kernels.tuned.reductions import loads_in_flight, power_of_two_above
from shadergrad.shaders.types import has_quads
from shadergrad.shaders.view_formulas import Source

_WIDEST = 32  # columns that a workgroup reads together
_TURNS = 4  # loads that a thread has in flight
_LOADS_WORTH_A_LAUNCH, _MOST_LOADS = 16, 256  # by one thread
_BUSY_GROUPS = 1024


@per_size
def _parts(loads_a_thread: int, groups: int) -> int:
    """Into how many a search is split, so that the device is busy."""
    if loads_a_thread <= _LOADS_WORTH_A_LAUNCH:
        return 1
    return max(ceil_div(loads_a_thread, _MOST_LOADS), min(_BUSY_GROUPS // groups, ceil_div(loads_a_thread, _TURNS)))


@gpu_kernel(ARG_REDUCE, lambda call: is_compute(call) and has_quads(call.inputs[0].dtype), priority=10)
def arg_reduce(call: Call, x: Tensor) -> Tensor:
    return search(call, call.attrs.name, around_axis(x.shape, call.attrs.axis), Source.stored(x))


def search(call: Call, name: str, merged: tuple[int, int, int], source: Source) -> Tensor:
    """Along the middle axis of (outer, length, inner). A view formula is read by lanes if `inner` is 1."""
    (outer, length, inner), threads = merged, group_size(call)
    width = least(_WIDEST, power_of_two_above(inner))
    tiles_x = ceil_div(inner, width)
    settings = {"READS": "quads" if inner == 1 else "values", "X": source.dtype, "LARGEST": name == "argmax"}
    while True:
        lanes = 4 if settings["READS"] == "quads" else 1
        loads = ceil_div(length, lanes)
        team = least(threads // width, power_of_two_above(ceil_div(loads, _TURNS)))
        part_length = ceil_div(length, _parts(ceil_div(loads, team), outer * tiles_x))
        part_length = round_up(part_length, lanes * _TURNS * team)  # a round that isn't full repeats its last load
        parts = ceil_div(length, part_length)
        sizes = {"rows": outer * parts, "length": length, "inner": inner, "parts": parts, "part_length": part_length}
        x = dispatch(
            call, Path(__file__).with_name("arg_reduce_shared.wgsl"), source.inputs,
            {**sizes, **source.sizes, "width": width, "team": team, "tiles_x": tiles_x},
            output=None if parts == 1 else spec_of((outer, parts, inner), int64), unit="group", threads=threads,
            count=ceil_div(outer * parts, threads // (width * team)) * tiles_x, trusted=True, shared_bytes=8 * threads,
            TURNS=loads_in_flight(source), VIEW=source.text, **settings,
        )  # fmt: skip
        if parts == 1:
            return x
        length, source, settings = parts, Source.stored(x), {"READS": "candidates"}
