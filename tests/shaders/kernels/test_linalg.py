"""The decompositions' kernels against LAPACK in float64, on both sides of a panel's 32 columns."""

import numpy as np
import pytest
import scipy.linalg

import shadergrad as sg
from shadergrad import linalg
from shadergrad.shaders.kernels.linalg import householder
from tests.support import assert_close, assert_same, counting, kernels_run, using

pytestmark = pytest.mark.gpu
slow = pytest.mark.slow


@pytest.fixture(params=["vulkan", *(pytest.param(name, marks=slow) for name in ("webgpu", "opengl-compute"))])
def device(request):
    """Compiling these kernels is what takes time, so the quick tests do it for one backend."""
    with using(request.param):
        yield request.param


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def definite(*shape):
    x = normal(*shape)
    return x @ x.mT / shape[-1] + np.eye(shape[-1], dtype=np.float32)


def with_singular_values(values, rows, columns):
    left, right = (np.linalg.qr(normal(side, len(values)).astype(float))[0] for side in (rows, columns + 1))
    return np.float32((left * values) @ np.linalg.qr(right[:columns])[0].T)


def shuffled(*shape):
    """Well conditioned, but only with pivoting."""
    return np.linalg.qr(normal(*shape))[0] @ definite(*shape)


def assert_orthonormal(columns):
    columns = np.asarray(columns, float)
    assert_close(columns.mT @ columns, np.broadcast_to(np.eye(columns.shape[-1]), (columns.mT @ columns).shape))


SQUARES = [(1, 1), (2, 3, 5, 5), (32, 32), (2, 33, 33), pytest.param((101, 101), marks=slow)]
SQUARES += [pytest.param((530, 530), marks=slow)]
OBLONGS = [(1, 1), (1, 4), (4, 1), (2, 3, 7, 5), (3, 5, 7), (50, 35), (35, 70), pytest.param((600, 65), marks=slow)]


@pytest.mark.parametrize("shape", SQUARES, ids=str)
def test_cholesky(device, shape):
    a, b = definite(*shape), normal(shape[-1], 3)
    factor = linalg.cholesky(np.where(np.tri(shape[-1], dtype=bool), a, np.nan))
    assert_close(factor, np.linalg.cholesky(a))
    assert_close(linalg.cho_solve(factor, b), np.linalg.solve(a, b))


@pytest.mark.parametrize("shape", SQUARES, ids=str)
def test_solve_inverse_and_determinant(device, shape):
    a, b = shuffled(*shape), normal(shape[-1])
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b), 3e-5)
    assert_close(linalg.inv(a), np.linalg.inv(a), 3e-5)
    sign, logarithm = linalg.slogdet(a)
    assert_same(sign, np.linalg.slogdet(a).sign)
    assert_close(logarithm, np.linalg.slogdet(a).logabsdet)
    assert_close(linalg.det(a / 1.7), np.linalg.det(a / 1.7), 1e-4)


@pytest.mark.parametrize(("shape", "width"), [((19, 16, 16), 1), ((131, 1, 1), 2), ((3, 31, 31), 7)], ids=str)
def test_small_systems_share_workgroups(device, shape, width):
    a, b = shuffled(*shape), normal(*shape[:-1], width)
    solution, names = kernels_run(linalg.solve, a, b)
    assert_close(solution, np.linalg.solve(a, b), 3e-5)
    assert names == ["solve_small"]
    a[-2, -1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        linalg.solve(a, b)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_solve_triangular_reads_one_triangle(device, lower, unit):
    a, b = definite(70, 70), normal(70, 37)
    is_read = np.tri(70, k=-unit, dtype=bool)
    junk = np.where(is_read if lower else is_read.T, a, np.nan)
    for trans in "NT":
        expected = scipy.linalg.solve_triangular(a.astype(float), b, trans, lower, unit)
        assert_close(linalg.solve_triangular(junk, b, trans, lower, unit), expected)


@pytest.mark.parametrize("shape", OBLONGS, ids=str)
def test_lu(device, shape):
    a = normal(*shape)
    for ours, theirs in zip(linalg.lu(a), scipy.linalg.lu(a.astype(float)), strict=True):
        assert_close(ours, np.broadcast_to(theirs, ours.shape), 3e-5)


@pytest.mark.parametrize("shape", OBLONGS, ids=str)
def test_qr(device, shape):
    a = normal(*shape)
    for mode in ("reduced", "complete")[: 1 + (shape[-2] < 100)]:
        for ours, theirs in zip(linalg.qr(a, mode=mode), np.linalg.qr(a, mode), strict=True):
            assert_close(ours, theirs, 3e-5)


@slow
def test_qr_of_a_very_tall_matrix_goes_by_pieces(device):
    a = normal(2, householder.MOST_ROWS + 77, 5)
    q, r = linalg.qr(a)
    assert_orthonormal(q)
    assert_close(q.numpy() @ r.numpy(), a)
    assert_close(abs(r), abs(np.linalg.qr(a).R))
    assert_close(linalg.svdvals(a), np.linalg.svdvals(a))


def check_eigh(a):
    values, vectors = (x.numpy().astype(float) for x in linalg.eigh(np.where(np.tri(a.shape[-1]), a, np.nan)))
    assert_close(values, np.linalg.eigvalsh(a))
    assert_orthonormal(vectors)
    assert_close((vectors * values[..., None, :]) @ vectors.mT, a)


def check_svd(a, full_matrices=False):
    left, values, right = (x.numpy().astype(float) for x in linalg.svd(a, full_matrices=full_matrices))
    k = values.shape[-1]
    assert [x.shape for x in (left, values, right)] == [x.shape for x in np.linalg.svd(a, full_matrices)]
    assert_close(values, np.linalg.svdvals(a))
    assert_orthonormal(left)
    assert_orthonormal(right.mT)
    assert_close((left[..., :k] * values[..., None, :]) @ right[..., :k, :], a)


@pytest.mark.parametrize("n", [1, 2, 7, 16, *(pytest.param(n, marks=slow) for n in (17, 45, 128))])
def test_eigh_and_svd(device, n):
    a = normal(3 if n < 100 else 1, n, n)
    check_eigh(a + a.mT)
    check_svd(a)


@pytest.mark.parametrize("shape", [(2, 9, 4), (2, 4, 9), (1, 5)], ids=str)
def test_svd_of_oblong_matrices(device, shape):
    check_svd(normal(*shape))
    check_svd(normal(*shape), full_matrices=True)


def test_equal_and_vanishing_values(device):
    spread = with_singular_values(np.logspace(0, -12, 8), 8, 8)
    for a in (np.zeros((8, 8)), np.ones((8, 8)), np.eye(8), np.eye(8)[::-1], np.eye(8, k=1), spread @ spread.T):
        a = np.float32(a)
        check_svd(a)
        check_eigh(a + a.T)
        q, r = linalg.qr(a)
        assert_orthonormal(q)
        assert_close(q.numpy() @ r.numpy(), a)


@pytest.mark.parametrize("scale", [1e-30, 1e30, 3e37])
def test_any_scale(device, scale):
    a, b = definite(6, 6) * np.float32(scale), normal(6) * np.float32(scale)
    assert_close(linalg.cholesky(a), np.linalg.cholesky(a))
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b))
    assert_close(linalg.slogdet(a).logabsdet, np.linalg.slogdet(a).logabsdet)
    assert_close(linalg.qr(a).R / scale, np.linalg.qr(a).R / scale)
    assert_close(linalg.svdvals(a) / scale, np.linalg.svdvals(a) / scale)
    assert_close(linalg.eigvalsh(a) / scale, np.linalg.eigvalsh(a) / scale)


