"""The loop with a count. Each of its rules is another such loop, over the transformed body."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shadergrad.core.dtypes import int32
from shadergrad.core.engine import apply, apply_several
from shadergrad.core.graph.bodies import REPEAT, Body, Repeat
from shadergrad.core.graph.primitive import Application, Batched, Perturbed, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_tapes
from shadergrad.core.spec import Spec, spec_of
from shadergrad.ops.creation import full, zeros, zeros_like
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.movement import Slice
from shadergrad.primitives.updates import DYNAMIC_SLICE, UPDATE_SLICE, Region
from shadergrad.transforms.batching import as_mapped, evaluate_mapped, is_mapped, mapped_spec
from shadergrad.transforms.bodies import APPLIERS, device_for, evaluate, needed, reached, specs_of, trace_bodies
from shadergrad.transforms.control.marks import both, dense, given, marked, placed, settled, split
from shadergrad.transforms.grad_tape import Gradients, gradients_of, tangents_of


class Loop(NamedTuple):
    """The operands are the carried values, the scanned ones, and those that stay the same. The body takes a row of
    each scanned one, and gives the next carried values and a row of each further output.
    """

    body: Body
    length: int
    carried: int
    scanned: int
    reverse: bool

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)

    @property
    def changing(self) -> list[int]:
        """The carried values that the body doesn't just hand on."""
        return [place for place in range(self.carried) if self.body.results[place] != place]

    def with_history(self) -> "Loop":
        """With the changing values that each step starts from among the stacked outputs."""
        body = self.body
        missing = [place for place in self.changing if place not in body.results[self.carried :]]
        outputs = (*body.outputs, *(body.inputs[place] for place in missing))
        return self._replace(body=body._replace(results=(*body.results, *missing), outputs=outputs))


def row_of(x: Tensor) -> Spec:
    return spec_of(x.shape[1:], x.dtype)


def apply_loop(loop: Loop, *operands: Tensor) -> list[Tensor]:
    """If a gradient will be taken, this run already keeps what that needs."""
    if not loop.body.outputs:
        return []
    tapes = [tape for tape in current_tapes() if not tape.is_forward]
    is_watched = any(x._value in tape.watched for tape in tapes for x in operands)
    return apply_several(LOOP, loop.with_history() if is_watched else loop, *operands)[: len(loop.body.outputs)]


def _scan(
    step: Callable[[list[Tensor], list[Tensor]], Sequence[Tensor]],
    carried: Sequence[Tensor],
    scanned: Sequence[Tensor],
    like: Loop,
    operands: Sequence[Tensor],
) -> list[Tensor]:
    """A loop of the length and direction of `like`, on the device of `operands`."""
    specs = [*specs_of(carried), *map(row_of, scanned)]
    traced = trace_bodies([lambda *inputs: step(*split(inputs, len(carried)))], specs, device_for(operands))
    loop = like._replace(body=traced.body, carried=len(carried), scanned=len(scanned))
    return apply_loop(loop, *carried, *scanned, *traced.closed)


def _rule(loop: Loop, *_: Spec) -> list[Spec]:
    carried, rows = split(loop.body.outputs, loop.carried)
    return [*carried, *(mapped_spec(spec, loop.length) for spec in rows)]


def _row_region(spec: Spec) -> Region:
    return Region(Slice((0, 0), (1, 1), (1, spec.size)), (0,))


def _read_row(x: Tensor, index: Tensor) -> Tensor:
    spec = row_of(x)
    if not spec.size:
        return zeros(spec.shape, dtype=x.dtype)
    return apply(DYNAMIC_SLICE, _row_region(spec), x.reshape(x.shape[0], spec.size), index).reshape(spec.shape)


def _write_row(stack: Tensor, row: Tensor, index: Tensor) -> Tensor:
    if not row.size:
        return stack
    rows = stack.reshape(stack.shape[0], row.size)
    return apply(UPDATE_SLICE, _row_region(row._value.spec), rows, row.reshape(1, row.size), index).reshape(stack.shape)


def _decompose(loop: Loop, *operands: Tensor) -> list[Tensor]:
    """The row's index is one more carried value, and so is each stacked output, which a step updates in place."""
    initial, scanned, fixed = split(operands, loop.carried, loop.scanned)
    stacks, device = _rule(loop)[loop.carried :], device_for(operands)
    if not loop.length:
        return [*initial, *(zeros(spec.shape, dtype=spec.dtype, device=device) for spec in stacks)]
    counter = (
        [full((1,), loop.length - 1 if loop.reverse else 0, dtype=int32, device=device)] if scanned or stacks else []
    )

    def step(*inputs: Tensor) -> list[Tensor]:
        carried, index, unfinished = split(inputs, loop.carried, len(counter))
        outputs = evaluate(loop.body, [*carried, *(_read_row(x, *index) for x in scanned), *fixed])
        carried, rows = split(outputs, loop.carried)
        written = [_write_row(stack, row, *index) for stack, row in zip(unfinished, rows, strict=True)]
        return [*carried, *(i - 1 if loop.reverse else i + 1 for i in index), *written]

    traced = trace_bodies([step], [*specs_of([*initial, *counter]), *stacks], device, derivatives=0)
    outputs = apply_several(REPEAT, Repeat(traced.body, loop.length, len(stacks)), *initial, *counter, *traced.closed)
    return [*outputs[: loop.carried], *outputs[loop.carried + len(counter) :]]


