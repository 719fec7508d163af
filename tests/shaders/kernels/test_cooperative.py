"""Products and attention on matrix hardware, against PyTorch. `make test-mesa26` has a driver for them."""

from functools import partial

import numpy as np
import onnx.parser
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from shadergrad.core.runtime.backend import MatrixShape
from shadergrad.core.spec import round_up
from shadergrad.shaders import family
from shadergrad.shaders.kernels.tuned import gemm
from shadergrad.shaders.kernels.tuned.cooperative import tiles
from shadergrad.shaders.spirv import spirv_module
from tests.shaders.kernels.cases import convolution, random_dense_convolutions
from tests.spirv_val import is_recent, spirv_errors
from tests.support import (
    assert_close,
    assert_same,
    counting,
    has_matrices,
    kernels_run,
    runtime,
    shaders_run,
    small_integers,
    using,
)

pytestmark = pytest.mark.gpu

DTYPES = {"float16": sg.float16, "bfloat16": sg.bfloat16}
TOLERANCES = {"float16": 1e-3, "bfloat16": 8e-3}
each_split = pytest.mark.parametrize("split", tiles.SPLITS, ids=lambda split: "-".join(map(str, split)))


@pytest.fixture
def _vulkan():
    with using("vulkan"):
        yield


def require(name):
    if not has_matrices(name):
        pytest.skip(f"this device multiplies no {name} matrices")
    return DTYPES[name]


@pytest.fixture(params=DTYPES)
def half(request, _vulkan):
    return require(request.param)


@pytest.fixture
def float16(_vulkan):
    return require("float16")


def assert_rounded(actual, exact, dtype):
    """Exactly `exact`, rounded once."""
    assert actual.dtype == dtype
    assert_same(actual.numpy().astype(np.float32), np.asarray(exact).astype(dtype).astype(np.float32))


def check_matmul(a, b, dtype):
    product, names = kernels_run(sg.matmul, a.astype(dtype), b.astype(dtype))
    assert "matmul_cooperative" in names
    assert_rounded(product, torch.tensor(a) @ torch.tensor(b), dtype)


def in_type(case, dtype):
    return case._replace(x=case.x.astype(dtype), w=case.w.astype(dtype), dy=case.dy.astype(dtype))


def force(monkeypatch, split, parts):
    def choose(product, offered, tuning):
        if not (found := [tile for tile in offered if tile.split == split]):
            pytest.skip("this tile doesn't fit the device")
        return found[0], parts

    monkeypatch.setattr(tiles, "choose", choose)


def run_with_split(kernel, split, parts, function, *args):
    """The function's result, from a launch of `kernel` that had this tile, and split the depth if `parts` says so."""
    with pytest.MonkeyPatch.context() as patch:
        force(patch, split, parts)
        result, shaders = shaders_run(function, *args)
    assert shaders[kernel]["TILE"].split == split
    assert ("sum_parts" in shaders) == (parts > 1)
    return result


def convolution_runs(case):
    """For each kernel: its name, the answer, a function, and its arguments."""
    conv = partial(sg.nn.conv2d, **case.settings)
    backprop_filter = sg.grad(lambda w, x, dy: (conv(x, w) * dy).sum())
    backprop_input = partial(sg.nn.conv2d_backprop_input, input_shape=case.x.shape, **case.settings)
    return [
        ("conv2d_cooperative", case.y, conv, case.x, case.w),
        ("conv2d_backprop_input_cooperative", case.dx, backprop_input, case.dy, case.w),
        ("conv2d_backprop_filter_cooperative", case.dw, backprop_filter, case.w, case.x, case.dy),
    ]


def test_matmul_of_random_shapes(half):
    rng = np.random.default_rng(1)
    for batch_a, batch_b in [((), ()), ((3,), (3,)), ((2, 3), ()), ((), (2,)), ((2, 1), (3,))] * 3:
        rows, depth, columns = rng.integers([9, 1, 8], [100, 300, 100]).tolist()
        check_matmul(
            small_integers(rng, (*batch_a, rows, depth)), small_integers(rng, (*batch_b, depth, columns)), half
        )


