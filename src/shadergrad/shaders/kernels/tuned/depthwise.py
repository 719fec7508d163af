"""Depthwise convolution: through shared memory in NCHW, and four channels at a time in NHWC."""

from typing import Any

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
from shadergrad.shaders.tuning import Knob, numbers

_MOST_UNROLLED_TAPS = 16
_MOST_LOADS_TOGETHER = 12
_SMALL_PATCH, _SQUARE_PATCH, _WIDE_PATCH = (16, 16), (32, 32), (16, 64)
_LARGE_PATCHES = Knob("patch of NCHW depthwise", {"32": True, "16": False}, "32")
_PIXELS = Knob("pixels of NHWC depthwise", numbers(8, 4, 2), "4")  # of an invocation, at a stride of 1


def _is_in_quads(call: Call) -> bool:
    window: Window = call.attrs
    return not (window.input_size[1] % 4 or window.output_size[1] % 4) and window.filter_size[1] <= _MOST_UNROLLED_TAPS


def _shift(window: Window) -> int:
    """The columns between the start of a halo and the start of its first quad."""
    return -window.padding[1] % 4


def _halo(call: Call, tile: tuple[int, int]) -> tuple[int, int]:
    under_tile = call.attrs._replace(output_size=tile)
    height, width = under_tile.reach(0), under_tile.reach(1)
    return height, round_up(_shift(under_tile) + width, 4) if _is_in_quads(call) else width


def _shared_tile(call: Call) -> tuple[int, int] | None:
    """The largest tile whose input fits in shared memory beside the filter."""
    large = _WIDE_PATCH if _is_in_quads(call) and not gemm.pads_much(call.attrs.output_size[1], 64) else _SQUARE_PATCH
    for tile in (large, _SMALL_PATCH) if _LARGE_PATCHES.of(call.target.limits.tuning) else (_SMALL_PATCH,):
        height, width = _halo(call, tile)
        if 4 * (height * width + round_up(call.attrs.taps, 4)) <= call.target.limits.shared_bytes:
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
    window: Window = call.attrs
    tile = _shared_tile(call)
    assert tile is not None
    tiles_y, tiles_x = map(ceil_div, window.output_size, tile)
    (height, width), halo = window.filter_size, _halo(call, tile)
    outputs = 16 if tile != _SMALL_PATCH and _is_in_quads(call) else 8  # of a thread
    threads = tile[0] * tile[1] // outputs

    def launch(call: Call, template: str, at_once: int, rows_together: int, **parameters: Any) -> Tensor:
        return dispatch(
            call, gemm.HERE / template, {"x": x, "w": w},
            {**filter_sizes(window, w.shape), "tiles_y": tiles_y, "tiles_x": tiles_x}, name="depthwise_nchw_shared",
            unit="group", count=x.shape[0] * w.shape[0] * tiles_y * tiles_x, threads=threads,
            shared_bytes=4 * (halo[0] * halo[1] + round_up(window.taps, 4)), trusted=True,
            multiply_adds=call.output.size * window.taps, TILE=tile, THREAD_ROWS=outputs // at_once,
            TAPS=window.filter_size, HALO=halo, STRIDE=window.stride, DILATION=window.dilation,
            LOADS_TOGETHER=min(ceil_div(halo[0] * halo[1], at_once * threads), _MOST_LOADS_TOGETHER),
            ROWS_TOGETHER=rows_together, **parameters,
        )  # fmt: skip

    if not _is_in_quads(call):
        rows = height if height <= _MOST_UNROLLED_TAPS else 1
        return through_float32(call, lambda call: launch(call, "depthwise_nchw_shared.wgsl", 1, rows))
    starts = [_shift(window) + tap * window.dilation[1] for tap in range(width)]
    columns = tuple(tuple(start + lane * window.stride[1] for lane in range(4)) for start in starts)
    rows = height if window.taps <= 4 * _MOST_UNROLLED_TAPS else 1
    return launch(call, "depthwise_nchw_quads.wgsl", 4, rows, COLUMNS=columns, HALF=packed_half(call, x))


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
    pixels = (_PIXELS.of(call.target.limits.tuning) if window.stride[1] == 1 else 2) if is_compute(call) else 1
    sizes = {**filter_sizes(window, w.shape), "quads": channels // 4, "runs": ceil_div(window.output_size[1], pixels)}
    return dispatch(
        call, gemm.HERE / "depthwise_nhwc.wgsl", {"x": x, "w": w.reshape(channels, -1).mT}, sizes,
        unit="block", count=x.shape[0] * sizes["out_y"] * sizes["runs"] * sizes["quads"], threads=128, trusted=True,
        PIXELS=pixels, TAPS=window.filter_size, STRIDE=window.stride[1], DILATION=window.dilation[1],
        HALF=packed_half(call, x), columns=channels, multiply_adds=2 * call.output.size * window.taps,
    )  # fmt: skip
