"""Large host copies, which several threads share."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends import copying, threads
from tests.support import assert_same, run_python, runtime, using

SIZE = 5 * copying._SHORTEST_PIECE + 3


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(copying, "_MOST_THREADS", 4)


def copy_counts():
    counts = np.zeros(SIZE, np.uint8)
    copying.in_pieces(SIZE, lambda start, stop: np.add(counts[start:stop], 1, out=counts[start:stop]))
    return set(np.unique(counts))


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize("size", [SIZE, (8 << 20) + 1, (17 << 20) + 3])
def test_a_tensor_goes_there_and_back(compute_backend, size):
    array = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    assert_same(sg.asarray(array) + 1, array + 1)
    assert_same(~sg.asarray(array), ~array)


@pytest.mark.parametrize("failing", ["glMapBufferRange", "glUnmapBuffer"])
def test_an_opengl_upload_does_without_a_mapping(monkeypatch, failing):
    array = np.random.default_rng(len(failing)).integers(0, 255, SIZE, np.uint8)
    with using("opengl-compute"):
        gl, calls = runtime().backend.context.gl, []
        monkeypatch.setattr(gl, failing, lambda *args: calls.append(args))
        assert_same(sg.asarray(array) + 1, array + 1)
    assert calls


def test_each_byte_is_copied_once_for_each_of_many_callers():
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: copy_counts(), range(9))) == [{1}] * 9


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_no_piece_outlives_a_failed_copy(error):
    caller, finished = threading.current_thread(), []
    caller_began, helper_began = threading.Event(), threading.Event()

    def copy(start, stop):
        if threading.current_thread() is caller:
            caller_began.set()
            helper_began.wait(30)
            raise error
        finished.append(done := threading.Event())
        helper_began.set()
        caller_began.wait(30)
        time.sleep(0.05)
        done.set()

    with pytest.raises(error):
        copying.in_pieces(SIZE, copy)
    assert finished and all(done.is_set() for done in finished)


@pytest.mark.hazardous
@pytest.mark.skipif(sys.platform == "win32", reason="sends itself SIGINT")
def test_ctrl_c_in_the_wait_for_a_helper_waits_on():
    code = f"""
        import signal, threading, time
        from shadergrad.backends import copying

        signal.signal(signal.SIGINT, signal.default_int_handler)
        copying._MOST_THREADS, main, finished = 2, threading.current_thread(), []
        helper_began = threading.Event()

        def copy(start, stop):
            if threading.current_thread() is main:
                helper_began.wait(30)
                return
            helper_began.set()
            time.sleep(0.1)
            signal.pthread_kill(main.ident, signal.SIGINT)
            time.sleep(0.1)
            finished.append(True)

        try:
            copying.in_pieces({SIZE}, copy)
        except KeyboardInterrupt:
            print(finished)
    """
    assert run_python(code).stdout == "[True]\n"


def test_idle_helpers_leave_and_the_caller_can_do_without(monkeypatch):
    copy_counts()
    for helper in threads._helpers:
        helper.join(30)
        assert not helper.is_alive()

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert copy_counts() == {1}
