"""Norms and variances of values that are equal, nearly equal, huge or tiny, against double precision."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from shadergrad import nn
from tests.support import assert_close, assert_same, kernels_run

pytestmark = pytest.mark.gpu

EQUAL = [(768, 10.1), (384, 5000.3), (35, -0.7), (5000, 1e30)]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def standardized(x, eps, axis=-1):
    x = x.astype(np.float64)
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def awkward_rows(length):
    outlier = noise(length)
    outlier[0] = 1e6
    return np.stack([noise(length) * 0.01 + 5000.3, noise(length) * 1e30, noise(length) * 1e-30, outlier])


@pytest.fixture(params=[True, False], ids=["tuned", "generic"])
def any_kernels(request, backend):
    with sg.options(fast_kernels=request.param):
        yield


@pytest.mark.parametrize(("length", "value"), EQUAL)
def test_equal_values_normalise_to_zero(any_kernels, length, value):
    x = np.full((2, length), value, np.float32)
    assert_same(nn.layer_norm(x, length, eps=1e-12), 0 * x)
    assert_same(nn.group_norm(x[None], 2, eps=1e-12), 0 * x[None])
    assert_same(nn.batch_norm(x.T, None, None, training=True, eps=1e-12), 0 * x.T)
    assert sg.var(x, axis=1).tolist() == sg.std(x, axis=1).tolist() == [0, 0]


def test_equal_values_with_a_run_time_epsilon(backend):
    x = np.full((2, 768), 10.1, np.float32)
    assert_same(sg.jit(lambda x, eps: nn.layer_norm(x, 768, eps=eps))(x, 1e-12), 0 * x)


@pytest.mark.parametrize("length", [3, 384, 5001, 70_000])
@pytest.mark.parametrize("eps", [0, 1e-5])
def test_each_awkward_row_is_accurate(any_kernels, length, eps):
    x = awkward_rows(length)
    wide = x.astype(np.float64)
    by_rms = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + eps)
    for function, expected in ((nn.layer_norm, standardized(x, eps)), (nn.rms_norm, by_rms)):
        for ours, theirs in zip(function(x, length, eps=eps).numpy(), expected, strict=True):
            assert_close(ours, theirs)


def test_awkward_rows_in_double_precision():
    x = np.stack([np.full(35, 10.1), noise(35).astype(float) * 1e200])
    with sg.options(device="cpu"):
        constant, huge = nn.layer_norm(sg.asarray(x, dtype=sg.float64), 35, eps=1e-30).numpy()
        assert_close(sg.linalg.vector_norm(sg.asarray([3e200, 4e200], dtype=sg.float64)), 5e200, 1e-15)
    assert not constant.any()
    assert_close(huge, standardized(noise(35), 0), 1e-14)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_spoils_its_own_row(any_kernels, bad):
    x = noise(2, 200)
    x[0, 77] = bad
    spoilt, clean = nn.layer_norm(x, 200).numpy()
    assert np.isnan(spoilt).all() and np.isnan(sg.var(x, axis=1).numpy()).tolist() == [True, False]
    assert_close(clean, standardized(x[1], 1e-5))
    np.testing.assert_allclose(nn.rms_norm(x, 200).numpy(), F.rms_norm(torch.tensor(x), (200,)), rtol=1e-5)


def test_a_norm_is_one_launch(compute_backend):
    x = sg.asarray(noise(4, 384))
    assert kernels_run(nn.layer_norm, x, 384)[1] == ["standardize"]
    assert kernels_run(nn.rms_norm, x, 384)[1] == ["divide_by_rms"]
    assert kernels_run(pulled_back, x, x, 1e-5)[1] == ["standardize", "standardize_backprop"]


def test_gradients_of_awkward_rows(backend):
    x, g = np.concatenate([awkward_rows(384), np.full((1, 384), 10.1, np.float32)]), noise(5, 384)
    for ours, theirs in ((nn.layer_norm, F.layer_norm), (nn.rms_norm, F.rms_norm)):
        wide = torch.tensor(x, dtype=torch.float64, requires_grad=True)
        theirs(wide, (384,), eps=1e-12).backward(torch.tensor(g))
        found = sg.grad(lambda x, norm=ours: (norm(x, 384, eps=1e-12) * g).sum())(sg.asarray(x))
        for row, expected in zip(found.numpy(), wide.grad, strict=True):
            assert_close(row, expected, 1e-4)


def pulled_back(x, g, eps):
    return sg.vjp(lambda x: nn.layer_norm(x, x.shape[-1], eps=eps), sg.asarray(x))[1](sg.asarray(g))[0]


@pytest.mark.parametrize("length", [3, 37, 5001])
def test_a_layer_norms_gradient_at_any_length(any_kernels, length):
    x = np.concatenate([noise(9, length), noise(1, length) * 1e30, np.full((1, length), 1e30, np.float32)])
    g, y = noise(11, length), standardized(x, 1e-5)
    y[-1] = 0
    spread = np.sqrt(np.append(x[:-1].astype(np.float64).var(1), 0) + 1e-5)[:, None]
    expected = (g - g.mean(1, keepdims=True) - y * (g * y).mean(1, keepdims=True)) / spread
    for row, wanted in zip(pulled_back(x, g, 1e-5).numpy(), expected, strict=True):
        assert_close(row, wanted, 1e-4)


@pytest.mark.parametrize("spoilt", [0, 1], ids=["x", "g"])
def test_a_nan_spoils_the_gradient_of_its_own_row(backend, spoilt):
    operands = noise(2, 3, 200)
    operands[spoilt, 1, 77] = np.nan
    assert np.isnan(pulled_back(*operands, 1e-5).numpy()).sum(1).tolist() == [0, 200, 0]


def test_batch_norm_of_nearly_equal_values(backend):
    x, g = noise(500, 3) * 0.01 + 5000.3, noise(3, 500).T
    wide = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    F.batch_norm(wide, None, None, training=True, eps=1e-12).backward(torch.tensor(g))
    y, pullback = sg.vjp(lambda x: nn.batch_norm(x, None, None, training=True, eps=1e-12), sg.asarray(x))
    assert_close(y, standardized(x, 1e-12, 0))
    assert_close(pullback(sg.asarray(g))[0], wide.grad)


def test_deviations_of_awkward_rows(backend):
    x = awkward_rows(384)
    np.testing.assert_allclose(sg.std(x, axis=1).numpy(), x.astype(np.float64).std(1), rtol=1e-5)
    assert_close(sg.var(np.float32([1e19, -1e19] * 50)), 1e38)


@pytest.mark.costly
@pytest.mark.parametrize("order", [2, 3, 0.5, 20, -2])
def test_norms_whose_powers_leave_the_range(backend, order):
    units = np.array([1e20, 1e-30, 1, 1000, 5e37 if order > 1 else 1e37])
    found = sg.linalg.vector_norm(np.outer(units, [3, -4]).astype(np.float32), axis=1, ord=order)
    np.testing.assert_allclose(found.numpy(), units * np.linalg.norm([3, 4], order), rtol=2e-5)


def test_norms_of_special_values(backend):
    x = np.float32([[0, 0], [0, 2], [np.inf, 1], [np.nan, np.inf]])
    for order in (2, 3, -1):
        with np.errstate(divide="ignore"):
            expected = np.linalg.norm(x, order, axis=1)
        np.testing.assert_allclose(sg.linalg.vector_norm(x, axis=1, ord=order).numpy(), expected, rtol=1e-6)
    assert_close(sg.linalg.matrix_norm(np.float32([[3e20], [4e20]])), 5e20)
