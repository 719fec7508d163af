"""The tiled matrix product."""

from shadergrad.core.kernels import Call
from shadergrad.core.tensor import Tensor
from shadergrad.primitives.matmul import MATMUL
from shadergrad.shaders.dispatch import gpu_kernel
from shadergrad.shaders.kernels.tuned import gemm


def _product(call: Call) -> gemm.Product:
    batches, rows, columns = call.output.shape
    return gemm.Product(batches, rows, columns, call.inputs[0].shape[2])


@gpu_kernel(MATMUL, lambda call: gemm.suits(call) and gemm.has_room(call, _product(call)), priority=10)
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
