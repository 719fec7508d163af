"""The Vulkan backend, on the system's loader. It records replays, and reaches matrix hardware."""

from collections.abc import Callable
from functools import partial

from shadergrad.backends.threads import meanwhile
from shadergrad.backends.trial import tried_adapter
from shadergrad.backends.vulkan.instance import PhysicalDevice, find_devices
from shadergrad.backends.vulkan_loader import runtime_directory
from shadergrad.core.options import current_options
from shadergrad.core.runtime import process
from shadergrad.core.runtime.backend import Adapter, Backend


def _import_backend() -> Callable[[PhysicalDevice], Backend]:
    from shadergrad.backends.vulkan.backend import VulkanBackend

    return VulkanBackend


def discover() -> list[Adapter]:
    process.starting_driver("vulkan")
    with runtime_directory():
        found, start = meanwhile(partial(find_devices, current_options().portable_limits), _import_backend)
    return [tried_adapter(device.name, device.is_software, partial(start, device)) for device in found]
