"""Checking, timing and tabulating."""

import functools
import statistics
import time

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_close, using

_SECONDS_OF_ROUNDS = 0.3
_SECONDS_OF_WARM_UP = 0.1
# A GPU lowers its clocks after a pause, and takes most of a second to raise them again.
_SECONDS_OF_PAUSE, _SECONDS_OF_WAKING = 2.0, 1.0


@functools.cache
def is_full_size():
    """A software rasteriser's speed means nothing, so there the benchmarks just run on small inputs."""
    return any(device.backend != "cpu" and not device.is_software for device in sg.devices())


def sized(full, small):
    return full if is_full_size() else small


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def on_device(array):
    tensor = sg.asarray(array)
    return tensor.to_device(tensor.device)


def torch_on_cuda(report, work, contender):
    """PyTorch in plain float32, or else the contender is shown as missing."""
    import torch

    if not torch.cuda.is_available():
        missing(report, work, contender)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch


def missing(report, work, contender):
    report(work, contender, None, "")
    pytest.skip(f"{contender} is missing")


def raise_clocks(seconds=_SECONDS_OF_WAKING):
    """With a load that fills the GPU. A contender's own may be too light to raise them."""
    with using("webgpu"):
        x = sg.ones((2048, 2048))
        (x @ x).sum().item()
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            x @ x @ x @ x
            sg.synchronize()


def kernel_ms(run, calls):
    """The device's own time for a call. Short work can end sooner than the host sends the next."""
    with sg.profile() as profile:
        for _ in range(calls):
            run()
    return sum(kernel.ms for kernel in profile.kernels) / calls


class Results:
    def __init__(self):
        self.works = {}
        self.last_busy = 0.0

    def add(self, work, contender, value, unit, note=""):
        self.works.setdefault(work, []).append((contender, value, unit, note))

    def table(self):
        lines = []
        for work, rows in self.works.items():
            lines.append(work)
            _, first, first_unit, _ = rows[0]
            for contender, value, unit, note in rows:
                figure = "missing" if value is None else f"{value:.4g} {unit}"
                ratio = f"{value / first:.2f}x" if value is not None and first and unit == first_unit else ""
                lines.append(f"    {contender:<44}{figure:>16}{ratio:>10}   {note}".rstrip())
        return "\n".join(lines)


class Bench:
    def __init__(self, benchmark, results):
        self._benchmark = benchmark
        self._results = results

    def __call__(self, work, contender, run, *, expected, tolerance=1e-4, wait=sg.synchronize, calls=1, **rate):
        """Check `run()` against `expected`, then time `calls` of it followed by `wait()`. Returns ms a call.

        `flops=` or `nbytes=` adds a rate to the table.
        """
        result = run()
        assert_close(result.cpu() if hasattr(result, "cpu") else result, expected, tolerance)
        del result

        def one_round():
            for _ in range(calls):
                run()
            wait()

        self._repeat(one_round)
        return self._record(work, contender, self._benchmark.stats.stats.median / calls, **rate)

    def _repeat(self, one_round):
        """Returns the number of rounds that follow the warm-up."""
        if is_full_size():
            is_asleep = time.perf_counter() - self._results.last_busy > _SECONDS_OF_PAUSE
            raise_clocks(_SECONDS_OF_WAKING if is_asleep else _SECONDS_OF_WARM_UP)
        start, warm_rounds = time.perf_counter(), 0
        while time.perf_counter() - start < _SECONDS_OF_WARM_UP:
            one_round()
            warm_rounds += 1
        rounds = max(3, int(_SECONDS_OF_ROUNDS * warm_rounds / (time.perf_counter() - start)))
        self._benchmark.pedantic(one_round, rounds=rounds)
        self._results.last_busy = time.perf_counter()
        return rounds

    def in_turns(self, work, runs, *, expected, tolerance=1e-4):
        """For contenders that differ by less than the host's speed drifts. Each run must wait for its own result."""
        seconds = {contender: [] for contender in runs}
        for run in runs.values():
            assert_close(run(), expected, tolerance)

        turns = sized(16, 2)

        def one_round():
            for contender, run in [*runs.items(), *reversed(runs.items())] * (turns // 2):
                start = time.perf_counter()
                run()
                seconds[contender].append(time.perf_counter() - start)

        rounds = self._repeat(one_round)
        for contender, times in seconds.items():
            self._record(work, contender, statistics.median(times[-rounds * turns :]))

    def self_timed(self, work, contender, measure, rounds=3):
        """For work in another process: `measure()` checks its own result and returns its own seconds."""
        seconds = []
        self._benchmark.pedantic(lambda: seconds.append(measure()), rounds=sized(rounds, 1))
        return self._record(work, contender, statistics.median(seconds))

    def _record(self, work, contender, seconds, flops=0, nbytes=0):
        rates = [f"{flops / seconds / 1e12:.3g} TFLOP/s"] * bool(flops)
        rates += [f"{nbytes / seconds / 1e9:.0f} GB/s"] * bool(nbytes)
        self._benchmark.group = work
        self._benchmark.extra_info.update(work=work, contender=contender, ms=seconds * 1e3)
        self._results.add(work, contender, seconds * 1e3, "ms", ", ".join(rates))
        return seconds * 1e3
