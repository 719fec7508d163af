"""Running a scope's steps on other numbers."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple


class Step(NamedTuple):
    place: int
    function: Callable[..., Any]
    operands: tuple[int, ...]


class Bound:
    """Whether a product lies in a range. One takes the place of many guards, such as those on each tensor's bytes."""

    def __init__(self) -> None:
        self._least, self._most = -math.inf, math.inf

    def narrow(self, coefficient: int, rest: int) -> None:
        """To where `coefficient * product + rest >= 0`."""
        if coefficient > 0:
            self._least = max(self._least, -(rest // coefficient))
        else:
            self._most = min(self._most, rest // -coefficient)

    def __call__(self, *factors: int) -> bool:
        return self._least <= math.prod(factors) <= self._most


def require(value: Any, expected: Any) -> None:
    """Marks a step as a guard, which an `Evaluation` checks itself."""


def _tuple_of(cls: type[tuple[Any, ...]], *items: Any) -> tuple[Any, ...]:
    return tuple.__new__(cls, items)


@cache
def tuple_maker(cls: type[tuple[Any, ...]]) -> Callable[..., Any]:
    return partial(_tuple_of, cls)


def makes_tuple(function: Callable[..., Any]) -> bool:
    return isinstance(function, partial) and function.func is _tuple_of


def _prepared(step: Step) -> tuple[int, Callable[..., Any], Any, Any]:
    """Its place and function, with two operands' places, or else with what fetches the function's one argument."""
    place, function, operands = step
    fetch = operator.itemgetter(*operands)
    if len(operands) == 1:
        return place, function, fetch, None
    if isinstance(function, partial) and makes_tuple(function):
        return place, partial(tuple.__new__, *function.args), fetch, None
    if len(operands) == 2:
        return place, function, operands[0], operands[1]
    return place, lambda arguments: function(*arguments), fetch, None


def _needed_by(steps: Sequence[Step], wanted: Iterable[int]) -> list[Step]:
    """The steps that these places or a guard need."""
    needed, kept = set(wanted), []
    for step in reversed(steps):
        if step.function is require or step.place in needed:
            needed.update(step.operands)
            kept.append(step)
    return kept[::-1]


def pruned(steps: Sequence[Step], wanted: int) -> list[Step]:
    """Only those that this place or a guard needs. Guards come first, so that a miss costs little."""
    return list(dict.fromkeys(_needed_by(steps, ()) + _needed_by(steps, [wanted])))


class Evaluation:
    """One place's value for other numbers."""

    def __init__(self, values: list[Any], given: int, steps: Sequence[Step], wanted: int) -> None:
        # Slots for only what is read or written, because each run copies them all.
        used = (place for step in steps for place in (*step.operands, step.place))
        slots = {place: slot for slot, place in enumerate(dict.fromkeys([*range(given), wanted, *used]))}
        unknown = {step.place for step in steps}
        self._rest = [None if place in unknown else values[place] for place in slots][given:]
        self._steps = [
            _prepared(Step(slots[place], function, tuple(slots[operand] for operand in operands)))
            for place, function, operands in steps
        ]
        self._wanted = slots[wanted]

    def __call__(self, numbers: Sequence[int | float]) -> Any:
        """`None` if the code would have gone another way."""
        values = [*numbers, *self._rest]
        try:
            for place, function, first, second in self._steps:
                if function is require:
                    if values[first] != values[second]:
                        return None
                elif second is None:
                    values[place] = function(first(values))
                else:
                    values[place] = function(values[first], values[second])
        except (ArithmeticError, ValueError, IndexError, MemoryError):  # running the code raises it again
            return None
        return values[self._wanted]