@each_split
def test_matmul_with_every_tile_whole_and_split(half, split):
    rng = np.random.default_rng([2, *split])
    for parts, depth, columns in [(1, 260, 268), (3, 1104, 131)]:
        a, b, bias = (small_integers(rng, shape) for shape in ((2, 261, depth), (2, depth, columns), (columns,)))
        arrays = (x.astype(half) for x in (a, b, bias))
        result = run_with_split("matmul_cooperative", split, parts, lambda a, b, c: sg.nn.relu(a @ b + c), *arrays)
        assert_rounded(result, np.maximum((a @ b).astype(half).astype(np.float32) + bias, 0), half)


def test_random_convolutions_and_their_backprops(half):
    for case in random_dense_convolutions(seed=3, count=14):
        for kernel, expected, function, *args in convolution_runs(in_type(case, half)):
            result, names = kernels_run(function, *map(sg.asarray, args))
            assert kernel in names
            assert_rounded(result, expected, half)


@each_split
def test_convolutions_with_every_tile(float16, split):
    rng = np.random.default_rng([4, *split])
    case = convolution(rng, (4, 72, 23, 17), 136, (3, 3), stride=(2, 1), padding=((1, 1), (1, 0)), layout="NHWC")
    for index, (kernel, expected, *call) in enumerate(convolution_runs(in_type(case, float16))):
        parts = 1 + 2 * ((index + tiles.SPLITS.index(split)) % 2)
        assert_rounded(run_with_split(kernel, split, parts, *call), expected, float16)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_pointwise_convolution_is_a_matmul(float16, layout):
    case = in_type(convolution(np.random.default_rng(5), (2, 24, 5, 8), 16, (1, 1), layout=layout), float16)
    for run, expected in ((case.run, case.y), (case.run_backprop_input, case.dx)):
        result, names = kernels_run(run)
        assert "matmul_cooperative" in names
        assert_rounded(result, expected, float16)


def test_a_convolution_takes_its_bias_residual_and_activation_along(half):
    rng = np.random.default_rng(6)
    case = convolution(rng, (2, 8, 7, 9), 12, (3, 3), padding=((1, 1), (1, 1)), layout="NHWC")
    w, bias = case.w.astype(half), small_integers(rng, (12,))
    block = sg.jit(lambda x, skip: sg.nn.relu(sg.nn.conv2d(x, w, bias.astype(half), **case.settings) + skip))
    arrays = case.x.astype(half), case.dy.astype(half)
    block(*arrays)
    result, names = kernels_run(block, *arrays)
    assert names == ["conv2d_cooperative"]
    assert_rounded(result, np.maximum(case.y + bias + case.dy, 0), half)


def test_sums_are_float32(half):
    b = np.repeat(np.array([60] * 32 + [-60] * 31 + [-59], np.float32)[:, None], 16, 1)
    check_matmul(np.full((16, 64), 60, np.float32), b, half)
    check_matmul(np.ones((16, 4100), np.float32), np.ones((4100, 16), np.float32), half)


def test_a_depth_past_the_drivers_loop_limit(float16, monkeypatch):
    force(monkeypatch, tiles.SPLITS[0], 1)
    rng = np.random.default_rng(7)
    check_matmul(small_integers(rng, (9, 70_000)), small_integers(rng, (70_000, 8)), float16)


@pytest.mark.parametrize("depth", [19, 20, 24])
def test_nan_stays_in_its_own_matrix_row_and_column(half, depth):
    rng = np.random.default_rng(8)
    a, b = small_integers(rng, (3, 17, depth)), small_integers(rng, (3, depth, 33))
    a[1] = b[1] = a[2, 16, 0] = b[2, 0, 32] = np.nan
    check_matmul(a, b, half)


def test_nan_stays_in_its_own_image_and_group(float16):
    case = convolution(np.random.default_rng(9), (2, 10, 6, 7), 12, (3, 3), padding=((1, 1),) * 2, groups=2)
    case.x[1] = case.dy[1] = case.x[0, 5:] = case.dy[0, 6:] = np.nan
    halves = in_type(case, float16)
    assert_rounded(halves.run()[0, :6], case.y[0, :6], float16)
    assert_rounded(halves.run_backprop_input()[0, :5], case.dx[0, :5], float16)


