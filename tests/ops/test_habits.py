"""What people who come from NumPy write without thinking, and what they are told when it is wrong."""

import operator
import re

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_same, counting

VALUES = np.array([[2.5, 0, -1.25], [4, 3, 0.75]], np.float32)
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.swapaxes(0, -1),
        lambda x: x.take([2, 0], 1),
        lambda x: x.repeat(2, 0),
        lambda x: x.nonzero()[1],
        lambda x: x.argsort(0),
        lambda x: x.round(),
        lambda x: x.cumprod(1),
        lambda x: x.itemsize,
        lambda x: round(x[0, 2], 1) * 10 // 1,
        lambda x: divmod(7, x[1])[1],
        lambda x: np.round(x, 1),
        lambda x: np.take(x, [1]),
        lambda x: np.argsort(x),
    ],
)
def test_methods_mean_what_numpys_do(use):
    actual, expected = use(sg.asarray(VALUES, device="cpu")), use(VALUES)
    assert np.asarray(actual).tolist() == np.asarray(expected).tolist()


@pytest.mark.parametrize("dtype", [sg.uint8, sg.int32, sg.uint32, sg.int64], ids=str)
def test_integers_compare_exactly_with_floats(backend, dtype):
    info = sg.iinfo(dtype)
    values = [info.min, 0, 2, 3, min(2**24 + 1, info.max), info.max - 1, info.max]
    x = sg.asarray(values, dtype=dtype)

    def every_way(x, number):
        return [compare(x, number) for compare in COMPARISONS] + [compare(number, x) for compare in COMPARISONS]

    traced = sg.jit(every_way)
    for number in (2.0, 2.0000000001, -0.5, 2.0**24, float(info.max), float(info.min), np.inf, -np.inf, np.nan):
        expected = np.transpose([every_way(value, number) for value in values]).tolist()
        assert [y.tolist() for y in every_way(x, number)] == expected
        assert [y.tolist() for y in traced(x, number)] == expected


def test_numpy_integers_compare_exactly_too():
    with sg.options(device="cpu"):
        assert sg.greater(np.int32([2**24 + 1]), 2.0**24).item()
        assert sg.less(2.0**24, [2**24 + 1]).item()


def test_a_new_float_to_compare_with_compiles_nothing(gpu_backend):
    x = sg.arange(5)
    assert (x == 2.0).tolist() == [False, False, True, False, False]
    with counting() as change:
        assert not any((x == 2.5).tolist() + (x > np.inf).tolist())
    assert change.programs_compiled == 0


@pytest.mark.parametrize("function", [sg.sum, sg.prod, sg.cumulative_sum, sg.cumulative_prod])
def test_foreign_doubles_keep_their_digits_when_dtype_asks(function):
    with sg.options(device="cpu"):
        assert function(np.array([0.1]), dtype=sg.float64).item() == 0.1


@pytest.mark.parametrize("other", [np.float64(2), np.ones(1), np.float32(2), np.ones(1, np.int64)], ids=repr)
def test_result_type_is_the_type_of_the_result(other):
    x = sg.ones(1, dtype=sg.float16, device="cpu")
    assert sg.result_type(x, other) == (x + other).dtype


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "zeros: 'U3'", lambda x: sg.zeros(3, dtype="U3")),
        (TypeError, "ones_like: 'real'", lambda x: sg.ones_like(x, dtype="real")),
        (TypeError, "astype: 'real'", lambda x: x.astype("real")),
        (TypeError, "asarray: 'real'", lambda x: sg.asarray(1, dtype="real")),
        (TypeError, "sum: 'real'", lambda x: x.sum(dtype="real")),
        (TypeError, "arange: expected real numbers", lambda x: sg.arange("3")),
        (ValueError, "full: a value of shape (2, 3)", lambda x: sg.full(3, x)),
        (ValueError, "permute_dims: axes 0 don't cover shape (2, 3)", lambda x: x.transpose(0)),
        (ValueError, "mean: axis 2 is out of range for shape (2, 3)", lambda x: x.mean(2)),
        (ValueError, "softmax: axis 2 is out of range for shape (2, 3)", lambda x: sg.nn.softmax(x, 2)),
        (ValueError, "stack: axis 3", lambda x: sg.stack([x, x], axis=3)),
        (ValueError, "pad: [1, 2, 3] is not", lambda x: sg.pad(x, [1, 2, 3])),
        (MemoryError, "zeros: ", lambda x: sg.zeros(2**50)),
        (MemoryError, "ones: ", lambda x: sg.ones((2**25, 2**25))),
    ],
)
def test_errors_start_with_the_function_that_was_called(backend, error, message, call):
    with pytest.raises(error, match="^" + re.escape(message)):
        call(sg.asarray(VALUES))


def test_numpy_inside_grad_is_an_error_and_not_a_zero():
    x = sg.asarray(VALUES, device="cpu")
    with pytest.raises(sg.TracingError, match=r"^grad: NumPy was given"):
        sg.grad(lambda x: (x * np.exp(x)).sum())(x)
    assert_same(sg.grad(lambda x: (x * np.exp(x.numpy())).sum())(x), np.exp(VALUES))


def test_numpys_own_names_point_to_the_standards():
    with pytest.raises(AttributeError, match="use 'atan2'"):
        sg.arctan2  # noqa: B018
