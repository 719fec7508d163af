"""`x[key]` and `x[key] = value`."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Shape
from shadergrad.ops.gathering import as_new_values, scatter_unchecked, spread
from shadergrad.ops.index_arrays import Selection, as_item
from shadergrad.primitives.movement import SET_SLICE, SLICE, TAKE, Slice

_ASSIGNMENT = "assignment"


def _region(shape: Shape, items: tuple[Any, ...]) -> tuple[Slice, Shape] | None:
    """The slice that a key of ints, slices, `None` and `...` selects, and the result's shape. `None` for other keys."""
    rank, axis = len(shape), 0
    starts, steps, counts, result_shape = [0] * rank, [1] * rank, list(shape), []
    for place, item in enumerate(items):
        kind = type(item)
        if kind is slice or kind is int:
            if axis == rank:
                raise IndexError(f"index: there are too many indices for shape {shape}")
            size = shape[axis]
            if kind is int:
                if not -size <= item < size:
                    raise IndexError(f"index: {item} is out of range for axis {axis} of shape {shape}")
                starts[axis], counts[axis] = item % size, 1
            else:
                try:
                    start, stop, step = item.indices(size)
                except (TypeError, ValueError) as error:
                    raise type(error)(f"index: {error}") from None
                counts[axis] = count = len(range(start, stop, step))
                result_shape.append(count)
                if count:
                    starts[axis], steps[axis] = start, step if count > 1 else 1
            axis += 1
        elif item is None:
            result_shape.append(1)
        elif item is Ellipsis:
            end = rank
            for later in items[place + 1 :]:
                if later is Ellipsis:
                    raise IndexError("index: a key can hold only one ellipsis")
                if later is not None:
                    if type(later) is not slice and type(later) is not int:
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
    if region.shape != shape or -1 in region.steps:
        x = apply(SLICE, region, x)
        if region.shape == result_shape:
            return x
    return apply(RESHAPE, result_shape, x)


def _fitted(values: Tensor, shape: Shape) -> Tensor:
    """Unlike broadcasting, assignment drops leading axes of size 1."""
    extra = values.ndim - len(shape)
    if extra > 0 and set(values.shape[:extra]) == {1}:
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
