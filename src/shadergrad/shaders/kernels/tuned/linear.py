"""The tiled product with weights that lie as (out, in), packed or not."""

from typing import Any

from shadergrad.core.dtypes import float32, working_dtype
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.linear import LINEAR, Linear
from shadergrad.shaders.dispatch import gpu_kernel
from shadergrad.shaders.kernels.generic.packed import packing_sizes
from shadergrad.shaders.kernels.tuned import gemm


def linear_product(call: Call) -> gemm.Product:
    rows, columns = call.output.shape
    return gemm.Product(1, rows, columns, call.inputs[0].shape[1])


def reads_in_runs(call: Call, run: int) -> bool:
    """Whether the weights can be read so many at a time, and the device has room for the parts."""
    linear: Linear = call.attrs
    x, weights = call.inputs
    if any(working_dtype(spec.dtype) != float32 for spec in (x, call.output, x if linear.packing else weights)):
        return False
    length = linear.packing.format.group_size if linear.packing else weights.shape[1]
    return length % run == 0 and gemm.has_room(call, linear_product(call), pads_operand=False)


def weight_settings(call: Call) -> tuple[dict[str, int], dict[str, Any]]:
    """The uniforms and parameters of linear_tiled.wgsl."""
    packing = call.attrs.packing
    sizes = {"a_row_stride": call.inputs[0].shape[1], **packing_sizes("b", packing)}
    return sizes, {"WEIGHTS": (("b", packing and packing.format),), "BY_COLUMNS": not call.attrs.is_backward}


@gpu_kernel(LINEAR, lambda call: reads_in_runs(call, 4), priority=10)
def linear(call: Call, x: Tensor, weights: Tensor) -> Tensor:
    product, (sizes, settings) = linear_product(call), weight_settings(call)
    inputs = {"a": x, "b": weights}
    return gemm.multiply(
        call, "linear_tiled.wgsl", product, inputs, sizes, WHOLE_ROWS=product.depth % 4 == 0, **settings
    )
