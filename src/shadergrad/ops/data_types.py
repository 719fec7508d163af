"""Casts, and questions about element types."""

from typing import Any

from shadergrad.core.dtypes import DType, as_dtype
from shadergrad.core.tensor import Tensor
from shadergrad.ops.scalar_calls import cast, common_dtype
from shadergrad.ops.transfer import as_tensor, asarray


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tensor:
    """`x` in another type. Floats become integers by truncation."""
    dtype = as_dtype(dtype)
    x = x if isinstance(x, Tensor) else asarray(x, dtype=dtype)
    result = cast(x, dtype)
    if device is not None:
        return asarray(result, device=device)
    return x.copy() if copy and result is x else result


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type of an operation on these tensors, types and Python numbers."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: give at least one tensor or type")

    def kind(item: Any) -> DType | type:
        if type(item) in (bool, int, float, complex):
            return type(item)
        return as_dtype(item.dtype if hasattr(item, "__array__") and not isinstance(item, type) else item)

    return common_dtype([kind(item) for item in arrays_and_dtypes])


def promoted(*operands: Any) -> list[Tensor]:
    """The operands as tensors of one type."""
    like = next((x for x in operands if isinstance(x, Tensor)), None)
    tensors = [as_tensor(x, like) for x in operands]
    dtypes = {x.dtype for x in tensors}
    if len(dtypes) == 1:
        return tensors
    dtype = common_dtype([x.dtype for x in tensors])
    return [cast(x, dtype) for x in tensors]
