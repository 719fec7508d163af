"""What a backward pass keeps in memory."""

import pytest

import shadergrad as sg
from shadergrad import nn
from tests.support import using

ROWS = 40


@pytest.fixture(autouse=True)
def _on_a_device():
    with using("webgpu"):
        yield


def launched(function, *args):
    return sg.jit(function)._traced(args, {}).plan.launches


def test_the_last_layers_gradient_is_finished_first():
    def loss(weights, x):
        for w in weights:
            x = sg.tanh(x @ w)
        return x.sum()

    weights = [sg.ones((4 * size, 4 * size + 4)) for size in range(1, 9)]
    sizes = [launch.output.size for launch in launched(sg.grad(loss), weights, sg.ones((41, 4)))]
    assert sizes.index(weights[-1].size) < sizes.index(weights[3].size) < sizes.index(weights[0].size)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_and_cross_entropy_store_no_temporaries(approximate):
    def loss(x, w, labels):
        return nn.cross_entropy(nn.linear(nn.gelu(x, approximate=approximate), w), labels)

    arguments = sg.ones((ROWS, 12)), sg.ones((28, 12)), sg.zeros(ROWS, dtype=sg.int32)
    sizes = [launch.output.size for launch in launched(sg.value_and_grad(loss), *arguments)]
    assert sizes.count(ROWS * 12) == sizes.count(ROWS * 28) == 2  # the values, and their gradient
    assert 28 * 12 not in sizes  # the weights are read as they lie
