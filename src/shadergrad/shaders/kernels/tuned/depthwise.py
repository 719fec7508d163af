"""Depthwise convolution: through shared memory in NCHW, and four channels at a time in NHWC."""

from shadergrad.core.dtypes import float32
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.primitives.convolution import CONV
from shadergrad.primitives.movement import SLICE, Slice
from shadergrad.primitives.windows import Window
from shadergrad.shaders.dispatch import (
    LOOP_LIMIT,
    dispatch,
    finish_with,
    form_in,
    gpu_kernel,
    is_compute,
    packed_half,
    through_float32,
    writes_numbers,
)
from shadergrad.shaders.kernels.generic.contractions import filter_sizes
from shadergrad.shaders.kernels.tuned import gemm

_THREAD_ROWS = 8
_MOST_UNROLLED_TAPS = 16
_MOST_LOADS_TOGETHER = 12


def _halo(window: Window, tile: int) -> tuple[int, int]:
    under_tile = window._replace(output_size=(tile, tile))
    return under_tile.reach(0), under_tile.reach(1)


def _shared_tile(call: Call) -> int | None:
    """The largest tile whose input fits in shared memory beside the filter."""
    for tile in (32, 16):
        height, width = _halo(call.attrs, tile)
        if 4 * (height * width + call.attrs.taps) <= call.target.limits.shared_bytes:
            return tile
    return None


def _is_depthwise(call: Call, layout: str) -> bool:
    return call.attrs.layout == layout and call.inputs[1].shape[1] == 1 and gemm.suits(call)


def _suits_shared(call: Call) -> bool:
    # One input channel with many filters is better served as a product.
    is_grouped = call.attrs.groups > 1 or call.inputs[1].shape[0] == 1
    return _is_depthwise(call, "NCHW") and is_grouped and writes_numbers(call) and _shared_tile(call) is not None


@gpu_kernel(CONV, _suits_shared, priority=20)
def nchw_shared(call: Call, x: Tensor, w: Tensor) -> Tensor:
    return through_float32(call, lambda call: _by_tiles(call, x, w))


def _by_tiles(call: Call, x: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    tile = _shared_tile(call)
    assert tile is not None
    tiles_y, tiles_x = (ceil_div(size, tile) for size in window.output_size)
    height, halo, threads = window.filter_size[0], _halo(window, tile), tile * tile // _THREAD_ROWS
    return dispatch(
        call, gemm.HERE / "depthwise_nchw_shared.wgsl", {"x": x, "w": w},
        {**filter_sizes(window, w.shape), "tiles_y": tiles_y, "tiles_x": tiles_x},
        unit="group", count=x.shape[0] * w.shape[0] * tiles_y * tiles_x, threads=threads,
        shared_bytes=4 * (halo[0] * halo[1] + window.taps),
        trusted=True, TILE=tile, THREAD_ROWS=_THREAD_ROWS, TAPS=window.filter_size, HALO=halo,
        LOADS_TOGETHER=min(ceil_div(halo[0] * halo[1], threads), _MOST_LOADS_TOGETHER),
        STRIDE=window.stride, DILATION=window.dilation, ROWS_TOGETHER=height if height <= _MOST_UNROLLED_TAPS else 1,
    )  # fmt: skip


def _suits_nhwc(call: Call) -> bool:
    filters, _, height, width = call.inputs[1].shape
    if not _is_depthwise(call, "NHWC") or filters != call.attrs.groups:
        return False
    padded = greatest(call.inputs[0].size, call.output.size) // filters * round_up(filters, 4)
    return (
        height <= LOOP_LIMIT
        and width <= 2 * _MOST_UNROLLED_TAPS
        and call.target.limits.holds(spec_of((padded,), float32))
    )


@gpu_kernel(CONV, _suits_nhwc, priority=20)
def nhwc(call: Call, x: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    channels = w.shape[0]
    if channels % 4:
        x, w = gemm.padded_to_quads(x, -1), gemm.padded_to_quads(w, -4)
        padded = apply(form_in(call, CONV), window._replace(groups=w.shape[0]), x, w)
        return finish_with(call, SLICE, Slice((0,) * 4, (1,) * 4, call.output.shape), padded)
    pixels = (4 if window.stride[1] == 1 else 2) if is_compute(call) else 1
    sizes = {**filter_sizes(window, w.shape), "quads": channels // 4, "runs": ceil_div(window.output_size[1], pixels)}
    return dispatch(
        call, gemm.HERE / "depthwise_nhwc.wgsl", {"x": x, "w": w.reshape(channels, -1).mT}, sizes,
        unit="block", count=x.shape[0] * sizes["out_y"] * sizes["runs"] * sizes["quads"], threads=128, trusted=True,
        PIXELS=pixels, TAPS=window.filter_size, STRIDE=window.stride[1], DILATION=window.dilation[1],
        HALF=packed_half(call, x),
    )  # fmt: skip
