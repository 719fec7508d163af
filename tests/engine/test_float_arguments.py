"""Arithmetic on the Python float arguments of a `jit` function, which is redone before each replay."""

import numpy as np
import pytest

import shadergrad as sg


def test_long_arithmetic_that_reuses_its_values():
    def logistic_map(x, p):
        for _ in range(2000):
            p = 3.7 * p * (1 - p)
        return x * p, p

    x, traced = sg.ones((), dtype=sg.float64, device="cpu"), sg.jit(logistic_map)
    for start in (0.3, 0.4):
        y, p = traced(x, start)
        assert y.item() == p == logistic_map(1.0, start)[1]


def test_numpy_operators_work_and_its_functions_say_why_not():
    x = sg.ones(2, device="cpu")
    assert sg.jit(lambda x, p: x + np.ones(2) * p + (np.float64(3) - p))(x, 2.0).tolist() == [4, 4]
    with pytest.raises(sg.TracingError, match="run-time value"):
        sg.jit(lambda x, p: x * np.sqrt(p))(x, 4.0)
