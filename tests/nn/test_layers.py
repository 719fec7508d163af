"""Layers as containers, and against PyTorch's with the same parameters."""

import copy
import pickle

import numpy as np
import pytest
import torch

import shadergrad as sg
from shadergrad import nn
from tests.nn.reference import normal
from tests.support import assert_close, assert_same

LAYERS = [
    ("Linear", (5, 3), {}, (2, 5)),
    ("Linear", (5, 3), {"bias": False}, (2, 5)),
    ("Conv1d", (4, 6, 3), {"padding": "same", "groups": 2}, (2, 4, 7)),
    ("Conv2d", (3, 4, (3, 2)), {"stride": 2, "padding": [1, 0]}, (2, 3, 6, 7)),
    ("Conv3d", (2, 3, 2), {"dilation": (2, 1, 1)}, (1, 2, 4, 3, 3)),
    ("ConvTranspose2d", (4, 6, 3), {"stride": 2, "output_padding": 1, "groups": 2}, (2, 4, 3, 3)),
    ("BatchNorm", (4,), {"eps": 0.1}, (3, 4, 5)),
    ("LayerNorm", (5,), {}, (3, 4, 5)),
    ("RMSNorm", ((4, 5),), {"eps": 0.1}, (3, 4, 5)),
    ("GroupNorm", (2, 4), {}, (3, 4, 5)),
    ("Embedding", (5, 3), {"padding_idx": 1}, None),
]


@pytest.mark.parametrize(("name", "arguments", "settings", "shape"), LAYERS)
def test_a_layer_matches_pytorchs(backend, name, arguments, settings, shape):
    keyed = {} if "Norm" in name else {"key": sg.random.key(0)}
    ours = getattr(nn, name)(*arguments, **settings, **keyed)
    theirs = getattr(torch.nn, name.replace("BatchNorm", "BatchNorm1d"))(*arguments, **settings).eval()
    assert list(ours.parameters()) == [path for path, _ in theirs.named_parameters()]
    theirs.load_state_dict({path: torch.tensor(x.numpy()) for path, x in ours.parameters().items()}, strict=False)
    x = np.array([[0, 1, 4, 4]]) if shape is None else normal(*shape)
    expected = theirs(torch.tensor(x))
    y, pullback = sg.vjp(lambda layer: layer(x), ours)
    assert_close(y, expected)
    expected.backward(torch.tensor(normal(*y.shape, seed=1)))
    gradients = pullback(normal(*y.shape, seed=1))[0].parameters()
    for path, parameter in theirs.named_parameters():
        assert_close(gradients[path], parameter.grad)


def test_initial_values(on_cpu):
    first, again, other = (nn.Conv2d(4, 200, 5, key=sg.random.key(seed)) for seed in (0, 0, 1))
    assert_same(first.weight, again.weight)
    assert (first.weight != other.weight).any()
    for values in (first.weight, first.bias):
        assert -0.1 <= values.min() < -0.09 and 0.09 < values.max() <= 0.1
    assert nn.Embedding(3, 4, padding_idx=-1, key=sg.random.key(0)).weight.any(1).tolist() == [True, True, False]


class Counted(nn.Module):
    buffers = ("calls",)

    def __init__(self, key):
        self.blocks = [nn.Sequential(nn.Linear(3, 3, key=key), nn.BatchNorm(3), nn.relu, nn.Dropout(0.5))]
        self.order, self.sizes, self.scale = sg.asarray([2, 0, 1]), [3, 0.5], 2.0
        self.calls = sg.zeros(())

    def __call__(self, x, *, training=False, key=None):
        self.calls += 1
        return self.blocks[0](x, training=training, key=key)[:, self.order] * self.scale


def loss(model, x, key):
    return model(x, training=True, key=key).sum()


@pytest.mark.parametrize("style", ["eager", "argument", "captured"])
def test_buffers_change_in_place_and_have_no_gradient(on_cpu, style):
    model, x, key = Counted(sg.random.key(0)), normal(8, 3), sg.random.key(1)
    reference = copy.deepcopy(model)
    captured = sg.jit(lambda x, key: sg.grad(loss)(model, x, key))
    step = {"eager": sg.grad(loss), "argument": sg.jit(sg.grad(loss)), "captured": lambda _, *rest: captured(*rest)}
    for _ in range(3):
        gradients = step[style](model, x, key)
        loss(reference, x, key)
    assert float(model.calls) == 3
    assert_close(model.blocks[0][1].running_var, reference.blocks[0][1].running_var)
    assert (gradients.calls, gradients.order, gradients.blocks[0][1].running_var) == (None, None, None)
    paths = [f"blocks.0.{layer}.{name}" for layer in "01" for name in ("weight", "bias")]
    assert list(gradients.parameters()) == list(model.parameters()) == paths


def test_a_changed_setting_selects_another_trace(on_cpu):
    model, x, run = Counted(sg.random.key(0)), normal(8, 3), sg.jit(lambda model, x: model(x))
    before = run(model, x)
    model.scale = 4.0
    assert_same(run(model, x), before * 2)


def test_each_dropout_gets_its_own_key(on_cpu):
    model, x = nn.Sequential(nn.Dropout(), nn.Sequential(nn.Dropout())), sg.ones(2000)
    assert 0.2 < (model(x, training=True, key=sg.random.key(0)) > 0).mean() < 0.3
    assert_same(model(x), x)
    assert (len(model), len(model[1:])) == (2, 1)


def test_a_model_can_be_mapped_pickled_and_printed(on_cpu):
    model, x = nn.Sequential(nn.Linear(3, 2, key=sg.random.key(0)), nn.relu), normal(8, 3)
    assert sg.tree_map(lambda tensor: tensor.astype(sg.float16), model)[0].weight.dtype == sg.float16
    descended = sg.tree_map(lambda p, g: p - g, model, sg.grad(lambda model: model[0].bias.sum())(model))
    assert_close(descended(x), nn.relu(model[0](x) - 1))
    assert_same(pickle.loads(pickle.dumps(model))(x), model(x))
    assert repr(model) == "Sequential(\n    0=Linear(weight=float32[2, 3], bias=float32[2]),\n    1=relu,\n)"


@pytest.mark.parametrize(
    ("name", "arguments", "settings"),
    [
        ("Linear", (-1, 3), {}),
        ("Conv2d", (4, 6, 3), {"groups": 4}),
        ("Conv2d", (4, 6, 0), {}),
        ("Conv2d", (4, 6, 3), {"padding": "full"}),
        ("ConvTranspose2d", (4, 6, 3), {"output_padding": -1}),
        ("Embedding", (4, 6), {"padding_idx": 4}),
        ("GroupNorm", (4, 6), None),
        ("BatchNorm", (2.5,), None),
        ("Dropout", (2,), None),
        ("Sequential", ([nn.relu],), None),
    ],
)
def test_bad_arguments(on_cpu, name, arguments, settings):
    with pytest.raises((ValueError, TypeError), match=f"^{name}: "):
        getattr(nn, name)(*arguments, **({} if settings is None else {**settings, "key": sg.random.key(0)}))
