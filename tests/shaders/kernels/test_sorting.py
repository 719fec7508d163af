"""The tuned sorts, on both sides of each size at which another kernel takes over."""

from functools import partial

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.shaders.kernels.tuned.sorting import argsort
from tests.ops.test_sorting import stable_order
from tests.support import assert_same, counting, kernels_run, limits, using

pytestmark = pytest.mark.gpu
KEYS = np.float32([0, -np.nan, -0.0, np.inf, np.nan, -np.inf, 0])
NARROW = (np.int8, np.uint8, bool, np.float16, sg.bfloat16)
RADIX = {"radix_count", "radix_offsets", "radix_scatter"}


def with_ties(shape, dtype=np.float32):
    rng = np.random.default_rng(0)
    pool = np.frombuffer(rng.bytes(8000), np.uint8 if dtype is bool else dtype)
    return rng.choice(pool > 99 if dtype is bool else pool, shape)


@pytest.fixture
def early_radix(monkeypatch):
    monkeypatch.setattr(argsort, "_MOST_MERGED", 4000)


def test_special_keys(backend):
    assert sg.argsort(KEYS).tolist() == [5, 0, 2, 6, 3, 1, 4]


@pytest.mark.parametrize(
    ("length", "kernels"),
    [
        (1024, {"sort_tiles"}),
        (2049, {"sort_tiles", "sort_runs"}),
        (16385, {"sort_tiles", "sort_runs"}),
        pytest.param(131073, RADIX, marks=pytest.mark.slow),
    ],
)
def test_special_keys_in_long_rows(compute_backend, length, kernels):
    x = np.resize(KEYS, length)
    order, names = kernels_run(sg.argsort, x)
    assert set(names) == kernels or limits().threads < 256
    assert_same(order, stable_order(x, 0, False))


@pytest.mark.parametrize("shape", [(700, 1, 1), (100, 9, 3), (3, 513, 2), (2, 5000, 2)], ids=str)
def test_many_rows_along_a_middle_axis(compute_backend, shape):
    x = with_ties(shape)
    assert_same(sg.argsort(x, axis=1, descending=True), stable_order(x, 1, True))


@pytest.mark.parametrize("k", [1, 50, 256, 257, 3000])
def test_top_few_of_long_rows(compute_backend, k):
    x = with_ties((2, 19001))
    assert_same(sg.topk(x, k).indices, stable_order(x, 1, True)[:, :k])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("vulkan", np.float32),
        pytest.param("opengl-compute", np.int32, marks=pytest.mark.slow),
        pytest.param("webgpu", np.int64, marks=pytest.mark.slow),
        *(pytest.param("vulkan", dtype, marks=pytest.mark.slow) for dtype in NARROW),
    ],
)
def test_radix_sort(early_radix, name, dtype):
    x = with_ties((2, 7777, 2), dtype)
    with np.errstate(invalid="ignore"):
        expected = stable_order(x.astype(np.float32) if x.itemsize == 2 else x, 1, True)
    with using(name):
        order, names = kernels_run(sg.jit(lambda x: sg.topk(x, 7000, axis=1).indices), x)
        assert set(names) >= RADIX or limits().threads < 256
    assert_same(order, expected[:, :7000])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("vulkan", np.float32),
        pytest.param("opengl-compute", np.int32, marks=pytest.mark.slow),
        pytest.param("webgpu", np.uint32, marks=pytest.mark.slow),
    ],
)
def test_radix_sort_of_values_alone_keeps_their_bits(early_radix, name, dtype):
    x = with_ties((2, 4500, 2), dtype)
    x[:, ::5] = np.resize(KEYS if dtype is np.float32 else np.int32([-1, 0, 2**31 - 1, -(2**31)]), 900)[:, None]
    for descending in (False, True):
        with using(name):
            values, names = kernels_run(partial(sg.sort, axis=1, descending=descending), x)
            assert set(names) == RADIX or limits().threads < 256
        assert np.asarray(values).tobytes() == np.take_along_axis(x, stable_order(x, 1, descending), 1).tobytes()


def test_a_vocabulary_takes_three_launches(compute_backend):
    x = with_ties(49152)
    with counting() as counts:
        order = sg.argsort(x, descending=True)
    assert counts.launches == 3
    assert_same(order, stable_order(x, 0, True))


@pytest.mark.slow
def test_one_trace_serves_all_lengths(compute_backend):
    order = sg.jit(lambda x: sg.argsort(x) + 1, dynamic=True)
    with counting() as counts:
        for x in map(with_ties, [(3, 5), (2, 100), (2, 2500), (3, 4500)]):
            assert_same(order(sg.asarray(x)), stable_order(x, 1, False) + 1)
    assert counts.traces == 1