def test_rows_and_columns_of_any_scale_raise_no_doubt(device):
    a, units = definite(6, 6), np.float32(np.logspace(-12, 12, 6))
    with sg.options(strict=False), counting() as counts:
        assert_close(linalg.inv(a * units) * units[:, None], np.linalg.inv(a))
        assert_close(linalg.inv(a * units[:, None]) * units, np.linalg.inv(a))
        assert_close(linalg.cholesky(a * units * units[:, None]) / units[:, None], np.linalg.cholesky(a))
        assert_close(linalg.qr(a * units**2).R / units**2, np.linalg.qr(a).R)
        assert_close(linalg.det(np.diag(np.float32([1e30, 1e30, 1e-30, -1e-25]))), -1e5)
    assert counts.fallbacks == 0


@pytest.mark.parametrize(
    "shape", [(9, 4), (4, 9), *(pytest.param(shape, marks=slow) for shape in [(200, 130), (130, 200)])], ids=str
)
def test_lstsq(device, shape):
    a, b = normal(*shape), normal(shape[0], 2)
    ours, theirs = linalg.lstsq(a, b), np.linalg.lstsq(a, b)
    assert_close(ours.solution, theirs[0], 3e-5)
    assert_close(ours.residuals, theirs[1])
    assert ours.rank.item() == theirs[2]
    assert_close(ours.singular_values, theirs[3] if min(shape) <= 128 else np.zeros(0))


@pytest.mark.parametrize("side", [6, pytest.param(130, marks=slow)])
def test_lstsq_without_full_rank_gives_the_shortest_solution(device, side):
    a, b = normal(side + 10, side), normal(side + 10)
    a[:, 3] = a[:, 0] * 2
    with sg.options(strict=False), counting() as counts:
        found = linalg.lstsq(a, b)
    assert (found.rank.item(), counts.fallbacks) == (side - 1, side > 128)
    assert_close(found.solution, np.linalg.lstsq(a, b, 1e-6)[0], 3e-5)


def test_a_doubtful_matrix_is_solved_again_and_its_neighbours_stand(device):
    a = np.float32([[[2, 1], [1, 3]], [[1, 3], [1 / 3, 1]], [[0, 1], [4, 0]]])  # the second is singular in float32
    b = normal(3, 2, 1)
    with sg.options(strict=False), counting() as counts:
        solutions = linalg.solve(a, b)
    assert counts.fallbacks == 1
    for found, wanted in zip((solutions + 0).numpy(), np.linalg.solve(a, b), strict=True):
        assert_close(found, wanted)


def test_only_the_doubts_are_read_back(device):
    a = sg.asarray(definite(4, 9, 9)) + 0
    with counting() as counts:
        linalg.solve(a, a)
    assert (counts.downloads, counts.uploads, counts.fallbacks) == (1, 0, 0)


@slow
def test_one_trace_serves_all_sizes(device):
    def function(a, b):
        return linalg.solve(a, b), linalg.cholesky(a), linalg.qr(a).R, linalg.eigvalsh(a), linalg.lu(a).U

    jitted = sg.jit(function, dynamic=True)
    with counting() as counts:
        for batch, n in [(2, 5), (3, 9), (2, 40), (4, 37)]:
            a, b = sg.asarray(definite(batch, n, n)), sg.asarray(normal(batch, n, 2))
            for ours, theirs in zip(jitted(a, b), function(a, b), strict=True):
                assert_close(ours, theirs)
    assert counts.traces == 1
