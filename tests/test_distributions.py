"""choice, truncated_normal, gamma and poisson follow SciPy's distributions. The key is fixed."""

import numpy as np
import pytest
from scipy import stats

import shadergrad as sg
from tests.support import BACKENDS, assert_same, using

DRAWS, LEAST_P = 40_000, 1e-3


@pytest.fixture(params=[name if name == "cpu" else pytest.param(name, marks=pytest.mark.slow) for name in BACKENDS])
def key(request):
    with using(request.param):
        yield sg.random.key(7)


def columns(draw, key, *parameters):
    """For each setting its draws, all from one traced call."""
    traced = sg.jit(lambda key, *parameters: draw(key, *parameters, (DRAWS, len(parameters[0]))))
    return traced(key, *(sg.asarray(np.float32(values)) for values in parameters)).numpy().T


def test_truncated_normal(key):
    bounds = [(-2, 2), (0.5, np.inf), (-np.inf, np.inf), (2.9, 9), (3.1, 3.3), (8, np.inf), (-np.inf, -5)]
    for x, ends in zip(columns(sg.random.truncated_normal, key, *np.transpose(bounds)), bounds, strict=True):
        assert np.float32(ends[0]) <= x.min() and x.max() <= np.float32(ends[1])
        assert stats.kstest(x, stats.truncnorm(*ends).cdf).pvalue > LEAST_P, ends
    assert stats.kstest(sg.random.truncated_normal(key, -1, 2, DRAWS), stats.truncnorm(-1, 2).cdf).pvalue > LEAST_P


def test_gamma(key):
    shapes = [0.1, 0.9, 1, 2.5, 100, 1e7]
    for x, a in zip(columns(sg.random.gamma, key, shapes), shapes, strict=True):
        assert stats.kstest(np.float64(x), stats.gamma(a).cdf).pvalue > LEAST_P, a


@pytest.mark.slow
def test_poisson(key):
    means = [0.05, 1, 9.9, 10, 37.5, 1e4, 1e9]
    for x, mean in zip(columns(sg.random.poisson, key, means), means, strict=True):
        cuts = np.unique(stats.poisson.ppf(np.linspace(0.001, 0.999, 40), mean))[:-1]
        chances = np.diff(stats.poisson.cdf(cuts, mean), prepend=0, append=1)
        assert stats.chisquare(np.bincount(np.searchsorted(cuts, x)), chances * DRAWS).pvalue > LEAST_P, mean
    assert sg.random.poisson(key, sg.asarray([0, -1, np.nan])).tolist() == [0, -1, -1]
    for mean in (3, 30):
        assert sg.random.poisson(key, mean, DRAWS).mean().item() == pytest.approx(mean, rel=0.01)


def test_choice(key):
    p = np.float32([1, 0, 6, 3, 0])
    counts = np.bincount(sg.jit(lambda key, p: sg.random.choice(key, 5, DRAWS, p=p))(key, p), minlength=5)
    assert not counts[p == 0].any()
    assert stats.chisquare(counts[p > 0], np.array([0.1, 0.6, 0.3]) * DRAWS).pvalue > LEAST_P
    assert stats.chisquare(np.bincount(sg.random.choice(key, 7, DRAWS))).pvalue > LEAST_P
    assert sorted(sg.random.choice(key, 5, 3, replace=False, p=p).tolist()) == [0, 2, 3]
    table = np.arange(12, dtype=np.int32).reshape(2, 6)
    drawn = sg.random.choice(key, table, (2, 3), replace=False, axis=1)
    assert drawn.shape == (2, 2, 3)
    assert_same(np.sort(drawn.reshape(2, 6)), table)


def test_gradients():
    with using("cpu"):
        key = sg.random.key(0)
        slope = sg.grad(lambda low: sg.random.truncated_normal(key, low, np.inf, DRAWS).mean())(sg.asarray(0.0))
        assert slope.item() == pytest.approx(2 / np.pi, rel=0.02)
        with pytest.raises(NotImplementedError, match=r"^gamma: has no gradient"):
            sg.grad(lambda a: sg.random.gamma(key, a))(sg.asarray(2.0))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("choice", (3, 4, False)),
        ("choice", (0,)),
        ("choice", (3, 1, True, [0.5, 0.5])),
        ("choice", (2, 1, True, [-1, 2])),
        ("truncated_normal", (2, 1)),
        ("gamma", (-1.0,)),
        ("gamma", ([1, 2], 3)),
        ("poisson", (np.nan,)),
        ("poisson", (3e9,)),
    ],
)
def test_bad_parameters(name, arguments):
    with using("cpu"), pytest.raises(ValueError, match=f"^{name}: "):
        getattr(sg.random, name)(sg.random.key(0), *arguments)
