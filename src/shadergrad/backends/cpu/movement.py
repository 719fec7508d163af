"""Copies and gathers in NumPy."""

import operator
from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, numpy_kernel
from shadergrad.core.dtypes import HostArray, decode
from shadergrad.core.kernels import Call
from shadergrad.core.spec import Shape
from shadergrad.primitives.movement import CONCAT, IOTA, PAD, SLICE, TAKE, TRANSPOSE


def _slices(starts: Shape, steps: Shape, counts: Shape) -> tuple[slice, ...]:
    stops = (start + step * count for start, step, count in zip(starts, steps, counts, strict=True))
    return tuple(slice(a, b if b >= 0 else None, step) for a, b, step in zip(starts, stops, steps, strict=True))


@numpy_kernel(TRANSPOSE)
def transpose(call: Call) -> HostFunction:
    return lambda x: x.transpose(call.attrs)


@numpy_kernel(SLICE)
def take_slice(call: Call) -> HostFunction:
    view = operator.itemgetter(_slices(*call.attrs))
    # A view would keep all of a large input alive.
    return (lambda x: view(x).copy()) if call.inputs[0].nbytes > 1 << 20 else view


@numpy_kernel(PAD)
def pad(call: Call) -> HostFunction:
    starts, steps, shape, fill = call.attrs
    inside = _slices(starts, steps, call.inputs[0].shape)

    def run(x: HostArray) -> HostArray:
        result = np.full(shape, decode(fill, x.dtype))
        result[inside] = x
        return result

    return run


@numpy_kernel(CONCAT)
def concat(call: Call) -> HostFunction:
    return lambda *parts: np.concatenate(parts, call.attrs)


@numpy_kernel(TAKE)
def take(call: Call) -> HostFunction:
    length = call.inputs[0].shape[call.attrs]

    def run(x: HostArray, indices: HostArray) -> Any:
        # Host indices were checked before. Computed ones are clamped, as on a GPU, so forwarding changes nothing.
        return np.take(x, np.clip(indices.astype(np.int64), -length, length - 1), call.attrs)

    return run


@numpy_kernel(IOTA)
def iota(call: Call) -> HostFunction:
    return lambda: np.arange(call.attrs, dtype=np.int32)
