"""What a backend implements, and the records that the engine and a backend exchange."""

import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, cast

from shadergrad.core.dtypes import GPU_DTYPES, DType, HostArray, complex64, is_bfloat16
from shadergrad.core.errors import BackendError
from shadergrad.core.options import Options
from shadergrad.core.spec import Spec

INTERFACE_VERSION = 1
BFLOAT16 = "bfloat16"  # the feature of a device that stores this type
COMPLEX64 = "complex64"  # likewise

# The feature of a device whose launches may write into an input. Its backend has `overwriting`, `copy` and
# `steps_queued`, and never runs a step twice.
IN_PLACE = "in-place"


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
    tuning: tuple[tuple[str, str], ...] = ()  # what `shadergrad tune` chose in place of the built-in kernels' defaults

    def stores(self, dtype: DType) -> bool:
        if dtype in self.dtypes:
            return True
        return COMPLEX64 in self.features if dtype == complex64 else BFLOAT16 in self.features and is_bfloat16(dtype)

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

    @property
    def overwrites(self) -> int | None:
        """The input whose memory is the output's too, for a launch from `in_place`. It has only the output's slot."""
        return None

    @property
    def partial(self) -> "Partial | None":
        """Set only by the built-in kernels that write a part of a tensor."""
        return None


class Partial(NamedTuple):
    """What the planner needs for a launch that writes only a part of its first input, and keeps the rest.

    The launch's last inputs say where the new values go, and those before give them. The host needs none of these.
    """

    copy: Launch | None = None  # of the first input, for when that must stay as it is
    save: Launch | None = None  # from the first input and those last, a *patch*: what is about to be overwritten
    restore: Launch | None = None  # overwrites its first input with the patch, its second
    places: int = 0  # how many inputs say where


class _InPlaceLaunch(NamedTuple):
    """Stands in for a `Launch`, whose own fields are fixed because plug-ins may unpack it."""

    name: str
    program: Hashable
    arguments: Any
    output: Spec
    planes: int
    overwrites: int | None
    partial: Partial | None


def in_place(launch: Launch, overwrites: int, partial: Partial | None = None) -> Launch:
    """The launch, with its output in the memory of the input at the place `overwrites`. For `Backend.overwriting`.

    >>> doubling = sg.extend.Launch("double", program="double", arguments=(), output=sg.Spec((4,)))
    >>> sg.extend.in_place(doubling, 0).overwrites
    0
    """
    return cast(Launch, _InPlaceLaunch(*launch, overwrites, partial))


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

    steps_queued = 0  # for `IN_PLACE`: exact even after a Ctrl-C in `run` or `measure`, so that the rest can follow
    _overlaps_launches = False  # whether neighbours that share no written block run at the same time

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

    def _is_held_up(self, memory: Memory) -> bool:
        """Whether a `write` to this block would first have to send the launches that wait in a batch."""
        return False

    def _read_later(self, memory: Memory, spec: Spec) -> Callable[[], HostArray]:
        """Begin a `read`. The function that ends it needn't wait for later launches, and may never be called."""
        result = self.read(memory, spec)
        return lambda: result

    def overwriting(self, launch: Launch, place: int) -> Launch | None:
        """For `IN_PLACE`: the same launch, writing its result over the input at `place`, if it can."""
        return None

    def copy(self, source: Memory, target: Memory, nbytes: int) -> None:
        """For `IN_PLACE`: copy the start of one block to another, after all earlier launches."""
        raise NotImplementedError

    def source(self, program: Any) -> str:
        """A program's text, for people to read."""
        return repr(program)


class Adapter(NamedTuple):
    """A device that a backend found. `start` is `None` when its kernels are functions of host arrays."""

    name: str
    is_software: bool
    start: Callable[[], Backend] | None
