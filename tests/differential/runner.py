"""The kind "operations": running a chain of functions on a backend, and judging what comes out."""

import operator
import traceback
from contextlib import contextmanager, nullcontext

import numpy as np

import shadergrad as sg
from tests.differential.generator import Value, generate
from tests.differential.oracle import exactly, expected
from tests.differential.verdict import Verdict
from tests.support import SETTINGS

__all__ = ["check", "generate"]


def _assign(x, values, key):
    x = x.copy()
    x[key] = values
    return x


_SPELLED_OUT = {
    "concat": lambda *parts, axis: sg.concat(parts, axis=axis),
    "getitem": lambda x, key: x[key],
    "assign": _assign,
}


@contextmanager
def buffers_filled_with_nan(device):
    """Every block that the pool hands out starts with all bits set: NaN as a float, -1 as an integer."""
    runtime = device._runtime
    take = runtime.pool.take

    def take_filled(key, **settings):
        lease = take(key, **settings)
        runtime.backend.write(lease.memory, np.full(lease.memory.capacity, 255, np.uint8))
        return lease

    runtime.pool.take = take_filled
    try:
        yield
    finally:
        del runtime.pool.take


def execute(program):
    """The shown values of each run, on the current device. A traced program runs twice."""
    tensors = {value: sg.asarray(source.array) for value, source in program.inputs.items()}
    device = next(iter(tensors.values())).device

    def function(arguments):
        values = tensors | dict(zip(passed, arguments, strict=True))
        for value, (name, operands, options) in program.steps.items():
            call = _SPELLED_OUT.get(name) or operator.attrgetter(name)(sg)
            values[value] = call(*(values[x] if isinstance(x, Value) else x for x in operands), **options)
        return [values[value] for value in program.shown]

    with buffers_filled_with_nan(device) if program.fills_buffers and device.backend != "cpu" else nullcontext():
        tensors |= {value: x.to_device(device) for value, x in tensors.items() if program.inputs[value].is_uploaded}
        passed = [value for value, source in program.inputs.items() if not source.is_captured]
        runs = [sg.jit(function)] * 2 if program.is_jitted else [function]
        return [[x.numpy() for x in run([tensors[value] for value in passed])] for run in runs]


def judge(program, results, verdict):
    """The first shown value that is wrong, described, or `None`."""
    shown = dict(zip(program.shown, results, strict=True))
    intervals = {value: exactly(source.array) for value, source in program.inputs.items()}
    for value, (name, operands, options) in program.steps.items():
        arguments = [intervals[x] if isinstance(x, Value) else x for x in operands]
        interval = intervals[value] = expected(name, arguments, options)
        if (actual := shown.get(value)) is None:
            continue
        if (actual.shape, actual.dtype) != (interval.shape, interval.dtype):
            return f"{value} is {actual.dtype}{list(actual.shape)}, not {interval.dtype}{list(interval.shape)}"
        verdict.compared += actual.size
        verdict.undecided += int(interval.is_open.sum())
        if len(wrong := np.argwhere(~interval.holds(actual))):
            at = tuple(wrong[0].tolist())
            inputs = [x.low[at].item() for x in arguments if getattr(x, "shape", None) == actual.shape]
            return (
                f"{value} = {name}(...) is wrong in {len(wrong)} of {actual.size} elements: at {at} it is "
                f"{actual[at].item()}, not from {interval.low[at]} to {interval.high[at]}; inputs there: {inputs}"
            )
        intervals[value] = exactly(actual)
    return None


def check(program, backends):
    verdict, accepted = Verdict(), set()
    for backend in backends:
        try:
            with sg.options(**SETTINGS[backend], **program.options):
                runs = execute(program)
        except Exception:
            verdict.mismatches.append(f"{backend}: {traceback.format_exc(limit=-3)}")
            continue
        for results in runs:
            fingerprint = tuple((x.shape, x.dtype, x.tobytes()) for x in results)
            if fingerprint not in accepted and (mismatch := judge(program, results, verdict)):
                verdict.mismatches.append(f"{backend}: {mismatch}")
                break
            accepted.add(fingerprint)
    return verdict
