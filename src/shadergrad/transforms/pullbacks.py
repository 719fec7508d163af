"""Hand-written gradients: as an entry of the open tapes, and in a body as a node that holds the backward graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shadergrad.core.dtypes import is_inexact
from shadergrad.core.engine import apply_with
from shadergrad.core.graph.bodies import Body
from shadergrad.core.graph.late_float import FloatNeeded
from shadergrad.core.graph.primitive import RESHAPE, Application, Batched, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Recorders, Tape, current_tapes, current_trace
from shadergrad.core.options import current_options
from shadergrad.core.spec import Spec
from shadergrad.ops.creation import zeros_like
from shadergrad.transforms.batching import as_mapped, evaluate_mapped, is_mapped, mapped_spec
from shadergrad.transforms.bodies import (
    APPLIERS,
    derivatives_ahead,
    detached,
    device_for,
    evaluate,
    needed,
    specs_of,
    trace_bodies,
)
from shadergrad.transforms.grad_tape import Gradients, HandWritten, Pullback, alias

_Forward = Callable[..., tuple[Sequence[Tensor], Pullback]]


def _foreign_dependence(operation: str) -> ValueError:
    return ValueError(f"{operation}: it depends on a differentiated tensor that isn't a differentiable argument")


def _watching(tensors: Sequence[Tensor]) -> list[Tape]:
    return [tape for tape in current_tapes() if any(x._value in tape.watched for x in tensors)]


def _put_on(tapes: Sequence[Tape], rule: HandWritten, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    use = Application(rule, inputs, [Tensor(y._value) for y in outputs])
    if floats := [y._value for y in outputs if is_inexact(y.dtype)]:
        for tape in tapes:
            tape.watched.update(floats)
            tape.entries.append((RESHAPE, use))


def with_pullback(operation: str, forward: _Forward, *inputs: Tensor) -> list[Tensor]:
    """The outputs of `forward(*inputs)`, which also returns the function from their gradients to the inputs'.

    Enclosing tapes still see what `forward` computes, so a pullback that uses those values has higher derivatives.
    """
    trace = current_trace()
    if trace and trace.derivatives:
        return _as_nodes(operation, forward, inputs)
    tapes, involved = current_tapes(), _watching(inputs)
    if not involved:
        return list(forward(*inputs)[0])
    kept = [x.copy() for x in inputs]
    outputs, pullback = forward(*(alias(x, involved[:-1]) for x in inputs))
    if any(y._value in tape.watched for tape in tapes if tape not in involved[:-1] for y in outputs):
        raise _foreign_dependence(operation)
    outputs = [detached(y) for y in outputs]
    _put_on(involved, HandWritten(pullback, current_options().autocast), kept, outputs)
    return outputs


class _Backward(NamedTuple):
    """The operands are the outputs, which the node gives as they are, the inputs, the saved values, and last the
    values that the outputs depend on and that have no gradient.
    """

    name: str
    outputs: int
    inputs: int
    saved: int
    # From the outputs' gradients and the saved values to the gradients of the inputs at `places`. An error in making
    # it is kept, since it may be that no one asks for them.
    body: Body | Exception
    places: tuple[int, ...]

    @property
    def bodies(self) -> tuple[Body, ...]:
        return ()

    def split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        a, b, c = self.outputs, self.outputs + self.inputs, self.outputs + self.inputs + self.saved
        return operands[:a], operands[a:b], operands[b:c], operands[c:]


def _traced_backward(
    pullback: Callable[..., Gradients], specs: Sequence[Spec], like: Sequence[Tensor], derivatives: int
) -> tuple[Body | Exception, tuple[int, ...], list[Tensor]]:
    """The fields `body` and `places`, and the saved values."""
    places: list[int] = []

    def backward(*arriving: Tensor) -> list[Tensor]:
        gradients = pullback(arriving)
        places.extend(place for place, g in enumerate(gradients) if g is not None)
        return [g for g in gradients if g is not None]

    try:
        traced = trace_bodies([backward], specs, device_for(like), derivatives)
    except FloatNeeded:
        raise
    except Exception as error:
        return error, (), []
    if traced.state:
        return TypeError("a backward function in a loop, a branch, vmap or checkpoint can't assign to a tensor"), (), []
    return traced.body, tuple(places), traced.closed


def _as_nodes(operation: str, forward: _Forward, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Both functions are traced now, while all that they capture is there.

    They have one derivative less ahead, so the tracing ends even if they call the function that they belong to.
    """
    derivatives, found = derivatives_ahead() - 1, list[_Backward]()

    def outputs_and_saved(*stand_ins: Tensor) -> list[Tensor]:
        outputs, pullback = forward(*stand_ins)
        body, places, saved = _traced_backward(pullback, specs_of(outputs), inputs, derivatives)
        found.append(_Backward(operation, len(outputs), len(inputs), len(saved), body, places))
        return [*outputs, *saved]

    traced = trace_bodies([outputs_and_saved], specs_of(inputs), device_for(inputs), derivatives)
    (backward,), captured = found, [x.copy() for x in (*traced.state, *traced.closed)]
    marks = needed(traced.body, [place < backward.outputs for place in range(len(traced.body.outputs))])
    foreign = [x for x, is_needed in zip(captured, marks[len(inputs) :], strict=True) if is_needed]
    traced.check(inputs)
    results = traced.finish(evaluate(traced.body, [*inputs, *captured]))
    outputs, saved = results[: backward.outputs], results[backward.outputs :]
    return _attach(backward, *map(detached, outputs), *inputs, *saved, *foreign) if outputs else []


