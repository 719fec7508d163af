"""Softmax and standardisation along the last axis, each in one launch."""

import math
from pathlib import Path

from shadergrad.core.dtypes import encode, float32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.normalization import SOFTMAX, STANDARDIZE
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, writes_words
from shadergrad.shaders.kernels.tuned.reductions import THREADS, power_of_two_above
from shadergrad.shaders.types import constant_uniforms

_KEPT = 16
_LONGEST_ROW = 1 << 16  # a longer one deserves more than one workgroup


def _normalize(call: Call, name: str, x: Tensor, length: int, constants: dict[str, int]) -> Tensor:
    # Teams of 32 read whole cache lines.
    team = least(THREADS, power_of_two_above(greatest(ceil_div(length, _KEPT), least(length, 32))))
    rows = x.size // length
    return dispatch(
        call, Path(__file__).with_name("normalize_rows.wgsl"), {"x": x},
        {"rows": rows, "length": length, "team": team, **constants},
        name=name, unit="group", count=ceil_div(rows, THREADS // team), threads=THREADS, trusted=True,
        KEPT=_KEPT, SOFTMAX=name == "softmax",
    )  # fmt: skip


def _suits(call: Call, axis: int) -> bool:
    shape = call.output.shape
    return writes_words(call) and math.prod(shape[axis:]) == shape[axis] <= _LONGEST_ROW


@gpu_kernel(SOFTMAX, lambda call: _suits(call, call.attrs), priority=10)
def softmax(call: Call, x: Tensor) -> Tensor:
    return _normalize(call, "softmax", x, x.shape[call.attrs], {})


@gpu_kernel(STANDARDIZE, lambda call: _suits(call, -1), priority=10)
def standardize(call: Call, x: Tensor) -> Tensor:
    epsilon = constant_uniforms("epsilon", encode(call.attrs, float32), float32)
    return _normalize(call, "standardize", x, x.shape[-1], epsilon)
