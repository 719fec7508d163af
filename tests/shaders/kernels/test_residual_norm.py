"""A split product's last launch, which takes in the residual and the RMS norm after it."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.shaders.kernels.tuned.cooperative import tiles
from tests.shaders.kernels.test_linear import normal, weights
from tests.support import assert_close, counting, has_matrices, kernels_run, using

pytestmark = pytest.mark.gpu
EPSILON = 1e-5


@pytest.fixture(autouse=True)
def split_into(monkeypatch):
    def split(parts):
        monkeypatch.setattr(tiles, "choose", lambda _, choices, tuning: (choices[0], parts))

    with using("vulkan"):
        if not has_matrices("float16"):
            pytest.skip("this device multiplies no float16 matrices")
        split(2)
        yield split


def block(x, w, residual, gains, following):
    total = residual + sg.nn.linear(x, w)
    normed = sg.nn.rms_norm(total, total.shape[-1], gains, EPSILON)
    return total, normed, sg.nn.linear(normed, following)


def check(rows, depth, columns, name="float16", has_gains=True, function=None, half=sg.float16, size=1):
    """Returns whether the launches were joined."""
    x, residual = normal(*rows, depth, dtype=half), (size * normal(*rows, columns)).astype(half)
    (w, values), (following, next_values) = weights(name, columns, depth), weights(half.name, 16, columns)
    gains = normal(columns, dtype=half)
    arguments = sg.asarray(x), w, sg.asarray(residual), sg.asarray(gains) if has_gains else None, following
    results, names = kernels_run(function or sg.jit(block), *arguments)
    total = residual.astype(np.float64) + x.astype(np.float64) @ values.T
    normed = (
        total / np.sqrt((total**2).mean(-1, keepdims=True) + EPSILON) * (gains.astype(np.float64) if has_gains else 1)
    )
    for result, expected in zip(results, (total, normed, normed @ next_values.T), strict=True):
        assert_close(result, expected, 3e-3 if half == sg.float16 else 2e-2)
    assert ("residual_norm" in names) != ("divide_by_rms" in names)
    return "residual_norm" in names


@pytest.mark.parametrize(("parts", "columns"), [(2, 40), (4, 1032), (5, 136), (3, 2056)])
@pytest.mark.parametrize("name", ["float16", "offsets"])
def test_cooperative_parts_residual_and_norm_in_one_launch(split_into, name, parts, columns):
    split_into(parts)
    assert check((19,), 64 * parts, columns, name)


def test_cooperative_norm_with_leading_axes_and_no_gains():
    assert check((2, 11), 128, 40, has_gains=False)


def test_cooperative_norm_of_rows_whose_squares_overflow():
    if not has_matrices("bfloat16"):
        pytest.skip("this device multiplies no bfloat16 matrices")
    for size in (1, 1e30):
        assert check((19,), 128, 40, "bfloat16", half=sg.bfloat16, size=size)


def test_cooperative_norm_stays_apart_for_whole_sums_and_long_rows(split_into):
    assert not check((19,), 128, 8200)
    split_into(1)
    assert not check((19,), 128, 40)


def test_cooperative_norm_keeps_a_nan_or_an_infinity_in_its_row():
    x, w, residual = (normal(*shape, dtype=sg.float16) for shape in ((19, 128), (40, 128), (19, 40)))
    residual[3, 5], residual[7, 39] = np.nan, np.inf
    arguments = [sg.asarray(each) for each in (x, w, residual, np.ones(40, np.float16), residual[8:])]
    results, names = kernels_run(sg.jit(block), *arguments)
    assert "residual_norm" in names
    for result, apart in zip(results, block(*arguments), strict=True):
        assert np.array_equal(np.isnan(result.numpy()), np.isnan(apart.numpy()))
        assert np.array_equal(np.isinf(result.numpy()), np.isinf(apart.numpy()))


def test_cooperative_norms_of_one_sum_share_its_product():
    def twice(x, w, residual, gains):
        total = residual + sg.nn.linear(x, w)
        return [sg.nn.linear(sg.nn.rms_norm(total, 128, each, EPSILON), w) for each in gains]

    x, w, residual, *gains = (
        sg.asarray(normal(*s, dtype=sg.float16) / 8) for s in ((19, 128), (128, 128), (1, 19, 128), (128,), (1, 128))
    )
    arguments = x[None], w, residual, [gains[0], gains[1][0]]
    results, names = kernels_run(sg.jit(twice), *arguments)
    assert names.count("residual_norm") == 1 and names.count("linear_cooperative") == 3
    for result, apart in zip(results, twice(*arguments), strict=True):
        assert_close(result, apart.numpy(), 3e-3)


def test_cooperative_norm_needs_no_program_for_a_new_size():
    function = sg.jit(block, dynamic=True)
    check((19,), 128, 40, function=function)
    with counting() as counted:
        assert check((23,), 128, 40, function=function)
    assert counted.programs_compiled == 0
