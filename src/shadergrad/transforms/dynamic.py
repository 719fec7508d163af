"""What `jit(dynamic=True)` leaves open in its arguments."""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from shadergrad.core.spec import Spec, spec_of

# From the path of a tensor among a function's arguments, and its rank, to the axes whose sizes are left open.
FreeAxes: TypeAlias = Callable[[str, int], Container[int]]


def all_axes(path: str, rank: int) -> range:
    return range(rank)


class OpenNumbers:
    """An argument or a result whose `numbers` act as sizes do. Its `label` selects a trace."""

    __slots__ = ("label", "numbers")

    def __init__(self, numbers: tuple[Any, ...], label: Any) -> None:
        self.numbers, self.label = numbers, label

    def _key(self) -> Hashable:
        return self.label, repr(self.numbers)  # as text, -0.0 differs from 0.0 and NaN equals itself

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpenNumbers) and other._key() == self._key()


class _OpenSpec(NamedTuple):
    shape: tuple[int | None, ...]
    dtype: Any


class _OpenCount(NamedTuple):
    types: tuple[type, ...]
    label: Any


def take_out_numbers(
    items: Sequence[Any], paths: Sequence[str], free_axes: FreeAxes
) -> tuple[tuple[Any, ...], list[Any]]:
    """The items of a signature with holes for what is left open, and the numbers that were there."""
    pattern, numbers = [], []
    for item, path in zip(items, paths, strict=True):
        if isinstance(item, Spec):
            free = free_axes(path, len(item.shape))
            numbers += [size for axis, size in enumerate(item.shape) if axis in free]
            item = _OpenSpec(tuple(None if axis in free else size for axis, size in enumerate(item.shape)), item.dtype)
        elif isinstance(item, OpenNumbers):
            numbers += item.numbers
            item = _OpenCount(tuple(map(type, item.numbers)), item.label)
        pattern.append(item)
    return tuple(pattern), numbers


def put_in_numbers(pattern: Sequence[Any], numbers: Iterator[Any]) -> Iterator[Any]:
    for item in pattern:
        if isinstance(item, _OpenSpec):
            yield spec_of([next(numbers) if size is None else size for size in item.shape], item.dtype)
        elif isinstance(item, _OpenCount):
            yield OpenNumbers(tuple(next(numbers) for _ in item.types), item.label)
        else:
            yield item
