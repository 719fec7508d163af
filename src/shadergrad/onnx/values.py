"""What flows along a graph's edges.

A `Tensor` is data. A NumPy array is a small value that follows from shapes and constants alone: it is worked out
while tracing, and never at run time. A `SizeArray` is such a value that depends on free axes.
A list is an ONNX sequence, and `None` is an empty optional.
"""

import math
import threading
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

import shadergrad as sg
from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, HostArray, is_float, is_integer
from shadergrad.core.errors import TracingError
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace, recording
from shadergrad.core.planning.folding import never_widened
from shadergrad.core.runtime.device import Device
from shadergrad.core.sizes import is_symbolic
from shadergrad.core.spec import Shape
from shadergrad.onnx.limits import MAX_RANK
from shadergrad.onnx.narrow import NARROW
from shadergrad.onnx.native import messages
from shadergrad.onnx.size_arrays import SizeArray, host_value, items_of
from shadergrad.ops import transfer
from shadergrad.ops.transfer import concrete, default_device, from_host
from shadergrad.transforms.dynamic import OpenNumbers

Value: TypeAlias = Any

MAX_HOST_ELEMENTS = 1024
_LARGE_QUANTIZED = 1 << 16  # unpacking fewer elements in each run would cost a launch, and save little memory

# And bfloat16, which is imported only for a model that has it.
_DTYPES: dict[int, DType] = {
    messages.TensorProto.BOOL: dtypes.bool_,
    messages.TensorProto.INT8: dtypes.int8,
    messages.TensorProto.INT16: dtypes.int16,
    messages.TensorProto.INT32: dtypes.int32,
    messages.TensorProto.INT64: dtypes.int64,
    messages.TensorProto.UINT8: dtypes.uint8,
    messages.TensorProto.UINT16: dtypes.uint16,
    messages.TensorProto.UINT32: dtypes.uint32,
    messages.TensorProto.UINT64: dtypes.uint64,
    messages.TensorProto.FLOAT16: dtypes.float16,
    messages.TensorProto.FLOAT: dtypes.float32,
    messages.TensorProto.DOUBLE: dtypes.float64,
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_DTYPES |= {code: dtype for code, (dtype, _) in NARROW.items()}


class UnsupportedError(NotImplementedError, ValueError):
    """A model may be valid, but uses something that shadergrad lacks."""


def type_name(code: int) -> str:
    return (
        str(messages.TensorProto.DataType.Name(code)).lower()
        if code in messages.TensorProto.DataType.values()
        else f"number {code}"
    )


def is_supported(code: int) -> bool:
    return code in _DTYPES or code == messages.TensorProto.BFLOAT16


def code_of(dtype: DType) -> int:
    return int(messages.TensorProto.BFLOAT16) if dtypes.is_bfloat16(dtype) else _CODES[dtype]


def dtype_of(code: int) -> DType:
    if not is_supported(code):
        raise UnsupportedError(f"element type {type_name(code)} is not supported")
    return _DTYPES[code] if code in _DTYPES else dtypes.bfloat16()


class Constant:
    """A value that the file holds, and that is too large to be worked with on the host."""

    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def tensor(self) -> Tensor:
        raise NotImplementedError


class Weight(Constant):
    """A large constant. Each device gets one tensor, so that all traces share its upload and its repacked forms.

    The first tensor takes over the array. So, like any tensor's, it leaves the host once it is uploaded as it is.
    """

    lock = threading.RLock()

    def __init__(self, array: HostArray) -> None:
        self._array: HostArray | None = array
        self._tensors: dict[Device, Tensor] = {}
        self.shape, self.dtype = array.shape, array.dtype
        self.forms: dict[Hashable, sg.nn.PackedWeight] = {}
        self.source: Weight | None = None  # that this is a reshape of

    @property
    def whole(self) -> "Weight":
        """The same object for a weight and all its reshapes."""
        return self.source or self

    def reshaped(self, shape: Sequence[int]) -> "Weight":
        result = Weight(self.array.reshape(shape))
        result.source = self.whole
        return result

    @property
    def array(self) -> HostArray:
        """The values, downloaded if no device has kept them on the host."""
        with self.lock:
            if self._array is not None:
                return self._array
            with recording(None):
                values = [concrete(x) for x in self._tensors.values()]
            value = min(values, key=lambda value: value.storage.host is None)
        return value.storage.on_host(value.spec, value.device)

    def tensor(self) -> Tensor:
        device = default_device()
        with self.lock:
            if device not in self._tensors:
                self._tensors[device] = from_host(self.array, device)
                self._array = None
                if self.dtype in (dtypes.int8, dtypes.uint8) and self.size >= _LARGE_QUANTIZED:
                    never_widened.add(self._tensors[device]._value.storage)
            return self._tensors[device]


def constant(array: HostArray) -> HostArray | Weight:
    return array if array.size <= MAX_HOST_ELEMENTS else Weight(array)


class Known:
    """A host value as an argument of `jit`, where it selects a trace."""

    __slots__ = ("array", "key")

    def __init__(self, array: HostArray) -> None:
        self.array = array
        self.key = (array.shape, array.dtype, array.tobytes())

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and other.key == self.key


def boxed(value: Value) -> Value:
    if isinstance(value, list):
        return [boxed(item) for item in value]
    if isinstance(value, SizeArray):
        return OpenNumbers(value.items, (value.shape, value.dtype))
    return Known(value) if isinstance(value, np.ndarray) else value


def opened(array: HostArray) -> Value:
    """Numbers that were read back, boxed so that other values of them need no new trace."""
    if array.size > MAX_RANK or array.dtype not in (dtypes.int32, dtypes.int64, dtypes.float32):
        return Known(array)
    return OpenNumbers(tuple(items_of(array)), (array.shape, array.dtype))


def unboxed(value: Value) -> Value:
    if isinstance(value, list):
        return [unboxed(item) for item in value]
    if isinstance(value, OpenNumbers):
        return host_value(value.numbers, *value.label)
    return value.array if isinstance(value, Known) else value


# Equal host values become the same tensor for as long as a trace holds it, for the same reason as in `Weight`.
_small_tensors: WeakValueDictionary[Any, Tensor] = WeakValueDictionary()


def tensor(value: Value) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Constant):
        return value.tensor()
    if isinstance(value, SizeArray):
        if value.size == 1:
            return sg.full(value.shape, value.items[0], dtype=value.dtype)
        return transfer.table(np.array, value.items, value.dtype, shape=value.shape, dtype=value.dtype)
    if not isinstance(value, np.ndarray):
        raise TypeError(f"expected a tensor, got {'nothing' if value is None else 'a sequence'}")
    if value.size == 1 and is_float(value.dtype):
        return sg.full(value.shape, value.item(), dtype=value.dtype)  # a uniform in the shader that reads it
    device = default_device()
    return _small_tensors.setdefault((Known(value), device), from_host(np.array(value, order="C"), device))


