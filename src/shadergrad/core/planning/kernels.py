"""The kernel registry: for a primitive on a backend, the best kernel whose condition holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from shadergrad.core.graph.primitive import PRIMITIVES, Fused, Primitive
from shadergrad.core.runtime.backend import Target
from shadergrad.core.spec import Spec

if TYPE_CHECKING:
    from shadergrad.core.graph.tensor import Tensor

_Lower = TypeVar("_Lower", bound="Callable[..., Tensor]")


class Call(NamedTuple):
    """What a kernel is asked to compute. Shapes and types are checked, and the output isn't empty."""

    attrs: Any
    inputs: tuple[Spec, ...]
    output: Spec
    target: Target
    # Only for kernels registered with `fuses=True`: a formula to apply to the result, and its other operands.
    epilogue: Any = None
    epilogue_inputs: tuple[Tensor, ...] = ()


class Kernel(NamedTuple):
    lower: Callable[..., Tensor]
    condition: Callable[[Call], bool] | None
    priority: int
    tuned: bool
    fuses: bool


class _Registry:
    def __init__(self) -> None:
        self.kernels: dict[tuple[str, str], list[Kernel]] = {}
        self.replacements = 0  # plans made before a kernel was added to a pair in use are stale
        self.in_use: set[tuple[str, str]] = set()


registry = _Registry()


def register_kernel(
    primitive: str | Primitive,
    backend: str,
    *,
    condition: Callable[[Call], bool] | None = None,
    priority: int = 100,
    tuned: bool = False,
    fuses: bool = False,
) -> Callable[[_Lower], _Lower]:
    """Register `lower(call, *tensors)`, which returns the result in terms of launches and other primitives.

    The highest priority whose `condition(call)` holds wins; the built-in kernels stay below the default.
    `fast_kernels=False` passes over `tuned` kernels.
    """
    name = primitive if isinstance(primitive, str) else primitive.name
    if name not in PRIMITIVES:
        raise ValueError(f"register_kernel: no primitive is named {name!r}; there are {', '.join(sorted(PRIMITIVES))}")

    def register(lower: _Lower) -> _Lower:
        kernels = [Kernel(lower, condition, priority, tuned, fuses), *registry.kernels.get((name, backend), ())]
        registry.kernels[name, backend] = sorted(kernels, key=lambda kernel: -kernel.priority)
        if (name, backend) in registry.in_use:
            registry.replacements += 1
        return lower

    return register


def find_kernel(
    primitive: Primitive, attrs: Any, inputs: tuple[Spec, ...], output: Spec, target: Target
) -> tuple[Kernel, Call] | None:
    registry.in_use.add(((attrs.primitive if isinstance(attrs, Fused) else primitive).name, target.backend))
    if not all(spec.dtype in target.limits.dtypes for spec in (*inputs, output)):
        return None
    call = Call(attrs, inputs, output, target)
    if isinstance(attrs, Fused):
        primitive, inputs = attrs.primitive, inputs[: attrs.arity]
        call = Call(attrs.attrs, inputs, primitive.rule(attrs.attrs, *inputs), target, attrs.formula)
    for kernel in registry.kernels.get((primitive.name, target.backend), ()):
        if (target.fast_kernels or not kernel.tuned) and (kernel.condition is None or kernel.condition(call)):
            return (kernel, call) if kernel.fuses or call.epilogue is None else None
    return None
