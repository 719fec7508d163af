"""Updates in NumPy. Each gives an index and the values for it, and the engine decides which array they go into."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shadergrad.backends.cpu.gathering import clamped, combining_dtype
from shadergrad.backends.cpu.kernel import Builder, HostFunction, cpu_kernel
from shadergrad.backends.cpu.movement import as_slices
from shadergrad.core.dtypes import HostArray
from shadergrad.core.engine import launch
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning import reuse
from shadergrad.core.planning.kernels import Call, Kernel, add_kernel, count_named_kernels
from shadergrad.core.runtime.backend import Launch, Partial, in_place
from shadergrad.core.runtime.discovery import HOST_BACKEND
from shadergrad.primitives.gathering import SCATTER
from shadergrad.primitives.movement import SET_SLICE
from shadergrad.primitives.updates import DYNAMIC_SLICE, PUT, UPDATE_SLICE


def _update_kernel(primitive: Primitive, condition: Callable[[Call], bool]) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        def lower(call: Call, *inputs: Tensor) -> Tensor:
            return launch(in_place(Launch(primitive.name, build, call, call.output), 0, Partial()), *inputs)

        add_kernel(
            primitive.name, HOST_BACKEND, Kernel(lower, condition, 0, False, False, takes_sizes=True, bfloat16=True)
        )
        return build

    return register


def _locator(call: Call) -> Callable[..., tuple[Any, ...]]:
    """The function from the starts, if there are any, to the region's index."""
    (region, axes), shape = call.attrs, call.inputs[0].shape
    fixed_index = as_slices(*region)

    def index_at(starts: HostArray) -> tuple[Any, ...]:
        index = list(fixed_index)
        for axis, start in zip(axes, starts.tolist(), strict=True):
            start = max(0, min(start + shape[axis] if start < 0 else start, shape[axis] - region.shape[axis]))
            index[axis] = slice(start, start + region.shape[axis])
        return tuple(index)

    return index_at if axes else lambda: fixed_index


@cpu_kernel(DYNAMIC_SLICE)
def dynamic_slice(call: Call) -> HostFunction:
    index_at = _locator(call)
    return lambda x, starts: x[index_at(starts)].copy()  # a view would keep the next update from reusing x


@_update_kernel(UPDATE_SLICE, lambda call: not count_named_kernels(SET_SLICE, call.target))
def update_slice(call: Call) -> HostFunction:
    index_at = _locator(call)
    return lambda _, values, *starts: (index_at(*starts), values)


def _is_worth_putting(call: Call) -> bool:
    x, indices, _ = call.inputs
    is_sparse = x.nbytes >= reuse.MIN_PATCHED_BYTES and 4 * indices.size <= x.shape[1]
    return (call.attrs.drops or is_sparse) and count_named_kernels(SCATTER, call.target) == 1


@_update_kernel(PUT, _is_worth_putting)
def put(call: Call) -> HostFunction:
    (combine, drops, _), dtype, length = call.attrs, call.output.dtype, call.output.shape[1]
    wide = combining_dtype(combine, dtype)

    def run(x: HostArray, indices: HostArray, updates: HostArray) -> tuple[Any, HostArray]:
        indices = indices.ravel()
        if drops and not (is_kept := (indices >= -length) & (indices < length)).all():
            indices, updates = indices[is_kept], updates[:, is_kept]
        positions = clamped(indices, length) % length
        if combine == "replace":
            return (slice(None), positions), updates
        positions, places = np.unique(positions, return_inverse=True)
        rows = x[:, positions].astype(wide)
        getattr(np, combine).at(rows, (slice(None), places), updates.astype(wide, copy=False))
        return (slice(None), positions), rows.astype(dtype, copy=False)

    return run
