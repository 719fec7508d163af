"""`grad` and its relatives: containers, nesting, `jit`, custom gradients and errors."""

import collections
import functools
import gc
import math

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_close, assert_same, counting, using

X = np.array([0.5, -1.0, 2.0], np.float32)


def cube(x):
    return (x * x * x).sum()


def test_gradients_have_the_form_of_their_arguments(backend):
    Pair = collections.namedtuple("Pair", "first second")

    def loss(tree, scale, *, offset):
        return (tree["pair"].first * tree["list"][0]).sum() * scale + offset

    tree = {"pair": Pair(sg.asarray(X), sg.ones((2, 1))), "list": [X * 2, None]}
    value, (by_tree, by_scale) = sg.value_and_grad(loss, argnums=(0, -1))(tree, 3.0, offset=1)
    assert float(value) == 32.5
    assert float(by_scale) == 10.5
    assert type(by_tree["pair"]) is Pair
    assert_same(by_tree["pair"].first, X * 6)
    assert_same(by_tree["pair"].second, np.zeros((2, 1), np.float32))
    assert_same(by_tree["list"][0], X * 3)
    assert by_tree["list"][1] is None


def test_aux_is_passed_through(on_cpu):
    def loss(x):
        return cube(x), {"double": x * 2, "name": "cube"}

    gradient, aux = sg.grad(loss, has_aux=True)(X)
    (value, _), again = sg.value_and_grad(loss, has_aux=True)(X)
    assert_same(gradient, 3 * X * X)
    assert_same(again, gradient)
    assert_same(aux["double"], X * 2)
    assert (float(value), aux["name"]) == (7.125, "cube")


@pytest.mark.parametrize("transform", [lambda f: f, sg.jit], ids=["eager", "jit"])
class TestIdentity:
    def test_one_tensor_as_two_arguments_and_captured(self, on_cpu, transform):
        x = sg.asarray(X)
        first, second = transform(lambda: sg.grad(lambda a, b: (a * b * b * x).sum(), (0, 1))(x, x))()
        assert_same(first, X**3)
        assert_same(second, 2 * X**3)

    def test_an_inner_gradient_ignores_the_outer_variable(self, on_cpu, transform):
        assert float(transform(sg.grad(lambda x: x * sg.grad(lambda y: x + y)(x)))(1.0)) == 1
        assert float(transform(sg.grad(lambda x: x * sg.grad(lambda y: x * y)(x)))(3.0)) == 6

    def test_assignments_inside_the_function(self, on_cpu, transform):
        def loss(x):
            y = x * x
            square = y * y
            y += 1  # must not reach the gradient of `square`
            y[0] = 0
            return (square + y).sum()

        assert_same(transform(sg.grad(loss))(X), 4 * X**3 + np.float32([0, 2, 2]) * X)

    def test_an_assignment_to_an_argument_reaches_the_caller(self, on_cpu, transform):
        def loss(x):
            x *= 2
            return x.sum()

        x = sg.asarray(X)
        assert_same(transform(sg.grad(loss))(x), np.full(3, 2, np.float32))
        assert_same(x, X * 2)

    def test_stop_gradient(self, on_cpu, transform):
        def loss(x):
            return (x * sg.stop_gradient({"a": x * x})["a"]).sum()

        assert_same(transform(sg.grad(loss))(X), X * X)
        assert_same(transform(sg.grad(lambda x: sg.grad(loss)(x).sum()))(X), np.zeros(3, np.float32))


def test_gradients_are_tensors_of_their_own(on_cpu):
    first, second = sg.grad(lambda a, b: a + b, (0, 1))(1.0, 2.0)
    first += 1
    assert (float(first), float(second)) == (2, 1)


def test_python_control_flow_and_constants(on_cpu):
    gradient = sg.grad(lambda x: x * x if x > 0 else 1.0)
    assert [float(gradient(x)) for x in (3.0, -3.0)] == [6, 0]


