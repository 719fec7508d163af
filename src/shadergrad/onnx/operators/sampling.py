"""Reading images at computed positions: GridSample, RoiAlign and DeformConv."""

import functools
import math
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.nn.sampling import Taps, linear_taps, sampled, weighted_pixels
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.operators.windows import padded_windows
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import choice, number, read
from shadergrad.ops.gathering import require_in_range
from shadergrad.primitives.elementwise import widened

_MAX_ROI_SAMPLES = 1024  # along one side of a bin


@operator("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Tensor:
    mode = choice("mode", mode.removeprefix("bi"), "linear", "nearest", "cubic")
    choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    return sg.nn.grid_sample(
        x, grid, mode if mode == "nearest" else f"bi{mode}", padding_mode, bool(align_corners)
    ).astype(x.dtype)


def _roi_taps(position: Tensor, size: int) -> Taps:
    """Up to a pixel outside the image reads the edge, and further out nothing."""
    is_near = (position >= -1) & (position <= size)
    return [(at, sg.where(is_near, weight, 0)) for at, weight in linear_taps(sg.clip(position, 0, size - 1))]


@operator("RoiAlign", splits=True)
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    opset: int,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str = "half_pixel",
) -> Tensor:
    choice("coordinate_transformation_mode", coordinate_transformation_mode, "half_pixel", "output_half_pixel")
    combine, reduce = (sg.add, sg.sum) if choice("mode", mode, "avg", "max") == "avg" else (sg.maximum, sg.max)
    count, (_, channels, height, width) = batch_indices.size, x.shape
    check_size((count, channels, output_height, output_width), x.dtype.itemsize)
    if rois.shape != (count, 4):
        raise ValueError("needs four coordinates and a batch index for each region")
    if not count:
        return sg.zeros((0, channels, output_height, output_width), dtype=x.dtype)
    require_in_range("batch_indices", batch_indices, x.shape[0])
    is_centred = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    # The axes are the region, the output's row and column, and the samples across one bin.
    left, top, right, bottom = (widened(rois).T * spatial_scale - 0.5 * is_centred).reshape(4, count, 1, 1, 1)
    bins = [
        (extent if is_centred else sg.maximum(extent, 1)) / cells
        for extent, cells in ((bottom - top, output_height), (right - left, output_width))
    ]
    down, across = (sg.full_like(size, sampling_ratio) if sampling_ratio > 0 else sg.ceil(size) for size in bins)
    rows, columns = (sampling_ratio if sampling_ratio > 0 else number(read(sg.max(n))) for n in (down, across))
    if not (rows <= _MAX_ROI_SAMPLES and columns <= _MAX_ROI_SAMPLES):
        raise ValueError(f"a bin needs {rows} × {columns} samples, and the limit is {_MAX_ROI_SAMPLES} each way")
    check_size((count, channels, output_height, output_width, max(int(columns), 1)), 4)
    samples = sg.arange(max(int(columns), 1))
    at_x = left + (sg.arange(output_width)[:, None] + (samples + 0.5) / across) * bins[1]
    images, nothing = batch_indices.astype(sg.int32).reshape(count, 1, 1, 1), 0 if mode == "avg" else -math.inf
    parts = []
    for row in range(max(int(rows), 1)):
        at_y = top + (sg.arange(output_height)[:, None, None] + (row + 0.5) / down) * bins[0]
        values = functools.reduce(
            combine, weighted_pixels(x, images, [_roi_taps(at_y, height), _roi_taps(at_x, width)])
        )
        parts.append(reduce(sg.where(((row < down) & (samples < across))[..., None], values, nothing), axis=3))
    y = functools.reduce(combine, parts)
    y = sg.where((down > 0) & (across > 0), y / (down * across) if mode == "avg" else y, 0)
    return sg.moveaxis(y, -1, 1).astype(x.dtype)


@operator("DeformConv")
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Any = (),
    **attributes: Any,
) -> Tensor:
    windows = padded_windows(x, kernel_shape or w.shape[2:], **attributes)
    (batch, channels), rank, counts = x.shape[:2], x.ndim - 2, windows.counts()
    images = batch * offset_group
    # The axes are the image, all the taps, then all the outputs.
    shifts = widened(offset).reshape(images, *windows.taps, rank, *counts)
    axes = []
    for axis in range(rank):
        taps = sg.arange(windows.taps[axis]).reshape(-1, *(1,) * (2 * rank - axis - 1)) * windows.dilations[axis]
        starts = sg.arange(counts[axis]).reshape(-1, *(1,) * (rank - axis - 1)) * windows.strides[axis]
        axes.append(
            linear_taps(shifts[(slice(None),) * (rank + 1) + (axis,)] + (taps + starts - windows.pads[axis][0]))
        )
    grouped = x.reshape(images, channels // offset_group, *windows.size)
    columns = sg.moveaxis(sampled(grouped, sg.arange(images).reshape(images, *(1,) * (2 * rank)), axes), -1, 1)
    if mask is not None:
        columns = columns * mask.reshape(images, 1, *columns.shape[2:])
    filters = widened(w).reshape(group, w.shape[0] // group, -1)
    y = (filters @ columns.reshape(batch, group, filters.shape[2], math.prod(counts))).reshape(
        batch, w.shape[0], *counts
    )
    return (y if bias is None else y + bias.reshape(w.shape[0], *(1,) * rank)).astype(x.dtype)
