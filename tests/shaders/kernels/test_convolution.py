"""The tiled convolution and its tiled backprops, against PyTorch."""

from functools import partial

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.shaders.kernels.tuned import gemm
from tests.shaders.kernels.cases import convolution, random_convolution, random_dense_convolutions, run_with_tile
from tests.support import assert_same, has_matrices, kernels_run, limits, shaders_run, small_integers, using

pytestmark = pytest.mark.gpu


def test_forward(gpu_backend):
    for case in random_dense_convolutions(seed=1, count=16):
        y, names = kernels_run(case.run)
        assert {"conv2d_tiled", "conv2d_small_groups"} & set(names)
        assert_same(y, case.y)


@pytest.mark.costly
@pytest.mark.parametrize(("channels", "filters", "dtype"), [(4, 4, "float32"), (8, 12, "float32"), (16, 4, "float16")])
def test_small_groups(compute_backend, channels, filters, dtype):
    rng = np.random.default_rng(channels)
    for layout in ("NHWC", "NCHW"):
        case = random_convolution(rng, layout, channels, filters, groups=3)
        y, names = kernels_run(partial(sg.nn.conv2d, **case.settings), case.x.astype(dtype), case.w.astype(dtype))
        assert "conv2d_small_groups" in names
        assert_same(y, case.y.astype(dtype))


@pytest.mark.costly
def test_backprop_filter(gpu_backend):
    for case in random_dense_convolutions(seed=2, count=10):
        dw, names = kernels_run(case.run_backprop_filter)
        assert "conv2d_backprop_filter_tiled" in names
        assert_same(dw, case.dw)


@pytest.mark.costly
@pytest.mark.parametrize(("groups", "dtype"), [(1, np.float32), (3, np.float32), (3, np.float16)])
def test_backprop_filter_reads_a_gradient_in_nhwc_as_it_lies(compute_backend, groups, dtype):
    if has_matrices(dtype):
        pytest.skip("the cooperative kernel serves")
    case = convolution(np.random.default_rng(11), (2, 12, 5, 7), 24, (3, 2), groups=groups, layout="NHWC")
    backprop_filter = sg.grad(lambda w, x, dy: (sg.nn.conv2d(x, w, **case.settings) * dy).sum())
    dw, shaders = shaders_run(backprop_filter, *(array.astype(dtype) for array in (case.w, case.x, case.dy)))
    assert shaders["conv2d_backprop_filter_tiled"]["A_TRANSPOSED"]
    assert_same(dw, case.dw.astype(dtype))


def test_backprop_input_on_webgpu():
    with using("webgpu"):
        for case in random_dense_convolutions(seed=3, count=24):
            dx, names = kernels_run(case.run_backprop_input)
            assert "conv2d_backprop_input_tiled" in names
            assert_same(dx, case.dx)


