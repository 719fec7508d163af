"""Tracing functions into bodies, running bodies on tensors, and finding what depends on what in them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from shadergrad.core.dtypes import is_inexact
from shadergrad.core.engine import apply, apply_with
from shadergrad.core.errors import TracingError, warn
from shadergrad.core.graph.bodies import Body, Step, Subtrace
from shadergrad.core.graph.changes import commit
from shadergrad.core.graph.nodes import Node, in_order
from shadergrad.core.graph.primitive import RESHAPE, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.core.graph.tracing import Recorders, current_tapes, current_trace, recording
from shadergrad.core.options import autocasting, options
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.core.spec import Spec
from shadergrad.ops.gathering import require_in_range, require_on_host
from shadergrad.ops.transfer import default_device
from shadergrad.transforms.attributes import Followed, Slot, undo_rebindings, within

STOP_GRADIENT = Primitive(
    "stop_gradient", like_first_input, decompose=lambda _, x: x, batch=lambda use: use.apply(None, *use.inputs)
)


def detached(x: Tensor) -> Tensor:
    """The same data as a constant to every derivative, also to those that are taken of a body later."""
    trace = current_trace()
    primitive, attrs = (STOP_GRADIENT, None) if isinstance(trace, Subtrace) else (RESHAPE, x.shape)
    result: Tensor = apply_with(Recorders(trace, ()), primitive, attrs, [x])
    return result


# For the primitives whose use depends on what is being differentiated, the function that applies them.
APPLIERS: dict[Primitive, Callable[..., Any]] = {STOP_GRADIENT: lambda _, x: detached(x)}


def applied(primitive: Primitive, attrs: Any, *tensors: Tensor, device: Device | None = None) -> Any:
    if applier := APPLIERS.get(primitive):
        return applier(attrs, *tensors)
    return apply(primitive, attrs, *tensors, device=None if tensors else device)


def specs_of(tensors: Sequence[Tensor]) -> list[Spec]:
    return [x._value.spec for x in tensors]


def device_for(tensors: Sequence[Tensor]) -> Device:
    return tensors[0].device if tensors else default_device()


def derivatives_ahead() -> int:
    """How often what is computed now may be differentiated. A tangent counts twice: it may transpose a gradient."""
    trace = current_trace()
    return (trace.derivatives if trace else 0) + sum(2 if tape.is_forward else 1 for tape in current_tapes())


class Traced(NamedTuple):
    """Each body takes the arguments, the `state` and the `closed`. It gives the results and the next state."""

    bodies: list[Body]
    state: list[Tensor]  # the tensors from outside that a function assigned to
    slots: dict[int, Slot]  # by its id, the attribute of one that was replaced there, and not assigned to
    closed: list[Tensor]  # the other values from outside
    checks: list[tuple[int, Callable[[Tensor], None]]]  # of indices and labels, each with the argument's place

    @property
    def body(self) -> Body:
        return self.bodies[0]

    def check(self, arguments: Sequence[Tensor], first: int = 0) -> None:
        """For tensors that hold the values of the arguments from `first` on."""
        for place, check in self.checks:
            if place >= first:
                check(arguments[place - first])

    def finish(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Assign the next state, and give the results."""
        count = len(outputs) - len(self.state)
        pairs = list(zip(self.state, outputs[count:], strict=True))
        if assigned := [(old, new) for old, new in pairs if id(old) not in self.slots]:
            assign_all(assigned)
        for old, new in pairs:
            if slot := self.slots.get(id(old)):
                Followed.__setattr__(*slot, new)
        return list(outputs[:count])


def trace_bodies(
    functions: Sequence[Callable[..., Sequence[Tensor]]],
    specs: Sequence[Spec],
    device: Device,
    derivatives: int | None = None,
) -> Traced:
    """Run each function once, on stand-ins. Nothing is computed, and no tensor or module is left changed.

    Several functions are branches, or a loop's test and step.
    """
    parent = current_trace()
    trace = Subtrace(
        parent.device if parent else device, parent, derivatives_ahead() if derivatives is None else derivatives
    )
    trace.may_not_run = len(functions) > 1 or (parent is not None and parent.may_not_run)
    inputs = [trace.new_input(spec) for spec in specs]
    try:
        with options(device=trace.device), recording(trace):
            slots: dict[int, Slot] = {}
            runs = [_run(trace, function, inputs, slots) for function in functions]
        state = list(dict.fromkeys(key for _, assigned in runs for key in assigned))
        befores = [trace.captured[key][1] for key in state]
        if not trace.read.isdisjoint(befores) and specs:
            raise TracingError("a traced function read the values of a captured tensor that it also assigns to")
        outputs = [[*results, *map(assigned.get, state, befores)] for results, assigned in runs]
        closed = _closed_over(trace, [y for each in outputs for y in each], set(befores))
        names = [*([node] for node in (*inputs, *befores)), *closed.values()]
        bodies = [Body.between(names, each) for each in outputs]
        return Traced(
            bodies, [trace.captured[key][0] for key in state], slots, list(map(Tensor, closed)), _checks(trace, inputs)
        )
    finally:
        trace.close()


