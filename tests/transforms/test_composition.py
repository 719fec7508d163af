"""Transforms inside each other, and the arguments of `vmap`, `jvp`, the Jacobians and `checkpoint`."""

import itertools

import numpy as np
import pytest
import torch

import shadergrad as sg
from shadergrad import nn
from tests.nn.reference import normal
from tests.support import GPU_BACKENDS, assert_close, assert_same, counting, only_on, runtime
from tests.transforms.plain import assert_trees_close, python_scan, python_vmap
from tests.transforms.rows import CUBE, halved_slope


def along_ones(f):
    return lambda x: sg.jvp(f, (x,), (sg.ones_like(x),))[1]


def along_ones_by_gradients(f):
    return lambda x: sg.stack([sg.grad(lambda x, row=row: f(x)[row])(x).sum() for row in range(2)])


def scanned(scan):
    def transform(f):
        def run(x):
            last, ys = scan(lambda c, u: (f(c * 0.5 + u * x), c), x, sg.asarray([0.3, -0.2]))
            return last + ys.sum(0)

        return run

    return transform


def summed_gradient(f):
    return sg.grad(lambda x: sg.sin(f(x)).sum())


def mapped(vmap):
    return lambda f: lambda x: vmap(lambda row: f(row * x))(sg.stack([x, 1 - x])).mean(0)


# Each takes a function of a vector of two to another, and comes with a plainer way to the same.
TRANSFORMS = {
    "jit": (sg.jit, lambda f: f),
    "grad": (summed_gradient, summed_gradient),
    "jvp": (along_ones, along_ones_by_gradients),
    "vmap": (mapped(sg.vmap), mapped(python_vmap)),
    "scan": (scanned(sg.scan), scanned(python_scan)),
    "checkpoint": (sg.checkpoint, lambda f: f),
    "cond": (
        lambda f: lambda x: sg.cond(x[0] > 0.3, f, lambda y: f(-y) * x, x),
        lambda f: lambda x: f(x) if x[0] > 0.3 else f(-x) * x,
    ),
}


def innermost(x):
    return halved_slope(CUBE(sg.tanh(x), x[::-1]), x) + sg.stop_gradient(x) * x


def check_order(names):
    ours = theirs = innermost
    for name in reversed(names):
        ours, theirs = TRANSFORMS[name][0](ours), TRANSFORMS[name][1](theirs)
    x = sg.asarray([0.8, -0.9])
    assert_close(ours(x), theirs(x), 1e-4)


@pytest.mark.parametrize("names", list(itertools.product(TRANSFORMS, repeat=2)), ids=" of ".join)
def test_any_two(on_cpu, names):
    check_order(names)


@pytest.mark.slow
@pytest.mark.parametrize("names", list(itertools.product(TRANSFORMS, repeat=3)), ids=" of ".join)
def test_any_three(on_cpu, names):
    check_order(names)


@pytest.mark.gpu
@only_on("cpu", slow=GPU_BACKENDS)
def test_many_at_once(backend):
    check_order(["jit", "grad", "vmap", "scan"])


def test_axes_may_be_containers(on_cpu):
    a, b, c = normal(3, 2), normal(2, 3), normal(2)

    def f(pair, c, *, scale):
        return {"sum": pair["a"] + pair["b"] * scale, "same": c * 2, "number": 1.5}

    mapped = sg.vmap(f, ({"b": -1, "a": 0}, None), {"sum": 1, "same": None, "number": 0})
    result = mapped({"a": a, "b": b}, c, scale=sg.asarray([1.0, 2, 3]))
    assert_trees_close(result, {"sum": a.T + b * [1, 2, 3], "same": c * 2, "number": np.full(3, 1.5)})
    assert sg.vmap(lambda: sg.ones(2), axis_size=3)().shape == (3, 2)
    assert sg.vmap(lambda x: x @ x)(sg.ones((0, 2, 2))).shape == (0, 2, 2)


