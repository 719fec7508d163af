"""The tuned arg-reductions, scans and scatter-add, against NumPy."""

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_close, assert_same, kernels_run, limits, small_integers

pytestmark = pytest.mark.gpu


@pytest.mark.costly
@pytest.mark.parametrize(
    ("name", "dtype"), [("argmax", "float32"), ("argmin", "float16"), ("argmin", "int32"), ("argmax", "bool")]
)
def test_the_first_of_equals_wins(compute_backend, name, dtype):
    rng = np.random.default_rng(1)
    for shape in [(1, 128_256, 1), (3, 20_001, 1), (70, 5, 1), (9, 1, 1), (2, 3000, 3), (2, 300, 70)]:
        x = rng.integers(-shape[1] // 3, shape[1] // 3 + 1, shape)
        x = x == 0 if dtype == "bool" else x.astype(dtype)
        result, names = kernels_run(getattr(sg, name), x, axis=1)
        assert names in (["arg_reduce_shared"], ["arg_reduce_shared"] * 2)
        assert_same(result, getattr(np, name)(x, 1).astype(np.int32))


def test_searches_among_extreme_values(backend):
    x = np.zeros((5, 20_001), np.float32)
    x[0, [17_000, 19_000]], x[0, 3] = [-np.nan, np.nan], np.inf
    x[1, :9000], x[2], x[3, 18_000], x[4, -1] = -0.0, -np.inf, 1e-45, np.nan
    assert_same(sg.argmax(x, axis=1), x.argmax(1).astype(np.int32))
    assert_same(sg.argmin(-x, axis=1), x.argmax(1).astype(np.int32))
    highest = np.full((2, 20_001), 2**31 - 1, np.int32)
    highest[1, -1] -= 1
    assert_same(sg.argmin(highest, axis=1), np.int32([0, 20_000]))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_running_sums(compute_backend, dtype):
    rng = np.random.default_rng(2)
    for shape in [(1, 70_001, 1), (3, 9000, 1), (37, 65, 1), (2, 3000, 3), (2, 300, 70), (1, 70, 33)]:
        x = small_integers(rng, shape, dtype)
        result, names = kernels_run(sg.cumulative_sum, x, axis=1)
        assert names in (["scan_shared"], ["scan_totals", "scan_shared"])
        assert_same(result, x.cumsum(1, dtype))


def test_running_products_of_halves(compute_backend):
    x = np.random.default_rng(3).choice(np.float16([-1, 1]), 9001)
    assert_same(sg.cumulative_prod(x), x.cumprod())


def added(x, indices, updates):
    result = x.astype(np.float64)
    np.add.at(result, indices, updates)
    return result.astype(x.dtype)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_histograms(compute_backend, dtype):
    rng = np.random.default_rng(4)
    for shape, picks in [((7,), 30_000), ((3001,), 5000), ((40, 3), 2000)]:
        x, updates = small_integers(rng, shape, dtype), small_integers(rng, (picks, *shape[1:]), dtype)
        indices = rng.integers(-shape[0], shape[0], picks, dtype=np.int32)
        result, names = kernels_run(sg.scatter_add, x, indices, updates)
        assert "scatter_limbs" in names
        assert_same(result, added(x, indices, updates))


def test_each_bin_is_accurate_at_its_own_scale_in_any_order(compute_backend):
    rng = np.random.default_rng(5)
    indices = rng.integers(240, size=20_000, dtype=np.int32)
    updates = (rng.uniform(0.1, 1, len(indices)) * (-1.0) ** indices * 2.0 ** (indices - 120)).astype(np.float32)
    zeros, order = np.zeros(240, np.float32), rng.permutation(len(indices))
    result = sg.scatter_add(zeros, indices, updates)
    assert_close(np.asarray(result) / added(zeros, indices, updates), np.ones(240), 3e-7)
    assert_same(sg.scatter_add(zeros, indices[order], updates[order]), result)


def test_a_histogram_of_extreme_values_drops_what_is_outside(gpu_backend):
    indices, updates = np.arange(4000, dtype=np.int32) % 8, np.ones(4000, np.float32)
    updates[[0, 1, 2, 10, 3]] = np.inf, -np.inf, np.inf, -np.inf, np.nan
    updates[4::8], updates[5::8] = -3e38, 0
    result = sg.ones(7).at[sg.asarray(indices)].add(updates)
    assert_same(result, np.float32([np.inf, -np.inf, np.nan, np.nan, -np.inf, 1, 501]))


def test_an_embeddings_gradient(gpu_backend):
    rng = np.random.default_rng(6)
    ids, g = np.minimum(rng.zipf(1.4, 1500), 199).astype(np.int32), small_integers(rng, (1500, 20))
    result, names = kernels_run(sg.grad(lambda table: (table[ids] * g).sum()), sg.zeros((200, 20)))
    assert ("scatter_rows" in names) == (limits().bindings >= 6)
    assert_same(result, added(np.zeros((200, 20), np.float32), ids, g))
