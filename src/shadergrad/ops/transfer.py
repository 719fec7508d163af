"""Getting data in and out, and from one device to another."""

from collections.abc import Callable, Iterator
from numbers import Number
from typing import Any

import numpy as np

from shadergrad.core.dtypes import (
    DType,
    HostArray,
    as_dtype,
    complex64,
    complex128,
    float32,
    float64,
    int32,
    is_bool,
    is_float,
    is_integer,
    kind_of,
)
from shadergrad.core.engine import apply
from shadergrad.core.errors import TracingError
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.primitive import TABLE, Table
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_tapes, current_trace, recording
from shadergrad.core.namespace import xp
from shadergrad.core.options import current_options
from shadergrad.core.planning.lowering import check_fits
from shadergrad.core.planning.plan import compute_constant
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import as_device
from shadergrad.core.runtime.storage import Storage, StoredValue
from shadergrad.core.sizes import Size, SizeFloat, example, fixed, is_symbolic
from shadergrad.core.spec import Shape, spec_of
from shadergrad.ops.dlpack import from_foreign_dlpack

_NARROWED = {float64: float32, complex128: complex64}


def dtype_argument(operation: str, dtype: Any, default: DType | None = None) -> DType:
    """The element type that a caller named, or `default` for `None`."""
    try:
        return as_dtype(default if dtype is None else dtype)
    except TypeError:
        raise TypeError(f"{operation}: {dtype!r} is not a supported element type") from None


def default_dtype(dtype: DType) -> DType:
    """The type that foreign data of this type gets when the caller names none."""
    return _NARROWED.get(dtype, dtype)


def readable(data: Any) -> Any:
    """`data` in a form that `np.asarray` takes. PyTorch gives NumPy neither its parameters nor its bfloat16."""
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        return data
    data = data.detach() if getattr(data, "requires_grad", False) else data
    needs_dlpack = not hasattr(data, "__array__") or str(getattr(data, "dtype", "")) == "torch.bfloat16"
    return from_foreign_dlpack(data) if needs_dlpack else data


def _as_numpy(data: Any) -> HostArray:
    is_subclass = type(data) is not np.ndarray and isinstance(data, np.ndarray)  # np.ma takes 10 ms to import
    if is_subclass and np.ma.is_masked(data):
        raise ValueError("asarray: a masked array's hidden values would be read; call its filled() first")
    data = readable(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"asarray: {error}") from None
    # NumPy keeps integers beyond 64 bits as objects.
    are_numbers = kind_of(array.dtype) == "O" and all(isinstance(item, Number) for item in array.flat)
    if kind_of(array.dtype) not in "biufc" and not are_numbers:
        raise TypeError(f"asarray: can't make a tensor of {type(data).__name__} with elements of {array.dtype}")
    return array


def host_array(data: Any, dtype: DType | None = None, copy: bool = True) -> HostArray:
    """`data` in a supported type. Without `copy`, it may share the caller's memory."""
    array = _as_numpy(data)
    is_python = isinstance(data, int | float | complex | list | tuple | range) and not isinstance(data, np.generic)
    if dtype is None:
        if is_python and _holds_python_ints(data, array):
            dtype = int32
        else:
            dtype = float32 if kind_of(array.dtype) == "O" else default_dtype(dtype_argument("asarray", array.dtype))
    if is_bool(array.dtype) and not is_python:
        array = array.view(np.uint8).astype(np.bool_)  # Pillow stores True as 255
    try:
        with np.errstate(all="ignore"):
            # From the Python numbers themselves, NumPy refuses those that don't fit where a cast would wrap.
            return np.array(data if is_python and is_integer(dtype) else array, dtype, copy=copy or None, order="C")
    except OverflowError as error:
        raise OverflowError(f"asarray: {error}; pass a wider dtype than {dtype}") from None


def _holds_python_ints(data: Any, array: HostArray) -> bool:
    """`array` is what NumPy made of `data`. It turns to floats or objects for integers beyond int64."""
    if kind_of(array.dtype) == "O" or (is_float(array.dtype) and float(array.max(initial=0)) >= 2.0**63):
        return all(isinstance(item, int) for item in np.array(data, object).flat)
    while isinstance(data, list | tuple | range) and len(data):
        data = data[0]
    return is_integer(array.dtype) and isinstance(data, int)


def _new_tensor(value: StoredValue) -> Tensor:
    if trace := current_trace():
        trace.made.add(value)  # not captured state, so assigning to it doesn't carry over to the next call
    return Tensor(value)


def from_host(array: HostArray, device: Device) -> Tensor:
    """A tensor that takes over `array`, which nobody may write to afterwards."""
    return _new_tensor(StoredValue(spec_of(array.shape, array.dtype), device, Storage(array)))


def default_device(device: Any = None) -> Device:
    trace = current_trace()
    return trace.device if trace and device is None else as_device(device)


