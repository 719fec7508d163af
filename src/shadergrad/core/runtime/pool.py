"""A device's memory, recycled by size."""

import gc
from bisect import insort
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from shadergrad.core.options import current_options
from shadergrad.core.runtime.backend import Backend, Memory

_SMALLEST_BLOCK = 256
_LARGEST_COARSE_BLOCK = 8 << 20  # past it, a run takes far longer than an allocation
_LARGEST_SPARE_BLOCK, _MOST_SPARE_BLOCKS = 32 << 10, 64
_ALWAYS_ALLOWED = 16 << 20
_SERIAL = attrgetter("serial")

Sizing: TypeAlias = Callable[[int], int]

# Each empties a cache that may hold device memory.
CACHE_CLEARERS: list[Callable[[], None]] = []


def bucket(nbytes: int) -> int:
    """The block size for `nbytes`: eight sizes an octave, so at most an eighth is wasted."""
    step = max(_SMALLEST_BLOCK, 1 << max(0, nbytes.bit_length() - 4))
    return max(step, -(-nbytes // step) * step)


def coarse_bucket(nbytes: int) -> int:
    """For a size that changes from call to call: in powers of two, a block mostly suits the next call too."""
    return bucket(nbytes) if nbytes > _LARGEST_COARSE_BLOCK else max(_SMALLEST_BLOCK, 1 << (nbytes - 1).bit_length())


def kept_bucket(nbytes: int) -> int:
    """For such a value that outlives the call. In a coarse block it would push each next call's scratch to others."""
    coarse = coarse_bucket(nbytes)
    return coarse - _SMALLEST_BLOCK if 0 < nbytes <= coarse - _SMALLEST_BLOCK else coarse


class Lease:
    """Ownership of a block. It may die on any thread, even inside the pool, so it only leaves a note.

    Its finaliser is a built-in function kept in a slot: one written in Python would swallow a Ctrl-C.
    """

    __slots__ = ("__del__", "memory")
    __del__: Any
    memory: Memory


class Shared(NamedTuple):
    """The kind of a block that a renderer can reach. No launch asks for it, so such a block is never recycled."""

    kind: Hashable
    claim: Callable[[Memory], None]  # called before each use; raises if the renderer has made the block unusable


def foreign_lease(memory: Memory) -> Lease:
    """For a block that belongs to no pool."""
    lease = Lease()
    lease.memory, lease.__del__ = memory, tuple  # a built-in that does nothing
    return lease


class Pool:
    """Holds, used and idle together, at most twice the most that was ever in use. Call with the backend active.

    Ctrl-C strikes only at calls and loops, so none lies between moving a block and counting it.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: dict[tuple[Hashable, int], list[Memory]] = {}
        self._returns: deque[Memory] = deque()
        # Were a block reachable only from a dead cycle of tensors, the collector would finalise its handle too.
        self._blocks: set[Memory] = set()
        self._clock = 0
        self._peak_in_use = 0
        self.bytes_in_use = 0
        self.bytes_pooled = 0
        self.peak_bytes = 0

    def take(self, key: tuple[Hashable, int], is_for_upload: bool = False) -> Lease:
        """A block for `key`, which is its kind and a size from `bucket`."""
        if self._returns:
            self.collect()
        idle, place = self._idle.get(key) or self._allocate(*key), 0
        if is_for_upload and key[1] <= _LARGEST_SPARE_BLOCK:
            place = self._place_of_unused(idle, key)
        lease = Lease()
        memory = lease.memory = idle[place]
        del idle[place]
        lease.__del__ = memory.give_back
        self.bytes_pooled -= memory.capacity
        self.bytes_in_use += memory.capacity
        return lease

    def _place_of_unused(self, idle: list[Memory], key: tuple[Hashable, int]) -> int:
        """Of a block that no unsent launch uses, so that a small upload can join the batch instead of ending it."""
        for place, memory in enumerate(idle):
            if not self._backend._is_held_up(memory):
                return place
        if len(idle) >= _MOST_SPARE_BLOCKS or current_options().memory_limit:
            return 0
        return len(self._allocate(*key)) - 1

    def collect(self) -> None:
        """Take back the blocks whose leases have ended."""
        returns = self._returns
        while returns:
            memory = returns[0]
            del returns[0]
            self._clock = memory.released_at = self._clock + 1
            self.bytes_in_use -= memory.capacity
            self.bytes_pooled += memory.capacity
            # The oldest is taken first, so a loop soon gets the same blocks in each round, and a backend can record it.
            insort(self._idle[memory.kind, memory.capacity], memory, key=_SERIAL)

    def share(self, memory: Memory, claim: Callable[[Memory], None]) -> None:
        """Let a renderer reach a block that is in use, and free those that were shared before and now are idle."""
        if not isinstance(memory.kind, Shared):
            kind = Shared(memory.kind, claim)
            self._idle.setdefault((kind, memory.capacity), [])
            memory.kind = kind
        self.collect()
        for old in [old for (kind, _), idle in self._idle.items() if isinstance(kind, Shared) for old in idle]:
            self._free(old)

    def _free(self, memory: Memory) -> None:
        self.bytes_pooled -= memory.capacity
        memory.give_back = None
        self._idle[memory.kind, memory.capacity].remove(memory)
        self._blocks.remove(memory)
        self._backend.free(memory)

    def trim(self, keep: int = 0) -> None:
        """Free the longest-idle blocks until at most `keep` bytes are pooled."""
        self.collect()
        if self.bytes_pooled <= keep:
            return
        for memory in sorted((m for idle in self._idle.values() for m in idle), key=lambda m: m.released_at):
            if self.bytes_pooled <= keep:
                break
            self._free(memory)

    def empty(self) -> None:
        """Give the driver all the memory that no tensor or trace needs."""
        for clear in CACHE_CLEARERS:
            clear()
        self.trim()
        self._backend.synchronize()  # drivers release memory only once queued work is done with it

    def _allocate(self, kind: Hashable, capacity: int) -> list[Memory]:
        """The idle blocks of this kind and size, now with a new one."""
        try:
            handle = self._new_handle(kind, capacity)
        except MemoryError:
            gc.collect()  # tensors in reference cycles
            self.empty()
            handle = self._new_handle(kind, capacity)
        memory = Memory(handle, kind, capacity)
        self._blocks.add(memory)
        memory.give_back = partial(self._returns.append, memory)
        self._peak_in_use = max(self._peak_in_use, self.bytes_in_use + capacity)
        self.peak_bytes = max(self.peak_bytes, self.bytes_in_use + self.bytes_pooled + capacity)
        idle = self._idle.setdefault((kind, capacity), [])
        self.bytes_pooled += capacity
        idle.append(memory)
        return idle

    def _new_handle(self, kind: Hashable, capacity: int) -> Any:
        needed = self.bytes_in_use + capacity
        allowed = max(_ALWAYS_ALLOWED, 2 * self._peak_in_use, 2 * needed)
        if limit := current_options().memory_limit:
            if needed > limit:
                raise MemoryError(
                    f"{capacity:,} more bytes beside the {self.bytes_in_use:,} in use would pass memory_limit={limit:,}"
                )
            allowed = min(allowed, limit)
        self.trim(allowed - needed)
        return self._backend.allocate(kind, capacity)
