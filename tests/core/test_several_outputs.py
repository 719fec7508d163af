"""Primitives with several outputs: through host kernels and decompositions, eagerly, under jit and under grad."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.engine import apply_several
from shadergrad.core.graph.primitive import Primitive
from shadergrad.extend import numpy_kernel
from tests.support import assert_same, counting

VALUES = np.float32([[1, -2, 3], [4, 0, -6]])


def rule(_, x):
    return sg.Spec(x.shape[1:], x.dtype), sg.Spec(x.shape, sg.bool), x


def gradient(gs, use, _):
    of_sums, _, of_squares = gs
    total = sg.zeros_like(use.inputs[0])
    total = total if of_sums is None else total + of_sums
    return total if of_squares is None else total + 2 * use.inputs[0] * of_squares


def parts(x):
    return x.sum(0), x > 0, x * x


@pytest.fixture(params=["decomposition", "host kernel"])
def summary(request, scratch_registry):
    if request.param == "decomposition":
        primitive = Primitive("summary", rule, decompose=lambda _, x: parts(x), several_outputs=True)
    else:
        primitive = Primitive("summary", rule, gradient, several_outputs=True)
        numpy_kernel(primitive)(lambda call: parts)
    with sg.options(strict=False):
        yield lambda x: apply_several(primitive, None, x)


def test_every_output_is_right(either_placement, summary):
    x = sg.asarray(VALUES)
    for results in (summary(x), sg.jit(summary)(x), sg.jit(lambda: summary(x))()):
        for actual, expected in zip(results, parts(VALUES), strict=True):
            assert_same(actual, expected)
    assert_same(sg.jit(lambda x: summary(x + 1)[2].T - 1)(x), parts(VALUES + 1)[2].T - 1)
    for empty in (VALUES[:0], VALUES[:, :0]):
        for actual, expected in zip(summary(sg.asarray(empty)), parts(empty), strict=True):
            assert_same(actual, expected)


def test_gradients_come_from_the_outputs_that_are_used(backend, summary):
    def loss(x):
        sums, positive, squares = summary(x)
        return 3 * sums.sum() + sg.where(positive, squares, 0).sum() + summary(x)[2].sum()

    for function in (sg.grad(loss), sg.jit(sg.grad(loss))):
        assert_same(function(sg.asarray(VALUES)), 3 + 2 * VALUES * (VALUES > 0) + 2 * VALUES)


def test_one_launch_gives_them_all(scratch_registry):
    primitive = Primitive("summary", rule, several_outputs=True)
    numpy_kernel(primitive)(lambda call: parts)
    function = sg.jit(lambda x: apply_several(primitive, None, x)[::2])
    with sg.options(device="cpu"), counting() as change:
        function(VALUES)
        listing = function.graph(VALUES)
    assert change.launches == 1
    assert "%1: float32[3], bool[2, 3], float32[2, 3] = summary(%0)" in listing and "= %1[2]" in listing


def test_check_nan_looks_at_each(backend, summary):
    with sg.options(check_nan=True), pytest.raises(FloatingPointError, match="summary"):
        summary(sg.asarray([[np.inf], [-np.inf]]))
