"""Optimisers and schedules against PyTorch's, and what a whole step under `jit` costs."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

import shadergrad as sg
from shadergrad import nn, optim
from tests.nn.reference import normal
from tests.support import assert_close, assert_same, counting, kernels_run

RULES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.0, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ("AdamW", {"weight_decay": 0.1}),
]


@pytest.mark.parametrize(
    "style", ["captured", *(pytest.param(s, marks=pytest.mark.slow) for s in ("eager", "argument"))]
)
@pytest.mark.parametrize(("name", "settings"), RULES)
def test_updates_match_pytorchs(backend, style, name, settings):
    ours, theirs = {"w": sg.asarray(normal(3, 4))}, torch.tensor(normal(3, 4), dtype=torch.float64)
    optimizer, reference = (
        getattr(optim, name)(ours, 0.1, **settings),
        getattr(torch.optim, name)([theirs], 0.1, **settings),
    )
    captured, passed = sg.jit(lambda g: optimizer.update(ours, g)), sg.jit(type(optimizer).update)
    update = {
        "eager": lambda g: optimizer.update(ours, g),
        "captured": captured,
        "argument": lambda g: passed(optimizer, ours, g),
    }[style]
    for step in range(6):
        if step == 3:
            optimizer.learning_rate = reference.param_groups[0]["lr"] = 0.3
        update({"w": normal(3, 4, seed=step)})
        theirs.grad = torch.tensor(normal(3, 4, seed=step), dtype=torch.float64)
        reference.step()
        assert_close(ours["w"], theirs, 2e-6)
    assert int(optimizer.steps) == 6


SCHEDULES = [
    (optim.linear_schedule(0.5, 0.1, 4), lambda o: lr_scheduler.LinearLR(o, 1, 0.2, 4)),
    (optim.cosine_decay(0.5, 7, 0.1), lambda o: lr_scheduler.CosineAnnealingLR(o, 7, 0.1)),
    (optim.exponential_decay(0.5, 0.9), lambda o: lr_scheduler.ExponentialLR(o, 0.9)),
    (optim.step_decay(0.5, 0.1, 3), lambda o: lr_scheduler.StepLR(o, 3, 0.1)),
    (optim.warmup(0.5, 4), lambda o: lr_scheduler.LinearLR(o, 0.25, 1, 3)),
]


@pytest.mark.parametrize(("schedule", "theirs"), SCHEDULES)
def test_schedules_match_pytorchs(backend, schedule, theirs):
    x, reference = sg.zeros(()), torch.optim.SGD([torch.zeros(1)], 0.5)
    optimizer, scheduler, total = optim.SGD(x, schedule), theirs(reference), 0
    update = sg.jit(lambda: optimizer.update(x, -1.0))
    for _ in range(8):
        update()
        total += scheduler.get_last_lr()[0]
        assert_close(x, total)
        reference.step()
        scheduler.step()


def test_a_schedule_follows_its_warmup_and_keeps_its_last_rate(on_cpu):
    schedule = optim.warmup(optim.cosine_decay(1.0, 2, 0.2), 2)
    assert_close(sg.stack([schedule(step) for step in range(6)]), np.array([0.5, 1, 1, 0.6, 0.2, 0.2]))


@pytest.mark.parametrize("transform", [lambda f: f, sg.jit], ids=["eager", "jit"])
def test_a_tensor_at_two_paths_is_one_parameter(on_cpu, transform):
    shared, single = sg.asarray(normal(3)), sg.asarray(normal(3))
    optimizer = optim.Adam([shared, shared], 0.1)
    transform(optimizer.update)([shared, shared], [normal(3, seed=1), normal(3, seed=2)])
    optim.Adam(single, 0.1).update(single, normal(3, seed=1) + normal(3, seed=2))
    assert_close(shared, single)


def test_only_parameters_with_a_gradient_decay(on_cpu):
    model = {"norm": nn.BatchNorm(2), "frozen": nn.LayerNorm(2)}
    gradients = {"norm": sg.grad(lambda norm: norm.bias.sum() * 0)(model["norm"]), "frozen": None}
    optim.AdamW(model, 0.5, weight_decay=1.0).update(model, gradients)
    assert [x.tolist() for x in (model["norm"].weight, model["norm"].running_var, model["frozen"].weight)] == [
        [0.5, 0.5],
        [1, 1],
        [1, 1],
    ]


def test_half_precision_parameters_have_single_precision_state(backend):
    x = sg.ones(4, dtype=sg.float16)
    optim.Adam(x, 0.25).update(x, sg.full(4, 1e-4, dtype=sg.float16))  # its square is 0 in half precision
    assert_same(x, np.full(4, 0.75, np.float16))


@pytest.mark.parametrize("limit", [0.5, 100.0])
def test_clip_grad_norm(backend, limit):
    theirs = [torch.zeros(shape) for shape in ((3, 4), (5,))]
    for x in theirs:
        x.grad = torch.tensor(normal(*x.shape))
    clipped, norm = optim.clip_grad_norm({"a": normal(3, 4), "b": [normal(5), None]}, limit)
    assert_close(norm, torch.nn.utils.clip_grad_norm_(theirs, limit))
    assert_close(clipped["a"], theirs[0].grad)
    assert_close(clipped["b"][0], theirs[1].grad)


def test_a_bad_update_changes_nothing(on_cpu):
    model = {"a": sg.ones(2), "b": sg.ones(3)}
    optimizer = optim.Adam(model)
    for parameters, gradients in [
        (model, {"a": sg.ones(2), "b": sg.ones(1)}),
        (model, {"a": sg.ones(2)}),
        ({**model, "b": sg.ones(4)}, {"a": sg.ones(2), "b": sg.ones(4)}),
    ]:
        with pytest.raises(ValueError, match=r"^Adam.update: .*'b'"):
            optimizer.update(parameters, gradients)
    assert (model["a"].tolist(), optimizer.first_moment["a"].tolist(), int(optimizer.steps)) == ([1, 1], [0, 0], 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: optim.SGD({}, 0.1), "SGD: there are no"),
        (lambda x: optim.SGD(x.numpy(), 0.1), "SGD: parameters are updated in place"),
        (lambda x: optim.SGD(x, -0.1), "SGD: learning_rate"),
        (lambda x: optim.SGD(x, 0.1, nesterov=True), "SGD: nesterov"),
        (lambda x: optim.Adam(x, np.nan), "Adam: learning_rate"),
        (lambda x: optim.AdamW(x, betas=(0.9, 1)), "AdamW: betas"),
        (lambda x: setattr(optim.SGD(x, optim.warmup(0.1, 2)), "learning_rate", 1), "SGD: .* follows a schedule"),
        (lambda x: optim.cosine_decay(0.1, 0), "cosine_decay: steps"),
        (lambda x: optim.clip_grad_norm(x, -1), "clip_grad_norm: max_norm"),
    ],
)
def test_bad_arguments(on_cpu, call, message):
    with pytest.raises((ValueError, TypeError), match=f"^{message}"):
        call(sg.ones(2))


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize("steps", [30, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_step_is_one_replay_in_flat_memory(gpu_backend, steps):
    key, traces = sg.random.key(0), []
    model = nn.Sequential(nn.Linear(4, 8, key=key), nn.BatchNorm(8), nn.relu, nn.Dropout(0.1), nn.Linear(8, 2, key=key))
    optimizer, x = optim.AdamW(model), normal(16, 4)

    @sg.jit
    def step(x, labels):
        traces.append(1)
        settings = {"training": True, "key": sg.random.fold_in(key, optimizer.steps)}
        loss, gradients = sg.value_and_grad(lambda model: nn.cross_entropy(model(x, **settings), labels))(model)
        optimizer.update(model, gradients)
        return loss

    def run(count):
        for number in range(count):
            optimizer.learning_rate = 0.05 / (1 + number / 100)
            loss = step(x, (x[:, 0] > 0).astype(np.int32))
        return loss

    first = run(1)
    run(40)  # until as many steps have shared a batch as ever will: each needs its own blocks for uploads
    with counting() as change:
        run(steps)
    assert (len(traces), change.programs_compiled, change.downloads, change.fallbacks) == (1, 0, 0, 0)
    assert change.bytes_in_use + change.bytes_pooled <= 0
    assert change.launches % steps == 0
    assert float(run(1)) < float(first) / 2


class Residual(nn.Module):
    def __init__(self, key):
        convolutions = [nn.Conv2d(8, 8, 3, padding=1, bias=False, key=key) for key in sg.random.split(key, 3)]
        self.stem = nn.Sequential(convolutions[0], nn.BatchNorm(8), nn.relu)
        self.body = nn.Sequential(convolutions[1], nn.BatchNorm(8), nn.relu, convolutions[2], nn.BatchNorm(8))

    def __call__(self, x):
        x = nn.max_pool2d(self.stem(x, training=True), 3, stride=2, padding=1)
        return nn.relu(x + self.body(x, training=True)).mean((2, 3))


@pytest.mark.gpu
@pytest.mark.slow
def test_a_residual_block_stays_in_one_layout(gpu_backend):
    model, x = Residual(sg.random.key(0)), normal(2, 8, 12, 12)
    gradient = sg.grad(lambda model, x: nn.cross_entropy(model(x), [0, 5]))
    with sg.options(device="cpu"):
        expected = gradient(sg.tree_map(lambda tensor: tensor.to_device("cpu"), model), x)
    replayed = sg.jit(gradient)
    replayed(model, x)  # folds the constants
    gradients, names = kernels_run(replayed, model, x)
    for path, actual in gradients.parameters().items():
        assert_close(actual, expected.parameters()[path], 1e-4)
    # The input's, and for each of three convolutions two of its filter, one of its gradient and one of `dy`.
    # Each of three batch norms also picks one value a channel, to measure from.
    assert sum("copy" in name or "transpose" in name for name in names) <= 1 + 3 * 4 + 3, names
