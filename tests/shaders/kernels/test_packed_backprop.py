"""OpenGL's packed backprop-input kernel, against PyTorch."""

import itertools

import numpy as np
import pytest
import torch

import shadergrad as sg
from tests.shaders.kernels.cases import convolution, random_convolution, random_dense_convolutions
from tests.support import assert_same, kernels_run, shaders_run, small_integers, using

pytestmark = pytest.mark.gpu
PACKED = "conv2d_backprop_input_packed"


@pytest.fixture(params=["opengl-fragment", "opengl-compute"])
def opengl(request):
    with using(request.param):
        yield


def check(case, kernel=PACKED):
    dx, names = kernels_run(case.run_backprop_input)
    assert kernel in names
    assert_same(dx, case.dx)


def test_random_shapes_and_attributes(opengl):
    for case in random_dense_convolutions(seed=1, count=24):
        check(case)


def test_channels_that_do_not_fill_a_texel(opengl):
    rng = np.random.default_rng(2)
    for inputs, outputs in itertools.product(range(1, 10), repeat=2):
        x, w = small_integers(rng, (1, inputs, 3, 5)), small_integers(rng, (inputs, outputs, 3, 3))
        y, names = kernels_run(sg.nn.conv_transpose2d, x, w, stride=2, padding=1)
        assert PACKED in names
        assert_same(y, torch.conv_transpose2d(torch.tensor(x), torch.tensor(w), stride=2, padding=1))


def test_filters_shared_out_in_uneven_parts(opengl):
    check(convolution(np.random.default_rng(6), (1, 6, 4, 6), 2 * 141, (4, 4), (2, 2), ((1, 1), (1, 1)), groups=2))


@pytest.mark.parametrize(
    ("shape", "filters", "pixels", "stores"),
    [((1, 9, 7), 8, 4, "quads"), ((1, 9, 7), 3, 4, "values"), ((8, 33, 250), 4, 8, "quads")],
)
def test_a_short_sum_is_stored_by_its_own_launch_with_its_epilogue(shape, filters, pixels, stores):
    rng = np.random.default_rng(7)
    x, w, bias = (small_integers(rng, each) for each in ((*shape, 4), (4, filters, 3, 3), (filters,)))
    layer = sg.jit(lambda x: sg.nn.relu(sg.nn.conv_transpose2d(x, w, bias, stride=2, padding=1, layout="NHWC")))
    with using("opengl-compute"):
        y, shaders = shaders_run(layer, x)
    assert list(shaders)[-1] == PACKED and (shaders[PACKED]["PIXELS"], shaders[PACKED]["STORES"]) == (pixels, stores)
    tensors = map(torch.tensor, (x.transpose(0, 3, 1, 2), w, bias))
    assert_same(y, torch.conv_transpose2d(*tensors, stride=2, padding=1).relu().permute(0, 2, 3, 1))


def test_more_live_taps_than_are_unrolled(opengl):
    check(convolution(np.random.default_rng(3), (1, 3, 2, 40), 2, (1, 17), stride=(1, 2), layout="NHWC"))


def test_a_stride_wider_than_the_filter_leaves_zeros(opengl):
    check(convolution(np.random.default_rng(4), (2, 4, 11, 13), 4, (2, 2), stride=(5, 4), layout="NHWC"))


def test_depthwise(gpu_backend):
    rng = np.random.default_rng(5)
    for layout, channels in itertools.product(("NCHW", "NHWC"), (3, 8, 9)):
        check(
            random_convolution(rng, layout, 1, 1, channels),
            PACKED if "opengl" in gpu_backend else "depthwise_backprop_input",
        )
