"""What the array API standard lets a library ask about this one."""

from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, kind_of
from shadergrad.core.options import current_options
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import devices
from shadergrad.ops.data_types import isdtype
from shadergrad.ops.transfer import default_device

_STANDARD_DTYPES = dtypes.ALL_DTYPES - {dtypes.float16}


class Info:
    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        return default_device()

    def devices(self) -> list[Device]:
        return devices()

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        return {
            "real floating": dtypes.float32,
            "complex floating": dtypes.complex64,
            "integral": dtypes.int32,
            "indexing": dtypes.int32,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's types that `device` computes in without falling back. float16 isn't in the standard."""
        native = filter(default_device(device)._target(current_options()).limits.stores, _STANDARD_DTYPES)
        ordered = sorted(native, key=lambda dtype: ("biufc".index(kind_of(dtype)), dtype.itemsize))
        return {dtype.name: dtype for dtype in ordered if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """Devices, types and capabilities, as the array API standard describes them."""
    return Info()
