"""Gradients where a formula divides by zero, against PyTorch's, and indices that could be misread."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from shadergrad import nn

pytestmark = pytest.mark.gpu

ROWS = np.float32([[0, 0, 0], [10.1, 10.1, 10.1], [0, 2, 3], [0, 0, -3]])
OTHER = np.float32([0, 0, 2])


def norm(order):
    return lambda x: sg.linalg.vector_norm(x, axis=1, ord=order), lambda x: torch.linalg.vector_norm(x, order, 1)


def with_other(ours, theirs):
    return lambda x: ours(x, OTHER) + ours(OTHER, x), lambda x: theirs(x, x.new(OTHER)) + theirs(x.new(OTHER), x)


CORNERS = {
    "std": (lambda x: sg.std(x, axis=1, correction=1), lambda x: x.std(1)),
    "var": (lambda x: sg.var(x, axis=1, correction=1), lambda x: x.var(1)),
    "prod": (lambda x: sg.prod(x, axis=1), lambda x: x.prod(1)),
    "cumulative_prod": (lambda x: sg.cumulative_prod(x, axis=1), lambda x: x.cumprod(1)),
    "hypot": (lambda x: sg.hypot(x, 0.0), lambda x: x.abs()),
    "atan2": with_other(sg.atan2, torch.atan2),
    "pow": (lambda x: x**0 + x**1 + x**2 + 0 ** abs(x), lambda x: x**0 + x**1 + x**2 + 0 ** abs(x)),
    **{f"norm {order}": norm(order) for order in (0.5, 1, 1.5, 2, 3, -1, np.inf)},
}


@pytest.mark.costly
@pytest.mark.parametrize("name", CORNERS)
def test_gradient_at_a_corner(backend, name):
    ours, theirs = CORNERS[name]
    x = torch.tensor(ROWS, dtype=torch.float64, requires_grad=True)
    theirs(x).sum().backward()
    found = sg.grad(lambda x: ours(x).sum())(sg.asarray(ROWS))
    np.testing.assert_allclose(found.numpy(), x.grad, rtol=1e-4, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("name", ["huber_loss", "smooth_l1_loss"])
def test_the_branch_not_taken_leaves_no_nan(backend, name):
    x = torch.tensor([np.inf, 0.5], requires_grad=True)
    getattr(F, name)(x, torch.zeros(2)).backward()
    assert sg.grad(lambda x: getattr(nn, name)(x, [0.0, 0.0]))(sg.asarray(x.tolist())).tolist() == x.grad.tolist()


@pytest.mark.parametrize("scatter", [sg.scatter, sg.scatter_add])
def test_an_array_for_each_axis_is_refused(backend, scatter):
    x = sg.zeros((2, 2))
    for indices in (([0, 1], [1, 0]), (np.arange(2), np.arange(2)), sg.nonzero(sg.eye(2))):
        for updates in (1.0, [1.0, 2.0]):
            with pytest.raises(TypeError, match="an array for each axis"):
                scatter(x, indices, updates)


def test_tuples_with_one_reading_are_index_arrays(backend):
    nested = ((0, 1), (1, 1))
    assert sg.scatter_add(sg.zeros(2), nested, 1.0).tolist() == [1, 3]
    assert sg.scatter_add(sg.zeros((2, 1)), (1, 1), 1.0).tolist() == [[0], [2]]
    assert sg.scatter_add(sg.zeros((2, 1)), nested, sg.ones((2, 2, 1))).tolist() == [[1], [3]]
    assert sg.take(ROWS, nested, axis=0).tolist() == np.take(ROWS, nested, axis=0).tolist()
