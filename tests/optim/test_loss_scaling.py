"""`LossScaler`, and steps that are skipped."""

import pickle

import numpy as np
import pytest
import torch

import shadergrad as sg
from shadergrad import nn, optim
from shadergrad.transforms.trees import tree_leaves
from tests.support import assert_close, assert_same, counting, using

X = np.random.default_rng(0).standard_normal((5, 4), np.float32)
OPTIMISERS = {
    "SGD": lambda model: optim.SGD(model, 0.1, momentum=0.9, weight_decay=0.1),
    "AdamW": lambda model: optim.AdamW(model, optim.cosine_decay(0.1, 8)),
}


def loss_of(model, x):
    return (model(x) ** 2).mean()


def state_of(*trees):
    return [x.numpy().copy() for x in tree_leaves(trees) if isinstance(x, sg.Tensor)]


@pytest.mark.costly
@pytest.mark.parametrize(("name", "wrap"), [("SGD", lambda step: step), ("AdamW", sg.jit)], ids=["eager", "jit"])
def test_a_step_that_overflows_changes_only_the_scale(backend, name, wrap):
    model, plain = (nn.Linear(4, 3, key=sg.random.key(0)) for _ in range(2))
    optimizer, plain_optimizer = OPTIMISERS[name](model), OPTIMISERS[name](plain)
    scaler, theirs = optim.LossScaler(8, growth_interval=2), torch.amp.GradScaler("cpu", 8, growth_interval=2)
    weight = torch.ones(1, requires_grad=True)
    their_optimizer = torch.optim.SGD([weight], 0)

    @wrap
    def step(x):
        loss, gradients = scaler.value_and_grad(loss_of)(model, x)
        return loss, scaler.update(optimizer, model, optim.clip_grad_norm(gradients, 0.5)[0])

    for number, gain in enumerate([1, np.inf, 1, 1, 1, np.nan, 1e30, 1]):
        before = state_of(model, optimizer)
        with counting() as change:
            loss, stepped = step(sg.asarray(X * np.float32(gain)))
        assert (change.downloads, change.traces and number) == (0, 0)
        assert bool(stepped) == (gain == 1)
        if gain == 1:
            expected, gradients = sg.value_and_grad(loss_of)(plain, X)
            plain_optimizer.update(plain, optim.clip_grad_norm(gradients, 0.5)[0])
            assert_close(loss, expected)
        for now, old, wanted in zip(state_of(model, optimizer), before, state_of(plain, plain_optimizer), strict=True):
            assert_close(now, wanted) if gain == 1 else assert_same(now, old)
        their_optimizer.zero_grad()
        theirs.scale(weight.sum() * gain * gain).backward()
        theirs.step(their_optimizer)
        theirs.update()
        assert float(scaler.factor) == theirs.get_scale()


def test_it_saves_gradients_that_float16_would_lose(backend):
    w, scaler = sg.ones((4, 3)), optim.LossScaler()

    def tiny(w):
        return (X @ w).sum() * 2.0**-30

    with sg.options(autocast="float16"):
        lost, (_, kept) = sg.grad(tiny)(w), scaler.value_and_grad(tiny)(w)
    assert not lost.any()
    assert_close(kept, sg.grad(tiny)(w), 1e-3)


def test_a_trace_that_only_scales_follows_the_factor():
    with using("cpu"), counting() as change:
        w, scaler = sg.ones(2), optim.LossScaler(4, growth_interval=1)
        optimizer, gradient = optim.SGD(w, 0.0), sg.jit(sg.grad(lambda w: scaler.scale(w.sum())))
        for factor in (4, 8, 16):
            assert gradient(w).tolist() == [factor] * 2
            scaler.update(optimizer, w, scaler.unscale(gradient(w)))
    assert change.traces == 1


def test_tied_gradients_stay_tied():
    with using("cpu"):
        w = sg.ones(1)
        _, gradients = optim.LossScaler().value_and_grad(lambda p: (p[0] + p[1]).sum())([w, w])
        assert float(optim.clip_grad_norm(gradients, 9)[1]) == 2


def test_the_factor_stays_in_range():
    with using("cpu"):
        w = sg.ones(1)
        for start, gradient in ((2.0**100, 1.0), (2.0**-24, np.nan)):
            scaler = optim.LossScaler(start, growth_interval=1)
            scaler.update(optim.SGD(w, 0.1), w, w * gradient)
            assert float(scaler.factor) == start


def test_it_is_saved_and_pickled(tmp_path):
    with using("cpu"):
        w, scaler, loaded = sg.ones(1), optim.LossScaler(4, growth_interval=2), optim.LossScaler(growth_interval=2)
        optimizer = optim.SGD(w, 0.1)
        scaler.update(optimizer, w, sg.ones(1))
        sg.save(tmp_path / "scaler.safetensors", scaler)
        sg.load(tmp_path / "scaler.safetensors", into=loaded)
        for other in (loaded, pickle.loads(pickle.dumps(scaler))):
            other.update(optimizer, w, sg.ones(1))
            assert (float(other.factor), int(other.finite_steps)) == (8, 0)


@pytest.mark.parametrize(
    "settings", [{"init_scale": 0}, {"growth_factor": 0.5}, {"backoff_factor": 0}, {"growth_interval": 0}], ids=str
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        optim.LossScaler(**settings)
