"""Reductions in which a workgroup shares the work of each output."""

from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.primitives.reductions import REDUCE
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, group_size, stores_halves, through_float32, writes_numbers
from shadergrad.shaders.kernels.generic.reductions import as_one_axis, neutral_uniforms
from shadergrad.shaders.types import are_quads, in_registers
from shadergrad.shaders.view_formulas import Source

_WIDEST = 32  # quads of one row that a workgroup reads together
_FEWEST_LOADS, _MOST_LOADS = 8, 256  # by one thread: enough to be worth a thread, few enough to stay accurate
_BUSY_GROUPS = 1024


def power_of_two_above(count: int) -> int:
    return 1 << (count - 1).bit_length()


@gpu_kernel(REDUCE, lambda call: writes_numbers(call) and as_one_axis(call) is not None, priority=10)
def reduce(call: Call, x: Tensor) -> Tensor:
    merged = as_one_axis(call)
    assert merged is not None
    return by_teams(call, call.attrs.name, merged, Source.stored(x))


def loads_in_flight(source: Source) -> int:
    """How often a loop is unrolled. A view formula is long, and has several loads of its own."""
    return 4 if not source.text else 2 if source.loads <= 2 else 1


def by_teams(call: Call, combine: str, merged: tuple[int, int, int], source: Source) -> Tensor:
    """The call's output, as the reduction of (outer, length, inner) over its middle axis."""
    if stores_halves(call) and merged[2] % 4 == 0:
        return _launches(call, combine, merged, source)
    return through_float32(call, lambda call: _launches(call, combine, merged, source))


def _launches(call: Call, combine: str, merged: tuple[int, int, int], source: Source) -> Tensor:
    (outer, length, inner), threads, dtype = merged, group_size(call), in_registers(source.dtype)
    width = least(_WIDEST, power_of_two_above(ceil_div(inner, 4)))
    tiles_x = ceil_div(inner, 4 * width)
    while True:
        loads = ceil_div(length, 4) if inner == 1 else length
        team = least(threads // width, power_of_two_above(ceil_div(loads, _FEWEST_LOADS)))
        per_thread = ceil_div(loads, team)
        worthwhile = per_thread // (4 * loads_in_flight(source))
        parts = greatest(ceil_div(per_thread, _MOST_LOADS), least(_BUSY_GROUPS // (outer * tiles_x), worthwhile))
        part_length = round_up(ceil_div(length, parts), 4)
        parts = ceil_div(length, part_length)
        sizes = {
            **{"rows": outer * parts, "length": length, "inner": inner, "parts": parts, "part_length": part_length},
            **{"width": width, "team": team, "tiles_x": tiles_x},
            "aligned": are_quads(length if inner == 1 else inner),
            **neutral_uniforms(combine, dtype),
            **source.sizes,
        }
        x = dispatch(
            call, Path(__file__).with_name("reduce_shared.wgsl"), source.inputs, sizes,
            output=None if parts == 1 else spec_of((outer, parts, inner), dtype), unit="group", threads=threads,
            count=ceil_div(outer * parts, threads // (width * team)) * tiles_x, trusted=True, COMBINE=combine,
            shared_bytes=16 * threads, IN_QUADS=stores_halves(call) and bool(parts == 1), VIEW=source.text,
            TURNS=loads_in_flight(source),
        )  # fmt: skip
        if parts == 1:
            return x
        length, source = parts, Source.stored(x)
