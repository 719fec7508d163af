"""Gathers and scatters in NumPy."""

from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import DType, HostArray, float64, is_inexact, uint64
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import Shape
from shadergrad.primitives.gathering import GATHER, SCATTER
from shadergrad.primitives.movement import TAKE


def clamped(indices: HostArray, length: int) -> Any:
    """Host indices were checked before. Computed ones are clamped, as on a GPU, so forwarding changes nothing."""
    if indices.dtype == uint64:
        indices = np.minimum(indices, length - 1)
    return np.maximum(np.minimum(indices.astype(np.intp), length - 1), -length)


def _flat_positions(indices: HostArray, shape: Shape) -> Any:
    outer, length, inner = shape
    rows = np.arange(outer).reshape(-1, 1, 1) * length + clamped(indices, length) % length
    return rows * inner + np.arange(inner)


@cpu_kernel(TAKE)
def take(call: Call) -> HostFunction:
    length = call.inputs[0].shape[call.attrs]
    return lambda x, indices: np.take(x, clamped(indices, length), call.attrs)


@cpu_kernel(GATHER)
def gather(call: Call) -> HostFunction:
    return lambda x, indices: np.take(x, _flat_positions(indices, x.shape))


def combining_dtype(combine: str, dtype: DType) -> DType:
    """`at` combines one update after another, which in single precision would drift over many duplicates."""
    return np.promote_types(dtype, float64) if combine in ("add", "multiply") and is_inexact(dtype) else dtype


@cpu_kernel(SCATTER)
def scatter(call: Call) -> HostFunction:
    combine, dtype = call.attrs.combine, call.output.dtype
    wide = combining_dtype(combine, dtype)

    def run(x: HostArray, indices: HostArray, updates: HostArray) -> HostArray:
        result, positions = x.astype(wide, order="C").ravel(), _flat_positions(indices, x.shape).ravel()
        if combine == "replace":
            result[positions] = updates.ravel()
        else:
            getattr(np, combine).at(result, positions, updates.astype(wide, copy=False).ravel())
        return result.astype(dtype, copy=False).reshape(x.shape)

    return run
