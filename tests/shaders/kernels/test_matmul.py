"""The tuned matrix products, against PyTorch."""

import numpy as np
import pytest
import torch

import shadergrad as sg
from shadergrad.shaders.kernels.tuned import gemm
from tests.shaders.kernels.cases import run_with_tile
from tests.support import assert_close, assert_same, has_matrices, kernels_run, limits, small_integers

pytestmark = pytest.mark.gpu


def check(a, b, kernel="matmul_tiled"):
    product, names = kernels_run(sg.matmul, a, b)
    assert kernel in names
    assert_same(product, torch.tensor(a) @ torch.tensor(b))


def test_random_shapes(gpu_backend):
    rng = np.random.default_rng(1)
    for batch_a, batch_b in [((), ()), ((3,), (3,)), ((2, 3), ()), ((), (2,)), ((2, 1), (3,))] * 4:
        rows, depth, columns = rng.integers(1, [150, 300, 150]).tolist()
        check(small_integers(rng, (*batch_a, rows, depth)), small_integers(rng, (*batch_b, depth, columns)))


@pytest.mark.costly
@pytest.mark.parametrize("tile", gemm.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_every_tile_whole_and_split(compute_backend, tile, dtype):
    if has_matrices(dtype):
        pytest.skip("the cooperative kernel serves")
    rng = np.random.default_rng([2, *tile])
    for parts, depth, columns in [(1, 100, 132), (3, 102, 131), (3, 104, 132)]:
        a, b = small_integers(rng, (2, 257, depth), dtype), small_integers(rng, (2, depth, columns), dtype)
        assert_same(run_with_tile("matmul_tiled", tile, parts, sg.matmul, a, b), torch.tensor(a) @ torch.tensor(b))


@pytest.mark.costly
@pytest.mark.parametrize("tile", gemm.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_tile_drops_what_it_loads_past_the_depth(compute_backend, tile):
    """It loads the last terms again there. An infinity among them times a zero would be NaN."""
    a, b = np.ones((40, 20), np.float32), np.ones((20, 36), np.float32)
    a[3, -1] = b[-1, 5] = np.inf
    assert_same(run_with_tile("matmul_tiled", tile, 1, sg.matmul, a, b), torch.tensor(a) @ torch.tensor(b))


@pytest.mark.costly
@pytest.mark.parametrize("tile", gemm.TILES[1:], ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_tile_reads_a_transposed_left_operand(compute_backend, tile):
    rng = np.random.default_rng([9, *tile])
    for parts, depth in [(1, 71), (3, 202)]:
        a, b = small_integers(rng, (2, depth, 140)), small_integers(rng, (2, depth, 132))
        a[0, -1, 3], b[0, -1] = np.inf, 1  # it is loaded again past the depth
        product = run_with_tile("matmul_tiled", tile, parts, sg.jit(lambda a, b: a.mT @ b), a, b)
        assert_same(product, torch.tensor(a).mT @ torch.tensor(b))


@pytest.mark.parametrize(
    ("function", "left", "right", "copies"),
    [
        (lambda a, b: a.mT @ b, (30, 12), (30, 21), 0),
        (lambda a, b: a.mT @ b, (30, 12), (3, 30, 20), 0),
        (lambda a, b: (a.mT @ b).mT, (30, 12), (30, 20), 0),
        (lambda a, b: (a.mT @ b).mT, (2, 3, 30, 12), (2, 3, 30, 20), 0),
        (lambda a, b: (a.mT @ b).mT, (30, 12), (30, 21), 1),
        (lambda a, b: (a.mT @ b).reshape(20, 12).mT, (30, 12), (30, 20), 1),
        (lambda a, b: a.mT.reshape(20, 18) @ b, (30, 12), (18, 20), 1),
        (lambda a, b: a.mT @ b, (30, 13), (30, 20), 1),
    ],
)
def test_a_products_transposes_are_not_made(compute_backend, function, left, right, copies):
    rng = np.random.default_rng(10)
    a, b = small_integers(rng, left), small_integers(rng, right)
    result, names = kernels_run(sg.jit(function), a, b)
    assert_same(result, function(a, b))
    assert sum(name.startswith(("transpose", "strided_copy", "view")) for name in names) == copies, names


def test_a_product_that_is_wanted_both_ways_is_computed_once(compute_backend):
    a, b = (small_integers(np.random.default_rng(11), shape) for shape in ((30, 12), (30, 20)))
    (product, transposed), names = kernels_run(sg.jit(lambda a, b: ((y := a.T @ b), y.T)), a, b)
    assert names.count("matmul_tiled") == 1
    assert_same(product, a.T @ b)
    assert_same(transposed, b.T @ a)


@pytest.mark.costly
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_epilogue_operands_of_each_form_that_has_a_rows_length(compute_backend, dtype):
    def layer(a, b, by_column, by_row, by_batch, whole):
        return a @ b + by_column + by_row + by_batch + whole

    shapes = (2, 24, 128), (128, 24), (24,), (24, 1), (2, 1, 24), (2, 24, 24)
    arrays = [small_integers(np.random.default_rng([8, *shape]), shape, dtype) for shape in shapes]
    result, names = kernels_run(sg.jit(layer), *arrays)
    assert len(names) == 1 or limits().bindings < 7
    assert_same(result, layer(*(x.astype(np.float32) for x in arrays)).astype(dtype))


def test_each_tile_is_chosen_for_some_product_and_a_deep_one_is_split():
    sizes = [(1, 4096, 64), (64, 64, 64), (1 << 16, 32, 64), (4096, 192, 1024), (96, 8192, 1024), (4096, 4096, 4096)]
    sizes += [(64, 64, 512), (8192, 1024, 256)]
    assert {gemm.choose(gemm.Product(1, *size))[0] for size in sizes} == set(gemm.TILES)
    assert gemm.choose(gemm.Product(1, 64, 64, 384))[1] == 1 < gemm.choose(gemm.Product(1, 64, 64, 4096))[1]
    assert gemm.choose(gemm.Product(1, 3072, 512, 1024))[1] == 1 < gemm.choose(gemm.Product(1, 3072, 512, 8192))[1]


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float16])
def test_a_single_row(compute_backend, dtype):
    rng = np.random.default_rng(4)
    for batch_a, batch_b in [((), ()), ((3,), (3,)), ((), (2,))] * 3:
        depth, quads = rng.integers([257, 1], [1500, 40]).tolist()
        shapes = (*batch_a, 1, depth), (*batch_b, depth, 4 * quads)
        check(*(small_integers(rng, shape, dtype) for shape in shapes), kernel="vector_matrix")


def test_a_single_row_takes_its_bias_and_activation_along(compute_backend):
    x, weights, bias = (small_integers(np.random.default_rng(5), shape) for shape in ((1, 600), (600, 44), (44,)))
    result, names = kernels_run(sg.jit(lambda x, w, b: sg.nn.relu(x @ w + b)), x, weights, bias)
    assert names == ["vector_matrix"]
    assert_same(result, np.maximum(x @ weights + bias, 0))


@pytest.mark.costly
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float16])
def test_a_few_columns(compute_backend, dtype):
    rng = np.random.default_rng(6)
    for rows, depth, columns in [(4096, 64, 1), (4099, 132, 1), (4101, 260, 2), (4097, 68, 3), (4103, 200, 4)]:
        check(*(small_integers(rng, shape, dtype) for shape in ((rows, depth), (depth, columns))), "matrix_vector")


def test_a_few_columns_take_their_bias_and_activation_along(compute_backend):
    weights, x, bias = (small_integers(np.random.default_rng(7), shape) for shape in ((4099, 64), (64, 3), (4099, 1)))
    result, names = kernels_run(sg.jit(lambda w, x, b: sg.nn.relu(w @ x + b)), weights, x, bias)
    assert names == ["matrix_vector"]
    assert_same(result, np.maximum(weights @ x + bias, 0))


def test_integers_are_exact(gpu_backend):
    rng = np.random.default_rng(3)
    check(*(rng.integers(-6000, 6000, shape, np.int32) for shape in ((9, 50), (50, 7))))


def test_float16_is_summed_in_float32(gpu_backend):
    a, b = np.full((5, 4096), 0.1, np.float16), np.ones((4096, 8), np.float16)
    assert_close(sg.matmul(a, b), a.astype(np.float64) @ b, 2**-11)


def test_nan_stays_in_its_own_row_and_column(gpu_backend):
    a, b = np.ones((6, 7), np.float32), np.ones((7, 5), np.float32)
    a[2, 0] = b[0, 4] = np.nan
    check(a, b)
