"""Lists that go with a mark for each item, as the rules of loops and branches use them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, compress, pairwise
from typing import Any, TypeVar

from shadergrad.core.graph.tensor import Tensor
from shadergrad.ops.creation import zeros_like
from shadergrad.transforms.grad_tape import Gradients

_Item = TypeVar("_Item")


def split(items: Sequence[_Item], *counts: int) -> list[list[_Item]]:
    """Lists of these lengths, and the rest."""
    return [list(items[start:end]) for start, end in pairwise([*accumulate(counts, initial=0), len(items)])]


def given(items: Iterable[Any]) -> list[bool]:
    return [item is not None for item in items]


def both(these: Iterable[bool], those: Iterable[bool]) -> list[bool]:
    return [a and b for a, b in zip(these, those, strict=True)]


def marked(items: Iterable[_Item], marks: Iterable[bool]) -> list[_Item]:
    return list(compress(items, marks))


def placed(items: Iterable[_Item], marks: Iterable[bool]) -> list[_Item | None]:
    """The opposite of `marked`, with `None` at the other places."""
    remaining = iter(items)
    return [next(remaining) if mark else None for mark in marks]


def dense(derivatives: Gradients, values: Sequence[Tensor], marks: Iterable[bool]) -> list[Tensor]:
    """The marked ones, with zeros for `None`."""
    return [zeros_like(x) if d is None else d for d, x in compress(zip(derivatives, values, strict=True), marks)]


def settled(marks: Sequence[bool], spread: Callable[[list[bool]], Sequence[bool]]) -> list[bool]:
    """The marks of a loop's carried values, once an iteration `spread`s them no further."""
    now = list(marks)
    while (wider := [a or b for a, b in zip(now, spread(now), strict=False)]) != now:
        now = wider
    return now
