"""Index arithmetic: sums of multiples of steps, which simplify as they are added."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.sizes import example, identity_key, is_same
from shadergrad.core.spec import Shape, strides_of
from shadergrad.primitives.view_formulas import Step, ViewFormula


class Index(NamedTuple):
    offset: int = 0
    multiples: tuple[tuple[int, int], ...] = ()  # steps, in order, each with its factor

    def shifted(self, by: int) -> "Index":
        return Index(self.offset + by, self.multiples)

    @property
    def is_known(self) -> bool:
        return not self.multiples and type(self.offset) is int


Coordinates = tuple[Index, ...]


def weighted(indices: Iterable[Index], factors: Iterable[int]) -> Index:
    offset, multiples = 0, dict[int, int]()
    for index, factor in zip(indices, factors, strict=True):
        offset += index.offset * factor
        for step, own in index.multiples:
            multiples[step] = multiples.get(step, 0) + own * factor
    return Index(
        offset, tuple((step, multiples[step]) for step in sorted(multiples) if not is_same(multiples[step], 0))
    )


def flat(coordinates: Sequence[Index], shape: Shape) -> Index:
    return weighted(coordinates, strides_of(shape))


class TooLarge(Exception):
    """A tensor that is never stored has more elements along an axis than an index can count."""


class Steps:
    """The steps of one launch, whose positions fill `shape`. Equal ones are made once."""

    def __init__(self, shape: Shape, most_elements: int) -> None:
        self.shape, self._most_elements = shape, most_elements
        self.steps = [Step("axis")] * len(shape)
        self.coordinates = tuple(Index() if size == 1 else Index(0, ((axis, 1),)) for axis, size in enumerate(shape))
        self._places: dict[Hashable, int] = {}
        if any(size > most_elements for size in shape):
            raise TooLarge

    def _add(self, step: Step) -> int:
        place = self._places.setdefault(identity_key(step), len(self.steps))
        if place == len(self.steps):
            self.steps.append(step)
        return place

    def sum(self, index: Index) -> int:
        steps, factors = zip(*index.multiples, strict=True) if index.multiples else ((), ())
        return self._add(Step("sum", steps, (index.offset, *factors)))

    def _of(self, op: str, index: Index, *numbers: int, outside: int | None = None, source: int | None = None) -> int:
        return self._add(Step(op, (self.sum(index), *([] if outside is None else [outside])), numbers, source))

    def divided(self, index: Index, divisor: int) -> tuple[Index, Index]:
        """The remainder is no step of its own, so it cancels when the two are put together again."""
        if index.is_known and type(divisor) is int:
            return Index(index.offset // divisor), Index(index.offset % divisor)
        quotient = Index(0, ((self._of("quotient", index, divisor), 1),))
        return quotient, weighted((index, quotient), (1, -divisor))

    def wrapped(self, index: Index, size: int) -> Index:
        return Index(0, ((self._of("wrap", index, size), 1),))

    def outside(self, index: Index, size: int, already: int | None) -> int:
        return self._of("outside", index, size - 1, outside=already)

    def picked(self, source: int, at: Index, length: int, latest: int, outside: int | None) -> Index:
        return Index(0, ((self._of("pick", at, length, latest, outside=outside, source=source), 1),))

    def reshaped(self, coordinates: Coordinates, shape: Shape, new_shape: Shape) -> Coordinates:
        """The same element's coordinates in `new_shape`. Only axes that are split or regrouped need a division."""
        if is_same(shape, new_shape):
            return coordinates
        old = [axis for axis, size in enumerate(shape) if size != 1]
        new = [axis for axis, size in enumerate(new_shape) if size != 1]
        result = [Index()] * len(new_shape)
        for old_run, new_run in _equal_runs([shape[axis] for axis in old], [new_shape[axis] for axis in new]):
            sizes = tuple(shape[axis] for axis in old[old_run])
            if math.prod(sizes) > self._most_elements:
                raise TooLarge
            rest = flat([coordinates[axis] for axis in old[old_run]], sizes)
            first, *others = new[new_run]
            for axis in reversed(others):
                rest, result[axis] = self.divided(rest, new_shape[axis])
            result[first] = rest
        return tuple(result)

    def compacted(self, used: Iterable[int], reduced: Sequence[int]) -> tuple[list[Step], dict[int, int], Shape]:
        """The steps that `used` ones need, their new places, and the shape with as few axes as they allow.

        A reduced axis is never merged with one that is kept.
        """
        live = set(used)
        for place in reversed(range(len(self.steps))):
            if place in live:
                live.update(self.steps[place].args)
        steps = {place: self.steps[place] for place in sorted(live) if place >= len(self.shape)}
        sums = [dict(zip(x.args, x.numbers[1:], strict=True)) for x in steps.values() if x.op == "sum"]
        sizes: dict[int, int] = {}  # by the innermost axis of each run
        for axis, size in enumerate(self.shape):
            if size == 1:
                continue
            outer = next(reversed(sizes), None)
            joins = (
                outer is not None
                and (outer in reduced) == (axis in reduced)
                and all(is_same(factors.get(outer, 0), factors.get(axis, 0) * size) for factors in sums)
                and sizes[outer] * size <= self._most_elements
            )
            sizes[axis] = sizes.pop(outer) * size if joins and outer is not None else size
        places = {old: new for new, old in enumerate([*sizes, *steps])}
        result = [Step("axis")] * len(sizes)
        for step in steps.values():
            if step.op == "sum":
                factors = (factor for arg, factor in zip(step.args, step.numbers[1:], strict=True) if arg in places)
                step = step._replace(numbers=(step.numbers[0], *factors))
            result.append(step._replace(args=tuple(places[arg] for arg in step.args if arg in places)))
        return result, places, tuple(sizes.values())


def _equal_runs(old: Sequence[int], new: Sequence[int]) -> Iterable[tuple[slice, slice]]:
    """Two shapes of one size, cut wherever both have covered the same number of elements."""
    old_start = new_start = 0
    for old_stop in range(1, len(old)):
        covered = math.prod(old[old_start:old_stop])
        stops = range(new_start + 1, len(new))
        if new_stop := next((stop for stop in stops if is_same(math.prod(new[new_start:stop]), covered)), 0):
            yield slice(old_start, old_stop), slice(new_start, new_stop)
            old_start, new_start = old_stop, new_stop
    if old:
        yield slice(old_start, None), slice(new_start, None)


def sampled_steps(view: ViewFormula, count: int) -> list[Any]:
    """Each step at the first positions, for this call's sizes. As an estimate, a pick is its own index."""
    shape = example(view.shape)
    values: list[Any] = list(np.unravel_index(np.arange(min(count, math.prod(shape))), shape))
    for op, args, numbers, _ in example(view.steps[len(shape) :]):
        if op == "sum":
            values.append(numbers[0] + sum(values[arg] * n for arg, n in zip(args, numbers[1:], strict=True)))
        elif op == "quotient":
            values.append(values[args[0]] // numbers[0])
        else:
            values.append(values[args[0]])
    return values
