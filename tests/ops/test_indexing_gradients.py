"""Gradients of indexing, scatters, scans and sorts, against PyTorch."""

import numpy as np
import pytest
import torch

import shadergrad as sg
from tests.support import assert_close, counting

PICKS = np.array([2, 0, 2, 2, 1])
ALONG = np.array([[2, 0, 1, 1, 0], [2, 2, 1, 0, 0]])
TORCH_NAMES = {"add": "sum", "multiply": "prod", "maximum": "amax", "minimum": "amin"}


def assigned(key, values):
    def function(x, y):
        x = x * 1
        x[key] = values(y)
        return x

    return function


def scatter_pair(combine):
    index = torch.tensor(PICKS).expand(3, 5)
    return (
        lambda x, y: sg.scatter(x, PICKS, y, axis=1, combine=combine),
        lambda x, y: x.scatter_reduce(1, index, y, TORCH_NAMES[combine]),
    )


def last_wins_in_torch(x, y):
    return torch.stack([y[:, 1], y[:, 4], y[:, 3], x[:, 3], x[:, 4]], 1)


CASES = {
    "take": (lambda x, y: sg.take(x, PICKS, axis=1) * y, lambda x, y: x[:, PICKS] * y),
    "take along rows": (
        lambda x, y: sg.take_along_axis(x, ALONG, axis=0) + sg.take_along_axis(y[:2], ALONG),
        lambda x, y: x.gather(0, torch.tensor(ALONG)) + y[:2].gather(1, torch.tensor(ALONG)),
    ),
    "two arrays": (lambda x, y: x[PICKS, ALONG] * y[0],) * 2,
    "mask": (lambda x, y: (x * y)[x > 0],) * 2,
    "assign slice": (assigned((slice(1, None), slice(0, None, 2)), lambda y: y[0, :3]),) * 2,
    "assign arrays": (assigned(([0, 2], [1, 4]), lambda y: y[1, :2]),) * 2,
    "assign mask": (assigned(np.eye(3, 5, dtype=bool), lambda y: y[0, 0]),) * 2,
    "replace": (lambda x, y: sg.scatter(x, PICKS, y, axis=1), last_wins_in_torch),
    **{combine: scatter_pair(combine) for combine in TORCH_NAMES},
    "cumulative_sum": (lambda x, y: sg.cumulative_sum(x * y, axis=1), lambda x, y: (x * y).cumsum(1)),
    "cumulative_prod": (
        lambda x, y: sg.cumulative_prod(x, axis=1) + sg.cumulative_prod(y, axis=0),
        lambda x, y: x.cumprod(1) + y.cumprod(0),
    ),
    "sort": (
        lambda x, y: sg.sort(x, axis=0) * sg.sort(y, descending=True),
        lambda x, y: x.sort(dim=0, stable=True)[0] * y.sort(dim=1, descending=True, stable=True)[0],
    ),
    "topk": (lambda x, y: sg.topk(x + y, 2).values, lambda x, y: (x + y).topk(2).values),
}


def operands():
    """With zeros for the products, and ties for the extremes."""
    x, y = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(np.float32)
    x[0, 1] = x[0, 3] = x[1, 2] = y[0, 0] = y[2, 2] = y[2, 3] = 0
    y[1, 0] = y[1, 2] = 3
    return x, y


def weights_for(result):
    return np.random.default_rng(1).normal(size=result.shape).astype(np.float32)


@pytest.mark.parametrize(("ours", "theirs"), CASES.values(), ids=CASES)
def test_gradient(backend, ours, theirs):
    leaves = [torch.tensor(x, requires_grad=True) for x in operands()]
    result = theirs(*leaves)
    weights = weights_for(result)
    expected = torch.autograd.grad(result, leaves, torch.tensor(weights))
    actual = sg.grad(lambda x, y: (ours(x, y) * weights).sum(), argnums=(0, 1))(*map(sg.asarray, operands()))
    for found, wanted in zip(actual, expected, strict=True):
        assert_close(found, wanted)


@pytest.mark.parametrize("name", ["take along rows", "assign arrays", "add", "cumulative_prod", "sort"])
def test_second_derivative(name):
    (ours, theirs), leaves = CASES[name], [torch.tensor(x, requires_grad=True) for x in operands()]
    (first,) = torch.autograd.grad((theirs(*leaves) ** 3).sum(), leaves[0], create_graph=True)
    (expected,) = torch.autograd.grad((first**2).sum(), leaves[0])
    with sg.options(device="cpu"):
        x, y = map(sg.asarray, operands())
        slope = sg.grad(lambda x: (ours(x, y) ** 3).sum())
        assert_close(sg.grad(lambda x: (slope(x) ** 2).sum())(x), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [40, 3000])
def test_an_embedding_gradient_stays_on_the_gpu(gpu_backend, tokens):
    ids = np.random.default_rng(0).integers(0, 50, (2, tokens // 2), np.int32)
    step = sg.jit(sg.grad(lambda table, ids: (table[ids] ** 2).sum()))
    with counting() as change:
        gradient = step(sg.ones((50, 4)), ids)
    assert (change.downloads, change.fallbacks, change.forwarded) == (0, 0, 0)
    assert_close(gradient, np.outer(2 * np.bincount(ids.ravel(), minlength=50), np.ones(4)))
