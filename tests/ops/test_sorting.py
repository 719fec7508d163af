import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.indexing_strategies import GPU_DTYPES, arrays, axes, examples, shapes
from tests.support import assert_same, counting


def stable_order(x, axis, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # NaN is last, and -0.0 equals 0.0
    return np.argsort(-ranks if descending else ranks, axis, stable=True).astype(np.int32)


@pytest.mark.costly
@pytest.mark.parametrize("dtype", GPU_DTYPES)
@examples(8)
def test_sort_argsort_and_topk(backend, dtype, data):
    x = data.draw(arrays(dtype))
    axis, descending = data.draw(axes(x)), data.draw(st.booleans())
    order = stable_order(x, axis, descending)
    assert_same(sg.argsort(x, axis=axis, descending=descending), order)
    assert_same(sg.sort(x, axis=axis, descending=descending), np.take_along_axis(x, order, axis))
    k = data.draw(st.integers(0, x.shape[axis]))
    best = sg.topk(x, k, axis=axis, largest=descending)
    assert_same(best.indices, np.take(order, np.arange(k), axis))
    assert_same(best.values, np.take_along_axis(x, best.indices.numpy(), axis))


@pytest.mark.gpu
def test_nan_goes_last_and_zeros_keep_their_order(backend):
    x = np.array([np.nan, 0.0, -np.inf, -np.nan, -0.0, np.inf, 1e-42, 0.0, -1.0], np.float32)
    assert sg.argsort(x).tolist() == [2, 8, 1, 4, 7, 6, 5, 0, 3]
    assert sg.argsort(x, descending=True).tolist() == [0, 3, 5, 6, 1, 4, 7, 8, 2]
    assert np.signbit(sg.sort(x).numpy()[2:5]).tolist() == [False, True, False]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_long_rows_with_many_ties(backend, dtype):
    rng = np.random.default_rng(0)
    x = (rng.integers(-20, 20, (3, 4099)) * 2**31 + rng.integers(0, 3, (3, 4099))).astype(dtype)
    assert_same(sg.argsort(x), stable_order(x, -1, False))
    for k in (1, 5, 100, 4098):
        assert_same(sg.topk(x, k).indices, stable_order(x, -1, True)[:, :k])


def test_new_lengths_need_no_new_programs(gpu_backend):
    sg.sort(np.ones(3, np.float32))
    with counting() as change:
        assert_same(sg.sort(np.ones((7, 300), np.float32), axis=0, descending=True), np.ones((7, 300), np.float32))
    assert (change.programs_compiled, change.fallbacks) == (0, 0)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32"])
@examples(10)
def test_searchsorted(backend, dtype, data):
    x, side = data.draw(arrays(dtype, (data.draw(st.integers(0, 70)),))), data.draw(st.sampled_from(["left", "right"]))
    values = data.draw(arrays(dtype, shapes(min_dims=0)) | st.just(x))
    expected = np.searchsorted(np.sort(x), values, side).astype(np.int32)
    assert_same(sg.searchsorted(np.sort(x), values, side=side), expected)
    assert_same(sg.searchsorted(x, values, side=side, sorter=np.argsort(x).astype(np.int32)), expected)


def test_searchsorted_takes_python_numbers(backend):
    assert sg.searchsorted([1, 2, 3], 2.5).item() == 2
    assert sg.searchsorted(np.array([1, 200], np.uint8), 300).item() == 2
    assert sg.searchsorted(np.array([1, 200], np.uint8), -1).item() == 0
    assert sg.searchsorted(np.array([1, 2**40, 2**41]), 2**40, side="right").item() == 2


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
@examples(10)
def test_unique(backend, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_dims=0)))
    values, indices, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
    found = sg.unique_all(x)
    for actual, wanted in zip(found[1:], (indices, inverse.reshape(x.shape), counts), strict=True):
        assert_same(actual, wanted.astype(np.int32))
    for actual in (found.values, sg.unique_values(x), sg.unique_counts(x).values, sg.unique_inverse(x).values):
        assert_same(actual, values)
    assert_same(sg.unique_counts(x).counts, found.counts)
    assert_same(sg.unique_inverse(x).inverse_indices, found.inverse_indices)


@pytest.mark.parametrize("dtype", ["bool", "float32"])
@examples(15)
def test_nonzero(backend, dtype, data):
    x = data.draw(arrays(dtype))
    for actual, expected in zip(sg.nonzero(x), np.nonzero(x), strict=True):
        assert_same(actual, expected.astype(np.int32))


@pytest.mark.parametrize("function", [sg.nonzero, sg.unique_all, lambda x: x[x > 3]])
def test_a_data_dependent_shape_costs_one_download(gpu_backend, function):
    x = sg.arange(200) % 7
    with counting() as change:
        function(x)
    assert (change.downloads, change.fallbacks) == (1, 0)
    with pytest.raises(sg.TracingError, match="shape depends on the values"):
        sg.jit(function)(x)


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float64", "complex64"])
def test_other_types_sort_on_the_cpu(backend, dtype):
    x = np.array([3, 1, 3, 2]).astype(dtype)
    with sg.options(strict=False):
        assert_same(sg.sort(sg.asarray(x, dtype=dtype)), np.sort(x))
        assert sg.unique_counts(sg.asarray(x, dtype=dtype)).counts.tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("call", "error", "name"),
    [
        (lambda: sg.sort([1, 2], axis=1), ValueError, "sort"),
        (lambda: sg.topk([1, 2], 3), ValueError, "topk"),
        (lambda: sg.topk([1, 2], -1), ValueError, "topk"),
        (lambda: sg.topk([1, 2], 1.5), TypeError, "topk"),
        (lambda: sg.searchsorted([[1]], 1), ValueError, "searchsorted"),
        (lambda: sg.searchsorted([1], 1, side="middle"), ValueError, "searchsorted"),
        (lambda: sg.searchsorted([1, 2], 1, sorter=[0, 2]), IndexError, "searchsorted"),
        (lambda: sg.nonzero(1), ValueError, "nonzero"),
    ],
)
def test_bad_arguments(backend, call, error, name):
    with pytest.raises(error, match=f"^{name}: "):
        call()
