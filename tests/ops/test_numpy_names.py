"""The functions beyond the standard, against their namesakes: eagerly, and traced."""

import re

import numpy as np
import pytest
import scipy.special
import torch

import shadergrad as sg
from tests.support import BACKENDS, as_numpy, assert_close, assert_same, using

inf, nan = np.inf, np.nan
_RNG = np.random.default_rng(0)
X = _RNG.normal(size=(4, 5, 6)).astype(np.float32)
HOLES = np.where(_RNG.random(X.shape) < 0.3, np.float32(nan), X)
HOLES[1, 2] = nan
COUNTS = _RNG.integers(0, 9, (4, 10)).astype(np.int32)
ODD = np.float32([nan, inf, -inf, 0, 1, -2.5])

BY_AXIS = ["sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "argmax", "count_nonzero", "sort", "flip"]
SKIPPING = ["sum", "prod", "mean", "var", "std", "max", "min", "cumsum", "cumprod"]

# Each use takes NumPy or shadergrad, and the arrays that follow it.
USES = {
    "median": (lambda xp, x: [xp.median(x), xp.median(x, 1), xp.median(x, (2, 0), keepdims=True)], X),
    "median of integers": (lambda xp, x: xp.median(x, -1), COUNTS),
    "median with NaN": (lambda xp, x: [xp.median(x, 0), xp.nanmedian(x, 2), xp.nanmedian(x)], HOLES),
    "quantile": (
        lambda xp, x, q: [xp.quantile(x, [[0, 0.3], [0.9, 1]], 1), xp.quantile(x, q, keepdims=True)],
        X,
        X[0, 0] % 1,
    ),
    "quantile methods": (
        lambda xp, x: [xp.quantile(x, [0.1, 0.5, 1], 1, method=m) for m in ("lower", "higher", "midpoint", "nearest")],
        COUNTS,
    ),
    "percentile": (
        lambda xp, x: [xp.percentile(x[0], 30), xp.nanpercentile(x, [5, 50], 2), xp.nanquantile(x, 0.25, 0)],
        HOLES,
    ),
    "nan_to_num": (lambda xp, x: [xp.nan_to_num(x), xp.nan_to_num(x, nan=7, posinf=8, neginf=-9)], ODD),
    "isclose": (
        lambda xp, x: [xp.isclose(x[:, None], x * 1.000002), xp.isclose(x, x + 0.1, 0, 0.2, True), xp.isclose(x, 1)],
        ODD,
    ),
    "isclose of integers": (
        lambda xp, n: xp.isclose(n[:, None], n, 0, 1),
        np.int32([2**30, 2**30 + 2, -(2**31), 0, 1]),
    ),
    "allclose": (lambda xp, x: [xp.allclose(x, x + 1e-3), xp.allclose(x, x + 1e-3, atol=1e-2)], X),
    "positional axis": (
        lambda xp, x: (
            [getattr(xp, name)(x, 1) for name in BY_AXIS]
            + [xp.stack([x, x], 2), xp.roll(x, 1, 2), xp.repeat(x, 2, 0), xp.take(x, [1], 2), xp.diff(x, 2, 0)]
        ),
        X,
    ),
    "ddof": (lambda xp, x: [xp.var(x, 0, ddof=1), xp.std(x, ddof=2)], X),
    "array": (lambda xp, x: [xp.array([x, x]), xp.array(x, xp.int32, ndmin=5), xp.zeros(2, xp.int32)], X),
    "joining": (
        lambda xp, x: [
            xp.concatenate([x, x], -1),
            xp.hstack([x, x]),
            xp.hstack([x[0, 0], 2.0]),
            xp.vstack([x[0], x[1, 1]]),
        ],
        X,
    ),
    "split": (lambda xp, x: [xp.split(x, 2), xp.split(x, [1, -2, 9], 2), xp.array_split(x, 4, 2)], X),
    "transpose": (lambda xp, x: [xp.transpose(x), xp.transpose(x, (1, 0, 2))], X),
    "products": (lambda xp, x: [xp.dot(x, x.mT), xp.dot(x, x[0, 0]), xp.dot(2, x), xp.outer(x[0], x[1, 1])], X),
    "diag": (lambda xp, x: [xp.diag(x), xp.diag(x, -2), xp.diag(x, 1), xp.diag(xp.outer(x[3:], x[3:]), 1)], ODD),
    "running": (lambda xp, x: [xp.cumsum(x), xp.cumprod(x, 1)], X),
    "nan reductions": (
        lambda xp, x: [getattr(xp, f"nan{name}")(x, axis) for name in SKIPPING for axis in (2, None)],
        HOLES,
    ),
    "nan spreads": (lambda xp, x: [xp.nanvar(x, (0, 1), ddof=1, keepdims=True), xp.nanstd(x, 0, ddof=1)], HOLES),
    "nan indices": (lambda xp, x: [xp.nanargmax(x), xp.nanargmin(x[0], 1, keepdims=True)], HOLES),
    "nan reductions of integers": (lambda xp, x: [getattr(xp, f"nan{name}")(x[:, :3], 1) for name in SKIPPING], COUNTS),
    "histogram": (
        lambda xp, x: [
            xp.histogram(x),
            xp.histogram(x, 7, (-1, 1), True),
            xp.histogram(x, [-1, 0, 0.25, 3], weights=xp.floor(x * 4)),
        ],
        X,
    ),
    "histogram at the edges": (
        lambda xp, n, x: [xp.histogram(n, 4), xp.histogram(n * 0, 3), xp.histogram(x, 10, (0, 1)), xp.histogram(x[:0])],
        COUNTS,
        np.float32([*np.arange(-1, 12) / 10, nan, inf]),
    ),
    "interp": (
        lambda xp, x, f: [
            xp.interp(x, [-1, 0, 0, 0.5, 1, 2], f),
            xp.interp(x, [-1, 1], [3, 5], left=-7, right=9),
            xp.interp(x, [0.9, 0.2, 1.5], f[:3], period=1),
            xp.interp([0, 1, 2, inf], [1], [4]),
        ],
        HOLES,
        X[0, 0],
    ),
    "convolve": (
        lambda xp, a, n: (
            [xp.convolve(a[:k], a[5:], mode) for mode in ("full", "same", "valid") for k in (4, 5)]
            + [xp.convolve(n * 1001, n[:3] * 4001), xp.convolve(a + 1j * a[::-1], a[:3] * (1 - 2j))]
        ),
        X.ravel()[:20],
        COUNTS[0],
    ),
    "gradient": (
        lambda xp, x, t: (
            [xp.gradient(x), xp.gradient(x, 0.5, axis=1, edge_order=2), xp.gradient(x[0, 0, :2])]
            + [xp.gradient(x, t, 2.0, axis=(1, 0), edge_order=order) for order in (1, 2)]
        ),
        X,
        np.float32([0, 1, 1.5, 3.5, 4]),
    ),
    "cov": (
        lambda xp, x, n: (
            [
                xp.cov(x[0]),
                xp.cov(x[0, 0]),
                xp.cov(x[0], x[1], False, True),
                xp.cov(x[0] + 1j * x[1], ddof=2),
                xp.cov(x[0], fweights=n, aweights=abs(x[1, 0])),
            ]
        ),
        X,
        COUNTS[0, :6],
    ),
    "windows": (
        lambda xp: (
            [getattr(xp, name)(n) for name in ("bartlett", "blackman", "hamming", "hanning") for n in (0, 1, 8)]
            + [xp.kaiser(9, 4.5)]
        ),
    ),
    "norm": (
        lambda xp, x: [
            xp.linalg.norm(x),
            xp.linalg.norm(x, 1, 1),
            xp.linalg.norm(x[0], inf),
            xp.linalg.norm(x, 1, (2, 0), True),
        ],
        X,
    ),
}
# These know no backend, so the quick run takes the CPU and one GPU.
ON_EACH = [name if name in ("cpu", "webgpu") else pytest.param(name, marks=pytest.mark.slow) for name in BACKENDS]


def assert_alike(actual, expected):
    """NumPy's doubles and 64-bit counts are float32 and int32 here."""
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
        return
    actual, expected = as_numpy(actual), np.asarray(expected)
    narrowed = {"float64": "float32", "complex128": "complex64", "int64": "int32"}
    assert (actual.shape, actual.dtype) == (expected.shape, narrowed.get(expected.dtype.name, expected.dtype))
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-6 if expected.dtype.kind in "fc" else 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about slices that are all NaN
@pytest.mark.parametrize("backend_name", ON_EACH)
@pytest.mark.parametrize("name", USES)
def test_against_numpy(name, backend_name):
    use, *arrays = USES[name]
    expected = use(np, *arrays)
    with using(backend_name):
        tensors = [sg.asarray(x) for x in arrays]
        assert_alike(sg.jit(lambda *xs: use(sg, *xs))(*tensors), expected)
        if backend_name == "cpu":
            assert_alike(use(sg, *tensors), expected)


@pytest.mark.gpu
def test_lgamma(backend):
    x = np.float32([*10.0 ** np.linspace(-37, 36, 500), *np.linspace(0.01, 12, 2000), 1, 2])
    np.testing.assert_allclose(sg.lgamma(x), scipy.special.gammaln(np.float64(x)), rtol=1e-6)
    x = np.float32(-_RNG.uniform(0, 30, 2000))
    np.testing.assert_allclose(sg.lgamma(x), scipy.special.gammaln(np.float64(x)), rtol=1e-6, atol=2e-6)
    assert_same(sg.lgamma(np.float32([0, -3, inf, -inf, nan, 3e38])), np.float32([inf, inf, inf, inf, nan, inf]))


@pytest.mark.parametrize("name", ["lgamma", "rsqrt", "logsumexp", "median", "quantile"])
def test_gradients_are_pytorchs(name):
    x = abs(X[0]) + 0.1 if name == "rsqrt" else X[0] * 3
    arguments = {"logsumexp": (1,), "quantile": (0.3, 1)}.get(name, ())
    theirs = torch.tensor(np.float64(x), requires_grad=True)
    expected = torch.quantile(theirs, 0.5) if name == "median" else getattr(torch, name)(theirs, *arguments)
    expected.sum().backward()
    with using("cpu"):
        value, gradient = sg.value_and_grad(lambda x: getattr(sg, name)(x, *arguments).sum())(sg.asarray(x))
    assert_close(value, expected.sum())
    assert_close(gradient, theirs.grad)


def test_rsqrt_and_logsumexp_at_the_extremes(backend):
    assert_alike(sg.rsqrt(np.float32([4, 0, -0.0, inf, -1])), np.float32([0.5, inf, -inf, 0, nan]))
    x = np.float32([[1000, 1000], [-inf, -inf], [inf, 1], [nan, 1], [-1000, -inf]])
    assert_alike(sg.logsumexp(x, 1), scipy.special.logsumexp(x, 1))
    b = np.float32([0, 2])
    assert_alike(sg.logsumexp(x[[0, 2]], 1, b, keepdims=True), np.log(2) + np.array([[1000], [1]]))
    assert_same(sg.logsumexp(sg.zeros((0, 2)), 0), np.float32([-inf, -inf]))


def test_quantiles_beside_infinities_and_in_long_slices():
    with using("cpu"):
        assert_same(sg.median([[1, 2, inf], [-inf, 1, 2], [inf, inf, 0]], 1), np.float32([2, 1, inf]))
        assert_same(sg.median([[1, inf], [-3e38, 3e38], [3e38, 3e38]], 1), np.float32([inf, 0, 3e38]))
        assert sg.quantile(sg.arange(1_000_001) // 900_000, 0.8999995).item() == pytest.approx(0.5)


def test_bincount(backend):
    x, weights = COUNTS.ravel(), X.ravel()[:40]
    assert_alike(sg.bincount(x), np.bincount(x))
    assert_alike(sg.bincount(x, weights, 12), np.bincount(x, weights, 12))
    assert_alike(sg.bincount([], minlength=2), np.zeros(2, int))
    assert_alike(sg.jit(lambda x: sg.bincount(x - 1, length=5))(sg.asarray(x)), np.bincount(x)[1:6])


def test_nan_reductions_at_the_extremes():
    with using("cpu"):
        assert sg.nanargmax([[nan, nan], [nan, -inf]], 1).tolist() == [-1, 1]
        assert_same(sg.nanstd([[10.1] * 7 + [nan], [inf, 1] * 4], 1), np.float32([0, nan]))
        assert_close(sg.nanstd([3e30, nan, -3e30]), 3e30)
        gradient = sg.grad(lambda x: sg.nansum(sg.nanmean(x, 1)) + sg.nanvar(x))(sg.asarray([[1, nan, 3], [nan] * 3]))
        assert_same(gradient, np.float32([[-0.5, 0, 1.5], [0, 0, 0]]))


def _masked_updates(x, y):
    mask, rows = y > 0, y[:, 0, 0] > 0
    x[mask] *= 2
    x[x < 0] = 1 - x[x < 0] ** 2
    x[mask] /= y[mask]
    x[rows] += y[0]
    x[1:, y[0, :, 0] > 0, 2] -= 3
    return x


def test_masked_updates_under_jit(backend):
    y = np.maximum(X[::-1], 0)
    assert_close(sg.jit(_masked_updates)(sg.asarray(X), sg.asarray(y)), _masked_updates(X.copy(), y))


def test_masked_updates_have_eager_codes_gradients():
    def gradients(x, y):
        return sg.grad(lambda both: _masked_updates(both[0] + 0, both[1]).sum())((x, y))

    with using("cpu"):
        inputs = sg.asarray(X), sg.maximum(X[::-1], 0)
        for traced, eager in zip(sg.jit(gradients)(*inputs), gradients(*inputs), strict=True):
            assert_close(traced, eager)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[x > 0],
        lambda x: {"kept": x[x > 0] * 2},
        lambda x: x[x > 0].sum(),
        lambda x: sg.exp(x[x > 0]),
        lambda x: x + x[x > 0],
        lambda x: x.__setitem__(x > 0, x[x > 1]),
        lambda x: x.__setitem__(x > 0, x[x > 0] + x),
        lambda x: x.__setitem__(slice(2), x[x > 0]),
    ],
)
def test_other_uses_of_a_traced_selection_are_refused(use):
    with using("cpu"), pytest.raises(sg.TracingError, match=r"^index: the result's shape depends"):
        sg.jit(use)(sg.asarray(X[0, 0]))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "split: can't cut", lambda x: sg.split(x, 3)),
        (ValueError, "dot: shapes", lambda x: sg.dot(x, x)),
        (ValueError, "diag: needs", lambda x: sg.diag(x)),
        (ValueError, "var: give correction or ddof", lambda x: sg.var(x, correction=1, ddof=1)),
        (ValueError, "quantile: q must be from 0 to 1", lambda x: sg.quantile(x, 50)),
        (ValueError, "quantile: method", lambda x: sg.quantile(x, 0.5, method="hazen")),
        (ValueError, "histogram: the range from nan", lambda x: sg.histogram(x * nan)),
        (ValueError, "histogram: the edges must be ascending", lambda x: sg.histogram(x, [1, 0])),
        (ValueError, "histogram: float32 can't tell", lambda x: sg.histogram(x + 1e9)),
        (ValueError, "histogram: weights", lambda x: sg.histogram(x, weights=[1])),
        (TypeError, "histogram: needs real data and a count", lambda x: sg.histogram(x, "auto")),
        (ValueError, "bincount: can't count the negative", lambda x: sg.bincount([1, -1])),
        (TypeError, "bincount: needs a vector of integers", lambda x: sg.bincount(x[0, 0])),
        (sg.TracingError, "bincount: the result's length", lambda x: sg.jit(sg.bincount)(sg.arange(3))),
        (ValueError, "interp: xp and fp", lambda x: sg.interp(x, [1, 2], [1])),
        (ValueError, "convolve: mode", lambda x: sg.convolve([1], [1], "circular")),
        (ValueError, "gradient: needs more than 1", lambda x: sg.gradient(x[:1])),
        (ValueError, "cov: needs one weight", lambda x: sg.cov(x[0], fweights=[1, 2])),
        (ValueError, "norm: needs one axis or two", lambda x: sg.linalg.norm(x, 1)),
    ],
)
def test_errors_say_what_is_wrong(error, message, call):
    with using("cpu"), pytest.raises(error, match="^" + re.escape(message)):
        call(sg.asarray(X))
