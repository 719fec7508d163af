"""A pass changes no answer by more than rounding, whatever the constants are. Each case is held against eager code."""

import math

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn
from tests.support import assert_close, counting, kernels_run

INF, NAN = np.inf, np.nan


def assert_jit_changes_nothing(function, *arrays, rtol=1e-5):
    tensors = [sg.asarray(array) for array in arrays]
    np.testing.assert_allclose(sg.jit(function)(*tensors).numpy(), function(*tensors).numpy(), rtol=rtol, strict=True)


# The size of the input, that of the filter, and the steps after the convolution. `c` makes a constant of a number.
AFTER_A_CONVOLUTION = {
    "scales that overflow together": (0, 1, lambda y, c: y * c(1e20) * c(1e20)),
    "scales that underflow together": (1e30, 1, lambda y, c: y * c(1e-25) * c(1e-25)),
    "divisors that overflow together": (1e-30, 1, lambda y, c: y / c(1e-20) / c(1e-20)),
    "scales that cancel after an overflow": (1e20, 1, lambda y, c: y * c(1e20) * c(1e-20)),
    "scales that cancel after an underflow": (1e-25, 1, lambda y, c: y * c(1e-25) * c(1e25)),
    "a filter that would overflow": (1e-30, 1e38, lambda y, c: y * c(10.0)),
    "a filter that would underflow": (1e30, 1e-25, lambda y, c: y * c(1e-25)),
    "a sum that overflows before its scale": (1e20, 1e20, lambda y, c: y * c(1e-20)),
    "times infinity": (1, 1, lambda y, c: y * c(INF)),
    "over zero": (1, 1, lambda y, c: y / c(0.0)),
    "over infinity": (1, 1, lambda y, c: (y + c(1.0)) / c(INF)),
    "times NaN": (1, 1, lambda y, c: y * c(NAN)),
    "a shift that would overflow": (1e30, 1, lambda y, c: (y - c(1e30)) * c(1e10)),
    "shifts that round": (0.3, 1, lambda y, c: y + c(12582912.0) - c(12582912.0)),
    "a shift that cancels the sum": (4096.5, 1, lambda y, c: (y - c(4096.0)) * c(1234.567)),
    "the sign of a zero": (0, 1, lambda y, c: 1 / (y * c(-2.0))),
    "the sign of a product with zero": (1, 1, lambda y, c: 1 / (y * c(0.0))),
}
CONSTANTS = {
    "number": lambda value: value,
    "one channel": lambda value: sg.asarray([1.0, value]).reshape(2, 1, 1),
    "computed on the device": lambda value: sg.maximum(sg.asarray([value]), -INF),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", AFTER_A_CONVOLUTION)
def test_scales_and_shifts(backend, name):
    x_size, w_size, steps = AFTER_A_CONVOLUTION[name]
    x, taps = np.float32([[[[1, -1, 0]]]]) * x_size, np.float32([1, 0, 1, 0]) * w_size
    for convolve, shape in ((nn.conv2d, (2, 1, 1, 2)), (nn.conv_transpose2d, (1, 2, 1, 2))):
        w = sg.asarray(taps.reshape(shape))
        for constant in CONSTANTS.values():
            assert_jit_changes_nothing(lambda x: steps(convolve(x, w), constant), x)  # noqa: B023


@pytest.mark.parametrize("where", ["host", "device"])
def test_batch_norm_folds_with_dead_channels_and_negative_weights(backend, where):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(4, 3, 3, 3)), [0.5, -3, 0, 1e-9], [2, 0.1, 0, 1e-12], [1.5, -0.7, 0, 1e-8], [1, 0, 2, 0]]
    arrays[0][3] *= 1e-12
    w, *statistics = (sg.asarray(np.float32(array)) for array in arrays)
    if where == "device":
        w, *statistics = (x * 1 for x in (w, *statistics))
    x = sg.asarray(rng.normal(size=(1, 3, 5, 5)))
    with_norm = sg.jit(lambda x: nn.batch_norm(nn.conv2d(x, w), *statistics))
    with counting() as change:
        text = with_norm.graph(x)
    assert (change.launches, change.uploads, change.forwarded) == (0, 0, 0)
    assert_close(with_norm(x), nn.batch_norm(nn.conv2d(x, w), *statistics))
    assert "conv2d+subtract" not in text
    with_bias = sg.jit(lambda x: nn.conv2d(x, w, statistics[0]))
    with_bias(x)
    assert kernels_run(with_norm, x)[1] == kernels_run(with_bias, x)[1]


def _attention(q_scale, k_scale, scale):
    return lambda q, k: nn.softmax((q * q_scale) @ (k.T * k_scale) * scale) @ sg.eye(4)


def _many_factors(x):
    gated = 0.5 * (x * (1 + sg.erf(x * math.sqrt(0.5))))
    for _ in range(9):
        gated = 1.0 * gated
    return 3.0 * gated


def _layer_norm(x, statistics):
    centred = x - (x.astype(statistics).sum(-1, keepdims=True) / 4).astype(x.dtype)
    return centred / sg.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


EYE = np.eye(4, dtype=np.float32)
WRITTEN_OUT = {
    "attention that shrinks its operands first": (_attention(1e-20, 1e-20, 1.0), EYE * 1e20, EYE * 1e20),
    "attention that grows its operands first": (_attention(1e25, 1e25, 1.0), EYE * 1e-25, EYE * 1e-25),
    "attention with an operand times zero": (_attention(0.0, 1.0, 1.0), EYE * 1e20, EYE * 1e20),
    "attention with a negative scale": (_attention(1.0, 1.0, -0.5), EYE * 20, EYE),
    "a gate that never quite closes": (
        lambda x: x * (sg.erf(x * math.sqrt(0.5)) + 1.0000002) * 0.5,
        np.float32([-1e10]),
    ),
    "factors that overflow before they cancel": (
        lambda x: x * 2.0**100 * (sg.erf(x * math.sqrt(0.5)) + 1) * 2.0**-101,
        np.float32([1e10]),
    ),
    "more factors than are followed": (_many_factors, np.float32([1, 2])),
    "statistics in a narrower type": (
        lambda x: _layer_norm(x, np.float16),
        np.float32([[1000.1, 1000.2, 1000.3, 1001]]),
    ),
    "half precision with another slope": (
        lambda x: x * (sg.erf(x * 0.7095) + 1) * 0.5,
        np.linspace(-2, 2, 16, dtype=np.float16),
    ),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_written_out_formulas(backend, name):
    assert_jit_changes_nothing(*WRITTEN_OUT[name])


@pytest.mark.costly
@pytest.mark.parametrize("size", [4, 64])
@pytest.mark.parametrize("after", [lambda y: sg.where(sg.isfinite(y), y, 0), lambda y: y * 1e-4], ids=["test", "scale"])
def test_an_epilogue_sees_the_rounded_result(backend, size, after):
    assert_jit_changes_nothing(lambda a: after(a @ a), np.full((size, size), 300, np.float16))
