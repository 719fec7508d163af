"""Every elementwise function against NumPy: on drawn tensors, and on every pair of special values."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from benchmarks.accuracy import FAMILIES, worst_error
from tests.ops.strategies import FALLBACK_DTYPES, GPU_DTYPES, assert_agrees, seeded, shapes, tensors, xps
from tests.support import assert_same, counting

# For each group of functions: the number of operands, the kinds of type they take, and the error allowed in ulp.
_GROUPS = [
    (1, "biufc", 0, "isfinite isinf isnan"),
    (1, "iufc", 0, "abs conj imag negative positive real round sign square"),
    (1, "iuf", 0, "ceil floor signbit trunc"),
    (1, "biu", 0, "bitwise_invert logical_not"),
    (1, "fc", 6, "acos acosh asin asinh atan atanh cos cosh expm1 log log10 log1p log2 reciprocal sin sinh sqrt tan"),
    (1, "fc", 12, "tanh"),
    (1, "fc", 128, "exp"),
    (1, "f", 8, "erf"),
    (2, "biufc", 0, "add equal multiply not_equal"),
    (2, "iufc", 0, "subtract"),
    (2, "biuf", 0, "greater greater_equal less less_equal maximum minimum"),
    (2, "iuf", 0, "remainder"),
    (2, "iuf", 3, "floor_divide"),
    (2, "iufc", 12, "pow"),
    (2, "fc", 3, "divide"),
    (2, "f", 0, "copysign nextafter"),
    (2, "f", 6, "atan2 hypot logaddexp"),
    (2, "biu", 0, "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor"),
    (2, "iu", 0, "bitwise_left_shift bitwise_right_shift"),
]
FUNCTIONS = {name: (arity, kinds, ulps) for arity, kinds, ulps, names in _GROUPS for name in names.split()}


def taking(dtype):
    return [name for name, (_, kinds, _) in FUNCTIONS.items() if dtype.kind in kinds]


@np.errstate(all="ignore")
def reference(name, *operands):
    dtype = operands[0].dtype
    if name == "pow" and dtype.kind == "i":  # NumPy raises on a negative exponent, which truncates here
        x, y = operands
        return np.where(y < 0, np.where(np.isin(x, (1, -1)), x ** (y & 1), 0), x ** np.maximum(y, 0)).astype(dtype)
    if name == "nextafter":  # NumPy's float16 version returns the first of two equal numbers
        return np.where(np.equal(*operands), operands[1], np.nextafter(*operands))
    function = np.vectorize(math.erf, otypes=[float]) if name == "erf" else getattr(np, name)
    if dtype.kind != "f" or not FUNCTIONS[name][2] or name == "floor_divide":
        return np.asarray(function(*operands))
    # Flat and repeated, because NumPy swaps a lone exponent of 0.5 for a square root.
    wide = np.broadcast_arrays(*(x.astype(np.float64) for x in operands))
    return function(*(np.tile(x.ravel(), 2) for x in wide))[: wide[0].size].reshape(wide[0].shape).astype(dtype)


def check(name, *operands):
    arrays = [np.asarray(x) for x in operands]
    actual, expected = getattr(sg, name)(*operands).numpy(), reference(name, *arrays)
    ulps = min(FUNCTIONS[name][2], 1) if expected.dtype == np.float16 else FUNCTIONS[name][2]
    if name in ("maximum", "minimum") and expected.dtype.kind == "f":  # the standard leaves the sign of zero open
        actual, expected = actual + 0, expected + 0
    if name == "logaddexp":  # the sum cancels near 0, where only the absolute error is small
        actual, expected = (np.where(np.abs(expected) < 1, x + 2, x) for x in (actual, expected))
    try:
        assert_agrees(actual, expected, ulps)
    except AssertionError as error:
        raise AssertionError(f"{name} of {arrays}: {error}") from None


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        sizes = [
            0,
            1,
            2,
            3,
            7,
            8,
            31,
            32,
            33,
            63,
            64,
            2**24 + 1,
            2**31,
            2**32 - 1,
            2**32,
            3**30,
            info.max,
            info.max + 1,
        ]
        return np.array([v for size in sizes for v in (size, -size) if info.min <= v <= info.max], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_normal, 1e-4, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 17, 18, 100, 6e4, info.max / 8, np.inf]
    real = np.array([np.nan, *sizes, *(-size for size in map(float, sizes))], info.dtype)
    if dtype.kind == "f":
        return real
    return np.array([complex(a, b) for a in (0, -0.0, 0.5, -2, np.inf, np.nan) for b in (0, -0.0, 1, np.inf)], dtype)


def check_special_values(dtype):
    values = special_values(dtype)
    for name in taking(dtype):
        check(name, *(sg.asarray(grid, dtype=dtype) for grid in np.meshgrid(*[values] * FUNCTIONS[name][0])))


def check_drawn_values(dtype, examples):
    @seeded(examples)
    def _(draw):
        shape = draw(shapes(max_dims=2, min_side=2, max_side=6))
        operands = [draw(tensors(dtype, shape)) for _ in range(2)]
        for name in taking(dtype):
            check(name, *operands[: FUNCTIONS[name][0]])


_COMMON = (sg.bool, sg.int32, sg.float32)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "dtype", [d if d in _COMMON else pytest.param(d, marks=pytest.mark.slow) for d in GPU_DTYPES], ids=str
)
def test_special_and_drawn_values(backend, dtype):
    check_special_values(dtype)
    check_drawn_values(dtype, 15)


@pytest.mark.parametrize("dtype", [dtype for dtype in FALLBACK_DTYPES if dtype != sg.complex64], ids=str)
def test_other_types_are_counted_fallbacks(backend, dtype):
    with sg.options(strict=False), counting() as counts:
        check_special_values(dtype)
        check_drawn_values(dtype, 3)
    assert (counts.fallbacks > 0) == (backend != "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.functions.replace(" ", "-"))
def test_accuracy(backend, family):
    errors = {name: worst_error(name, family.limit) for name in family.functions.split()}
    assert max(errors.values()) <= family.bound, errors


@pytest.mark.gpu
def test_exact_results_are_exact(backend):
    whole = np.arange(1, 4097, dtype=np.float32)
    assert_same(sg.sqrt(whole * whole), whole)
    assert_same(sg.divide(whole * whole[::-1], whole), whole[::-1])
    assert_same(sg.hypot(3 * whole, 4 * whole), 5 * whole)
    assert_same(sg.pow(whole * whole, np.full_like(whole, 0.5)), whole)
    exponents = np.arange(-126, 128, dtype=np.float32)
    powers = np.ldexp(np.float32(1), exponents.astype(np.int32))  # NumPy's exp2 is inexact on some processors
    assert_same(sg.pow(np.full_like(exponents, 2), exponents), powers)
    assert_same(sg.log2(powers), exponents)
    assert_same(sg.log10(np.float32([10**n for n in range(11)])), np.arange(11, dtype=np.float32))


@pytest.mark.gpu
def test_float_floor_division_matches_numpy(backend):
    rng = np.random.default_rng(0)
    y = rng.choice([0.1, -0.1, 0.3, 3, -7, 1e-30, 1e30], 20_000).astype(np.float32)
    x = (y * rng.integers(-50_000, 50_000, y.size) / 2).astype(np.float32)
    assert_agrees(sg.floor_divide(x, y), x // y)
    assert_agrees(sg.remainder(x, y), x % y)


@pytest.mark.gpu
def test_subnormal_numbers_are_stored_and_compared(backend):
    x = np.float32([1e-45, -1e-40, 0, 1e-39])
    y = x[::-1].copy()
    for name in ("less", "equal", "greater_equal", "copysign", "nextafter"):
        assert_same(getattr(sg, name)(x, y), getattr(np, name)(x, y))
    assert_same(sg.asarray(x).astype(bool), x != 0)
    assert_agrees(sg.log(np.abs(x[[0, 1, 3]])), np.log(np.abs(x[[0, 1, 3]])), ulps=4)


def test_nextafter_visits_every_float16(backend):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for end in (np.inf, -np.inf):
        check("nextafter", x, np.full_like(x, end))


def test_broadcasting(backend):
    @seeded(12)
    def _(draw):
        condition, first, second = draw(xps.mutually_broadcastable_shapes(3, max_dims=3, min_side=1)).input_shapes
        c, x, y = draw(tensors(sg.bool, condition)), draw(tensors(sg.float32, first)), draw(tensors(sg.float32, second))
        assert_agrees(sg.where(c, x, y), np.where(c, x, y))


@pytest.mark.parametrize("dtype", [sg.int32, sg.int64, sg.float32], ids=str)
def test_clip(backend, dtype):
    @seeded(8)
    def _(draw):
        x, low, high = (draw(tensors(dtype, (3, 4))) for _ in range(3))
        low, high = draw(st.sampled_from([(low, high), (None, high), (low, None), (-2, 2), (None, None)]))
        limits = [limit.numpy() if isinstance(limit, sg.Tensor) else limit for limit in (low, high)]
        assert_same(sg.clip(x, low, high), np.clip(x.numpy(), *limits))


def test_clip_keeps_the_type_of_its_first_argument(backend):
    x = np.int8([-100, 0, 100])
    assert_same(sg.clip(x, -1000, 50), np.int8([-100, 0, 50]))
    assert_same(sg.clip(x, np.int32([-1000, 5, 0]), None), np.int8([-100, 5, 100]))
    assert_same(sg.clip(x.astype(np.float16), np.float32([1, 1, 1])), np.float16([1, 1, 100]))
    assert_same(sg.clip(x, 0.5), np.float32([0.5, 0.5, 100]))


def test_a_new_python_number_compiles_nothing(gpu_backend):
    x = sg.asarray(np.float32([1, 2, 3]))

    def results(n):
        made = [sg.full(3, n), sg.arange(n, 4.5 * n, 0.5), sg.linspace(-n, n, 3), sg.eye(3, k=int(n) % 2)]
        return [y.numpy() for y in (x * n, n - x, x**n, x > n, sg.clip(x, n, 9), sg.where(x > 1, x, n), *made)]

    results(2.0)
    with counting() as counts:
        for number in (0.5, 1.0, 3.0, 7.25):
            results(number)
    assert counts.programs_compiled == 0
