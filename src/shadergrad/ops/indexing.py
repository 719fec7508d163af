"""`x[key]` and `x[key] = value`."""

import operator
from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.primitive import RESHAPE
from shadergrad.core.tensor import Tensor
from shadergrad.primitives.movement import SLICE, Slice


def getitem(x: Tensor, key: Any) -> Tensor:
    items = key if type(key) is tuple else (key,)
    shape = x._value.spec.shape
    consumed = sum(item is not None and item is not Ellipsis for item in items)
    if consumed > len(shape):
        raise IndexError(f"index: {consumed} indices are too many for shape {shape}")
    ellipsis = next((position for position, item in enumerate(items) if item is Ellipsis), len(items))
    items = (*items[:ellipsis], *(slice(None),) * (len(shape) - consumed), *items[ellipsis + 1 :])
    starts, steps, counts, result_shape = [], [], [], []
    for item in items:
        if item is None:
            result_shape.append(1)
            continue
        size = shape[len(starts)]
        if type(item) is slice:
            start, stop, step = item.indices(size)
            count = len(range(start, stop, step))
            result_shape.append(count)
        else:
            index, step, count = operator.index(item), 1, 1
            if not -size <= index < size:
                raise IndexError(f"index: {index} is out of range for axis {len(starts)} of shape {shape}")
            start = index % size
        starts.append(start if count else 0)
        steps.append(step if count > 1 else 1)
        counts.append(count)
    if tuple(counts) != shape or -1 in steps:
        x = apply(SLICE, Slice(tuple(starts), tuple(steps), tuple(counts)), x)
        if counts == result_shape:
            return x
    return apply(RESHAPE, tuple(result_shape), x)
