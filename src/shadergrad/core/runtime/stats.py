"""The current device's totals, and waiting for it or emptying its pool."""

from dataclasses import asdict, dataclass

from shadergrad.core.runtime.discovery import as_device


@dataclass(frozen=True)
class Stats:
    """Totals for one device since the process started."""

    launches: int
    forwarded: int
    fallbacks: int
    uploads: int
    downloads: int
    programs_compiled: int = 0
    bytes_in_use: int = 0
    bytes_pooled: int = 0
    peak_bytes: int = 0
    traces: int = 0


def stats() -> Stats:
    """A snapshot of the current device's counters.

    >>> before = sg.stats()
    >>> total = sg.ones(3).sum()
    >>> sg.stats().fallbacks - before.fallbacks
    0
    """
    device = as_device()
    counters = asdict(device._counters)
    if (runtime := device._runtime) is None:
        return Stats(**counters)
    pool = runtime.pool

    def snapshot() -> Stats:
        pool.collect()
        memory = {"bytes_in_use": pool.bytes_in_use, "bytes_pooled": pool.bytes_pooled, "peak_bytes": pool.peak_bytes}
        return Stats(**counters, **memory, programs_compiled=runtime.programs.compiled)

    return runtime.call(snapshot)


def synchronize() -> None:
    """Wait until the current device has finished everything it was given.

    >>> product = sg.ones((64, 64)) @ sg.ones((64, 64))
    >>> sg.synchronize()  # before a clock is read
    """
    if runtime := as_device()._runtime:
        runtime.call(runtime.backend.synchronize)


def empty_cache() -> None:
    """Free the current device's pooled memory.

    >>> sg.empty_cache()
    >>> sg.stats().bytes_pooled
    0
    """
    if runtime := as_device()._runtime:
        runtime.call(runtime.pool.empty)
        runtime.pool.peak_bytes = runtime.pool.bytes_in_use
