"""Casts, and questions about element types."""

from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.dtypes import (
    DType,
    float_info,
    is_bfloat16,
    is_float,
    is_inexact,
    is_integer,
    kind_of,
    promote,
    real_part,
)
from shadergrad.core.graph.late_float import LATE_TYPES
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import Size, SizeFloat
from shadergrad.ops.scalar_calls import cast, common_dtype
from shadergrad.ops.transfer import as_tensors, asarray, default_dtype, dtype_argument


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tensor:
    """`x` in another type. Floats become integers by truncation."""
    dtype = dtype_argument("astype", dtype)
    x = x if isinstance(x, Tensor) else asarray(x, dtype=dtype, device=device)
    result = cast(x, dtype)
    if device is not None:
        return asarray(result, device=device)
    return x.copy() if copy and result is x else result


def _is_array(item: Any) -> bool:
    return hasattr(item, "__array__") and not isinstance(item, type)


def _dtype_of(operation: str, item: Any) -> DType:
    return dtype_argument(operation, item.dtype if _is_array(item) else item)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type of an operation on these tensors, types and Python numbers."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: give at least one tensor or type")

    def kind(item: Any) -> DType | type:
        if type(item) in (bool, int, float, complex, *LATE_TYPES, Size, SizeFloat):
            return type(item)
        if isinstance(item, float):  # as an operand, NumPy's float64 scalar is a Python number
            return float
        dtype = _dtype_of("result_type", item)
        return default_dtype(dtype) if _is_array(item) and not isinstance(item, Tensor) else dtype

    return common_dtype([kind(item) for item in arrays_and_dtypes])


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether the second type holds every value of the first."""
    source, target = _dtype_of("can_cast", from_), dtype_argument("can_cast", to)
    if is_integer(source) and is_inexact(target):
        return source.itemsize < real_part(target).itemsize
    if is_bfloat16(source) or is_bfloat16(target):
        return promote(source, target) == target
    return bool(np.can_cast(source, target))


_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is a given type, is of a kind such as "real floating", or matches any item of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, item) for item in kind)
    if not isinstance(kind, str):
        return bool(np.dtype(dtype) == dtype_argument("isdtype", kind))
    if kind not in _KINDS:
        raise ValueError(f"isdtype: unknown kind {kind!r}; the kinds are {', '.join(map(repr, _KINDS))}")
    return kind_of(np.dtype(dtype)) in _KINDS[kind]


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float type, or of each half of a complex one, as Python numbers."""
    dtype = real_part(_dtype_of("finfo", type))
    if not is_float(dtype):
        raise ValueError(f"finfo: {dtype} is not a float type")
    info = float_info(dtype)
    return FloatInfo(info.bits, float(info.eps), float(info.max), float(info.min), float(info.smallest_normal), dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer type."""
    dtype = _dtype_of("iinfo", type)
    if not is_integer(dtype):
        raise ValueError(f"iinfo: {dtype} is not an integer type")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def promoted(*operands: Any) -> list[Tensor]:
    """The operands as tensors of one type."""
    tensors = as_tensors(*operands)
    dtypes = {x._value.spec.dtype for x in tensors}
    if len(dtypes) == 1:
        return tensors
    dtype = common_dtype([x.dtype for x in tensors])
    return [cast(x, dtype) for x in tensors]
