"""Resizing and sampling images, and their gradients."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.core.spec import Shape
from shadergrad.nn.resize import resized
from shadergrad.pytorch.operators.common import gradients
from shadergrad.pytorch.table import operator


def _upsample(mode: str, antialias: bool, x: Tensor, size: Shape, *settings: Any) -> Tensor:
    """`settings` are `align_corners`, unless the mode is a nearest one, and then any scale for each axis."""
    align_corners, *scales = (False, *settings) if mode.startswith("nearest") else settings
    scales += [None] * (len(size) - len(scales))
    steps = [
        1 / scale if scale and not (mode == "bilinear" and not antialias and old == new) else old / new
        for old, new, scale in zip(x.shape[2:], size, scales, strict=True)
    ]
    return resized(x, 2, size, steps, mode, align_corners, antialias)


def _by_size_or_factors(mode: str, antialias: bool, x: Tensor, size: Shape | None, *settings: Any) -> Tensor:
    *align_corners, factors = settings
    size = size or tuple(math.floor(old * factor) for old, factor in zip(x.shape[2:], factors, strict=True))
    return _upsample(mode, antialias, x, size, *align_corners, *(factors or ()))


def _backward(mode: str, antialias: bool, g: Tensor, size: Shape, shape: Shape, *settings: Any) -> Tensor:
    return gradients(lambda x: _upsample(mode, antialias, x, size, *settings), g, sg.zeros(shape, dtype=g.dtype))[0]


def _register(name: str, mode: str) -> None:
    def serves(node: Any) -> bool:
        """PyTorch interpolates integers in fixed point."""
        return mode.startswith("nearest") or node.meta["val"].is_floating_point()

    for suffix, function in ((".default", _upsample), (".vec", _by_size_or_factors), ("_backward", _backward)):
        operator(name + suffix, when=serves)(functools.partial(function, mode, name.endswith("_aa")))


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _register(f"upsample_nearest{_rank}d", "nearest")
    _register(f"_upsample_nearest_exact{_rank}d", "nearest-exact")
    _register(f"upsample_{_linear}{_rank}d", "bilinear")
_register("upsample_bicubic2d", "bicubic")
_register("_upsample_bilinear2d_aa", "bilinear")
_register("_upsample_bicubic2d_aa", "bicubic")


@operator("grid_sampler_2d grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    names = ("bilinear", "nearest", "bicubic")[mode], ("zeros", "border", "reflection")[padding]
    return nn.grid_sample(x, grid, *names, align_corners)


@operator("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(g: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> Sequence[Tensor]:
    return gradients(lambda x, grid: grid_sample(x, grid, *settings[:3]), g, x, grid)