def tensors(value: Value) -> Value:
    """`value` with nothing left on the host."""
    if isinstance(value, list):
        return [tensors(item) for item in value]
    return None if value is None else tensor(value)


def table(values: Any, dtype: DType = dtypes.int32) -> Tensor:
    """Indices or factors that an operator worked out from shapes and attributes."""
    if isinstance(values, tuple) and is_symbolic(values):
        return tensor(host_value(values, (len(values),), dtype))
    return sg.asarray(values, dtype=dtype)


def read(value: Value) -> HostArray:
    """The numbers in `value`. If they depend on a feed, the trace ends here with a `TracingError`."""
    return np.asarray(value) if isinstance(value, np.ndarray | SizeArray) else tensor(value).numpy()


def leave_trace(reason: str) -> None:
    """End the trace before this operator, which then runs between two replays."""
    if current_trace():
        raise TracingError(f"{reason}, so the model can't be part of an enclosing jit")


def ints(values: Any) -> list[int]:
    """An attribute, or the input that replaced it in later opsets."""
    array = values if isinstance(values, SizeArray) else np.asarray(values)
    if array.size and not is_integer(array.dtype):
        raise TypeError(f"expected integers, got {array.dtype}")
    return list(items_of(array))


def number(value: Any) -> Any:
    array = value if isinstance(value, SizeArray) else np.asarray(value)
    if array.size != 1:
        raise ValueError(f"expected one number, got shape {array.shape}")
    return items_of(array)[0]


def choice(name: str, value: Any, *allowed: Any) -> Any:
    if value not in allowed:
        raise ValueError(f"{name} is {value!r}, not one of {', '.join(map(str, allowed))}")
    return value