def test_higher_orders(backend):
    function = sg.sin
    for expected in (math.cos(0.5), -math.sin(0.5), -math.cos(0.5), math.sin(0.5)):
        function = sg.grad(function)
        assert_close(function(0.5), expected)


def test_jit_on_either_side(backend):
    assert_same(sg.grad(sg.jit(cube))(X), 3 * X * X)
    replayed = sg.jit(sg.grad(sg.jit(cube)))
    assert_same(replayed(X), 3 * X * X)
    with counting() as change:
        assert_same(replayed(X + 1), 3 * (X + 1) ** 2)
    assert change.programs_compiled == 0


@pytest.mark.parametrize("dtype", [sg.float16, sg.float32])
def test_a_gradient_has_its_arguments_type(backend, dtype):
    gradient = sg.grad(lambda x: (x * sg.asarray(X)).sum())(sg.asarray(X, dtype=dtype))
    assert_same(gradient, X.astype(dtype))


def test_empty_arguments(backend):
    first, second = sg.grad(lambda a, b: sg.concat([a, b]).sum() + (a[:, None] @ b[None]).sum(), (0, 1))(X[:0], X)
    assert_same(first, X[:0])
    assert_same(second, np.ones(3, np.float32))


def test_a_pullback_can_be_used_again_and_differentiated(on_cpu):
    (square, index), pullback, aux = sg.vjp(lambda x: ((x * x, x.argmax()), "aux"), X, has_aux=True)
    assert (int(index), aux) == (2, "aux")
    square += 1
    for scale in (1, 2):
        assert_same(pullback((np.ones(3, np.float32) * scale, None))[0], 2 * X * scale)
    assert_same(sg.grad(lambda g: pullback((g, None))[0].sum())(X), 2 * X)
    with pytest.raises(ValueError, match=r"^vjp: a gradient of shape \(2,\)"):
        pullback((X[:2], None))
    with pytest.raises(ValueError, match=r"^vjp: .* differ in structure"):
        pullback(X)


def test_a_long_chain_needs_no_recursion(on_cpu):
    assert float(sg.grad(lambda x: functools.reduce(lambda y, _: y + x, range(3000), x))(1.0)) == 3001


def test_activations_are_freed_without_the_garbage_collector(gpu_backend):
    x = sg.ones(4096)
    gc.collect()
    gc.disable()
    try:
        with counting() as change:
            sg.grad(lambda x: cube(sg.nn.batch_norm(x.reshape(64, 64), None, None, training=True)))(x)
    finally:
        gc.enable()
    assert change.bytes_in_use < x.nbytes


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sg.grad(3), TypeError, "grad: expected a function"),
        (lambda: sg.grad(lambda x: x)(X), TypeError, r"grad: .* one real float, not float32\[3\]"),
        (lambda: sg.grad(lambda x: x.argmax())(X), TypeError, "grad: .* not int32"),
        (lambda: sg.grad(lambda x: (x.sum(), 1))(X), TypeError, "grad: .* has_aux"),
        (lambda: sg.grad(cube, has_aux=True)(X), TypeError, "grad: with has_aux"),
        (lambda: sg.grad(cube)(sg.arange(3)), TypeError, "grad: .* is int32"),
        (lambda: sg.grad(cube)({"count": 3}), TypeError, "grad: .*count' is int"),
        (lambda: sg.value_and_grad(cube, 1)(X), ValueError, "value_and_grad: argnums"),
        (lambda: sg.grad(cube, (0, -1))(X), ValueError, "grad: argnums"),
        (lambda: sg.tree_map(sg.add, {"a": X}, {"b": X}), ValueError, "tree_map: the trees differ"),
    ],
)
def test_bad_calls_fail_and_leave_nothing_behind(on_cpu, call, error, message):
    with pytest.raises(error, match=f"^{message}"):
        call()
    assert_same(sg.grad(cube)(X), 3 * X * X)