def _attach(backward: _Backward, *operands: Tensor) -> list[Tensor]:
    outputs, inputs, saved, foreign = backward.split([x.copy() for x in operands])
    if _watching(foreign):
        raise _foreign_dependence(backward.name)
    trace = current_trace()
    if trace and trace.derivatives:
        outputs = apply_with(Recorders(trace, ()), HAND_WRITTEN, backward, operands)
    else:
        outputs = [detached(y) for y in outputs]
    kept = [y.copy() for y in outputs]

    def pullback(arriving: Gradients) -> Gradients:
        if isinstance(backward.body, Exception):
            raise backward.body
        dense = [zeros_like(y) if g is None else g for y, g in zip(kept, arriving, strict=True)]
        gradients = dict(zip(backward.places, evaluate(backward.body, [*dense, *saved]), strict=True))
        return [gradients.get(place) for place in range(backward.inputs)]

    _put_on(_watching(inputs), HandWritten(pullback, None), inputs, outputs)
    return list(outputs)


def _batch(use: Batched) -> Any:
    backward: _Backward = use.attrs
    _, inputs, saved, foreign = backward.split(use.inputs)
    outputs, body = [use.mapped(place) for place in range(backward.outputs)], backward.body
    if isinstance(body, Body):
        example = body

        def pullback(arriving: Sequence[Tensor]) -> Gradients:
            gradients: list[Tensor | None] = [None] * backward.inputs
            results = evaluate_mapped(example, [*arriving, *saved], use.size)
            for place, g, spec in zip(backward.places, results, example.outputs, strict=True):
                g = as_mapped(g, spec, use.size)
                gradients[place] = g if is_mapped(inputs[place], spec) else g.sum(0)
            return gradients

        specs = [mapped_spec(spec, use.size) for spec in use.outputs]
        body, places, saved = _traced_backward(pullback, specs, outputs, derivatives_ahead())
        backward = backward._replace(saved=len(saved), body=body, places=places)
    return use.apply(backward, *outputs, *inputs, *saved, *foreign)


HAND_WRITTEN = Primitive(
    "hand_written_gradient",
    lambda backward, *operands: operands[: backward.outputs],
    decompose=lambda backward, *operands: operands[: backward.outputs],
    several_outputs=True,
    batch=_batch,
)
APPLIERS[HAND_WRITTEN] = _attach
