"""Handing the engine a whole function at once, so that its maps are fused outside `jit` too."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace


class _Composite(NamedTuple):
    name: str
    function: Callable[..., Tensor]
    arguments: tuple[Hashable, ...]  # with the class `Tensor` in the place of each input


def _decompose(composite: _Composite, *inputs: Tensor) -> Tensor:
    remaining = iter(inputs)
    return composite.function(*(next(remaining) if item is Tensor else item for item in composite.arguments))


COMPOSITE = Primitive("composite", like_first_input, decompose=_decompose)


def composite(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a function of tensors and settings whose result has the shape and type of its first tensor."""
    name = function.__name__.strip("_")

    @functools.wraps(function)
    def call(*arguments: Any) -> Tensor:
        if current_trace():  # a setting may be a run-time float here, and everything gets fused anyway
            return function(*arguments)
        settings = tuple(Tensor if isinstance(item, Tensor) else item for item in arguments)
        return apply(COMPOSITE, _Composite(name, function, settings), *(x for x in arguments if isinstance(x, Tensor)))

    return call
