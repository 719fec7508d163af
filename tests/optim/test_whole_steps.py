"""Wherever Ctrl-C strikes, a step has changed everything or nothing."""

import itertools

import pytest

import shadergrad as sg
from shadergrad import nn
from tests.core.test_interrupts import interrupted

pytestmark = pytest.mark.hazardous


def values(*trees):
    return [x.tolist() for x in sg.tree_leaves(trees)]


def assert_whole_or_not_begun(make, stride=1):
    """`make` gives some work and the state that it changes, afresh."""
    work, state = make()
    before = values(state)
    work()
    after, seen = values(state), []
    for point in itertools.count(0, stride):
        work, state = make()
        was_interrupted = interrupted(point, work)
        seen.append([before, after].index(values(state)))
        if not was_interrupted:
            break
    assert seen[0] == 0 and seen[-1] == 1 and len(seen) > 10


def model_and_optimizer():
    model = nn.Module()
    model.a, model.b, model.n = sg.ones(2), sg.ones(3), sg.zeros((), dtype=sg.int32)
    return model, sg.optim.Adam(model, 0.5)


def step(model, optimizer):
    optimizer.update(model, sg.grad(lambda m: m.a.sum() + m.b.sum())(model))


def step_and_count(model, optimizer):
    step(model, optimizer)
    model.n = model.n + 1


@pytest.mark.parametrize(("function", "stride"), [(step, 23), (sg.jit(step_and_count), 3)], ids=["eager", "jit"])
def test_an_optimiser_step(backend, function, stride):
    def make():
        state = model_and_optimizer()
        return lambda: function(*state), state

    assert_whole_or_not_begun(make, stride)


def test_a_first_call_that_changes_what_it_captured():
    def make():
        state = model_and_optimizer()
        return sg.jit(lambda: step_and_count(*state)), state

    with sg.options(device="cpu"):
        assert_whole_or_not_begun(make, 797)


def test_loading_into_a_model(backend, tmp_path):
    saved = model_and_optimizer()
    step(*saved)
    sg.save(tmp_path / "file", saved)

    def make():
        state = model_and_optimizer()
        return lambda: sg.load(tmp_path / "file", into=state), state

    assert_whole_or_not_begun(make, 7)
