"""What happens to the drivers when the process forks or ends."""

import atexit
import contextlib
import os
from typing import Any

from shadergrad.core.errors import BackendError

FORKED = (
    "a GPU can't be used in a process forked from one that had already started a GPU driver. "
    "Start the process with multiprocessing's 'spawn' method, or use device='cpu' in it."
)

runtimes: list[Any] = []  # of every started device
_driver_started = False
_driver_inherited = False


def starting_driver(backend: str) -> None:
    """Call before touching a driver. After `fork` its threads are gone, and any call into it would hang."""
    global _driver_started
    if _driver_inherited:
        raise BackendError(f"{backend}: {FORKED}")
    _driver_started = True


def keep_forever(driver_object: object) -> None:
    """Leave an object to the operating system. Its finaliser would hang a forked child, or race with the exit."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(driver_object))


def _skip_exit_handlers() -> None:
    """A driver's exit handlers would wait for threads that a child lacks, or take down the parent's GPU state.

    The C library runs the newest handler first: so its streams are flushed, and then the process ends.
    """
    import ctypes

    with contextlib.suppress(AttributeError):  # only glibc has `on_exit`
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)


def _after_fork() -> None:
    global _driver_inherited
    _driver_inherited = _driver_started
    if _driver_inherited:
        _skip_exit_handlers()
    for runtime in runtimes:
        runtime.programs.fail_pending(runtime.backend.retire(FORKED))


@atexit.register
def _finish_work() -> None:
    """A driver may crash if its libraries are unloaded under launches that still run."""
    for runtime in runtimes:
        with contextlib.suppress(BackendError, MemoryError):
            runtime.call(runtime.backend.synchronize)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
