"""A device as the engine sees it: a started backend with its pool, programs and counters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from shadergrad.core.dtypes import ALL_DTYPES
from shadergrad.core.options import Options
from shadergrad.core.pickling import Reduction, reduction
from shadergrad.core.runtime import process
from shadergrad.core.runtime.backend import BFLOAT16, Adapter, Backend, Limits, Target
from shadergrad.core.runtime.pool import Pool
from shadergrad.core.runtime.programs import ProgramCache

_Result = TypeVar("_Result")
_UNLIMITED = 1 << 62
HOST_LIMITS = Limits("host", ALL_DTYPES, frozenset({BFLOAT16}), _UNLIMITED, _UNLIMITED, _UNLIMITED, _UNLIMITED)


@dataclass
class Counters:
    launches: int = 0
    forwarded: int = 0
    fallbacks: int = 0
    uploads: int = 0
    downloads: int = 0
    traces: int = 0


class Runtime:
    """The parts that only a device with memory of its own has."""

    def __init__(self, backend: Backend, name: str) -> None:
        self.backend = backend
        self.pool = Pool(backend)
        self.programs = ProgramCache(backend, name)
        process.runtimes.append(self)

    def call(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """Call `function` with the backend active."""
        try:
            with self.backend.active:
                return function(*args)
        except BaseException:
            self.backend.recover()
            raise


class Device:
    """One processor behind one backend. Get one from `devices()` or from a tensor's `.device`."""

    def __init__(self, backend: str, index: int, adapter: Adapter) -> None:
        self.backend = backend
        self.index = index
        self.name = adapter.name
        self.is_software = adapter.is_software
        self._counters = Counters()
        self._tuning: tuple[tuple[str, str], ...] | None = None  # in place of its own, while a candidate is tried
        self._runtime = None
        if adapter.start:
            process.starting_driver(backend)
            self._runtime = Runtime(adapter.start(), backend)

    def _target(self, options: Options) -> Target:
        limits = self._runtime.backend.limits(options) if self._runtime else HOST_LIMITS
        if self._tuning is not None:
            limits = replace(limits, tuning=self._tuning)
        return Target(self.backend, limits, options.fast_kernels, options.shape_uniforms)

    def __str__(self) -> str:
        return f"{self.backend}:{self.index}" if self.index else self.backend

    def __repr__(self) -> str:
        return f"Device({str(self)!r}, name={self.name!r})"

    def __reduce__(self) -> Reduction:
        return reduction("Device", 1, str(self))
