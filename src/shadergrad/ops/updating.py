"""Writing by key or by position: `x[key] = value`, `x.at[key]`, and dynamic slices."""

import math
from collections.abc import Sequence
from typing import Any

from shadergrad.core.dtypes import highest, is_complex, is_inexact, is_integer, is_signed, lowest
from shadergrad.core.engine import apply, apply_in_place, may_overwrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning import reuse
from shadergrad.core.sizes import as_int, greatest, least
from shadergrad.core.spec import Shape, as_shape
from shadergrad.ops.gathering import as_new_values, scatter_unchecked, spread
from shadergrad.ops.index_arrays import Selection
from shadergrad.ops.indexing import getitem, parse_key, read_items
from shadergrad.ops.masked_items import MaskedItems
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.gathering import position
from shadergrad.primitives.movement import SLICE, Slice
from shadergrad.primitives.updates import DYNAMIC_SLICE, FILL_WHERE, UPDATE_SLICE, Region
from shadergrad.primitives.views import View

_ASSIGNMENT = "assignment"
_MODES = (None, "promise_in_bounds", "clip", "drop", "fill")


def _fitted(values: Tensor, shape: Shape) -> Tensor:
    """Unlike broadcasting, assignment drops leading axes of size 1."""
    extra = values.ndim - len(shape)
    if extra > 0 and all(size == 1 for size in values.shape[:extra]):
        values = values.reshape(values.shape[extra:])
    return spread(_ASSIGNMENT, values, shape)


def _combined(combine: str, old: Tensor, new: Tensor) -> Tensor:
    return new if combine == "replace" else getattr(xp, combine)(old, new)


def _is_whole(region: Slice, x: Tensor) -> bool:
    return region.shape == x.shape and -1 not in region.steps


def _with_region(x: Tensor, region: Slice, values: Tensor, combine: str = "replace") -> Tensor:
    if not values.size:
        return x.copy()
    if _is_whole(region, x):
        return _combined(combine, x, values)
    if combine != "replace":
        values = _combined(combine, apply(SLICE, region, x), values)
    return apply(UPDATE_SLICE, Region(region), x, values)


def _with_picks(x: Tensor, selection: Selection, values: Tensor, combine: str) -> Tensor:
    region, view_shape = parse_key(x, selection.basic_key)
    before, after = selection.around(view_shape)
    mask, indices = selection.only_mask, None
    # If every pick of a mask gets the same values, their count doesn't matter, and jit can trace this.
    if mask is None or (values.ndim > len(after) and values.shape[-len(after) - 1] != 1):
        indices = selection.indices()
        values = _fitted(values, (*before, *indices.shape, *after))
        if not values.size:
            return x.copy()
        is_rearranged = not _is_whole(region, x) or selection.moves_axes
        if is_rearranged and x.nbytes >= reuse.MIN_PATCHED_BYTES and 8 * values.size <= math.prod(view_shape):
            view = View.whole(x.shape).sliced(region).reshaped(view_shape)
            assert view is not None
            rows, inner = selection.rows(view, indices, x.size)
            updated = scatter_unchecked(x.reshape(x.size // inner, inner), rows, values, 0, combine, selection.drops)
            return updated.reshape(x.shape)
    folded = selection.folded(getitem(x, selection.basic_key))
    if indices is not None:
        folded = scatter_unchecked(folded, indices, values, selection.axis, combine, selection.drops)
    elif mask is not None:
        values = values if values.size == 1 and values.ndim <= folded.ndim else _fitted(values, (*before, 1, *after))
        folded = xp.where(mask.reshape((mask.size,) + (1,) * len(after)), _combined(combine, folded, values), folded)
    return _with_region(x, region, selection.unfolded(folded, view_shape).reshape(region.shape))


def _with_masked_items(x: Tensor, selection: Selection, items: MaskedItems) -> Tensor:
    region, view_shape = parse_key(x, selection.basic_key)
    mask, after = selection.only_mask, len(selection.around(view_shape)[1])
    folded = selection.folded(getitem(x, selection.basic_key))
    values = _fitted(as_new_values(_ASSIGNMENT, items.candidates_for(mask, after), x), folded.shape)
    folded = xp.where(xp.reshape(mask, (folded.shape[selection.axis],) + (1,) * after), values, folded)
    return _with_region(x, region, selection.unfolded(folded, view_shape).reshape(region.shape))


def set_items(x: Tensor, key: Any, value: Any) -> None:
    """`x[key] = value`"""
    if type(value) is MaskedItems and isinstance(selection := parse_key(x, key), Selection):
        x._assign(_with_masked_items(x, selection, value))
        return
    parsed, values = parse_key(x, key), as_new_values(_ASSIGNMENT, value, x)
    if isinstance(parsed, Selection):
        mask = parsed.only_mask
        if mask is not None and mask is key and values.size == 1 and values.ndim <= 1 and may_overwrite(x):
            apply_in_place(
                FILL_WHERE, None, x, mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)), values.reshape(())
            )
        else:
            x._assign(_with_picks(x, parsed, values, "replace"))
        return
    region, result_shape = parsed
    values = _fitted(values, result_shape).reshape(region.shape)
    if may_overwrite(x) and values.size and not _is_whole(region, x):
        apply_in_place(UPDATE_SLICE, Region(region), x, values)
    else:
        x._assign(_with_region(x, region, values))


