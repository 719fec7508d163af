"""`x[key]` and `x[key] = value`."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import Size, as_int, greatest, is_same, least
from shadergrad.core.spec import Shape, ceil_div
from shadergrad.ops.gathering import as_new_values, scatter_unchecked, spread
from shadergrad.ops.index_arrays import Selection, as_item
from shadergrad.primitives.movement import SET_SLICE, SLICE, TAKE, Slice

_ASSIGNMENT = "assignment"
_LONGEST_SYMBOLIC_STEP = 1 << 16  # a step past its axis is dropped below, before it can overflow a stride


def _clamped(bound: Any, size: int, step: int) -> int:
    bound, before_first = as_int(bound), -1 if step < 0 else 0
    if bound < 0:
        return greatest(bound + size, before_first)
    return size + before_first if type(bound) is int and bound >= 1 << 31 > size else least(bound, size + before_first)


def _symbolic_range(item: slice, step: int, size: int) -> tuple[int, int, int]:
    """A slice's start, step and count, by `slice.indices`'s rules. That method itself would tie a trace to them."""
    start, stop = (size - 1, -1) if step < 0 else (0, size)
    start = start if item.start is None else _clamped(item.start, size, step)
    stop = stop if item.stop is None else _clamped(item.stop, size, step)
    return greatest(start, 0), step, greatest(ceil_div(stop - start, step), 0)


def _range(item: slice, size: int) -> tuple[int, int, int]:
    """The start, step and count of the elements that a slice selects."""
    if Size in (type(size), type(item.start), type(item.stop), type(item.step)):
        step = 1 if item.step is None else as_int(item.step)
        if 0 < abs(step) < _LONGEST_SYMBOLIC_STEP:
            return _symbolic_range(item, step, size)
    start, stop, step = item.indices(size)
    count = len(range(start, stop, step))
    return (start, step, count) if count > 1 else (start * count, 1, count)


def _region(shape: Shape, items: tuple[Any, ...]) -> tuple[Slice, Shape] | None:
    """The slice that a key of ints, slices, `None` and `...` selects, and the result's shape. `None` for other keys."""
    rank, axis = len(shape), 0
    starts, steps, counts, result_shape = [0] * rank, [1] * rank, list(shape), []
    for place, item in enumerate(items):
        kind = type(item)
        if kind is slice or kind is int or kind is Size:
            if axis == rank:
                raise IndexError(f"index: there are too many indices for shape {shape}")
            size = shape[axis]
            if kind is not slice:
                if not -size <= item < size:
                    raise IndexError(f"index: {item} is out of range for axis {axis} of shape {shape}")
                starts[axis], counts[axis] = item + size if item < 0 else item, 1
            else:
                try:
                    starts[axis], steps[axis], counts[axis] = _range(item, size)
                except (TypeError, ValueError) as error:
                    raise type(error)(f"index: {error}") from None
                result_shape.append(counts[axis])
            axis += 1
        elif item is None:
            result_shape.append(1)
        elif item is Ellipsis:
            end = rank
            for later in items[place + 1 :]:
                if later is Ellipsis:
                    raise IndexError("index: a key can hold only one ellipsis")
                if later is not None:
                    if type(later) not in (slice, int, Size):
                        return None
                    end -= 1
            if end > axis:
                result_shape += shape[axis:end]
                axis = end
        else:
            return None
    return Slice(tuple(starts), tuple(steps), tuple(counts)), (*result_shape, *shape[axis:])


def _parse(x: Tensor, items: tuple[Any, ...]) -> Selection | tuple[Slice, Shape]:
    converted = [as_item(item, x) for item in items]
    return _region(x.shape, tuple(converted)) or Selection(x.shape, converted)


def getitem(x: Tensor, key: Any) -> Tensor:
    items = key if isinstance(key, tuple) else (key,)
    shape = x._value.spec.shape
    parsed = _region(shape, items) or _parse(x, items)
    if isinstance(parsed, Selection):
        return apply(TAKE, parsed.axis, parsed.folded(getitem(x, parsed.basic_key)), parsed.indices())
    region, result_shape = parsed
    if not is_same(region.shape, shape) or any(step < 0 for step in region.steps):
        x = apply(SLICE, region, x)
        if is_same(region.shape, result_shape):
            return x
    return apply(RESHAPE, result_shape, x)


def _fitted(values: Tensor, shape: Shape) -> Tensor:
    """Unlike broadcasting, assignment drops leading axes of size 1."""
    extra = values.ndim - len(shape)
    if extra > 0 and all(size == 1 for size in values.shape[:extra]):
        values = values.reshape(values.shape[extra:])
    return spread(_ASSIGNMENT, values, shape)


def _with_picks(view: Tensor, selection: Selection, values: Tensor) -> Tensor:
    folded, axis = selection.folded(view), selection.axis
    before, after = folded.shape[:axis], folded.shape[axis + 1 :]
    mask = selection.only_mask
    if mask is not None and (values.ndim <= len(after) or values.shape[-len(after) - 1] == 1):
        # Every pick gets the same values, so their count doesn't matter, and jit can trace this.
        values = values if values.size == 1 and values.ndim <= folded.ndim else _fitted(values, (*before, 1, *after))
        folded = xp.where(mask.reshape((mask.size,) + (1,) * len(after)), values, folded)
    else:
        indices = selection.indices()
        folded = scatter_unchecked(folded, indices, _fitted(values, (*before, *indices.shape, *after)), axis, "replace")
    return selection.unfolded(folded, view.shape)


def with_items(x: Tensor, key: Any, value: Any) -> Tensor:
    """What `x` is after `x[key] = value`."""
    items = key if isinstance(key, tuple) else (key,)
    parsed, values = _region(x.shape, items) or _parse(x, items), as_new_values(_ASSIGNMENT, value, x)
    if isinstance(parsed, Selection):
        return with_items(x, parsed.basic_key, _with_picks(getitem(x, parsed.basic_key), parsed, values))
    region, result_shape = parsed
    values = _fitted(values, result_shape).reshape(region.shape)
    if not values.size:
        return x.copy()
    return values if region.shape == x.shape and -1 not in region.steps else apply(SET_SLICE, region, x, values)
