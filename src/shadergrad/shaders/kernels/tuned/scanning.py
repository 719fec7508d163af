"""Scans in two launches: total each part, then run through each from the totals before it. No group waits."""

from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import least, per_size
from shadergrad.core.spec import around_axis, ceil_div, spec_of
from shadergrad.primitives.scanning import SCAN
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, group_size, through_float32, writes_numbers
from shadergrad.shaders.kernels.generic.reductions import neutral_uniforms
from shadergrad.shaders.kernels.generic.scanning import LONGEST_IN_ONE_LAUNCH
from shadergrad.shaders.kernels.tuned.reductions import power_of_two_above
from shadergrad.shaders.types import in_registers

_TEMPLATE = Path(__file__).with_name("scan_shared.wgsl")
_WIDEST = 32  # columns that a workgroup reads together
_ITEMS = 8  # of a thread in a tile
_TILES_WORTH_A_LAUNCH, _MOST_TILES = 4, 2048  # in a part
_MOST_TOTALS = 32  # that a thread combines for its part's carry
_BUSY_GROUPS = 1024


@per_size
def _tiles_a_part(tiles: int, groups: int, team: int) -> int:
    parts = 1 if tiles <= _TILES_WORTH_A_LAUNCH else max(1, min(_BUSY_GROUPS // groups, _MOST_TOTALS * team))
    return min(ceil_div(tiles, parts), _MOST_TILES)


def _suits(call: Call) -> bool:
    return writes_numbers(call) and call.inputs[0].shape[call.attrs.axis] > LONGEST_IN_ONE_LAUNCH


@gpu_kernel(SCAN, _suits, priority=10)
def scan(call: Call, x: Tensor) -> Tensor:
    (combine, axis), threads, dtype = call.attrs, group_size(call), in_registers(x.dtype)
    outer, length, inner = around_axis(x.shape, axis)
    width = least(_WIDEST, power_of_two_above(inner))
    team, tiles_x = least(threads // width, power_of_two_above(ceil_div(length, _ITEMS))), ceil_div(inner, width)
    tiles = _tiles_a_part(ceil_div(length, team * _ITEMS), outer * tiles_x, team)
    parts = ceil_div(length, tiles * team * _ITEMS)
    sizes = {"rows": outer * parts, "length": length, "inner": inner, "parts": parts, "tiles": tiles}
    sizes |= {"width": width, "team": team, "tiles_x": tiles_x, **neutral_uniforms(combine, dtype)}
    sizes["groups"] = ceil_div(outer * parts, threads // (width * team)) * tiles_x
    settings = {
        "unit": "group", "threads": threads, "count": sizes["groups"],
        "shared_bytes": 4 * threads * (_ITEMS + 3), "trusted": True, "COMBINE": combine, "ITEMS": _ITEMS,
    }  # fmt: skip
    inputs, job = {"x": x}, "whole"
    if parts > 1:
        output = spec_of((outer, parts, inner), dtype)
        totals = dispatch(call, _TEMPLATE, inputs, sizes, name="scan_totals", output=output, JOB="totals", **settings)
        inputs, job = {"x": x, "totals": totals}, "carried"
    return through_float32(call, lambda call: dispatch(call, _TEMPLATE, inputs, sizes, JOB=job, **settings))
