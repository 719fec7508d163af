"""`profile`: a block's events as a table, and as a trace that Perfetto opens."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from shadergrad.core.events import Event, listeners


class Total(NamedTuple):
    """The events of one kind and name."""

    kind: str
    name: str
    backend: str
    calls: int
    ms: float
    nbytes: int


class Profile:
    """What `profile` collects in `events`. Print it for a table."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._start = time.perf_counter()

    @property
    def kernels(self) -> list[Event]:
        """One record for each kernel that ran, on the device or on the CPU."""
        return [event for event in self.events if event.kind in ("launch", "forwarded", "fallback")]

    def totals(self) -> list[Total]:
        """The events summed by kind and name, slowest first."""
        groups: dict[tuple[str, str, str], list[Event]] = {}
        for event in self.events:
            groups.setdefault((event.kind, event.name, event.backend), []).append(event)
        totals = (
            Total(*key, len(group), sum(event.ms for event in group), sum(event.nbytes for event in group))
            for key, group in groups.items()
        )
        return sorted(totals, key=lambda total: -total.ms)

    def table(self, rows: int | None = 30) -> str:
        """The slowest totals as text."""
        totals = self.totals()
        lines = [f"{'ms':>10} {'calls':>6}  {'kind':<9}  {'backend':<7}  name"]
        for kind, name, backend, calls, ms, nbytes in totals[:rows]:
            name = f"{name}, {nbytes:,} bytes in all" if nbytes else name
            name = name if len(name) <= 80 else f"{name[:77]}..."
            lines.append(f"{ms:10.3f} {calls:6}  {kind:<9}  {backend:<7}  {name}")
        if rest := totals[len(lines) - 1 :]:
            lines.append(f"{sum(row.ms for row in rest):10.3f} {sum(row.calls for row in rest):6}  in {len(rest)} more")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.table()

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write Chrome's trace event format, which ui.perfetto.dev opens. Each kind of event gets its own track."""
        import json

        tracks: dict[tuple[str, str, int], int] = {}
        records: list[dict[str, Any]] = []
        for event in sorted(self.events, key=lambda event: event.start):
            track = tracks.setdefault((event.backend, event.kind, event.thread), len(tracks) + 1)
            times = {"ts": (event.start - self._start) * 1e6, "dur": event.ms * 1e3}
            details = {"backend": event.backend} | ({"bytes": event.nbytes} if event.nbytes else {})
            records.append({"ph": "X", "name": event.name, "cat": event.kind, "tid": track, "args": details, **times})
        for (backend, kind, _), track in tracks.items():
            records.append({"ph": "M", "name": "thread_name", "tid": track, "args": {"name": f"{backend} {kind}"}})
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": [record | {"pid": os.getpid()} for record in records]}, file)


@contextmanager
def profile(*, show: bool = False, trace: str | os.PathLike[str] | None = None) -> Iterator[Profile]:
    """Record the block's traces, compiles, transfers and kernels. Launches run one at a time, so the block is slower.

    At its end, `show` prints the table, and `trace` names a file to write for Perfetto.

    >>> x = sg.arange(3.0)
    >>> with sg.profile() as profile:
    ...     y = sg.exp(x)
    >>> [kernel.name for kernel in profile.kernels]
    ['map:exp']
    """
    result = Profile()
    token = listeners.set((*listeners.get(), result.events))
    try:
        yield result
    finally:
        listeners.reset(token)
        if show:
            print(result)
        if trace is not None:
            result.write_trace(trace)
