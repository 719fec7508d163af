"""The kernel registry: for a primitive on a backend, the best kernel whose condition holds.

A kernel is registered for one backend by its name, or for all that declare a family and some features in their limits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from shadergrad.core.dtypes import is_complex, is_float
from shadergrad.core.graph.primitive import PRIMITIVES, Fused, Primitive
from shadergrad.core.runtime.backend import Limits, Target
from shadergrad.core.sizes import derived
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
    features: frozenset[str] = frozenset()  # that the device must have
    takes_sizes: bool = False  # symbolic ones; any other kernel gets plain ints, and so a plan for each size
    bfloat16: bool = False  # whether it takes that type
    converts: bool = False  # whether its epilogue may give floats of another width than its own
    complex64: bool = False  # whether it takes that type, on a device that has it as a feature

    def suits(self, call: Call) -> bool:
        if self.condition is None or self.takes_sizes:
            return self.condition is None or self.condition(call)
        return bool(derived(_holds, self.condition, call))


def _holds(condition: Callable[[Call], bool], call: Call) -> bool:
    return bool(condition(call))


class Family(NamedTuple):
    """Backends that run the same kind of program, and so share kernels."""

    name: str


class _Registry:
    def __init__(self) -> None:
        self.kernels: dict[tuple[str, str | Family], list[Kernel]] = {}
        self.replacements = 0  # plans made before a kernel was added to a pair in use are stale
        self.in_use: set[tuple[str, str | Family]] = set()


registry = _Registry()


def register_kernel(
    primitive: str | Primitive,
    backend: str,
    *,
    condition: Callable[[Call], bool] | None = None,
    priority: int = 100,
    tuned: bool = False,
    fuses: bool = False,
    bfloat16: bool = False,
) -> Callable[[_Lower], _Lower]:
    """Register `lower(call, *tensors)`, which returns the result in terms of launches and other primitives.

    The highest priority whose `condition(call)` holds wins; the built-in kernels stay below the default.
    `fast_kernels=False` passes over `tuned` kernels. Only with `bfloat16` is the kernel given that type.

    >>> @sg.register_kernel("matmul", "cpu", condition=lambda call: call.inputs[0].shape[-1] == 1)
    ... def outer_product(call, a, b):
    ...     return a * b
    >>> (sg.ones((2, 1)) @ sg.full((1, 2), 3.0)).tolist()
    [[3.0, 3.0], [3.0, 3.0]]
    """
    name = known_name(primitive)

    def register(lower: _Lower) -> _Lower:
        add_kernel(name, backend, Kernel(lower, condition, priority, tuned, fuses, bfloat16=bfloat16))
        return lower

    return register


def known_name(primitive: str | Primitive) -> str:
    name = primitive if isinstance(primitive, str) else primitive.name
    if name not in PRIMITIVES:
        raise ValueError(f"register_kernel: no primitive is named {name!r}; there are {', '.join(sorted(PRIMITIVES))}")
    return name


def _best_first(kernels: Iterable[Kernel]) -> list[Kernel]:
    return sorted(kernels, key=lambda kernel: -kernel.priority)


def add_kernel(name: str, owner: str | Family, kernel: Kernel) -> None:
    registry.kernels[name, owner] = _best_first([kernel, *registry.kernels.get((name, owner), ())])
    if (name, owner) in registry.in_use:
        registry.replacements += 1


def _candidates(name: str, target: Target) -> Sequence[Kernel]:
    """Among equal priorities, a backend's own kernels come before its family's."""
    registry.in_use.add(key := (name, target.backend))
    own = registry.kernels.get(key, ())
    if target.limits.family is None:
        return own
    registry.in_use.add(family_key := (name, Family(target.limits.family)))
    shared = registry.kernels.get(family_key, ())
    return _best_first([*own, *shared]) if own else shared


def _knows_types(kernel: Kernel, target: Target, specs: Sequence[Spec], attrs: Any) -> bool:
    """A formula's terms count too: it may pass through a type that none of its tensors has."""
    limits = target.limits
    optional = {x.dtype for x in (*specs, *getattr(attrs, "terms", ()))} - limits.dtypes
    return all(kernel.complex64 and _fit(specs, limits) if is_complex(x) else kernel.bfloat16 for x in optional)


def _fit(specs: Sequence[Spec], limits: Limits) -> bool:
    """Complex tensors that are too large for a device fall back, as all of them do on one without the type."""
    return all(map(limits.holds, specs)) and sum(map(limits.pages, specs)) <= max(limits.bindings, len(specs))


def count_named_kernels(primitive: Primitive, target: Target) -> int:
    """How many were registered for the backend by its name. A shortcut must not take a primitive's calls from them."""
    registry.in_use.add(key := (primitive.name, target.backend))
    return len(registry.kernels.get(key, ()))


def _can_store(kernel: Kernel, own: Spec, final: Spec) -> bool:
    """How a kernel stores its results depends on their width."""
    if own.dtype.itemsize == final.dtype.itemsize:
        return True
    return kernel.converts and is_float(own.dtype) and is_float(final.dtype)


def has_own_kernel(primitive: Primitive, call: Call) -> bool:
    """Whether the kernel for this call is one that was registered for the backend by its name."""
    registry.in_use.add(key := (primitive.name, call.target.backend))
    own = registry.kernels.get(key)
    found = find_kernel(primitive, call.attrs, call.inputs, call.output, call.target) if own else None
    return bool(own and found and found[0] in own)


def find_kernel(
    primitive: Primitive, attrs: Any, inputs: tuple[Spec, ...], output: Spec, target: Target
) -> tuple[Kernel, Call] | None:
    candidates = _candidates((attrs.primitive if isinstance(attrs, Fused) else primitive).name, target)
    if not all(target.limits.stores(spec.dtype) for spec in (*inputs, output)):
        return None
    all_inputs = inputs
    call = Call(attrs, inputs, output, target)
    if isinstance(attrs, Fused):
        primitive, inputs = attrs.primitive, inputs[: attrs.arity]
        call = Call(attrs.attrs, inputs, primitive.rule(attrs.attrs, *inputs), target, attrs.formula)
    for kernel in candidates:
        is_allowed = (target.fast_kernels or not kernel.tuned) and kernel.features <= target.limits.features
        if is_allowed and _knows_types(kernel, target, (*call.inputs, call.output), call.attrs) and kernel.suits(call):
            fuses = kernel.fuses and _knows_types(kernel, target, all_inputs, call.epilogue)
            is_whole = call.epilogue is None or (fuses and _can_store(kernel, call.output, output))
            return (kernel, call) if is_whole else None
    return None
