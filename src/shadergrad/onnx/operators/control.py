"""If, Loop and Scan. What is known while tracing is unrolled; otherwise the body is replayed for each iteration."""

from collections.abc import Sequence

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.graph.tracing import Trace, current_trace, recording
from shadergrad.onnx.graph import Body
from shadergrad.onnx.limits import check_iterations, check_size
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import UnsupportedError, Value, leave_trace, number, read, tensor, tensors
from shadergrad.ops.transfer import default_device

_UNROLLED_STEPS = 1000


@operator("If", structural=True, splits=True)
def branch(condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Value, ...]:
    return tuple(then_branch() if number(read(condition)) else else_branch())


def _for_iteration(body: Body, count: int, inputs: Sequence[Value]) -> list[Value]:
    """The body's inputs. Outside a trace they are all tensors, so that one trace of it serves every iteration."""
    check_iterations(count)
    steps = body.graph.steps
    if count * max(len(steps), 1) > _UNROLLED_STEPS or any(step.operator.name in ("Loop", "Scan") for step in steps):
        leave_trace("a long or nested loop is not unrolled")
    return list(inputs) if current_trace() else [tensors(value) for value in inputs]


def _stacked(body: Body, rows: list[list[Value]], first_inputs: Sequence[Value], count: int) -> list[Tensor]:
    """The last `count` outputs of all iterations."""
    if rows:
        for value in rows[0]:
            check_size((len(rows), *value.shape), value.dtype.itemsize)
        return [sg.stack([tensor(value) for value in column]) for column in zip(*rows, strict=True)]
    if not count:
        return []
    try:  # with no iteration, only a trace of the body tells their types
        with recording(current_trace() or Trace(default_device())):
            samples = body(*first_inputs)[-count:]
    except (TypeError, ValueError, IndexError):
        return [sg.zeros(0)] * count
    return [sg.zeros((0, *value.shape), dtype=value.dtype) for value in samples]


@operator("Loop", structural=True, splits=True)
def loop(limit: Value = None, condition: Value = None, *state: Value, body: Body) -> tuple[Value, ...]:
    trips, carried = None if limit is None else number(read(limit)), len(state)
    scanned = len(body.graph.outputs) - 1 - carried
    if scanned < 0:
        raise ValueError("the body must give the condition and each carried value")
    if condition is None:
        if trips is None:
            raise ValueError("has neither a trip count nor a condition, so it never ends")
        check_iterations(trips)
    going, values = np.array(True) if condition is None else condition, list(state)
    rows: list[list[Value]] = []
    while (trips is None or len(rows) < trips) and (condition is None or number(read(going))):
        counter, *values = _for_iteration(body, len(rows) + 1, [np.array(len(rows), np.int64), *values])
        going, *results = body(counter, going if isinstance(going, Tensor) else np.array(True), *values)
        values = results[:carried]
        rows.append(results[carried:])
    return *values, *_stacked(body, rows, [np.array(0, np.int64), np.array(True), *state], scanned)


def _per_tensor(values: Sequence[int], count: int) -> Sequence[int]:
    if values and len(values) != count:
        raise ValueError(f"{list(values)} is not one value for each of {count} tensors")
    return values or (0,) * count


def _scan(body: Body, state: Sequence[Value], sequences: Sequence[Tensor]) -> tuple[list[Value], list[Tensor]]:
    carried, length = len(state), len(sequences[0])
    if any(len(x) != length for x in sequences) or len(body.graph.outputs) < carried:
        raise ValueError("the scanned inputs differ in length, or the body lacks an output for a state")
    values, rows = _for_iteration(body, length, state), []
    for time in range(length):
        results = body(*values, *(x[time] for x in sequences))
        values = _for_iteration(body, length, results[:carried])
        rows.append(results[carried:])
    samples = [sg.zeros(x.shape[1:], dtype=x.dtype) for x in sequences]
    return values, _stacked(body, rows, [*state, *samples], len(body.graph.outputs) - carried)


@operator("Scan", structural=True, splits=True)
def scan(
    *inputs: Value,
    opset: int,
    body: Body,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Value, ...]:
    is_batched = opset < 9
    if is_batched and inputs[0] is not None:
        raise UnsupportedError("sequence_lens is not supported")
    inputs, count = inputs[is_batched:], num_scan_inputs
    if not 1 <= count <= len(inputs):
        raise ValueError(f"can't scan {count} of {len(inputs)} inputs")
    axes = (1,) * count if is_batched else _per_tensor(scan_input_axes, count)
    scanned = zip(inputs[-count:], axes, _per_tensor(directions or scan_input_directions, count), strict=True)
    sequences = [sg.moveaxis(tensor(x), axis, 0)[:: -1 if backwards else 1] for x, axis, backwards in scanned]
    if is_batched:
        check_iterations(sequences[0].shape[0] * sequences[0].shape[1])
        runs = [
            _scan(body, [tensor(x)[item] for x in inputs[:-count]], [x[:, item] for x in sequences])
            for item in range(sequences[0].shape[1])
        ]
        return tuple(sg.stack(tensors(list(column))) for column in zip(*(a + b for a, b in runs), strict=True))
    state, stacks = _scan(body, inputs[:-count], sequences)
    orders = (_per_tensor(values, len(stacks)) for values in (scan_output_axes, scan_output_directions))
    placed = zip(stacks, *orders, strict=True)
    return *state, *(sg.moveaxis(y[:: -1 if backwards else 1], 0, axis) for y, axis, backwards in placed)
