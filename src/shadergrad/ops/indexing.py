"""Taking keys apart, and `x[key]`."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.errors import TracingError
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import Size, as_int, greatest, is_same, least
from shadergrad.core.spec import Shape, ceil_div
from shadergrad.ops.index_arrays import Mode, Selection, as_item
from shadergrad.ops.masked_items import MaskedItems
from shadergrad.primitives.movement import SLICE, TAKE, Slice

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


def parse_key(x: Tensor, key: Any, mode: Mode = "raise") -> Any:
    """A `Selection`, or what `_region` gives. `mode` says what becomes of an index out of range."""
    items = key if isinstance(key, tuple) else (key,)
    try:
        if region := _region(x.shape, items):
            return region
        converted = [as_item(item, x) for item in items]
        return _region(x.shape, tuple(converted)) or Selection(x, converted, mode)
    except IndexError:
        if mode == "raise" or not any(isinstance(as_item(item, x), int) for item in items):
            raise
    return Selection(x, [as_item(item, x) for item in items], mode)  # which takes an int out of range as an array


def getitem(x: Tensor, key: Any) -> Tensor:
    return read_items(x, _region(x._value.spec.shape, key if isinstance(key, tuple) else (key,)) or parse_key(x, key))


def read_items(x: Tensor, parsed: Selection | tuple[Slice, Shape]) -> Tensor:
    shape = x._value.spec.shape
    if isinstance(parsed, Selection):
        folded = parsed.folded(getitem(x, parsed.basic_key))
        try:
            return apply(TAKE, parsed.axis, folded, parsed.indices())
        except TracingError as error:
            if parsed.only_mask is None:
                raise
            return MaskedItems(folded, parsed.only_mask, folded.ndim - parsed.axis - 1, str(error))
    region, result_shape = parsed
    if not is_same(region.shape, shape) or any(step < 0 for step in region.steps):
        x = apply(SLICE, region, x)
        if is_same(region.shape, result_shape):
            return x
    return apply(RESHAPE, result_shape, x)
