"""What a command hands back, and how it shows that it is still working."""

import sys
import threading
import time
from typing import Any, NamedTuple, Self

FAILED, USAGE, NO_DEVICE, INTERRUPTED = 1, 2, 3, 130
_TICK_SECONDS = 1.0


class UsageError(Exception):
    """The command line is wrong."""


class Report(NamedTuple):
    """`data` is for --json and `text` for people, unless it was streamed. With a `failure`, both are still printed."""

    data: dict[str, Any]
    text: str | None
    failure: str | None = None


def one_line(message: object) -> str:
    return " ".join(str(message).split())


class Progress:
    """Names the current step once the work has taken a second: in place on a terminal, else a line for each step."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._step, self._detail = "starting", ""
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def step(self, step: str, detail: str = "") -> None:
        self._step, self._detail = step, detail

    def _show(self) -> None:
        start, shown, in_place = time.monotonic(), None, sys.stderr.isatty()
        while not self._finished.wait(_TICK_SECONDS):
            step = self._step
            line = one_line(f"[{time.monotonic() - start:.0f} s] {step} {self._detail}")
            if in_place:
                print(f"\r{line:<79.79}", end="", file=sys.stderr, flush=True)
            elif step != shown:
                print(line, file=sys.stderr, flush=True)
            shown = step
        if in_place and shown:
            print(f"\r{'':79}\r", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        if not self._quiet:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        if not self._quiet:
            self._thread.join()
