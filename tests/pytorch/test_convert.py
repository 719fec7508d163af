"""`sg.pytorch.convert` and `copy_back`."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import shadergrad as sg
from tests.support import assert_close, counting, kernels_run, using


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(7, 4), nn.Linear(4, 7, bias=False)
        self.layers = nn.Sequential(nn.Linear(4, 4, bias=False), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 4))
        self.head.weight = self.table.weight
        self.layers[3].bias.requires_grad_(False)
        self.register_buffer("shift", torch.arange(4.0), persistent=False)

    def forward(self, ids, *, labels):
        return F.cross_entropy(self.head(self.layers(self.table(ids) + self.shift)), labels)


IDS, LABELS = torch.tensor([1, 5, 2, 6, 0]), torch.tensor([3, 3, 0, 1, 6])


def tied():
    module = Tied()
    return module, sg.pytorch.convert(module, (IDS,), {"labels": LABELS})


@pytest.mark.slow
def test_training_under_jit_follows_pytorch(backend):
    module, model = tied()
    reference = copy.deepcopy(module)
    ours = sg.optim.SGD(model, 0.1, momentum=0.9, weight_decay=0.1)
    theirs = torch.optim.SGD(reference.parameters(), 0.1, momentum=0.9, weight_decay=0.1)

    @sg.jit
    def step(ids, labels):
        loss, gradients = sg.value_and_grad(lambda model: model(ids, labels=labels))(model)
        ours.update(model, gradients)
        return loss

    with counting() as change:
        for _ in range(3):
            theirs.zero_grad()
            (loss := reference(IDS, labels=LABELS)).backward()
            theirs.step()
            assert_close(step(sg.asarray(IDS.tolist()), sg.asarray(LABELS)), loss)
    assert change.traces == 1
    sg.pytorch.copy_back(model, module)
    assert module.head.weight is module.table.weight
    torch.testing.assert_close(module.state_dict(), reference.state_dict())


def test_names_ties_and_stored_tensors(webgpu, tmp_path):
    module, model = tied()
    trained = {name for name, x in module.named_parameters(remove_duplicate=False) if x.requires_grad}
    assert isinstance(model, sg.nn.Module) and model.parameters().keys() == trained
    assert model.head.weight is model.table.weight and model.layers[-1] is model.layers[3]
    assert_close(copy.deepcopy(model)(IDS, labels=LABELS), copy.deepcopy(module)(IDS, labels=LABELS))
    assert model.layers[1].num_batches_tracked == module.layers[1].num_batches_tracked == 0
    sg.save(tmp_path / "model.safetensors", model)
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "model.safetensors"), dict(module.state_dict()))
    with pytest.raises(TypeError, match=r"sg\.save"):
        pickle.dumps(model)

    other = Tied()
    other.layers[3] = nn.Linear(4, 5)
    before = copy.deepcopy(other.state_dict())
    with pytest.raises(ValueError, match=r"layers.3.weight has shape \(4, 4\), and in PyTorch \(5, 4\)"):
        sg.pytorch.copy_back(model, other)
    with pytest.raises(ValueError, match=r"only one of the modules has bias, head\.weight"):
        sg.pytorch.copy_back(model, nn.Linear(1, 1))
    torch.testing.assert_close(other.state_dict(), before)


def test_dropout_takes_a_key_in_training_mode_only(webgpu):
    module, x = nn.Sequential(nn.Dropout(0.5), nn.Dropout(0.5)), sg.ones(1000)
    model = sg.pytorch.convert(module, (x,))
    first, again, other = (model(x, key=sg.random.key(seed)).numpy() for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any() and 0.2 < (first == 4).mean() < 0.3
    assert_close(sg.grad(lambda x: model(x, key=sg.random.key(0)).sum())(x), first)
    with pytest.raises(ValueError, match="pass key="):
        model(x)
    assert_close(sg.pytorch.convert(module.eval(), (x,))(x), x)


def test_detach_and_no_grad_stop_gradients(webgpu):
    def stopped(x):
        with torch.no_grad():
            scale = x * 3
        return (x * scale + x.detach() * x * x).sum(), scale

    x = torch.randn(3, requires_grad=True)
    stopped(x)[0].backward()
    model = sg.pytorch.convert(Function(stopped), (x,))
    assert_close(sg.grad(lambda x: sum(y.sum() for y in model(x)))(sg.asarray(x)), x.grad)


def test_dynamic_shapes_and_the_checks_of_arguments(webgpu):
    def function(x, y, count):
        return (x + y).reshape(-1)[count:] / x.shape[0]

    rows = {0: torch.export.Dim("rows", min=3, max=20)}
    model = sg.pytorch.convert(Function(function), (*torch.ones(2, 4, 3), 2), dynamic_shapes=(rows, rows, None))
    jitted = sg.jit(model, dynamic=True)
    with counting() as change:
        for length in (5, 11):
            x = torch.randn(length, 3)
            assert_close(jitted(sg.asarray(x), sg.asarray(x * 2), 2), function(x, x * 2, 2))
    assert change.traces == 1
    for shapes in [((5, 4), (5, 4)), ((5, 3), (6, 3)), ((21, 3), (21, 3)), ((5,), (5,))]:
        with pytest.raises(ValueError, match=r"converted for [xy] of shape"):
            model(*map(sg.ones, shapes), 2)
    x = sg.ones((4, 3))
    with pytest.raises(ValueError, match="converted for count=2, not 3"):
        model(x, x, 3)
    with pytest.raises(TypeError, match="of type float32, not int32"):
        model(x, x.astype(int), 2)
    with pytest.raises(TypeError, match="converted for 3 positional"):
        model(x, x, count=2)
    with pytest.raises(TypeError, match=r"such as \(x,\)"):
        sg.pytorch.convert(nn.ReLU(), torch.ones(3))


@dataclasses.dataclass
class Pair:
    double: torch.Tensor
    rest: dict


torch.export.register_dataclass(Pair, serialized_type_name="tests.Pair")


def test_nested_results_and_a_changed_argument(webgpu):
    model = sg.pytorch.convert(Function(lambda x: Pair(x.add_(1) * 2, {"a": [x.sum(), None]})), (torch.ones(2),))
    x = sg.ones(2)
    result = sg.jit(model)(x)
    assert result.double.tolist() == result[0].tolist() == [4, 4] and x.tolist() == [2, 2]
    assert result["rest"]["a"][0] == 4 and result.rest["a"][1] is None


def test_vmap_gives_a_gradient_for_each_example(webgpu):
    module, x = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh()), torch.randn(5, 3)
    model = sg.pytorch.convert(module, (x[0],))
    gradients = sg.vmap(sg.grad(lambda model, x: model(x).sum()), in_axes=(None, 0))(model, sg.asarray(x))
    expected = [torch.autograd.grad(module(row).sum(), module[0].weight)[0] for row in x]
    assert_close(gradients[0].weight, torch.stack(expected), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    module, x = kind(3, 4, 2, batch_first=True, bidirectional=True), torch.randn(2, 5, 3)
    (expected := module(x))[0].square().sum().backward()
    with using("cpu"):
        model = sg.pytorch.convert(module, (x,))
        for ours, theirs in zip(sg.tree_leaves(model(x)), sg.tree_leaves(expected), strict=True):
            assert_close(ours, theirs)
        gradients = sg.grad(lambda model: sg.square(model(x)[0]).sum())(model)
    assert_close(gradients.weight_hh_l0_reverse, module.weight_hh_l0_reverse.grad, 1e-4)


def test_missing_operators_are_listed_together():
    module = Function(lambda x: torch.special.airy_ai(x) + torch.special.bessel_y1(x))
    with using("cpu"), pytest.raises(NotImplementedError, match=r"aten.special_airy_ai.*aten.special_bessel_y1"):
        sg.pytorch.convert(module, (torch.ones(2),))


@pytest.mark.slow
def test_layers_reach_the_tuned_kernels(webgpu):
    module, x = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval(), torch.randn(2, 40, 32)
    model = sg.jit(sg.pytorch.convert(module, (x,)))
    with torch.no_grad():
        for function, given in ((model, np.asarray(x)), (torch.compile(module, backend="shadergrad"), x)):
            result, kernels = kernels_run(function, given)
            assert_close(result, module(x), 1e-4)
            assert {"attention", "standardize", "linear_tiled"} <= set(kernels)
