"""Learning rates as functions of the number of updates so far. They compute on tensors, so `jit` replays them."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from shadergrad.core.graph.tensor import Tensor
from shadergrad.nn.arguments import as_integer, as_number
from shadergrad.ops.elementwise import cos, exp, maximum, minimum
from shadergrad.ops.transfer import as_tensor

Schedule: TypeAlias = Callable[[Any], Tensor]


def _duration(operation: str, steps: int) -> int:
    if as_integer(operation, "steps", steps) < 1:
        raise ValueError(f"{operation}: steps must be at least 1, not {steps}")
    return int(steps)


def _rates(operation: str, *values: float) -> list[float]:
    return [as_number(operation, "a rate or factor", value, 0) for value in values]


def linear_schedule(initial: float, final: float, steps: int) -> Schedule:
    """A straight line from `initial` to `final`, which then stays.

    >>> sg.optim.linear_schedule(1.0, 0.0, 4)(sg.asarray([0, 1, 9])).tolist()
    [1.0, 0.75, 0.0]
    """
    (initial, final), steps = _rates("linear_schedule", initial, final), _duration("linear_schedule", steps)
    return lambda step: final + (initial - final) * (maximum(steps - as_tensor(step), 0) / steps)


def cosine_decay(initial: float, steps: int, final: float = 0.0) -> Schedule:
    """Half a cosine wave from `initial` to `final`, which then stays.

    >>> sg.optim.cosine_decay(1.0, 100)(sg.asarray([0, 50, 200])).numpy().round(3)
    array([1. , 0.5, 0. ], dtype=float32)
    """
    (initial, final), steps = _rates("cosine_decay", initial, final), _duration("cosine_decay", steps)
    return lambda step: final + (initial - final) / 2 * (1 + cos(minimum(step, steps) * (math.pi / steps)))


def exponential_decay(initial: float, factor: float) -> Schedule:
    """`initial * factor ** step`

    >>> sg.optim.exponential_decay(1.0, 0.5)(sg.arange(3)).tolist()
    [1.0, 0.5, 0.25]
    """
    initial, factor = _rates("exponential_decay", initial, factor)
    if factor == 0:
        raise ValueError("exponential_decay: factor must be above 0")
    # The logarithm is taken in double precision: a factor close to 1 would lose most of its digits in single.
    return lambda step: initial * exp(as_tensor(step) * math.log(factor))


def step_decay(initial: float, factor: float, steps: int) -> Schedule:
    """`initial`, multiplied by `factor` after every `steps` updates.

    >>> sg.optim.step_decay(1.0, 0.5, 10)(sg.asarray([9, 10, 20])).tolist()
    [1.0, 0.5, 0.25]
    """
    (initial, factor), steps = _rates("step_decay", initial, factor), _duration("step_decay", steps)
    return lambda step: initial * factor ** (as_tensor(step) // steps)


def warmup(schedule: float | Schedule, steps: int) -> Schedule:
    """A straight rise over `steps` updates to where `schedule`, or a constant rate, then begins.

    >>> sg.optim.warmup(1.0, 4)(sg.arange(6)).tolist()
    [0.25, 0.5, 0.75, 1.0, 1.0, 1.0]
    """
    steps = _duration("warmup", steps)
    peak = 0.0 if callable(schedule) else as_number("warmup", "the rate", schedule, 0)

    def rate(step: Any) -> Tensor:
        later = schedule(maximum(as_tensor(step) - steps, 0)) if callable(schedule) else peak
        return later * (minimum(as_tensor(step) + 1, steps) / steps)

    return rate
