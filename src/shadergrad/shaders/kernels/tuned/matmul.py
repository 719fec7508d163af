"""The tiled matrix product."""

from shadergrad.core.kernels import Call
from shadergrad.core.tensor import Tensor
from shadergrad.primitives.matmul import MATMUL
from shadergrad.shaders.dispatch import gpu_kernel
from shadergrad.shaders.kernels.tuned import gemm


def _product(call: Call) -> gemm.Product:
    return gemm.Product(*call.output.shape, call.inputs[0].shape[2])  # type: ignore[call-arg]


def _is_worth_tiling(call: Call) -> bool:
    """Not for a batch of matrices so small that a tile would be nearly empty."""
    product = _product(call)
    is_tiny = product.batches > 256 and product.rows * product.columns < 64
    return gemm.suits(call) and not is_tiny and gemm.has_room(call, product)


@gpu_kernel(MATMUL, _is_worth_tiling, priority=10)
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    product = _product(call)
    b = gemm.padded_to_quads(b, -1)
    sizes = {
        "a_row_stride": product.depth,
        "a_batch_stride": product.rows * product.depth * (a.shape[0] > 1),
        "a_aligned": int(product.depth % 4 == 0),
        "b_batch_quads": b.size // b.shape[0] // 4 * (b.shape[0] > 1),
    }
    return gemm.multiply(call, "matmul_tiled.wgsl", product, {"a": a, "b": b}, sizes)
