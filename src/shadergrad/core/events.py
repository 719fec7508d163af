"""What happened while a profile was open. With none open, each place that records pays for one look-up."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["trace", "compile", "upload", "launch", "forwarded", "fallback", "download"]


class Event(NamedTuple):
    """One thing that a profile saw. `ms` is device time for a launch, and wall time otherwise."""

    kind: Kind
    name: str
    backend: str
    ms: float
    start: float  # as `time.perf_counter` counts
    thread: int
    nbytes: int = 0


# The event lists of the open profiles.
listeners: ContextVar[tuple[list[Event], ...]] = ContextVar("shadergrad_profiles", default=())


def record(kind: Kind, name: str, backend: str, start: float, *, ms: float | None = None, nbytes: int = 0) -> None:
    """Note something that began at `start`, and took `ms` or else until now."""
    ms = (time.perf_counter() - start) * 1e3 if ms is None else ms
    event = Event(kind, name, backend, ms, start, threading.get_native_id(), nbytes)
    for events in listeners.get():
        events.append(event)


@contextmanager
def recorded(kind: Kind, name: str, backend: str) -> Iterator[None]:
    """For slow work, where a context manager costs nothing that matters."""
    start = time.perf_counter()
    yield
    record(kind, name, backend, start)
