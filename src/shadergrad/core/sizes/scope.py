"""The record of what was computed from some sizes, and of the outcomes that the code relied on."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

from shadergrad.core.sizes import polynomials
from shadergrad.core.sizes.evaluation import Bound, Evaluation, Step, makes_tuple, pruned, require, tuple_maker
from shadergrad.core.sizes.polynomials import Polynomial

_MOST_TERMS = 32  # a longer polynomial is treated as one more unknown
_ALGEBRA: dict[Callable[..., Any], Callable[[Polynomial, Polynomial], Polynomial | None]] = {
    operator.add: polynomials.add,
    operator.sub: polynomials.subtract,
    operator.mul: polynomials.multiply,
    operator.floordiv: polynomials.exact_quotient,
    operator.mod: lambda a, b: None if polynomials.exact_quotient(a, b) is None else {},
}
# For each comparison: whether it says that the first operand is the greater, and whether it excludes equal ones.
_ORDERS: dict[Callable[..., Any], tuple[bool, bool]] = {
    operator.gt: (True, True),
    operator.ge: (True, False),
    operator.lt: (False, True),
    operator.le: (False, False),
}


class Symbolic:
    """A value that follows from the sizes of a scope. Once it isn't `free`, it just stands for `value`."""

    __slots__ = ("free", "place", "scope", "value")
    by_type: ClassVar[dict[type, type[Symbolic]]] = {}  # the subclasses that act as Python's numbers

    def __init__(self, scope: Scope, place: int, value: Any) -> None:
        self.scope, self.place, self.value = scope, place, value
        self.free = True

    def __hash__(self) -> int:
        return hash(fixed(self))

    def __eq__(self, other: object) -> bool:
        return self is other or bool(derived(operator.eq, self, other))


