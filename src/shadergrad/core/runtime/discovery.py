"""The backend registry: which devices there are, and which one is meant."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from shadergrad.core.collector import collector_paused
from shadergrad.core.errors import BackendError, FaultyDriverError, warn
from shadergrad.core.options import current_options
from shadergrad.core.pickling import restores
from shadergrad.core.runtime.backend import INTERFACE_VERSION, Adapter
from shadergrad.core.runtime.device import Device

HOST_BACKEND = "cpu"
FASTEST_BACKEND = "vulkan"  # never the default, so a program that names no device doesn't load it
_NO_GPU = "shadergrad found no hardware GPU and runs on the CPU. See `shadergrad devices`."


@dataclass
class _Entry:
    name: str
    discover: Callable[[], Sequence[Adapter]]
    priority: int
    adapters: Sequence[Adapter] | None = None
    started: dict[int, Device] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)  # of the devices that failed their trial

    @contextmanager
    def _starting(self) -> Iterator[None]:
        """Any error becomes a `BackendError`, so that a faulty plug-in or driver doesn't hold up the others."""
        try:
            with collector_paused():
                yield
        except BackendError:
            raise
        except Exception as error:
            raise BackendError(f"{self.name}: {type(error).__name__}: {error}") from error

    def find_adapters(self) -> Sequence[Adapter]:
        if self.adapters is None:
            with self._starting():
                self.adapters = self.discover()
        return self.adapters

    def start(self, index: int) -> Device:
        if index not in self.started:
            adapters = self.find_adapters()
            if index >= len(adapters):
                raise BackendError(f"there is no device {self.name}:{index}; that backend found {len(adapters)}")
            if index not in self.faults:
                try:
                    with self._starting():
                        self.started[index] = Device(self.name, index, adapters[index])
                except FaultyDriverError as error:
                    self.faults[index] = f"{self.name}: {error}"
            if index in self.faults:
                raise FaultyDriverError(self.faults[index])
        return self.started[index]

    def working(self, software: bool, failures: list[str]) -> Iterator[Device]:
        try:
            adapters = self.find_adapters()
        except BackendError as error:
            failures.append(str(error))
            return
        for index, adapter in enumerate(adapters):
            if adapter.is_software == software:
                try:
                    yield self.start(index)
                except BackendError as error:
                    failures.append(str(error))

    def passed_over(self) -> list[str]:
        software = [adapter.name for adapter in self.adapters or () if adapter.is_software]
        return [f"{self.name}: {name} is a software rasteriser, used only if asked for by name." for name in software]


_lock = threading.RLock()
_entries: dict[str, _Entry] = {}
_by_name: dict[str | None, Device] = {}
_plugins_loaded = False
_plugin_failures: list[str] = []


def _replace_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # a thread that the child doesn't have may hold the lock
    os.register_at_fork(after_in_child=_replace_lock)


def register_backend(
    name: str, discover: Callable[[], Sequence[Adapter]], *, interface_version: int, priority: int = 0
) -> None:
    """Add a backend. `discover` lists its adapters, best first, or raises `BackendError` to say what is missing.

    >>> def discover():
    ...     raise sg.BackendError("no abacus is attached")
    >>> sg.register_backend("abacus", discover, interface_version=1)
    """
    if interface_version != INTERFACE_VERSION:
        raise BackendError(
            f"backend {name!r} was written for interface version {interface_version}; "
            f"this shadergrad supports version {INTERFACE_VERSION}"
        )
    with _lock:
        # A plug-in may have had that name before the built-in backend did.
        if name in _entries and not (name == FASTEST_BACKEND and _entries[name].adapters is None):
            raise ValueError(f"register_backend: there is already a backend named {name!r}")
        _entries[name] = _Entry(name, discover, priority)


def _load_plugins() -> None:
    global _plugins_loaded
    if _plugins_loaded:
        return
    _plugins_loaded = True
    from importlib.metadata import entry_points

    for entry_point in entry_points(group="shadergrad.backends"):
        try:
            entry_point.load()()
        except Exception as error:
            _plugin_failures.append(f"backend plug-in {entry_point.name!r} did not load: {error}")
            warnings.warn(_plugin_failures[-1], RuntimeWarning, stacklevel=2)


def _working(software: bool, failures: list[str], left_out: str | None = None) -> Iterator[Device]:
    _load_plugins()
    for entry in sorted(_entries.values(), key=lambda entry: -entry.priority):
        if entry.name not in (HOST_BACKEND, left_out):
            yield from entry.working(software, failures)


def backend_names() -> list[str]:
    with _lock:
        _load_plugins()
        return list(_entries)


def survey() -> tuple[list[Device], list[str]]:
    """`devices()`, and why any others didn't start."""
    failures: list[str] = []
    with _lock:
        found = [*_working(False, failures), as_device(HOST_BACKEND), *_working(True, failures)]
    return found, list(dict.fromkeys(failures + _plugin_failures))


def unlisted_device(backend: str, matches: Callable[[Device], bool], adapter: Callable[[], Adapter]) -> Device:
    """The started device that `matches`, or else a new one that `devices()` leaves out, such as a renderer's."""
    with _lock:
        entry = _entries[backend]
        found = next(filter(matches, entry.started.values()), None)
        if found is None:
            index = max(len(entry.find_adapters()), max(entry.started, default=0) + 1)
            found = entry.started[index] = Device(backend, index, adapter())
        return found


def devices() -> list[Device]:
    """Every device that starts here, best first: hardware GPUs, the CPU, then software rasterisers.

    >>> "cpu" in [device.backend for device in sg.devices()]
    True
    """
    return survey()[0]


def _with_warning_of_faults(device: Device) -> Device:
    """A user whose GPU is passed over for its wrong numbers is told so."""
    if faults := [fault for entry in _entries.values() for fault in entry.faults.values()]:
        warn("\n  ".join([f"shadergrad runs on {device.name}, through {device.backend}, because:", *faults]))
    return device


def _resolve(name: str | None) -> Device:
    if name == "fastest" and name not in _entries:
        if fastest := next(_entries[FASTEST_BACKEND].working(False, []), None):
            return _with_warning_of_faults(fastest)
        name = None
    if name is None:
        failures: list[str] = []
        if best := next(_working(False, failures, left_out=FASTEST_BACKEND), None):
            return _with_warning_of_faults(best)
        failures += [note for entry in _entries.values() for note in (*entry.faults.values(), *entry.passed_over())]
        message = "\n  ".join([_NO_GPU, *dict.fromkeys(failures)])
        warnings.warn(message, RuntimeWarning, stacklevel=5)
        return as_device(HOST_BACKEND)
    backend, colon, index = name.partition(":")
    if (backend not in _entries and backend not in backend_names()) or (colon and not index.isdecimal()):
        raise ValueError(f"unknown device {name!r}; give one of {', '.join(backend_names())}, 'fastest' or 'webgpu:1'")
    return _entries[backend].start(int(index or 0))


@restores("Device", 1)
def as_device(device: Any = None) -> Device:
    """The device that a name stands for. `None` is the current one."""
    if device is None:
        device = current_options().device
    if isinstance(device, Device):
        return device
    if device is not None and not isinstance(device, str):
        raise TypeError(f"a device is a name or an item of devices(), not {device!r}")
    if device not in _by_name:
        with _lock:
            if device not in _by_name:
                _by_name[device] = _resolve(device)
    return _by_name[device]
