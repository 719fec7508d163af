"""A tensor's shape and type, without its data."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from shadergrad.core.dtypes import DType, as_dtype, float32
from shadergrad.core.sizes import as_int, example

Shape: TypeAlias = tuple[int, ...]


class _SpecFields(NamedTuple):
    shape: Shape
    dtype: DType


class Spec(_SpecFields):
    """A shape and an element type. It stands in for a tensor in `precompile`."""

    __slots__ = ()

    def __new__(cls, shape: int | Iterable[int], dtype: Any = float32) -> "Spec":
        return super().__new__(cls, as_shape("Spec", shape), as_dtype(dtype))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"{self.dtype}{list(example(self.shape))}"


def spec_of(shape: Iterable[int], dtype: DType) -> Spec:
    """A `Spec` from parts that are already checked."""
    return tuple.__new__(Spec, (tuple(shape), dtype))


def as_ints(operation: str, values: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    try:
        if isinstance(values, Iterable) and getattr(values, "shape", None) != ():
            return tuple([value if type(value) is int else as_int(value) for value in values])
        return (as_int(values),)
    except TypeError as error:
        if type(error) is not TypeError:
            raise
        raise TypeError(f"{operation}: expected an integer or integers, got {values!r}") from None


def as_shape(operation: str, shape: Any) -> Shape:
    sizes = as_ints(operation, shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"{operation}: shape {sizes} has a negative size")
    return sizes


class AxisError(ValueError, IndexError):
    """NumPy's error for an axis out of range is both of these, and callers catch either."""


def as_axis(operation: str, axis: int, of: Shape | int) -> int:
    """`axis` of a shape, or of a rank where there is no shape yet, counted from the front."""
    rank = of if isinstance(of, int) else len(of)
    if not hasattr(axis, "__index__"):
        raise TypeError(f"{operation}: axis must be one integer, not {axis!r}")
    if not -rank <= operator.index(axis) < rank:
        place = f"{rank} dimensions" if isinstance(of, int) else f"shape {of}"
        raise AxisError(f"{operation}: axis {axis} is out of range for {place}")
    return operator.index(axis) % rank


def as_axes(operation: str, axes: int | Sequence[int] | None, of: Shape | int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given. `None` means all."""
    if axes is None:
        return tuple(range(of if isinstance(of, int) else len(of)))
    result = tuple(as_axis(operation, axis, of) for axis in as_ints(operation, axes))
    if len(set(result)) != len(result):
        raise ValueError(f"{operation}: axes {axes} repeat an axis")
    return result


def broadcast(operation: str, *shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            # In this order, a symbolic size is compared with 1 only if it differs from the other.
            known = result[axis]
            if type(known) is int and known == 1:
                result[axis] = size
            elif type(size) is int and size == 1:
                continue
            elif size == known:
                result[axis] = size if type(size) is int else known
            elif known == 1:
                result[axis] = size
            elif size != 1:
                raise ValueError(f"{operation}: shapes {' and '.join(map(str, shapes))} don't broadcast")
    return tuple(result)


def strides_of(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def around_axis(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The sizes before, of and after `axis`: any operation along one axis sees a 3-D tensor."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple
