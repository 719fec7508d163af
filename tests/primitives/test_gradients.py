"""The gradient of each row of the scalar table, and of each primitive outside `nn`."""

import numpy as np
import pytest
import torch

import shadergrad as sg
from shadergrad.ops.scalar_calls import call_scalar
from shadergrad.primitives.scalars import SCALARS
from tests.nn.reference import check_gradients, integers, normal
from tests.support import assert_close, assert_same

ANYWHERE = np.float32([[-2.25, -0.75, 0.3], [0.6, 1.4, 3.1]])
POSITIVE = np.abs(ANYWHERE)
DOMAINS = {
    **dict.fromkeys(["sqrt", "log", "log1p", "log2", "log10", "pow"], POSITIVE),
    **dict.fromkeys(["asin", "acos", "atanh"], ANYWHERE / 4),
    "acosh": POSITIVE + 1,
}
OTHER = np.float32([-1.3, 0.8, 2.4])  # it broadcasts
TORCH_FORMS = {"floor_divide": lambda x, y: torch.floor(x / y), "nextafter": lambda x, y: x + 0 * y}
ON_REALS = [name for name, row in SCALARS.items() if "f" in row.takes and row.gives != "bool"]
ELEMENTWISE = [name for name in ON_REALS if name not in ("where", "clip")]


def operands_of(name):
    is_binary = "{y}" in SCALARS[name].shader_for(sg.float32)
    return [DOMAINS.get(name, ANYWHERE), OTHER][: 1 + is_binary]


def torch_form(name):
    return TORCH_FORMS.get(name) or getattr(torch, name)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_scalar_table(backend, name):
    second_order = backend == "cpu"
    check_gradients(lambda *x: call_scalar(name, *x), torch_form(name), *operands_of(name), second_order=second_order)


@pytest.mark.parametrize("name", [name for name in ELEMENTWISE if len(operands_of(name)) == 2])
def test_a_python_number_on_either_side(on_cpu, name):
    x, number = operands_of(name)[0], torch.tensor(1.75, dtype=torch.float64)
    check_gradients(lambda x: call_scalar(name, x, 1.75), lambda x: torch_form(name)(x, number), x)
    check_gradients(lambda x: call_scalar(name, 1.75, x), lambda x: torch_form(name)(number.expand(x.shape), x), x)


def test_every_gradient_of_the_table_is_covered():
    covered = {*ON_REALS, "real", "imag", "conj"}
    assert {name for name, row in SCALARS.items() if row.gradient is not None} <= covered


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, z: xp.real(z * z),
        lambda xp, z: xp.imag(xp.conj(z) * xp.exp(z)),
        lambda xp, z: xp.abs(z),
        lambda xp, z: xp.abs(xp.fft.fft(z)),
        lambda xp, z: xp.abs(xp.fft.rfft(xp.real(z))),
    ],
)
def test_through_complex_values(on_cpu, function):
    check_gradients(lambda x, y: function(sg, x + 1j * y), lambda x, y: function(torch, x + 1j * y), ANYWHERE, OTHER)


KINKS = np.float32([-1, 0, 0, 1, 2])
ROWS, PICKS = np.array([2, 0, 2, -1]), np.array([[1, 1, 0, 3], [3, 2, 2, 2], [0, 0, 0, 1]])
MASK = integers(3, 4) > 0


def assigned(x, key, value):
    y = x * 1
    y[key] = value
    return y


def both(function, *arrays):
    return lambda *x: function(sg, *x), lambda *x: function(torch, *x), *arrays


