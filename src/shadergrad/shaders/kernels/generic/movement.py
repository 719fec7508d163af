"""Copies and gathers."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import around_axis, strides_of
from shadergrad.primitives.movement import CONCAT, IOTA, PAD, SLICE, TAKE, TRANSPOSE, Slice
from shadergrad.primitives.scalars import shader_kind
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, numbered
from shadergrad.shaders.types import are_quads, constant_uniforms, has_quads

_HERE = Path(__file__).parent
_MAX_CONCAT_INPUTS = 7


class View(NamedTuple):
    """Where a slice or transpose finds its elements, with axes merged wherever they follow each other."""

    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def uniforms(self) -> dict[str, int]:
        return {"offset": self.offset, **numbered("size", self.sizes), **numbered("stride", self.strides)}


def view_of(call: Call) -> View:
    own = strides_of(call.inputs[0].shape)
    if isinstance(call.attrs, Slice):
        offset = sum(start * stride for start, stride in zip(call.attrs.starts, own, strict=True))
        strides = [step * stride for step, stride in zip(call.attrs.steps, own, strict=True)]
    else:
        offset, strides = 0, [own[axis] for axis in call.attrs]
    axes: list[tuple[int, int]] = []
    for size, stride in zip(call.output.shape, strides, strict=True):
        if axes and axes[-1][1] == size * stride:
            axes[-1] = (axes[-1][0] * size, stride)
        elif size > 1:
            axes.append((size, stride))
    return View(offset, *zip(*axes or [(1, 1)], strict=True))


def _copy(
    call: Call, template: str, inputs: Mapping[str, Tensor], sizes: Mapping[str, int], aligned: int, **parameters: Any
) -> Tensor:
    """`aligned` says that each quad of the output is a quad of an input. As a uniform, it costs no second program."""
    unit = "quad" if call.target.fast_kernels and has_quads(call.output.dtype) else "value"
    return dispatch(
        call, _HERE / template, inputs, {**sizes, "aligned": aligned}, unit=unit, ONLY_COPIES=True, **parameters
    )


@gpu_kernel(SLICE)
@gpu_kernel(TRANSPOSE)
def strided_copy(call: Call, x: Tensor) -> Tensor:
    view = view_of(call)
    aligned = are_quads(view.offset, view.sizes[-1], *view.strides[:-1]) if view.strides[-1] == 1 else 0
    return _copy(call, "strided_copy.wgsl", {"x": x}, view.uniforms, aligned, RANK=len(view.sizes))


@gpu_kernel(PAD)
def pad(call: Call, x: Tensor) -> Tensor:
    starts, steps, shape, fill = call.attrs
    axes: list[tuple[int, int, int, int]] = []
    for start, step, inside, size in zip(starts, steps, x.shape, shape, strict=True):
        if axes and inside == size and axes[-1][1] == 1:
            axes[-1] = (axes[-1][0] * size, 1, axes[-1][2] * size, axes[-1][3] * size)
        else:
            axes.append((start, step, inside, size))
    sizes = constant_uniforms("fill", fill, x.dtype)
    for name, values in zip(("start", "step", "inside", "size"), zip(*axes, strict=True), strict=True):
        sizes |= numbered(name, values)
    return dispatch(call, _HERE / "pad.wgsl", {"x": x}, sizes, RANK=len(axes))


@gpu_kernel(CONCAT, fuses=False)
def concat(call: Call, *tensors: Tensor) -> Tensor:
    axis, limits = call.attrs, call.target.limits
    parts = [part for part in tensors if part.size]
    if len(parts) == 1:
        return parts[0]
    most = max(2, min(_MAX_CONCAT_INPUTS, limits.bindings - 2 * limits.pages(call.output) + 1))
    if len(parts) > most:
        groups = [apply(CONCAT, axis, *parts[first : first + most]) for first in range(0, len(parts), most)]
        return apply(CONCAT, axis, *groups)
    inner = around_axis(call.output.shape, axis)[2]
    bounds = list(itertools.accumulate((part.shape[axis] * inner for part in parts), initial=0))
    inputs = {f"part{k}": part for k, part in enumerate(parts)}
    return _copy(call, "concat.wgsl", inputs, numbered("bound", bounds), are_quads(*bounds), PARTS=len(parts))


@gpu_kernel(TAKE)
def take(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    _, length, inner = around_axis(x.shape, call.attrs)
    sizes = {"length": length, "inner": inner, "picks": indices.size}
    return _copy(
        call, "take.wgsl", {"x": x, "indices": indices}, sizes, are_quads(inner), INDEX=shader_kind(indices.dtype)
    )


@gpu_kernel(IOTA)
def iota(call: Call) -> Tensor:
    return dispatch(call, "fn value(i: i32) -> i32 { return i; }", {}, {}, name="iota")
