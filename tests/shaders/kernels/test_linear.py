"""Products with weights that lie as (out, in), packed or not, against NumPy."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.shaders.kernels.tuned import gemm, linear_rows
from shadergrad.shaders.kernels.tuned.cooperative import tiles
from tests.shaders.kernels.packed_formats import FORMATS, random_packed
from tests.support import assert_close, assert_same, counting, has_matrices, kernels_run, shaders_run, using

pytestmark = pytest.mark.gpu
slow = pytest.mark.slow
KERNEL_FORMATS = [name for name in FORMATS if name != "odd-groups"]


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def weights(name, rows, columns):
    if name in FORMATS:
        return random_packed(name, rows, columns)
    values = normal(rows, columns, dtype=getattr(sg, name))
    return sg.asarray(values), values.astype(np.float32)


def check(name, rows, depth, outputs, dtype=sg.float32, tolerance=1e-5):
    """Returns the names of the kernels."""
    x, bias, (w, values) = normal(rows, depth, dtype=dtype), normal(outputs, dtype=dtype), weights(name, outputs, depth)
    result, names = kernels_run(sg.jit(sg.nn.linear), sg.asarray(x), w, sg.asarray(bias))
    assert result.dtype == dtype
    assert_close(result, x.astype(np.float64) @ values.T + bias, tolerance)
    return names


@pytest.mark.parametrize("name", [name if name == "five-bits" else pytest.param(name, marks=slow) for name in FORMATS])
@pytest.mark.parametrize(("rows", "depth", "outputs"), [(1, 256, 19), (21, 70, 37)])
def test_each_format(backend, name, rows, depth, outputs):
    names = check(name, rows, depth, outputs)
    assert ("unpack" in names) == (name == "odd-groups" and backend != "cpu")


@slow
@pytest.mark.parametrize(("step", "sides"), [(16, 1), (32, 2)])
@pytest.mark.parametrize("name", KERNEL_FORMATS)
def test_long_steps(compute_backend, monkeypatch, name, step, sides):
    monkeypatch.setattr(linear_rows, "_team", lambda *_: linear_rows.Team(32, step, 1, sides))
    assert check(name, 1, 1152, 12) == ["linear_rows"]


@pytest.mark.parametrize(
    ("name", "rows", "depth", "dtype", "tolerance"),
    [
        ("float32", 1, 4104, sg.float32, 1e-5),
        pytest.param("float16", 2, 136, sg.float16, 2e-3, marks=slow),
        pytest.param("bfloat16", 3, 8, sg.float32, 1e-5, marks=slow),
        pytest.param("symmetric", 7, 72, sg.bfloat16, 1e-2, marks=slow),
    ],
)
def test_few_rows(compute_backend, name, rows, depth, dtype, tolerance):
    assert check(name, rows, depth, 20, dtype, tolerance) == ["linear_rows"]


@slow
@pytest.mark.parametrize("tile", gemm.TILES, ids=str)
@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"), [("float16", sg.float16, 2e-3), ("six-bits", sg.float32, 1e-5)]
)
def test_each_tile(compute_backend, monkeypatch, tile, name, dtype, tolerance):
    monkeypatch.setattr(gemm, "choose", lambda *_: (tile, 2))
    assert check(name, 70, 44, 131, dtype, tolerance) == ["linear_tiled", "sum_parts"]


@pytest.mark.parametrize("split", range(len(tiles.SPLITS)))
@pytest.mark.parametrize("name", ["float16", "five-bits", "bytes"])
def test_cooperative(monkeypatch, name, split):
    with using("vulkan"):
        if not has_matrices("float16"):
            pytest.skip("this device multiplies no float16 matrices")
        monkeypatch.setattr(tiles, "choose", lambda _, choices, tuning: (choices[split], 1 + split % 2))
        assert check(name, 70, 296, 132 + split % 3, sg.float16, 3e-3)[0] == "linear_cooperative"


@pytest.mark.parametrize(("depth", "longest"), [(288, 32), (272, 16), (264, 8)])
@pytest.mark.parametrize("name", KERNEL_FORMATS)
def test_cooperative_tiles_fetch_as_long_a_run_of_codes_as_groups_and_rows_allow(monkeypatch, name, depth, longest):
    with using("vulkan"):
        if not has_matrices("float16"):
            pytest.skip("this device multiplies no float16 matrices")
        monkeypatch.setattr(tiles, "choose", lambda _, choices, tuning: (choices[1], 1))
        assert check(name, 20, depth, 36, sg.float16, 3e-3) == ["linear_cooperative"]
        x, (w, _) = sg.asarray(normal(20, depth, dtype=sg.float16)), weights(name, 36, depth)
        _, shaders = shaders_run(sg.nn.linear, x, w)
        assert shaders["linear_cooperative"]["TILE"].longest_run == min(longest, FORMATS[name][1])


@pytest.mark.parametrize("scale_type", ["float16", "float32"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_cooperative_tiles_round_each_code_at_each_place_to_its_half(bits, scale_type):
    """With scales of half precision nothing else is rounded."""
    with using("vulkan"):
        if not has_matrices("float16"):
            pytest.skip("this device multiplies no float16 matrices")
        codes = (np.add.outer(np.arange(256), 3 * np.arange(64)) % 2**bits).astype(np.uint8)
        scales, zero = normal(256, 2, dtype=getattr(sg, scale_type)), 2 ** (bits - 1)
        w = sg.nn.PackedWeight(codes, scales, bits=bits, group_size=32, zero_points=zero)
        result, names = kernels_run(sg.nn.linear, sg.asarray(np.eye(64, dtype=np.float16)), w)
        each_scale = scales.astype(np.float64).repeat(32, 1).T
        exact = (codes.T.astype(np.float64) - zero) * each_scale
        assert names == ["linear_cooperative"]
        if scale_type == "float16":
            assert np.array_equal(result.numpy(), exact.astype(np.float16))
        assert (abs(result.numpy() - exact) <= 2**-11 * abs(exact) + 2**-15 * abs(each_scale) + 2**-25).all()


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_cooperative_tiles_make_no_nan_of_a_huge_or_infinite_scale(bits, half):
    """But for a code at the zero point, where zero meets the infinity. The depth ends within a slice."""
    with using("vulkan"):
        if not has_matrices(half):
            pytest.skip(f"this device multiplies no {half} matrices")
        zero, dtype = 2 ** (bits - 1), getattr(sg, half)
        codes, scales = np.full((40, 48), zero + 1, np.uint8), np.ones((40, 3), np.float32)
        codes[7], codes[9, 29] = zero - 1, zero
        scales[[3, 5, 7, 9, 39], [0, 1, 2, 1, 2]] = 2.0**122, -np.inf, np.inf, np.inf, np.inf
        w = sg.nn.PackedWeight(codes, scales, bits=bits, group_size=16, zero_points=zero)
        result, names = kernels_run(sg.nn.linear, sg.asarray(np.ones((20, 48), dtype)), w)
        with np.errstate(invalid="ignore", over="ignore"):
            sums = ((codes.astype(np.float32) - zero) * scales.repeat(16, 1)).sum(1).astype(dtype)
        assert names == ["linear_cooperative"]
        assert_same(result.numpy().astype(np.float32), np.broadcast_to(sums.astype(np.float32), (20, 40)))


def test_the_gradient_unpacks_nothing(backend):
    (w, values), x, g = random_packed("offsets", 22, 70), normal(9, 70), normal(9, 22)
    gradient, names = kernels_run(sg.jit(sg.grad(lambda x: (sg.nn.linear(x, w) * g).sum())), sg.asarray(x))
    assert_close(gradient, g @ values)
    assert "unpack" not in names


def test_a_new_size_needs_no_program(compute_backend):
    check("symmetric", 1, 256, 24), check("symmetric", 12, 64, 24)
    with counting() as counted:
        check("symmetric", 1, 224, 40), check("symmetric", 17, 96, 36)
    assert counted.programs_compiled == 0
