"""WebGPU leaves long batches to a helper thread. Whenever that gets to them, they run once and in order."""

import functools
import itertools
import time

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends.webgpu import backend as webgpu
from shadergrad.backends.webgpu import native
from tests.core.test_interrupts import interrupted
from tests.support import run_on, runtime, using


@pytest.fixture(params=["soon", "late", "never"])
def offers(request, monkeypatch):
    """Every full batch is handed over, and listed here."""
    offer, made = native.offer, []

    def offer_slowly(jobs):
        made.extend(jobs)
        if request.param != "never":
            offer([lambda: (time.sleep(0.002 * (request.param == "late")), made and jobs[0]())])

    monkeypatch.setattr(native, "offer", offer_slowly)
    monkeypatch.setattr(webgpu, "_SHORTEST_HANDED_OVER", 1)
    with using("webgpu"):
        yield made
    made.clear()  # so that no late job delivers the next test's batch


def hashed(x, steps):
    for step in range(steps):
        x = x * 3 + step
    return x


def powers(x):
    return functools.reduce(sg.matmul, [x] * 300)


@pytest.mark.gpu
def test_uploads_and_frees_dont_overtake_a_batch(offers):
    results = []
    for steps in range(1, 40):
        results.append(hashed(sg.asarray(np.full(100, steps, np.int32)), steps))  # uploaded into a recycled block
        if steps % 3 == 0:
            sg.empty_cache()
    for steps, result in enumerate(results, 1):
        assert result.tolist() == hashed(np.full(100, steps, np.int32), steps).tolist()
    assert offers


@pytest.mark.gpu
def test_a_read_ends_while_later_batches_are_handed_over(offers):
    x, expected = sg.arange(100), np.arange(100, dtype=np.int32)
    for _ in range(10):
        read = (x + 0).numpy_later()
        x = hashed(x, 150)
        assert read().tolist() == expected.tolist()
        expected = hashed(expected, 150)
    assert offers


def test_only_a_long_replays_batches_are_handed_over(monkeypatch):
    monkeypatch.setattr(native, "offer", lambda jobs: None)
    with using("webgpu"):
        x, replay = sg.eye(4), sg.jit(powers)
        replay(x).numpy()
        powers(x)
        assert not runtime().backend._queue._handed_over
        result = replay(x)
        assert runtime().backend._queue._handed_over
        assert result.tolist() == x.tolist()


@pytest.mark.hazardous
def test_ctrl_c_at_every_point_of_a_delivery(offers):
    expected, x = hashed(np.arange(4, dtype=np.int32), 13).tolist(), sg.arange(4)
    for point in itertools.count():
        queued = hashed(x, 13)
        was_interrupted = interrupted(point, sg.synchronize)
        assert queued.tolist() == expected
        if not was_interrupted:
            break
    assert offers and point > 20


@pytest.mark.hazardous
def test_a_batch_that_wgpu_refuses_there_is_the_callers_error():
    code = """
        import time
        x = sg.arange(4.0)
        queue = x.device._runtime.backend._queue
        queue.batch.append((*queue.batch[0][:3], 70_000, 1, 0, None))
        queue.hand_over(len(queue.batch), 0)
        while queue._handed_over[0][1]:
            time.sleep(0.001)
        for use in (lambda: sg.asarray([1.0]) + x, x.numpy):
            try:
                use()
            except sg.BackendError as error:
                print("lost" in str(error))
    """
    assert run_on("webgpu", code).split() == ["True", "True"]
