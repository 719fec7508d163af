"""The map is an epilogue without a kernel before it."""

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.elementwise import MAP
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from shadergrad.shaders.formulas import is_supported
from shadergrad.shaders.types import has_quads


@gpu_kernel(MAP, lambda call: is_supported(call.attrs), fuses=False)
def evaluate(call: Call, *inputs: Tensor) -> Tensor:
    as_epilogue = call._replace(epilogue=call.attrs._replace(shape=call.output.shape), epilogue_inputs=inputs)
    by_quads = call.target.fast_kernels and has_quads(call.output.dtype)
    return dispatch(as_epilogue, "", {}, {}, name=call.attrs.name, unit="quad" if by_quads else "value")