def _closed_over(trace: Subtrace, outputs: list[Node], state: set[Node]) -> dict[StoredValue | Node, list[Node]]:
    """The values from outside that the outputs need, each with its nodes."""
    read = [*(child for node in in_order(outputs, trace.sources) for child in node.inputs), *outputs]
    closed: dict[StoredValue | Node, list[Node]] = {}
    for node in dict.fromkeys(read):
        if node in trace.sources and node not in state:
            closed.setdefault(trace.sources[node], []).append(node)
    return closed


def _run(
    trace: Subtrace, function: Callable[..., Sequence[Tensor]], inputs: list[Node], slots: dict[int, Slot]
) -> tuple[list[Node], dict[int, Node]]:
    """The results, and by their ids the new values of the tensors from outside that were assigned to."""
    try:
        results = [trace.node_of(y) for y in function(*map(Tensor, inputs))]
    finally:
        rebound = undo_rebindings(trace)
        changed = {
            key: x
            for key, (x, node) in trace.captured.items()
            if x._value is not trace.originals[key] and node.stored not in trace.made
        }
        assigned = {key: x._value for key, x in changed.items() if isinstance(x._value, Node)}
        if changed:
            commit(changed.values(), [trace.originals[key] for key in changed])
    for slot, old, new in rebound:
        if isinstance(old, Tensor) and isinstance(new, Tensor) and old._value.spec == new._value.spec:
            trace.node_of(old)
            assigned[id(old)], slots[id(old)] = trace.node_of(new), slot
        elif any(isinstance(x, Tensor) and not trace.node_of(x).is_constant for x in within(new)):  # else a cache
            warn(
                f"the attribute '{type(slot.module).__name__}.{slot.name}' isn't set under vmap, checkpoint, a loop "
                "or cond, unless it already holds a tensor of that shape and type. Return the value instead."
            )
    return results, assigned


def _checks(trace: Subtrace, inputs: list[Node]) -> list[tuple[int, Callable[[Tensor], None]]]:
    """Those of an enclosing trace's arguments go to that trace."""
    places = {node: place for place, node in enumerate(inputs)}
    if trace.parent is not None:
        trace.parent.index_checks += [check for check in trace.index_checks if check[0] not in places]
        trace.parent.host_checks += [check for check in trace.host_checks if check[0] not in places]
    ranges = [
        (places[x], partial(require_in_range, name, length=n)) for x, name, n in trace.index_checks if x in places
    ]
    return [
        *ranges,
        *((places[x], partial(require_on_host, check, rest)) for x, check, rest in trace.host_checks if x in places),
    ]


def evaluate(
    body: Body, inputs: Sequence[Tensor], run: Callable[[Step, list[Tensor]], Sequence[Tensor] | None] | None = None
) -> list[Tensor]:
    """The body's outputs, each a tensor of its own. `run` may take a step over, by giving its outputs."""
    last_use = {number: turn for turn, step in enumerate(body.steps) for number in step.operands}
    last_use.update(dict.fromkeys(body.results, -1))
    values: list[Any] = list(inputs)
    device = device_for(inputs)
    with autocasting(None):  # the products that are to be rounded say so themselves
        for turn, step in enumerate(body.steps):
            operands = [values[number] for number in step.operands]
            outputs = run(step, operands) if run else None
            if outputs is None:
                result = applied(step.primitive, step.attrs, *operands, device=device)
                outputs = result if step.primitive.several_outputs else [result]
            values += outputs
            for number in step.operands:
                if last_use[number] == turn:
                    values[number] = None
    return [values[number].copy() for number in body.results]


def _carries_derivatives(step: Step, spec: Spec) -> bool:
    return step.primitive is not STOP_GRADIENT and is_inexact(spec.dtype)


def reached(body: Body, inputs: Sequence[bool], by_derivatives: bool = False) -> list[bool]:
    """Which outputs depend on the marked inputs."""
    marks = list(inputs)
    for step in body.steps:
        is_reached = any(marks[number] for number in step.operands)
        marks += [is_reached and (not by_derivatives or _carries_derivatives(step, spec)) for spec in step.outputs]
    return [marks[number] for number in body.results]


def needed(body: Body, outputs: Sequence[bool]) -> list[bool]:
    """Which inputs the marked outputs have derivatives by."""
    marked = {number for number, mark in zip(body.results, outputs, strict=True) if mark}
    end = len(body.inputs) + sum(len(step.outputs) for step in body.steps)
    for step in reversed(body.steps):
        end -= len(step.outputs)
        if any(end + place in marked and _carries_derivatives(step, spec) for place, spec in enumerate(step.outputs)):
            marked.update(step.operands)
    return [number in marked and is_inexact(spec.dtype) for number, spec in enumerate(body.inputs)]
