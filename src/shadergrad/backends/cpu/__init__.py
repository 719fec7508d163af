"""The CPU backend: NumPy. It also runs what the engine forwards, and what other backends can't."""

import platform

from shadergrad.backends.cpu import elementwise, gathering, movement, ordering, reductions, threefry, windows
from shadergrad.core.backend import Adapter

__all__ = ["discover", "elementwise", "gathering", "movement", "ordering", "reductions", "threefry", "windows"]


def discover() -> list[Adapter]:
    return [Adapter(f"NumPy on {platform.machine()}", is_software=False, start=None)]
