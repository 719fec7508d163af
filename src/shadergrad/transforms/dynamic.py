"""What `jit(dynamic=True)` leaves open in a call, and in its outcome."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import Scope, Symbolic, fixed
from shadergrad.core.spec import Spec, spec_of
from shadergrad.transforms import trees
from shadergrad.transforms.attributes import Followed
from shadergrad.transforms.calls import Call
from shadergrad.transforms.keys import is_plain_data

# From the path of a tensor among a function's arguments, and its rank, to the axes whose sizes are left open.
# Each may have a name. Axes of one name and size are one symbol, so that what follows from it is computed once.
FreeAxes: TypeAlias = Callable[[str, int], Mapping[int, Hashable]]


def all_axes(path: str, rank: int) -> Mapping[int, Hashable]:
    return dict.fromkeys(range(rank))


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
    shape: tuple[int, ...]  # an open size is the complement of its place among the numbers
    dtype: Any


class _OpenCount(NamedTuple):
    first: int  # place among the numbers
    types: tuple[type, ...]
    label: Any


def axes_of_leaves(call: Call, free_axes: FreeAxes) -> list[Mapping[int, Hashable]]:
    described = zip(call.signature, trees.describe(call.structure), strict=True)
    return [free_axes(path, len(item.shape)) if isinstance(item, Spec) else {} for item, (path, _) in described]


class OpenCall:
    """A call taken apart into the `numbers` that are left open, and a `key` of all the rest."""

    def __init__(self, call: Call, axes: Sequence[Mapping[int, Hashable]]) -> None:
        self._call = call
        self._pattern: list[Any] = []
        self._places: dict[Hashable, int] = {}
        self.numbers: list[Any] = []
        last: tuple[Any, Any, Any] = (None, None, None)
        for leaf, item, free in zip(call.leaves, call.signature, axes, strict=True):
            if free is last[0] and item == last[1]:  # the layers of a cache
                item = last[2]
            elif isinstance(item, Spec):
                spec, item = item, self._opened(item, free)
                if free and None not in free.values():
                    last = (free, spec, item)
            elif type(leaf) is OpenNumbers:
                item = _OpenCount(len(self.numbers), tuple(map(type, leaf.numbers)), leaf.label)
                self.numbers += leaf.numbers
            self._pattern.append(item)
        self.key = call.key_with(tuple(self._pattern))

    def _opened(self, spec: Spec, free: Mapping[int, Hashable]) -> _OpenSpec:
        shape, numbers = list(spec.shape), self.numbers
        for axis, name in free.items():
            place = len(numbers) if name is None else self._places.setdefault((name, shape[axis]), len(numbers))
            if place == len(numbers):
                numbers.append(shape[axis])
            shape[axis] = ~place
        return _OpenSpec(tuple(shape), spec.dtype)

    def in_scope(self, scope: Scope) -> Call:
        """The call with the scope's symbols in place of the numbers."""
        symbols, call = scope.symbols, copy.copy(self._call)
        signature, call.leaves = list(call.signature), list(call.leaves)
        for place, item in enumerate(self._pattern):
            if isinstance(item, _OpenSpec):
                signature[place] = spec_of([symbols[~size] if size < 0 else size for size in item.shape], item.dtype)
            elif isinstance(item, _OpenCount):
                call.leaves[place] = OpenNumbers(tuple(symbols[item.first : item.first + len(item.types)]), item.label)
        call.signature = tuple(signature)
        return call


def sized_objects(objects: Sequence[Any], scope: Scope) -> tuple[tuple[int, Any], ...]:
    """Of the objects that a trace leaves behind, those that change with the sizes, each with its position."""
    found: list[tuple[int, Any]] = []
    for position, item in enumerate(objects):
        if type(item) is OpenNumbers:
            found.append((position, item.numbers))
        elif isinstance(item, Symbolic | Spec):
            found.append((position, item))
        elif not is_plain_data(item) and not isinstance(item, Tensor | Followed | list | dict | np.ndarray):
            _tie_to_hidden_sizes(item, scope)
    return tuple(found)


def _tie_to_hidden_sizes(item: Any, scope: Scope) -> None:
    """A replay returns this very object, and can't change a size inside it."""
    hashing: Any = type(item).__hash__
    if hashing in (None, object.__hash__):
        fixed(tuple(scope.symbols))
    else:
        hash(item)  # which ties the trace to each size that is part of its value


def resized_objects(objects: Sequence[Any], sized: Sequence[tuple[int, Any]]) -> list[Any]:
    result = list(objects)
    for position, value in sized:
        old = objects[position]
        result[position] = OpenNumbers(value, old.label) if type(old) is OpenNumbers else value
    return result
