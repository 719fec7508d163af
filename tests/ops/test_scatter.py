import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.indexing_strategies import GPU_DTYPES, arrays, axes, examples, index_arrays, shapes, xps
from tests.support import assert_close, assert_same, counting, small_integers


@np.errstate(all="ignore")
def scattered(x, indices, updates, axis, combine):
    result, key = x.copy(), (slice(None),) * (axis % x.ndim) + (indices,)
    if combine == "replace":
        result[key] = updates
    else:
        getattr(np, combine).at(result, key, updates)
    return result


# Sums and products of floats depend on their order, so those have a test of their own.
@pytest.mark.costly
@pytest.mark.parametrize(
    ("combine", "dtype"),
    [*(("replace", dtype) for dtype in ("bool", "int64", "float16")), ("add", "int8"), ("add", "int64"),
     ("multiply", "uint32"), ("maximum", "float32"), ("minimum", "uint8")],
)  # fmt: skip
@examples(8)
def test_scatter(backend, combine, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_side=1)))
    axis = data.draw(axes(x))
    indices = data.draw(index_arrays(x.shape[axis], xps.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=7)))
    updates = data.draw(arrays(dtype, np.take(x, indices, axis).shape))
    actual = sg.scatter(x, indices, updates, axis=axis, combine=combine)
    assert_same(actual, scattered(x, indices, updates, axis, combine))


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("combine", "dtype"),
    [("replace", "float32"), ("add", "float32"), ("add", "float16"), ("add", "int64"), ("maximum", "int8")],
)
def test_many_updates_with_runs_of_every_length(backend, combine, dtype):
    rng = np.random.default_rng(0)
    runs = [0, 1, 63, 64, 65, 0, 127, 128, 129, 8200, 2, 0]
    indices = rng.permutation(np.repeat(np.arange(len(runs)) - 5, runs)).astype(np.int32)
    x, updates = small_integers(rng, (2, len(runs), 1), dtype), small_integers(rng, (2, indices.size, 1), dtype)
    actual = sg.scatter(x, indices, updates, axis=1, combine=combine)
    assert_same(actual, scattered(x, indices, updates, 1, combine))


@pytest.mark.gpu
@pytest.mark.parametrize("picks", [1000, 5000])
def test_float_sums_are_accurate_and_repeatable(backend, picks):
    rng = np.random.default_rng(picks)
    indices, updates = rng.integers(0, 4, picks, np.int32), rng.random((picks, 3), np.float32)
    updates[7, 1] = np.nan
    first, second = (sg.scatter_add(sg.zeros((5, 3)), indices, updates).numpy() for _ in range(2))
    expected = scattered(np.zeros((5, 3)), indices, updates, 0, "add")
    assert_same(first, second)
    assert_same(np.isnan(first), np.isnan(expected))
    assert_close(np.nan_to_num(first), np.nan_to_num(expected))


def test_a_small_scatter_takes_two_launches(gpu_backend):
    table, indices, rows = sg.zeros((1000, 16)), sg.arange(512) % 100, sg.ones((512, 16))
    with counting() as change:
        result = sg.scatter_add(table, indices, rows)
    assert (change.launches, change.downloads) == (2, 0)
    assert result.numpy().sum() == 512 * 16


def test_updates_broadcast_and_are_cast(backend):
    assert sg.scatter_add(sg.zeros(3, dtype=int), [0, 0, -1], 2).tolist() == [4, 0, 2]
    assert sg.scatter(sg.zeros((2, 2)), [1], [5, 6]).tolist() == [[0, 0], [5, 6]]
    assert sg.scatter(sg.zeros(2), [], 1.0).tolist() == [0, 0]


@pytest.mark.costly
@pytest.mark.parametrize("dtype", GPU_DTYPES)
@examples(8)
def test_take_and_take_along_axis(backend, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_side=1)))
    axis, index_type = data.draw(axes(x)), {"int64": "int64", "uint8": "uint32"}.get(dtype, "int32")
    shape = [data.draw(st.sampled_from([size, size, 1]) if size > 1 else st.integers(1, 2)) for size in x.shape]
    shape[axis] = data.draw(st.integers(0, 3))
    indices = data.draw(index_arrays(x.shape[axis], tuple(shape), index_type))
    assert_same(sg.take_along_axis(x, indices, axis=axis), np.take_along_axis(x, indices, axis))
    assert_same(sg.take(x, indices.ravel()[:9], axis=axis), np.take(x, indices.ravel()[:9], axis))


@pytest.mark.parametrize(
    ("call", "error", "name"),
    [
        (lambda: sg.scatter([1.0], [0], [1.0], combine="mean"), ValueError, "scatter"),
        (lambda: sg.scatter([1.0], [0], [1.0, 2.0]), ValueError, "scatter"),
        (lambda: sg.scatter([1.0], [0], 1j), TypeError, "scatter"),
        (lambda: sg.scatter_add([1.0], [0.0], [1.0]), TypeError, "scatter_add"),
        (lambda: sg.scatter_add([1.0], [0], [1.0], axis=1), ValueError, "scatter_add"),
        (lambda: sg.take_along_axis([[1.0]], [0]), ValueError, "take_along_axis"),
        (lambda: sg.take_along_axis(np.ones((2, 2)), np.zeros((3, 1), int)), ValueError, "take_along_axis"),
        (lambda: sg.take([1.0], [2**40]), IndexError, "take"),
    ],
)
def test_bad_arguments(backend, call, error, name):
    with pytest.raises(error, match=f"^{name}: "):
        call()
