"""A dataclass that holds a tensor is a container."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn
from tests.support import counting

pytestmark = pytest.mark.usefixtures("on_cpu")


def state_class(**options):
    @dataclasses.dataclass(**options)
    class State:
        x: Any
        steps: Any
        rate: float = 0.5

        def __post_init__(self):
            assert self.x.ndim

    return State


KINDS = pytest.mark.parametrize(
    "options", [{}, {"frozen": True}, {"slots": True}, {"eq": False}], ids=["plain", "frozen", "slots", "by identity"]
)


def advanced(state):
    return dataclasses.replace(state, x=state.x * (state.rate if state.rate < 1 else 1), steps=state.steps + 1)


@KINDS
def test_through_each_transform(options, tmp_path):
    cls = state_class(**options)
    state, step = cls(sg.asarray([8.0, 16]), sg.asarray(0)), sg.jit(advanced)
    later = step(step(state))
    with counting() as counts:
        later = step(later)
    assert (type(later), later.x.tolist(), later.steps.item(), counts.traces) == (cls, [1, 2], 3, 0)
    assert sg.fori_loop(0, 3, lambda _, state: advanced(state), state).x.tolist() == [1, 2]
    assert sg.vmap(advanced)(cls(sg.ones((2, 1)), sg.asarray([3, 4]))).steps.tolist() == [4, 5]
    gradient = sg.grad(lambda state: (state.x**2).sum() * state.rate)(state)
    assert (gradient.x.tolist(), gradient.steps, gradient.rate) == ([8, 16], None, 0.5)
    assert sg.tree_map(lambda x, g: x - g / 2, state, gradient).x.tolist() == [4, 8]
    sg.save(tmp_path / "state", later)
    assert sg.load(tmp_path / "state", into=state).steps.item() == 3


@pytest.mark.parametrize("slots", [False, True])
def test_jit_repeats_the_replacing_of_a_field(slots):
    state = state_class(slots=slots)(sg.ones(1), None)

    @sg.jit
    def double(state):
        state.x = state.x * 2

    for _ in range(3):
        double(state)
    assert state.x.item() == 8


def test_axes_may_be_a_dataclass():
    cls = dataclasses.make_dataclass("Pair", ["x", "shared", ("name", str, "pair")])
    mapped = sg.vmap(lambda pair: cls(pair.x * pair.shared, pair.shared), (cls(1, None),), cls(0, None))
    result = mapped(cls(sg.asarray([[1, 2]]), sg.asarray(3)))
    assert (result.x.tolist(), result.shared.item()) == ([[3], [6]], 3)


@pytest.mark.parametrize("rate", [0.25, np.ones(())], ids=["to a number", "to an array"])
def test_a_loop_refuses_a_setting_that_changes(rate):
    state = state_class()(sg.ones(1), None)
    with pytest.raises(TypeError, match=r"rate'; make it a tensor"):
        sg.fori_loop(0, 3, lambda _, state: dataclasses.replace(state, rate=rate), state)


def test_one_without_tensors_is_a_leaf_and_a_static_argument():
    config = dataclasses.make_dataclass("Config", ["size"], frozen=True)(3)
    assert sg.tree_leaves([config]) == [config]
    assert sg.jit(lambda config: sg.ones(config.size))(config).shape == (3,)


def test_jit_takes_a_hashable_one_as_itself():
    @dataclasses.dataclass(eq=False)
    class Trainer:
        w: Any
        seen: set
        epoch: int = 0

    trainer = Trainer(sg.ones(1), set())
    scales = {trainer: 2.0}

    @sg.jit
    def step(trainer):
        trainer.w[...] = trainer.w * scales[trainer]
        return trainer

    with counting() as counts, warnings.catch_warnings(action="error"):
        for trainer.epoch in range(3):
            assert step(trainer) is trainer
    assert (trainer.w.item(), counts.traces) == (8, 1)


def test_one_that_leads_back_to_itself_is_a_leaf():
    state = state_class()(sg.ones(1), [])
    state.steps.append(state)
    assert len(sg.tree_leaves(state)) == 1


def test_in_a_layer_it_is_neither_trained_nor_saved(tmp_path):
    layer = nn.Linear(1, 1, key=sg.random.key(0))
    sg.save(tmp_path / "layer", layer)
    layer.tables = state_class()(sg.ones(1) * 3, None)
    sg.load(tmp_path / "layer", into=layer)
    gradient = sg.jit(sg.grad(lambda layer: layer(layer.tables.x).sum()))(layer)
    assert (set(layer.parameters()), gradient.weight.item()) == ({"weight", "bias"}, 3)
    sg.optim.SGD(layer, 0.1).update(layer, gradient)
    assert sg.tree_map(lambda x, g: x - g, layer, gradient).tables.x.item() == 3
