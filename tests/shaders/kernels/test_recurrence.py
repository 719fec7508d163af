"""LSTM and GRU in one launch, against PyTorch."""

import numpy as np
import pytest
import torch

import shadergrad as sg
from shadergrad.shaders.kernels.tuned import recurrence
from tests.nn.reference import normal
from tests.nn.test_sequence_layers import as_torch, check_layer, first_state, twins
from tests.onnx.building import floats, parsed, runtime
from tests.support import BACKENDS, assert_close, counting, kernels_run, limits, only_on

pytestmark = pytest.mark.gpu


def check_forward(ours, theirs, x):
    (y, _), names = kernels_run(ours, x)
    with torch.no_grad():
        assert_close(y, theirs(as_torch(x))[0])
    return names


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@only_on("cpu", "webgpu", slow=BACKENDS)
def test_all_steps_are_one_launch(backend, name):
    names = check_forward(*twins(name, 4, 7, bidirectional=True), normal(9, 2, 4))
    assert names.count(name.lower()) == (limits().stage == "compute") or backend == "cpu"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_gradients(gpu_backend, name):
    check_layer(*twins(name, 4, 7, bidirectional=True), [normal(9, 2, 4), first_state(name, 2, 2, 7)])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size", "batch"), [("GRU", 70, 7), ("LSTM", 300, 3)])
@only_on("vulkan")
def test_sequences_that_share_a_workgroup(backend, monkeypatch, name, size, batch):
    monkeypatch.setattr(recurrence, "_ENOUGH_GROUPS", 1)
    check_layer(*twins(name, 4, size), [normal(3, batch, 4)])


@pytest.mark.slow
def test_a_long_sequence_stays_within_the_limit_on_loops(compute_backend):
    assert check_forward(*twins("GRU", 4, 16), normal(20_000, 1, 4)).count("gru") > 1


@pytest.mark.slow
@pytest.mark.parametrize("attribute", ["", ", clip=3.0"], ids=["usual", "scanned"])
def test_one_trace_serves_every_length_of_an_onnx_lstm(backend, attribute):
    source = parsed(f"""g (float[T, 1, 4] x, float[2, 12, 4] w, float[2, 12, 3] r) => (y) {{
        y = LSTM <hidden_size=3, direction="bidirectional"{attribute}> (x, w, r)
    }}""")
    model, weights = sg.onnx.load(source), {"w": floats(2, 12, 4), "r": floats(2, 12, 3)}
    feeds = [{"x": floats(length, 1, 4), **weights} for length in (37, 150, 51)]
    with counting() as change:
        results = [model.run(feed)["y"] for feed in feeds]
    assert change.traces == 1
    for result, feed in zip(results, feeds, strict=True):
        assert_close(result, runtime(source)(feed)[0])


@pytest.mark.slow
@only_on("cpu", "vulkan")
def test_one_trace_serves_every_length_of_a_gradient(backend):
    layer, _ = twins("LSTM", 4, 7, bidirectional=True)
    gradient = sg.grad(lambda x, lengths: (layer(x, lengths=lengths)[0] ** 2).sum())
    compiled = sg.jit(gradient, dynamic=True)
    calls = [(normal(steps, 2, 4), np.int32([steps, 5])) for steps in (9, 30, 11)]
    with counting() as change:
        results = [compiled(*call) for call in calls]
    assert change.traces == 1
    with sg.options(device="cpu"):
        layer = sg.tree_map(lambda x: x.to_device("cpu"), layer)
        for result, call in zip(results, calls, strict=True):
            assert_close(result, gradient(*call))


@pytest.mark.slow
@only_on("cpu", "webgpu")
def test_second_derivatives_and_vmap(backend):
    (ours, theirs), x = twins("LSTM", 2, 3), normal(4, 2)
    hessian = sg.hessian(lambda x: (ours(x)[0] ** 2).sum())(sg.asarray(x))
    assert_close(hessian, torch.autograd.functional.hessian(lambda x: (theirs(x)[0] ** 2).sum(), as_torch(x)))
    assert_close(sg.vmap(lambda x: ours(x)[0])(np.stack([x, -x]))[1], ours(-x)[0])
