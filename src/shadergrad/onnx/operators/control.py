"""If, Loop and Scan.

A known branch is inlined, and a short loop unrolled. The others become `cond`, `scan` and `while_loop` if their bodies
keep their shapes and need no numbers. Otherwise the trace ends, and the body is replayed for each iteration.
"""

from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import is_float
from shadergrad.core.graph.bodies import inner_specs
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tracing import Trace, current_trace, recording
from shadergrad.core.sizes import greatest, is_symbolic
from shadergrad.onnx import limits
from shadergrad.onnx.graph import Body, Graph
from shadergrad.onnx.limits import check_iterations, check_size
from shadergrad.onnx.registry import operator
from shadergrad.onnx.size_arrays import SizeArray
from shadergrad.onnx.values import UnsupportedError, Value, leave_trace, number, read, tensor, tensors
from shadergrad.ops.transfer import default_device, table
from shadergrad.transforms.control.functions import repeat_while

_UNROLLED_STEPS = 1000
# The ways that each body has failed in. Trying again would multiply the tracing at each level of nesting.
_refused: WeakKeyDictionary[Graph, set[str]] = WeakKeyDictionary()


def _as_data(values: Sequence[Value]) -> list[Tensor]:
    """A sequence or an empty optional is refused."""
    return [tensor(value) for value in values]


def _holds_halves(outputs: Sequence[Tensor]) -> bool:
    """Whether the loop or branch that gave these computes with float16."""
    nodes = (child for y in outputs if isinstance(y._value, Node) for child in y._value.inputs)
    bodies = {id(node.attrs): node.attrs for node in nodes}.values()
    return any(spec.dtype == sg.float16 for attrs in bodies for spec in inner_specs(attrs))


def _in_one_node(way: str, body: Body, trace: Callable[[], list[Tensor]]) -> tuple[Value, ...] | None:
    """What `trace` gives, if the body allows it. What may be rounded to float16 is worked out only for whole graphs."""
    if not current_trace() or body.graph.settings.float16 or way in _refused.get(body.graph, ()):
        return None
    try:
        outputs = trace()
    except Exception:  # the other way raises it again, if that part of the model ever runs
        outputs = []
    if outputs and not _holds_halves(outputs):
        return tuple(outputs)
    _refused.setdefault(body.graph, set()).add(way)
    return None


def _is_shape(value: Value) -> bool:
    """Whether later steps may need it as a number, which it would no longer be after a loop or a branch."""
    return isinstance(value, SizeArray) or (isinstance(value, np.ndarray) and not is_float(value.dtype))


def _results_of(body: Body) -> list[Tensor]:
    results = body()
    if any(map(_is_shape, results)):
        raise TypeError("it gives a host value")
    return _as_data(results)


@operator("If", structural=True, splits=True)
def branch(condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Value, ...]:
    try:
        chosen = then_branch if number(read(condition)) else else_branch
    except sg.TracingError:
        branches = (partial(_results_of, body) for body in (then_branch, else_branch))
        if outputs := _in_one_node("cond", then_branch, lambda: sg.cond(tensor(condition).reshape(()), *branches)):
            return outputs
        raise
    return tuple(chosen())


def _is_long(body: Body, count: int) -> bool:
    steps = body.graph.steps
    return count * max(len(steps), 1) > _UNROLLED_STEPS or any(step.operator.name in ("Loop", "Scan") for step in steps)


def _is_better_rolled(body: Body, count: int, state: Sequence[Value]) -> bool:
    return (is_symbolic(count) and not any(map(_is_shape, state))) or _is_long(body, count)


def _for_iteration(body: Body, count: int, inputs: Sequence[Value]) -> list[Value]:
    """The body's inputs. Outside a trace they are all tensors, so that one trace of it serves every iteration."""
    check_iterations(count)
    if _is_long(body, count):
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


def _is_true(condition: Value) -> bool:
    return condition is None or (isinstance(condition, np.ndarray) and bool(number(condition)))


def _counted_loop(body: Body, trips: int, condition: Value, state: Sequence[Value]) -> list[Tensor]:
    def step(carried: list[Tensor], counter: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        going, *results = body(counter, np.array(True), *carried)
        if condition is not None and not _is_true(going):
            raise TypeError("it may end early")
        return _as_data(results[: len(state)]), _as_data(results[len(state) :])

    check_iterations(trips)
    final, stacks = sg.scan(step, _as_data(state), table(np.arange, trips, shape=(trips,), dtype=sg.int64))
    return [*final, *stacks]


def _open_loop(body: Body, limit: Value, condition: Value, state: Sequence[Value]) -> list[Tensor]:
    def is_going(values: list[Tensor]) -> Tensor:
        return values[1] if limit is None else values[1] & (values[0] < tensor(limit).reshape(()))

    def step(values: list[Tensor]) -> list[Tensor]:
        going, *results = _as_data(body(*values))
        return [values[0] + 1, values[1] if condition is None else going.reshape(()), *results]

    going, *carried = _as_data([np.array(True) if condition is None else condition, *state])
    start = [sg.zeros((), dtype=sg.int64), going.reshape(()), *carried]
    return repeat_while("Loop", is_going, step, start, limits.MAX_ITERATIONS)[2:]  # type: ignore[no-any-return]


@operator("Loop", structural=True, splits=True)
def loop(limit: Value = None, condition: Value = None, *state: Value, body: Body) -> tuple[Value, ...]:
    scanned = len(body.graph.outputs) - 1 - len(state)
    if scanned < 0:
        raise ValueError("the body must give the condition and each carried value")
    if limit is None and condition is None:
        raise ValueError("has neither a trip count nor a condition, so it never ends")
    if isinstance(limit, np.ndarray | SizeArray) and _is_true(condition):
        trips = greatest(0, number(limit))
        if _is_better_rolled(body, trips, state) and (
            outputs := _in_one_node("scan", body, partial(_counted_loop, body, trips, condition, state))
        ):
            return outputs
    try:
        return _loop_by_steps(body, limit, condition, state, scanned)
    except sg.TracingError:
        # The shape of a stacked output would depend on data.
        if not scanned and (outputs := _in_one_node("while", body, partial(_open_loop, body, limit, condition, state))):
            return outputs
        raise


def _loop_by_steps(
    body: Body, limit: Value, condition: Value, state: Sequence[Value], scanned: int
) -> tuple[Value, ...]:
    trips, carried = None if limit is None else number(read(limit)), len(state)
    if condition is None:
        check_iterations(trips)  # type: ignore[arg-type]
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
    carried, length = len(state), sequences[0].shape[0]
    if any(x.shape[0] != length for x in sequences) or len(body.graph.outputs) < carried:
        raise ValueError("the scanned inputs differ in length, or the body lacks an output for a state")
    check_iterations(length)

    def step(values: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _as_data(body(*values, *items))
        return results[:carried], results[carried:]

    if _is_better_rolled(body, length, state) and (
        outputs := _in_one_node("scan", body, lambda: sg.tree_leaves(sg.scan(step, _as_data(state), list(sequences))))
    ):
        return list(outputs[:carried]), list(outputs[carried:])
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
