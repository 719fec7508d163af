"""Resize and Upsample: each axis in turn, from tables of source positions and weights."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core import dtypes
from shadergrad.core.dtypes import HostArray, is_integer
from shadergrad.core.sizes import per_size
from shadergrad.core.spec import as_axes
from shadergrad.nn.resize import Tables, filter_reach, filter_tables, resample
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import choice, ints
from shadergrad.ops import transfer

_ROUNDINGS: dict[str, Callable[[HostArray], HostArray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_TRANSFORMATIONS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)  # fmt: skip


def _source(transformation: str, old: int, new: int, scale: float, crop: Sequence[float], dtype: Any) -> Any:
    """Where each new pixel lies in the old image."""
    at, scale = np.arange(new, dtype=dtype), dtype(scale)
    if transformation in ("align_corners", "tf_crop_and_resize"):
        start, end = (0, 1) if transformation == "align_corners" else crop
        if new == 1:
            return at + (0 if transformation == "align_corners" else (start + end) / 2 * (old - 1))
        return at * (end - start) * (old - 1) / (new - 1) + start * (old - 1)
    if transformation == "asymmetric" or (transformation == "pytorch_half_pixel" and new == 1):
        return at / scale
    if transformation == "tf_half_pixel_for_nn":
        return (at + 0.5) / scale
    offset = (old - new / scale) / 2 if transformation == "half_pixel_symmetric" else 0
    return offset + (at + 0.5) / scale - 0.5


class _AxisResize(NamedTuple):
    old: int
    new: int
    scale: float
    crop: tuple[float, ...]
    transformation: str
    rounding: str | None  # for the mode "nearest"
    cubic: float | None
    antialias: bool
    exclude_outside: bool

    def source(self) -> Any:
        # Rounding is done in single precision, so that ties fall as they do in other runtimes.
        dtype = np.float32 if self.rounding else np.float64
        return _source(self.transformation, self.old, self.new, self.scale, self.crop, dtype)

    def outside(self) -> Any:
        return ~((self.source() >= 0) & (self.source() <= self.old - 1))

    def tables(self) -> Tables:
        source = self.source()
        if self.transformation == "tf_crop_and_resize":
            source = np.clip(np.nan_to_num(source), 0, self.old - 1)
        if self.rounding:
            return _ROUNDINGS[self.rounding](source), None
        stretch = max(1 / self.scale, 1) if self.antialias else 1
        check_size((len(source), 2 * filter_reach(self.cubic, stretch)))
        return filter_tables(source, self.old, self.cubic, stretch, self.exclude_outside)


@per_size
def _scaled(size: int, factor: float) -> int:
    return int(np.float32(size) * np.float32(factor))


def _new_sizes(old: list[int], scales: Any, sizes: Any, policy: str) -> tuple[list[int], list[float]]:
    has_sizes = sizes is not None and len(sizes) > 0
    given = sizes if has_sizes else scales
    if given is None or (given.shape if hasattr(given, "shape") else np.shape(given)) != (len(old),):
        raise ValueError(f"needs scales or sizes for {len(old)} axes")
    if not has_sizes:
        factors = np.asarray(scales, np.float32)
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise ValueError(f"scales {factors.tolist()} are not all positive")
        return list(map(_scaled, old, factors.tolist())), factors.tolist()
    ratios = [new / size if size else 1.0 for new, size in zip(ints(sizes), old, strict=True)]
    if choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller") == "stretch":
        return ints(sizes), ratios
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [math.trunc(size * ratio + 0.5) for size in old], [ratio] * len(old)


@operator("Resize", reads="roi scales sizes", takes_sizes=True)
def resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    opset: int,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    transformation = choice("coordinate_transformation_mode", coordinate_transformation_mode, *_TRANSFORMATIONS)
    choice("nearest_mode", nearest_mode, *_ROUNDINGS)
    cubic = cubic_coeff_a if choice("mode", mode, "nearest", "linear", "cubic") == "cubic" else None
    if opset < 11:
        roi, scales, transformation = None, roi, "asymmetric"
    chosen = as_axes("axes", axes, x.ndim)
    counts, factors = _new_sizes([x.shape[axis] for axis in chosen], scales, sizes, keep_aspect_ratio_policy)
    shape = [dict(zip(chosen, counts, strict=True)).get(axis, size) for axis, size in enumerate(x.shape)]
    check_size(shape, x.dtype.itemsize)
    if not math.prod(shape):
        return sg.zeros(shape, dtype=x.dtype)
    if not x.size:
        raise ValueError("there is nothing to resize")
    crops = [[0.0, 1.0]] * len(chosen)
    if transformation == "tf_crop_and_resize" and roi is not None and roi.size:
        crops = np.asarray(roi).reshape(2, len(chosen)).T.tolist()
    y, outside = x, []
    for axis, new, scale, crop in sorted(zip(chosen, counts, factors, crops, strict=True), reverse=True):
        old = x.shape[axis]
        if (new, scale, crop) == (old, 1, [0, 1]):
            continue
        rounding = None if mode != "nearest" else nearest_mode if opset >= 11 else "ceil" if scale < 1 else "floor"
        settings = (transformation, rounding, cubic, bool(antialias), bool(exclude_outside))
        along = _AxisResize(old, new, scale, tuple(crop), *settings)
        if transformation == "tf_crop_and_resize":
            column = (new, *(1,) * (x.ndim - axis - 1))
            outside.append(transfer.table(_AxisResize.outside, along, shape=column, dtype=dtypes.bool_))
        y = resample(y, axis, new, _AxisResize.tables, along)
    for is_outside in outside:
        y = sg.where(is_outside, extrapolation_value, y)
    if y.dtype != x.dtype and is_integer(x.dtype):
        y = sg.clip(sg.round(y), float(dtypes.lowest(x.dtype)), float(dtypes.highest(x.dtype)))
    return y.astype(x.dtype)


@operator("Upsample", reads="scales")
def upsample(x: Tensor, scales: Any = None, *, mode: str = "nearest") -> Tensor:
    return resize(x, scales, opset=10, mode="linear" if mode == "bilinear" else mode)
