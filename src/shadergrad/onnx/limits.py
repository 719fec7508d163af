"""What a model file may ask for. Each limit is checked before the memory or the time is spent."""

import math
from collections.abc import Iterable
from contextvars import ContextVar

from shadergrad.core.sizes import as_int, greatest

MAX_DEPTH = 24  # of subgraphs and function calls inside each other
MAX_NODES = 200_000  # with each call of a function counted in full
MAX_RANK = 16
MAX_ITERATIONS = 100_000  # of one loop, and items in one sequence
MAX_TENSOR_BYTES = 1 << 32  # the default of `load(max_tensor_bytes=...)`

tensor_budget: ContextVar[int] = ContextVar("shadergrad_onnx_tensor_budget", default=MAX_TENSOR_BYTES)


def check_size(shape: Iterable[int], itemsize: int = 8) -> None:
    """Refuse a tensor or a host table. An empty axis counts as 1, so that it can't hide a huge one."""
    shape = tuple(map(as_int, shape))
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor has {len(shape)} dimensions, and the limit is {MAX_RANK}")
    if any(size < 0 for size in shape):
        raise ValueError(f"shape {shape} has a negative size")
    size, budget = math.prod(greatest(size, 1) for size in shape) * itemsize, tensor_budget.get()
    if size > budget:
        raise MemoryError(f"a tensor of shape {shape} takes {size:,} bytes, and max_tensor_bytes is {budget:,}")


def check_iterations(count: int) -> None:
    if count > MAX_ITERATIONS:
        raise ValueError(f"needs more than {MAX_ITERATIONS:,} iterations, which is the limit")
