"""An optimiser's step as one primitive, whose outputs are the next parameters and the next state.

As one plan it has all its memory and programs before it writes, so it can work in place and still be all or nothing.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from shadergrad.core.engine import apply_in_place
from shadergrad.core.graph.changes import Write
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.spec import Spec
from shadergrad.primitives.elementwise import widened


class Rule(NamedTuple):
    """`function(x, gradient, state, *arguments)` gives the next `x`, followed by the next state."""

    function: Callable[..., Sequence[Tensor]]
    arguments: tuple[Any, ...]  # numbers, and tensors that all parameters share


class Part(NamedTuple):
    """One parameter."""

    holders: list[Tensor]  # the tensors that stand for it
    state: list[Tensor]
    shares: list[Tensor]  # of its gradient


class _Step(NamedTuple):
    """The inputs are each part's holders and state, then each part's shares, then the rule's tensors."""

    name: str
    rule: Rule  # with the class `Tensor` in the place of each tensor
    counts: tuple[tuple[int, ...], ...]  # for each part, the lengths of its lists


def _next_values(rule: Rule, part: Part) -> list[Tensor]:
    first, *others = map(widened, part.shares)
    x, *state = rule.function(part.holders[0], sum(others, first), part.state, *rule.arguments)
    return [x] * len(part.holders) + state


def _shape_rule(step: _Step, *inputs: Spec) -> Sequence[Spec]:
    return inputs[: sum(holders + state for holders, state, _ in step.counts)]


def _decompose(step: _Step, *inputs: Tensor) -> list[Tensor]:
    remaining: Iterator[Tensor] = iter(inputs)
    parts = [
        Part(list(islice(remaining, holders)), list(islice(remaining, state)), []) for holders, state, _ in step.counts
    ]
    for part, (_, _, shares) in zip(parts, step.counts, strict=True):
        part.shares.extend(islice(remaining, shares))
    rule = step.rule._replace(arguments=tuple(next(remaining) if x is Tensor else x for x in step.rule.arguments))
    return [value for part in parts for value in _next_values(rule, part)]


STEP = Primitive("optimizer_step", _shape_rule, decompose=_decompose, several_outputs=True)


def batches(parts: list[Part]) -> list[list[Part]]:
    """The parts that are stepped at once. On the CPU that would keep a second copy of them all until the end."""
    targets = [x for part in parts for x in part.holders]
    is_on_device = all(x.device._runtime for x in targets[:1])
    if parts and is_on_device and not current_trace() and len(set(map(id, targets))) == len(targets):
        return [parts]
    return [[part] for part in parts]


def take_step(rule: Rule, parts: Sequence[Part], writes: Sequence[Write]) -> None:
    """Assign the parts' next values and make the writes: all of it, or none."""
    targets = [x for part in parts for x in (*part.holders, *part.state)]
    if current_trace():  # a setting may be a run-time float here, and the whole trace is one plan anyway
        assign_all(zip(targets, [x for part in parts for x in _next_values(rule, part)], strict=True), writes)
        return
    settings: tuple[Hashable, ...] = tuple(Tensor if isinstance(x, Tensor) else x for x in rule.arguments)
    step = _Step(
        rule.function.__name__.strip("_"), Rule(rule.function, settings), tuple(tuple(map(len, part)) for part in parts)
    )
    shared = [x for x in rule.arguments if isinstance(x, Tensor)]
    apply_in_place(STEP, step, *targets, *(g for part in parts for g in part.shares), *shared, writes=writes)
