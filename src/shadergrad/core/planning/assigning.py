"""Running a plan whose results are assigned to tensors, in those tensors' own memory.

A tensor may be overwritten only if nothing else can reach its memory. Reference counts tell: whatever could, be it an
alias, a reshape, a tape, a trace or another thread's call, holds the tensor's value, its storage or its lease.
"""

from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any, Protocol

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.overwriting import OverwritingStage
from shadergrad.core.planning.schedule import Schedule
from shadergrad.core.runtime.pool import Shared
from shadergrad.core.runtime.storage import Storage, copied

_NOTHING = Storage(None)


class _Plan(Protocol):
    def ready_parts(self) -> tuple[Schedule, list[Storage]]: ...


def is_unshared(x: Any, lists: int = 0) -> bool:
    """For a tensor on a device, whose storage the caller has put in this many lists.

    Each count includes the argument of `getrefcount`. Nothing is put in a variable, which Pythons count differently.
    """
    return (
        getrefcount(x._value) == 2
        and getrefcount(x._value.storage) == 2 + lists
        and getrefcount(x._value.storage.lease) == 2
        and type(x._value.storage.lease.memory.kind) is not Shared
    )


def run_and_assign(
    plan: _Plan, inputs: list[Storage], targets: Sequence[Tensor], assign: Callable[[list[Storage]], None]
) -> None:
    """Run a plan and call `assign(outputs)`, which gives the last of them to `targets`: both, or in effect neither.

    After a Ctrl-C, `assign` may be called again. Hold the storages in no other list or variable than `inputs`, or they
    count as shared and are copied.
    """
    schedule, constants = plan.ready_parts()
    if schedule.takes_gifts:
        schedule.device_stages[-1].runtime.call(_run_overwriting, schedule, inputs, constants, targets, assign)
    else:
        assign(schedule.run(inputs + constants))


def _make_private(stage: OverwritingStage, place: int, inputs: list[Storage], target: Any) -> None:
    """Put a stand-in among the inputs, unless the target alone has its memory."""
    slot, spec, kind = stage.inputs[place]
    if inputs[slot].lease is None and inputs[slot].host is not None:
        inputs[slot] = Storage(inputs[slot].host)  # whose upload is nobody else's
        return
    inputs[slot].on_device(spec, stage.device, kind)
    # Without a host copy, a thread that takes the value from now on can read it only once the run is queued.
    host, inputs[slot].host = inputs[slot].host, None
    if target._value.storage is not inputs[slot] or not is_unshared(target, lists=1):
        inputs[slot].host = host
        inputs[slot] = Storage(None, copied(inputs[slot].on_device(spec, stage.device, kind), spec, stage.device, kind))


def _run_overwriting(
    schedule: Schedule,
    inputs: list[Storage],
    constants: list[Storage],
    targets: Sequence[Tensor],
    assign: Callable[[list[Storage]], None],
) -> None:
    last: Any = schedule.stages[-1]
    for slot in schedule.unread:  # such as a tied weight's second place among the arguments
        inputs[slot] = _NOTHING
    for place, target in last.gifts:
        _make_private(last, place, inputs, targets[target])
    values: list[Any] = inputs + constants + schedule.blank
    for stage, dead in zip(schedule.stages[:-1], schedule.dead, strict=False):
        stage.run(values)
        for slot in dead:
            values[slot] = None
    last.run_whole(values, lambda: assign([values[slot] for slot in schedule.outputs]))
