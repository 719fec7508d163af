"""Tensors made from a shape and a rule."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from shadergrad.core.dtypes import (
    DType,
    accumulator,
    complex128,
    encode_argument,
    float32,
    float64,
    highest,
    inexact,
    int32,
    is_complex,
    is_inexact,
    is_integer,
    lowest,
    promote,
    working_dtype,
)
from shadergrad.core.engine import apply
from shadergrad.core.graph.late_float import LateFloat, is_known_number
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import derived, example, greatest, is_same, least, per_size
from shadergrad.core.spec import as_ints, as_shape, broadcast, ceil_div
from shadergrad.ops.data_types import promoted, result_type
from shadergrad.ops.manipulation import broadcast_to
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, as_tensors, asarray, default_device, dtype_argument, host_array
from shadergrad.primitives.elementwise import MAP, Formula, Term
from shadergrad.primitives.movement import IOTA


def _filled(operation: str, shape: Any, value: Any, dtype: Any, device: Any, default: DType | None = float32) -> Tensor:
    shape = as_shape(operation, shape)
    dtype = default if dtype is None else dtype_argument(operation, dtype)
    if isinstance(value, Tensor | LateFloat | list | tuple) or getattr(value, "shape", ()) != ():
        value = asarray(value, dtype=dtype, device=device)
        if broadcast(operation, value.shape, shape) != shape:
            raise ValueError(f"{operation}: a value of shape {value.shape} doesn't broadcast to {shape}")
        return broadcast_to(value, shape)
    dtype = host_array(example(value)).dtype if dtype is None else dtype
    formula = Formula((Term("constant", dtype, (0,)),), (encode_argument(operation, value, dtype),), shape)
    try:
        return apply(MAP, formula, device=default_device(device))
    except MemoryError as error:  # the engine knows only that a formula was too large
        raise MemoryError(f"{operation}: {str(error).split(': ', 1)[-1]}") from None


def _filled_like(operation: str, x: Any, value: Any, dtype: Any, device: Any) -> Tensor:
    x = as_tensor(x)
    return _filled(operation, x.shape, value, dtype, device or x.device, x.dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    return _filled("full", shape, fill_value, dtype, device, default=None)


def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> Tensor:
    """A tensor of zeros."""
    return _filled("zeros", shape, 0, dtype, device)


def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> Tensor:
    """A tensor of ones."""
    return _filled("ones", shape, 1, dtype, device)


def empty(shape: Any, dtype: Any = None, *, device: Any = None) -> Tensor:
    """The same as `zeros`: a tensor never shows what its memory held before."""
    return _filled("empty", shape, 0, dtype, device)


def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    """`full`, by default with the shape, type and device of `x`."""
    return _filled_like("full_like", x, fill_value, dtype, device)


def zeros_like(x: Any, /, *, dtype: Any = None, device: Any = None) -> Tensor:
    """`zeros`, by default with the shape, type and device of `x`."""
    return _filled_like("zeros_like", x, 0, dtype, device)


def ones_like(x: Any, /, *, dtype: Any = None, device: Any = None) -> Tensor:
    """`ones`, by default with the shape, type and device of `x`."""
    return _filled_like("ones_like", x, 1, dtype, device)


def empty_like(x: Any, /, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The same as `zeros_like`."""
    return _filled_like("empty_like", x, 0, dtype, device)


def _plain(number: Any) -> Any:
    """A NumPy scalar or 0-d array as a Python number."""
    return number.item() if getattr(number, "shape", None) == () else number


def _counter(operation: str, count: int, device: Any) -> Tensor:
    if count > highest(int32):
        raise MemoryError(f"{operation}: {count:,} elements are more than a 32-bit index can count")
    return apply(IOTA, count, device=default_device(device))


@per_size
def _nearest_zero(start: float, step: float, count: int) -> int:
    return round(min(max(-start / step, 0), count)) if step and math.isfinite(start / step) else 0


@per_size
def _first_12_bits(step: float) -> float:
    fraction, exponent = math.frexp(step if math.isfinite(step) else 0)
    return math.ldexp(math.trunc(fraction * 4096), exponent - 12)


def _ramp(counter: Tensor, start: Any, step: Any, dtype: DType) -> Tensor:
    """`start + counter * step`, each value within about a unit in its last place."""
    if working_dtype(dtype) != float32:
        return cast(cast(counter, complex128 if is_complex(dtype) else float64) * step + start, dtype)
    # Counting from the value nearest zero avoids cancellation, and a 12-bit step gives exact products.
    origin, coarse = _nearest_zero(start, step, counter.size), _first_12_bits(step)
    steps = cast(counter - origin, float32)
    values = steps * coarse + (steps * (step - coarse) + (start + origin * step))
    return cast(xp.where(counter == 0, start, values), dtype)


