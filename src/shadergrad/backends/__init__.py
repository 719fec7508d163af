"""The built-in backends. Each is imported only when a device of its kind is looked for."""

from collections.abc import Callable, Sequence
from importlib import import_module

from shadergrad.core.runtime.backend import INTERFACE_VERSION, Adapter
from shadergrad.core.runtime.discovery import register_backend


def _lazily(package: str) -> Callable[[], Sequence[Adapter]]:
    return lambda: import_module(f"{__name__}.{package}").discover()


for _name, _priority in (("webgpu", 20), ("opengl", 10), ("cpu", 0), ("vulkan", -1)):
    register_backend(_name, _lazily(_name), interface_version=INTERFACE_VERSION, priority=_priority)
