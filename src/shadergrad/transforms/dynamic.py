"""What `jit(dynamic=True)` leaves open in a call, and in its outcome."""

import copy
from collections.abc import Callable, Container, Hashable, Sequence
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


class OpenCall:
    """A call taken apart into the `numbers` that are left open, and a `key` of all the rest."""

    def __init__(self, call: Call, free_axes: FreeAxes) -> None:
        self._call = call
        self._pattern: list[Any] = []
        self.numbers: list[Any] = []
        for leaf, item, (path, _) in zip(call.leaves, call.signature, trees.describe(call.structure), strict=True):
            if isinstance(item, Spec):
                free = free_axes(path, len(item.shape))
                self.numbers += [size for axis, size in enumerate(item.shape) if axis in free]
                item = _OpenSpec(
                    tuple([None if axis in free else size for axis, size in enumerate(item.shape)]), item.dtype
                )
            elif type(leaf) is OpenNumbers:
                self.numbers += leaf.numbers
                item = _OpenCount(tuple(map(type, leaf.numbers)), leaf.label)
            self._pattern.append(item)
        self.key = call.key_with(tuple(self._pattern))

    def in_scope(self, scope: Scope) -> Call:
        """The call with the scope's symbols in place of the numbers."""
        symbols, call = iter(scope.symbols), copy.copy(self._call)
        signature, call.leaves = list(call.signature), list(call.leaves)
        for place, item in enumerate(self._pattern):
            if isinstance(item, _OpenSpec):
                signature[place] = spec_of([next(symbols) if size is None else size for size in item.shape], item.dtype)
            elif isinstance(item, _OpenCount):
                call.leaves[place] = OpenNumbers(tuple(next(symbols) for _ in item.types), item.label)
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
