"""complex64 on every backend, with no fallback."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.extend import custom_op
from tests.ops.test_elementwise import taking
from tests.support import assert_close, assert_same, kernels_run, limits, run_on, small_integers

pytestmark = pytest.mark.gpu
inf, nan = np.inf, np.nan
BINARY = ["add", "subtract", "multiply", "divide", "pow", "equal", "not_equal"]
COMMON = ["multiply", "divide", "abs", "exp"]
FUNCTIONS = [name if name in COMMON else pytest.param(name, marks=pytest.mark.slow) for name in taking(sg.complex64)]


def joined(real, imag):
    z = np.empty(np.broadcast(real, imag).shape, np.complex64)
    z.real, z.imag = real, imag
    return z


def whole(*shape, seed=0):
    return joined(*small_integers(np.random.default_rng(seed), (2, *shape)))


@np.errstate(all="ignore")
def in_doubles(name, *operands):
    z = operands[0].astype(np.complex128)
    if name == "expm1":  # NumPy's own formula gives NaN where the standard has 0 or an infinity
        return np.where(np.isfinite(z) & (z.real < 700), np.expm1(z), np.exp(z) - 1)
    if name == "log1p":  # and this one loses small arguments
        return np.where(abs(z) < 1e-6, z - z * z / 2, np.log1p(z))
    if name == "reciprocal":
        return 1 / z
    return getattr(np, name)(z, *(x.astype(np.complex128) for x in operands[1:]))


def assert_agrees(name, *operands, ulps=8):
    """Each part is NaN or infinite where NumPy's is, and otherwise within `ulps` of the whole number's size."""
    actual, exact = getattr(sg, name)(*operands).numpy(), in_doubles(name, *operands)
    if exact.dtype == bool:
        return assert_same(actual, exact)
    with np.errstate(all="ignore"):
        expected = exact.astype(np.complex64 if exact.dtype.kind == "c" else np.float32)
        size = np.hypot(*(np.nan_to_num(part, posinf=0, neginf=0) for part in (exact.real, exact.imag)))
        assert actual.dtype == expected.dtype
        for ours, theirs in ((actual.real, expected.real), (actual.imag, expected.imag)):
            is_near = abs(ours - theirs) <= ulps * 2.0**-23 * size + 2.0**-126
            # Beside a NaN, the standard leaves the sign of an infinity open.
            is_same = np.where(np.isnan(expected), abs(ours) == abs(theirs), ours == theirs)
            wrong = ~(is_near | is_same | (np.isnan(ours) & np.isnan(theirs)))
            assert not wrong.any(), [x[wrong][:4] for x in (*operands, actual, expected)]
    return None


@pytest.mark.parametrize("name", FUNCTIONS)
def test_elementwise_functions(gpu_backend, name):
    rng = np.random.default_rng(0)
    parts = [0.0, -0.0, 0.5, 1, -1, -2, inf, -inf, nan]
    special = joined(*np.meshgrid(parts, parts)).ravel()
    usual = joined(*rng.normal(size=(2, 2000)) * 2)
    extreme = joined(*rng.choice([-1, 1], (2, 2000)) * 10.0 ** rng.uniform(-18, 18, (2, 2000)))
    if name == "pow":  # the error grows with the logarithm of the result
        finite = special[np.isfinite(special)]
        assert_agrees(name, *np.meshgrid(finite, finite), ulps=16)
        assert_agrees(name, usual, usual[::-1] / 4, ulps=16)
        assert_same(sg.pow(whole(50), 5), (whole(50).astype(complex) ** 5).astype(np.complex64))
    elif name in BINARY:
        assert_agrees(name, *np.meshgrid(special, special))
        assert_agrees(name, np.concatenate([usual, extreme]), np.concatenate([usual[::-1], extreme[::-1]]))
    else:
        far = joined([88.9, -88.9, 1, 0.6], [0.8, 0.8, 1e-30, 0.8])
        assert_agrees(name, np.concatenate([special, usual, extreme, far]))


def test_sizes_and_quotients_do_not_overflow_early(backend):
    z = np.complex64([3e30 + 4e30j, 3e-30 - 4e-30j])
    np.testing.assert_allclose(sg.abs(z), [5e30, 5e-30], rtol=1e-6)
    np.testing.assert_allclose(sg.divide(z, z), [1, 1], rtol=1e-6)


def test_casts_and_parts(backend):
    z = joined([1.5, -2.5, 0, 0, 300], [2, 0, 0, -1, -0.0])
    x = sg.asarray(z)
    for dtype in (sg.float32, sg.float16, sg.int32, sg.int64):
        assert_same(x.astype(dtype), z.real.astype(dtype))
        assert_same(sg.asarray(z.real.astype(dtype)).astype(sg.complex64), z.real.astype(dtype).astype(np.complex64))
    assert_same(x.astype(bool), z != 0)
    assert_same(sg.where(x.real > 0, x, 2 - 1j), np.where(z.real > 0, z, np.complex64(2 - 1j)))
    assert_close(sg.angle(x), np.angle(z), 1e-6)
    assert_close(sg.angle(x.real, deg=True), np.angle(z.real, deg=True), 1e-6)


USES = {
    "movement": lambda xp, z: xp.concat(
        [z.T[::-1, 1:], xp.pad(z.T[:, :2], ((0, 0), (1, 0)), constant_values=2j)], axis=1
    ),
    "indexing": lambda xp, z: xp.take_along_axis(z[[2, 0, 2]], xp.asarray([[1], [3], [0]]), axis=1),
    "mask": lambda xp, z: z[z.real > 0],
    "sums": lambda xp, z: z.sum(0) + z[:2].prod(0) + z.mean(),
    "running": lambda xp, z: z.cumsum(1) + z[:, :3].cumprod(1)[:, -1:],
    "products": lambda xp, z: z @ z.conj().T + xp.vecdot(z, z),
    "statistics": lambda xp, z: z.var(0) + z.std() + xp.linalg.vector_norm(z),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", USES)
def test_arrays(backend, name):
    z = whole(5, 71)
    assert_close(USES[name](sg, sg.asarray(z)), USES[name](np, z), 1e-6)


@pytest.mark.parametrize("rows", [5, pytest.param(3000, marks=pytest.mark.slow)])
def test_updates(backend, rows):
    z, new = whole(rows, 70), whole(3, 70, seed=1)
    x = sg.asarray(z) + 0
    for array in (x, z):
        array[1:4] = new
        array[[4, 0]] = new[:2]
        array[array.real > 2] = 1j
        array *= 1 + 1j
    np.add.at(z, [1, 1, 3], new)
    assert_same(x.at[[1, 1, 3]].add(new), z)


def test_a_large_product_is_one_real_product(gpu_backend):
    a, b = whole(2, 33, 41), whole(2, 41, 19, seed=1)
    product, names = kernels_run(sg.matmul, a, b)
    assert_same(product, a @ b)
    assert names.count("matmul_tiled") == (limits().bindings >= 6)


def test_a_formula_through_complex_numbers_is_one_launch(gpu_backend):
    x = np.linspace(-2, 2, 9, dtype=np.float32)
    result, names = kernels_run(sg.jit(lambda x: sg.abs(x * (1 + 2j) + 1)), sg.asarray(x))
    assert_close(result, abs(x * (1 + 2j) + 1), 1e-6)
    assert len(names) == 1


def test_gradients_are_not_conjugated(backend):
    z = whole(4) + 0.5
    assert_close(sg.grad(lambda z: (z * z.conj()).real.sum())(sg.asarray(z)), 2 * z.conj())


def test_a_custom_operation_keeps_its_numpy_form_for_complex_numbers(gpu_backend):
    twice = custom_op("twice", "x", wgsl="fn value(i: i32) -> f32 { return 2.0 * x_at(i); }", numpy=lambda x: 2 * x)
    with sg.options(strict=False):
        assert_same(twice(whole(3)), 2 * whole(3))


@pytest.mark.slow
def test_a_tensor_too_large_for_the_device_falls_back():
    code = """
        sg.configure(strict=False)
        for size in (8192, 8193):
            assert (sg.asarray(np.full(size, 1j)) * 2).tolist() == [2j] * size
            print(sg.stats().fallbacks)
    """
    assert run_on("opengl-fragment", code, SHADERGRAD_MAX_TEXTURE_SIZE="64").split() == ["0", "1"]
