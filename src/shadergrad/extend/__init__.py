"""What it takes to add an operation, a kernel or a backend. docs/extending.md explains each.

These names change only with `INTERFACE_VERSION`.
"""

from shadergrad.backends.cpu.kernel import numpy_kernel
from shadergrad.core.engine import launch
from shadergrad.core.options import Options
from shadergrad.core.pickling import publish as _publish
from shadergrad.core.planning.kernels import Call, register_kernel
from shadergrad.core.runtime.backend import (
    IN_PLACE,
    INTERFACE_VERSION,
    Adapter,
    Backend,
    Launch,
    Limits,
    Memory,
    Target,
    in_place,
)
from shadergrad.core.runtime.discovery import register_backend
from shadergrad.extend.operations import CustomOp, custom_op
from shadergrad.primitives.elementwise import Formula, Term

__all__ = [
    "INTERFACE_VERSION",
    "IN_PLACE",
    "Adapter",
    "Backend",
    "Call",
    "CustomOp",
    "Formula",
    "Launch",
    "Limits",
    "Memory",
    "Options",
    "Target",
    "Term",
    "custom_op",
    "in_place",
    "launch",
    "numpy_kernel",
    "register_backend",
    "register_kernel",
]
_publish(__name__, __all__)
