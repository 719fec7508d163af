"""What a backend implements, and the records that the engine and a backend exchange."""

import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from shadergrad.core.dtypes import GPU_DTYPES, DType, HostArray, is_bfloat16
from shadergrad.core.errors import BackendError
from shadergrad.core.options import Options
from shadergrad.core.spec import Spec

INTERFACE_VERSION = 1
BFLOAT16 = "bfloat16"  # the feature of a device that stores this type


class MatrixShape(NamedTuple):
    """A product that one subgroup computes in matrix hardware: (m, k) by (k, n), summed in float32."""

    operands: str  # the name of their type: "float16" or "bfloat16"
    m: int
    n: int
    k: int


@dataclass(frozen=True)
class Limits:
    """What a device can do. Kernels choose by these, never by its name. The defaults are WebGPU's."""

    stage: str = "compute"  # "compute", "fragment" (no shared memory, no scattered writes) or "host"
    dtypes: frozenset[DType] = GPU_DTYPES
    features: frozenset[str] = frozenset()
    max_elements: int = 1 << 30  # leaves 32-bit index arithmetic room to overshoot
    max_bytes: int = 1 << 29
    page_bytes: int = 1 << 27  # a larger tensor takes several bindings
    bindings: int = 8
    threads: int = 256
    shared_bytes: int = 16384
    family: str | None = None  # the kernels registered for it run here too
    subgroup_size: int = 0  # with the feature "subgroups": a kernel that uses them gets full ones of this size
    matrix_shapes: tuple[MatrixShape, ...] = ()  # with the feature "cooperative-matrix"

    def stores(self, dtype: DType) -> bool:
        return dtype in self.dtypes or (BFLOAT16 in self.features and is_bfloat16(dtype))

    def holds(self, spec: Spec) -> bool:
        return spec.size <= self.max_elements and spec.nbytes <= self.max_bytes

    def pages(self, spec: Spec) -> int:
        return max(1, -(-spec.nbytes // self.page_bytes))


class Target(NamedTuple):
    """Everything that decides which kernels a graph gets."""

    backend: str
    limits: Limits
    fast_kernels: bool
    shape_uniforms: bool


class Launch(NamedTuple):
    """One run of one program. The engine never looks inside `program` or `arguments`."""

    name: str
    program: Hashable  # compiled once per device
    arguments: Any  # hashable too
    output: Spec
    planes: int = 1  # how many tensors of the output's spec it writes


_serials = itertools.count()


class Memory:
    """A block of device memory. `handle` is the backend's own object."""

    __slots__ = ("capacity", "give_back", "handle", "kind", "released_at", "serial")

    def __init__(self, handle: Any, kind: Hashable, capacity: int) -> None:
        self.handle = handle
        self.kind = kind
        self.capacity = capacity
        self.serial = next(_serials)
        self.released_at = 0
        self.give_back: Callable[[], None] | None = None  # to its pool


class _Refusal:
    """Takes the place of `Backend.active` once the device can't be used."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __enter__(self) -> NoReturn:
        raise BackendError(self.reason)

    def __exit__(self, *_: object) -> None:
        pass


class Backend(ABC):
    """One started device. The engine holds `active` around each call that uses memory or the queue."""

    def __init__(self) -> None:
        self.active: AbstractContextManager[Any] = threading.RLock()

    def retire(self, reason: str) -> BackendError:
        """Refuse all further use. Returns the error that says why."""
        self.active = _Refusal(reason)
        return BackendError(reason)

    def check_usable(self) -> None:
        """Raise if the device was retired."""
        if isinstance(self.active, _Refusal):
            raise BackendError(self.active.reason)

    def recover(self) -> None:  # noqa: B027
        """An exception has left `active`. Ctrl-C may have cut its entry or exit short, if those are Python code."""

    @abstractmethod
    def limits(self, options: Options) -> Limits:
        """The device's limits under these options."""

    def memory_kind(self, limits: Limits, dtype: DType) -> Hashable:
        """Blocks of one kind can stand in for each other."""
        return None

    @abstractmethod
    def allocate(self, kind: Hashable, capacity: int) -> Any:
        """A handle to `capacity` new bytes, or `MemoryError`."""

    @abstractmethod
    def free(self, memory: Memory) -> None:
        """Give a block back to the driver. Launches that were already run must still see it."""

    @abstractmethod
    def write(self, memory: Memory, array: HostArray) -> None:
        """Copy a contiguous array to the start of a block, after all earlier launches."""

    @abstractmethod
    def read(self, memory: Memory, spec: Spec) -> HostArray:
        """A new array from the start of a block, after all earlier launches."""

    @abstractmethod
    def compile(self, programs: Sequence[Any], parallel: bool) -> list[Any]:
        """For each program its compiled form, or the exception that says why not. Called on any thread."""

    @abstractmethod
    def prepare(self, launch: Launch, compiled: Any, slots: Sequence[int]) -> Any:
        """A step for `run`. `slots` index `run`'s memories: the launch's inputs, then its outputs."""

    @abstractmethod
    def run(self, steps: Sequence[Any], memories: Sequence[Memory]) -> None:
        """Queue the steps in order."""

    @abstractmethod
    def measure(self, step: Any, memories: Sequence[Memory]) -> float:
        """Run one step, and return its device time in milliseconds."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for everything queued."""

    def source(self, program: Any) -> str:
        """A program's text, for people to read."""
        return repr(program)


class Adapter(NamedTuple):
    """A device that a backend found. `start` is `None` when its kernels are functions of host arrays."""

    name: str
    is_software: bool
    start: Callable[[], Backend] | None
