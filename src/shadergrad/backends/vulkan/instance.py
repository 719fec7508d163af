"""Loading Vulkan, and listing the devices that can serve."""

import ctypes
import sys
from collections.abc import Callable, Mapping
from ctypes import byref
from types import SimpleNamespace
from typing import Any, NamedTuple

from shadergrad.backends.advice import driver_advice
from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.declaring import Function, Handle, array
from shadergrad.core.errors import BackendError

_LOADER = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(sys.platform, "libvulkan.so.1")
_TYPE_ORDER = {
    api.PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: 0,
    api.PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: 1,
    api.PHYSICAL_DEVICE_TYPE_CPU: 3,
}
_ERROR_NAMES = {value: f"VK_{name}" for name, value in vars(api).items() if name.startswith("ERROR_")}
_LookUp = ctypes.PYFUNCTYPE(ctypes.c_void_p, Handle, ctypes.c_char_p)


def result_name(result: int) -> str:
    return _ERROR_NAMES.get(result, f"VkResult {result}")


def _missing(cause: str) -> BackendError:
    return BackendError(f"vulkan: {cause}. {driver_advice('vulkan')}")


def _functions(look_up: Any, owner: Handle | None, declared: Mapping[str, Function]) -> Any:
    """Those of an extension that no driver has are left out."""
    addresses = {name: look_up(owner, f"vk{name}".encode()) for name in declared}
    return SimpleNamespace(**{name: declared[name].at(address) for name, address in addresses.items() if address})


def listed(query: Callable[..., int | None], kind: Any, *arguments: Any) -> list[Any]:
    """The items of a query that is asked twice, first for their number."""
    count = ctypes.c_uint32()
    result = query(*arguments, byref(count), None) or 0
    items = array(kind, [kind() for _ in range(count.value)])
    if result >= 0 and count.value:
        result = query(*arguments, byref(count), items) or 0
    if result < 0:
        raise _missing(f"the search for devices failed ({result_name(result)})")
    return list(items[: count.value])


class Instance:
    def __init__(self, version: int) -> None:
        if ctypes.sizeof(Handle) != 8:
            raise BackendError("vulkan: this backend needs a 64-bit Python")
        try:
            self._look_up = _LookUp(("vkGetInstanceProcAddr", ctypes.CDLL(_LOADER)))
        except OSError as error:
            raise _missing(f"{_LOADER} doesn't load") from error
        is_layered = sys.platform == "darwin"  # the loader hides MoltenVK unless it is asked for
        extensions = [b"VK_KHR_portability_enumeration"] if is_layered else []
        info = api.InstanceCreateInfo(
            flags=api.INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if is_layered else 0,
            pApplicationInfo=api.ApplicationInfo(pEngineName=b"shadergrad", apiVersion=version),
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=array(ctypes.c_char_p, extensions),
        )
        self.handle = Handle()
        create = _functions(self._look_up, None, api.GLOBAL_FUNCTIONS).CreateInstance
        if result := create(byref(info), None, byref(self.handle)):
            raise _missing(f"no driver starts ({result_name(result)})")
        self.vk = _functions(self._look_up, self.handle, api.INSTANCE_FUNCTIONS)

    def functions_of(self, device: Handle) -> Any:
        return _functions(_LookUp(self._look_up(self.handle, b"vkGetDeviceProcAddr")), device, api.DEVICE_FUNCTIONS)


class PhysicalDevice(NamedTuple):
    instance: Instance
    handle: Handle
    properties: Any

    @property
    def name(self) -> str:
        return str(self.properties.deviceName.decode(errors="replace"))

    @property
    def is_software(self) -> bool:
        return bool(self.properties.deviceType == api.PHYSICAL_DEVICE_TYPE_CPU)


def find_devices(portable: bool) -> list[PhysicalDevice]:
    """Best first. The version given to the instance is the most that its devices will offer."""
    instance = Instance(api.API_VERSION_1_1 if portable else api.API_VERSION_1_3)
    found = []
    for handle in listed(instance.vk.EnumeratePhysicalDevices, Handle, instance.handle):
        properties = api.PhysicalDeviceProperties()
        instance.vk.GetPhysicalDeviceProperties(handle, byref(properties))
        if properties.apiVersion >= api.API_VERSION_1_1:
            found.append(PhysicalDevice(instance, handle, properties))
    if not found:
        raise _missing("no device with Vulkan 1.1 was found")
    return sorted(found, key=lambda device: _TYPE_ORDER.get(device.properties.deviceType, 2))
