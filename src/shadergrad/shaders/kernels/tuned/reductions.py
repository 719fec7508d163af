"""Reductions in which a workgroup shares the work of each output."""

from pathlib import Path

from shadergrad.core import dtypes
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.primitives.reductions import REDUCE
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, writes_words
from shadergrad.shaders.kernels.generic.reductions import as_one_axis
from shadergrad.shaders.types import are_quads, constant_uniforms

THREADS = 256
_WIDEST = 32  # quads of one row that a workgroup reads together
_FEWEST_LOADS, _MOST_LOADS = 8, 256  # by one thread: enough to be worth a thread, few enough to stay accurate
_BUSY_GROUPS = 1024


def power_of_two_above(count: int) -> int:
    return 1 << (count - 1).bit_length()


@gpu_kernel(REDUCE, lambda call: writes_words(call) and as_one_axis(call) is not None, priority=10, converts=False)
def reduce(call: Call, x: Tensor) -> Tensor:
    name, merged = call.attrs.name, as_one_axis(call)
    assert merged is not None
    outer, length, inner = merged
    # -0.0 rather than 0.0, which would turn a sum of negative zeros positive.
    neutral = {"add": -0.0, "multiply": 1, "maximum": dtypes.lowest(x.dtype), "minimum": dtypes.highest(x.dtype)}[name]
    width = least(_WIDEST, power_of_two_above(ceil_div(inner, 4)))
    tiles_x = ceil_div(inner, 4 * width)
    while True:
        loads = ceil_div(length, 4) if inner == 1 else length
        team = least(THREADS // width, power_of_two_above(ceil_div(loads, _FEWEST_LOADS)))
        per_thread = ceil_div(loads, team)
        parts = greatest(ceil_div(per_thread, _MOST_LOADS), least(_BUSY_GROUPS // (outer * tiles_x), per_thread // 16))
        part_length = round_up(ceil_div(length, parts), 4)
        parts = ceil_div(length, part_length)
        sizes = {
            **{"rows": outer * parts, "length": length, "inner": inner, "parts": parts, "part_length": part_length},
            **{"width": width, "team": team, "tiles_x": tiles_x},
            "aligned": are_quads(length if inner == 1 else inner),
            **constant_uniforms("neutral", dtypes.encode(neutral, x.dtype), x.dtype),
        }
        x = dispatch(
            call, Path(__file__).with_name("reduce_shared.wgsl"), {"x": x}, sizes,
            output=None if parts == 1 else spec_of((outer, parts, inner), x.dtype), unit="group", threads=THREADS,
            count=ceil_div(outer * parts, THREADS // (width * team)) * tiles_x, trusted=True, COMBINE=name,
        )  # fmt: skip
        if parts == 1:
            return x
        length = parts
