"""Running sums and products."""

from typing import Any

from shadergrad.core.dtypes import accumulator, as_dtype
from shadergrad.core.engine import apply
from shadergrad.core.spec import as_axis
from shadergrad.core.tensor import Tensor
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.scanning import SCAN, Scan, shifted


def _scan(operation: str, combine: Any, x: Tensor, axis: int | None, dtype: Any, include_initial: bool) -> Tensor:
    if axis is None and x.ndim > 1:
        raise ValueError(f"{operation}: shape {x.shape} has several axes, so give one")
    x = cast(x if x.ndim else x.flatten(), accumulator(x.dtype) if dtype is None else as_dtype(dtype))
    axis = as_axis(operation, axis or 0, x.ndim)
    result = apply(SCAN, Scan(combine, axis), x)
    return shifted(result, axis, 1, 0, int(combine == "multiply")) if include_initial else result


def cumulative_sum(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Tensor:
    """The running sum along `axis`, after a 0 with `include_initial`."""
    return _scan("cumulative_sum", "add", as_tensor(x), axis, dtype, include_initial)


def cumulative_prod(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Tensor:
    """The running product along `axis`, after a 1 with `include_initial`."""
    return _scan("cumulative_prod", "multiply", as_tensor(x), axis, dtype, include_initial)