def test_python_may_read_what_is_not_mapped(on_cpu):
    limit = sg.asarray(2.0)

    def f(x, count, mask):
        return x[mask] * count if limit + 1 > 2 else x

    mapped = sg.jit(lambda x: sg.vmap(f, (0, None, None))(x, 3, sg.asarray([True, False])))
    assert mapped(sg.ones((2, 2))).tolist() == [[3], [3]]
    limit[...] = 0.0
    assert mapped(sg.ones((2, 2))).tolist() == [[1, 1], [1, 1]]


def test_gradients_for_each_example_and_an_ensemble(on_cpu):
    def make(key):
        return nn.Sequential(nn.Conv2d(2, 3, 2, key=key), nn.BatchNorm(3), nn.relu)

    def loss(model, x):
        return (model(x, training=True) ** 2).mean()

    keys, xs = sg.random.split(sg.random.key(1)), sg.asarray(normal(2, 3, 2, 4, 4))
    ensemble, members = sg.vmap(make)(keys), [make(key) for key in keys]
    gradients = sg.vmap(sg.grad(loss))(ensemble, xs)
    for number, member in enumerate(members):
        assert_close(gradients[0].weight[number], sg.grad(loss)(member, xs[number])[0].weight, 1e-3)
        assert_close(ensemble[1].running_mean[number], member[1].running_mean)
    with pytest.raises(ValueError, match="isn't mapped"):
        sg.vmap(loss, (None, 0))(members[0], xs)


def test_one_trace_of_vmap_serves_every_batch(backend):
    w = sg.asarray(normal(3, 3))
    each = sg.jit(sg.vmap(sg.grad(lambda x: sg.tanh(w @ x).sum())), dynamic=True)
    with counting() as counts:
        for size in (4, 7):
            x = normal(size, 3)
            assert_close(each(x), (1 - np.tanh(x @ w.numpy().T) ** 2) @ w.numpy())
    assert counts.traces == 1


@pytest.mark.parametrize("jacobian", [sg.jacfwd, sg.jacrev])
def test_jacobians_have_the_results_outside_and_the_arguments_inside(backend, jacobian):
    x, w = normal(3), normal(2, 3)
    blocks, aux = jacobian(lambda p, x: ({"y": sg.tanh(p["w"] @ x), "s": x.sum()}, 7), (0, 1), True)({"w": w}, x)
    y, s = torch.autograd.functional.jacobian(
        lambda w, x: (torch.tanh(w @ x), x.sum()), (torch.tensor(w), torch.tensor(x))
    )
    assert_trees_close(blocks, {"y": ({"w": y[0]}, y[1]), "s": ({"w": s[0]}, s[1])})
    assert aux == 7


@only_on("cpu", slow=GPU_BACKENDS)
def test_hessian(backend):
    x = normal(2, 2)
    expected = torch.autograd.functional.hessian(lambda x: (torch.sin(x @ x) * x).sum(), torch.tensor(x))
    assert_close(sg.jit(sg.hessian(lambda x: (sg.sin(x @ x) * x).sum()))(x), expected)


def test_holomorphic_jacobians(on_cpu):
    z = sg.asarray([1 + 2j, -1j])
    for jacobian in (sg.jacfwd, sg.jacrev):
        assert_close(jacobian(lambda z: z * z, holomorphic=True)(z), np.diag(2 * z.numpy()))
        with pytest.raises(TypeError, match="holomorphic"):
            jacobian(lambda z: z * z)(z)


def test_jvp_follows_python_control_flow_and_modules(on_cpu):
    value, tangent, aux = sg.jvp(lambda x: (x * x if x > 0 else -x, "note"), (3.0,), (2.0,), has_aux=True)
    assert (value.item(), tangent.item(), aux) == (9, 12, "note")
    layer, x = nn.Linear(2, 3, key=sg.random.key(0)), sg.ones(2)
    assert_close(sg.jvp(lambda layer: layer(x), (layer,), (layer,))[1], layer(x))


