"""Walking a tape: backwards for gradients, and forwards for tangents."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from shadergrad.core.dtypes import is_complex, is_inexact
from shadergrad.core.engine import apply_with
from shadergrad.core.graph.primitive import RESHAPE, Application, Perturbed, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Recorders, Tape, current_tapes, current_trace, recording
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting
from shadergrad.transforms.bodies import applied

Gradients: TypeAlias = Sequence[Tensor | None]  # `None` is zero
Pullback: TypeAlias = Callable[[Gradients], Gradients]
_Pairs: TypeAlias = Iterable[tuple[Tensor, Tensor | None]]


class HandWritten(NamedTuple):
    """A tape entry's attributes, where one rule stands for many primitives."""

    pullback: Pullback
    autocast: str | None  # as in the forward pass


def alias(x: Tensor, tapes: Iterable[Tape]) -> Tensor:
    """The same data as a new value, which of the open tapes only these connect with `x`."""
    result: Tensor = apply_with(Recorders(current_trace(), tuple(tapes)), RESHAPE, x.shape, [x])
    return result


def is_watched(*tensors: Tensor) -> bool:
    """Whether a derivative may be taken through one of them. In a body, that is not yet known of any float."""
    trace = current_trace()
    if trace and trace.derivatives and any(is_inexact(x.dtype) for x in tensors):
        return True
    return any(x._value in tape.watched for tape in current_tapes() for x in tensors)


def _in_type_of(x: Tensor, g: Tensor) -> Tensor:
    return g if g.dtype == x.dtype else (g if is_complex(x.dtype) else xp.real(g)).astype(x.dtype)


def _input_gradients(primitive: Primitive, use: Application, wanted: Sequence[bool], arriving: Gradients) -> Gradients:
    if isinstance(use.attrs, HandWritten):
        with autocasting(use.attrs.autocast):
            return use.attrs.pullback(arriving) if any(g is not None for g in arriving) else ()
    if not any(g is not None and g.size for g in arriving):
        return ()
    g = arriving if primitive.several_outputs else arriving[0]
    if primitive.gradients is not None:
        return primitive.gradients(g, use, wanted)
    if primitive.gradient is None:
        name = getattr(use.attrs, "name", primitive.name)
        raise TypeError(f"grad: {name} has no gradient; use stop_gradient or custom_vjp")
    return [primitive.gradient(g, use, index) if is_wanted else None for index, is_wanted in enumerate(wanted)]


def walk_back(tape: Tape, seeds: _Pairs) -> dict[Any, Tensor]:
    """The gradients of the tape's sources, by value, from pairs of an output and its gradient.

    This empties the tape as it goes, so that each activation is freed once its gradient has been taken.
    """
    found: dict[Any, Tensor] = {}

    def add(pairs: _Pairs) -> None:
        for x, g in pairs:
            if g is not None and x._value in tape.watched:
                g = _in_type_of(x, g)
                found[x._value] = found[x._value] + g if x._value in found else g

    add(seeds)
    with autocasting(None):  # a product's gradients are rounded if the product was, wherever they are taken
        while tape.entries:
            primitive, use = tape.entries.pop()
            wanted = [x._value in tape.watched for x in use.inputs]
            add(
                zip(
                    use.inputs,
                    _input_gradients(primitive, use, wanted, [found.pop(y._value, None) for y in use.outputs]),
                    strict=False,
                )
            )
            tape.watched.difference_update(y._value for y in use.outputs)
    return found


def _output_tangents(primitive: Primitive, use: Application, tangents: Gradients) -> Gradients:
    if primitive.tangent is not None and not isinstance(use.attrs, HandWritten):
        result = primitive.tangent(Perturbed(partial(applied, primitive), *use, tangents))
        if result is not NotImplemented:
            return result if primitive.several_outputs else [result]
    # A pullback is linear, so its own pullback, taken anywhere, is the map that it transposes.
    zeros = [xp.zeros_like(y) for y in use.outputs]
    floats = [is_inexact(y.dtype) for y in use.outputs]

    def pullback(*arriving: Tensor) -> Gradients:
        given = [g if is_float else None for g, is_float in zip(arriving, floats, strict=True)]
        return _input_gradients(primitive, use, [t is not None for t in tangents], given)

    return gradients_of(pullback, zeros, floats, tangents)


def walk_forward(tape: Tape, seeds: _Pairs, outputs: Sequence[Tensor]) -> Gradients:
    """The tangents of `outputs`, from pairs of a source and its tangent. The tape stays as it is."""
    found = {x._value: t for x, t in seeds if t is not None}
    wanted, steps = {y._value for y in outputs}, []
    for primitive, use in reversed(tape.entries):
        if any(y._value in wanted for y in use.outputs):
            last_read = {x._value for x in use.inputs} - wanted
            wanted |= last_read
            steps.append((primitive, use, last_read))
    with autocasting(None):
        for primitive, use, last_read in reversed(steps):
            tangents = [found.get(x._value) for x in use.inputs]
            if any(t is not None and t.size for t in tangents):
                pairs = zip(use.outputs, _output_tangents(primitive, use, tangents), strict=True)
                found |= {y._value: _in_type_of(y, t) for y, t in pairs if t is not None and is_inexact(y.dtype)}
            for value in last_read:
                found.pop(value, None)
    return [found.get(y._value) for y in outputs]


def _taped(
    function: Callable[..., Any], inputs: Sequence[Tensor], watched: Sequence[bool], tape: Tape
) -> tuple[list[Tensor], Any]:
    enclosing = current_tapes()
    sources = [alias(x, enclosing) if is_source else x for x, is_source in zip(inputs, watched, strict=True)]
    tape.watched.update(x._value for x, is_source in zip(sources, watched, strict=True) if is_source)
    with recording(current_trace(), (*enclosing, tape)):
        return sources, function(*(x.copy() for x in sources))


def gradients_of(
    function: Callable[..., Gradients], inputs: Sequence[Tensor], wanted: Sequence[bool], arriving: Gradients
) -> Gradients:
    """`vjp` for rules: over flat lists, and with `None` for zero."""
    tape = Tape()
    sources, outputs = _taped(function, inputs, wanted, tape)
    seeds = [(y, g) for y, g in zip(outputs, arriving, strict=False) if y is not None]
    found = walk_back(tape, seeds)
    return [found.get(x._value) if is_wanted else None for x, is_wanted in zip(sources, wanted, strict=True)]


def tangents_of(
    function: Callable[..., list[Tensor]], inputs: Sequence[Tensor], tangents: Gradients
) -> tuple[list[Tensor], Gradients]:
    """`jvp` for rules."""
    tape = Tape(is_forward=True)
    sources, outputs = _taped(function, inputs, [t is not None for t in tangents], tape)
    return outputs, walk_forward(tape, zip(sources, tangents, strict=True), outputs)
