"""Packed weights on the host. A product unpacks a few rows at a time."""

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray, float32, promote
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.linear import LINEAR, UNPACK
from shadergrad.primitives.packing import row_blocks, unpack


@cpu_kernel(UNPACK)
def unpack_rows(call: Call) -> HostFunction:
    packing = call.attrs.packing

    def run(words: HostArray, indices: HostArray) -> HostArray:
        rows = indices.reshape(-1).astype(np.int64).clip(-packing.rows, packing.rows - 1)
        result = np.empty((len(rows), packing.columns), call.output.dtype)
        for block in row_blocks(*result.shape):
            result[block] = unpack(packing, words, rows[block])
        return result.reshape(call.output.shape)

    return run


@cpu_kernel(LINEAR, condition=lambda call: call.attrs.packing is not None)
def linear(call: Call) -> HostFunction:
    packing, wide = call.attrs.packing, promote(call.inputs[0].dtype, float32)

    def run(x: HostArray, words: HostArray) -> HostArray:
        x, result = x.astype(wide, copy=False), np.zeros(call.output.shape, wide)
        for rows in row_blocks(packing.rows, packing.columns):
            if call.attrs.is_backward:
                result += x[:, rows] @ unpack(packing, words, rows)
            else:
                result[:, rows] = x @ unpack(packing, words, rows).T
        return result.astype(call.output.dtype, copy=False)

    return run
