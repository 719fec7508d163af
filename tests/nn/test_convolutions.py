"""Convolutions of every rank. The inputs are small integers, so values and gradients are exact."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.nn.reference import channels_last, check_gradients, integers
from tests.support import assert_same, kernels_run

check_exactly = functools.partial(check_gradients, tolerance=0)


def check_variant(name, x, w, *, layout=None, bias=True, checks=None, **settings):
    filters = w[1] * settings.get("groups", 1) if "transpose" in name else w[0]
    ours, theirs = (functools.partial(getattr(module, name), **settings) for module in (sg.nn, F))
    if layout == "NHWC":
        ours = channels_last(functools.partial(ours, layout="NHWC"))
    check_exactly(ours, theirs, integers(*x), integers(*w), *[integers(filters)] * bias, **checks or {})


VARIANTS = [
    ("conv2d", (2, 3, 6, 7), (4, 3, 3, 2), {}),
    ("conv2d", (2, 3, 6, 7), (4, 3, 3, 2), {"stride": (2, 3), "padding": (1, 2)}),
    ("conv2d", (2, 4, 6, 7), (8, 4, 1, 1), {"stride": 2}),
    ("conv2d", (1, 4, 7, 6), (6, 2, 2, 3), {"stride": 2, "dilation": (3, 2), "padding": 3, "groups": 2}),
    ("conv2d", (2, 4, 6, 7), (4, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 4}),
    ("conv_transpose2d", (2, 3, 4, 3), (3, 4, 3, 2), {"stride": (2, 3), "padding": 1, "output_padding": (1, 2)}),
    ("conv_transpose2d", (1, 4, 3, 4), (4, 3, 2, 3), {"dilation": 2, "output_padding": 1, "groups": 2}),
]
OTHER_RANKS = [
    ("conv1d", (2, 4, 11), (6, 2, 3), {"stride": 2, "padding": 3, "dilation": 2, "groups": 2}),
    ("conv_transpose1d", (2, 4, 5), (4, 3, 3), {"stride": 3, "padding": 1, "output_padding": 2, "groups": 2}),
    ("conv3d", (2, 2, 4, 4, 5), (3, 2, 3, 2, 2), {"padding": 1}),
    (
        "conv3d",
        (1, 4, 8, 4, 5),
        (6, 2, 2, 3, 1),
        {"stride": (3, 1, 2), "padding": (2, 1, 0), "dilation": 2, "groups": 2},
    ),
    ("conv_transpose3d", (2, 2, 3, 2, 3), (2, 3, 3, 2, 2), {"stride": 2, "padding": (2, 0, 1), "output_padding": 1}),
    (
        "conv_transpose3d",
        (1, 4, 2, 3, 2),
        (4, 2, 2, 1, 3),
        {"stride": 3, "dilation": 2, "output_padding": 2, "groups": 2},
    ),
]


@pytest.mark.costly
@pytest.mark.parametrize("layout", ["NCHW", pytest.param("NHWC", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "x", "w", "settings"), VARIANTS)
def test_images(backend, layout, name, x, w, settings):
    check_variant(name, x, w, layout=layout, checks={"second_order": backend == "cpu"}, **settings)


@pytest.mark.costly
@pytest.mark.parametrize(("name", "x", "w", "settings"), OTHER_RANKS)
def test_signals_and_volumes(backend, name, x, w, settings):
    check_variant(name, x, w, checks={"second_order": backend == "cpu"}, **settings)


@pytest.mark.slow
def test_second_order_under_jit(gpu_backend):
    check_variant("conv2d", (1, 2, 4, 5), (3, 2, 2, 2), stride=2, padding=1, checks={"second_order": True, "jit": True})


def test_depthwise_with_a_multiplier(backend):
    ours, theirs = functools.partial(sg.nn.depthwise_conv2d, stride=2), functools.partial(F.conv2d, stride=2, groups=3)
    check_exactly(ours, theirs, integers(2, 3, 7, 6), integers(6, 1, 3, 3), integers(6))


def test_backprop_input(backend):
    shape, settings = (2, 3, 8, 7), {"stride": (2, 3), "padding": (1, 2)}
    check_exactly(
        lambda dy, w: sg.nn.conv2d_backprop_input(dy, w, shape, **settings),
        lambda dy, w: torch.nn.grad.conv2d_input(shape, w, dy, **settings),
        integers(2, 4, 4, 4),
        integers(4, 3, 3, 2),
    )


def test_the_input_gradient_runs_on_the_tuned_backprop_kernel(gpu_backend):
    gradient = sg.grad(lambda x, w: sg.nn.conv2d(x, w, stride=2, padding=1).sum())
    _, names = kernels_run(gradient, integers(2, 8, 16, 16), integers(16, 8, 3, 3))
    if "opengl" not in gpu_backend:
        assert any(name.startswith("conv2d_backprop_input_") for name in names), names
    else:
        assert "conv2d_backprop_input_packed" in names
    assert not any("backprop_filter" in name for name in names)


def test_uneven_padding(backend):
    check_exactly(
        lambda x, w: sg.nn.conv2d(x, w, stride=2, padding=((0, 3), (2, 1))),
        lambda x, w: F.conv2d(F.pad(x, (2, 1, 0, 3)), w, stride=2),
        integers(2, 3, 6, 7),
        integers(4, 3, 3, 2),
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("taps", [1, 3, 4])
def test_transposed_same_padding_is_the_gradient_of_same_padding(on_cpu, rank, taps):
    forward, backward = (getattr(sg.nn, f"{name}{rank}d") for name in ("conv", "conv_transpose"))
    y, w = integers(1, 2, *(3,) * rank), integers(2, 3, *(taps,) * rank)
    _, pullback = sg.vjp(lambda x: forward(x, w, stride=2, padding="same"), integers(1, 3, *(6,) * rank))
    assert_same(backward(y, w, stride=2, padding="same"), pullback(y)[0])


@pytest.mark.parametrize("name", ["conv1d", "conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d"])
def test_an_empty_batch(backend, name):
    rank = int(name[-2])
    x, w = integers(0, 2, *(3,) * rank), integers(2, 2, *(2,) * rank)
    y, pullback = sg.vjp(getattr(sg.nn, name), x, w, integers(2))
    assert y.shape == getattr(F, name)(torch.tensor(x), torch.tensor(w)).shape
    assert_same(pullback(y)[1], np.zeros_like(w))


@pytest.mark.gpu
class TestKnownFaults:
    @pytest.mark.parametrize("channels", [(5, 1), pytest.param(None, marks=pytest.mark.slow)])
    def test_channels_that_do_not_fill_a_vector(self, either_placement, channels):
        for ins, outs in [channels] if channels else np.ndindex(10, 10):
            if ins and outs:
                x, w = integers(1, ins, 3, 5), integers(ins, outs, 3, 3)
                expected = F.conv_transpose2d(torch.tensor(x), torch.tensor(w), stride=2, padding=1)
                assert_same(sg.nn.conv_transpose2d(x, w, stride=2, padding=1), expected)

    def test_a_stride_that_drops_the_tail(self, either_placement):
        gradient = sg.grad(lambda x: sg.nn.conv1d(x, [[[1.0, 2, 3, 4]]], stride=4).sum())(integers(1, 1, 11))
        assert gradient.tolist() == [[[1, 2, 3, 4, 1, 2, 3, 4, 0, 0, 0]]]

    def test_groups_with_dilation(self, either_placement):
        check_variant("conv2d", (2, 3, 7, 9), (6, 1, 3, 3), bias=False, groups=3, dilation=(2, 3), padding=(2, 3))

    @pytest.mark.parametrize("dilation", [2, 3, 4])
    def test_dilated_depthwise(self, either_placement, dilation):
        check_variant("conv2d", (1, 5, 9, 11), (5, 1, 3, 3), bias=False, groups=5, dilation=dilation, padding=dilation)

    def test_same_padding_with_a_stride(self, either_placement):
        x, w = np.arange(1, 7, dtype=np.float32).reshape(1, 1, 6), np.ones((1, 1, 3), np.float32)
        assert sg.nn.conv1d(x, w, stride=2, padding="same").tolist() == [[[6, 12, 11]]]
        assert sg.nn.conv1d(x, w, stride=2, padding=[(1, 0)]).tolist() == [[[3, 9, 15]]]

    def test_later_calls_equal_the_first(self, either_placement):
        arrays = integers(1, 3, 5, 7), integers(2, 3, 1, 1)
        x, w = map(sg.asarray, arrays)
        for _ in range(3):
            assert_same(sg.nn.conv2d(x, w), F.conv2d(*map(torch.tensor, arrays)))
        assert_same(x, arrays[0])

    def test_nan_in_spare_lanes(self, either_placement):
        ones = sg.ones((1, 3, 3, 3))
        assert sg.nn.conv2d(ones / ones, ones, padding=1).tolist() == [[[[12, 18, 12], [18, 27, 18], [12, 18, 12]]]]

    def test_many_channels_of_tiny_images(self, either_placement):
        check_variant("conv2d", (1, 901, 4, 4), (901, 1, 3, 3), bias=False, groups=901)


IMAGE, FILTER = integers(1, 4, 5, 5), integers(6, 4, 3, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "settings"),
    [
        ("conv2d", (IMAGE[0], FILTER), {}),
        ("conv2d", (IMAGE, FILTER[0]), {}),
        ("conv2d", (IMAGE, FILTER[:, :3]), {}),
        ("conv2d", (IMAGE, FILTER, integers(4)), {}),
        ("conv2d", (IMAGE, FILTER[:, :, :0]), {}),
        *(("conv2d", (IMAGE, FILTER), {name: value}) for name, value in [
            ("stride", 0), ("stride", (1, 1, 1)), ("stride", ()), ("stride", 1.5), ("stride", 2**40), ("dilation", 3),
            ("padding", -1), ("padding", "full"), ("padding", (1, 1, 1)), ("padding", ()), ("groups", 0),
            ("groups", 4), ("groups", 1.0), ("layout", "CHWN"),
        ]),
        ("depthwise_conv2d", (IMAGE, FILTER), {}),
        ("depthwise_conv2d", (IMAGE, FILTER[:4, :1]), {"stride": 0}),
        ("conv_transpose2d", (IMAGE, FILTER), {}),
        ("conv_transpose2d", (IMAGE, FILTER[:4]), {"output_padding": 1}),
        ("conv_transpose2d", (IMAGE, FILTER[:4]), {"padding": 4}),
        ("conv2d_backprop_input", (IMAGE, FILTER[:4], (1, 4, 5, 5)), {}),
        ("conv1d", (IMAGE, FILTER), {}),
        ("conv1d", (IMAGE[..., 0], FILTER[..., 0]), {"stride": (1, 1)}),
        ("conv3d", (IMAGE[:, :, None], FILTER[..., None]), {}),
        ("conv_transpose1d", (IMAGE[..., 0], FILTER[..., 0]), {}),
        ("conv_transpose3d", (IMAGE[..., None], FILTER[:4, ..., None], integers(1)), {}),
    ],
)  # fmt: skip
def test_bad_arguments(on_cpu, name, arguments, settings):
    with pytest.raises((ValueError, TypeError), match=f"^{name}: "):
        getattr(sg.nn, name)(*arguments, **settings)
