"""A device's compiled programs: each is compiled once, whoever asks and from whichever thread."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from shadergrad.core.events import record
from shadergrad.core.runtime.backend import Backend

MAX_PROGRAMS = 2048


class ProgramCache:
    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._name = backend, name
        self._lock = threading.Lock()
        self._futures: OrderedDict[Hashable, Future[Any]] = OrderedDict()
        self.compiled = 0

    def __len__(self) -> int:
        return len(self._futures)

    def request(self, programs: Iterable[Hashable], parallel: bool) -> dict[Hashable, Future[Any]]:
        """Start compiling the programs that are new, as one batch, and return at once."""
        self._backend.check_usable()
        found: dict[Hashable, Future[Any]] = {}
        batch: dict[Hashable, Future[Any]] = {}
        with self._lock:
            for program in programs:
                if program not in found:
                    known = self._futures.get(program)
                    found[program] = known or batch.setdefault(program, Future())
                    if known:
                        self._futures.move_to_end(program)
            started = not batch or self._start_thread(batch, parallel)
            self._futures.update(batch)
            while len(self._futures) > MAX_PROGRAMS:
                self._futures.popitem(last=False)
        if not started:
            self._compile(batch, parallel=False)
        return found

    def _start_thread(self, batch: dict[Hashable, Future[Any]], parallel: bool) -> bool:
        """Another thread compiles, so Ctrl-C interrupts only the wait and leaves no half-made entry.

        It is no daemon: a driver that is unloaded while it compiles may crash.
        """
        job = (self._compile, batch, parallel)  # in the caller's context, so that its profiles see the compile
        thread = threading.Thread(target=copy_context().run, args=job, name="shadergrad-compile", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # from Python 3.12, exit handlers can't start threads
            return False
        return True

    def fail_pending(self, error: Exception) -> None:
        """For a forked child, which has none of the compiling threads."""
        for future in self._futures.values():
            if not future.done():
                future.set_exception(error)

    def clear(self) -> None:
        with self._lock:
            self._futures.clear()

    def _compile(self, batch: dict[Hashable, Future[Any]], parallel: bool) -> None:
        start = time.perf_counter()
        try:
            results = self._backend.compile(list(batch), parallel)
        except Exception as error:
            results = [error] * len(batch)
        names = ", ".join(dict.fromkeys(str(getattr(program, "name", "program")) for program in batch))
        record("compile", names if len(batch) == 1 else f"{len(batch)} programs: {names}", self._name, start)
        with self._lock:
            for program, result in zip(batch, results, strict=True):
                if isinstance(result, Exception):
                    self._futures.pop(program, None)
                else:
                    self.compiled += 1
        for future, result in zip(batch.values(), results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