def test_a_split_product_is_the_same_on_every_run(float16):
    rng = np.random.default_rng(10)
    a, b = (sg.asarray(rng.standard_normal(shape).astype(float16)) for shape in ((20, 8192), (8192, 24)))
    first, names = kernels_run(sg.matmul, a, b)
    assert names == ["matmul_cooperative", "sum_parts"]
    assert_close(first, a.numpy().astype(np.float64) @ b.numpy(), 1e-3)
    for _ in range(5):
        assert_same(a @ b, first)


def check_attention(dtype, *arrays):
    arrays = [*(x.astype(dtype) for x in arrays[:3]), *arrays[3:]]
    result, names = kernels_run(sg.nn.scaled_dot_product_attention, *arrays)
    assert ("attention_cooperative" if arrays[0].shape[-2] > 4 else "attention_decode") in names
    assert result.dtype == dtype
    expected = F.scaled_dot_product_attention(*(torch.tensor(x.astype(np.float64)) for x in arrays))
    assert_close(result.numpy().astype(np.float32), expected, TOLERANCES[dtype.name])


def heads(rng, queries, keys, key_width, value_width):
    shapes = [(queries, key_width), (keys, key_width), (keys, value_width)]
    return [2 * rng.standard_normal((2, 3, *shape), np.float32) for shape in shapes]


@pytest.mark.parametrize("mask", [None, "full", "keys", "queries"])
def test_attention_of_random_sizes(half, mask):
    rng = np.random.default_rng(11)
    for queries, keys in [(1, 1), (70, 132), *rng.integers(1, 150, (3, 2)).tolist()]:
        arrays = heads(rng, queries, keys, 32, 32)
        if mask == "queries":
            arrays.append(rng.standard_normal((queries, 1), np.float32))
        elif mask:  # whole rounds of keys are hidden, the first among them
            is_hidden = np.arange(keys) < rng.integers(0, keys, (2, 1, queries if mask == "full" else 1, 1))
            arrays.append(np.where(is_hidden, -np.inf, rng.standard_normal(keys)).astype(np.float32))
        check_attention(half, *arrays)


@pytest.mark.parametrize(("key_width", "value_width"), [(4, 4), (12, 36), (30, 7), (64, 64), (80, 40), (128, 128)])
def test_attention_of_any_width(float16, key_width, value_width):
    check_attention(float16, *heads(np.random.default_rng(key_width), 33, 70, key_width, value_width))


def test_attention_over_many_keys(float16):
    check_attention(float16, *(x[:1, :1] for x in heads(np.random.default_rng(12), 17, 40_000, 8, 8)))


def test_attention_scores_may_pass_the_range_of_float16(float16):
    q, k, v = heads(np.random.default_rng(13), 20, 40, 16, 16)
    check_attention(float16, 200 * q, 200 * k, v)


def test_attention_keeps_nan_in_its_own_head_and_query(half):
    q, k, v = (x.astype(half) for x in heads(np.random.default_rng(14), 17, 19, 12, 12))
    expected = sg.nn.scaled_dot_product_attention(q, k, v).numpy().astype(np.float32)
    q[0, 1] = k[0, 1] = v[0, 1] = expected[0, 1] = q[1, 0, 16, 0] = expected[1, 0, 16] = np.nan
    assert_same(sg.nn.scaled_dot_product_attention(q, k, v).numpy().astype(np.float32), expected)


def self_attention(projected):
    q, k, v = (projected[:, :, part].transpose(0, 2, 1, 3) for part in range(3))
    return 2 * sg.nn.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(0, 2, 1, 3)


@pytest.mark.parametrize("width", [12, 16])
def test_attention_reads_and_writes_heads_in_place_at_any_length(float16, width):
    rng, jitted = np.random.default_rng(15), sg.jit(self_attention, dynamic=True)
    with counting() as change:
        for length in (37, 70, 24):
            x = rng.standard_normal((2, length, 3, 5, width)).astype(float16)
            result, names = kernels_run(jitted, x)
            assert "attention_cooperative" in names
            assert not {"strided_copy", "transpose_shared"} & set(names)
            with using("cpu"):
                assert_close(result.numpy(), self_attention(sg.asarray(x.astype(np.float32))), 1e-3)
    assert change.traces <= 2


