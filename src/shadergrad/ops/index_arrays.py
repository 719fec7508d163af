"""Keys that hold integer arrays or masks, taken apart into a slice and one axis to pick along."""

import math
import operator
from functools import cached_property, reduce
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from shadergrad.core.dtypes import is_bool, kind_of
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import as_int
from shadergrad.core.spec import Shape, broadcast
from shadergrad.ops.gathering import as_indices, require_in_range
from shadergrad.ops.sets import true_positions
from shadergrad.primitives.gathering import RAVEL, is_inside, position
from shadergrad.primitives.movement import inverse_order
from shadergrad.primitives.views import View

_WHOLE = slice(None)

Mode: TypeAlias = Literal["raise", "clamp", "drop"]  # for an index out of range


def as_item(item: Any, x: Tensor) -> Any:
    """A part of a key as an int, a slice, `None`, `...` or a tensor."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if not isinstance(item, Tensor | bool | np.bool_ | list | tuple | range) and not getattr(item, "ndim", 0):
        if getattr(item, "dtype", None) == np.bool_:
            return as_indices("index", item, x)
        try:
            return as_int(item)
        except TypeError:
            raise IndexError(f"index: {item!r} is no integer, slice, None, ..., integer array or mask") from None
    array = as_indices("index", item, x)
    if kind_of(array.dtype) not in "biu":
        raise IndexError(f"index: an array of indices holds integers or booleans, not {array.dtype}")
    return array


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and is_bool(item.dtype)


def _axes_used(item: Any) -> int:
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


class _Picker(NamedTuple):
    array: Tensor
    length: int  # of its axis, or of a mask's axes together


class Selection:
    """`x[key]` is `take(folded(x[basic_key]), indices(), axis=axis)`."""

    def __init__(self, x: Tensor, items: list[Any], mode: Mode = "raise") -> None:
        shape, self._mode = x.shape, mode
        unused = len(shape) - sum(map(_axes_used, items))
        if unused < 0:
            raise IndexError(f"index: {len(shape) - unused} indices are too many for shape {shape}")
        if sum(item is Ellipsis for item in items) > 1:
            raise IndexError("index: a key can hold only one ellipsis")
        key: list[Any] = []
        picked: list[int] = []  # the axes of `x[basic_key]` that the arrays index
        self._pickers: list[_Picker] = []
        axis = 0
        for item in items:
            used = unused if item is Ellipsis else _axes_used(item)
            sizes = shape[axis : axis + used]
            if mode != "raise" and isinstance(item, int) and not -sizes[0] <= item < sizes[0]:
                item = xp.asarray(sizes[0] if item >= 0 else -sizes[0] - 1, device=x.device)
            if isinstance(item, Tensor):
                if _is_mask(item) and item.shape != sizes:
                    raise IndexError(f"index: a mask of shape {item.shape} doesn't fit shape {shape} at axis {axis}")
                self._pickers.append(_Picker(item, math.prod(sizes)))
                parts: list[Any] = [_WHOLE] * used or [None]
            elif isinstance(item, int):
                if not -sizes[0] <= item < sizes[0]:
                    raise IndexError(f"index: {item} is out of range for axis {axis} of shape {shape}")
                parts = [slice(item, item + 1 or None)]
            else:
                parts = [_WHOLE] * used if item is Ellipsis else [item]
            if isinstance(item, Tensor | int):
                picked += range(len(key), len(key) + len(parts))
            key += parts
            axis += used
        key += [_WHOLE] * (len(shape) - axis)
        self.basic_key = tuple(key)
        # NumPy's rule: the arrays' axes stay in place if nothing stands between the arrays, and otherwise go first.
        places = [place for place, item in enumerate(items) if isinstance(item, Tensor | int)]
        self.axis = picked[0] if places[-1] - places[0] == len(places) - 1 else 0
        others = [other for other in range(len(key)) if other not in picked]
        self._order = (*others[: self.axis], *picked, *others[self.axis :])
        self._after = self.axis + len(picked)

    @property
    def only_mask(self) -> Tensor | None:
        (first, _), *others = self._pickers
        return first if _is_mask(first) and not others else None

    @property
    def drops(self) -> bool:
        return self._mode == "drop" and not all(_is_mask(array) for array, _ in self._pickers)

    @property
    def moves_axes(self) -> bool:
        return self._order != tuple(sorted(self._order))

    def around(self, view_shape: Shape) -> tuple[Shape, Shape]:
        """The sizes before and after the picked axis of `folded`."""
        sizes = tuple(view_shape[axis] for axis in self._order)
        return sizes[: self.axis], sizes[self._after :]

    def folded(self, view: Tensor) -> Tensor:
        """`x[basic_key]` with the picked axes merged into one."""
        view = view.transpose(self._order)
        shape = view.shape
        return view.reshape((*shape[: self.axis], math.prod(shape[self.axis : self._after]), *shape[self._after :]))

    def unfolded(self, folded: Tensor, view_shape: Shape) -> Tensor:
        return folded.reshape([view_shape[axis] for axis in self._order]).transpose(inverse_order(self._order))

    @cached_property
    def _arrays(self) -> list[Tensor]:
        return [true_positions("index", array) if _is_mask(array) else array for array, _ in self._pickers]

    def inside(self) -> Tensor:
        """For each of `indices`, whether all that it was made from are in range."""
        lengths = (length for _, length in self._pickers)
        return reduce(operator.and_, map(is_inside, self._arrays, lengths))

    def indices(self) -> Tensor:
        """If the mode is "drop", one is out of range wherever `inside` is false."""
        arrays, lengths = self._arrays, tuple(length for _, length in self._pickers)
        try:
            shape = broadcast("index", *(array.shape for array in arrays))
        except ValueError as error:
            raise IndexError(str(error)) from None
        if not math.prod(shape):
            return xp.zeros(shape, dtype=int, device=arrays[0].device)
        for array, length in self._pickers:
            if not _is_mask(array) and (self._mode == "raise" or not length):
                require_in_range("index", array, length)
        if len(arrays) == 1:
            return arrays[0]
        indices = apply(RAVEL, lengths, *arrays)
        return xp.where(self.inside(), indices, math.prod(lengths)) if self.drops else indices

    def rows(self, view: View, indices: Tensor, size: int) -> tuple[Tensor, int]:
        """The selection as whole rows of `x`, which has `size` elements: their indices, and their length.

        `view` is where `x[basic_key]` lies in `x`. It takes arithmetic on the indices, where `folded` copies the view.
        """
        axes = [(view.shape[axis], view.strides[axis]) for axis in self._order]
        before, picked, after, inner = axes[: self.axis], axes[self.axis : self._after], axes[self._after :], 1
        while after and after[-1][1] == inner:
            longer = inner * after[-1][0]
            if any(
                offset % longer for offset in (size, view.start, *(step for _, step in before + picked + after[:-1]))
            ):
                break
            inner, after = longer, after[:-1]
        total = math.prod(length for length, _ in picked)
        rest, rows = position(indices, total), xp.full_like(indices, view.start // inner, dtype=int)
        for length, stride in picked[::-1]:
            if length > 1:
                rest, rows = rest // length, rows + rest % length * (stride // inner)
        trailing = (1,) * len(after)
        rows = rows.reshape(indices.shape + trailing)
        for later, (length, stride) in enumerate([*after[::-1], *[(1, 0)] * indices.ndim, *before[::-1]]):
            if length > 1:
                rows = rows + xp.arange(length, device=rows.device).reshape((length,) + (1,) * later) * (
                    stride // inner
                )
        if self.drops:
            rows = xp.where(is_inside(indices, total).reshape(indices.shape + trailing), rows, size // inner)
        return rows, inner
