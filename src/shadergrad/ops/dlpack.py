"""DLPack through NumPy. NumPy has no bfloat16, so that passes it as uint16, with the capsule's type code changed."""

import ctypes
from typing import Any

import numpy as np

from shadergrad.core.dtypes import HostArray, bfloat16, is_bfloat16, uint16
from shadergrad.core.graph.tensor import DLPACK_HOST

_UNSIGNED, _BFLOAT = 1, 4  # DLDataTypeCode in dlpack.h


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, which is also the start of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned. Only `major` is where it is in every version."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_valid = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_pointer = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)


def _recode(capsule: Any, old: int, new: int) -> bool:
    """Change the type code of a capsule with 16-bit elements of the code `old`. False for any other capsule."""
    tensor = None
    if _is_valid(capsule, b"dltensor"):
        tensor = _Tensor.from_address(_pointer(capsule, b"dltensor"))
    elif _is_valid(capsule, b"dltensor_versioned"):
        managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
        tensor = managed.tensor if managed.major == 1 else None
    if tensor is None or (tensor.code, tensor.bits) != (old, 16):
        return False
    tensor.code = new
    return True


class _Producer:
    """Stands between an array and NumPy, and notes whether it held bfloat16."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.was_bfloat16 = False

    def __dlpack__(self, **settings: Any) -> Any:
        capsule = self._array.__dlpack__(**settings)
        self.was_bfloat16 = _recode(capsule, _BFLOAT, _UNSIGNED)
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def from_foreign_dlpack(data: Any) -> HostArray:
    """The array's own memory if that is on the host, else a copy that its library makes."""
    producer: Any = _Producer(data)
    is_on_host = data.__dlpack_device__()[0] == DLPACK_HOST[0]
    array = np.from_dlpack(producer) if is_on_host else np.from_dlpack(producer, device="cpu")
    return array.view(bfloat16()) if producer.was_bfloat16 else array


def capsule_of(array: HostArray, max_version: Any) -> Any:
    if not is_bfloat16(array.dtype):
        return array.__dlpack__(max_version=max_version)
    capsule = array.view(uint16).__dlpack__(max_version=max_version)
    if not _recode(capsule, _UNSIGNED, _BFLOAT):
        raise BufferError("__dlpack__: bfloat16 can be exported only in DLPack versions up to 1")
    return capsule