@pytest.mark.slow
@pytest.mark.parametrize("tile", gemm.TILES[2:], ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_the_tiles_that_only_large_convolutions_choose(compute_backend, tile):
    rng = np.random.default_rng([8, *tile])
    case = convolution(rng, (2, 12, 19, 17), 132, (3, 3), stride=(2, 1), padding=((1, 1), (1, 0)), layout="NHWC")
    conv = partial(sg.nn.conv2d, **case.settings)
    backprop_filter = sg.grad(lambda w, x, dy: (conv(x, w) * dy).sum())
    backprop_input = partial(sg.nn.conv2d_backprop_input, input_shape=case.x.shape, **case.settings)
    runs = [("conv2d_tiled", case.y, conv, case.x, case.w)]
    runs += [("conv2d_backprop_filter_tiled", case.dw, backprop_filter, case.w, case.x, case.dy)]
    if compute_backend != "opengl-compute":
        runs += [("conv2d_backprop_input_tiled", case.dx, backprop_input, case.dy, case.w)]
    for index, (kernel, expected, *call) in enumerate(runs):
        assert_same(run_with_tile(kernel, tile, 1 + 2 * ((index + gemm.TILES.index(tile)) % 2), *call), expected)


@pytest.mark.costly
@pytest.mark.parametrize("channels", [8, 7])
def test_float16(compute_backend, channels):
    case = convolution(np.random.default_rng(9), (2, channels, 6, 6), 12, (3, 3), padding=((1, 1), (1, 1)))
    case = case._make([*(array.astype(np.float16) for array in case[:-1]), case.settings])
    backprop_input = "conv2d_backprop_input_" + ("tiled" if compute_backend != "opengl-compute" else "packed")
    for run, kernel, expected in (
        (case.run, "conv2d_tiled", case.y),
        (case.run_backprop_input, backprop_input, case.dx),
        (case.run_backprop_filter, "conv2d_backprop_filter_tiled", case.dw),
    ):
        result, names = kernels_run(run)
        assert (kernel.replace("tiled", "cooperative") if has_matrices(np.float16) else kernel) in names
        assert_same(result, expected)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_pointwise_is_a_matrix_product(gpu_backend, layout):
    case = convolution(np.random.default_rng(4), (2, 6, 5, 7), 9, (1, 1), layout=layout)
    y, names = kernels_run(case.run)
    assert "matmul_tiled" in names
    assert_same(y, case.y)
    assert_same(case.run_backprop_input(), case.dx)


def test_generic_kernels_agree(backend):
    with sg.options(fast_kernels=False):
        for case in random_dense_convolutions(seed=5, count=6):
            results, names = kernels_run(lambda c: (c.run(), c.run_backprop_input(), c.run_backprop_filter()), case)
            assert {"conv2d", "conv2d_backprop_input", "conv2d_backprop_filter"} <= set(names)
            assert not any("tiled" in name or "packed" in name for name in names)
            for result, expected in zip(results, (case.y, case.dx, case.dw), strict=True):
                assert_same(result, expected)


@pytest.mark.parametrize("fast_kernels", [True, False])
def test_more_terms_than_a_loop_may_have(gpu_backend, fast_kernels):
    rng = np.random.default_rng(6)
    deep, wide = convolution(rng, (1, 8000, 3, 3), 2, (3, 3)), convolution(rng, (1, 2, 270, 270), 2, (2, 2))
    with sg.options(fast_kernels=fast_kernels):
        (y, dw), names = kernels_run(lambda: (deep.run(), wide.run_backprop_filter()))
    suffix = "_tiled" if fast_kernels else ""
    assert {f"conv2d{suffix}", f"conv2d_backprop_filter{suffix}"} <= set(names)
    assert_same(y, deep.y)
    assert_same(dw, wide.dw)


def test_the_generic_backprop_input_splits_a_long_sum(gpu_backend):
    case = convolution(np.random.default_rng(10), (1, 2, 3, 3), 8000, (3, 3), padding=((1, 1), (1, 1)))
    backprop = partial(sg.nn.conv2d_backprop_input, input_shape=case.x.shape, **case.settings)
    with sg.options(fast_kernels=False):
        dx, shaders = shaders_run(backprop, case.dy, case.w)
    assert shaders["conv2d_backprop_input"]["SPLIT"]
    assert_same(dx, case.dx)


def test_bias_residual_and_activation_are_fused(gpu_backend):
    rng = np.random.default_rng(7)
    case = convolution(rng, (1, 4, 6, 6), 8, (3, 3), layout="NHWC")
    bias, residual = small_integers(rng, 8), small_integers(rng, case.y.shape)
    layer = sg.jit(lambda x, skip: sg.nn.relu(sg.nn.conv2d(x, case.w, bias, layout="NHWC") + skip))
    layer(case.x, residual)
    y, names = kernels_run(layer, case.x, residual)
    unfused = ["add+add+relu"] * (limits().bindings < 5)
    assert names == ["conv2d_tiled"] + ["sum_parts"] * (gpu_backend == "opengl-fragment") + unfused
    assert_same(y, np.maximum(case.y + bias + residual, 0))
