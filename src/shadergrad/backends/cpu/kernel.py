"""Registering a NumPy function as a kernel."""

from collections.abc import Callable
from typing import Any, TypeAlias

from shadergrad.core.backend import Launch
from shadergrad.core.engine import launch
from shadergrad.core.kernels import Call, register_kernel
from shadergrad.core.primitive import Primitive
from shadergrad.core.tensor import Tensor

# Takes the input arrays, which it must not write to, and returns the output in exactly its shape and type.
HostFunction: TypeAlias = Callable[..., Any]
Builder: TypeAlias = Callable[[Call], HostFunction]


def numpy_kernel(primitive: Primitive) -> Callable[[Builder], Builder]:
    """The decorated builder runs once for each call signature, so it can do all that depends on shapes alone."""

    def register(build: Builder) -> Builder:
        def lower(call: Call, *inputs: Tensor) -> Tensor:
            return launch(Launch(primitive.name, build, call, call.output), *inputs)

        register_kernel(primitive, "cpu", priority=0)(lower)
        return build

    return register
