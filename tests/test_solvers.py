"""What the solvers of `linalg` promise on every backend: their arguments, their errors and their gradients."""

import numpy as np
import pytest
import scipy.linalg
import torch

import shadergrad as sg
from shadergrad import linalg
from tests.shaders.kernels.test_linalg import definite, normal
from tests.support import BACKENDS, assert_close, assert_same, counting, using

LinAlgError = np.linalg.LinAlgError
# Compiling the kernels is what takes time, so the quick tests do it for one backend.
_EACH = [pytest.param(name, marks=[pytest.mark.slow] * (name in ("webgpu", "opengl-compute"))) for name in BACKENDS]
SOLVERS_BACKENDS = pytest.mark.parametrize("backend", _EACH, indirect=True)


@pytest.fixture(params=_EACH)
def anywhere(request):
    """Only the fragment stage may fall back."""
    with using(request.param, strict=request.param != "opengl-fragment"):
        yield request.param


@pytest.fixture
def on_the_cpu():
    with using("cpu"):
        yield


def test_a_tiny_pivot_is_swapped_away(anywhere):
    assert_close(linalg.solve([[1e-9, 1], [1, 1]], [1, 2]), [1, 1], 1e-7)


@pytest.mark.parametrize("wrap", [lambda f: f, sg.jit], ids=["eager", "jit"])
def test_one_indefinite_matrix_in_a_batch_raises(anywhere, wrap):
    function, good = wrap(linalg.cholesky), np.float32([np.eye(2)] * 2)
    assert_same(function(sg.asarray(good)), good)
    with pytest.raises(LinAlgError, match=r"^cholesky: Matrix is not positive definite \(shape \(2, 2, 2\)\)$"):
        function(sg.asarray([np.eye(2), [[1, 2], [2, 1]]]))
    assert_same(function(sg.asarray(good)), good)


def test_a_solver_in_a_loop_and_of_a_constant(anywhere):
    a, b, fixed = definite(3, 4, 4), normal(4), sg.asarray(definite(4, 4))

    @sg.jit
    def chained(a, b):
        return sg.scan(lambda x, a: (linalg.solve(a, x), None), linalg.inv(fixed) @ b, a)[0]

    for _ in range(2):
        assert_close(chained(sg.asarray(a), sg.asarray(b)), np.linalg.solve(fixed.numpy() @ a[0] @ a[1] @ a[2], b))
    a[1] = 0
    with pytest.raises(LinAlgError, match=r"^solve: Singular matrix"):
        chained(sg.asarray(a), sg.asarray(b))


def outcome(function, *arrays):
    try:
        return [np.isfinite(part.numpy()).all() for part in sg.tree_leaves(function(*map(sg.asarray, arrays)))]
    except LinAlgError as error:
        return str(error)


def bad_matrices():
    rng = np.random.default_rng(0)
    yield from (np.zeros((3, 3)), np.ones((3, 3)), -np.eye(3), np.arange(1, 10).reshape(3, 3))
    yield from (np.full((3, 3), np.nan), np.diag([1, np.inf, 1]), np.diag([1, np.nan, 1]))
    for n in (3, 5, 5, 5, 5, 5, 5, 5, 40):
        x = rng.integers(-5, 6, (n, n - 1))
        yield x @ x.T
        yield rng.normal(size=(n, n))[[*range(n - 1), 0]]


@pytest.mark.parametrize("name", ["cholesky", "inv", "solve", "eigh", "svdvals"])
def test_bad_matrices_end_as_they_do_in_lapack(anywhere, name):
    for a in map(np.float32, bad_matrices()):
        arrays = (a, a[0])[: 1 + (name == "solve")]
        with using("cpu"):
            expected = outcome(getattr(linalg, name), *arrays)
        with sg.options(strict=False):
            assert outcome(getattr(linalg, name), *arrays) == expected, a


def test_what_float32_cannot_factorise_falls_back(anywhere):
    third = np.float32(1 / 3)
    hard = np.float32([np.eye(2), [[3, 1], [1, third]]])  # its determinant is 3e-8
    with sg.options(strict=False), counting() as counts:
        assert_close(linalg.inv(hard)[0], np.eye(2))
        assert_close(sg.jit(linalg.inv)(hard), np.linalg.inv(hard))
        assert_close(linalg.cholesky(hard)[1, 1, 1], np.linalg.cholesky(hard)[1, 1, 1])
    assert counts.fallbacks == (0 if anywhere == "cpu" else 3)


def test_strict_mode_refuses_that_and_lets_nan_through():
    with using("vulkan"):
        with pytest.raises(sg.BackendError, match=r"^solve: .*strict=False"):
            linalg.solve(np.float32([[1e-40]]), np.float32([1e-40]))
        assert np.isnan(linalg.solve(np.float32([[np.nan]]), np.float32([1])).item())