def test_a_custom_gradient_may_call_itself_and_hide_a_while_loop(on_cpu):
    @sg.custom_vjp
    def solve(b):  # 4 y = b
        return sg.while_loop(lambda y: sg.abs(4 * y - b) > 1e-6, lambda y: y + 0.2 * (b - 4 * y), b * 0)

    solve.defvjp(lambda b: (solve(b), None), lambda _, g: (solve(g),))
    x = sg.asarray([1.0, 2.0])
    for jacobian in (sg.jacfwd, sg.jacrev):
        assert_close(jacobian(sg.vmap(solve))(x), np.eye(2) / 4)
    assert_close(sg.hessian(lambda x: (sg.vmap(solve)(x) ** 2).sum())(x), np.eye(2) / 8)


def test_a_custom_gradient_must_not_capture_what_is_differentiated(on_cpu):
    def loss(w):
        scaled = sg.custom_vjp(lambda x: x * w)
        scaled.defvjp(lambda x: (x * w, None), lambda _, g: (g * w,))
        return sg.scan(lambda c, _: (scaled(c), None), w, length=2)[0]

    with pytest.raises(ValueError, match="isn't a differentiable argument"):
        sg.grad(loss)(2.0)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda f: f, sg.jit], ids=["eager", "jit"])
def test_checkpoint_keeps_less(compute_backend, wrap):
    def block(x, w):
        for _ in range(6):
            x = sg.tanh(x * w)
        return x

    def peak_and_gradient(block):
        def loss(w, x):
            for _ in range(6):
                x = block(x, w)
            return x.sum()

        sg.empty_cache()
        pool = runtime().pool
        pool.peak_bytes = before = pool.bytes_in_use
        gradient = wrap(sg.grad(loss))(sg.ones(8), sg.asarray(normal(2048, 8))).numpy()
        return pool.peak_bytes - before, gradient

    (plain, expected), (less, gradient) = peak_and_gradient(block), peak_and_gradient(sg.checkpoint(block))
    assert_close(gradient, expected)
    assert less < 0.6 * plain


def test_checkpoint_updates_buffers_once(on_cpu):
    x, layers = sg.asarray(normal(4, 3)), [nn.BatchNorm(3), nn.BatchNorm(3)]

    def loss(layer):
        return (layer(x, training=True) * x).sum()

    assert_trees_close(sg.grad(sg.checkpoint(loss))(layers[0]), sg.grad(loss)(layers[1]))
    assert_same(layers[0].running_mean, layers[1].running_mean)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: sg.vmap(sg.add)(x, x.T), ValueError, "one size"),
        (lambda x: sg.vmap(sg.add, (0,))(x, x), ValueError, "1 entries for 2"),
        (lambda x: sg.vmap(sg.exp, 2)(x), ValueError, "axis 2"),
        (lambda x: sg.vmap(sg.exp, None)(x), ValueError, "no argument is mapped"),
        (lambda x: sg.vmap(sg.exp, "0")(x), TypeError, "ints and None"),
        (lambda x: sg.vmap(sg.exp, ((0, 0),))(x), ValueError, "no entry"),
        (lambda x: sg.vmap(sg.exp, out_axes=None)(x), ValueError, "depends on a mapped"),
        (lambda x: sg.vmap(lambda i: x[i])(np.int32([0, 5])), IndexError, "index 5"),
        (lambda x: sg.jit(sg.vmap(nn.cross_entropy))(x[:, None], np.int32([[0], [3]])), IndexError, "label 3"),
        (lambda x: sg.jvp(sg.exp, x, x), TypeError, "tuples or lists"),
        (lambda x: sg.jvp(sg.exp, (x,), (x.T,)), ValueError, "tangent of shape"),
        (lambda x: sg.jacrev(sg.argmax)(x), TypeError, "floats"),
    ],
)
def test_bad_input(on_cpu, call, error, text):
    with pytest.raises(error, match=text):
        call(sg.ones((2, 3)))