def test_tree_map_matches_leaves_by_path():
    with using("cpu"):
        assert sg.tree_map(lambda a, b: a - b, {"a": 5, "b": [7, 1]}, {"b": (2, None), "a": 1}) == {"a": 4, "b": [5, 1]}
        assert sg.tree_leaves({"a": 1, "b": [None, (2,)]}) == [1, 2]


@functools.partial(sg.custom_vjp, nondiff_argnums=(1,))
def clipped(x, limit=1.0):
    return x


clipped.defvjp(lambda x, limit: (x, None), lambda limit, _, g: (sg.clip(g, -limit, limit),))


@pytest.mark.parametrize("transform", [lambda f: f, sg.jit], ids=["eager", "jit"])
class TestCustomGradients:
    def test_replaces_the_gradient(self, backend, transform):
        assert_same(transform(sg.grad(lambda x: cube(clipped(x, limit=2.0))))(X), np.minimum(3 * X * X, 2))
        assert_same(transform(clipped)(sg.asarray(X)), X)

    def test_sees_all_outputs_at_once(self, on_cpu, transform):
        calls = []
        parts = sg.custom_vjp(lambda tree, label: (tree["x"] * 2, tree["x"] * 3, tree["x"] * 4))

        def backward(_, g):
            calls.append(g)
            return {"x": g[0] * g[1] + g[2], "y": None}, None

        parts.defvjp(lambda tree, label: (parts(tree, label), None), backward)

        def loss(tree):
            double, triple, _ = parts(tree, "label")
            return (double * 5 + triple * 7).sum()

        gradients = transform(sg.grad(loss))({"x": X, "y": X})
        assert (gradients["x"].tolist(), gradients["y"].tolist(), len(calls)) == ([35] * 3, [0] * 3, 1)

    def test_higher_orders_differentiate_the_rule(self, on_cpu, transform):
        wave = sg.custom_vjp(lambda x: sg.sin(x))
        wave.defvjp(lambda x: (wave(x), x * x), lambda square, g: (g * square * square,))
        assert_close(transform(sg.grad(sg.grad(wave)))(2.0), 32)
        assert_close(transform(sg.grad(sg.grad(sg.grad(wave))))(2.0), 48)
        assert_close(transform(sg.grad(lambda x: sg.value_and_grad(wave)(x)[0]))(2.0), 16)


def test_bad_custom_gradients(on_cpu):
    def gradient(forward, backward):
        def loss(x):
            function = sg.custom_vjp(lambda y: y)
            if forward:
                function.defvjp(lambda y: forward(y, x), backward)
            return function(x).sum()

        return sg.grad(loss)(X)

    with pytest.raises(TypeError, match="call defvjp"):
        gradient(None, None)
    with pytest.raises(TypeError, match="must return a pair"):
        gradient(lambda y, _: y, None)
    with pytest.raises(TypeError, match="tuple of 1 gradient"):
        gradient(lambda y, _: (y, None), lambda _, g: g)
    with pytest.raises(ValueError, match=r"shape \(\) doesn't match shape \(3,\)"):
        gradient(lambda y, _: (y, None), lambda _, g: (g.sum(),))
    with pytest.raises(ValueError, match="isn't a differentiable argument"):
        gradient(lambda y, captured: (y * captured, None), lambda _, g: (g,))


def test_a_loss_that_replaces_an_entry_leaves_the_callers_dict(backend):
    def loss(parameters):
        parameters["w"] = parameters["w"] * 3
        return (parameters["w"] ** 2).sum(), parameters

    for wrap in (lambda function: function, sg.jit):
        parameters = {"w": sg.ones(1)}
        for _ in range(2):
            gradients, changed = wrap(sg.grad(loss, has_aux=True))(parameters)
            assert [tree["w"].item() for tree in (parameters, changed, gradients)] == [1, 3, 18]
