"""What ONNX's own cases leave out: groups, old opsets, every mode, and the narrow types."""

import itertools

import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import shadergrad as sg
from tests.onnx.building import assert_agree, assert_like_runtime, floats, integers, results, runtime, single
from tests.onnx.samples import CASES, I8, IMAGE, PICKS, QUANTISED, RANDOM, ROIS, U8, F, recurrent
from tests.support import assert_close, assert_same, using


@pytest.mark.costly
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(backend, name):
    assert_like_runtime(*CASES[name])


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize("name", QUANTISED)
def test_integer_results_are_exact(backend, name):
    assert_like_runtime(*QUANTISED[name], tolerance=1e-6)


def narrow_cases(dtype):
    def values(*shape):
        return floats(*shape).astype(dtype) if dtype is np.float16 else integers(dtype, *shape)

    x, image = values(3, 4, 5), values(1, 2, 4, 5)
    yield single("Gather", x, PICKS, axis=1)
    yield single("GatherElements", x, PICKS, axis=1)
    yield single("GatherND", x, np.array([[2, 1], [0, -1]]))
    yield single("ScatterElements", x, PICKS, values(2, 2, 2), axis=1, reduction="max")
    yield single("ScatterND", x, np.array([[2, 1], [0, 3]]), values(2, 5))
    yield single("TopK", x, [2], outputs=2, axis=1)
    yield single("Resize", image, None, F([1, 1, 2, 2]), mode="linear")
    yield single("GridSample", image, floats(1, 3, 3, 2), mode="nearest")
    if dtype is np.float16:
        scale = values(2)
        yield single("MaxPool", image, kernel_shape=[2, 2])
        yield single("Conv", image, values(3, 2, 3, 3), values(3))
        yield single("ConvTranspose", image, values(2, 3, 2, 2), strides=[2, 2])
        yield single("AveragePool", image, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
        yield single("RoiAlign", image, ROIS.astype(dtype), np.zeros(3, np.int64), sampling_ratio=1)
        yield single("BatchNormalization", image, scale, scale, scale, abs(scale))
        yield single("LayerNormalization", x, values(5))
        yield single("Einsum", x, x, equation="bij,bkj->bik")
        yield single("CumSum", x, 1, reverse=1)
        yield single("LSTM", *(item.astype(dtype) for item in recurrent(4, 1)[:4]), hidden_size=3)


@pytest.mark.costly
@pytest.mark.parametrize("dtype", [I8, U8, np.float16])
def test_narrow_types(backend, dtype):
    for model, feeds in narrow_cases(dtype):
        expected = ReferenceEvaluator(model).run(None, feeds)
        assert_agree(results(model, feeds), expected, 4e-3)


TRANSFORMATIONS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
RESIZE_MODES = [
    *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    *({"mode": mode, "antialias": antialias} for mode in ("linear", "cubic") for antialias in (0, 1)),
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
]


@pytest.mark.costly
@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_every_resize_mode(backend, transformation):
    for mode, sizes in itertools.product(RESIZE_MODES, ([2, 4, 14, 4], [2, 4, 1, 9])):
        model, feeds = single("Resize", IMAGE, None, None, sizes, coordinate_transformation_mode=transformation, **mode)
        # Where a position is exactly on a tie, the two references round differently. Models are used to the runtime.
        if "nearest_mode" in mode and transformation != "half_pixel_symmetric":
            assert_like_runtime(model, feeds)
        else:
            assert_agree(results(model, feeds), ReferenceEvaluator(model).run(None, feeds))


def test_resize_does_not_read_before_the_edge(either_placement):
    model, feeds = single("Resize", F([0, 1, 2]), None, None, [6], nearest_mode="floor")
    assert_same(results(model, feeds)[0], F([0, 0, 0, 1, 1, 2]))


@pytest.mark.parametrize(("side", "expected"), [("SAME_UPPER", [6, 12, 11]), ("SAME_LOWER", [3, 9, 15])])
def test_same_padding_with_a_stride(either_placement, side, expected):
    model, feeds = single("Conv", F([[[1, 2, 3, 4, 5, 6]]]), F([[[1, 1, 1]]]), strides=[2], auto_pad=side)
    assert_same(results(model, feeds)[0], F([[expected]]))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_far_outside_the_image(mode):
    grid = floats(2, 5, 4, 2) * 2
    for padding, aligned in itertools.product(("zeros", "border", "reflection"), (False, True)):
        model, feeds = single(
            "GridSample", IMAGE, grid, opset=16, mode=mode, padding_mode=padding, align_corners=aligned
        )
        expected = torch.nn.functional.grid_sample(torch.tensor(IMAGE), torch.tensor(grid), mode, padding, aligned)
        with using("cpu"):
            assert_close(results(model, feeds)[0], expected)


@pytest.mark.parametrize("onesided", [0, 1])
def test_a_long_transform_needs_no_matrix(onesided):
    model, feeds = single("DFT", floats(1, 4096, 1), onesided=onesided)
    with using("cpu"):
        assert_agree(results(model, feeds), runtime(model)(feeds))


@pytest.mark.gpu
def test_random_operators(backend):
    model, feeds = sg.onnx.load(RANDOM), {"p": np.full(4000, 0.25, F), "logits": np.log(F([[1, 3, 6]]))}
    uniform, normal, coins, draws, dropped, kept = first = results(model, feeds)
    assert uniform.min() >= 2 and uniform.max() <= 4
    np.testing.assert_allclose([uniform.mean(), normal.mean(), normal.std()], [3, 5, 2], rtol=0.05)
    np.testing.assert_allclose(
        [coins.mean(), kept.mean(), *np.bincount(draws[0]) / 4000], [0.25, 0.8, 0.1, 0.3, 0.6], atol=0.03
    )
    assert_close(dropped, kept * 0.25 / 0.8)
    assert not any(map(np.array_equal, first, results(model, feeds)))
    assert_agree(results(RANDOM, feeds), first, 0)
