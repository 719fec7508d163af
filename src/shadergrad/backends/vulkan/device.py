"""A logical device: its functions, its one queue, and what a failed call means."""

import ctypes
from collections.abc import Callable
from ctypes import byref
from typing import Any

from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.declaring import Handle, array
from shadergrad.backends.vulkan.features import Features
from shadergrad.backends.vulkan.instance import PhysicalDevice, listed, result_name
from shadergrad.core.errors import BackendError

_EXHAUSTED = (
    api.ERROR_OUT_OF_HOST_MEMORY,
    api.ERROR_OUT_OF_DEVICE_MEMORY,
    api.ERROR_MEMORY_MAP_FAILED,
    api.ERROR_TOO_MANY_OBJECTS,
    api.ERROR_OUT_OF_POOL_MEMORY,
)


def best_family(flags: list[int]) -> int | None:
    """On a queue that can draw, NVIDIA gives all the groups on a core only 48 KiB of shared memory between them."""
    computing = (index for index, has in enumerate(flags) if has & api.QUEUE_COMPUTE_BIT)
    return min(computing, key=lambda index: flags[index] & api.QUEUE_GRAPHICS_BIT, default=None)


class Device:
    """It is never destroyed: that would hang a forked child, or race with the exit."""

    def __init__(self, physical: PhysicalDevice, features: Features, retire: Callable[[str], BackendError]) -> None:
        self.features, self.is_software, self._retire = features, physical.is_software, retire
        self.limits = physical.properties.limits
        self.loss: str | None = None
        instance = physical.instance
        families = listed(
            instance.vk.GetPhysicalDeviceQueueFamilyProperties, api.QueueFamilyProperties, physical.handle
        )
        if (family := best_family([each.queueFlags for each in families])) is None:
            raise BackendError(f"vulkan: {physical.name} has no queue that computes")
        self.queue_family = family
        self.timestamp_bits: int = families[self.queue_family].timestampValidBits
        self.memory = api.PhysicalDeviceMemoryProperties()
        instance.vk.GetPhysicalDeviceMemoryProperties(physical.handle, byref(self.memory))
        info = api.DeviceCreateInfo(
            pNext=features.chain(),
            queueCreateInfoCount=1,
            pQueueCreateInfos=api.DeviceQueueCreateInfo(
                queueFamilyIndex=self.queue_family, queueCount=1, pQueuePriorities=ctypes.c_float(1)
            ),
            enabledExtensionCount=len(features.extensions),
            ppEnabledExtensionNames=array(ctypes.c_char_p, features.extensions),
        )
        self.handle, self.queue = Handle(), Handle()
        if result := instance.vk.CreateDevice(physical.handle, byref(info), None, byref(self.handle)):
            raise BackendError(f"vulkan: {physical.name} didn't start: {result_name(result)}")
        self.vk = instance.functions_of(self.handle)
        self.vk.GetDeviceQueue(self.handle, self.queue_family, 0, byref(self.queue))

    def lose(self, cause: str) -> BackendError:
        """Launches were dropped, so any tensor may hold garbage."""
        self.loss = f"vulkan: the device is lost, and its tensors with it; restart the process. Cause: {cause}"
        return self._retire(self.loss)

    def check(self, result: int) -> None:
        if result >= 0:
            return
        if result == api.ERROR_DEVICE_LOST:
            raise self.lose(result_name(result))
        if result in _EXHAUSTED:
            raise MemoryError(f"the vulkan device is out of memory ({result_name(result)})")
        raise BackendError(f"vulkan: the driver reports {result_name(result)}")

    def create(self, function: Callable[..., int], info: Any) -> Handle:
        created = Handle()
        self.check(function(self.handle, byref(info), None, byref(created)))
        return created