def _holds_tensors(data: Any) -> bool:
    if not isinstance(data, list | tuple):
        return isinstance(data, Tensor | LateFloat | Size | SizeFloat)
    return not set(map(type, data)) <= {int, float, bool} and any(map(_holds_tensors, data))


def _tensors_in(data: Any) -> Iterator[Tensor]:
    if isinstance(data, Tensor):
        yield data
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _tensors_in(item)


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor with `obj`'s values. They stay on the host until a kernel needs them."""
    dtype = None if dtype is None else dtype_argument("asarray", dtype)
    if isinstance(obj, LateFloat):
        return obj.tensor(dtype or obj.default_dtype)
    if isinstance(obj, Tensor):
        result = obj if dtype is None or dtype == obj.dtype else obj.astype(dtype)
        if device is not None and as_device(device) is not obj.device:
            result = _move(result, as_device(device))
        if copy is False and result is not obj:
            raise ValueError("asarray: a new type or device needs a copy, so copy=False is impossible")
        return result if copy is False else result.copy()
    if copy is False:
        raise ValueError("asarray: a tensor never shares memory with a foreign array, so copy=False is impossible")
    if type(obj) in (Size, SizeFloat):
        return xp.full((), obj, dtype=dtype, device=device)
    if _holds_tensors(obj):
        if (first := next(_tensors_in(obj), None)) is not None:
            device = device or first.device
            if dtype is None and all(isinstance(item, Tensor | int | float | complex) for item in obj):
                dtype = xp.result_type(*obj)
        return xp.stack([asarray(item, dtype=dtype, device=device) for item in obj])
    return from_host(host_array(obj, dtype), default_device(device))


def table(function: Callable[..., Any], *arguments: Any, shape: Shape, dtype: DType, device: Any = None) -> Tensor:
    """The array that a pure function makes from sizes. If those are symbolic, it is made again for each new size."""
    if is_symbolic(arguments):
        return apply(TABLE, Table(function, arguments, spec_of(shape, dtype)), device=default_device(device))
    return from_host(host_array(function(*example(arguments)), dtype).reshape(fixed(shape)), default_device(device))


def as_tensor(x: Any, like: Tensor | None = None) -> Tensor:
    """An operand as a tensor. Foreign data joins `like`'s device, and keeps double precision if `like` has it."""
    if isinstance(x, Tensor):
        return x
    if like is None:
        return asarray(x)
    precise = like.dtype in _NARROWED and not _holds_tensors(x) and _as_numpy(x).dtype in _NARROWED
    return asarray(x, dtype=_as_numpy(x).dtype if precise else None, device=like.device)


def as_tensors(*operands: Any) -> list[Tensor]:
    if set(map(type, operands)) == {Tensor}:
        return list(operands)
    like = next((x for x in operands if isinstance(x, Tensor)), None)
    return [as_tensor(x, like) for x in operands]


def concrete(x: Tensor) -> StoredValue:
    """The value of `x`. Inside a trace, only one that doesn't depend on the arguments has a value."""
    if trace := current_trace():
        trace.note_read(x)
    value = x._value
    if isinstance(value, StoredValue):
        return value
    if value.stored is not None:
        return value.stored
    if not value.is_constant:
        raise TracingError(
            f"can't read a traced tensor ({value.spec}): jit records a function once and replays it, as vmap and "
            "loops do, so values that depend on its arguments don't exist yet. Use `where` or `cond` in place "
            "of `if`, or read the result outside jit."
        )
    with recording(None):
        return compute_constant(value, *(trace.computed if trace else (set(), {})), current_options())


def _move(x: Tensor, device: Device) -> Tensor:
    if any(x._value in tape.watched for tape in current_tapes()):
        raise ValueError(f"to_device: gradients don't cross from {x.device} to {device}; move the tensor outside grad")
    array = concrete(x)
    return from_host(array.storage.on_host(array.spec, array.device), device)


def to_device(x: Tensor, device: Any) -> Tensor:
    device = as_device(device)
    if device is not x.device:
        x = _move(x, device)
    elif current_trace() or any(x._value in tape.watched for tape in current_tapes()):
        return x.copy()
    array, runtime = concrete(x), device._runtime
    if runtime is None:
        storage = Storage(array.storage.on_host(array.spec, device), pinned=True)
    else:
        lease = runtime.call(array.storage.lease_to_share, array.spec, device)
        storage = Storage(array.storage.host, lease, pinned=True)
    target = device._target(current_options())
    if runtime is not None and target.limits.stores(x.dtype) and not current_trace():
        check_fits("to_device", array.spec, target)
        runtime.call(storage.on_device, array.spec, device, runtime.backend.memory_kind(target.limits, x.dtype))
    return _new_tensor(StoredValue(array.spec, device, storage))
