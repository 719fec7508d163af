"""Reductions in which a workgroup shares the work of each output."""

from pathlib import Path

from shadergrad.core import dtypes
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.primitives.reductions import REDUCE
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, group_size, stores_halves, through_float32, writes_numbers
from shadergrad.shaders.kernels.generic.reductions import as_one_axis
from shadergrad.shaders.types import are_quads, constant_uniforms, in_registers

_WIDEST = 32  # quads of one row that a workgroup reads together
_FEWEST_LOADS, _MOST_LOADS = 8, 256  # by one thread: enough to be worth a thread, few enough to stay accurate
_BUSY_GROUPS = 1024


def power_of_two_above(count: int) -> int:
    return 1 << (count - 1).bit_length()


@gpu_kernel(REDUCE, lambda call: writes_numbers(call) and as_one_axis(call) is not None, priority=10)
def reduce(call: Call, x: Tensor) -> Tensor:
    merged = as_one_axis(call)
    if merged and stores_halves(call) and merged[2] % 4 == 0:
        return _by_teams(call, x)
    return through_float32(call, lambda call: _by_teams(call, x))


def _by_teams(call: Call, x: Tensor) -> Tensor:
    name, merged, threads = call.attrs.name, as_one_axis(call), group_size(call)
    dtype = in_registers(x.dtype)
    assert merged is not None
    outer, length, inner = merged
    # -0.0 rather than 0.0, which would turn a sum of negative zeros positive.
    neutral = {"add": -0.0, "multiply": 1, "maximum": dtypes.lowest(dtype), "minimum": dtypes.highest(dtype)}[name]
    width = least(_WIDEST, power_of_two_above(ceil_div(inner, 4)))
    tiles_x = ceil_div(inner, 4 * width)
    while True:
        loads = ceil_div(length, 4) if inner == 1 else length
        team = least(threads // width, power_of_two_above(ceil_div(loads, _FEWEST_LOADS)))
        per_thread = ceil_div(loads, team)
        parts = greatest(ceil_div(per_thread, _MOST_LOADS), least(_BUSY_GROUPS // (outer * tiles_x), per_thread // 16))
        part_length = round_up(ceil_div(length, parts), 4)
        parts = ceil_div(length, part_length)
        sizes = {
            **{"rows": outer * parts, "length": length, "inner": inner, "parts": parts, "part_length": part_length},
            **{"width": width, "team": team, "tiles_x": tiles_x},
            "aligned": are_quads(length if inner == 1 else inner),
            **constant_uniforms("neutral", dtypes.encode(neutral, dtype), dtype),
        }
        x = dispatch(
            call, Path(__file__).with_name("reduce_shared.wgsl"), {"x": x}, sizes,
            output=None if parts == 1 else spec_of((outer, parts, inner), dtype), unit="group", threads=threads,
            count=ceil_div(outer * parts, threads // (width * team)) * tiles_x, trusted=True, COMBINE=name,
            shared_bytes=16 * threads, IN_QUADS=stores_halves(call) and bool(parts == 1),
        )  # fmt: skip
        if parts == 1:
            return x
        length = parts
