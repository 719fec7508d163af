"""Other threads, for work that doesn't need the GIL."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import TypeVar

_First = TypeVar("_First")
_Second = TypeVar("_Second")
_IDLE_SECONDS = 1.0  # helpers stay for the next job, because starting one takes about as long

_offered: SimpleQueue[Callable[[], None]] = SimpleQueue()
_helpers: list[threading.Thread] = []


def _serve() -> None:
    with contextlib.suppress(Empty):
        while True:
            _offered.get(timeout=_IDLE_SECONDS)()


def offer(jobs: Sequence[Callable[[], None]]) -> None:
    """Helpers may do these soon, late or never. So the caller must do whatever they leave."""
    _helpers[:] = [helper for helper in _helpers if helper.is_alive()]
    with contextlib.suppress(RuntimeError):  # no more threads, or Python is exiting
        while len(_helpers) < len(jobs):
            helper = threading.Thread(target=_serve, name="shadergrad-helper", daemon=True)
            helper.start()
            _helpers.append(helper)
    for job in jobs[: len(_helpers)]:
        _offered.put(job)


def meanwhile(driver_work: Callable[[], _First], python_work: Callable[[], _Second]) -> tuple[_First, _Second]:
    """Both results. The first is computed on another thread, which needs the GIL only between its calls."""
    first: Future[_First] = Future()

    def work() -> None:
        try:
            first.set_result(driver_work())
        except Exception as error:
            first.set_exception(error)

    try:
        threading.Thread(target=work, name="shadergrad-driver", daemon=False).start()
    except RuntimeError:  # from Python 3.12, exit handlers can't start threads
        work()
    second = python_work()
    return first.result(), second
