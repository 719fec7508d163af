"""Running sums and products."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import as_axis
from shadergrad.ops.reductions import accumulating
from shadergrad.primitives.scanning import SCAN, Scan, shifted


def _scan(operation: str, combine: Any, values: Any, axis: int | None, dtype: Any, include_initial: bool) -> Tensor:
    x = accumulating(operation, values, dtype)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{operation}: shape {x.shape} has several axes, so give one")
    x = x if x.ndim else x.flatten()
    axis = as_axis(operation, axis or 0, x.shape)
    result = apply(SCAN, Scan(combine, axis), x)
    return shifted(result, axis, 1, 0, int(combine == "multiply")) if include_initial else result


def cumulative_sum(x: Any, /, axis: int | None = None, dtype: Any = None, *, include_initial: bool = False) -> Tensor:
    """The running sum along `axis`, after a 0 with `include_initial`."""
    return _scan("cumulative_sum", "add", x, axis, dtype, include_initial)


def cumulative_prod(x: Any, /, axis: int | None = None, dtype: Any = None, *, include_initial: bool = False) -> Tensor:
    """The running product along `axis`, after a 1 with `include_initial`."""
    return _scan("cumulative_prod", "multiply", x, axis, dtype, include_initial)
