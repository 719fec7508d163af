"""Comparing a function's values and gradients with PyTorch's, which are computed in double precision."""

import numpy as np
import torch

import shadergrad as sg
from tests.support import assert_close, small_integers


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def integers(*shape, seed=0):
    return small_integers(np.random.default_rng([seed, *shape]), shape)


def _torch_gradients(total, inputs):
    if not total.requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    return torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)


def check_gradients(ours, theirs, *arrays, second_order=False, jit=False, tolerance=1e-5):
    """The value, the gradient of a random weighting of it by every array, and if asked, that gradient's gradient."""
    inputs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    value = theirs(*inputs)
    weights = np.asarray(np.abs(integers(*value.shape, seed=1)) + 1)
    directions = [np.asarray(integers(*np.shape(array), seed=2) + np.float32(0.5)) for array in arrays]
    expected = [value, *_torch_gradients((value * torch.tensor(weights)).sum(), inputs)]
    if second_order:
        # Squared, so that a linear function's gradient is differentiated too.
        first = _torch_gradients(((value + 1) ** 2 * torch.tensor(weights)).sum(), inputs)
        expected += _torch_gradients(
            sum((g * torch.tensor(d)).sum() for g, d in zip(first, directions, strict=True)), inputs
        )

    def slope(tensors):
        first = sg.grad(lambda tensors: (sg.square(ours(*tensors) + 1) * weights).sum())(tensors)
        return sum((g * d).sum() for g, d in zip(first, directions, strict=True))

    def everything(weights, *tensors):
        value, pullback = sg.vjp(ours, *tensors)
        return [value, *pullback(weights), *(sg.grad(slope)(tensors) if second_order else ())]

    results = (sg.jit(everything) if jit else everything)(*map(sg.asarray, (weights, *arrays)))
    for actual, wanted in zip(results, expected, strict=True):
        assert actual.dtype == sg.float32
        assert_close(actual, wanted, tolerance)


def channels_last(function):
    """An NCHW function from one that is called with `layout="NHWC"`."""
    return lambda x, *others: function(x.transpose(0, 2, 3, 1), *others).transpose(0, 3, 1, 2)
