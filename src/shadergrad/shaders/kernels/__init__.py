"""The kernels that both GPU backends share. Importing a module registers its kernels."""

import pkgutil
from importlib import import_module


def register_all() -> None:
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
