"""Feeds as people have them: in another width or byte order than the input's, or as lists."""

import warnings
from typing import Any

import numpy as np

from shadergrad.core.dtypes import DType, HostArray, is_bfloat16, is_float, kind_of
from shadergrad.core.graph.tensor import Tensor
from shadergrad.ops.transfer import readable


def converts(given: DType, wanted: DType) -> bool:
    """Not from integers to floats: raw pixels for an input that expects normalised ones would give a wrong result."""
    return kind_of(given) == kind_of(wanted) or {kind_of(given), kind_of(wanted)} <= set("biu")


def widened_to(x: Tensor, wanted: DType | None) -> Tensor:
    """A tensor is converted only where no value can change, which needs no download to tell."""
    if wanted is None or x.dtype == wanted or not (converts(x.dtype, wanted) and np.can_cast(x.dtype, wanted)):
        return x
    return x.astype(wanted)


def as_array(name: str, value: Any, wanted: DType | None) -> HostArray:
    """`value` in the wanted type if it converts, and else in its own."""
    array = np.asarray(readable(value))
    if array.dtype.name in ("int2", "int4", "uint2", "uint4"):  # of ml_dtypes
        array = array.astype(np.uint8 if array.dtype.name.startswith("u") else np.int8)
    if kind_of(array.dtype) not in "biuf":
        raise TypeError(f"run: input {name!r} must be an array of numbers, not {type(value).__name__}")
    is_python = not hasattr(value, "dtype")  # 1 stands for 1.0 there, and [] for anything
    if wanted is None or not (converts(array.dtype, wanted) or (is_python and (is_float(wanted) or not array.size))):
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if np.can_cast(array.dtype, wanted):
        return array.astype(wanted, copy=False)
    if is_float(wanted):
        return _narrowed(name, array, wanted)
    result = array.astype(wanted)
    if (lost := array[result != array]).size:
        raise OverflowError(f"run: input {name!r} holds {lost[0]}, which doesn't fit {wanted}")
    return result


def _narrowed(name: str, array: HostArray, wanted: DType) -> HostArray:
    try:
        with np.errstate(over="raise", under="ignore"):
            result = array.astype(wanted)
        # A cast to bfloat16 doesn't signal its overflow.
        if is_bfloat16(wanted) and (np.isinf(result) & np.isfinite(array)).any():
            raise FloatingPointError
        return result
    except FloatingPointError:
        warnings.warn(f"run: input {name!r} holds values that are infinite in {wanted}", RuntimeWarning, stacklevel=6)
    with np.errstate(all="ignore"):
        return array.astype(wanted)
