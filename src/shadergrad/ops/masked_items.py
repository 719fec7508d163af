"""`x[mask]` for a traced mask, so that `x[mask] *= 2` and `x[mask] = y[mask] + 1` work under `jit`."""

import operator
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NoReturn

from shadergrad.core.errors import TracingError
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.ops.transfer import as_tensor

_DEEPEST_COMPARISON = 4


def _are_alike(a: Any, b: Any, depth: int = _DEEPEST_COMPARISON) -> bool:
    """Whether two masks are one, or were just computed in the same way, as in `x[x < 0] = -x[x < 0]`."""
    if a is b or not (depth and isinstance(a, Node) and isinstance(b, Node) and a.primitive):
        return a is b
    if (a.primitive, a.attrs, len(a.inputs)) != (b.primitive, b.attrs, len(b.inputs)):
        return False
    return all(_are_alike(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs, strict=True))


class MaskedItems(Tensor):
    """The number of items isn't known, so this holds all candidates. Operators work on those.

    It has no value, so any other use raises the error that selecting them gave.
    """

    __slots__ = ("_after", "_candidates", "_mask", "_refusal")

    def __init__(self, candidates: Tensor, mask: Tensor, after: int, refusal: str) -> None:
        """The mask runs along the axis of `candidates` that has `after` more behind it."""
        self._candidates, self._mask, self._after, self._refusal = candidates, mask.copy(), after, refusal
        self._tie = None

    @property
    def _value(self) -> NoReturn:  # type: ignore[override]
        raise TracingError(self._refusal)

    def candidates_for(self, mask: Tensor | None, after: int) -> Tensor:
        if mask is None or after != self._after or not _are_alike(mask._value, self._mask._value):
            raise TracingError(self._refusal)
        return self._candidates

    def _operand(self, x: Any) -> Any:
        if isinstance(x, MaskedItems):
            # What isn't selected becomes 1, or its NaN would reach the gradient.
            is_selected = self._mask.reshape((self._mask.size,) + (1,) * self._after)
            return xp.where(is_selected, x.candidates_for(self._mask, self._after), True)
        if as_tensor(x, self._mask).shape[::-1][self._after : self._after + 1] not in ((), (1,)):
            raise TracingError(self._refusal)
        return x

    def _applied(self, function: Callable[..., Tensor], *operands: Any) -> "MaskedItems":
        return MaskedItems(function(*map(self._operand, operands)), self._mask, self._after, self._refusal)

    def _updated(self, function: Callable[..., Tensor], other: Any) -> "MaskedItems":
        self._candidates = function(self._operand(self), self._operand(other))
        return self


def _method(function: Callable[..., Tensor], order: int = 1) -> Callable[..., MaskedItems]:
    return lambda self, *others: self._applied(function, *(self, *others)[::order])


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(MaskedItems, f"__r{_name}__", _method(getattr(operator, f"__{_name}__"), order=-1))
    setattr(MaskedItems, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))
    setattr(MaskedItems, f"__i{_name}__", partialmethod(MaskedItems._updated, getattr(operator, f"__i{_name}__")))
for _own in ("__neg__", "__abs__", "__invert__"):
    setattr(MaskedItems, _own, _method(getattr(operator, _own)))
