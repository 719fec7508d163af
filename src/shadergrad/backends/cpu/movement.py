"""Copies in NumPy."""

import operator

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray, decode
from shadergrad.core.planning import reuse
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import Shape
from shadergrad.primitives.movement import CONCAT, IOTA, PAD, SLICE, TRANSPOSE


def as_slices(starts: Shape, steps: Shape, counts: Shape) -> tuple[slice, ...]:
    stops = (start + step * count for start, step, count in zip(starts, steps, counts, strict=True))
    return tuple(slice(a, b if b >= 0 else None, step) for a, b, step in zip(starts, stops, steps, strict=True))


@cpu_kernel(TRANSPOSE)
def transpose(call: Call) -> HostFunction:
    return lambda x: x.transpose(call.attrs)


@cpu_kernel(SLICE)
def take_slice(call: Call) -> HostFunction:
    view = operator.itemgetter(as_slices(*call.attrs))
    # A view would keep all of a large input alive, and keep the next update from reusing it.
    nbytes = call.inputs[0].nbytes
    is_copied = nbytes > 1 << 20 or nbytes >= max(reuse.MIN_PATCHED_BYTES, 4 * call.output.nbytes)
    return (lambda x: view(x).copy()) if is_copied else view


@cpu_kernel(PAD)
def pad(call: Call) -> HostFunction:
    starts, steps, shape, fill = call.attrs
    inside = as_slices(starts, steps, call.inputs[0].shape)

    def run(x: HostArray) -> HostArray:
        result = np.full(shape, decode(fill, x.dtype))
        result[inside] = x
        return result

    return run


@cpu_kernel(CONCAT)
def concat(call: Call) -> HostFunction:
    return lambda *parts: np.concatenate(parts, call.attrs)


@cpu_kernel(IOTA)
def iota(call: Call) -> HostFunction:
    return lambda: np.arange(call.attrs, dtype=np.int32)
