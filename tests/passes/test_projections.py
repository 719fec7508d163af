"""A transformer's decode step, written as its users would, runs in few launches and gives the cpu backend's results."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.shaders.kernels.tuned import linear_rows
from tests.shaders.kernels.packed_formats import random_packed
from tests.shaders.kernels.test_linear import normal
from tests.support import assert_close, kernels_run, limits, using

pytestmark = pytest.mark.gpu
nn, slow = sg.nn, pytest.mark.slow
WIDTH = 64


def matrix(rows, seed, dtype=np.float32, columns=WIDTH):
    return sg.asarray((np.random.default_rng(seed).standard_normal((rows, columns)) / 8).astype(dtype))


def launches(function, make_arguments, tolerance=1e-5):
    """The kernels under `jit`, whose results are checked against eager code on the CPU."""
    with using("cpu"):
        expected = sg.tree_leaves(function(*make_arguments()))
    results, names = kernels_run(sg.jit(function), *make_arguments())
    for result, right in zip(sg.tree_leaves(results), expected, strict=True):
        assert result.dtype == right.dtype
        assert_close(result, right, tolerance)
    return names


def assert_fused(names, expected):
    """Vulkan's least of 4 bindings leaves no room for it."""
    assert (sorted(names) == expected) == (limits().bindings > 4)


def gated(x, gains, gate, up, norm=lambda x, gains: nn.rms_norm(x, WIDTH, gains, 1e-5)):
    x = norm(x, gains)
    return nn.silu(nn.linear(x, gate)) * nn.linear(x, up)


@pytest.mark.parametrize(
    ("rows", "dtype", "tolerance"), [(1, sg.float16, 3e-3), pytest.param(3, sg.float32, 1e-5, marks=slow)]
)
def test_a_norm_and_a_gated_mlp(compute_backend, rows, dtype, tolerance):
    def arguments():
        gate = random_packed("symmetric", 44, WIDTH)[0]
        return matrix(rows, 0, dtype), sg.asarray(normal(WIDTH, dtype=dtype)), gate, matrix(44, 1, dtype)

    assert_fused(launches(gated, arguments, tolerance), ["linear_rows"])


@slow
def test_a_team_for_each_matrix(compute_backend, monkeypatch):
    def arguments():
        gate, up = random_packed("symmetric", 44, WIDTH)[0], random_packed("bytes", 44, WIDTH)[0]
        return matrix(1, 0), sg.asarray(normal(WIDTH)), gate, up

    monkeypatch.setattr(linear_rows, "_team", lambda *_: linear_rows.Team(32, 32, 1, 2))
    assert launches(gated, arguments) == ["linear_rows"]


@pytest.mark.parametrize("size", [1, 1e25, 0])
def test_a_written_out_norm(compute_backend, size):
    def written_out(x, gains):
        return gains * (x * (1 / sg.sqrt((x**2).mean(-1, keepdims=True) + 1e-5)))

    x, others = matrix(1, 0) * size, (sg.asarray(normal(WIDTH)), matrix(8, 1), matrix(8, 2))
    result, names = kernels_run(sg.jit(lambda *arguments: gated(*arguments, written_out)), x, *others)
    with using("cpu"):
        assert_close(result, gated(*(np.asarray(each, np.float64) for each in (x, *others))))
    assert_fused(names, ["linear_rows"])


@pytest.mark.parametrize("pairs", [8, pytest.param(4, marks=slow), pytest.param(6, marks=slow)])
@pytest.mark.parametrize("interleaved", [False, pytest.param(True, marks=slow)])
def test_queries_keys_and_values_go_into_a_cache(compute_backend, pairs, interleaved):
    def step(x, wq, wk, wv, bias, cos, sin, cache, position):
        q, k, v = nn.linear(x, wq), nn.linear(x, wk, bias), nn.linear(x, wv)
        q, k, v = (each.reshape(1, 1, -1, 16).transpose(0, 2, 1, 3) for each in (q, k, v))
        q, k = (nn.rotary_embedding(each, cos, sin, interleaved=interleaved) for each in (q, k))
        cache = sg.dynamic_update_slice(cache, sg.concat([k, v], axis=1), (0, 0, position, 0))
        return nn.softmax(q.reshape(4, 16)), cache

    def arguments():
        weights = matrix(64, 1), matrix(32, 2), random_packed("bytes", 32, WIDTH)[0], sg.asarray(normal(32))
        tables = (sg.asarray(f(normal(1, pairs))) for f in (np.cos, np.sin))
        return matrix(1, 0), *weights, *tables, sg.asarray(normal(1, 4, 16, 16)), sg.asarray(3)

    names = launches(step, arguments)
    if pairs % 4 == 0:
        assert_fused(names, ["copy", "linear_rows", "linear_rows", "softmax"])


@slow
@pytest.mark.parametrize("tables", [(4,), (3, 1, 4), (3, 4), (3, 3, 4)])
def test_each_row_has_its_angles(compute_backend, tables):
    def turned(x, w, cos, sin):
        return nn.rotary_embedding(nn.linear(x, w).reshape(3, 3, 8), cos, sin)

    names = launches(
        turned, lambda: (matrix(3, 0), matrix(24, 1), *(sg.asarray(f(normal(*tables))) for f in (np.cos, np.sin)))
    )
    assert (names == ["linear_rows"]) == (tables in ((4,), (3, 1, 4)))


def test_a_product_that_needs_another_stays_apart(compute_backend):
    def chained(x, a, b):
        first = nn.softmax(nn.linear(x, a))
        return nn.softmax(nn.linear(x, first.T * b)), first

    assert launches(chained, lambda: (matrix(1, 0), matrix(8, 1), matrix(8, 2))).count("linear_rows") == 2


def test_a_product_that_is_read_twice_is_kept(compute_backend):
    def both(x, gate, up, cos):
        a, b = nn.linear(x, gate), nn.linear(x, up)
        return nn.silu(a) * b, b, nn.rotary_embedding(a, cos, cos)

    launches(both, lambda: (matrix(1, 0), matrix(8, 1), matrix(8, 2), sg.asarray(normal(4))))


def test_work_on_both_sides_of_a_reshape_joins_the_product(compute_backend):
    rng = np.random.default_rng(0)
    x, w, bias = (rng.standard_normal(shape, np.float32) for shape in ((2, 9, 16), (16, 16), (16,)))
    y, names = kernels_run(sg.jit(lambda x, w, b: (x.reshape(18, 16) @ w + b).reshape(2, 9, 16) + x), x, w, bias)
    assert_fused(names, ["matmul_tiled"])
    assert_close(y, x @ w + bias + x)
