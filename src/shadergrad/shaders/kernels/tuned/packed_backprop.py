"""The packed backprop-input kernel: the depthwise case everywhere, and all of it where a backend asks for that."""

from typing import Any

from shadergrad.core.dtypes import float32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, is_same, least
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.convolution import BACKPROP_INPUT
from shadergrad.primitives.movement import TRANSPOSE
from shadergrad.primitives.windows import TO_NCHW, TO_NHWC, Window
from shadergrad.shaders.dispatch import (
    LOOP_LIMIT,
    dispatch,
    dispatch_planes,
    finish_with,
    gpu_kernel,
    is_compute,
    stores_halves,
    writes_numbers,
)
from shadergrad.shaders.family import PACKED_BACKPROP
from shadergrad.shaders.kernels.generic.contractions import filter_sizes
from shadergrad.shaders.kernels.tuned import gemm
from shadergrad.shaders.kernels.tuned.convolution import has_small_stride, live_tap_sizes
from shadergrad.shaders.types import in_registers

_PIXELS = {"fragment": 4, "compute": 8}
_TEAM, _SHORT_SUM = 4, 64  # a sum of so few texels isn't worth a second launch, so a team shares it out
_THREADS = 128
_MOST_TAPS_TOGETHER = 7  # unrolled
_BUSY_INVOCATIONS, _MOST_PARTS = 1 << 16, 32


def _is_depthwise(call: Call) -> bool:
    filters, channels, _, _ = call.inputs[1].shape
    return bool(channels == 1 and filters == call.attrs.groups > 1)


def _sum_length(sizes: dict[str, int], is_depthwise: bool) -> int:
    """In texels of `dy`."""
    live_taps = ceil_div(sizes["taps_y"], sizes["period_y"]) * ceil_div(sizes["taps_x"], sizes["period_x"])
    return live_taps * (1 if is_depthwise else sizes["filter_quads"])


def _sizes(call: Call) -> dict[str, int]:
    window: Window = call.attrs
    sizes = filter_sizes(window, call.inputs[1].shape) | live_tap_sizes(window)
    # Depthwise, a texel holds four groups, so all channels are laid out as one group.
    groups = 1 if _is_depthwise(call) else window.groups
    channel_quads, filter_quads = (ceil_div(sizes[name] // groups, 4) for name in ("channels", "filters"))
    sizes["filter_quads"] = filter_quads
    lines = call.output.shape[0] * sizes["in_y"] * sizes["stride_x"] * groups * channel_quads
    pixels, parts, is_short = _PIXELS[call.target.limits.stage], 1, False
    if is_compute(call) and not _is_depthwise(call):
        wanted = _BUSY_INVOCATIONS // (lines * ceil_div(sizes["phase_x"], pixels))
        if wanted > 1 and _sum_length(sizes, is_depthwise=False) <= _SHORT_SUM:
            pixels, is_short = _TEAM, True
        elif wanted > 1:
            parts = least(least(wanted, filter_quads), _MOST_PARTS)
    runs = ceil_div(sizes["phase_x"], pixels)
    return sizes | {
        "groups": groups,
        "columns": sizes["channels"] // groups,
        "channel_quads": channel_quads,
        "pixel_quads": groups * channel_quads,
        "dy_quads": groups * filter_quads,
        "pixels": pixels,
        "is_short": is_short,
        "runs": runs,
        "parts": parts,
        "blocks": parts * lines * runs,
    }


def _suits(call: Call) -> bool:
    sizes, taps = _sizes(call), call.attrs.taps
    quads_a_tap = 1 if _is_depthwise(call) else sizes["filter_quads"]
    padded_dy = call.inputs[0].size // sizes["filters"] * sizes["dy_quads"]
    padded_w = taps * 4 * quads_a_tap * sizes["pixel_quads"]
    largest = 4 * greatest(sizes["blocks"] * (sizes["pixels"] if is_compute(call) else 1), padded_dy, padded_w)
    is_short = _sum_length(sizes, _is_depthwise(call)) <= 4 * LOOP_LIMIT
    fits = is_short and call.target.limits.holds(spec_of((largest,), float32))
    return gemm.suits(call) and has_small_stride(call) and fits


@gpu_kernel(BACKPROP_INPUT, _suits, priority=20, features=[PACKED_BACKPROP])
@gpu_kernel(BACKPROP_INPUT, lambda call: _is_depthwise(call) and _suits(call), priority=20)
def backprop_input(call: Call, dy: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    sizes, depthwise = _sizes(call), _is_depthwise(call)
    dy = dy.transpose(TO_NHWC) if window.layout == "NCHW" else dy
    by_tap = w.reshape(-1, window.taps).mT.reshape(window.taps, sizes["groups"], -1, sizes["columns"])
    inputs = {
        "dy": gemm.padded_to_quads(dy.reshape(-1, sizes["filters"] // sizes["groups"]), -1),
        "w": gemm.padded_to_quads(by_tap, *((-1,) if depthwise else (-2, -1))),
    }
    taps = min(ceil_div(sizes["taps_x"], sizes["period_x"]), _MOST_TAPS_TOGETHER)
    pixels, is_short, in_quads = sizes.pop("pixels"), sizes.pop("is_short"), bool(sizes["columns"] % 4 == 0)
    settings: dict[str, Any] = {
        "name": None if PACKED_BACKPROP in call.target.limits.features else "depthwise_backprop_input",
        "unit": "block", "count": sizes["blocks"], "threads": _THREADS, "trusted": True, "TEAM": False,
        "multiply_adds": 2 * dy.size * (w.size // w.shape[0]), "PIXELS": pixels, "TAPS": taps, "STEP": sizes["step_x"],
        "ALL_LIVE": sizes["taps_x"] % (taps * sizes["period_x"]) == 0, "DEPTHWISE": depthwise,
    }  # fmt: skip
    template = gemm.HERE / "conv2d_backprop_input_packed.wgsl"

    def in_nhwc(call: Call) -> Tensor:
        stores_values = writes_numbers(call) and not stores_halves(call)
        if is_compute(call) and is_same(sizes["parts"], 1) and (in_quads or stores_values):
            if is_short:
                groups, shared_bytes = ceil_div(sizes["blocks"] * pixels, _THREADS), 16 * pixels * (_THREADS + 1)
                settings.update(TEAM=True, unit="group", count=groups, shared_bytes=shared_bytes)
            return dispatch(call, template, inputs, sizes, STORES="quads" if in_quads else "values", **settings)
        count = 1 if is_compute(call) else pixels
        runs = spec_of((4 * sizes["blocks"] * pixels // count,), in_registers(dy.dtype))
        planes = dispatch_planes(call, template, inputs, sizes, output=runs, planes=count, STORES="runs", **settings)
        unpack = gemm.HERE / "unpack_phases.wgsl"
        return dispatch(call, unpack, gemm.named_planes(planes), sizes, unit="quad", BLOCK=pixels)

    if window.layout == "NHWC":
        return in_nhwc(call)
    nhwc = in_nhwc(call._replace(epilogue=None))
    return finish_with(call, TRANSPOSE, TO_NCHW, nhwc.reshape(dy.shape[0], *window.input_size, -1))