def test_products_at_free_sizes(float16):
    rng = np.random.default_rng(16)
    w, matrix = small_integers(rng, (8, 3, 3, 3)), small_integers(rng, (8, 12))
    halves = w.astype(float16), matrix.astype(float16)
    jitted = sg.jit(lambda x: sg.nn.conv2d(x, halves[0], layout="NHWC") @ halves[1], dynamic=True)
    with counting() as change:
        for shape in [(2, 9, 11, 3), (4, 17, 6, 3), (5, 40, 33, 3)]:
            x = small_integers(rng, shape)
            result, names = kernels_run(jitted, x.astype(float16))
            assert {"conv2d_cooperative", "matmul_cooperative"} <= set(names)
            y = F.conv2d(torch.tensor(x).permute(0, 3, 1, 2), torch.tensor(w)).permute(0, 2, 3, 1)
            assert_rounded(result, y @ torch.tensor(matrix), float16)
    assert change.traces == 1


def test_float32_and_slow_kernels_stay_off_the_matrix_hardware(float16):
    x = np.ones((32, 32), np.float32)
    assert kernels_run(sg.matmul, x, x)[1] == ["matmul_tiled"]
    with sg.options(fast_kernels=False):
        assert kernels_run(sg.matmul, x.astype(float16), x.astype(float16))[1] == ["matmul"]


def test_autocast_gives_unrounded_sums_forwards_and_backwards(half):
    rng = np.random.default_rng(17)
    a, b = 41 * small_integers(rng, (20, 200)), 43 * small_integers(rng, (200, 24))
    case = convolution(rng, (2, 8, 9, 9), 12, (3, 3), stride=(2, 2))
    case = case._replace(x=41 * case.x, w=41 * case.w, dy=41 * case.dy)
    runs = [(kernel, 41 * 41 * expected, *call) for kernel, expected, *call in convolution_runs(case)]
    with sg.options(autocast=half.name):
        for kernel, expected, function, *args in [("matmul_cooperative", a @ b, sg.matmul, a, b), *runs]:
            result, names = kernels_run(function, *map(sg.asarray, args))
            assert kernel in names
            assert_same(result, expected)


@pytest.mark.parametrize("width", [16, 6])
def test_attention_under_autocast(half, width):
    arrays = [x.astype(half).astype(np.float32) for x in heads(np.random.default_rng(18), 20, 40, width, width)]
    with sg.options(autocast=half.name):
        result, names = kernels_run(sg.nn.scaled_dot_product_attention, *arrays)
    assert "attention_cooperative" in names
    assert result.dtype == np.float32
    assert_close(result, F.scaled_dot_product_attention(*map(torch.tensor, arrays)), TOLERANCES[half.name])


