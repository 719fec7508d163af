"""The gradients of pools. They gather, so they need no atomics and run in the fragment stage too."""

from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import least
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.pooling import POOL_PICK, POOL_SPREAD, POOL_WINNERS
from shadergrad.primitives.windows import Window, as_nchw
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from shadergrad.shaders.kernels.generic.contractions import contract, window_sizes


def _sizes(call: Call) -> dict[str, int]:
    channels = as_nchw(call.output.shape, call.attrs.window.layout)[1]
    return window_sizes(call.attrs.window, channels, channels)


@gpu_kernel(POOL_WINNERS)
def pool_winners(call: Call, x: Tensor, y: Tensor) -> Tensor:
    window: Window = call.attrs.window
    inputs = {"x": x, "y": y}
    return contract(call, "pool_winners.wgsl", inputs, _sizes(call), window.taps, "minimum", LAYOUT=window.layout)


@gpu_kernel(POOL_SPREAD)
def pool_spread(call: Call, dy: Tensor, winners: Tensor | None = None) -> Tensor:
    window: Window = call.attrs.window
    sizes = _sizes(call)
    for axis, name in enumerate("yx"):
        sizes[f"span_{name}"] = span = (window.filter_size[axis] - 1) * window.dilation[axis] + 1
        sizes[f"cover_{name}"] = least(ceil_div(span, window.stride[axis]), window.output_size[axis])
    inputs = {"dy": dy} if winners is None else {"dy": dy, "winners": winners}
    terms = sizes["cover_y"] * sizes["cover_x"]
    return contract(call, "pool_spread.wgsl", inputs, sizes, terms, LAYOUT=window.layout, TO_WINNERS=len(inputs) == 2)


@gpu_kernel(POOL_PICK)
def pool_pick(call: Call, x: Tensor, winners: Tensor) -> Tensor:
    template = Path(__file__).with_name("pool_pick.wgsl")
    return dispatch(call, template, {"x": x, "winners": winners}, _sizes(call), LAYOUT=call.attrs.window.layout)
