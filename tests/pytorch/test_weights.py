"""Weights are uploaded once, and no change leaves a stale copy in use."""

import copy
import gc

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import shadergrad as sg
from shadergrad.pytorch import weights
from tests.support import assert_close, counting

X = torch.linspace(-1, 1, 8).reshape(2, 4)


def network():
    return nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3).eval())


def agrees(model):
    """Checks the compiled module against a copy, since eager work could touch what is watched. Gives the uploads."""
    with counting() as change:
        result = torch.compile(model, backend="shadergrad")(X)
    assert_close(result, copy.deepcopy(model)(X))
    return change.uploads


def step(model, **settings):
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.AdamW(model.parameters(), 0.1, **settings).step()


def swap_data(model):
    model[0].weight.data, model.spare.data = model.spare.data, model[0].weight.data


CHANGES = [
    lambda model: model[0].weight.data.mul_(2),
    lambda model: step(model, fused=True),
    lambda model: step(model, foreach=True),
    lambda model: model.load_state_dict(network().state_dict(), strict=False),
    lambda model: model[1].running_mean.add_(1),
    lambda model: model[0].bias.detach().numpy().fill(3),
    lambda model: model.state_dict()["0.weight"][1].zero_(),
    lambda model: setattr(model[0], "bias", nn.Parameter(torch.randn(3))),
    swap_data,
    swap_data,
]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("as_constants", [False, True])
def test_every_change_is_seen(webgpu, monkeypatch, mode, as_constants):
    if as_constants:
        monkeypatch.setattr("shadergrad.pytorch.program._MOST_CHANGES", 100)
    model = network()
    model.spare = nn.Parameter(torch.randn(3, 4))
    with mode():
        assert agrees(model) > 1
        for change in CHANGES:
            assert agrees(model) == 1  # the input
            change(model)
            agrees(model)


@torch.no_grad()
def test_weights_that_keep_changing_stop_costing_traces(webgpu):
    model = network()
    with counting() as change:
        for _ in range(8):
            model[0].weight.data += 1
            uploads = agrees(model)
    assert change.traces == 3 and uploads == 2


@torch.no_grad()
def test_modules_of_one_class_keep_their_own(webgpu):
    models = [network() for _ in range(3)]
    assert all(agrees(model) > 1 for model in models)
    assert [agrees(model) for model in models] == [1, 1, 1]


@torch.no_grad()
def test_a_write_stays_seen_when_another_graph_uploads_first(webgpu):
    layer = nn.Linear(4, 3)
    first = torch.compile(lambda x: layer(x) + 1, backend="shadergrad")
    second = torch.compile(lambda x: layer(x) * 2, backend="shadergrad")
    for _ in range(2):
        results = first(X), second(X)
        assert_close(results[0], layer(X) + 1)
        assert_close(results[1], layer(X) * 2)
        layer.weight.data += 1


@torch.no_grad()
def test_weights_that_share_a_storage(webgpu):
    model, flat = network(), torch.randn(30)
    model[0].weight.data, model[0].bias.data = flat[:12].view(3, 4), flat[12:15]
    agrees(model)
    assert agrees(model) == 1
    model[0].bias.data = flat[20:23]
    agrees(model)
    flat.neg_()
    agrees(model)


@torch.no_grad()
def test_an_older_numpy_view_needs_a_refresh(webgpu):
    model = network()
    view = model[0].weight.detach().numpy()
    for arguments in ((), (model,), (model[0].weight,)):
        agrees(model)
        view += 1
        sg.pytorch.refresh(*arguments)
    agrees(model)
    with pytest.raises(TypeError, match="modules or tensors, got ndarray"):
        sg.pytorch.refresh(view)


@torch.no_grad()
def test_small_weights_in_numpy_or_shared_memory_stay_there(webgpu):
    model, array = network(), np.ones((3, 4), np.float32)
    model[0].weight.data = torch.from_numpy(array)
    model[0].bias.share_memory_()
    agrees(model)
    assert agrees(model) == 1
    array[1, 2] = 5
    model[0].bias.data += 1
    agrees(model)
    assert model[0].weight[1, 2] == 5 and model[0].bias.is_shared()


@torch.no_grad()
def test_large_weights_move_out_of_a_mapped_file(webgpu, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "MOST_COMPARED_BYTES", 0)
    model, path = network(), tmp_path / "model.safetensors"
    safetensors.torch.save_file(network().state_dict(), path)
    model.load_state_dict(safetensors.torch.load_file(path), assign=True)
    agrees(model)
    assert agrees(model) == 1 and weights.native.is_unwritten(model[0].weight)
    model[0].weight.data[0, 0] = 9
    agrees(model)


@torch.no_grad()
def test_device_memory_goes_with_the_module(webgpu):
    function = torch.compile(lambda layer, x: layer(x), backend="shadergrad")
    gc.collect()
    before, layer = sg.stats().bytes_in_use, nn.Linear(4, 1 << 16)
    function(layer, X)
    assert sg.stats().bytes_in_use > before + (1 << 20)
    del layer
    gc.collect()
    assert sg.stats().bytes_in_use < before + (1 << 16)


@torch.no_grad()
def test_what_old_weights_would_raise_is_not_raised(webgpu):
    columns = nn.Parameter(torch.tensor([0, 9]), requires_grad=False)
    pick = torch.compile(lambda x: x.index_select(1, columns) * 2, backend="shadergrad")
    for _ in range(2):
        with pytest.raises(IndexError, match="9"):
            pick(X)
    columns[1] = 3
    assert_close(pick(X), X[:, [0, 3]] * 2)
