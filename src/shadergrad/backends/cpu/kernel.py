"""Registering a NumPy function as a kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from shadergrad.core.dtypes import HostArray, float32, is_bfloat16
from shadergrad.core.engine import launch, launch_several
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call, Kernel, add_kernel, known_name
from shadergrad.core.runtime.backend import Launch
from shadergrad.core.runtime.discovery import HOST_BACKEND
from shadergrad.core.sizes import derived, fixed

# Takes the input arrays, which it must not write to, and returns the output in exactly its shape and type.
# For a primitive with several outputs, it returns a sequence of them.
HostFunction: TypeAlias = Callable[..., Any]
Builder: TypeAlias = Callable[[Call], HostFunction]


def numpy_kernel(
    primitive: str | Primitive,
    backend: str = HOST_BACKEND,
    *,
    condition: Callable[[Call], bool] | None = None,
    priority: int = 0,
    bfloat16: bool = False,
) -> Callable[[Builder], Builder]:
    """Register `build(call)`, which returns a function of host arrays, for a backend without memory of its own.

    It runs once for each call signature, so it can do all that depends on shapes alone. Among kernels of equal
    priority the latest wins. Only with `bfloat16` is the function given that type.

    >>> @sg.extend.numpy_kernel("matmul", priority=1)
    ... def matmul(call):
    ...     return lambda a, b: (a[..., None] * b[:, None]).sum(2, dtype=call.output.dtype)
    >>> (sg.ones((1, 3)) @ sg.ones((3, 2))).tolist()
    [[3.0, 3.0]]
    """

    def register(build: Builder) -> Builder:
        def lower(call: Call, *inputs: Tensor) -> Any:
            if call.target.limits.stage != "host":
                raise TypeError(f"{primitive}: {backend} has memory of its own, so a NumPy kernel can't run on it")
            name = f"{primitive}:{call.attrs.name}" if hasattr(call.attrs, "name") else str(primitive)
            if isinstance(primitive, Primitive) and primitive.several_outputs:
                specs = primitive.rule(call.attrs, *call.inputs)
                return launch_several(Launch(name, build, call, call.output, len(specs)), specs, *inputs)
            return launch(Launch(name, build, call, call.output), *inputs)

        # `build` and `condition` only ever see a call after its sizes were filled in.
        suits = condition and (lambda call: bool(fixed(derived(condition, call))))
        kernel = Kernel(lower, suits, priority, tuned=False, fuses=False, takes_sizes=True, bfloat16=bfloat16)
        add_kernel(known_name(primitive), backend, kernel)
        return build

    return register


# For the built-in kernels, which take every type.
cpu_kernel = partial(numpy_kernel, bfloat16=True)


def widened_bfloat16(x: HostArray) -> HostArray:
    """Much of NumPy has no loop for bfloat16, or one that treats NaN in its own way."""
    return x.astype(float32) if is_bfloat16(x.dtype) else x
