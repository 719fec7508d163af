"""Symbolic values that act as Python's ints and floats.

They are no subclasses of those, because C code reads a subclass's digits without asking, and so without a guard.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from shadergrad.core.sizes.scope import Symbolic, derived, fixed

_TENSOR_PRIORITY = 100.0


def _binary(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: _Number, other: Any) -> Any:
        # Each layer of a network repeats the same arithmetic, so the commonest cases are remembered here.
        if self.free and (type(other) is int or (type(other) is Size and other.scope is self.scope)):
            key = (method, self.place, None, other.place) if type(other) is Size else (method, self.place, other)
            known = self.scope.known
            if key not in known:
                known[key] = compute(self, other)
            return known[key]
        return compute(self, other)

    def compute(self: _Number, other: Any) -> Any:
        if type(other) in _OPERANDS:
            other = int(other) if type(other) is bool else other
            return derived(function, other, self) if reflected else derived(function, self, other)
        if getattr(type(other), "__array_priority__", None) == _TENSOR_PRIORITY:
            return NotImplemented
        return function(other, fixed(self)) if reflected else function(fixed(self), other)

    return method


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _binary(function), _binary(function, reflected=True)


def _comparison(function: Callable[..., Any]) -> Callable[..., Any]:
    binary = _binary(function)

    def method(self: _Number, other: Any) -> Any:
        if other is self and type(self) is Size:
            return function(0, 0)
        return NotImplemented if other is None or type(other) in (str, tuple, list) else binary(self, other)

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments: derived(function, self, *arguments)


def _of_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments: function(fixed(self), *arguments)


def _power(base: Any, exponent: Any) -> Any:
    result = derived(operator.pow, base, exponent)
    # A negative exponent makes a float of an int, and a negative base a complex number of a float.
    fixed(derived(type, result))
    return result if isinstance(result, _Number) else fixed(result)


class _Number(Symbolic):
    __slots__ = ()
    __array_priority__ = _TENSOR_PRIORITY / 2  # NumPy's operators defer to ours, and ours to a tensor's

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = Symbolic.__hash__
    __abs__, __round__ = _unary(abs), _unary(round)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    __int__, __float__, __complex__ = _of_value(int), _of_value(float), _of_value(complex)
    __repr__, __format__ = _of_value(repr), _of_value(format)

    def __pow__(self, other: Any, modulus: Any = None) -> Any:
        if modulus is None and type(other) in _OPERANDS:
            return _power(self, other)
        return _binary(operator.pow)(self, other) if modulus is None else derived(pow, self, other, modulus)

    def __rpow__(self, other: Any) -> Any:
        return _power(other, self) if type(other) in _OPERANDS else other ** fixed(self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(fixed(self), dtype)

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple[Any]]:
        return type(self.value), (fixed(self),)

    def __getattr__(self, name: str) -> Any:
        getattr(self.value, name)  # raises for what a number lacks, before anything is tied
        return getattr(fixed(self), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` asks when the real type doesn't match."""
        return type(self.value)


class Size(_Number):
    """An int that follows from the sizes of a trace's arguments."""

    __slots__ = ()

    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __invert__, bit_length = _unary(operator.invert), _unary(int.bit_length)
    __index__ = _of_value(int)


class SizeFloat(_Number):
    """A float that follows from them, such as `1 / n`."""

    __slots__ = ()


_OPERANDS = frozenset({int, float, bool, Size, SizeFloat})
Symbolic.by_type.update({int: Size, float: SizeFloat})
