"""Reductions as a tree of passes, which bounds both the loops and the rounding error."""

import math
from pathlib import Path

from shadergrad.core.dtypes import DType, encode, highest, int32, lowest
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import around_axis, ceil_div, spec_of
from shadergrad.primitives.reductions import ARG_REDUCE, REDUCE, Reduce
from shadergrad.shaders.dispatch import dispatch, finish_with, gpu_kernel
from shadergrad.shaders.types import constant_uniforms, in_registers

_HERE = Path(__file__).parent
_FAN_IN = 128


def as_one_axis(call: Call) -> tuple[int, int, int] | None:
    """(outer, length, inner), unless an axis that is kept lies between two that are reduced."""
    shape = call.inputs[0].shape
    axes = [axis for axis in call.attrs.axes if shape[axis] > 1] or call.attrs.axes[-1:]
    length = math.prod(shape[axes[0] : axes[-1] + 1])
    if length * call.output.size != call.inputs[0].size:
        return None
    return math.prod(shape[: axes[0]]), length, math.prod(shape[axes[-1] + 1 :])


def neutral_uniforms(combine: str, dtype: DType) -> dict[str, int]:
    """For `constant_value("neutral", dtype)`: what changes nothing that it is combined with."""
    # -0.0 rather than 0.0, which would turn a sum of negative zeros positive.
    extreme = {"maximum": lowest, "minimum": highest}.get(combine)
    neutral = extreme(dtype) if extreme else -0.0 if combine == "add" else 1
    return constant_uniforms("neutral", encode(neutral, dtype), dtype)


@gpu_kernel(REDUCE)
def reduce(call: Call, x: Tensor) -> Tensor:
    name, axes = call.attrs
    if (merged := as_one_axis(call)) is None:
        split = max(position for position in range(1, len(axes)) if axes[position] > axes[position - 1] + 1)
        inner_first = apply(REDUCE, Reduce(name, axes[split:]), x.astype(in_registers(x.dtype)))
        return finish_with(call, REDUCE, Reduce(name, axes[:split]), inner_first)
    outer, length, inner = merged
    while True:
        parts = ceil_div(length, _FAN_IN)
        output = None if parts == 1 else spec_of((outer, parts, inner), in_registers(x.dtype))
        sizes = {"length": length, "parts": parts, "inner": inner}
        x = dispatch(call, _HERE / "reduce.wgsl", {"x": x}, sizes, output=output, COMBINE=name)
        if parts == 1:
            return x
        length = parts


@gpu_kernel(ARG_REDUCE, fuses=False)
def arg_reduce(call: Call, x: Tensor) -> Tensor:
    outer, length, inner = around_axis(x.shape, call.attrs.axis)
    inputs, candidates = {"x": x}, length
    while True:
        parts = ceil_div(candidates, _FAN_IN)
        sizes = {"length": length, "candidates": candidates, "parts": parts, "inner": inner}
        winners = dispatch(
            call, _HERE / "arg_reduce.wgsl", inputs, sizes, output=spec_of((outer, parts, inner), int32),
            X=x.dtype, LARGEST=call.attrs.name == "argmax", FIRST_PASS=len(inputs) == 1,
        )  # fmt: skip
        if parts == 1:
            return winners
        inputs, candidates = {"x": x, "winners": winners}, parts
