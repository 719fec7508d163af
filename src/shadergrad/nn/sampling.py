"""Reading images at computed positions."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from shadergrad.core.dtypes import bool_, int32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.nn.arguments import as_floats
from shadergrad.ops.creation import arange, ones
from shadergrad.ops.elementwise import add, clip, floor, round, where
from shadergrad.ops.gathering import take
from shadergrad.ops.manipulation import moveaxis
from shadergrad.primitives.elementwise import widened

# Along one axis: the whole-numbered coordinates that a position reads, each with its weight.
Taps: TypeAlias = list[tuple[Tensor, Tensor]]

_MODES = ("bilinear", "nearest", "bicubic")
_PADDING_MODES = ("zeros", "border", "reflection")


def weighted_pixels(x: Tensor, images: Tensor, axes: Sequence[Taps]) -> Iterator[Tensor]:
    """The weighted pixels of each combination of taps, channels last. Outside the image they are zero."""
    pixels = moveaxis(x, 1, -1).reshape(x.shape[0] * math.prod(x.shape[2:]), x.shape[1])
    for taps in itertools.product(*axes):
        rows, weight, inside = images, ones((), device=x.device), ones((), dtype=bool_, device=x.device)
        for size, (coordinate, factor) in zip(x.shape[2:], taps, strict=True):
            rows = rows * size + clip(coordinate, 0, size - 1).astype(int32)
            weight, inside = weight * factor, inside & (coordinate >= 0) & (coordinate < size)
        yield where(inside[..., None], take(pixels, rows, axis=0) * weight[..., None], 0)


def sampled(x: Tensor, images: Tensor, axes: Sequence[Taps]) -> Tensor:
    return functools.reduce(add, weighted_pixels(x, images, axes))


def linear_taps(position: Tensor) -> Taps:
    low = floor(position)
    return [(low, 1 - (position - low)), (low + 1, position - low)]


def _cubic_taps(position: Tensor, a: float = -0.75) -> Taps:
    low, taps = floor(position), []
    for offset in (-1, 0, 1, 2):
        d = abs(position - low - offset)
        taps.append(
            (low + offset, ((a + 2) * d - (a + 3)) * d * d + 1 if offset in (0, 1) else a * (((d - 5) * d + 8) * d - 4))
        )
    return taps


def _reflected(position: Tensor, low: float, high: float) -> Tensor:
    span = high - low
    return high - abs(abs(position - low) % (2 * span) - span) if span else position * 0


def grid_sample(
    x: Any, grid: Any, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False
) -> Tensor:
    """`x`, of shape (N, C, H, W), read at the points of `grid`, of shape (N, H', W', 2). One or three axes work alike.

    A point's coordinates start with the last axis, and run from -1 to 1 across the image.

    >>> sg.nn.grid_sample([[[[0.0, 2.0], [4.0, 6.0]]]], sg.zeros((1, 1, 1, 2))).tolist()  # the centre
    [[[[3.0]]]]
    """
    x = as_floats("grid_sample", x, grid if isinstance(grid, Tensor) else None)
    grid = as_floats("grid_sample", grid, x)
    if mode not in _MODES or padding_mode not in _PADDING_MODES:
        raise ValueError(f"grid_sample: mode must be one of {_MODES}, and padding_mode one of {_PADDING_MODES}")
    if not 3 <= x.ndim <= 5 or grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], x.ndim - 2):
        raise ValueError(
            f"grid_sample: the grid needs the input's batch, and a coordinate for each of 1 to 3 spatial axes, "
            f"not shape {grid.shape} for {x.shape}"
        )
    if not all(x.shape[2:]):
        raise ValueError(f"grid_sample: shape {x.shape} has no pixels")
    axes = []
    for axis, size in enumerate(x.shape[2:]):
        low, high = (0.0, size - 1.0) if align_corners else (-0.5, size - 0.5)
        unit = widened(grid[..., -1 - axis]) + 1
        position = unit / 2 * (size - 1) if align_corners else (unit * size - 1) / 2
        if mode == "nearest":
            taps = [(round(position), ones((), device=x.device))]
        else:
            taps = linear_taps(position) if mode == "bilinear" else _cubic_taps(position)
        if padding_mode == "reflection":
            taps = [(round(_reflected(coordinate, low, high)), weight) for coordinate, weight in taps]
        elif padding_mode == "border":
            taps = [(clip(coordinate, 0, size - 1), weight) for coordinate, weight in taps]
        axes.append(taps)
    images = arange(x.shape[0], device=x.device).reshape(x.shape[0], *(1,) * (x.ndim - 2))
    return moveaxis(sampled(x, images, axes), -1, 1).astype(x.dtype)
