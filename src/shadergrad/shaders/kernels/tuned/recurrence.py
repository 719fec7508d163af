"""All steps of an LSTM or a GRU in one launch. A sequence stays with one workgroup, so none waits for another."""

from pathlib import Path
from typing import NamedTuple

from shadergrad.core.dtypes import float32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.primitives.recurrence import BACKWARD_RECURRENCE, RECURRENCE, Cell
from shadergrad.shaders.dispatch import TERM_WORK, dispatch, gpu_kernel, has_bindings, is_compute
from shadergrad.shaders.paging import power_of_two_below

_LARGEST_SIZE = 512  # beyond, one workgroup takes longer to read the weights than a step's own launches would
_MOST_THREADS = 1024
_UNROLLED = 8
_MOST_SLICES = 16
_ENOUGH_GROUPS = 128  # with more, sequences share a workgroup, and so its reads of the weights
_MOST_ITERATIONS = 60_000  # of all of a thread's loops
_MOST_WEIGHTS_READ = 1 << 28  # by a workgroup in one launch, which a slow GPU's watchdog must allow


class Plan(NamedTuple):
    cell: Cell
    size: int
    items: int
    threads: int
    unrolled: int

    @property
    def columns(self) -> int:
        """Of the weights, in quads."""
        return ceil_div(self.cell.products * self.size, 4)

    @property
    def span(self) -> int:
        slices = min(max(self.threads // self.columns, 1), _MOST_SLICES)
        return round_up(ceil_div(self.cell.factors * self.size, slices), self.unrolled)

    @property
    def slices(self) -> int:
        return ceil_div(self.cell.factors * self.size, self.span)

    @property
    def turns(self) -> range:
        """How far a thread's hidden units lie from its first."""
        return range(0, self.items * self.size, self.threads)

    @property
    def shared_bytes(self) -> int:
        return 4 * self.items * self.slices * (self.span + 4 * self.columns)

    @property
    def most_steps(self) -> int:
        """Mesa counts the pass that leaves a loop too, and in it one of each inner loop."""
        jobs = ceil_div(self.columns * self.slices, self.threads)
        iterations = 3 + jobs * (self.span // self.unrolled + 2) + len(self.turns) * (self.slices + 1)
        return min(_MOST_ITERATIONS // iterations, _MOST_WEIGHTS_READ // (4 * self.columns * self.slices * self.span))


@decided
def _most_items(sides: int, batch: int) -> int:
    return min(power_of_two_below(min(ceil_div(sides * batch, _ENOUGH_GROUPS), batch)), 4)


def _plan(call: Call) -> Plan | None:
    cell, limits, (sides, batch, width) = call.attrs, call.target.limits, call.inputs[2].shape
    if not is_compute(call) or call.output.dtype != float32 or width > _LARGEST_SIZE * cell.state:
        return None
    size, most_items = int(width) // cell.state, _most_items(sides, batch)
    plans = (
        Plan(cell, size, items, power_of_two_below(min(limits.threads, _MOST_THREADS)) // fewer, _UNROLLED)
        for items in (4, 2, 1) if items <= most_items
        for fewer in (1, 2, 4)
    )  # fmt: skip
    plan = next((plan for plan in plans if plan.shared_bytes <= limits.shared_bytes), None)
    if plan is None or not has_bindings(call, *call.inputs, call.output):
        return None
    needed = max(plan.columns * plan.slices, plan.items * size)
    return plan._replace(threads=min(plan.threads, round_up(needed, 32)))


@decided
def _launches(steps: int, most_steps: int) -> int:
    return ceil_div(steps, most_steps)


@gpu_kernel(RECURRENCE, lambda call: _plan(call) is not None, priority=10, fuses=False)
@gpu_kernel(BACKWARD_RECURRENCE, lambda call: _plan(call) is not None, priority=10, fuses=False)
def recurrence(call: Call, x: Tensor, weights: Tensor, start: Tensor) -> Tensor:
    plan, (sides, all_steps, batch, width) = _plan(call), call.output.shape
    assert plan is not None
    missing = plan.slices * plan.span - weights.shape[1], 4 * plan.columns - weights.shape[2]
    if any(missing):
        weights = xp.pad(weights, [(0, 0), *((0, count) for count in missing)])
    stretches: list[Tensor] = []
    launches, tiles = _launches(all_steps, plan.most_steps), ceil_div(batch, plan.items)
    for number in range(launches):
        first_step = number * plan.most_steps
        steps = plan.most_steps if number < launches - 1 else all_steps - first_step
        inputs = {"x": x, "weights": weights, "start": stretches[-1][:, -1] if stretches else start}
        sizes = {"tiles": tiles, "batch": batch, "steps": steps, "first_step": first_step, "all_steps": all_steps}
        stretch = dispatch(
            call, Path(__file__).with_name("recurrence.wgsl"), inputs, sizes, name=plan.cell.name,
            output=spec_of((sides, steps, batch, width), float32), unit="group", count=sides * tiles,
            threads=plan.threads, shared_bytes=plan.shared_bytes, trusted=True, PLAN=plan, CELL=plan.cell,
            multiply_adds=TERM_WORK * steps * batch * weights.size,
        )  # fmt: skip
        stretches.append(stretch)
    return xp.concat(stretches, axis=1) if launches > 1 else stretches[0]
