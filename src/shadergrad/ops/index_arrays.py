"""Keys that hold integer arrays or masks, taken apart into a slice and one axis to pick along."""

import math
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.dtypes import is_bool, kind_of
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import as_int
from shadergrad.core.spec import Shape, broadcast
from shadergrad.ops.gathering import as_indices, require_in_range
from shadergrad.ops.sets import true_positions
from shadergrad.primitives.gathering import RAVEL
from shadergrad.primitives.movement import inverse_order

_WHOLE = slice(None)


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

    def __init__(self, shape: Shape, items: list[Any]) -> None:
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

    def folded(self, view: Tensor) -> Tensor:
        """`x[basic_key]` with the picked axes merged into one."""
        view = view.transpose(self._order)
        shape = view.shape
        return view.reshape((*shape[: self.axis], math.prod(shape[self.axis : self._after]), *shape[self._after :]))

    def unfolded(self, folded: Tensor, view_shape: Shape) -> Tensor:
        return folded.reshape([view_shape[axis] for axis in self._order]).transpose(inverse_order(self._order))

    def indices(self) -> Tensor:
        arrays = [true_positions("index", array) if _is_mask(array) else array for array, _ in self._pickers]
        try:
            shape = broadcast("index", *(array.shape for array in arrays))
        except ValueError as error:
            raise IndexError(str(error)) from None
        if not math.prod(shape):
            return xp.zeros(shape, dtype=int, device=arrays[0].device)
        for array, length in self._pickers:
            if not _is_mask(array):
                require_in_range("index", array, length)
        return arrays[0] if len(arrays) == 1 else apply(RAVEL, tuple(length for _, length in self._pickers), *arrays)
