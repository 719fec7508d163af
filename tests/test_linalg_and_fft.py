"""The linalg and fft extensions against NumPy, and where each part runs."""

import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.strategies import axes_of, seeded, shapes, tensors
from tests.support import assert_close, assert_same, counting
from tests.test_solvers import SOLVERS_BACKENDS

inf = np.inf
batches = shapes(max_dims=2, min_side=1, max_side=2)
float_dtypes = st.sampled_from([sg.float32, sg.float64, sg.complex64, sg.complex128])


@pytest.fixture
def with_fallbacks(backend):
    with sg.options(strict=False):
        yield backend


def assert_matches(actual, expected):
    """Single results or tuples of them. The absolute term is for results that cancel to 0."""
    if isinstance(expected, tuple):
        assert actual._fields == expected._fields
        for parts in zip(actual, expected, strict=True):
            assert_matches(*parts)
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


def drawn(draw, dtype, shape):
    x = draw(tensors(dtype, shape, small=True)).numpy()
    return x + 1j * draw(tensors(dtype, shape, small=True)).numpy() if dtype.kind == "c" else x


def compare(module, name, *arrays, **settings):
    operands = [sg.asarray(x, dtype=x.dtype) for x in arrays]
    expected = getattr(getattr(np, module), name)(*arrays, **settings)
    assert_matches(getattr(getattr(sg, module), name)(*operands, **settings), expected)


def compare_up_to_signs(name, x, **settings):
    """The sign of an eigenvector or a singular vector is arbitrary, and so are the vectors of equal values."""
    ours, theirs = (getattr(xp.linalg, name)(xp.asarray(x, dtype=x.dtype), **settings) for xp in (sg, np))
    ours = type(ours)(*map(np.asarray, ours))
    assert ours._fields == theirs._fields
    assert [(part.shape, part.dtype) for part in ours] == [(part.shape, part.dtype) for part in theirs]
    left, values, right = ours if name == "svd" else (ours[1], ours[0], ours[1].conj().mT)
    assert_matches(values, theirs[name == "svd"])
    assert_close((left[..., : values.shape[-1]] * values[..., None, :]) @ right[..., : values.shape[-1], :], x)
    for products in (left.conj().mT @ left, right @ right.conj().mT):
        assert_close(products, np.broadcast_to(np.eye(products.shape[-1]), products.shape))


@pytest.mark.costly
def test_products_and_norms_stay_on_the_device(backend):
    @seeded(15)
    def _(draw):
        x = drawn(draw, sg.float32, draw(batches) + draw(shapes(2, 2, min_side=1, max_side=4)))
        offset, keepdims = draw(st.integers(-5, 5)), draw(st.booleans())
        compare("linalg", "diagonal", x, offset=offset)
        compare("linalg", "trace", x, offset=offset)
        compare("linalg", "outer", x.ravel(), x.ravel()[:2])
        compare("linalg", "cross", *(drawn(draw, sg.float32, shape) for shape in ((2, 3, 4), (3, 1))), axis=-2)
        for order in ("fro", 1, -1, inf, -inf):
            compare("linalg", "matrix_norm", x, ord=order, keepdims=keepdims)
        axis = draw(axes_of(x.ndim).filter(lambda axis: axis != ()))
        for order in (2, 0, 1, inf, -inf, 3, 0.5, -1):
            with np.errstate(divide="ignore"):
                compare("linalg", "vector_norm", x, ord=order, axis=axis, keepdims=keepdims)
        square, n = drawn(draw, sg.int32, (2, 3, 3)), draw(st.integers(0, 6))
        assert_same(sg.linalg.matrix_power(square, n), np.linalg.matrix_power(square, n))


