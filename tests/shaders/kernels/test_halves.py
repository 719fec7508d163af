"""Tuned kernels serve half precision too, in as few launches as float32."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn
from tests.support import assert_close, kernels_run, using

pytestmark = pytest.mark.gpu

WORKS = {
    "softmax": (lambda x: nn.softmax(x, -1), [(5, 36)], ["softmax"]),
    "softmax, past the registers": (lambda x: nn.softmax(x, -1), [(3, 4500)], ["softmax"]),
    "softmax, odd": (lambda x: nn.softmax(x, -1), [(5, 37)], ["softmax", "cast"]),
    "layer norm": (lambda x, w: nn.layer_norm(x, (4500,), w, w), [(3, 4500), (4500,)], ["standardize"]),
    "rms norm": (lambda x: nn.rms_norm(x, (36,)), [(9, 36)], ["divide_by_rms"]),
    "maximum": (lambda x: x.max(1), [(2, 5000, 12)], ["reduce_shared"] * 2),
    "maximum, odd": (lambda x: x.max(1), [(7, 30)], ["reduce_shared", "cast"]),
    "transpose": (lambda x: x.T, [(516, 517)], ["transpose_shared"]),
    "transpose, odd": (lambda x: x.T, [(517, 516)], ["transpose_shared", "cast"]),
    "depthwise": (
        lambda x, w: nn.depthwise_conv2d(x, w), [(1, 3, 9, 9), (3, 1, 3, 3)], ["depthwise_nchw_shared", "cast"],
    ),
}  # fmt: skip


@pytest.mark.costly
@pytest.mark.parametrize("name", WORKS)
@pytest.mark.parametrize("half", [sg.float16, sg.bfloat16], ids=str)
def test_a_tuned_kernel_serves(compute_backend, half, name):
    function, shapes, kernels = WORKS[name]
    inputs = [np.random.default_rng(0).standard_normal(shape).astype(half) for shape in shapes]
    with using("cpu"):
        expected = function(*map(sg.asarray, inputs)).astype(sg.float32)
    result, names = kernels_run(sg.jit(function), *inputs)
    assert (result.dtype, names) == (half, kernels)
    assert_close(result.astype(sg.float32), expected, float(sg.finfo(half).eps))


def test_a_cast_joins_a_norm_or_a_transpose(compute_backend):
    x = np.random.default_rng(0).standard_normal((12, 40), np.float32)
    for function in (lambda x: nn.layer_norm(x, (40,)).astype(sg.float16), lambda x: x.astype(sg.float16).T):
        result, names = kernels_run(sg.jit(function), x)
        assert len(names) == 1
        assert_close(result, function(sg.asarray(x)), 1e-3)
