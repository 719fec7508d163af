"""Pooling, four NHWC channels at a time."""

from pathlib import Path

from shadergrad.core.dtypes import is_float
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.pooling import POOL
from shadergrad.shaders.dispatch import LOOP_LIMIT, dispatch, gpu_kernel
from shadergrad.shaders.kernels.generic.contractions import pool_sizes


def _suits(call: Call) -> bool:
    window = call.attrs.window
    is_in_quads = window.layout == "NHWC" and call.output.shape[3] % 4 == 0
    return is_in_quads and is_float(call.output.dtype) and window.taps <= LOOP_LIMIT


@gpu_kernel(POOL, _suits, priority=10)
def pool(call: Call, x: Tensor) -> Tensor:
    combine = "maximum" if call.attrs.name == "max_pool2d" else "add"
    template = Path(__file__).with_name("pool_nhwc.wgsl")
    return dispatch(
        call,
        template,
        {"x": x},
        pool_sizes(call),
        unit="quad",
        trusted=True,
        COMBINE=combine,
        ONLY_COPIES=combine == "maximum",
    )
