"""The choice between two bodies, and the body whose inner values aren't kept for its gradient."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from shadergrad.core.dtypes import is_inexact
from shadergrad.core.engine import apply, apply_several
from shadergrad.core.graph.bodies import BRANCH, Body, Branch
from shadergrad.core.graph.primitive import Application, Batched, Perturbed, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.transforms.batching import as_mapped, evaluate_mapped
from shadergrad.transforms.bodies import detached, device_for, evaluate, needed, reached, trace_bodies
from shadergrad.transforms.control.marks import both, dense, given, placed
from shadergrad.transforms.control.repeating import chosen
from shadergrad.transforms.grad_tape import Gradients, gradients_of, is_watched, tangents_of


def _flag_and_operands(use: Any) -> tuple[list[Tensor], list[Tensor]]:
    count = len(use.attrs.bodies) - 1
    return list(use.inputs[:count]), list(use.inputs[count:])


def _transformed(primitive: Primitive, use: Any, transform: Callable[[Body], list[Tensor]]) -> list[Tensor]:
    """The same choice, among what `transform` computes for each body."""
    traced = trace_bodies([partial(transform, body) for body in use.attrs.bodies], [], device_for(use.inputs))
    if not traced.body.outputs:
        return []
    operands = [*_flag_and_operands(use)[0], *traced.closed]
    return list(apply(primitive, Branch(tuple(traced.bodies)), *operands, device=device_for(use.inputs)))


def _in_any(marks: Callable[[Body], list[bool]], branch: Branch) -> list[bool]:
    return [any(each) for each in zip(*map(marks, branch.bodies), strict=True)]


def _both_branches(use: Batched) -> list[Tensor]:
    flags, *operands = use.inputs

    def outputs(body: Body, is_taken: Tensor) -> list[Tensor]:
        inputs = list(operands)
        for place, is_needed in enumerate(needed(body, [True] * len(body.outputs))):
            # The gradient of the branch not taken is zero times its slope, which may be NaN.
            if is_needed and is_inexact(inputs[place].dtype) and is_watched(inputs[place]):
                inputs[place] = chosen(is_taken, x := use.mapped(place + 1), detached(x))
        return [
            as_mapped(y, spec, use.size)
            for y, spec in zip(evaluate_mapped(body, inputs, use.size), use.outputs, strict=True)
        ]

    if_false, if_true = use.attrs.bodies
    return list(map(partial(chosen, flags), outputs(if_true, flags), outputs(if_false, ~flags)))


def _batch(primitive: Primitive, use: Batched) -> Any:
    flag, operands = _flag_and_operands(use)
    if flag and use.is_mapped[0]:
        return _both_branches(use)
    marks = _in_any(lambda body: reached(body, use.is_mapped[len(flag) :]), use.attrs)

    def mapped(body: Body) -> list[Tensor]:
        triples = zip(evaluate_mapped(body, operands, use.size), use.outputs, marks, strict=True)
        return [as_mapped(y, spec, use.size) if mark else y for y, spec, mark in triples]

    return _transformed(primitive, use, mapped)


def _tangent(primitive: Primitive, use: Perturbed) -> Any:
    flag, operands = _flag_and_operands(use)
    seeds = use.tangents[len(flag) :]
    marks = _in_any(lambda body: reached(body, given(seeds), by_derivatives=True), use.attrs)

    def tangents(body: Body) -> list[Tensor]:
        outputs, found = tangents_of(lambda *x: evaluate(body, x), operands, seeds)
        return dense(found, outputs, marks)

    return placed(_transformed(primitive, use, tangents), marks)


def _gradients(arriving: Gradients, use: Application, wanted: Sequence[bool]) -> Gradients:
    """It is a `COND` for one body too, which the passes don't see into. They would merge what it computes again with
    the forward pass, and so keep those values after all.
    """
    flag, operands = _flag_and_operands(use)
    marks = both(wanted[len(flag) :], _in_any(lambda body: needed(body, given(arriving)), use.attrs))

    def gradients(body: Body) -> list[Tensor]:
        return dense(gradients_of(lambda *x: evaluate(body, x), operands, marks, arriving), operands, marks)

    return placed(_transformed(COND, use, gradients), [False] * len(flag) + marks)


def _branching(name: str, decompose: Callable[..., list[Tensor]]) -> Primitive:
    primitive: Primitive = Primitive(
        name, BRANCH.rule, None, decompose, True,
        tangent=lambda use: _tangent(primitive, use), batch=lambda use: _batch(primitive, use), gradients=_gradients,
    )  # fmt: skip
    return primitive


# The attributes of both are a `Branch`. With two bodies, the first operand is a bool, and true takes the second.
COND = _branching("cond", partial(apply_several, BRANCH))
CHECKPOINT = _branching("checkpoint", lambda branch, *operands: evaluate(branch.bodies[0], operands))
