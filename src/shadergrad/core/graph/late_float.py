"""A Python float argument of a traced function.

Arithmetic on it is remembered and redone in Python before each replay, in double precision as outside
`jit`. Where it meets a tensor it becomes one more input, so a new value needs no new trace.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, ClassVar, NoReturn

from shadergrad.core.dtypes import DType, bool_, float32, int32
from shadergrad.core.errors import TracingError
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, current_trace
from shadergrad.core.sizes import Symbolic
from shadergrad.core.spec import spec_of

_ESCAPED = "a float argument of a jit function was used outside that call"

# An argument's position, a float's `hex`, or a function followed by the places of earlier steps.
Step = int | str | tuple[Any, ...]


class FloatNeeded(TracingError):
    """Ends a trace, which `jit` makes again with the values of its float arguments."""

    def __init__(self) -> None:
        super().__init__(_ESCAPED)  # only then does it reach anyone


def has_placeholder(value: Any) -> bool:
    """Whether it is text that was made from a traced number, or a tuple with such text."""
    if isinstance(value, tuple):
        return any(map(has_placeholder, value))
    return isinstance(value, str) and any(f"<traced {number.__name__}>" in value for number in _LATE)


def evaluate(steps: Sequence[Step], arguments: Sequence[float]) -> list[Any]:
    values: list[Any] = []
    for step in steps:
        if isinstance(step, tuple):
            values.append(step[0](*[values[place] for place in step[1:]]))
        else:
            values.append(arguments[step] if isinstance(step, int) else float.fromhex(step))
    return values


@cache
def _giving(cls: type, number: int) -> Callable[[], Any]:
    return partial(cls, number)


class _GivenSize(tuple[Any]):
    """Gives its one item, a symbolic number, which each size's replay has replaced. It isn't hashed by value."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def __call__(self) -> Any:
        return self[0]


def _late(number: LateFloat | float, trace: Trace) -> LateFloat:
    if isinstance(number, LateFloat):
        return number
    if isinstance(number, Symbolic):
        return _LATE[type(number.value)]((_GivenSize([number]),), trace)
    if isinstance(number, float):
        return LateFloat(float(number).hex(), trace)
    return (LateBool if isinstance(number, bool) else LateInt)((_giving(type(number), number),), trace)


def _kind_of_result(function: Callable[..., Any], *operands: LateFloat) -> type[LateFloat]:
    """What Python makes of such operands, found by trying it. It raises what Python would."""
    return _LATE[type(function(*(operand.number_type(1) for operand in operands)))]


def _binary(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: LateFloat, other: Any) -> Any:
        if not isinstance(other, LateFloat | int | float):
            return NotImplemented if isinstance(other, Tensor) else _with_array(self, other, function, reflected)
        first, second = (_late(other, self.trace), self) if reflected else (self, _late(other, self.trace))
        kind = _kind_of_result(function, first, second)
        if function is operator.pow and not _is_count(self if reflected else other):
            kind = LateFloat  # a negative exponent makes a float of two integers
        return first.then(function, second, kind=kind)

    return method


def _is_count(number: LateFloat | float) -> bool:
    return type(number) is LateBool or (not isinstance(number, LateFloat) and number >= 0)


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: self.then(function, kind=_kind_of_result(function, self))


def _with_array(number: LateFloat, other: Any, function: Callable[..., Any], reflected: bool) -> Any:
    if not hasattr(other, "__array__"):
        return NotImplemented
    from shadergrad.core.namespace import xp

    return function(xp.asarray(other), number) if reflected else function(number, xp.asarray(other))


class LateFloat:
    number_type: ClassVar[type] = float
    default_dtype: ClassVar[DType] = float32
    __array_priority__ = 100.0  # NumPy's operators defer to ours, and its functions get the error from `__array__`

    def __init__(self, step: Step, trace: Trace) -> None:
        self.place = trace.float_steps.setdefault(step, len(trace.float_steps))
        self.trace = trace

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(number, float)` holds, as it does outside `jit`."""
        if not str(sys._getframe(1).f_globals.get("__name__")).startswith("shadergrad."):
            self.trace.may_fix_floats = True  # the caller's code now has reason to read it
        return self.number_type

    def then(self, function: Callable[..., Any], *others: LateFloat, kind: type[LateFloat] | None = None) -> LateFloat:
        """`function(self, *others)`, to be computed before each replay."""
        if any(other.trace is not self.trace for other in others):
            raise TracingError(_ESCAPED)
        return (kind or LateFloat)((function, self.place, *(other.place for other in others)), self.trace)

    def tensor(self, dtype: DType) -> Tensor:
        current = current_trace()
        if current is None or (current.root or current) is not self.trace:
            raise TracingError(_ESCAPED)
        key = (self.place, dtype)
        if key not in self.trace.host_inputs:
            self.trace.host_inputs[key] = self.trace.new_input(spec_of((), dtype))
        return Tensor(current.node_of(Tensor(self.trace.host_inputs[key])))

    def _unknown(self, *args: Any, **kwargs: Any) -> NoReturn:
        if self.trace.may_fix_floats:
            raise FloatNeeded
        raise TracingError(
            "a Python float argument of a jit function is a run-time value, so it can't be read while tracing. "
            "Use shadergrad's functions on it, or bind it outside the arguments (functools.partial)."
        )

    __bool__ = __float__ = __int__ = __round__ = __array__ = _unknown

    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(abs), _unary(operator.invert)
    __add__, __radd__ = _binary(operator.add), _binary(operator.add, True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, True)
    __and__, __rand__ = _binary(operator.and_), _binary(operator.and_, True)
    __or__, __ror__ = _binary(operator.or_), _binary(operator.or_, True)
    __xor__, __rxor__ = _binary(operator.xor), _binary(operator.xor, True)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)

    def __repr__(self) -> str:
        return f"<traced {self.number_type.__name__}>"

    def __format__(self, specification: str) -> str:
        if specification:
            raise FloatNeeded
        return repr(self)


class LateInt(LateFloat):
    """What arithmetic on comparisons gives, as in `(s > 0) + (s > 1)`."""

    number_type, default_dtype = int, int32


class LateBool(LateFloat):
    """What a comparison gives."""

    number_type, default_dtype = bool, bool_

    def __getattr__(self, name: str) -> Any:
        """It also has a tensor's methods, such as `astype`, which programs may rely on."""
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"'bool' object has no attribute {name!r}")
        return getattr(self.tensor(bool_), name)


_LATE: dict[type, type[LateFloat]] = {float: LateFloat, int: LateInt, bool: LateBool}
LATE_TYPES = {late: number for number, late in _LATE.items()}


def is_known_number(value: Any) -> bool:
    """Whether it is a Python number whose value can be read now."""
    return isinstance(value, int | float | complex) and not isinstance(value, LateFloat)
