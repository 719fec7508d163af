"""The CPU backend: NumPy. It also runs what the engine forwards, and what other backends can't."""

import pkgutil
import platform
from importlib import import_module

from shadergrad.core.runtime.backend import Adapter

# Importing a module registers its kernels.
for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)


def discover() -> list[Adapter]:
    return [Adapter(f"NumPy on {platform.machine()}", is_software=False, start=None)]
