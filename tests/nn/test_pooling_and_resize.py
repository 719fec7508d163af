"""Pools and resizing. The pools see small integers, so most windows have several maxima."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.nn.reference import channels_last, check_gradients, integers, normal
from tests.support import assert_close, assert_same

LAYOUTS = ["NCHW", pytest.param("NHWC", marks=pytest.mark.slow)]
SHAPES = {"1": (2, 3, 10), "2": (2, 4, 8, 7), "3": (2, 2, 6, 5, 7)}


def in_layout(function, layout, **settings):
    if layout == "NCHW":
        return functools.partial(function, **settings)
    return channels_last(functools.partial(function, layout=layout, **settings))


@pytest.mark.gpu
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("max_pool2d", {"kernel_size": 2}),
        ("max_pool2d", {"kernel_size": 3, "stride": 2, "padding": 1}),
        ("max_pool2d", {"kernel_size": (2, 3), "stride": (3, 1), "dilation": 2, "padding": 1, "ceil_mode": True}),
        ("avg_pool2d", {"kernel_size": 2}),
        ("avg_pool2d", {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
        ("avg_pool2d", {"kernel_size": (3, 2), "stride": (1, 4), "padding": 1, "count_include_pad": False}),
        ("adaptive_avg_pool2d", {"output_size": 1}),
        ("adaptive_avg_pool2d", {"output_size": (3, 9)}),
    ],
)
def test_image_pools(backend, layout, name, settings):
    ours, theirs = in_layout(getattr(sg.nn, name), layout, **settings), functools.partial(getattr(F, name), **settings)
    check_gradients(ours, theirs, integers(*SHAPES["2"]), second_order=True)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("max_pool1d", {"kernel_size": 3, "stride": 2, "padding": 1, "dilation": 2}),
        ("avg_pool1d", {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
        ("max_pool3d", {"kernel_size": (3, 2, 3), "stride": 2, "padding": 1, "ceil_mode": True}),
        ("avg_pool3d", {"kernel_size": (3, 2, 3), "stride": 2, "padding": 1, "count_include_pad": False}),
    ],
)
def test_signal_and_volume_pools(backend, name, settings):
    ours, theirs = (functools.partial(getattr(module, name), **settings) for module in (sg.nn, F))
    check_gradients(ours, theirs, integers(*SHAPES[name[-2]]))


def test_a_dilated_average(backend):
    check_gradients(
        lambda x: sg.nn.avg_pool2d(x, (2, 3), stride=(1, 2), dilation=(3, 2)),
        lambda x: F.conv2d(x, torch.full((4, 1, 2, 3), 1 / 6, dtype=x.dtype), stride=(1, 2), dilation=(3, 2), groups=4),
        integers(*SHAPES["2"]),
    )


def test_the_third_derivative_of_a_maximum(backend):
    function = lambda t: (sg.nn.max_pool1d(t * sg.asarray([[[1.0, 2, 2, 0]]]), 3, stride=1) ** 3).sum()  # noqa: E731
    assert_close(sg.grad(sg.grad(sg.grad(function)))(1.0), 96)


@pytest.mark.gpu
def test_maxima_of_nan_and_infinity(backend):
    x = np.float32([[[1, np.nan, 3, -np.inf, -np.inf, -np.inf]]])
    y, pullback = sg.vjp(lambda x: sg.nn.max_pool1d(x, 3, padding=[(0, 3)]), x)
    assert_same(y, np.float32([[[np.nan, -np.inf, -np.inf]]]))
    assert pullback(np.float32([[[1, 2, 3]]]))[0].tolist() == [[[0, 1, 0, 2, 0, 0]]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["max_pool1d", "avg_pool1d"])
@pytest.mark.parametrize(("length", "taps"), [(70_001, 70_000), (8_400, 4_200)])
def test_windows_longer_than_a_shader_may_loop(backend, name, length, taps):
    x = integers(1, 1, length)
    x[..., -3] = 9
    ours, theirs = (functools.partial(getattr(module, name), kernel_size=taps, stride=1) for module in (sg.nn, F))
    check_gradients(ours, theirs, x)


def test_integer_images(backend):
    x = integers(1, 2, 4, 4)
    assert_same(sg.nn.max_pool2d(x.astype(np.int8), 2), F.max_pool2d(torch.tensor(x), 2).to(torch.int8))
    assert_same(sg.nn.avg_pool2d(x.astype(np.int32), 2), F.avg_pool2d(torch.tensor(x), 2))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "settings",
    [
        {"scale_factor": 2},
        {"size": (3, 11)},
        {"size": (11, 3), "mode": "nearest-exact"},
        {"scale_factor": (1.7, 0.6), "mode": "bilinear"},
        {"size": (9, 1), "mode": "bilinear", "align_corners": True},
        {"size": (8, 4), "mode": "bicubic"},
        {"scale_factor": 1.5, "mode": "bicubic", "align_corners": True},
    ],
)
def test_resize(backend, layout, settings):
    ours, theirs = in_layout(sg.nn.resize, layout, **settings), functools.partial(F.interpolate, **settings)
    check_gradients(ours, theirs, normal(2, 3, 5, 6), second_order=backend == "cpu")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "settings", [{"size": (4, 17)}, {"size": (1, 5), "align_corners": True}, {"scale_factor": (0.3, 0.7)}], ids=str
)
def test_antialiased_resize(backend, mode, settings):
    ours, theirs = (functools.partial(f, mode=mode, antialias=True, **settings) for f in (sg.nn.resize, F.interpolate))
    check_gradients(ours, theirs, normal(2, 3, 15, 11))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample(on_cpu, mode, padding_mode, align_corners):
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    ours, theirs = (functools.partial(f, **settings) for f in (sg.nn.grid_sample, F.grid_sample))
    check_gradients(ours, theirs, normal(2, 3, 5, 6), normal(2, 4, 7, 2))
    if mode != "bicubic":
        check_gradients(ours, theirs, normal(2, 2, 3, 4, 5), normal(2, 2, 3, 4, 3))


def test_grid_sample_on_every_backend(backend):
    check_gradients(
        sg.nn.grid_sample, functools.partial(F.grid_sample, align_corners=False), normal(2, 3, 5, 6), normal(2, 4, 7, 2)
    )


def test_resize_does_not_read_before_the_edge(either_placement):
    x = np.float32([[[[0, 1, 2]]]])
    assert sg.nn.resize(x, (1, 6)).tolist() == [[[[0, 0, 1, 1, 2, 2]]]]
    assert sg.nn.resize(x, (1, 6), mode="bilinear").tolist() == [[[[0, 0.25, 0.75, 1.25, 1.75, 2]]]]


@pytest.mark.parametrize(
    ("name", "shape", "settings"),
    [
        ("max_pool2d", (4, 4), {"kernel_size": 2}),
        ("max_pool2d", (1, 1, 4, 4), {"kernel_size": 5}),
        ("max_pool2d", (1, 1, 4, 4), {"kernel_size": 0}),
        ("max_pool2d", (1, 1, 0, 4), {"kernel_size": 1, "padding": 1}),
        ("avg_pool2d", (1, 1, 4, 4), {"kernel_size": 2, "stride": 0}),
        ("avg_pool1d", (1, 1, 4, 4), {"kernel_size": 2}),
        ("max_pool3d", (1, 1, 4, 4, 4), {"kernel_size": (2, 2)}),
        ("adaptive_avg_pool2d", (1, 1, 4, 4), {"output_size": 0}),
        ("resize", (1, 1, 4, 4), {}),
        ("resize", (1, 1, 4, 4), {"size": 2, "scale_factor": 2}),
        ("resize", (1, 1, 4, 4), {"size": 2, "mode": "area"}),
        ("resize", (1, 1, 4, 4), {"size": 2, "align_corners": True}),
        ("resize", (1, 1, 4, 4), {"scale_factor": 0.1}),
        ("resize", (1, 1, 4, 4), {"scale_factor": np.nan}),
        ("resize", (1, 1, 4, 4), {"scale_factor": (1, 2, 3)}),
        ("resize", (1, 1, 0, 4), {"size": 2}),
        ("resize", (1, 1, 4, 4), {"size": 2, "antialias": True}),
        ("grid_sample", (1, 1, 4, 4), {"grid": np.zeros((1, 2, 2, 3))}),
        ("grid_sample", (1, 1, 4, 4), {"grid": np.zeros((1, 2, 2, 2)), "mode": "area"}),
        ("grid_sample", (1, 1, 0, 4), {"grid": np.zeros((1, 2, 2, 2))}),
    ],
)
def test_bad_arguments(on_cpu, name, shape, settings):
    with pytest.raises(ValueError, match=f"^{name}: "):
        getattr(sg.nn, name)(sg.zeros(shape), **settings)