@pytest.mark.parametrize(("element", "precision"), [("float", "float16"), ("float16", "float32")])
def test_onnx_models_in_half_precision(float16, element, precision):
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17]>
        network ({element}[2, 3, 10, 10] x) => ({element}[2, 8, 8, 16] y) {{
            convolved = Conv(x, w)
            rectified = Relu(convolved)
            y = MatMul(rectified, matrix)
        }}""")
    rng, dtype = np.random.default_rng(19), np.float32 if element == "float" else float16
    x, w, matrix = (small_integers(rng, shape) for shape in ((2, 3, 10, 10), (8, 3, 3, 3), (8, 16)))
    for name, weights in {"w": w, "matrix": matrix}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(dtype), name))
    results, names = kernels_run(sg.onnx.load(model, precision=precision).run, {"x": x.astype(dtype)})
    assert {"conv2d_cooperative", "matmul_cooperative"} <= set(names)
    assert_rounded(results["y"], F.conv2d(torch.tensor(x), torch.tensor(w)).relu() @ torch.tensor(matrix), dtype)


# Other devices: a matrix shape, the size of a subgroup, and the bytes of shared memory.
DEVICES = [
    (MatrixShape("float16", 16, 16, 16), 32, 49152),
    (MatrixShape("bfloat16", 16, 16, 16), 64, 65536),
    (MatrixShape("float16", 8, 16, 16), 16, 65536),
    (MatrixShape("float16", 16, 8, 16), 32, 16384),
    (MatrixShape("float16", 64, 16, 16), 128, 32768),
]


def limits_of(shape, subgroup_size, shared_bytes):
    features = [family.COOPERATIVE_MATRIX, family.SUBGROUPS, family.NATIVE_FLOAT16, family.NATIVE_BFLOAT16]
    return family.shader_limits(
        features=features, matrix_shapes=(shape,), subgroup_size=subgroup_size, shared_bytes=shared_bytes, threads=512
    )


def test_each_tile_is_chosen_for_some_product_and_a_deep_one_is_split():
    offered = tiles.tiles_of(DEVICES[0][0], limits_of(*DEVICES[0]))
    sizes = [(64, 64, 64), (64, 64, 1024), (512, 512, 512), (1 << 16, 32, 64), (1024, 1024, 1024), (8192, 256, 64)]
    sizes += [(4096, 1536, 384), (4096, 4096, 4096)]
    assert {tiles.choose(gemm.Product(1, *size), offered)[0].split for size in sizes} == set(tiles.SPLITS)
    shallow, deep = (tiles.choose(gemm.Product(1, 64, 64, depth), offered)[1] for depth in (1024, 8192))
    assert shallow == 1 < deep


@pytest.mark.parametrize("size", [(512, 4096, 4096), (256, 8192, 2048), (512, 5120, 5120), (512, 3072, 8192)])
def test_a_deep_product_of_few_tiles_is_split_until_its_last_round_is_nearly_full(size):
    product = gemm.Product(1, *size)
    tile, parts = tiles.choose(product, tiles.tiles_of(DEVICES[0][0], limits_of(*DEVICES[0])))
    groups = parts * product.tiles(tile)
    assert groups >= 0.9 * round_up(groups, 2 * tiles._CORES)


def test_with_less_shared_memory_the_largest_tile_is_shallower_and_no_smaller():
    shape = DEVICES[0][0]
    roomy, tight = (tiles.tiles_of(shape, limits_of(shape, 32, nbytes))[-1] for nbytes in (49152, 32768))
    assert (tight.rows, tight.columns, 2 * tight.depth) == (roomy.rows, roomy.columns, roomy.depth)


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: "-".join(map(str, (*device[0], device[1]))))
def test_other_devices_get_valid_modules_within_their_limits(float16, monkeypatch, device):
    other, dtype = limits_of(*device), DTYPES[device[0].operands]
    monkeypatch.setattr(runtime().backend, "limits", lambda options: other)
    offered = tiles.tiles_of(device[0], other)
    case = in_type(convolution(np.random.default_rng(20), (1, 4, 5, 5), 8, (3, 3), layout="NHWC"), dtype)
    x = np.zeros((2, 40, 32), dtype)
    calls = [(offered[0], *call) for _, _, *call in convolution_runs(case)]
    calls += [(tile, lambda a: a @ a.mT + a[0, 0, :1], x) for tile in dict.fromkeys(offered)]
    calls += [(None, lambda x: sg.nn.scaled_dot_product_attention(x, x, x, is_causal=True), x)]
    modules = {}
    for tile, function, *args in calls:
        monkeypatch.setattr(tiles, "choose", lambda *_, tile=tile: (tile, 1))
        for launch in sg.jit(function)._traced([sg.Spec(x.shape, x.dtype) for x in args], {}).plan.launches:
            assert launch.program.threads <= other.threads
            modules[spirv_module(launch.program, other)] = launch.name  # which checks shapes and shared memory
    assert sum("cooperative" in name for name in modules.values()) >= len(calls) - 1
    if not is_recent():
        pytest.skip("this spirv-val is too old for cooperative matrices")
    assert not spirv_errors(modules)