class Scope:
    """Every value has a *place*: the given numbers come first, then constants and results as they were needed."""

    def __init__(self, numbers: Sequence[int | float]) -> None:
        self.values: list[Any] = []  # by place, for the given numbers
        self._steps: list[Step] = []
        self._given = len(numbers)
        self._bounds: dict[tuple[int, ...], Bound] = {}  # by the places of their factors
        self._constants: dict[Hashable, int] = {}
        self._constant_places: set[int] = set()
        self._tuples: dict[Hashable, int] = {}
        self.known: dict[Hashable, Any] = {}  # results, by how they were computed
        self._made: list[Symbolic] = []
        self._polynomials: dict[int, Polynomial] = {}
        self._by_polynomial: dict[Hashable, Symbolic] = {}
        self._never_negative: set[int] = set()
        self._equal_to: dict[int, int] = {}  # by a guard: a constant's place, or an earlier one
        self.symbols: list[Any] = [self._symbolic(self._append(number)) for number in numbers]
        for symbol in self.symbols:
            if type(symbol.value) is int and self.compute(operator.ge, symbol, 0):
                self._never_negative.add(symbol.place)

    def close(self) -> None:
        """From now on, its sizes that someone kept are the numbers that they were."""
        for symbolic in self._made:
            symbolic.free = False
        self._made, self.known, self._by_polynomial, self.symbols = [], {}, {}, []

    def evaluation(self, place: int, *, prunes: bool = False) -> Evaluation:
        """Ask once the scope is closed. A user's steps aren't pruned: an unused one may raise, and lead another way."""
        return Evaluation(self.values, self._given, pruned(self._steps, place) if prunes else self._steps, place)

    def values_for(self, numbers: Sequence[int | float]) -> list[Any]:
        """At every place, for numbers that pass its guards."""
        values = [*numbers, *self.values[len(numbers) :]]
        for place, function, operands in self._steps:
            values[place] = function(*[values[operand] for operand in operands])
        return values

    def translate(self, symbols: Sequence[Any]) -> Callable[[Symbolic], Any]:
        """This scope's values in terms of `symbols`, which pass its guards. What those made equal becomes one."""
        values = [*symbols, *self.values[len(symbols) :]]
        for place in range(len(symbols)):
            values[place] = values[self._representative(place)]
        for place, function, operands in self._steps:
            if (other := self._representative(place)) != place:
                values[place] = values[other]
            elif makes_tuple(function):
                values[place] = function(*[values[operand] for operand in operands])
            elif function is not require and type(self.values[place]) is not bool:
                values[place] = derived(function, *[values[operand] for operand in operands])
        return lambda x: values[x.place] if x.scope is self else x.value

    def place_of(self, x: Any) -> int:
        """Where an `evaluation` gives `x`, which may be a tuple with sizes at any depth."""
        cls = type(x)
        if cls is int:
            return self._constant(x, x)
        if issubclass(cls, Symbolic):
            return x.place if x.scope is self and x.free else self.place_of(fixed(x))
        if issubclass(cls, tuple):
            return self._tuple(tuple_maker(cls), tuple(map(self.place_of, x)))
        key: Any = (cls, x if cls in (str, bytes) else x.hex() if cls is float else id(x))
        return self._constant(key, x)

    def compute(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)` as a step. A bool is no symbolic value: it becomes a guard at once."""
        return self._result(function, tuple(map(self.place_of, arguments)))

    def _result(self, function: Callable[..., Any], operands: tuple[int, ...]) -> Any:
        key = (function, operands)
        if key not in self.known:
            self.known[key] = self._new_result(function, operands)
        return self.known[key]

    def pin(self, x: Symbolic) -> None:
        x.free = False
        self._guard(x.place)
        self._join(x.place, self.place_of(x.value))

    def is_never_negative(self, x: Any) -> bool:
        return polynomials.is_never_negative(self._polynomial(self.place_of(x)), self._never_negative)

    def _append(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _constant(self, key: Hashable, value: Any) -> int:
        if key not in self._constants:
            self._constants[key] = self._append(value)
            self._constant_places.add(self._constants[key])
        return self._constants[key]

    def _tuple(self, make: Callable[..., Any], items: tuple[int, ...]) -> int:
        if (make, items) not in self._tuples:
            place = self._tuples[make, items] = self._append(make(*[self.values[item] for item in items]))
            if self._constant_places.issuperset(items):
                self._constant_places.add(place)
            else:
                self._steps.append(Step(place, make, items))
        return self._tuples[make, items]

    def _polynomial(self, place: int) -> Polynomial:
        return self._polynomials.get(place) or polynomials.constant(self.values[place])

    def _symbolic(self, place: int, polynomial: Polynomial | None = None) -> Symbolic:
        value = self.values[place]
        result = Symbolic.by_type.get(type(value), Symbolic)(self, place, value)
        self._made.append(result)
        if type(value) is int:
            self._polynomials[place] = polynomial = polynomial or {(place,): 1}
            self._by_polynomial[frozenset(polynomial.items())] = result
        return result

    def _new_result(self, function: Callable[..., Any], operands: tuple[int, ...]) -> Any:
        given = [self.values[operand] for operand in operands]
        try:
            value = function(*given)
        except Exception:  # the code may catch it, and then go a way that suits only these values
            for operand in set(operands) - self._constant_places:
                self._guard(operand)
            raise
        if self._constant_places.issuperset(operands):
            return value
        are_ints = all(type(item) is int for item in given)
        if are_ints and function in _ORDERS and self._narrow_bound(function, operands, value):
            return value
        polynomial = self._by_algebra(function, operands) if are_ints and function in _ALGEBRA else None
        if polynomial is not None:
            if polynomials.as_constant(polynomial) is not None:
                return value
            if (known := self._by_polynomial.get(frozenset(polynomial.items()))) is not None:
                return known
        place = self._append(value)
        self._steps.append(Step(place, function, operands))
        if type(value) is bool:
            self._guard(place)
            if are_ints and function is (operator.eq if value else operator.ne):
                self._join(*operands)
            return value
        if are_ints and function in (operator.floordiv, operator.mod, min, max):
            signs = [polynomials.is_never_negative(self._polynomial(x), self._never_negative) for x in operands]
            if any(signs) if function is max else all(signs):
                self._never_negative.add(place)
        return self._symbolic(place, polynomial)

    def _narrow_bound(self, comparison: Callable[..., Any], operands: tuple[int, ...], holds: bool) -> bool:
        """False if the outcome is no bound on a single product."""
        is_greater, is_strict = _ORDERS[comparison]
        high, low = map(self._polynomial, operands if is_greater == holds else operands[::-1])
        terms = polynomials.subtract(high, low)
        rest = terms.pop((), 0) - int(is_strict == holds)
        if len(terms) != 1:
            return False
        ((factors, coefficient),) = terms.items()
        if factors not in self._bounds:
            self._bounds[factors] = Bound()
            self._result(self._bounds[factors], factors)
        self._bounds[factors].narrow(coefficient, rest)
        return True

    def _by_algebra(self, function: Callable[..., Any], operands: tuple[int, ...]) -> Polynomial | None:
        polynomial = _ALGEBRA[function](*map(self._polynomial, operands))
        if function in (operator.floordiv, operator.mod) and operands[1] not in self._constant_places:
            self._result(operator.ne, (operands[1], self.place_of(0)))  # algebra may drop the division itself
        return polynomial if polynomial is not None and len(polynomial) <= _MOST_TERMS else None

    def _guard(self, place: int) -> None:
        expected = self.place_of(self.values[place])
        self._steps.append(Step(self._append(None), require, (place, expected)))

    def _representative(self, place: int) -> int:
        while place in self._equal_to:
            place = self._equal_to[place]
        return place

    def _join(self, *places: int) -> None:
        first, *others = sorted(
            set(map(self._representative, places)), key=lambda x: (x not in self._constant_places, x)
        )
        self._equal_to.update(dict.fromkeys(others, first))


def _first_free(x: Any) -> Symbolic | None:
    cls = type(x)
    if issubclass(cls, tuple):
        for item in x:
            if type(item) is not int and (found := _first_free(item)) is not None:
                return found
        return None
    return x if issubclass(cls, Symbolic) and x.free else None


def is_symbolic(*values: Any) -> bool:
    """Whether any of these, or anything in a tuple among them, may differ in another call."""
    return _first_free(values) is not None


def replaced(x: Any, replacement: Callable[[Symbolic], Any]) -> Any:
    """`x`, or the tuple `x` at any depth, with each symbolic value replaced."""
    cls = type(x)
    if issubclass(cls, tuple):
        items = [item if type(item) is int else replaced(item, replacement) for item in x]
        return x if all(map(operator.is_, items, x)) else tuple.__new__(cls, items)
    return replacement(x) if issubclass(cls, Symbolic) else x


def _pinned(x: Symbolic) -> Any:
    if x.free:
        x.scope.pin(x)
    return x.value


def fixed(x: Any) -> Any:
    """`x` with plain values, to which the trace or plan is tied from now on."""
    return replaced(x, _pinned)


def example(x: Any) -> Any:
    """`x` with this call's values, and no guard: only for messages, and for choices that can't change a result."""
    return replaced(x, operator.attrgetter("value"))


def identity_key(x: Any) -> Hashable:
    """A key for `x` in a table where a miss only costs speed. Hashing `x` itself would tie the code to its values."""
    return replaced(x, lambda item: (Symbolic, item.place) if item.free else item.value)  # type: ignore[no-any-return]


def derived(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, computed again for each new size. It gets plain values, and must be pure."""
    found = _first_free(arguments)
    return function(*example(arguments)) if found is None else found.scope.compute(function, *arguments)
