"""Gradients of the array functions, against PyTorch."""

import numpy as np
import pytest
import torch

import shadergrad as sg
from tests.support import assert_close, assert_same
from tests.test_solvers import SOLVERS_BACKENDS


def check(ours, theirs, *arrays, tolerance=2e-5):
    """The gradient of a randomly weighted sum of the result, for every argument."""
    arrays = [np.asarray(x, np.float32) for x in arrays]
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    result = theirs(*leaves)
    weights = np.random.default_rng(9).uniform(0.5, 1.5, tuple(result.shape)).astype(np.float32)
    expected = torch.autograd.grad((result * torch.tensor(weights)).sum(), leaves, materialize_grads=True)
    gradient = sg.grad(lambda *xs: sg.sum(ours(*xs) * weights), argnums=tuple(range(len(arrays))))
    for actual, wanted in zip(gradient(*map(sg.asarray, arrays)), expected, strict=True):
        assert_close(actual, wanted, tolerance)


def uniform(low, high, *shape):
    return np.random.default_rng(len(shape)).uniform(low, high, shape)


@pytest.mark.parametrize(
    ("names", "low", "high"),
    [
        ("abs asinh atan cos cosh erf exp expm1 negative positive sin sinh square tanh", -3, 3),
        ("acos asin atanh log1p tan", -0.9, 0.9),
        ("acosh log log2 log10 reciprocal sqrt", 1.1, 9),
    ],
)
def test_unary_functions(backend, names, low, high):
    for name in names.split():
        check(getattr(sg, name), getattr(torch, name), uniform(low, high, 9))


BINARY = "add atan2 copysign divide hypot logaddexp maximum minimum multiply pow remainder subtract"


@pytest.mark.costly
@pytest.mark.parametrize("name", BINARY.split())
def test_binary_functions(backend, name):
    x, y = uniform(0.2 if name == "pow" else -3, 3, 2, 5), uniform(-3, 3, 5)
    check(getattr(sg, name), getattr(torch, name), x, y)
    check(lambda y: getattr(sg, name)(1.5, y), lambda y: getattr(torch, name)(torch.tensor(1.5), y), y)


def test_at_the_corners(backend):
    check(lambda x: sg.clip(x, 0, 6), lambda x: x.clamp(0, 6), [-1, 0, 3, 6, 7])
    check(sg.clip, torch.clamp, [-1, 3, 7, 0], [0, 0, 0, 5], [6, 6, 6, 2])
    check(sg.pow, torch.pow, [0, 0, 2], [2, 0, 0])
    check(sg.linalg.vector_norm, torch.linalg.vector_norm, [0, 0, 0])
    check(sg.prod, torch.prod, [2, 0, 3])


def _definite(x):
    return x @ x.mT + 3 * (torch.eye(3) if isinstance(x, torch.Tensor) else sg.eye(3))


ON_THE_DEVICE = {
    "einsum": (lambda x: sg.einsum("bii,bij,cjk->kb", x, x, x), lambda x: torch.einsum("bii,bij,cjk->kb", x, x, x)),
    "tensordot": (
        lambda x: sg.tensordot(x, x, axes=([0, 1], [0, 2])),
        lambda x: torch.tensordot(x, x, ([0, 1], [0, 2])),
    ),
    "vecdot": (lambda x: sg.vecdot(x, x[0]), lambda x: torch.linalg.vecdot(x, x[0])),
    "tile": (lambda x: sg.tile(x, (2, 1)), lambda x: x.tile((2, 1))),
    "repeat": (lambda x: sg.repeat(x, [2, 0, 1], axis=1), lambda x: x.repeat_interleave(torch.tensor([2, 0, 1]), 1)),
    "roll": (lambda x: sg.roll(x, 2, axis=1), lambda x: x.roll(2, 1)),
    "tril": (sg.tril, torch.tril),
    "diff": (sg.diff, torch.diff),
    "std": (lambda x: sg.std(x, axis=1, correction=1), lambda x: x.std(1)),
    "cross": (lambda x: sg.linalg.cross(x[0], x[1]), lambda x: torch.linalg.cross(x[0], x[1])),
    "matrix_norm": (sg.linalg.matrix_norm, torch.linalg.matrix_norm),
}
SOLVERS_AND_TRANSFORMS = {
    "inv": lambda xp, x: xp.linalg.inv(_definite(x) + x),
    "solve": lambda xp, x: xp.linalg.solve(_definite(x) + x, x[0, :, :2]),
    "solve a vector": lambda xp, x: xp.linalg.solve(_definite(x) + x, x[0, 0]),
    "det": lambda xp, x: xp.linalg.det(x),
    "slogdet": lambda xp, x: xp.linalg.slogdet(x).logabsdet,
    "cholesky": lambda xp, x: xp.linalg.cholesky(_definite(x)),
    "upper cholesky": lambda xp, x: xp.linalg.cholesky(_definite(x), upper=True),
    "eigenvalues": lambda xp, x: xp.linalg.eigvalsh(_definite(x)) + xp.linalg.eigh(x + x.mT).eigenvalues,
    "eigenvectors": lambda xp, x: xp.linalg.eigh(_definite(x)).eigenvectors ** 2,
    "svdvals": lambda xp, x: xp.linalg.svdvals(x[:, :2]),
    "fft": lambda xp, x: xp.imag(xp.fft.ifft(xp.fft.fftn(x) ** 2, n=4)),
    "rfft": lambda xp, x: xp.abs(xp.fft.rfft(x, n=6, norm="ortho")),
    "irfft": lambda xp, x: xp.fft.irfftn(x[:, :2] + 1j * x[:, 1:]),
    "odd irfft": lambda xp, x: xp.fft.hfft(x[0] + 1j * x[1], n=5),
    "complex sign": lambda xp, x: xp.real((xp.sgn if xp is torch else xp.sign)(x[0] + 1j * x[1]) * (2 + 1j)),
}


@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_composite_functions(backend, name):
    check(*ON_THE_DEVICE[name], uniform(-1, 1, 2, 3, 3))


@SOLVERS_BACKENDS
@pytest.mark.parametrize("name", SOLVERS_AND_TRANSFORMS)
def test_decompositions_and_transforms(backend, name):
    function = SOLVERS_AND_TRANSFORMS[name]
    with sg.options(strict=False):
        check(lambda x: function(sg, x), lambda x: function(torch, x), uniform(-1, 1, 2, 3, 3), tolerance=1e-4)


@SOLVERS_BACKENDS
def test_the_determinant_has_a_gradient_where_it_is_zero_and_a_second_one(backend):
    x = uniform(-1, 1, 3, 3)
    with sg.options(strict=False):
        assert_close(sg.grad(sg.linalg.det)(sg.asarray([[1.0, 2], [2, 4]])), [[4, -2], [-2, 1]])
        check(sg.grad(sg.linalg.det), lambda x: torch.linalg.det(x) * torch.linalg.inv(x).mT, x, tolerance=1e-4)


def test_rounding_has_no_slope(backend):
    gradient = sg.grad(lambda x: sg.sum(sg.floor(x) + sg.sign(x) + x // 2))
    assert_same(gradient(sg.asarray([0.5, -1.5])), np.float32([0, 0]))


@pytest.mark.parametrize("name", ["qr", "svd", "pinv"])
def test_a_missing_gradient_is_an_error(name):
    with sg.options(device="cpu"), pytest.raises(NotImplementedError, match=f"^{name}: has no gradient for complex"):
        sg.grad(lambda x: sg.real(getattr(sg.linalg, name)(x * 1j)[0]).sum())(sg.eye(2))
