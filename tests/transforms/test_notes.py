"""A module that stores things while it is differentiated trains, and is saved, like one that doesn't."""

import copy

import pytest

import shadergrad as sg
from shadergrad import nn
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("error")


class Plain(nn.Module):
    def __init__(self):
        self.w = sg.asarray([1.0, 2.0])
        self.table, self.seen = None, []

    def __call__(self):
        return ((self.w * sg.asarray([3.0, 4.0])) ** 2).sum()


class Keeping(Plain):
    def __call__(self):
        if self.table is None:
            self.table = (sg.asarray([3.0, 4.0]),)
        self.last = self.w * self.table[0]
        self.signs = self.last > 0
        self.seen.append(1.5)
        return (self.last**2).sum()


def step(model, optimizer):
    optimizer.update(model, sg.optim.clip_grad_norm(sg.grad(lambda m: m())(model), 1.0)[0])


def trained(model, how):
    optimizer = sg.optim.SGD(model, 0.125)
    passed, captured = sg.jit(step), sg.jit(lambda: step(model, optimizer))
    for _ in range(4):
        if how == "by hand":
            model = sg.tree_map(lambda x, g: x - g / 64, model, sg.grad(lambda m: m())(model))
        elif how == "captured":
            captured()
        else:
            (passed if how == "passed" else step)(model, optimizer)
    return model


@pytest.mark.parametrize("how", ["eager", "passed", "captured", "by hand"])
def test_notes_are_kept_and_not_trained(backend, how):
    model = trained(Keeping(), how)
    assert_close(model.w, trained(Plain(), how).w)
    assert list(model.parameters()) == ["w"]
    assert (model.table[0].tolist(), model.last.shape, len(model.seen)) == ([3, 4], (2,), 4)


def test_a_trained_model_still_fits_a_new_one(backend, tmp_path):
    fresh, model, path = Keeping(), trained(Keeping(), "eager"), tmp_path / "model.safetensors"
    assert_close(sg.tree_map(sg.add, fresh, model).w, fresh.w + model.w)
    sg.save(path, model)
    assert list(sg.load(path)) == ["w"]
    for target in (fresh, copy.deepcopy(model)):
        assert_close(sg.load(path, into=target).w, model.w)


def test_a_layer_that_is_added_during_a_step_is_not_passed_over(backend):
    class Growing(Plain):
        def __call__(self):
            self.more = Plain()
            return super().__call__() + self.more()

    with pytest.raises(ValueError, match=r"more\.w"):
        trained(Growing(), "eager")
