"""The packed backprop-input kernel: the depthwise case everywhere, and all of it where a backend asks for that."""

from typing import Any

from shadergrad.core.dtypes import float32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.convolution import BACKPROP_INPUT
from shadergrad.primitives.movement import TRANSPOSE
from shadergrad.primitives.windows import TO_NCHW, TO_NHWC, Window
from shadergrad.shaders.dispatch import LOOP_LIMIT, dispatch, dispatch_planes, finish_with, gpu_kernel, is_compute
from shadergrad.shaders.family import PACKED_BACKPROP
from shadergrad.shaders.kernels.generic.contractions import filter_sizes
from shadergrad.shaders.kernels.tuned import gemm
from shadergrad.shaders.kernels.tuned.convolution import has_small_stride, live_tap_sizes
from shadergrad.shaders.types import in_registers

_PIXELS = {"fragment": 4, "compute": 8}
_MOST_TAPS_TOGETHER = 7  # unrolled
_BUSY_INVOCATIONS, _MOST_PARTS = 1 << 16, 32


def _is_depthwise(call: Call) -> bool:
    filters, channels, _, _ = call.inputs[1].shape
    return bool(channels == 1 and filters == call.attrs.groups > 1)


def _sizes(call: Call) -> dict[str, int]:
    window: Window = call.attrs
    sizes = filter_sizes(window, call.inputs[1].shape) | live_tap_sizes(window)
    # Depthwise, a texel holds four groups, so all channels are laid out as one group.
    groups = 1 if _is_depthwise(call) else window.groups
    channel_quads, filter_quads = (ceil_div(sizes[name] // groups, 4) for name in ("channels", "filters"))
    runs = ceil_div(sizes["phase_x"], _PIXELS[call.target.limits.stage])
    blocks = call.output.shape[0] * sizes["in_y"] * sizes["stride_x"] * runs * groups * channel_quads
    parts = 1
    if is_compute(call) and not _is_depthwise(call):
        parts = greatest(1, least(least(_BUSY_INVOCATIONS // blocks, filter_quads), _MOST_PARTS))
    return sizes | {
        "groups": groups,
        "columns": sizes["channels"] // groups,
        "channel_quads": channel_quads,
        "filter_quads": filter_quads,
        "pixel_quads": groups * channel_quads,
        "dy_quads": groups * filter_quads,
        "runs": runs,
        "parts": parts,
        "blocks": parts * blocks,
    }


def _suits(call: Call) -> bool:
    sizes, taps = _sizes(call), call.attrs.taps
    quads_a_tap = 1 if _is_depthwise(call) else sizes["filter_quads"]
    padded_dy = call.inputs[0].size // sizes["filters"] * sizes["dy_quads"]
    padded_w = taps * 4 * quads_a_tap * sizes["pixel_quads"]
    largest = 4 * greatest(sizes["blocks"] * (_PIXELS["compute"] if is_compute(call) else 1), padded_dy, padded_w)
    live_taps = ceil_div(sizes["taps_y"], sizes["period_y"]) * ceil_div(sizes["taps_x"], sizes["period_x"])
    fits = live_taps * quads_a_tap <= 4 * LOOP_LIMIT and call.target.limits.holds(spec_of((largest,), float32))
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
    pixels = _PIXELS[call.target.limits.stage]
    plane_count = 1 if is_compute(call) else pixels
    planes = dispatch_planes(
        call, gemm.HERE / "conv2d_backprop_input_packed.wgsl", inputs, sizes,
        name=None if PACKED_BACKPROP in call.target.limits.features else "depthwise_backprop_input",
        output=spec_of((4 * sizes["blocks"] * pixels // plane_count,), in_registers(dy.dtype)),
        unit="block", count=sizes["blocks"], threads=128, planes=plane_count, trusted=True,
        PIXELS=pixels, ALL_LIVE=sizes["taps_x"] % (taps * sizes["period_x"]) == 0,
        TAPS=taps, STEP=sizes["step_x"], DEPTHWISE=depthwise, multiply_adds=2 * dy.size * (w.size // w.shape[0]),
    )  # fmt: skip
    unpack: Any = (gemm.HERE / "unpack_phases.wgsl", gemm.named_planes(planes), sizes)
    if window.layout == "NHWC":
        return dispatch(call, *unpack, unit="quad", BLOCK=pixels)
    nhwc = dispatch(call._replace(epilogue=None), *unpack, unit="quad", BLOCK=pixels)
    return finish_with(call, TRANSPOSE, TO_NCHW, nhwc.reshape(dy.shape[0], *window.input_size, -1))
