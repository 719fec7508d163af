"""The handle that `precompile` returns."""

import concurrent.futures
from collections.abc import Generator, Iterable
from typing import Any


class Compilation:
    """Programs being compiled in the background. Poll it, wait for it, or await it."""

    def __init__(self, programs: Iterable[concurrent.futures.Future[Any]]) -> None:
        self._programs = list(programs)

    def done(self) -> bool:
        return all(program.done() for program in self._programs)

    def wait(self, timeout: float | None = None) -> None:
        """Block until all are compiled. Raises a compile error, or `TimeoutError` after `timeout` seconds."""
        if concurrent.futures.wait(self._programs, timeout).not_done:
            raise TimeoutError(f"precompile: still compiling after {timeout} s")
        for program in self._programs:
            program.result()

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        return asyncio.to_thread(self.wait).__await__()
