"""Several products of the same many rows on matrix hardware: two in one launch, or several in one wave."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.shaders.kernels.tuned.cooperative import tiles
from tests.shaders.kernels.test_linear import KERNEL_FORMATS, normal, weights
from tests.support import assert_close, assert_same, counting, has_matrices, kernels_run, using

pytestmark = pytest.mark.gpu
ONE_LAUNCH = ["linear_cooperative"]


@pytest.fixture(autouse=True)
def _on_matrices():
    with using("vulkan"):
        if not has_matrices("float16"):
            pytest.skip("this device multiplies no float16 matrices")
        yield


def gated(x, gate, up):
    return sg.nn.relu(sg.nn.linear(x, gate)) * sg.nn.linear(x, up)


def check_gated(first, second, rows, depth, outputs, function=None):
    """Returns the names of the kernels."""
    x, (gate, a), (up, b) = (
        normal(rows, depth, dtype=sg.float16),
        weights(first, outputs, depth),
        weights(second, outputs, depth),
    )
    if second == "float16":  # or else the two would be equal
        up, b = sg.flip(up, axis=0), b[::-1]
    result, names = kernels_run(function or sg.jit(gated), sg.asarray(x), gate, up)
    wide = x.astype(np.float64)
    assert_close(result, np.maximum(wide @ a.T, 0) * (wide @ b.T), 3e-3)
    return names


@pytest.mark.parametrize("split", range(len(tiles.SPLITS)))
@pytest.mark.parametrize(("first", "second"), [("float16", "float16"), ("offsets", "symmetric")])
def test_cooperative_pairs_with_each_tile(monkeypatch, first, second, split):
    monkeypatch.setattr(tiles, "choose", lambda _, choices, tuning: (choices[split], 1))
    assert check_gated(first, second, 70, 288, 132) == ONE_LAUNCH


@pytest.mark.parametrize(("first", "second"), list(zip(KERNEL_FORMATS, ["float16", *KERNEL_FORMATS], strict=False)))
def test_cooperative_pairs_of_two_formats(first, second):
    assert check_gated(first, second, 21, 136, 36) == ONE_LAUNCH


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_a_cooperative_pair_gives_what_two_launches_do(half):
    """Each product is rounded before the formula, which may have other operands of any type."""
    if not has_matrices(half):
        pytest.skip(f"this device multiplies no {half} matrices")
    x, (first, second) = normal(40, 64, dtype=getattr(sg, half)), normal(2, 24, 64, dtype=getattr(sg, half))
    bias, whole_mask = normal(24), normal(40, 24) > 0

    def formula(a, b, bias, mask):
        return sg.where(mask, a.astype(sg.float32) - b.astype(sg.float32), bias)

    def both(x, first, second, *others):
        return formula(sg.nn.linear(x, first), sg.nn.linear(x, second), *others)

    for mask in (whole_mask, whole_mask[0]):
        result, names = kernels_run(sg.jit(both), *map(sg.asarray, (x, first, second, bias, mask)))
        a, b = (sg.jit(sg.nn.linear)(x, w) for w in (first, second))
        assert names == ONE_LAUNCH
        assert_same(result, formula(a, b, sg.asarray(bias), sg.asarray(mask)).numpy())


def test_cooperative_products_stay_apart_if_they_are_split_or_end_in_a_part_of_a_quad(monkeypatch):
    assert check_gated("offsets", "symmetric", 20, 64, 34).count("linear_cooperative") == 2
    monkeypatch.setattr(tiles, "choose", lambda _, choices, tuning: (choices[0], 2))
    assert check_gated("offsets", "symmetric", 20, 256, 36).count("linear_cooperative") == 2


def test_a_cooperative_pair_needs_no_program_for_a_new_size():
    function = sg.jit(gated, dynamic=True)
    check_gated("offsets", "symmetric", 20, 64, 36, function)
    with counting() as counted:
        assert check_gated("offsets", "symmetric", 27, 64, 36, function) == ONE_LAUNCH
    assert counted.programs_compiled == 0


@pytest.mark.parametrize("packed", [False, True])
def test_cooperative_products_ignore_an_infinite_weight_of_another_column(packed):
    """The depth ends within a slice, so the last run is fetched again past it."""
    codes, levels = np.ones((12, 40), np.uint8), np.float32([0, 1, 2, np.inf])
    codes[5, -1] = 3
    w = sg.asarray(levels[codes].astype(np.float16))
    if packed:
        w = sg.nn.PackedWeight(codes, np.ones((12, 5), np.float32), bits=2, group_size=8, levels=levels)
    result, names = kernels_run(sg.jit(sg.nn.linear), sg.ones((20, 40), dtype=sg.float16).to_device("vulkan"), w)
    assert names == ONE_LAUNCH
    assert_same(result, np.broadcast_to(levels[codes].sum(1), (20, 12)).astype(np.float16))


def widths_planned_for(monkeypatch, function):
    widths, choose = set(), tiles.choose
    monkeypatch.setattr(tiles, "choose", lambda product, *rest: widths.add(product.columns) or choose(product, *rest))
    x, matrices = normal(20, 32, dtype=sg.float16), [normal(n, 32, dtype=sg.float16) / 8 for n in (32, 16, 24)]
    results = sg.jit(function)(x, *matrices)
    with using("cpu"):
        expected = [y.numpy() for y in function(*(sg.asarray(y.astype(np.float32)) for y in (x, *matrices)))]
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted, 5e-3)
    return widths


def test_cooperative_siblings_are_planned_as_one_product(monkeypatch):
    assert widths_planned_for(monkeypatch, lambda x, *ws: [sg.nn.linear(x, w) + 1 for w in ws]) == {72}


def test_a_cooperative_product_that_waits_or_comes_much_later_is_no_sibling(monkeypatch):
    def waiting(x, a, b, _):
        return [sg.nn.linear(x, b) + sg.cumulative_sum(sg.nn.linear(x, a), axis=0).max()]

    def late(x, a, b, _):
        y = sg.nn.linear(x, a)
        for _ in range(10):
            y = sg.nn.softmax(y, -1)
        return [y, sg.nn.linear(x, b)]

    assert widths_planned_for(monkeypatch, waiting) == widths_planned_for(monkeypatch, late) == {32, 16}
