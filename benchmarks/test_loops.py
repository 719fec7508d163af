"""`scan` and `vmap` beside a Python loop over the same jitted step."""

import numpy as np
import pytest

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized


def _cell(w, h, x):
    return sg.tanh(h @ w + x)


def _recurrence(how):
    if how == "scan":
        return sg.jit(lambda w, h, xs: sg.scan(lambda h, x: (_cell(w, h, x),) * 2, h, xs)[1])
    step = sg.jit(_cell)
    return lambda w, h, xs: sg.stack([h := step(w, h, x) for x in xs])


@pytest.mark.parametrize("how", ["a Python loop", "scan"])
def test_a_recurrence(bench, compute_backend, how):
    steps, width = sized(2000, 40), 128
    w, h, xs = normal(width, width) / 16, normal(8, width), normal(steps, 8, width)
    run, args = _recurrence(how), [on_device(x) for x in (w, h, xs)]
    expected = np.stack([h := np.tanh(h @ w + x) for x in xs])
    bench(
        f"{steps} steps of tanh(h @ w + x), {width} wide, on {compute_backend}",
        how,
        lambda: run(*args),
        expected=expected,
    )


@pytest.mark.parametrize("how", ["a Python loop", "vmap"])
def test_gradients_for_each_example(bench, compute_backend, how):
    count, width = sized(256, 4), sized(256, 16)
    w, xs = normal(width, width) / 16, normal(count, width)
    gradient = sg.grad(lambda w, x: sg.tanh(x @ w).sum())
    one = sg.jit(gradient)
    run = sg.jit(sg.vmap(gradient, (None, 0))) if how == "vmap" else lambda w, xs: sg.stack([one(w, x) for x in xs])
    expected, args = xs[:, :, None] * (1 - np.tanh(xs @ w) ** 2)[:, None], [on_device(w), on_device(xs)]
    bench(f"{count} gradients of a {width}² layer on {compute_backend}", how, lambda: run(*args), expected=expected)
