"""Transposes that move the innermost axis."""

import math
from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import least
from shadergrad.core.spec import ceil_div, strides_of
from shadergrad.primitives.movement import TRANSPOSE
from shadergrad.shaders.dispatch import (
    dispatch,
    gpu_kernel,
    group_size,
    numbered,
    stores_halves,
    through_float32,
    writes_numbers,
)
from shadergrad.shaders.kernels.generic.movement import view_of

_SHORTEST_AXIS = 16
_FEWEST_ELEMENTS = 1 << 18  # a smaller tensor stays in the cache, where the order of reads matters little


def _suits(call: Call) -> bool:
    if not writes_numbers(call) or call.output.size < _FEWEST_ELEMENTS:
        return False
    _, sizes, strides = view_of(call)
    return strides[-1] != 1 and least(sizes[-1], sizes[strides.index(1)]) >= _SHORTEST_AXIS


@gpu_kernel(TRANSPOSE, _suits, priority=10)
def transpose(call: Call, x: Tensor) -> Tensor:
    _, shape, source_strides = view_of(call)
    if stores_halves(call) and shape[-1] % 4:
        return through_float32(call, lambda call: transpose(call, x))
    across, strides = source_strides.index(1), strides_of(shape)
    others = [axis for axis in range(len(shape) - 1) if axis != across]
    sizes = {
        **{"across": shape[across], "across_stride": strides[across], "tiles_across": ceil_div(shape[across], 32)},
        **{"along": shape[-1], "along_stride": source_strides[-1], "tiles_along": ceil_div(shape[-1], 64)},
        **numbered("size", (shape[axis] for axis in others)),
        **numbered("source_stride", (source_strides[axis] for axis in others)),
        **numbered("destination_stride", (strides[axis] for axis in others)),
    }
    count = sizes["tiles_across"] * sizes["tiles_along"] * math.prod(shape[axis] for axis in others)
    template = Path(__file__).with_name("transpose_shared.wgsl")
    return dispatch(
        call, template, {"x": x}, sizes, unit="group", count=count, threads=group_size(call), shared_bytes=4 * 64 * 33,
        trusted=True, OTHER_AXES=len(others), IN_QUADS=stores_halves(call), ONLY_COPIES=True,
    )  # fmt: skip
