"""Scans as a tree: total each block, scan the totals, then run through each block from its carry."""

from pathlib import Path

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import around_axis, spec_of
from shadergrad.primitives.scanning import SCAN, Scan
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from shadergrad.shaders.types import in_registers

_HERE = Path(__file__).parent
_BLOCK = 16
LONGEST_IN_ONE_LAUNCH = 64


def block_totals(call: Call, x: Tensor, combine: str, span: int) -> Tensor:
    """Combine each whole block of `span` elements along the middle axis of (outer, length, inner)."""
    outer, length, inner = x.shape
    output = spec_of((outer, length // span, inner), in_registers(x.dtype))
    sizes = {"length": length, "inner": inner, "span": span, "blocks": length // span}
    return dispatch(call, _HERE / "block_totals.wgsl", {"x": x}, sizes, output=output, COMBINE=combine)


@gpu_kernel(SCAN)
def scan(call: Call, x: Tensor) -> Tensor:
    combine, axis = call.attrs
    outer, length, inner = around_axis(x.shape, axis)
    inputs, span = {"x": x}, length
    if length > LONGEST_IN_ONE_LAUNCH:
        span = _BLOCK
        totals = block_totals(call, x.reshape(outer, length, inner), combine, span)
        inputs["carries"] = apply(SCAN, Scan(combine, 1), totals)
    sizes = {"length": length, "inner": inner, "span": span, "blocks": length // span}
    return dispatch(call, _HERE / "scan.wgsl", inputs, sizes, COMBINE=combine, CARRIES="carries" in inputs)