def _batch(use: Batched) -> Any:
    loop: Loop = use.attrs
    body, (initial, scanned, fixed) = loop.body, split(use.inputs, loop.carried, loop.scanned)
    first, others = split(use.is_mapped, loop.carried)
    marks = settled(first, lambda now: reached(body, now + others))
    rows_mapped: list[bool] = []

    def as_marked(carried: Sequence[Tensor]) -> list[Tensor]:
        return [
            as_mapped(x, spec, use.size) if mark else x
            for x, spec, mark in zip(carried, body.inputs, marks, strict=False)
        ]

    def step(carried: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        carried, rows = split(evaluate_mapped(body, [*carried, *rows, *fixed], use.size), loop.carried)
        rows_mapped.extend(map(is_mapped, rows, body.outputs[loop.carried :]))
        return [*as_marked(carried), *rows]

    scanned = [x.swapaxes(0, 1) if mark else x for x, mark in zip(scanned, others, strict=False)]
    carried, stacks = split(_scan(step, as_marked(initial), scanned, loop, use.inputs), loop.carried)
    return [*carried, *(y.swapaxes(0, 1) if mark else y for y, mark in zip(stacks, rows_mapped, strict=True))]


def _tangent(use: Perturbed) -> Any:
    loop: Loop = use.attrs
    body, (initial, scanned, fixed) = loop.body, split(use.inputs, loop.carried, loop.scanned)
    of_initial, of_scanned, of_fixed = split(use.tangents, loop.carried, loop.scanned)
    others = given(of_scanned + of_fixed)
    marks = settled(given(of_initial), lambda now: reached(body, now + others, by_derivatives=True))
    rows_marked: list[bool] = []

    def step(carried: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        (carried, of_carried), (rows, of_rows) = split(carried, loop.carried), split(rows, loop.scanned)
        seeds = [*placed(of_carried, marks), *placed(of_rows, given(of_scanned)), *of_fixed]
        outputs, tangents = tangents_of(lambda *x: evaluate(body, x), [*carried, *rows, *fixed], seeds)
        carried, (of_next, of_stacked) = outputs[: loop.carried], split(tangents, loop.carried)
        rows_marked.extend(given(of_stacked))
        return [*carried, *dense(of_next, carried, marks), *(t for t in of_stacked if t is not None)]

    start, rows = [*initial, *dense(of_initial, initial, marks)], [*scanned, *(t for t in of_scanned if t is not None)]
    return placed(_scan(step, start, rows, loop, use.inputs)[loop.carried :], marks + rows_marked)


def _history(use: Application) -> list[Tensor]:
    """For each changing value, a stack of what each step started from."""
    loop: Loop = use.attrs
    kept = loop.with_history()
    outputs = use.outputs if len(kept.body.results) == len(loop.body.results) else apply_loop(kept, *use.inputs)
    return [outputs[kept.body.results.index(place, loop.carried)] for place in loop.changing]


def _gradients(arriving: Gradients, use: Application, wanted: Sequence[bool]) -> Gradients:
    """A loop the other way, whose steps compute the body again from the history. So nothing else is stored."""
    loop: Loop = use.attrs
    body, (initial, scanned, fixed) = loop.body, split(use.inputs, loop.carried, loop.scanned)
    (of_final, of_stacks), (first, others) = split(arriving, loop.carried), split(wanted, loop.carried)
    varies = settled(first, lambda now: reached(body, now + others, by_derivatives=True))
    matters = settled(given(of_final), lambda now: needed(body, now + given(of_stacks)))
    marks = both(varies + others, [*matters, *needed(body, matters + given(of_stacks))[loop.carried :]])
    carried_marks, scanned_marks, fixed_marks = split(marks, loop.carried, loop.scanned)
    if not any(marks):
        return ()
    changing = loop.changing

    def step(gradients: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        (of_next, sums), (history, rows, of_rows) = (
            split(gradients, sum(carried_marks)),
            split(rows, len(changing), loop.scanned),
        )
        carried = [history[changing.index(place)] if place in changing else x for place, x in enumerate(initial)]
        seeds = [*placed(of_next, carried_marks), *placed(of_rows, given(of_stacks))]
        found = gradients_of(lambda *x: evaluate(body, x), [*carried, *rows, *fixed], marks, seeds)
        of_carried, of_scanned, of_fixed = split(found, loop.carried, loop.scanned)
        sums = [total if g is None else total + g for total, g in zip(sums, marked(of_fixed, fixed_marks), strict=True)]
        return [*dense(of_carried, carried, carried_marks), *sums, *dense(of_scanned, rows, scanned_marks)]

    start = [*dense(of_final, initial, carried_marks), *(widened(zeros_like(x)) for x in marked(fixed, fixed_marks))]
    rows = [*_history(use), *scanned, *(g for g in of_stacks if g is not None)]
    results = _scan(step, start, rows, loop._replace(reverse=not loop.reverse), use.inputs)
    of_initial, of_fixed, of_scanned = split(results, sum(carried_marks), sum(fixed_marks))
    return placed([*of_initial, *of_scanned, *of_fixed], marks)


LOOP = Primitive("loop", _rule, None, _decompose, True, tangent=_tangent, batch=_batch, gradients=_gradients)
APPLIERS[LOOP] = apply_loop
