"""Convolutions with a few channels in each group. As tiled products they would be mostly padding."""

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.convolution import CONV
from shadergrad.primitives.windows import Window
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, is_compute
from shadergrad.shaders.kernels.generic.contractions import filter_sizes
from shadergrad.shaders.kernels.tuned import gemm

_GROUP_WIDTHS = (4, 8, 12, 16)
_MOST_TAPS, _PIXELS = 7, 4


def _suits(call: Call) -> bool:
    window: Window = call.attrs
    filters, channels, *taps = call.inputs[1].shape
    is_narrow = channels in _GROUP_WIDTHS and filters // window.groups in _GROUP_WIDTHS and max(taps) <= _MOST_TAPS
    return window.groups > 1 and window.layout == "NHWC" and is_narrow and is_compute(call) and gemm.suits(call)


@gpu_kernel(CONV, _suits, priority=20)
def conv(call: Call, x: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    sizes = filter_sizes(window, w.shape) | {"quads": w.shape[0] // 4, "runs": ceil_div(window.output_size[1], _PIXELS)}
    return dispatch(
        call, gemm.HERE / "conv2d_small_groups.wgsl", {"x": x, "w": w.transpose(2, 3, 1, 0)}, sizes,
        unit="block", count=x.shape[0] * sizes["out_y"] * sizes["runs"] * sizes["quads"], threads=128, trusted=True,
        PIXELS=_PIXELS, TAPS=window.filter_size[1], STRIDE=window.stride[1], DILATION=window.dilation[1],
        columns=w.shape[0], multiply_adds=2 * call.output.size * window.taps * w.shape[1],
    )  # fmt: skip
