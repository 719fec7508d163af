"""Handing the engine a whole function at once, so that its maps are fused outside `jit` too."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.reductions import kept_shape


class _Composite(NamedTuple):
    name: str
    function: Callable[..., Tensor]
    arguments: tuple[Hashable, ...]  # with the class `Tensor` in the place of each input
    reduced: tuple[int, ...]  # the axes of the first input that have size 1 in the result


def _decompose(composite: _Composite, *inputs: Tensor) -> Tensor:
    remaining = iter(inputs)
    return composite.function(*(next(remaining) if item is Tensor else item for item in composite.arguments))


def _rule(composite: _Composite, x: Spec, *_: Spec) -> Spec:
    return spec_of(kept_shape(x.shape, composite.reduced), x.dtype)


COMPOSITE = Primitive("composite", _rule, decompose=_decompose)


def composite(function: Callable[..., Tensor], reduces: bool = False) -> Callable[..., Tensor]:
    """For a function of tensors and settings whose result has the shape and type of its first tensor."""
    name = function.__name__.strip("_")

    @functools.wraps(function)
    def call(*arguments: Any) -> Tensor:
        if current_trace():  # a setting may be a run-time float here, and everything gets fused anyway
            return function(*arguments)
        settings = tuple(Tensor if isinstance(item, Tensor) else item for item in arguments)
        attrs = _Composite(name, function, settings, arguments[1] if reduces else ())
        return apply(COMPOSITE, attrs, *(x for x in arguments if isinstance(x, Tensor)))

    return call


def composite_reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`composite` for a function of a tensor, axes and settings, whose result keeps those axes with size 1."""
    return composite(function, reduces=True)
