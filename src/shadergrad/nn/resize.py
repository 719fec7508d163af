"""Resizing images."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shadergrad.core import dtypes
from shadergrad.core.dtypes import HostArray
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import derived, example, is_symbolic
from shadergrad.nn.geometry import Ints, image_shape, per_axis
from shadergrad.ops.gathering import take
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, asarray, table
from shadergrad.primitives.resampling import RESAMPLE
from shadergrad.transforms.grad_tape import Gradients, Pullback
from shadergrad.transforms.pullbacks import with_pullback

_MODES = ("nearest", "nearest-exact", "bilinear", "bicubic")


Tables: TypeAlias = tuple[HostArray, HostArray | None]


class _Recipe(NamedTuple):
    make: Callable[..., Tables]
    arguments: tuple[Any, ...]
    length: int  # of the axis that is read

    def tables(self) -> Tables:
        indices, weights = self.make(*self.arguments)
        return np.clip(indices, 0, self.length - 1).astype(np.int32), weights

    def part(self, index: int) -> Any:
        return self.tables()[index]

    def taps(self) -> int:
        return int(self.part(0).shape[1])


def resample(x: Tensor, axis: int, count: int, make: Callable[..., Tables], *arguments: Any) -> Tensor:
    """`count` outputs along `axis`, from the indices and weights that the pure function `make(*arguments)` gives.

    Output `o` is the sum of `weights[o, t] * x[indices[o, t]]`, or without weights `x[indices[o]]`. Indices past an
    edge read the edge.
    """
    recipe = _Recipe(make, arguments, x.shape[axis])
    tables = example(recipe).tables()
    is_weighted = tables[1] is not None
    x = cast(x, dtypes.inexact(x.dtype)) if is_weighted else x

    def part(index: int, dtype: dtypes.DType) -> Tensor:
        if not is_symbolic(recipe):
            return asarray(tables[index], dtype=dtype, device=x.device)
        shape = (count, derived(_Recipe.taps, recipe)) if is_weighted else (count,)
        return table(_Recipe.part, recipe, index, shape=shape, dtype=dtype, device=x.device)

    def pullback(arriving: Gradients) -> Gradients:
        return [None if g is None else resample(g, axis, recipe.length, _transposed, recipe) for g in arriving]

    def forward(x: Tensor) -> tuple[list[Tensor], Pullback]:
        indices = part(0, dtypes.int32)
        if not is_weighted:
            return [take(x, indices, axis=axis)], pullback
        return [apply(RESAMPLE, axis, x, indices, part(1, dtypes.promote(x.dtype, dtypes.float32)))], pullback

    return with_pullback("resize", forward, x)[0] if count else forward(x)[0][0]


def _transposed(recipe: _Recipe) -> Tables:
    """For each input, the outputs that read it and their weights: with these the gradient needs no scatter."""
    (indices, weights), length = recipe.tables(), recipe.length
    order = np.argsort(indices, axis=None, kind="stable")
    sources, readers = indices.ravel()[order], order // (indices.size // len(indices))
    starts = np.searchsorted(sources, np.arange(length))
    slots = np.arange(indices.size) - starts[sources]
    # A short row repeats a reader with weight 0.
    rows = np.repeat(readers[np.minimum(starts, indices.size - 1), None], slots.max() + 1, axis=1)
    factors = np.zeros(rows.shape)
    rows[sources, slots] = readers
    factors[sources, slots] = 1 if weights is None else weights.ravel()[order]
    return rows, factors


def _cubic_weights(distance: HostArray, a: float = -0.75) -> HostArray:
    """Keys' cubic convolution kernel."""
    d = np.abs(distance)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0))


def filter_reach(cubic: float | None, stretch: float) -> int:
    return math.ceil((1 if cubic is None else 2) * stretch)


