"""The kernels that all shader backends share. Importing a module registers its kernels."""

import pkgutil
from functools import cache
from importlib import import_module


@cache
def register_all() -> None:
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
