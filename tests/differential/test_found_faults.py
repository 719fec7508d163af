"""Faults that random programs brought to light."""

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_same

IDENTITIES = {
    "(x - y) - x": lambda xp, x, y: (x - y) - x,
    "(x + y) - y": lambda xp, x, y: (x + y) - y,
    "x - x": lambda xp, x, y: x - x,
    "x / x": lambda xp, x, y: x / x,
    "x * y - x * y": lambda xp, x, y: x * y - x * y,
    "x * y / y": lambda xp, x, y: x * y / y,
    "sqrt(x) * sqrt(x)": lambda xp, x, y: xp.sqrt(x) * xp.sqrt(x),
}


@pytest.mark.gpu
@pytest.mark.parametrize("function", IDENTITIES.values(), ids=IDENTITIES)
def test_a_driver_does_not_simplify_a_fused_formula_by_algebra(backend, function):
    x = np.array([np.nan, np.inf, 1, 1, 0, -4], np.float32)
    y = np.array([1, 1, 2**30, np.inf, 0, 2], np.float32)
    with np.errstate(invalid="ignore"):
        expected = function(np, x, y)
    actual = sg.jit(lambda x, y: function(sg, x, y))(x, y).numpy()
    np.testing.assert_allclose(actual, expected, rtol=2**-21)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_narrow_result_wraps_before_a_fused_function_reads_it(backend, dtype):
    x = np.full((3, 4), 77, dtype)
    assert_same(sg.jit(lambda x: sg.sum(x, axis=1, dtype=dtype) // 2)(x), x.sum(1, dtype) // 2)