@SOLVERS_BACKENDS
def test_decompositions_of_square_matrices(with_fallbacks):
    @seeded(12)
    def _(draw):
        dtype, batch, n = draw(float_dtypes), draw(batches), draw(st.integers(1, 4) | st.just(0))
        x = drawn(draw, dtype, (*batch, n, n))
        definite = x @ x.conj().mT + 9 * np.eye(n, dtype=dtype)
        for name in ("det", "slogdet", "inv", "eigvalsh", "cholesky"):
            compare("linalg", name, definite)
        compare_up_to_signs("eigh", definite)
        compare("linalg", "cholesky", definite, upper=True)
        compare("linalg", "solve", definite, drawn(draw, dtype, draw(st.sampled_from([(n,), (n, 2), (2, 1, 1, n, 3)]))))
        assert_close(sg.linalg.matrix_power(definite, -2), np.linalg.matrix_power(definite, -2))


@SOLVERS_BACKENDS
def test_decompositions_of_any_matrices(with_fallbacks):
    @seeded(12)
    def _(draw):
        x = drawn(draw, draw(float_dtypes), draw(batches) + draw(shapes(2, 2, min_side=1, max_side=4)))
        compare("linalg", "qr", x, mode=draw(st.sampled_from(["reduced", "complete"])))
        compare_up_to_signs("svd", x, full_matrices=draw(st.booleans()))
        compare("linalg", "svdvals", x)
        compare("linalg", "pinv", x, rtol=1e-3)
        for order in ("nuc", 2, -2):
            compare("linalg", "matrix_norm", x, ord=order)
        assert_same(sg.linalg.matrix_rank(sg.asarray(x, dtype=x.dtype)), np.int32(np.linalg.matrix_rank(x)))


@SOLVERS_BACKENDS
def test_integers_and_halves_are_decomposed_in_float32(with_fallbacks):
    assert_same(sg.linalg.inv([[2, 0], [0, 4]]), np.float32([[0.5, 0], [0, 0.25]]))
    assert_same(sg.linalg.det(np.float16([[2, 0], [0, 4]])), np.float16(8))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftn", "ifftn", "rfftn", "irfftn"])
def test_transforms(with_fallbacks, name):
    @seeded(10)
    def _(draw):
        dtype = draw(float_dtypes.filter(lambda dtype: (dtype.kind == "f") == (name in ("rfft", "ihfft", "rfftn"))))
        x = drawn(draw, dtype, draw(shapes(1, min_side=2, max_side=4)))
        axes = draw(st.permutations(range(x.ndim)))[: draw(st.integers(1, x.ndim))]
        sizes = draw(st.none() | st.tuples(*[st.integers(1, 6)] * len(axes)))
        settings = {"s": sizes, "axes": axes} if name[-1] == "n" else {"n": sizes and sizes[0], "axis": axes[0]}
        compare("fft", name, x, norm=draw(st.sampled_from(["backward", "ortho", "forward"])), **settings)


def test_frequencies_and_shifts_stay_on_the_device(backend):
    @seeded(15)
    def _(draw):
        n, d = draw(st.integers(1, 20)), draw(st.sampled_from([1.0, 0.1, 3]))
        assert_matches(sg.fft.fftfreq(n, d=d), np.float32(np.fft.fftfreq(n, d)))
        assert_matches(sg.fft.rfftfreq(n, d=d), np.float32(np.fft.rfftfreq(n, d)))
        x = drawn(draw, sg.float32, draw(shapes(1, min_side=1)))
        for name in ("fftshift", "ifftshift"):
            compare("fft", name, x, axes=draw(axes_of(x.ndim)))


@pytest.mark.parametrize("function", [sg.linalg.svd, sg.linalg.inv, sg.linalg.eigh])
def test_a_fallback_is_counted_and_refused_in_strict_mode(gpu_backend, function):
    x = sg.eye(3, dtype=sg.float32 if gpu_backend == "opengl-fragment" else sg.complex64)
    with pytest.raises(sg.BackendError, match=r"^(svd|inv|eigh): .*strict=False"):
        function(x)
    with sg.options(strict=False), counting() as counts:
        function(x)
    assert counts.fallbacks == 1


@SOLVERS_BACKENDS
def test_decompositions_under_jit(with_fallbacks):
    def rebuilt(x):
        left, values, right = sg.linalg.svd(x * 2, full_matrices=False)
        return (left * values) @ right

    for x in np.random.default_rng(0).normal(size=(2, 4, 3)):
        assert_close(sg.jit(rebuilt)(sg.asarray(x)), 2 * x)
