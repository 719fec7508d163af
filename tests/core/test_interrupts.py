"""Ctrl-C may strike anywhere. Afterwards every tensor that exists is right, and every thread can go on."""

import contextlib
import functools
import gc
import itertools
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import shadergrad as sg
from tests.support import forget_programs, run_on, runtime, using

pytestmark = pytest.mark.hazardous
PACKAGE = str(Path(sg.__file__).parent)


def interrupted(point, work):
    """Run `work` with Ctrl-C at the nth place where Python looks for it: a function's start, or a built-in's end."""
    points = itertools.count()

    def strike(frame, event, _):
        is_ours = event in ("call", "c_return") and frame.f_code.co_filename.startswith(PACKAGE)
        # The profiler also reports a generator being closed, where Python doesn't look.
        if is_ours and frame.f_code.co_name != "<genexpr>" and next(points) == point:
            raise KeyboardInterrupt

    sys.setprofile(strike)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def read_on_another_thread(x):
    found = []
    thread = threading.Thread(target=lambda: found.append(x.tolist()), daemon=True)
    thread.start()
    thread.join(30)
    return found[0]


def test_at_every_point_of_a_run(gpu_backend):
    x, function = sg.arange(3.0), sg.jit(lambda x: (x * 2).sum())

    def work():
        assert (function(np.ones(3, np.float32)) + x).tolist() == [6, 7, 8]
        runtime().call(runtime().pool.trim)

    work()
    gc.collect()
    before = sg.stats().bytes_in_use
    for point in itertools.count():
        queued = x + point
        if not interrupted(point, work):
            break
        assert read_on_another_thread(queued) == [point, point + 1, point + 2]
    del queued
    gc.collect()
    assert point > 100 and sg.stats().bytes_in_use == before


@pytest.mark.parametrize("is_another_read", [False, True], ids=["itself", "another read"])
def test_a_read_that_was_begun_survives_every_point(gpu_backend, is_another_read):
    x = sg.arange(3)
    for point in itertools.count():
        read, other = (x + point).numpy_later(), x * 2
        was_interrupted = interrupted(point, other.numpy if is_another_read else read)
        assert other.tolist() == [0, 2, 4] and read().tolist() == [point, point + 1, point + 2]
        if not was_interrupted:
            break
    assert point > 2


@pytest.mark.validated
@pytest.mark.parametrize("repeats", [0, 3], ids=["as it is recorded", "as it is sent again"])
def test_at_every_point_of_a_vulkan_recording(repeats):
    with using("vulkan"):
        backend, eye = runtime().backend, sg.eye(4)
        function = sg.jit(lambda x: functools.reduce(lambda y, _: y @ eye + 1, range(6), x))

        def work():
            assert (function(np.ones((4, 4), np.float32)).numpy() == 7).all()

        work(), work()
        for point in itertools.count(0, 1 if repeats else 3):
            backend._recordings._make_room(1 << 30)
            for _ in range(1 + repeats):
                work()
            steps, position = backend.steps_queued, backend._queue.end
            if not interrupted(point, work):
                break
            # The upload, the recording and the read-back are one command each.
            assert backend.steps_queued - steps == (6 if backend._queue.end - position >= 2 else 0)
            work()
        assert point > 100 and len(backend._recordings) == 1


def test_at_points_all_through_a_first_call(gpu_backend):
    w = sg.asarray([[1.0, 2.0]])
    for point in itertools.count(0, 37):
        function = sg.jit(lambda x: x + w.T)
        if not interrupted(point, lambda: function(w)):  # noqa: B023
            break
        assert read_on_another_thread(function(w)) == [[2, 3], [3, 4]]
    assert point > 300


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself SIGINT")
def test_in_a_compile(gpu_backend, monkeypatch):
    forget_programs()
    original, handled = runtime().backend.compile, threading.Event()

    def compile_after_ctrl_c(*args):
        monkeypatch.undo()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        handled.wait(60)
        return original(*args)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals go to the main thread")
    monkeypatch.setattr(runtime().backend, "compile", compile_after_ctrl_c)
    function = sg.jit(lambda x: x * x)
    with contextlib.ExitStack() as stack, pytest.raises(KeyboardInterrupt):
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        stack.callback(handled.set)
        function(np.float32([3]))
    assert function(np.float32([3])).item() == 9


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs setitimer")
def test_real_signals_are_never_swallowed(gpu_backend):
    code = """
        import signal, time

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x = sg.ones(50_000)

        def work():
            return (x + 1 + x).numpy()

        work()
        for step in range(300):
            queued = x + step
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + step))
                deadline = time.monotonic() + 20
                while time.monotonic() < deadline:
                    work()
                raise SystemExit("swallowed")
            except KeyboardInterrupt:
                pass
            assert (queued.numpy() == step + 1).all() and (work() == 3).all()
        print("usable")
    """
    assert run_on(gpu_backend, code) == "usable\n"


def _counter_step(a, b, count):
    a += 1
    b[3] = b[3] + 1
    count += 1


@pytest.mark.parametrize("kind", ["operators", "jit", "profiled jit", "optimiser", "new tensor"])
def test_an_update_in_place_is_whole_or_not_begun(backend, kind):
    """Each launch adds 1, so one that is lost or sent twice shows."""
    a, b, count = sg.zeros(1024) + 0, sg.zeros((256, 256)) + 0, sg.asarray(0.0)
    step, optimizer, ones = sg.jit(_counter_step), sg.optim.SGD([a, b], 1.0), [-sg.ones_like(a), -sg.ones_like(b)]
    newer = []

    def work():
        if kind == "operators":
            a.__iadd__(1)
        elif kind == "optimiser":
            optimizer.update([a, b], ones)
        elif kind == "new tensor":
            newer[:] = [old.at[3].set(7)]
            assert old[3, 0].item() == 0
        else:
            with sg.profile() if kind == "profiled jit" else contextlib.nullcontext():
                step(a, b, count)
        sg.synchronize()

    before = 0
    for point in itertools.chain([-1], itertools.count(0, 1 if kind in ("operators", "jit") else 5)):
        old = sg.zeros((256, 256)) + 0
        is_cut_short = interrupted(point, work)
        now = a[0].item()
        if kind == "new tensor":
            assert not old.numpy().any() and newer[0][3, 0].item() == 7
        else:
            assert now in ((before, before + 1) if is_cut_short else (before + 1,))
            assert (
                kind == "operators"
                or b[3, 0].item() == (optimizer.steps if kind == "optimiser" else count).item() == now
            )
        before = now
        if point >= 0 and not is_cut_short:
            break
    assert point > 10