class At:
    """What `x.at` gives. Index it with any key, then call a method of the result."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> "Items":
        return Items(self._x, key)

    __iter__ = None  # every index is accepted, so iterating by index would never end


class Items:
    """The elements `x.at[key]`, as in JAX. Each update gives a new tensor, and applies all of equal indices.

    An index out of range is clamped by `get` and dropped by an update. `mode="clip"` clamps it for both, and "drop" or
    "fill" makes `get` give `fill_value`. The hints `indices_are_sorted` and `unique_indices` change nothing.
    """

    def __init__(self, x: Tensor, key: Any) -> None:
        self._x, self._key = x, key

    def get(
        self,
        *,
        mode: str | None = None,
        fill_value: Any = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
    ) -> Tensor:
        """`x[key]`. The default `fill_value` is NaN, the least signed or greatest unsigned integer, or `True`."""
        x, fills = self._x, _checked_mode("get", mode) in ("drop", "fill")
        parsed = parse_key(x, self._key, "drop" if fills else "clamp")
        if not isinstance(parsed, Selection) or not fills:
            return read_items(x, parsed)
        if fill_value is None:
            fill_value = (
                math.nan if is_inexact(x.dtype) else lowest(x.dtype) if is_signed(x.dtype) else highest(x.dtype)
            )
        result, inside = read_items(x, parsed), parsed.inside()
        inside = inside.reshape(inside.shape + (1,) * (result.ndim - parsed.axis - inside.ndim))
        return xp.where(inside, result, as_new_values("at.get", fill_value, x))

    def set(
        self, values: Any, *, mode: str | None = None, indices_are_sorted: bool = False, unique_indices: bool = False
    ) -> Tensor:
        """`x` after `x[key] = values`. Of equal indices, the last wins."""
        return self._updated("set", "replace", values, mode)

    def add(
        self, values: Any, *, mode: str | None = None, indices_are_sorted: bool = False, unique_indices: bool = False
    ) -> Tensor:
        """`x` with `values` added to these elements."""
        return self._updated("add", "add", values, mode)

    def multiply(
        self, values: Any, *, mode: str | None = None, indices_are_sorted: bool = False, unique_indices: bool = False
    ) -> Tensor:
        """`x` with these elements multiplied by `values`."""
        return self._updated("multiply", "multiply", values, mode)

    def min(
        self, values: Any, *, mode: str | None = None, indices_are_sorted: bool = False, unique_indices: bool = False
    ) -> Tensor:
        """`x` with these elements lowered to `values`, where those are less."""
        return self._updated("min", "minimum", values, mode)

    def max(
        self, values: Any, *, mode: str | None = None, indices_are_sorted: bool = False, unique_indices: bool = False
    ) -> Tensor:
        """`x` with these elements raised to `values`, where those are greater."""
        return self._updated("max", "maximum", values, mode)

    def _updated(self, method: str, combine: str, values: Any, mode: str | None) -> Tensor:
        x, operation = self._x, f"at.{method}"
        parsed = parse_key(x, self._key, "clamp" if _checked_mode(method, mode) == "clip" else "drop")
        if is_complex(x.dtype) and combine in ("maximum", "minimum"):
            raise TypeError(f"{operation}: not defined for {x.dtype}")
        if combine != "replace" and not is_inexact(x.dtype) and _holds_floats(values):
            raise TypeError(f"{operation}: floats don't fit type {x.dtype}; cast them or the tensor with astype")
        values = as_new_values(operation, values, x)
        if isinstance(parsed, Selection):
            return _with_picks(x, parsed, values, combine)
        region, result_shape = parsed
        return _with_region(x, region, _fitted(values, result_shape).reshape(region.shape), combine)


def _checked_mode(method: str, mode: str | None) -> str | None:
    if mode not in _MODES:
        raise ValueError(f"at.{method}: mode must be one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    return mode


def _holds_floats(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(_holds_floats, values))
    return not isinstance(values, int) and is_inexact(as_tensor(values).dtype)


def _as_start(operation: str, start: Any, x: Tensor) -> Any:
    """An int, or an integer tensor without axes."""
    if not isinstance(start, Tensor) and not isinstance(start, bool) and not getattr(start, "ndim", 0):
        try:
            return as_int(start)
        except TypeError:
            pass
    if not isinstance(start, Tensor) or start.ndim or not is_integer(start.dtype):
        kind = start._value.spec if isinstance(start, Tensor) else repr(start)
        raise TypeError(f"{operation}: a start is an int or an integer tensor without axes, not {kind}")
    return start


def _region_at(operation: str, x: Tensor, starts: Any, sizes: Shape) -> tuple[Region, list[Tensor]]:
    """The region, and the vector of its starts if any are tensors."""
    if len(sizes) != x.ndim or any(size > length for size, length in zip(sizes, x.shape, strict=True)):
        raise ValueError(f"{operation}: a slice of shape {sizes} doesn't fit in shape {x.shape}")
    if not (isinstance(starts, Sequence) or getattr(starts, "ndim", None) == 1) or len(starts) != x.ndim:
        raise ValueError(f"{operation}: shape {x.shape} needs a sequence or a vector of {x.ndim} starts")
    steps = (1,) * x.ndim
    if isinstance(starts, Tensor) and is_integer(starts.dtype) and x.ndim:
        return Region(Slice((0,) * x.ndim, steps, sizes), tuple(range(x.ndim))), [starts]
    known, computed = [0] * x.ndim, dict[int, Tensor]()
    for axis, start in enumerate(_as_start(operation, start, x) for start in starts):
        if not isinstance(start, Tensor):
            start = start + x.shape[axis] if start < 0 else start
            known[axis] = greatest(0, least(start, x.shape[axis] - sizes[axis]))
        elif sizes[axis] != x.shape[axis]:
            computed[axis] = start
    region, tensors = Region(Slice(tuple(known), steps, sizes), tuple(computed)), list(computed.values())
    if len({start.dtype for start in tensors}) > 1:
        tensors = [position(start, x.shape[axis]) for axis, start in computed.items()]
    return region, [xp.stack(tensors)] if len(tensors) > 1 else [start.reshape(1) for start in tensors]


def _first_tensor(*candidates: Any) -> Tensor | None:
    flat = (x for item in candidates for x in (item if isinstance(item, list | tuple) else [item]))
    return next((x for x in flat if isinstance(x, Tensor)), None)


def dynamic_slice(x: Any, starts: Any, sizes: Sequence[int]) -> Tensor:
    """The slice of shape `sizes` that begins at `starts`, as in `jax.lax`.

    `starts` has an int or an integer tensor for each axis, or is a vector. A negative one counts from the end. Each is
    then clamped, so that the slice fits.

    >>> sg.dynamic_slice(sg.arange(10), [sg.asarray(4)], [3]).tolist()
    [4, 5, 6]
    """
    x = x if isinstance(x, Tensor) else as_tensor(x, _first_tensor(starts))
    region, vector = _region_at("dynamic_slice", x, starts, as_shape("dynamic_slice", sizes))
    if vector and all(region.slice.shape):
        return apply(DYNAMIC_SLICE, region, x, *vector)
    return x.copy() if _is_whole(region.slice, x) else apply(SLICE, region.slice, x)


def dynamic_update_slice(x: Any, update: Any, starts: Any) -> Tensor:
    """`x` with `update` in place of `dynamic_slice(x, starts, update.shape)`. It is cast to `x`'s type.

    >>> sg.dynamic_update_slice(sg.zeros(4), sg.ones(2), [sg.asarray(1)]).tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    x = x if isinstance(x, Tensor) else as_tensor(x, _first_tensor(update, starts))
    update = as_new_values("dynamic_update_slice", update, x)
    region, vector = _region_at("dynamic_update_slice", x, starts, update.shape)
    if vector and update.size:
        return apply(UPDATE_SLICE, region, x, update, *vector)
    return _with_region(x, region.slice, update).copy()