CASES = {
    "abs at zero": both(lambda xp, x: xp.abs(x), KINKS),
    "relu at zero": (sg.nn.relu, torch.relu, KINKS),
    "maximum of equals": both(lambda xp, x, y: xp.maximum(x, y), KINKS, KINKS[::-1].copy()),
    "power of zero": both(lambda xp, x: x**2 + x**0 + x**1, KINKS),
    "clip at its ends": both(lambda xp, x: xp.clip(x, 0.0, 1.0), KINKS),
    "clip by tensors": both(lambda xp, x, low, high: xp.clip(x, low, high), ANYWHERE, OTHER - 1, OTHER + 0.5),
    "where": both(lambda xp, x, y: xp.where(x > 0, x, y), ANYWHERE, OTHER),
    "broadcast": both(lambda xp, x: xp.broadcast_to(x, (2, 3, 2, 4)), normal(3, 1, 4)),
    "reshape": both(lambda xp, x: x.reshape(4, 3), normal(2, 6)),
    "transpose": (lambda x: x.transpose(2, 0, 1), lambda x: x.permute(2, 0, 1), normal(2, 3, 4)),
    "slice": both(lambda xp, x: x[1::2, None, 2], normal(6, 4)),
    "reversed slice": (lambda x: x[4:0:-2, ::-1], lambda x: x[2:5:2].flip(0, 1), normal(6, 4)),
    "pad": (lambda x: sg.pad(x, ((1, 0), (2, 3))), lambda x: torch.nn.functional.pad(x, (2, 3, 1, 0)), normal(3, 4)),
    "reflected pad": (
        lambda x: sg.pad(x, ((0, 0), (2, 3)), "reflect"),
        lambda x: torch.nn.functional.pad(x, (2, 3), "reflect"),
        normal(3, 4),
    ),
    "concat": both(lambda xp, x, y: xp.concat([x, y, x], axis=1), normal(3, 4), normal(3, 2)),
    "take": both(lambda xp, x: x[ROWS], normal(3, 4)),
    "two index arrays": both(lambda xp, x: x[ROWS, ROWS], normal(3, 4)),
    "take_along_axis": (
        lambda x: sg.take_along_axis(x, PICKS, axis=1),
        lambda x: x.gather(1, torch.tensor(PICKS)),
        normal(3, 4),
    ),
    "assigned slice": both(lambda xp, x, y: assigned(x, (slice(1, 3), slice(0, 4, 2)), y), normal(3, 4), normal(2)),
    "assigned rows": both(lambda xp, x, y: assigned(x, ROWS[:2], y), normal(3, 4), normal(2, 4)),
    "scatter_add": (
        lambda x, y: sg.scatter_add(x, ROWS, y),
        lambda x, y: x.index_add(0, torch.tensor(ROWS % 3), y),
        normal(3, 4),
        normal(4, 4),
    ),
    **{
        f"scatter {ours}": (
            lambda x, y, ours=ours: sg.scatter(x, ROWS, y, combine=ours),
            lambda x, y, theirs=theirs: x.scatter_reduce(0, torch.tensor(ROWS % 3)[:, None].expand(4, 4), y, theirs),
            normal(3, 4),
            normal(4, 4),
        )
        for ours, theirs in (("multiply", "prod"), ("maximum", "amax"), ("minimum", "amin"))
    },
    "sum": both(lambda xp, x: x.sum((0, 2)), normal(2, 3, 4)),
    "mean": both(lambda xp, x: x.mean(1), normal(2, 3, 4)),
    "std": (lambda x: x.std(1, ddof=1), lambda x: x.std(1), normal(3, 4)),
    "max with ties": (lambda x: x.max(1), lambda x: x.amax(1), integers(5, 6)),
    "min with ties": (lambda x: x.min(), lambda x: x.amin(), integers(5, 6)),
    "prod with zeros": both(lambda xp, x: x.prod(1), np.float32([[1, 2, 3], [0, 2, 3], [0, 2, 0], [0, 0, 0]])),
    "cumulative_sum": (lambda x: sg.cumulative_sum(x, axis=1), lambda x: x.cumsum(1), normal(3, 4)),
    "cumulative_prod": (lambda x: sg.cumulative_prod(x, axis=1), lambda x: x.cumprod(1), integers(5, 6)),
    "sort": (lambda x: sg.sort(x, axis=0), lambda x: x.sort(0).values, normal(3, 4)),
    "topk": both(lambda xp, x: xp.topk(x, 2)[0], normal(3, 4)),
    "matmul": both(lambda xp, x, y: x @ y, normal(3, 5), normal(5, 7)),
    "broadcast matmul": both(lambda xp, x, y: x @ y, normal(2, 1, 3, 5), normal(4, 5, 2)),
    "shared left matmul": both(lambda xp, x, y: x @ y, normal(3, 5), normal(4, 5, 2)),
    "vector matmul": both(lambda xp, x, y: x @ y @ x, normal(5), normal(5, 5)),
    "einsum": both(lambda xp, x, y: xp.einsum("iij,jk->ki", x, y), normal(3, 3, 4), normal(4, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_primitives(backend, name):
    check_gradients(*CASES[name], second_order=backend == "cpu" and name != "scatter multiply")


def test_a_mask_that_selects(backend):
    check_gradients(lambda x: x[MASK], lambda x: x[torch.tensor(MASK)], normal(3, 4))


@pytest.mark.gpu
def test_many_gathers_of_one_row_add_up_on_the_device(backend):
    indices = np.random.default_rng(0).integers(0, 3, 5000)
    gradient = sg.grad(lambda x: sg.take(x, indices, axis=0).sum())(normal(4, 2))
    assert_same(gradient, np.repeat(np.bincount(indices, minlength=4)[:, None], 2, 1).astype(np.float32))


def test_double_precision(on_cpu):
    x = sg.asarray(ANYWHERE, dtype=sg.float64)
    gradient = sg.grad(lambda x: sg.tanh(x).sum())(x)
    assert gradient.dtype == sg.float64
    assert_close(gradient, 1 / np.cosh(x.numpy()) ** 2, 1e-14)
