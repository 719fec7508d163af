"""Matrix products: tiled, or for a single row or a few columns streamed."""

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.matmul import MATMUL, TRANSPOSED_MATMUL
from shadergrad.shaders.dispatch import LOOP_LIMIT, dispatch, gpu_kernel, group_size, is_compute
from shadergrad.shaders.kernels.tuned import gemm

_ROW_WIDTH, _ROW_LOADS = 4, 4
_COLUMN_TEAM = 32


def matmul_product(call: Call) -> gemm.Product:
    batches, rows, columns = call.output.shape
    return gemm.Product(batches, rows, columns, call.inputs[1].shape[1])


def batch_strides(a: Tensor, b: Tensor) -> dict[str, int]:
    return {
        "a_batch_stride": a.size // a.shape[0] * (a.shape[0] > 1),
        "b_batch_quads": b.size // b.shape[0] // 4 * (b.shape[0] > 1),
    }


@gpu_kernel(MATMUL, lambda call: gemm.suits(call) and gemm.has_room(call, matmul_product(call)), priority=10)
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    product = matmul_product(call)
    b = gemm.padded_to_quads(b, -1)
    sizes = {"a_row_stride": product.depth, **batch_strides(a, b)}
    return gemm.multiply(call, "matmul_tiled.wgsl", product, {"a": a, "b": b}, sizes, WHOLE_ROWS=product.depth % 4 == 0)


def _suits_transposed(call: Call) -> bool:
    product = matmul_product(call)
    return gemm.reads_transposed(call, product) and gemm.has_room(call, product)


@gpu_kernel(TRANSPOSED_MATMUL, _suits_transposed, priority=10)
def transposed_matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    product = matmul_product(call)
    b = gemm.padded_to_quads(b, -1)
    sizes = {"a_row_stride": product.rows, **batch_strides(a, b)}
    return gemm.multiply(call, "matmul_tiled.wgsl", product, {"a": a, "b": b}, sizes, A_TRANSPOSED=True)


def _is_long_row(call: Call) -> bool:
    """Deep enough that the tiled kernel would split it, and with columns enough to repay the longer loops."""
    batches, rows, columns, depth = matmul_product(call)[:4]
    in_flight = group_size(call) // _ROW_WIDTH * _ROW_LOADS  # terms, in a workgroup
    deepest = least(4 * greatest(batches * columns, 1024), LOOP_LIMIT * in_flight)
    return is_compute(call) and gemm.suits(call) and rows == 1 and columns % 4 == 0 and in_flight < depth <= deepest


@gpu_kernel(MATMUL, _is_long_row, priority=20)
def vector_matrix(call: Call, a: Tensor, b: Tensor) -> Tensor:
    batches, _, columns, depth = matmul_product(call)[:4]
    tiles = ceil_div(columns // 4, _ROW_WIDTH)
    sizes = {"depth": depth, "row_quads": columns // 4, "tiles_x": tiles, **batch_strides(a, b)}
    return dispatch(
        call, gemm.HERE / "vector_matrix.wgsl", {"a": a, "b": b}, sizes,
        unit="group", count=batches * tiles, threads=group_size(call), shared_bytes=16 * group_size(call),
        trusted=True, WIDTH=_ROW_WIDTH, LOADS=_ROW_LOADS,
    )  # fmt: skip


def _is_tall(call: Call) -> bool:
    """So few columns that a tile would be nearly all padding, and rows enough to fill a GPU without a split."""
    batches, rows, columns, depth = matmul_product(call)[:4]
    if not (is_compute(call) and gemm.suits(call) and batches == 1 and rows >= 4096 and columns <= 4):
        return False
    return depth % 4 == 0 and 2 * _COLUMN_TEAM <= depth <= 4 * _COLUMN_TEAM * 512


@gpu_kernel(MATMUL, _is_tall, priority=20)
def matrix_vector(call: Call, a: Tensor, b: Tensor) -> Tensor:
    (_, rows, columns, depth), threads = matmul_product(call)[:4], group_size(call)
    return dispatch(
        call, gemm.HERE / "matrix_vector.wgsl", {"a": a, "b": b}, {"rows": rows, "depth_quads": depth // 4},
        unit="group", count=ceil_div(rows, threads // _COLUMN_TEAM), threads=threads, trusted=True,
        shared_bytes=4 * threads * int(columns), TEAM=_COLUMN_TEAM, COLUMNS=int(columns),
    )  # fmt: skip
