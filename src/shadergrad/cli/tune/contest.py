"""Checking and timing one knob's candidates."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.cli.tune.works import Work
from shadergrad.shaders.tuning import Knob, Tuning

_FEWEST_ROUNDS, _SECONDS_OF_ROUNDS = 3, 0.3  # which also raise the GPU's clocks
_LEAST_GAIN = 1.05  # less may be noise, and wouldn't repay another program's compile


class Result(NamedTuple):
    knob: str
    default: str
    winner: str
    ms: dict[str, float]  # of the candidates that were right
    faults: dict[str, str]  # of the others


@contextmanager
def tuned_as(device: sg.Device, tuning: Tuning) -> Iterator[None]:
    """For the traces that are made in the block."""
    before, device._tuning = device._tuning, tuning
    try:
        yield
    finally:
        device._tuning = before


def device_ms(run: Callable[[], Any]) -> float:
    with sg.profile() as profile:
        run()
    return sum(kernel.ms for kernel in profile.kernels)


def _fault(run: Callable[[], sg.Tensor], expected: Any, tolerance: float) -> str | None:
    try:
        result = run().numpy()
    except sg.BackendError as error:
        sg.synchronize()  # raises if the device is lost
        return str(error).splitlines()[0]
    error_size = np.abs(result.astype(np.float32) - expected).max() / np.abs(expected).max()
    return None if error_size <= tolerance else f"its relative error is {error_size:.2g}"


def contest(knob: Knob[Any], work: Work, device: sg.Device, settled: Tuning, deadline: float) -> Result:
    """Past the deadline, by `time.monotonic`, no further candidate or round is begun."""
    with sg.options(device="cpu", strict=False):
        first, *others = work.arguments()
        expected = work.function(first.astype(sg.float32), *others).numpy()
    arguments, tolerance = work.arguments(), 1e-4 if work.dtype == sg.float32 else 5e-3
    runs, faults, ms = {}, {}, {}
    for name in sorted(knob.candidates, key=lambda name: name != knob.default):
        if time.monotonic() > deadline:
            break
        run = partial(sg.jit(work.function), *arguments)
        with tuned_as(device, (*settled, (knob.name, name))):
            fault = _fault(run, expected, tolerance)
        if fault:
            faults[name] = fault
        else:
            runs[name], ms[name] = run, device_ms(run)
    rounds, enough = 1, time.monotonic() + _SECONDS_OF_ROUNDS
    while runs and (rounds < _FEWEST_ROUNDS or time.monotonic() < enough) and time.monotonic() < deadline:
        ms = {name: min(ms[name], device_ms(run)) for name, run in runs.items()}
        rounds += 1
    best = min(ms, key=ms.__getitem__, default=knob.default)
    is_better = best in ms and ms[best] * _LEAST_GAIN < ms.get(knob.default, math.inf)
    return Result(knob.name, knob.default, best if is_better else knob.default, ms, faults)
