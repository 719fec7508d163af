"""A tensor at several paths is one parameter, whose gradient comes in shares."""

import copy
import math
import pickle

import pytest

import shadergrad as sg
from shadergrad import nn
from shadergrad.optim import clip_grad_norm

WHOLE, APART = math.hypot(7, 7), math.hypot(3, 3, 4, 4)
gradient = sg.grad(lambda p: (3 * p["a"] + 4 * p["b"]).sum())


def tied():
    return dict.fromkeys("ab", sg.asarray([1.0, 2.0]))


def norm(gradients):
    return clip_grad_norm(gradients, 1.0)[1]


traced_gradient, traced_norm = sg.jit(gradient), sg.jit(norm)
traced_norm_of_two = sg.jit(lambda a, b: norm([a, b]))
traced_map = sg.jit(lambda tree: sg.tree_map(sg.positive, tree))
WAYS = {
    "eager": lambda p: norm(gradient(p)),
    "in jit": sg.jit(lambda p: norm(gradient(p))),
    "captured": lambda p: sg.jit(lambda: norm(gradient(p)))(),
    "out of jit": lambda p: norm(traced_gradient(p)),
    "into jit": lambda p: traced_norm(gradient(p)),
    "as two arguments": lambda p: traced_norm_of_two(*gradient(p).values()),
    "through jit": lambda p: norm(traced_map(gradient(p))),
    "halved and added": lambda p: norm(sg.tree_map(lambda a, b: (a + b) / 2, gradient(p), gradient(p))),
    "added to zeros": lambda p: norm(sg.tree_map(sg.add, sg.tree_map(sg.zeros_like, p), gradient(p))),
    "clipped before": lambda p: norm(clip_grad_norm(gradient(p), 100.0)[0]),
    "copied": lambda p: norm(copy.deepcopy(gradient(p))),
    "pickled": lambda p: norm(pickle.loads(pickle.dumps(gradient(p)))),
    "by vjp": lambda p: norm(sg.vjp(lambda p: 3 * p["a"] + 4 * p["b"], p)[1](sg.ones(2))),
}


@pytest.mark.parametrize("way", WAYS)
def test_clipping_adds_the_shares(backend, way):
    untied = {"a": sg.asarray([1.0, 2.0]), "b": sg.asarray([1.0, 2.0])}
    norms = [WAYS[way](p).item() for p in (untied, tied(), untied, tied())]
    assert norms == pytest.approx([APART, WHOLE, APART, WHOLE])


def test_each_path_has_its_share_and_the_clipped_step_has_the_length_asked_for(backend):
    p = tied()
    assert [g.tolist() for g in gradient(p).values()] == [[3, 3], [4, 4]]
    sg.optim.SGD(p, 1.0).update(p, clip_grad_norm(gradient(p), 1.0)[0])
    assert math.dist(p["a"].tolist(), [1, 2]) == pytest.approx(1)


def test_the_gradients_of_two_calls_and_one_gradient_for_two_parameters_stay_apart(backend):
    assert norm([traced_gradient(tied()), traced_gradient(tied())]).item() == pytest.approx(math.hypot(WHOLE, WHOLE))
    assert norm(dict.fromkeys("ab", sg.asarray([3.0]))).item() == pytest.approx(math.hypot(3, 3))


def test_tree_map_keeps_what_is_tied_in_every_tree(backend):
    for function, *others in [(lambda x: x.to_device("cpu"),), (sg.add, tied())]:
        result = sg.tree_map(function, tied(), *others)
        assert result["a"] is result["b"]
    result = sg.tree_map(sg.add, tied(), gradient(tied()))
    assert [x.tolist() for x in result.values()] == [[4, 5], [5, 6]]
    counter = iter(range(2))
    assert sg.tree_map(lambda x: next(counter), [1, 1]) == [0, 1]


def test_a_layer_at_two_paths_stays_one_and_has_two_gradients(backend):
    layer = nn.Linear(1, 1, bias=False, key=sg.random.key(0))
    layer.weight[...] = 2
    model = sg.tree_map(sg.positive, nn.Sequential(layer, sg.square, layer))
    assert model[0] is model[2] is not layer
    gradients = sg.grad(lambda m: m(sg.ones((1, 1))).sum())(model)
    assert (gradients[0].weight.item(), gradients[2].weight.item()) == (8, 4)
