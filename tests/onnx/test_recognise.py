"""The pass that finds written-out operations. It serves `jit` as well as the importer."""

import math

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.graph.nodes import Graph
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, recording
from shadergrad.core.options import current_options
from shadergrad.passes.recognise import recognise
from tests.onnx.building import floats
from tests.support import assert_close, kernels_run, using

X, MASK = floats(2, 3, 5, 8) * 3, floats(2, 1, 1, 5)


def layer_norm(x, axis=-1, epsilon=1e-3):
    centred = x - x.mean(axis, keepdims=True)
    return centred / sg.sqrt((centred**2).mean(axis, keepdims=True) + epsilon)


def layer_norm_by_reciprocal(x):
    mean = x.mean(-1, keepdims=True)
    return (x - mean) * (1 / sg.sqrt(1e-5 + sg.square(x - mean).mean(-1, keepdims=True)))


def softmax(x, axis=1, summed=1):
    weights = sg.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(summed, keepdims=True)


def attention(x, axis=-1):
    return sg.nn.softmax(x @ (x + 1).mT / 8 + MASK, axis) @ (x - 1)


def attention_in_windows(x, windows=(2, 1, 3)):
    """A bias for each head, and after a reshape a mask for each window, as in Swin."""
    scores = x @ (x + 1).mT / 8 + floats(1, 3, 5, 5)
    masked = scores.reshape(*windows, 5, 5) + floats(windows[0], 1, 1, 5, 5)
    return sg.nn.softmax(masked.reshape(scores.shape)) @ (x - 1)


def attention_with_weights(x):
    weights = sg.nn.softmax(x @ x.mT)
    return weights @ x + weights.sum()


def guarded_attention(x, values=None, mask=MASK):
    weights = sg.nn.softmax(x @ (x + 1).mT / 8 + mask)
    return sg.where(sg.isnan(weights), 0, weights) @ (x - 1 if values is None else values)


FOUND = {
    "gelu": (lambda x: x * (sg.erf(x / math.sqrt(2)) + 1) * 0.5, "gelu"),
    "gelu, halved first": (lambda x: (0.5 * x) * (1 + sg.erf(x * math.sqrt(0.5))), "gelu"),
    "hard-swish": (lambda x: x * sg.clip(x + 3, 0, 6) / 6, "hard-swish"),
    "layer norm": (layer_norm, "standardize"),
    "layer norm by reciprocal": (layer_norm_by_reciprocal, "standardize"),
    "RMS norm": (lambda x: x / sg.sqrt((x * x).mean(-1, keepdims=True) + 1e-5), "divide_by_rms"),
    "softmax": (softmax, "softmax"),
    "attention": (attention, "attention"),
    "attention with a bias and a mask": (attention_in_windows, "attention"),
    "attention, scaled first": (lambda x: sg.nn.softmax((x * 0.3) @ (x.mT * 0.3)) @ x, "attention"),
}
NEAR_MISSES = {
    "another slope": lambda x: x * (sg.erf(x / 1.414) + 1) * 0.5,
    "another gate": lambda x: x * (sg.erf((x + 1) / math.sqrt(2)) + 1) * 0.5,
    "another ceiling": lambda x: x * sg.clip(x + 3, 0, 5) / 6,
    "a mean that isn't of squares": lambda x: x / sg.sqrt((x * (x + 1)).mean(-1, keepdims=True) + 1e-5),
    "two axes": lambda x: softmax(x, 1, 2),
    "no maximum": lambda x: sg.exp(x) / sg.exp(x).sum(1, keepdims=True),
    "softmax over queries": lambda x: attention(x, -2),
    "a reshape across the bias's heads": lambda x: attention_in_windows(x, (3, 1, 2)),
    "weights in use": attention_with_weights,
}


def before_and_after(function):
    """The last node of the function's graph, and of the pass's result."""
    with using("webgpu"):
        device = sg.zeros(1).device
        with recording(Trace(device)) as trace:
            x = trace.new_input(sg.Spec(X.shape))
            graph = Graph([x], [trace.node_of(function(Tensor(x)))])
        return graph.outputs[0], recognise(graph, device._target(current_options())).outputs[0]


@pytest.mark.parametrize("name", FOUND)
def test_found(name):
    function, wanted = FOUND[name]
    before, after = before_and_after(function)
    assert after is not before
    if wanted != "hard-swish":
        assert wanted in {str(node.primitive) for node in Graph([], [after]).nodes()[-2:]}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_left_alone(name):
    before, after = before_and_after(NEAR_MISSES[name])
    assert after is before


def test_a_norm_over_another_axis_only_has_its_mean_corrected(backend):
    normalise = sg.jit(lambda x: layer_norm(x, 2, 1e-12))
    assert not normalise(np.full(X.shape, 10.1, np.float32)).numpy().any()
    assert_close(normalise(X), (X - X.mean(2, keepdims=True)) / X.std(2, keepdims=True))


@pytest.mark.costly
@pytest.mark.parametrize("name", FOUND)
def test_results_change_by_rounding_alone(backend, name):
    function = FOUND[name][0]
    with sg.options(device="cpu"):
        expected = function(sg.asarray(X, dtype=np.float64)).numpy()
    assert_close(sg.jit(function)(X), expected)


def test_attention_with_pytorch_s_guard_keeps_its_zeros_and_its_nans(backend):
    assert "attention" in {str(node.primitive) for node in Graph([], before_and_after(guarded_attention)[1:]).nodes()}
    x, values, mask = X.copy(), X - 1, np.zeros((X.shape[-2],) * 2, np.float32)
    mask[1], x[0, 0, 2], values[1, ..., 0, 3] = -np.inf, np.nan, np.nan
    with sg.options(device="cpu"):
        expected = guarded_attention(*map(sg.asarray, (x, values, mask))).numpy()
    assert np.isnan(expected).any() and (expected == 0).any()
    np.testing.assert_allclose(sg.jit(guarded_attention)(x, values, mask).numpy(), expected, atol=1e-5)


def test_jit_runs_the_pass(gpu_backend):
    written_out, named = sg.jit(layer_norm), sg.jit(lambda x: sg.nn.layer_norm(x, (8,), eps=1e-3))
    assert kernels_run(written_out, X)[1] == kernels_run(named, X)[1]