def filter_tables(source: HostArray, old: int, cubic: float | None, stretch: float, exclude_outside: bool) -> Tables:
    """A triangle, or the cubic kernel with that coefficient, around each source position, `stretch` times as wide."""
    reach = filter_reach(cubic, stretch)
    indices = np.floor(source)[:, None] + np.arange(1 - reach, reach + 1)
    distance = (indices - source[:, None]) / stretch
    weights = np.maximum(1 - np.abs(distance), 0) if cubic is None else _cubic_weights(distance, cubic)
    if exclude_outside:
        weights = weights * ((indices >= 0) & (indices < old))
    return indices, weights / weights.sum(1, keepdims=True)


def _antialiased_tables(mode: str, old: int, new: int, step: float, align_corners: bool) -> Tables:
    """Pillow's filters. As in PyTorch, `align_corners` changes only the step."""
    if align_corners:
        step = (old - 1) / (new - 1) if new > 1 else 0
    source = (np.arange(new) + 0.5) * step - 0.5
    return filter_tables(source, old, None if mode == "bilinear" else -0.5, max(step, 1), exclude_outside=True)


def _tables(mode: str, old: int, new: int, step: float, align_corners: bool) -> Tables:
    positions = np.arange(new)
    if mode.startswith("nearest"):
        # In single precision, as PyTorch does it: ties fall the same way.
        centres = (positions + (0.5 if mode == "nearest-exact" else 0)).astype(np.float32)
        return np.floor(centres * np.float32(step)), None
    source = positions * ((old - 1) / max(new - 1, 1)) if align_corners else (positions + 0.5) * step - 0.5
    indices = np.floor(source)[:, None] + (np.arange(2) if mode == "bilinear" else np.arange(-1, 3))
    distance = indices - source[:, None]
    return indices, 1 - np.abs(distance) if mode == "bilinear" else _cubic_weights(distance)


def resize(
    x: Any,
    size: Ints | None = None,
    *,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """Resize images to `size` or by `scale_factor`, as `torch.nn.functional.interpolate` does.

    >>> sg.nn.resize([[[[0.0, 4.0]]]], (1, 4), mode="bilinear").tolist()
    [[[[0.0, 1.0, 3.0, 4.0]]]]
    """
    x = as_tensor(x)
    old = image_shape("resize", x, layout)[2:]
    if mode not in _MODES or ((align_corners or antialias) and mode.startswith("nearest")):
        raise ValueError(
            f"resize: mode must be one of {_MODES}, and align_corners and antialias need an interpolating one"
        )
    if size is not None and scale_factor is None:
        new = per_axis("resize", "size", size)
        steps = [before / after for before, after in zip(old, new, strict=True)]
    elif size is None and scale_factor is not None:
        factors = np.ravel(scale_factor).tolist() * (2 if np.size(scale_factor) == 1 else 1)
        if len(factors) != 2 or not all(isinstance(f, int | float) and 0 < f < math.inf for f in factors):
            raise ValueError(f"resize: scale_factor must be one or two positive numbers, not {scale_factor!r}")
        new = per_axis("resize", "the scaled size", [math.floor(n * f) for n, f in zip(old, factors, strict=True)])
        steps = [1 / factor for factor in factors]
    else:
        raise ValueError("resize: give either size or scale_factor")
    if not all(old):
        raise ValueError(f"resize: shape {x.shape} has no pixels")
    return resized(x, layout.index("H"), new, steps, mode, bool(align_corners), antialias)


def resized(
    x: Tensor, first_axis: int, sizes: Sequence[int], steps: Sequence[float], mode: str, align_corners: bool,
    antialias: bool,
) -> Tensor:  # fmt: skip
    """`resize` along any number of axes. A step is the distance between neighbouring results, in pixels of `x`."""
    for axis, (size, step) in reversed(list(enumerate(zip(sizes, steps, strict=True), first_axis))):
        settings = (mode, x.shape[axis], size, step, align_corners)
        x = resample(x, axis, size, _antialiased_tables if antialias else _tables, *settings)
    return x
