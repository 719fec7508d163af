"""Both depthwise kernels, against PyTorch."""

import math
from functools import partial

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.options import current_options
from tests.shaders.kernels.cases import convolution, random_convolution
from tests.support import assert_same, kernels_run, shaders_run, small_integers

pytestmark = pytest.mark.gpu
SHARED = "depthwise_nchw_shared"


def names_after_checking(case):
    y, names = kernels_run(case.run)
    assert_same(y, case.y)
    return names


@pytest.mark.costly
def test_nchw_random_shapes_and_attributes(compute_backend):
    rng = np.random.default_rng(1)
    for _ in range(10):
        multiplier, channels = int(rng.integers(1, 3)), int(rng.integers(2, 6))
        case = random_convolution(rng, "NCHW", 1, multiplier, channels, most_taps=7, most_stride=2, spare=70)
        assert names_after_checking(case) == [SHARED]


@pytest.mark.parametrize(
    ("taps", "stride", "padding", "dilation", "dtype"),
    [
        ((3, 3), (1, 1), (1, 1), (1, 1), sg.float32),
        ((3, 3), (1, 1), (1, 1), (1, 1), sg.float16),
        ((2, 5), (1, 2), (2, 1), (3, 1), sg.bfloat16),
        ((3, 2), (2, 3), (0, 0), (1, 2), sg.int32),
        ((12, 13), (1, 1), (7, 5), (1, 1), sg.float32),
    ],
)
def test_nchw_rows_of_whole_quads_take_one_launch(compute_backend, taps, stride, padding, dilation, dtype):
    case = convolution(np.random.default_rng(8), (2, 3, 37, 72), 6, taps, stride, ((1, 2), padding), dilation, groups=3)
    y, shaders = shaders_run(partial(sg.nn.conv2d, **case.settings), case.x.astype(dtype), case.w.astype(dtype))
    assert list(shaders) == [SHARED] and "COLUMNS" in shaders[SHARED]
    assert_same(y, case.y.astype(dtype))


def test_nchw_filter_with_more_taps_than_threads(compute_backend):
    case = convolution(np.random.default_rng(2), (1, 2, 40, 45), 2, (19, 17), padding=((9, 9), (8, 8)), groups=2)
    assert names_after_checking(case) == [SHARED]


def test_nchw_takes_the_smaller_tile_where_the_larger_does_not_fit(compute_backend):
    room = sg.ones(1).device._target(current_options()).limits.shared_bytes // 4
    dilation = (math.isqrt(room - 9) - 16) // 2  # the most at which the halo of 16 outputs fits
    size = 2 * dilation + 21
    case = convolution(np.random.default_rng(6), (1, 2, size, size), 2, (3, 3), dilation=(dilation,) * 2, groups=2)
    y, shaders = shaders_run(partial(sg.nn.conv2d, **case.settings), case.x, case.w)
    assert shaders[SHARED]["TILE"] == (16, 16)
    assert_same(y, case.y)


def test_nchw_tile_past_the_shared_memory_limit_goes_elsewhere(compute_backend):
    case = convolution(np.random.default_rng(3), (1, 2, 210, 210), 2, (3, 3), dilation=(100, 100), groups=2)
    assert names_after_checking(case) == ["conv2d"]


def test_nchw_bias_and_activation_are_fused(compute_backend):
    rng = np.random.default_rng(4)
    case, bias = convolution(rng, (2, 5, 9, 11), 5, (3, 3), groups=5), small_integers(rng, 5)
    y, names = kernels_run(sg.jit(lambda x: sg.nn.relu(sg.nn.depthwise_conv2d(x, case.w, bias))), case.x)
    assert names[-1] == SHARED
    assert_same(y, np.maximum(case.y + bias[:, None, None], 0))
    assert kernels_run(sg.nn.depthwise_conv2d, case.x, case.w, bias)[1] == [SHARED]


def test_nhwc_has_its_own_kernel(gpu_backend):
    rng = np.random.default_rng(5)
    for channels in (4, 3, 8, 13, 16, 6):
        names = names_after_checking(random_convolution(rng, "NHWC", 1, 1, channels, most_taps=5))
        assert "depthwise_nhwc" in names
        assert SHARED not in names


def test_nhwc_in_float16(gpu_backend):
    case = convolution(np.random.default_rng(7), (2, 8, 9, 7), 8, (3, 3), stride=(2, 1), groups=8, layout="NHWC")
    case = case._make([*(array.astype(np.float16) for array in case[:-1]), case.settings])
    assert "depthwise_nhwc" in names_after_checking(case)
    dx, names = kernels_run(case.run_backprop_input)
    assert ("conv2d_backprop_input_packed" if "opengl" in gpu_backend else "depthwise_backprop_input") in names
    assert_same(dx, case.dx)
