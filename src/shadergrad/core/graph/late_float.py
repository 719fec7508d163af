"""A Python float argument of a traced function.

Arithmetic on it is remembered and redone in Python before each replay, in double precision as outside
`jit`. Where it meets a tensor it becomes one more input, so a new value needs no new trace.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from shadergrad.core.dtypes import DType, bool_
from shadergrad.core.errors import TracingError
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, current_trace
from shadergrad.core.spec import spec_of

_ESCAPED = "a float argument of a jit function was used outside that call"

# An argument's position, a number's `hex`, or an operator followed by the places of earlier steps.
Step = int | str | tuple[Any, ...]


def evaluate(steps: Sequence[Step], arguments: Sequence[float]) -> list[Any]:
    values: list[Any] = []
    for step in steps:
        if isinstance(step, tuple):
            values.append(step[0](*[values[place] for place in step[1:]]))
        else:
            values.append(arguments[step] if isinstance(step, int) else float.fromhex(step))
    return values


def _binary(function: Callable[..., Any], reflected: bool = False, compares: bool = False) -> Callable[..., Any]:
    def method(self: LateFloat, other: Any) -> Any:
        if not isinstance(other, LateFloat | int | float):
            return NotImplemented if isinstance(other, Tensor) else _with_array(self, other, function, reflected)
        other = other if isinstance(other, LateFloat) else LateFloat(float(other).hex(), self.trace)
        result = other.then(function, self) if reflected else self.then(function, other)
        return result.tensor(bool_) if compares else result

    return method


def _with_array(number: LateFloat, other: Any, function: Callable[..., Any], reflected: bool) -> Any:
    if not hasattr(other, "__array__"):
        return NotImplemented
    from shadergrad.core.namespace import xp

    return function(xp.asarray(other), number) if reflected else function(number, xp.asarray(other))


class LateFloat:
    __array_priority__ = 100.0  # NumPy's operators defer to ours, and its functions get the error from `__array__`

    def __init__(self, step: Step, trace: Trace) -> None:
        self.place = trace.float_steps.setdefault(step, len(trace.float_steps))
        self.trace = trace

    def then(self, function: Callable[..., Any], *others: LateFloat) -> LateFloat:
        """`function(self, *others)`, to be computed before each replay."""
        if any(other.trace is not self.trace for other in others):
            raise TracingError(_ESCAPED)
        return LateFloat((function, self.place, *(other.place for other in others)), self.trace)

    def tensor(self, dtype: DType) -> Tensor:
        if current_trace() is not self.trace:
            raise TracingError(_ESCAPED)
        key = (self.place, dtype)
        if key not in self.trace.host_inputs:
            self.trace.host_inputs[key] = self.trace.new_input(spec_of((), dtype))
        return Tensor(self.trace.host_inputs[key])

    def _unknown(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TracingError(
            "a Python float argument of a jit function is a run-time value, so it can't be read while tracing. "
            "Use shadergrad's functions on it, or bind it outside the arguments (functools.partial)."
        )

    __bool__ = __float__ = __int__ = __round__ = __array__ = _unknown

    def __neg__(self) -> LateFloat:
        return self.then(operator.neg)

    def __pos__(self) -> LateFloat:
        return self

    def __abs__(self) -> LateFloat:
        return self.then(abs)

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, True)
    __lt__, __le__ = _binary(operator.lt, compares=True), _binary(operator.le, compares=True)
    __gt__, __ge__ = _binary(operator.gt, compares=True), _binary(operator.ge, compares=True)
    __eq__, __ne__ = _binary(operator.eq, compares=True), _binary(operator.ne, compares=True)

    def __repr__(self) -> str:
        return "<traced float>"
