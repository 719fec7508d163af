"""Sequences, which are lists, and optionals, which are a value or `None`."""

from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import HostArray
from shadergrad.core.spec import as_axis
from shadergrad.onnx.graph import Body
from shadergrad.onnx.limits import check_iterations
from shadergrad.onnx.operators.shapes import pieces
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import Value, ints, number, tensor


def _items(sequence: Value) -> list[Value]:
    if not isinstance(sequence, list):
        raise TypeError("expected a sequence, got a tensor")
    return sequence


def _position(position: HostArray | None, length: int, last: int) -> int:
    index = last if position is None else int(number(position))
    if not -length <= index <= last or last < 0:
        raise IndexError(f"position {index} is out of range for a sequence of {length}")
    return index + length if index < 0 else index


@operator("SequenceEmpty", structural=True)
def empty(*, dtype: int = 1) -> list[Value]:
    return []


@operator("SequenceConstruct", structural=True)
def construct(*items: Value) -> list[Value]:
    return list(items)


@operator("SequenceLength", structural=True)
def length_of(sequence: Value) -> HostArray:
    return np.array(len(_items(sequence)), np.int64)


@operator("SequenceAt", reads="position", structural=True)
def item_at(sequence: Value, position: HostArray) -> Value:
    return _items(sequence)[_position(position, len(sequence), len(sequence) - 1)]


@operator("SequenceInsert", reads="position", structural=True)
def insert(sequence: Value, item: Value, position: HostArray | None = None) -> list[Value]:
    index = _position(position, len(_items(sequence)), len(sequence))
    return [*sequence[:index], item, *sequence[index:]]


@operator("SequenceErase", reads="position", structural=True)
def erase(sequence: Value, position: HostArray | None = None) -> list[Value]:
    index = _position(position, len(_items(sequence)), len(sequence) - 1)
    return [*sequence[:index], *sequence[index + 1 :]]


@operator("SplitToSequence", reads="split", structural=True)
def split_to_sequence(x: Value, split: HostArray | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    axis = as_axis("axis", axis, x.ndim)
    if split is not None and split.ndim:
        check_iterations(split.size)
        return pieces(tensor(x), axis, ints(split))
    size, length = 1 if split is None else int(number(split)), x.shape[axis]
    check_iterations(length // size)
    parts = pieces(tensor(x), axis, [min(size, length - start) for start in range(0, length, size)])
    return parts if keepdims or split is not None else [sg.squeeze(part, axis) for part in parts]


@operator("ConcatFromSequence", structural=True)
def concat_sequence(sequence: Value, *, axis: int, new_axis: int = 0) -> Tensor:
    parts = [tensor(item) for item in _items(sequence)]
    return sg.stack(parts, axis=axis) if new_axis else sg.concat(parts, axis=axis)


@operator("SequenceMap", structural=True, splits=True)
def sequence_map(*inputs: Value, body: Body) -> tuple[list[Value], ...]:
    rows = [body(*(x[at] if isinstance(x, list) else x for x in inputs)) for at in range(len(_items(inputs[0])))]
    return tuple([row[index] for row in rows] for index in range(len(body.graph.outputs)))


@operator("Optional", structural=True)
def optional(value: Value = None, *, type: Any = None) -> Value:
    return value


@operator("OptionalHasElement", structural=True)
def has_element(value: Value = None) -> HostArray:
    return np.array(value is not None)


@operator("OptionalGetElement", structural=True)
def get_element(value: Value) -> Value:
    if value is None:
        raise ValueError("the optional is empty")
    return value
