"""Scans, sorts and searches in NumPy."""

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel, widened_bfloat16
from shadergrad.core.dtypes import HostArray, float64, is_inexact
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.scanning import SCAN
from shadergrad.primitives.sorting import ARGSORT, SEARCH, TRUE_POSITIONS


@cpu_kernel(SCAN)
def scan(call: Call) -> HostFunction:
    (combine, axis), dtype = call.attrs, call.output.dtype
    # NumPy adds one element after another. In double precision that is as accurate as a GPU's tree.
    wide = np.promote_types(dtype, float64) if is_inexact(dtype) else dtype
    return lambda x: getattr(np, combine).accumulate(x, axis, wide).astype(dtype, copy=False)


@cpu_kernel(ARGSORT)
def argsort(call: Call) -> HostFunction:
    descending, kept = call.attrs

    def run(x: HostArray) -> HostArray:
        order: HostArray
        x = widened_bfloat16(x)
        if descending:  # reversed twice, so that equal values keep their order
            order = x.shape[1] - 1 - np.argsort(x[:, ::-1], axis=1, stable=True)[:, ::-1]
        else:
            order = np.argsort(x, axis=1, stable=True)
        return order[:, :kept].astype(np.int32)

    return run


@cpu_kernel(SEARCH)
def searchsorted(call: Call) -> HostFunction:
    return lambda row, x: np.searchsorted(widened_bfloat16(row), widened_bfloat16(x), call.attrs).astype(np.int32)


@cpu_kernel(TRUE_POSITIONS)
def true_positions(call: Call) -> HostFunction:
    return lambda mask: np.flatnonzero(mask).astype(np.int32)
