"""Reductions and matrix products in NumPy."""

from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel, widened_bfloat16
from shadergrad.core.dtypes import HostArray, float64, is_float, working_dtype
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.reductions import ARG_REDUCE, REDUCE


@cpu_kernel(REDUCE)
def reduce(call: Call) -> HostFunction:
    (name, axes), dtype = call.attrs, call.output.dtype
    # NumPy sums pairwise only along a contiguous axis; double precision is as good along any.
    wide = float64 if name == "add" and is_float(dtype) else working_dtype(dtype)
    return lambda x: getattr(np, name).reduce(x, axes, wide).astype(dtype, copy=False)


@cpu_kernel(ARG_REDUCE)
def arg_reduce(call: Call) -> HostFunction:
    name, axis = call.attrs
    return lambda x: getattr(widened_bfloat16(x), name)(axis).astype(np.int32)


@cpu_kernel(MATMUL)
def matmul(call: Call) -> HostFunction:
    dtype, wide = call.output.dtype, working_dtype(call.output.dtype)

    def run(a: HostArray, b: HostArray) -> Any:
        return (a.astype(wide, copy=False) @ b.astype(wide, copy=False)).astype(dtype, copy=False)

    return run
