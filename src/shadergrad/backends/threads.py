"""Running Python while the driver is busy."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_First = TypeVar("_First")
_Second = TypeVar("_Second")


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
