"""Greedy non-maximum suppression without a read-back: one launch for each block of boxes, best block first."""

from pathlib import Path

from shadergrad.core.dtypes import uint32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.suppression import SUPPRESS
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, has_bindings

_HERE = Path(__file__).parent
_BLOCK = 128  # the bits of four words


@gpu_kernel(SUPPRESS, fuses=False)
def suppress(call: Call, stays: Tensor, boxes: Tensor, threshold: Tensor) -> Tensor:
    inputs, length = {"boxes": boxes, "threshold": threshold}, stays.shape[1]
    words = spec_of(boxes.shape, uint32)
    common, own_threshold = {"length": length}, has_bindings(call, *call.inputs, words, call.output)
    if not own_threshold:  # it follows the boxes
        inputs = {"boxes": xp.concat([widened(boxes).flatten(), widened(threshold).flatten()])}
        common["threshold_place"] = boxes.size
    settings = {"BLOCK": _BLOCK, "OWN_THRESHOLD": own_threshold}
    rivals = dispatch(call, _HERE / "suppress_rivals.wgsl", inputs, common, output=words, **settings)
    for block in range(ceil_div(length, _BLOCK)):
        sizes = {**common, "scalar_block_start": block * _BLOCK}  # never written into the text
        operands = {**inputs, "rivals": rivals, "stays": stays}
        stays = dispatch(call, _HERE / "suppress_block.wgsl", operands, sizes, **settings)
    return stays
