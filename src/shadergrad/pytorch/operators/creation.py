"""New tensors, copies and casts."""

from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType, is_bool, is_complex, is_inexact, working_dtype
from shadergrad.core.spec import Shape
from shadergrad.pytorch.operators.common import cast, number_as, tensor_as
from shadergrad.pytorch.table import operator


@operator("full")
def full(size: Shape, value: Any, *, dtype: DType) -> Tensor:
    return sg.full(size, number_as(value, dtype), dtype=dtype)


operator("zeros empty empty_strided empty_permuted")(lambda size, *_, dtype: full(size, 0, dtype=dtype))
operator("_efficientzerotensor")(lambda size, *, dtype: full(size, 0, dtype=dtype))
operator("ones")(lambda size, *, dtype: full(size, 1, dtype=dtype))
operator("zeros_like empty_like zero")(lambda x, *, dtype: full(x.shape, 0, dtype=dtype))
operator("ones_like")(lambda x, *, dtype: full(x.shape, 1, dtype=dtype))
operator("full_like")(lambda x, value, *, dtype: full(x.shape, value, dtype=dtype))
operator("new_zeros new_empty new_empty_strided")(lambda x, size, *_, dtype: full(size, 0, dtype=dtype))
operator("new_ones")(lambda x, size, *, dtype: full(size, 1, dtype=dtype))
operator("new_full")(lambda x, size, value, *, dtype: full(size, value, dtype=dtype))
operator("scalar_tensor")(lambda value, *, dtype: full((), value, dtype=dtype))
operator("fill")(lambda x, value: sg.broadcast_to(tensor_as(value, x.dtype), x.shape))
operator("eye")(lambda rows, columns=None, *, dtype: sg.eye(rows, columns, dtype=dtype))
operator("clone alias lift_fresh lift_fresh_copy lift _lazy_clone")(lambda x: x)
operator("detach detach_copy")(lambda x: sg.stop_gradient(x))


@operator("arange")
def arange(*bounds: Any, dtype: DType) -> Tensor:
    if is_inexact(dtype):
        return sg.arange(*bounds, dtype=working_dtype(dtype))
    return sg.arange(*(number_as(bound, sg.int64) for bound in bounds), dtype=dtype)


@operator("prims.iota")
def iota(length: int, *, start: int, step: int, dtype: DType, requires_grad: bool = False) -> Tensor:
    return sg.arange(start, start + length * step, step, dtype=dtype)


@operator("_to_copy prims.convert_element_type")
def to_type(x: Tensor, *_: Any, dtype: DType) -> Tensor:
    drops_imaginary = is_complex(x.dtype) and not is_complex(dtype) and not is_bool(dtype)
    return cast(sg.real(x) if drops_imaginary else x, dtype)


@operator("copy")
def copy(x: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    values = to_type(source, dtype=x.dtype) if isinstance(source, Tensor) else tensor_as(source, x.dtype)
    return sg.broadcast_to(values, x.shape)