def _wrapped(number: int, dtype: DType) -> int:
    low = int(lowest(dtype))
    return (number - low) % (1 << 8 * dtype.itemsize) + low


def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: Any = None, device: Any = None
) -> Tensor:
    """`start`, `start + step`, ... up to but without `stop`."""
    first, end, stride = map(_plain, (0, start, step) if stop is None else (start, stop, step))
    if not all(isinstance(number, Real | LateFloat) for number in (first, end, stride)):
        raise TypeError(f"arange: expected real numbers, got {first!r}, {end!r} and {stride!r}")
    whole = all(isinstance(number, int) for number in (first, end, stride))
    if not (whole or all(derived(math.isfinite, number) for number in (first, end, stride))) or stride == 0:
        raise ValueError(f"arange: can't count from {first} to {end} in steps of {stride}")
    dtype = dtype_argument("arange", dtype, int32 if whole else float32)
    count = greatest(0, ceil_div(end - first, stride) if whole else math.ceil((end - first) / stride))
    counter = _counter("arange", count, device)
    if whole and is_integer(dtype) and not is_same((first, stride, dtype), (0, 1, int32)) and count:
        for extreme in (first, first + (count - 1) * stride):
            encode_argument("arange", extreme, dtype)
    if is_same((first, stride), (0, 1)):
        return cast(counter, dtype)
    if is_inexact(dtype) or not whole:
        return _ramp(counter, first, stride, dtype)
    wide = accumulator(dtype)  # a step that doesn't fit it still gives the right values by wrapping
    return cast(cast(counter, wide) * _wrapped(stride, wide) + _wrapped(first, wide), dtype)


def linspace(
    start: Any, stop: Any, /, num: int, *, dtype: Any = None, device: Any = None, endpoint: bool = True
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`. Tensors as ends add their axes after the new one."""
    (num,) = as_shape("linspace", num)
    start, stop = (end.item() if isinstance(end, np.generic) else end for end in (start, stop))
    divisions = greatest(num - 1 if endpoint else num, 1)
    if is_known_number(start) and is_known_number(stop):
        dtype = dtype_argument("linspace", dtype, result_type(start, stop, 0.0))
        counter = _counter("linspace", num, device)
        working = dtype if is_inexact(dtype) else float64
        encode_argument("linspace", start + stop, working)
        values = _ramp(counter, start, (stop - start) / divisions, working)
    else:
        start, stop = promoted(start, stop)
        dtype = dtype_argument("linspace", dtype, inexact(start.dtype))
        start, stop = (asarray(end, dtype=promote(end.dtype, inexact(dtype)), device=device) for end in (start, stop))
        counter = _counter("linspace", num, start.device).reshape(num, *(1,) * max(start.ndim, stop.ndim))
        values = cast(counter, start.dtype) * ((stop - start) / divisions) + start
    if endpoint and num > 1:
        values = xp.where(counter == num - 1, stop, values)
    return cast(values if is_inexact(dtype) else xp.floor(values), dtype)


def _diagonal_numbers(operation: str, rows: int, columns: int, k: int, device: Any) -> Tensor:
    """For each cell of a matrix, how far above the `k`-th diagonal it lies."""
    k = least(greatest(as_ints(operation, k)[0], -rows), columns)
    return _counter(operation, columns, device) - (_counter(operation, rows, device) + k).reshape(rows, 1)


def eye(n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: Any = None) -> Tensor:
    """Ones on the `k`-th diagonal, counted upwards from the main one, and zeros elsewhere."""
    rows, columns = as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    return cast(_diagonal_numbers("eye", rows, columns, k, device) == 0, dtype_argument("eye", dtype, float32))


def _triangle(operation: str, x: Tensor, k: int, keeps: Callable[[Any, Any], Tensor]) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"{operation}: shape {x.shape} has fewer than two dimensions")
    return xp.where(keeps(_diagonal_numbers(operation, x.shape[-2], x.shape[-1], k, x.device), 0), x, False)


def tril(x: Any, /, k: int = 0) -> Tensor:
    """Each matrix with zeros above its `k`-th diagonal."""
    return _triangle("tril", as_tensor(x), k, xp.less_equal)


def triu(x: Any, /, k: int = 0) -> Tensor:
    """Each matrix with zeros below its `k`-th diagonal."""
    return _triangle("triu", as_tensor(x), k, xp.greater_equal)


def meshgrid(*arrays: Any, indexing: str = "xy") -> list[Tensor]:
    """Each vector spread over the grid that all of them span. "xy" swaps the first two axes, and "ij" doesn't."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    vectors, axes = as_tensors(*arrays), list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [vectors[axis].size for axis in axes]
    return [
        broadcast_to(vector.reshape([vector.size if axis == own else 1 for axis in axes]), shape)
        for own, vector in enumerate(vectors)
    ]