def test_singular_matrices_have_a_determinant_and_an_lu(anywhere):
    a = np.float32([[[1, 2], [2, 4]], [[0, 0], [0, 1]], [[0, 2], [3, 0]]])
    assert_same(linalg.det(a), np.float32([0, 0, -6]))
    assert_same(linalg.slogdet(a).sign, np.float32([0, 0, -1]))
    assert linalg.slogdet(a).logabsdet.tolist()[:2] == [-np.inf, -np.inf]
    p, lower, upper = (x.numpy() for x in linalg.lu(a))
    assert_same(p @ lower @ upper, a)
    assert np.isnan(linalg.det(np.float32([[1, np.nan], [2, 3]])).item())
    with pytest.raises(LinAlgError, match="Singular matrix"):
        linalg.solve_triangular(a[1], [1, 1])


@pytest.mark.parametrize("trans", [0, 1])
def test_lu_solve(anywhere, trans):
    a, b = normal(2, 6, 6), normal(3, 1, 6, 2)
    factors = linalg.lu_factor(a)
    assert_same(factors.pivots[1], scipy.linalg.lu_factor(a[1])[1].astype(np.int32))
    assert_close(linalg.lu_solve(factors, b, trans), np.linalg.solve(a.mT if trans else a, b), 1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_the_cpu_agrees_with_scipy(on_the_cpu, dtype):
    a, b = (
        sg.asarray(x + (1j * x[::-1] ** 2 if dtype is np.complex128 else 0), dtype=dtype)
        for x in (normal(41, 41), normal(41, 3))
    )
    gram, arrays = a @ sg.conj(a).T, (a.numpy(), b.numpy())
    for part in (a, a[:20], a[:, :20]):
        for ours, theirs in zip(linalg.lu(part), scipy.linalg.lu(part.numpy()), strict=True):
            assert_close(ours, theirs, 1e-12)
        assert_close(
            linalg.lstsq(part, b[: len(part)])[0], np.linalg.lstsq(part.numpy(), b[: len(part)].numpy())[0], 1e-10
        )
    for trans in "NTC":
        assert_close(
            linalg.lu_solve(linalg.lu_factor(a), b, trans),
            scipy.linalg.lu_solve(scipy.linalg.lu_factor(a.numpy()), b.numpy(), "NTC".index(trans)),
            1e-10,
        )
        for lower in (False, True):
            expected = scipy.linalg.solve_triangular(*arrays, trans, lower)
            assert_close(linalg.solve_triangular(a, b, trans, upper=not lower), expected, 1e-10)
    expected = np.linalg.solve(gram.numpy(), b.numpy())
    for factor, settings in [
        (linalg.cho_factor(gram), {}),
        (linalg.cho_factor(gram, lower=True), {}),
        (linalg.cholesky(gram), {}),
        (linalg.cholesky(gram, upper=True), {"upper": True}),
    ]:
        assert_close(linalg.cho_solve(factor, b, **settings), expected, 1e-8)


def test_empty_matrices(on_the_cpu):
    assert [x.shape for x in linalg.lu(np.zeros((2, 3, 0)))] == [(2, 3, 3), (2, 3, 0), (2, 0, 0)]
    assert linalg.solve_triangular(np.zeros((0, 0)), np.zeros(0)).shape == (0,)
    assert_same(linalg.lstsq(np.zeros((0, 2)), np.zeros(0)).solution, np.float32([0, 0]))


@pytest.mark.parametrize("dtype", [np.float16, sg.bfloat16])
def test_halves_keep_their_type(anywhere, dtype):
    a = np.array([[4, 2], [2, 5]], dtype)
    assert_same(linalg.cholesky(a), np.array([[2, 0], [1, 2]], dtype))
    assert_same(linalg.solve(a, a), np.eye(2, dtype=dtype))
    assert_same(linalg.lu(a).U, np.array([[4, 2], [0, 4]], dtype))
    assert {x.dtype for x in (*linalg.qr(a), *linalg.svd(a), *linalg.eigh(a), linalg.lstsq(a, a)[0])} == {a.dtype}


@pytest.mark.parametrize(
    ("name", "error", "call"),
    [
        ("solve_triangular", ValueError, lambda: linalg.solve_triangular(np.eye(2), np.ones(3))),
        ("solve_triangular", ValueError, lambda: linalg.solve_triangular(np.eye(2), np.ones(2), "X")),
        ("solve_triangular", ValueError, lambda: linalg.solve_triangular(np.eye(2), [1, 1], lower=True, upper=True)),
        ("cho_solve", ValueError, lambda: linalg.cho_solve(np.ones((2, 3)), np.ones(2))),
        ("lu", ValueError, lambda: linalg.lu(np.ones(3))),
        ("lu_solve", TypeError, lambda: linalg.lu_solve(np.eye(2), np.ones(2))),
        ("lu_solve", ValueError, lambda: linalg.lu_solve((np.eye(2), [0]), np.ones(2))),
        ("lu_solve", IndexError, lambda: linalg.lu_solve((np.eye(2), [1, 2]), np.ones(2))),
        ("lstsq", ValueError, lambda: linalg.lstsq(np.ones((3, 2)), np.ones(2))),
        ("lstsq", LinAlgError, lambda: linalg.lstsq(np.full((3, 2), np.nan), np.ones(3))),
    ],
)
def test_bad_arguments(on_the_cpu, name, error, call):
    with pytest.raises(error, match=f"^{name}: "):
        call()


def _square(x):
    k = min(x.shape[-2:])
    return x[..., :k, :k]


def _cho_solve(xp, x):
    factor = xp.linalg.cholesky(x @ x.mT + xp.asarray(definite(x.shape[-2], x.shape[-2])))
    return torch.cholesky_solve(x, factor) if xp is torch else linalg.cho_solve(factor, x)


def _lu_solve(xp, x):
    factors = xp.linalg.lu_factor(_square(x))
    return (
        torch.linalg.lu_solve(*factors, _square(x) ** 2) if xp is torch else linalg.lu_solve(factors, _square(x) ** 2)
    )


# Vectors are squared, because their signs are arbitrary.
DIFFERENTIATED = {
    "qr": lambda xp, x: xp.linalg.qr(x),
    "svd": lambda xp, x: [part**2 for part in xp.linalg.svd(x, full_matrices=False)],
    "lu": lambda xp, x: xp.linalg.lu(x)[1:],
    "pinv": lambda xp, x: [xp.linalg.pinv(x)],
    "lstsq": lambda xp, x: [xp.linalg.lstsq(x, x[..., :2] ** 2)[0]],
    "triangle": lambda xp, x: [
        xp.linalg.solve_triangular(_square(x) + 4, _square(x) ** 2, upper=upper) for upper in (True, False)
    ],
    "cho_solve": lambda xp, x: [_cho_solve(xp, x)],
    "lu_solve": lambda xp, x: [_lu_solve(xp, x)],
    "det": lambda xp, x: [xp.linalg.det(_square(x))],
}


def weighted(xp, parts):
    return sum((part * xp.asarray(normal(*part.shape))).sum() for part in parts)


def check_gradient(function, x, tolerance):
    theirs = torch.tensor(x, requires_grad=True)
    weighted(torch, function(torch, theirs)).backward()
    ours = sg.grad(lambda x: weighted(sg, function(sg, x)))(sg.asarray(x, dtype=x.dtype))
    assert_close(ours, theirs.grad, tolerance)


@pytest.mark.parametrize("shape", [(2, 4, 4), (2, 5, 3), (3, 5)], ids=str)
@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_gradients(on_the_cpu, name, shape):
    check_gradient(DIFFERENTIATED[name], normal(*shape).astype(float), 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_gradients_stay_on_the_device(name):
    with using("webgpu"):
        check_gradient(DIFFERENTIATED[name], normal(2, 5, 3), 1e-4)


def projection(columns):
    return columns @ columns.mT


@pytest.mark.parametrize(
    "function",
    [
        lambda x: projection(linalg.qr(x, mode="complete").Q[:, 1:]),
        lambda x: projection(linalg.svd(x).U[:, 2:]),
        lambda x: projection(linalg.svd(x.T).Vh[3:].T),
        lambda x: linalg.lstsq(x, x[:, 0] ** 2).singular_values + linalg.lstsq(x, x[:, 0] ** 2).residuals,
        lambda x: linalg.pinv(x[:, :2] @ x[:4, :2].T),
        lambda x: linalg.lstsq(x[:, :2] @ x[:4, :2].T, x**2).solution,
        sg.grad(lambda x: weighted(sg, [linalg.pinv(x), *linalg.qr(x), *linalg.lu(x), linalg.lstsq(x, x**2)[0]])),
    ],
    ids=["complete qr", "full u", "full vh", "the rest of lstsq", "pinv of low rank", "lstsq of low rank", "second"],
)
def test_gradients_against_differences(on_the_cpu, function):
    def loss(x):
        return weighted(sg, [function(x)])

    x, step = (sg.asarray(part, dtype=sg.float64) for part in normal(2, 5, 3))
    slope = (loss(x + 1e-6 * step) - loss(x - 1e-6 * step)) / 2e-6
    assert_close((sg.grad(loss)(x) * step).sum(), slope, 1e-6)


def test_equal_singular_values_have_a_gradient_where_it_exists(on_the_cpu):
    assert_close(sg.grad(lambda x: linalg.svd(x).S.sum())(sg.eye(3)), np.eye(3))
    assert_close(sg.grad(lambda x: linalg.pinv(x).sum())(sg.eye(3)), -np.ones((3, 3)))
