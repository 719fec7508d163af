"""What the engine relies on from a backend's memory, queue and compiler."""

import contextvars
import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import shadergrad as sg
from shadergrad.core.dtypes import GPU_DTYPES, DType
from shadergrad.core.runtime.discovery import as_device
from shadergrad.testing.cases import Case, expect, expect_values, sample


def _round_trip(dtype: DType) -> None:
    for size in (0, 1, 3, 257, 300_001):  # the last is too large for a tensor to keep its host copy
        values = sample((size,), dtype)
        x = sg.asarray(values).to_device(as_device())
        expect(x.dtype == dtype, f"type {x.dtype}, not {dtype}")
        expect_values(x, values)
        if size == 257:
            expect_values(sg.concat([x, x])[size:], values)


def reads_are_new_arrays() -> None:
    y = sg.ones(100_000) + 1
    y.numpy()[:] = 7
    expect_values(y, np.full(100_000, 2))


def inputs_are_left_alone() -> None:
    values = sample((300, 300))
    x = sg.asarray(values) * 1
    for result in (x + 1, x @ x, x.sum(0), x.T):
        result.numpy()
    expect_values(x, values)


def writes_wait_for_earlier_launches() -> None:
    """Each upload gets the block that the launch before it may still be reading."""
    results = [sg.asarray(np.full(1000, step, np.float32)) * 2 for step in range(20)]
    for step, result in enumerate(results):
        expect_values(result, np.full(1000, 2 * step))


def launches_survive_a_free() -> None:
    y = (sg.asarray(np.arange(5000, dtype=np.float32)) + 1) * 2
    sg.empty_cache()
    expect_values(y, (np.arange(5000) + 1) * 2)


def stale_memory_never_shows() -> None:
    for size in range(1, 8):
        (sg.zeros(8) + sg.nan).numpy()
        expect_values((sg.ones(size) + 1).sum(), 2 * size)


def memory_is_given_back() -> None:
    gc.collect()
    sg.empty_cache()
    before = sg.stats().bytes_in_use
    for _ in range(5):
        (sg.ones((64, 64)) + 1).numpy()
    sg.empty_cache()
    after = sg.stats()
    expect((after.bytes_in_use, after.bytes_pooled) == (before, 0), f"{before:,} bytes were in use, and now {after}")


def replays_keep_earlier_results() -> None:
    step = sg.jit(lambda x, scale: (x @ x + 1) * scale)
    results = [step(np.full((3, 3), k, np.float32), k / 2) for k in range(4)]
    for k, result in enumerate(results):
        expect_values(result, np.full((3, 3), (3 * k * k + 1) * k / 2))


def updates_leave_other_values_alone() -> None:
    """The tensor is large enough for a device that can to update it in place."""
    values = sample((300, 300))
    x = sg.asarray(values) * 1
    alias, updated = x.reshape(-1), x.at[sg.asarray([7, 7])].add(1)
    later = updated.at[8].set(0)
    later += 1
    sg.jit(lambda x: x.__setitem__(np.s_[:, 0], 5))(later)
    expect_values(alias, values.ravel())
    values[7] += 2
    expect_values(updated, values, 1e-6)
    values[8] = 0
    expect_values(later, np.where(np.arange(300) == 0, 5, values + 1), 1e-6)


def precompile_leaves_nothing_to_compile() -> None:
    function = sg.jit(lambda x: (x @ x.T - 3).sum(1))
    function.precompile(sg.Spec((5, 6))).wait()
    before = sg.stats().programs_compiled
    expect_values(function(sg.asarray(np.ones((5, 6)))), np.full(5, 15))
    expect(sg.stats().programs_compiled == before, "the first call compiled a program")


def launches_can_be_timed() -> None:
    with sg.profile() as profile:
        y = sg.asarray([1.0, 2.0]) * 3
    expect_values(y, [3, 6])
    expect(bool(profile.kernels) and all(0 <= k.ms < 60_000 for k in profile.kernels), f"timed {profile.kernels}")


def any_thread_may_call() -> None:
    def work(k: int) -> None:
        for _ in range(10):
            expect_values(sg.asarray(np.full(50, k, np.float32)) * 2 + 1, np.full(50, 2 * k + 1))

    with ThreadPoolExecutor(4) as workers:
        for job in [workers.submit(contextvars.copy_context().run, work, k) for k in range(4)]:
            job.result()


_RULES = (
    reads_are_new_arrays,
    inputs_are_left_alone,
    writes_wait_for_earlier_launches,
    launches_survive_a_free,
    stale_memory_never_shows,
    memory_is_given_back,
    replays_keep_earlier_results,
    updates_leave_other_values_alone,
    precompile_leaves_nothing_to_compile,
    launches_can_be_timed,
    any_thread_may_call,
)
CASES = [
    *(Case(f"round_trip_{dtype}", partial(_round_trip, dtype)) for dtype in sorted(GPU_DTYPES, key=str)),
    *(Case(rule.__name__, rule) for rule in _RULES),
]
