"""Softmax, standardisation, its gradient and RMS norm along the last axis, each in one launch."""

import math
from pathlib import Path
from typing import Any

from shadergrad.core.dtypes import is_half
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.normalization import DIVIDE_BY_RMS, SOFTMAX, STANDARDIZE, STANDARDIZE_BACKPROP
from shadergrad.shaders.dispatch import (
    dispatch,
    gpu_kernel,
    group_size,
    has_bindings,
    stores_halves,
    through_float32,
    writes_numbers,
)
from shadergrad.shaders.kernels.generic.normalization import row_uniforms
from shadergrad.shaders.kernels.tuned.reductions import power_of_two_above

_KEPT = 16
_LONGEST_ROW = 1 << 16  # a longer one deserves more than one workgroup
_LONGEST_OF_FEW_ROWS, _FEW_ROWS = 1 << 14, 128  # these leave most of a GPU idle, so split reductions are faster


def _by_teams(
    call: Call, name: str, template: str, inputs: dict[str, Tensor], sizes: dict[str, int], **parameters: Any
) -> Tensor:
    x, length, threads = inputs["x"], sizes["length"], group_size(call)
    in_quads = len(inputs) == 1 and (stores_halves(call) or is_half(x.dtype)) and length % 4 == 0
    if stores_halves(call) and not in_quads:
        return through_float32(call, lambda call: _by_teams(call, name, template, inputs, sizes, **parameters))
    # Teams of 32 read whole cache lines.
    team = least(threads, power_of_two_above(greatest(ceil_div(length, _KEPT), least(length, 32))))
    rows = x.size // length
    return dispatch(
        call, Path(__file__).with_name(template), inputs, {"rows": rows, "team": team, **sizes},
        name=name, unit="group", count=ceil_div(rows, threads // team), threads=threads, trusted=True,
        shared_bytes=8 * threads, KEPT=_KEPT, IN_QUADS=bool(in_quads), **parameters,
    )  # fmt: skip


def _suits(call: Call, axis: int) -> bool:
    shape = call.output.shape
    return writes_numbers(call) and math.prod(shape[axis:]) == shape[axis] <= _LONGEST_ROW


def _suits_softmax(call: Call) -> bool:
    length = call.output.shape[call.attrs]
    return _suits(call, call.attrs) and (length <= _LONGEST_OF_FEW_ROWS or call.output.size > _FEW_ROWS * length)


@gpu_kernel(SOFTMAX, _suits_softmax, priority=10)
def softmax(call: Call, x: Tensor) -> Tensor:
    return _by_teams(call, "softmax", "softmax_rows.wgsl", {"x": x}, {"length": x.shape[call.attrs]})


def _normalize(call: Call, name: str, inputs: dict[str, Tensor], centres: bool) -> Tensor:
    sizes = row_uniforms(call)
    return _by_teams(call, name, "standardize_rows.wgsl", inputs, sizes, CENTRES=centres, BACKWARD="g" in inputs)


@gpu_kernel(STANDARDIZE, lambda call: _suits(call, -1), priority=10)
def standardize(call: Call, x: Tensor) -> Tensor:
    return _normalize(call, "standardize", {"x": x}, centres=True)


@gpu_kernel(
    STANDARDIZE_BACKPROP, lambda call: _suits(call, -1) and has_bindings(call, *call.inputs, call.output), priority=10
)
def standardize_backprop(call: Call, g: Tensor, x: Tensor) -> Tensor:
    return _normalize(call, "standardize_backprop", {"g": g, "x": x}, centres=True)


@gpu_kernel(DIVIDE_BY_RMS, lambda call: _suits(call, -1), priority=10)
def divide_by_rms(call: Call, x: Tensor) -> Tensor:
    return _normalize(call, "divide_by_rms", {"x": x}, centres=False)
