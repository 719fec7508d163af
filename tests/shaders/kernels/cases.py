"""Seeded random convolutions, and PyTorch's answers to them, and forcing a tile."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from shadergrad.shaders.kernels.tuned import gemm
from tests.support import limits, shaders_run, small_integers


class Convolution(NamedTuple):
    """Small integers throughout, so every kernel must give exactly PyTorch's numbers."""

    x: np.ndarray
    w: np.ndarray
    dy: np.ndarray
    y: np.ndarray
    dx: np.ndarray
    dw: np.ndarray
    settings: dict

    def run(self):
        return sg.nn.conv2d(self.x, self.w, **self.settings)

    def run_backprop_input(self):
        return sg.nn.conv2d_backprop_input(self.dy, self.w, self.x.shape, **self.settings)

    def run_backprop_filter(self):
        return sg.grad(lambda w: (sg.nn.conv2d(self.x, w, **self.settings) * self.dy).sum())(sg.asarray(self.w))


def convolution(rng, shape, filters, taps, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), **settings):
    """`shape` is in NCHW whatever the layout."""
    groups, layout = settings.get("groups", 1), settings.get("layout", "NCHW")
    x = torch.tensor(small_integers(rng, shape), requires_grad=True)
    w = torch.tensor(small_integers(rng, (filters, shape[1] // groups, *taps)), requires_grad=True)
    y = F.conv2d(F.pad(x, (*padding[1], *padding[0])), w, None, stride, 0, dilation, groups)
    dy = torch.tensor(small_integers(rng, y.shape))
    y.backward(dy)

    def image(tensor):
        return np.ascontiguousarray(
            tensor.detach().numpy().transpose((0, 1, 2, 3) if layout == "NCHW" else (0, 2, 3, 1))
        )

    settings = {"stride": stride, "padding": padding, "dilation": dilation, **settings}
    return Convolution(image(x), w.detach().numpy(), image(dy), image(y), image(x.grad), w.grad.numpy(), settings)


def random_convolution(rng, layout, group_channels, group_filters, groups, most_taps=4, most_stride=3, spare=12):
    def pair(most, least=1):
        return tuple(rng.integers(least, most + 1, 2).tolist())

    taps, dilation = pair(most_taps), pair(2)
    size = [(k - 1) * d + extra for k, d, extra in zip(taps, dilation, pair(spare), strict=True)]
    shape = (int(rng.integers(1, 4)), groups * group_channels, *size)
    padding = (pair(3, 0), pair(3, 0))
    return convolution(
        rng, shape, groups * group_filters, taps, pair(most_stride), padding, dilation, groups=groups, layout=layout
    )


def random_dense_convolutions(seed, count):
    rng = np.random.default_rng(seed)
    for index in range(count):
        channels, filters = (int(rng.choice([2, 3, 4, 5, 8, 12, 37])) for _ in range(2))
        yield random_convolution(rng, ("NHWC", "NCHW")[index % 2], channels, filters, int(rng.choice([1, 1, 2, 3])))


def run_with_tile(kernel, tile, parts, function, *args):
    """The function's result, from a launch of `kernel` that had this tile, and split the depth if `parts` says so."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gemm, "choose", lambda *_: (tile, parts))
        result, shaders = shaders_run(function, *args)
    assert shaders[kernel]["TILE"] == gemm.fitting(tile, limits())
    assert ("sum_parts" in shaders) == (parts > 1)
    return result
