"""`torch.compile(backend="shadergrad")` beside eager PyTorch."""

import copy
import functools
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import shadergrad as sg
from shadergrad.pytorch import program
from tests.support import assert_close, counting, run_python, using

compiled = functools.partial(torch.compile, backend="shadergrad")


def assert_same_gradients(model, reference, tolerance=1e-4):
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, tolerance)


def test_inputs_that_share_memory(backend):
    def add_after_change(a, b):
        a.add_(10)
        return a + b

    base = torch.arange(4.0)
    assert compiled(add_after_change)(base[:3], base[1:]).tolist() == [21, 23, 15]
    assert base.tolist() == [10, 11, 12, 3]


def test_batch_norm_updates_its_buffers(backend):
    layer = nn.BatchNorm1d(1)
    for _ in range(2):
        compiled(layer)(torch.tensor([[1.0], [3.0]]))
    assert (layer.running_mean.item(), layer.running_var.item()) == pytest.approx((0.38, 1.19))
    assert layer.num_batches_tracked == 2


def test_dropout_draws_anew_and_its_gradient_has_the_same_mask(backend):
    dropout, masks = compiled(lambda x: F.dropout(x, 0.25)), []
    for seed in (1, None, 1):
        if seed:
            torch.manual_seed(seed)
        x = torch.ones(2000, requires_grad=True)
        y = dropout(x)
        y.sum().backward()
        assert torch.equal(x.grad, y) and y.max().item() == pytest.approx(4 / 3) and 0.2 < (y == 0).float().mean() < 0.3
        masks.append(y == 0)
    assert not torch.equal(masks[0], masks[1]) and torch.equal(masks[0], masks[2])


@pytest.mark.slow
def test_a_checkpointed_block_draws_the_same_mask_again(webgpu):
    x = torch.ones(500, requires_grad=True)
    y = compiled(lambda x: checkpoint(lambda x: F.dropout(x, 0.5) * x, x, use_reentrant=False))(x)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y) and 0 < y.count_nonzero() < 500


@pytest.mark.slow
def test_training_follows_pytorch(backend):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2),
        nn.Flatten(), nn.LayerNorm(36), nn.Linear(36, 5),
    )  # fmt: skip
    reference, x, labels = copy.deepcopy(model), torch.randn(3, 2, 6, 6), torch.tensor([0, 4, 2])
    for module, function in ((model, compiled(model)), (reference, reference)):
        optimizer = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(function(x), labels).backward()
            optimizer.step()
    assert_same_gradients(model, reference)
    for name, x in model.state_dict().items():
        assert_close(x, reference.state_dict()[name], 1e-4)


def test_saved_activations_stay_on_the_device():
    model, x = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)), torch.randn(3, 4)
    reference, function = copy.deepcopy(model), compiled(model)
    with using("webgpu"), counting() as change:
        y = function(x)
    assert change.downloads == 1
    with sg.options(device="cpu"):  # the backward pass follows them there
        y.sum().backward()
    reference(x).sum().backward()
    assert_same_gradients(model, reference)

    model.zero_grad()
    with using("webgpu"), torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        function(x).sum().backward()
    assert_same_gradients(model, reference)


def test_results_have_eager_strides_and_share_memory_as_there(webgpu):
    def views(x, image):
        y = x * 2
        return y, y[1:, ::2], y.t(), x.t() + 1, x[1], (x + 3)[:, :1].expand(3, 5), image.relu(), (x - 1).unbind(1)[2]

    x, image = torch.randn(3, 4), torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last)
    results = compiled(views)(x, image)
    for ours, theirs in zip(results, views(x, image), strict=True):
        assert torch.equal(ours, theirs) and ours.stride() == theirs.stride()
    results[0].zero_()
    results[4].fill_(7)
    assert not results[1].any() and not results[2].any() and (x[1] == 7).all()


def test_a_small_part_of_a_large_result_comes_alone(webgpu):
    x = torch.randn(600, 500)
    with sg.profile() as profile:
        assert torch.equal(compiled(lambda x: (x + 1)[:, -1])(x), x[:, -1] + 1)
    assert [event.nbytes for event in profile.events if event.kind == "download"] == [600 * 4]


def test_as_strided_reads_memory_outside_its_argument(webgpu):
    def windows(part):
        return part.as_strided((2, 3), (2, 1)) + (part.t() * 2)[1:].as_strided((2, 3), (1, 1), 0)

    for start in (0, 1):
        part = torch.arange(16.0).reshape(4, 4)[start : start + 2, 1:3]
        assert torch.equal(compiled(windows)(part), windows(part))


