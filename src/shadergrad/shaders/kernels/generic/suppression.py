"""Greedy non-maximum suppression without a read-back: one launch for each block of boxes, best block first."""

from pathlib import Path

from shadergrad.core.dtypes import uint32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.suppression import SUPPRESS
from shadergrad.shaders.dispatch import dispatch, gpu_kernel

_HERE = Path(__file__).parent
_BLOCK = 128  # the bits of four words


@gpu_kernel(SUPPRESS, fuses=False)
def suppress(call: Call, stays: Tensor, boxes: Tensor, threshold: Tensor) -> Tensor:
    inputs, length = {"boxes": boxes, "threshold": threshold}, stays.shape[1]
    words = spec_of(boxes.shape, uint32)
    rivals = dispatch(call, _HERE / "suppress_rivals.wgsl", inputs, {"length": length}, output=words, BLOCK=_BLOCK)
    for block in range(ceil_div(length, _BLOCK)):
        sizes = {"length": length, "scalar_block_start": block * _BLOCK}  # never written into the text
        operands = {**inputs, "rivals": rivals, "stays": stays}
        stays = dispatch(call, _HERE / "suppress_block.wgsl", operands, sizes, BLOCK=_BLOCK)
    return stays
