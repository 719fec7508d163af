"""Tensors made from a shape and a rule."""

import math
from typing import Any

from shadergrad.core.dtypes import as_dtype, encode, float32, int32, promote
from shadergrad.core.engine import apply
from shadergrad.core.late_float import LateFloat
from shadergrad.core.spec import as_shape
from shadergrad.core.tensor import Tensor
from shadergrad.ops.manipulation import broadcast_to
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, asarray, default_device, host_array
from shadergrad.primitives.elementwise import MAP, Formula, Term
from shadergrad.primitives.movement import IOTA


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    shape = as_shape("full", shape)
    if isinstance(fill_value, Tensor | LateFloat | list | tuple) or getattr(fill_value, "ndim", 0):
        return broadcast_to(asarray(fill_value, dtype=dtype, device=device), shape)
    dtype = host_array(fill_value).dtype if dtype is None else as_dtype(dtype)
    formula = Formula((Term("constant", dtype, (0,)),), (encode(fill_value, dtype),), shape)
    return apply(MAP, formula, device=default_device(device))


def zeros(shape: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    return full(shape, 0, dtype=float32 if dtype is None else dtype, device=device)


def ones(shape: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    return full(shape, 1, dtype=float32 if dtype is None else dtype, device=device)


def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    x = as_tensor(x)
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


def zeros_like(x: Any, /, *, dtype: Any = None, device: Any = None) -> Tensor:
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Any, /, *, dtype: Any = None, device: Any = None) -> Tensor:
    return full_like(x, 1, dtype=dtype, device=device)


def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: Any = None, device: Any = None
) -> Tensor:
    """`start`, `start + step`, ... up to but without `stop`."""
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise ValueError("arange: step can't be 0")
    whole = all(hasattr(number, "__index__") for number in (start, stop, step))
    dtype = as_dtype(dtype) if dtype is not None else int32 if whole else float32
    count = len(range(start, stop, step)) if whole else max(0, math.ceil((stop - start) / step))  # type: ignore[arg-type]
    counter = apply(IOTA, count, device=default_device(device))
    if (start, step) == (0, 1):
        return cast(counter, dtype)
    number = int if whole else float
    wide = promote(dtype, int32 if whole else float32)
    return cast(cast(counter, wide) * number(step) + number(start), dtype)
