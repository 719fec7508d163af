"""Arithmetic on the Python float arguments of a `jit` function, which is redone before each replay."""

from numbers import Real

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_same, counting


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


EXPRESSIONS = [
    lambda x, s: x * ((s > 0) + (s > 1)),
    lambda x, s: x * (2 if isinstance(s, float) and isinstance(s > 0, bool) and isinstance(s, Real) else 1),
    lambda x, s: x * ((s > 0) - (s < 0)) + -(s > 1),
    lambda x, s: x.astype(sg.int32) * (3 * (s > 0) // 2 + (s > 1) ** 2),
    lambda x, s: x.astype(sg.float16) * ((s > 0) / 2 + 2 ** -(s > 0)),
    lambda x, s: sg.where((s > 0) & (s < 1) | (s == 2), x, -x),
    lambda x, s: (x > 0) & (s > 0),
    lambda x, s: sg.asarray((s > 0) + (s > 1)) + sg.full((), s > 1),
    lambda x, s: sg.clip(x.astype(sg.int32), (s > 0) + 3, 9),
    lambda x, s: sg.pad(x, 1, constant_values=s) + sg.linspace(0, s, 3),
    lambda x, s: sg.random.bernoulli(sg.random.key(0), abs(s) / 2, (8,)),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_it_acts_as_a_python_float(backend, expression):
    x, traced = sg.asarray([3.0]), sg.jit(expression)
    for s in (2.0, 0.5, -1.0):
        assert_same(traced(x, s), expression(x, s))


def test_comparisons_come_back_as_python_values_and_have_a_tensors_methods(backend):
    results = sg.jit(lambda s: (s > 0, (s > 0) + 1, s // 1, s == 2**53 + 1))(2.0**53)
    assert list(map(repr, results)) == ["True", "2", repr(2.0**53), "False"]
    assert sg.jit(lambda s: (s > 0).astype(sg.float32))(2.0).item() == 1


def validated(x, s):
    if isinstance(s, float) and not 0 <= s <= 4:
        raise ValueError("out of range")
    return x * s


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [validated, lambda x, s: (x, f"{s:.2f}"), lambda x, s: (x * s, str(s * 2)), lambda x, s: {f"at {s}, {s > 1}": x}],
)
def test_a_float_that_is_checked_or_made_text_selects_a_trace(backend, function, dynamic):
    traced = sg.jit(function, dynamic=dynamic)
    with counting() as change:
        for x, s in [(sg.ones(2), 2.0), (sg.ones(2), 0.5), (sg.ones(2), 2.0), (sg.ones(3), 0.5)]:
            assert repr(traced(x, s)) == repr(function(x, s))
    assert change.traces == (2 if dynamic else 3)


def test_a_check_of_a_float_holds_in_every_call_and_printing_needs_no_trace(backend):
    x, checked, printing = sg.ones(2), sg.jit(validated), sg.jit(lambda x, s: print(s, f"{s}") or x * s)
    checked(x, 1.0)
    with pytest.raises(ValueError, match="out of range"):
        checked(x, 5.0)
    with counting() as change:
        assert [printing(x, s).tolist() for s in (1.0, 2.0)] == [[1, 1], [2, 2]]
    assert change.traces == 1