def test_graph_breaks(webgpu):
    def branching(x):
        y = x.exp()
        row = y[0]
        if y.sum() > 3:
            row.mul_(2)
        return y.sum() + y[y > 1].sum()

    for x in (torch.ones(2, 3), -torch.ones(2, 3)):
        with torch.no_grad():
            assert_close(compiled(branching)(x), branching(x))


def test_shapes_that_depend_on_data_in_one_graph(webgpu):
    def selected(x):
        return x[x > 0] * (x > 1).sum().item() + 1

    function = compiled(selected, fullgraph=True)
    for x in (torch.tensor([2.0, -1, 3]), torch.tensor([0.5, 1, 4])):
        assert torch.equal(function(x), selected(x))


def test_one_trace_serves_dynamic_shapes(webgpu):
    def scaled(x, count, factor):
        return (x[1:].flatten() + torch.arange((x.shape[0] - 1) * x.shape[1]) + count) / x.shape[0] * factor

    function = compiled(scaled, dynamic=True)
    with counting() as change:
        for rows in (5, 9, 14):
            x = torch.randn(rows, 3)
            assert_close(function(x, rows + 20, 0.5), scaled(x, rows + 20, 0.5))
    assert change.traces == 1
    assert_close(function(x, 7, 0.125), scaled(x, 7, 0.125))


@pytest.mark.slow
def test_gradients_with_dynamic_shapes(webgpu):
    model = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    reference, function = copy.deepcopy(model), compiled(model, dynamic=True)
    for length in (5, 7):
        x, g = torch.randn(2, 3, length, 8)
        function(x).backward(g)
        reference(x).backward(g)
        assert_same_gradients(model, reference)


def test_autocast(webgpu):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 3)), torch.randn(4, 8)
    reference = copy.deepcopy(model)
    with torch.autocast("cpu", torch.bfloat16):
        ours, theirs = compiled(model)(x), reference(x)
    assert ours.dtype == theirs.dtype == torch.bfloat16
    assert_close(ours.float(), theirs.float(), 2e-2)
    ours.sum().backward()
    theirs.sum().backward()
    assert_same_gradients(model, reference, 2e-2)


def test_types_are_promoted_as_in_pytorch():
    def mixed(small, half, double, truth):
        return small + -1, small / 2, half * double, small > double, truth + truth, truth.sum(), small * 2.5, double * 3

    arguments = torch.tensor([0, 200]).byte(), torch.ones(2).half(), torch.tensor(0.1).double(), torch.tensor([True])
    with using("cpu"):
        torch.testing.assert_close(compiled(mixed)(*arguments), mixed(*arguments))


@torch.library.custom_op("shadergrad_tests::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)


def test_a_missing_operator_is_a_counted_fallback(webgpu, monkeypatch):
    monkeypatch.setattr(program, "_warned", set())
    function, x = compiled(lambda x: halve((x + 1).t()) * x.t()), torch.randn(2, 3)
    with pytest.raises(sg.BackendError, match=r"lacks shadergrad_tests\.halve"):
        function(x)
    with sg.options(strict=False), counting() as change, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert_close(function(x), ((x + 1) / 2 * x).t())
    assert change.fallbacks == 2
    assert sum("shadergrad_tests.halve" in str(warning.message) for warning in caught) == 1


def test_an_index_out_of_range_raises(webgpu):
    with pytest.raises(IndexError, match="index 5 is out of range"), torch.no_grad():
        compiled(nn.Embedding(5, 2))(torch.tensor([1, 5]))


@pytest.mark.slow
def test_the_entry_point_finds_it_and_import_leaves_pytorch_alone():
    result = run_python("""
        import importlib.metadata, sys, tomllib
        import shadergrad as sg
        assert "torch" not in sys.modules
        import torch
        from torch._dynamo.backends import registry
        group = "torch_dynamo_backends"
        reference = tomllib.load(open("pyproject.toml", "rb"))["project"]["entry-points"][group]["shadergrad"]
        registry._BACKENDS["shadergrad"] = importlib.metadata.EntryPoint("shadergrad", reference, group)
        sg.configure(device="cpu")
        print(torch.compile(lambda x: x + 1, backend="shadergrad")(torch.ones(1)).item(), sg.stats().traces)
    """)
    assert result.stdout.split() == ["2.0", "1"], result.stderr
