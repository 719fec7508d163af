import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.indexing_strategies import arrays, axes, examples, shapes, xps
from tests.support import assert_close, assert_same

NAMES = ["cumulative_sum", "cumulative_prod"]


@pytest.mark.costly
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("dtype", "result"), [("bool", "int32"), ("uint8", "uint32"), ("int64", "int64")])
@examples(8)
def test_integers_are_exact(backend, name, dtype, result, data):
    x = data.draw(arrays(dtype))
    options = {"axis": data.draw(axes(x)), "include_initial": data.draw(st.booleans())}
    assert_same(getattr(sg, name)(x, **options), getattr(np, name)(x, dtype=result, **options))


@pytest.mark.costly
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float32", 1e-5)])
@examples(8)
def test_floats(backend, name, dtype, tolerance, data):
    x = data.draw(xps.arrays(np.float32, shapes(), elements=st.floats(0.5, 1.0625, width=32))).astype(dtype)
    axis = data.draw(axes(x))
    actual = getattr(sg, name)(x, axis=axis)
    assert actual.dtype == dtype
    assert_close(actual, getattr(np, name)(x.astype(np.float64), axis=axis), tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [64, 65, 80, 1024, 1040, 1041, 20001])
def test_lengths_around_the_tree_levels(backend, length):
    x = np.random.default_rng(length).integers(-(2**31), 2**31, (2, length, 2)).astype(np.int32)[:, :, : 1 + length % 2]
    x = x[:1] if length > 2000 else x
    assert_same(sg.cumulative_sum(x, axis=1), np.cumsum(x, 1, np.int32))


@pytest.mark.gpu
def test_nan_and_infinity_reach_only_later_elements(backend):
    x = np.ones(300, np.float32)
    x[[100, 200]] = np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_same(sg.cumulative_sum(x), np.cumsum(x))


def test_a_narrow_dtype_wraps(backend):
    x = np.full(200, 77, np.int8)
    assert_same(sg.cumulative_sum(x, dtype=sg.int8), np.cumsum(x, dtype=np.int8))


def test_the_axis_may_be_left_out_only_for_a_vector(backend):
    assert sg.cumulative_sum(2.0).tolist() == [2.0]
    with pytest.raises(ValueError, match=r"^cumulative_prod: shape \(2, 2\)"):
        sg.cumulative_prod(sg.ones((2, 2)))
