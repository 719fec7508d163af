"""The tiled convolution and its tiled backprops, against PyTorch."""

import numpy as np
import pytest

import shadergrad as sg
from tests.kernels.cases import convolution, random_dense_convolutions
from tests.support import assert_same, kernels_run, small_integers, using

pytestmark = pytest.mark.gpu


def test_forward(gpu_backend):
    for case in random_dense_convolutions(seed=1, count=16):
        y, names = kernels_run(case.run)
        assert "conv2d_tiled" in names
        assert_same(y, case.y)


def test_backprop_filter(gpu_backend):
    for case in random_dense_convolutions(seed=2, count=10):
        dw, names = kernels_run(case.run_backprop_filter)
        assert "conv2d_backprop_filter_tiled" in names
        assert_same(dw, case.dw)


def test_backprop_input_on_webgpu():
    with using("webgpu"):
        for case in random_dense_convolutions(seed=3, count=24):
            dx, names = kernels_run(case.run_backprop_input)
            assert "conv2d_backprop_input_tiled" in names
            assert_same(dx, case.dx)


@pytest.mark.parametrize("channels", [8, 7])
def test_float16(compute_backend, channels):
    case = convolution(np.random.default_rng(9), (2, channels, 6, 6), 12, (3, 3), padding=((1, 1), (1, 1)))
    case = case._make([*(array.astype(np.float16) for array in case[:-1]), case.settings])
    y, names = kernels_run(case.run)
    assert "conv2d_tiled" in names
    assert_same(y, case.y)
    assert_same(case.run_backprop_input(), case.dx)
    assert_same(case.run_backprop_filter(), case.dw)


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
            assert not any("tiled" in name or "packed" in name for name in names)
            for result, expected in zip(results, (case.y, case.dx, case.dw), strict=True):
                assert_same(result, expected)


@pytest.mark.parametrize("fast_kernels", [True, False])
def test_more_terms_than_a_loop_may_have(gpu_backend, fast_kernels):
    rng = np.random.default_rng(6)
    deep, wide = convolution(rng, (1, 8000, 3, 3), 2, (3, 3)), convolution(rng, (1, 2, 270, 270), 2, (2, 2))
    with sg.options(fast_kernels=fast_kernels):
        assert_same(deep.run(), deep.y)
        assert_same(wide.run_backprop_filter(), wide.dw)


def test_bias_residual_and_activation_are_fused(gpu_backend):
    rng = np.random.default_rng(7)
    case = convolution(rng, (1, 4, 6, 6), 8, (3, 3), layout="NHWC")
    bias, residual = small_integers(rng, 8), small_integers(rng, case.y.shape)
    layer = sg.jit(lambda x, skip: sg.nn.relu(sg.nn.conv2d(x, case.w, bias, layout="NHWC") + skip))
    layer(case.x, residual)
    y, names = kernels_run(layer, case.x, residual)
    assert names == ["conv2d_tiled"] + ["sum_parts"] * (gpu_backend == "opengl-fragment")
    assert_same(y, np.maximum(case.y + bias + residual, 0))
