"""The tuned reductions, normalisations, pools and transposes, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.support import assert_close, assert_same, kernels_run, small_integers

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("name", "reference"), [("sum", torch.sum), ("max", torch.amax), ("min", torch.amin)])
def test_reductions(compute_backend, name, reference):
    rng = np.random.default_rng(1)
    shapes = [(1, 300_001, 1), (3, 70_000, 1), (1, 9000, 8), (2, 5000, 3), (700, 3, 1), (2, 40, 260)]
    for shape in shapes + [tuple(rng.integers(1, 70, 3).tolist()) for _ in range(8)]:
        x = rng.integers(-50, 50, shape).astype(np.float32)
        result, names = kernels_run(getattr(sg, name), x, axis=1)
        assert set(names) == {"reduce_shared"}
        assert_same(result, reference(torch.tensor(x), 1))


@pytest.mark.parametrize(
    ("kernel", "ours", "reference"),
    [
        ("softmax", sg.nn.softmax, lambda x: F.softmax(x, -1)),
        ("standardize", lambda x: sg.nn.layer_norm(x, x.shape[-1:]), lambda x: F.layer_norm(x, x.shape[-1:])),
    ],
)
def test_row_normalisations(compute_backend, kernel, ours, reference):
    rng = np.random.default_rng(2)
    for length in [1, 3, 4096, 4097, 9001, *rng.integers(2, 1200, 6).tolist()]:
        x = (5 * rng.standard_normal((int(rng.integers(1, 20)), length)) + 3).astype(np.float32)
        result, names = kernels_run(ours, x)
        assert names == [kernel]
        assert_close(result, reference(torch.tensor(x).double()))


def test_softmax_of_few_long_rows_is_split_over_workgroups(compute_backend):
    x = np.random.default_rng(3).standard_normal((2, 20_001), np.float32)
    result, names = kernels_run(sg.nn.softmax, x)
    assert "softmax" not in names
    assert_close(result, F.softmax(torch.tensor(x).double(), -1))


def test_softmax_of_nan_and_infinity(backend):
    x = np.array([[0, -np.inf, 0], [1, np.nan, 3], [np.inf, 0, 0], [-np.inf] * 3], np.float32)
    assert_same(sg.nn.softmax(x), F.softmax(torch.tensor(x), -1))


def test_transposes(compute_backend):
    rng = np.random.default_rng(3)
    for shape, order in [((517, 531), (1, 0)), ((5, 33, 41, 47), (0, 2, 3, 1)), ((17, 3, 7, 800), (3, 2, 1, 0))]:
        x = rng.standard_normal(shape).astype(np.float32)
        result, names = kernels_run(sg.permute_dims, x, order)
        assert names == ["transpose_shared"]
        assert_same(result, torch.tensor(x).permute(order))


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_pools(gpu_backend, name):
    rng = np.random.default_rng(4)
    for _ in range(8):
        x = small_integers(rng, (2, *rng.integers(5, 15, 2), 4 * rng.integers(1, 4)))
        taps = rng.integers(2, 5, 2).tolist()
        settings = {"stride": rng.integers(1, 4, 2).tolist(), "padding": rng.integers(0, 2, 2).tolist()}
        result, names = kernels_run(getattr(sg.nn, name), x, taps, layout="NHWC", **settings)
        assert names == ["pool_nhwc"]
        assert_close(
            result, getattr(F, name)(torch.tensor(x).permute(0, 3, 1, 2), taps, **settings).permute(0, 2, 3, 1)
        )


def test_a_pool_of_float16(gpu_backend):
    x = small_integers(np.random.default_rng(5), (2, 7, 9, 8), np.float16)
    result, names = kernels_run(sg.nn.max_pool2d, x, 3, stride=2, layout="NHWC")
    assert names == ["pool_nhwc"]
    assert_same(result, F.max_pool2d(torch.tensor(x).permute(0, 3, 1, 2), 3, 2).permute(0, 2, 3, 1))


def test_reductions_and_transposes_of_integers(compute_backend):
    x = np.random.default_rng(6).integers(-(1 << 31), 1 << 31, (517, 531), np.int32)
    results, names = kernels_run(lambda: [sg.sum(x, axis=1), sg.max(x, axis=0), sg.matrix_transpose(x)])
    assert set(names) == {"reduce_shared", "transpose_shared"}
    for result, expected in zip(results, (x.sum(1, np.int32), x.max(0), x.T), strict=True):
        assert_same(result, expected)
