"""A device's memory, recycled by size."""

from collections import deque
from collections.abc import Hashable

from shadergrad.core.backend import Backend, Memory
from shadergrad.core.options import current_options

_SMALLEST_BLOCK = 256
_ALWAYS_ALLOWED = 16 << 20


def bucket(nbytes: int) -> int:
    """The block size for `nbytes`: eight sizes an octave, so at most an eighth is wasted."""
    step = max(_SMALLEST_BLOCK, 1 << max(0, nbytes.bit_length() - 4))
    return max(step, -(-nbytes // step) * step)


class Lease:
    """Ownership of a block. It may die on any thread, even inside the pool, so it only leaves a note."""

    __slots__ = ("memory", "returns")

    def __init__(self, memory: Memory, returns: deque[Memory]) -> None:
        self.memory = memory
        self.returns = returns

    def __del__(self) -> None:
        self.returns.append(self.memory)


class Pool:
    """Holds, used and idle together, at most twice the most that was ever in use. Call with the backend active."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: dict[tuple[Hashable, int], list[Memory]] = {}
        self._returns: deque[Memory] = deque()
        self._clock = 0
        self._peak_in_use = 0
        self.bytes_in_use = 0
        self.bytes_pooled = 0
        self.peak_bytes = 0

    def take(self, key: tuple[Hashable, int]) -> Lease:
        """A block for `key`, which is its kind and a size from `bucket`."""
        if self._returns:
            self.collect()
        if idle := self._idle.get(key):
            memory = idle.pop()
            self.bytes_pooled -= memory.capacity
        else:
            memory = self._allocate(*key)
        self.bytes_in_use += memory.capacity
        return Lease(memory, self._returns)

    def collect(self) -> None:
        """Take back the blocks whose leases have ended."""
        while self._returns:
            memory = self._returns.popleft()
            self._clock = memory.released_at = self._clock + 1
            self.bytes_in_use -= memory.capacity
            self.bytes_pooled += memory.capacity
            self._idle.setdefault((memory.kind, memory.capacity), []).append(memory)

    def trim(self, keep: int = 0) -> None:
        """Free the longest-idle blocks until at most `keep` bytes are pooled."""
        self.collect()
        if self.bytes_pooled <= keep:
            return
        for memory in sorted((m for idle in self._idle.values() for m in idle), key=lambda m: m.released_at):
            if self.bytes_pooled <= keep:
                break
            self._idle[memory.kind, memory.capacity].remove(memory)
            self.bytes_pooled -= memory.capacity
            self._backend.free(memory)

    def _allocate(self, kind: Hashable, capacity: int) -> Memory:
        needed = self.bytes_in_use + capacity
        allowed = max(_ALWAYS_ALLOWED, 2 * self._peak_in_use, 2 * needed)
        if limit := current_options().memory_limit:
            if needed > limit:
                raise MemoryError(
                    f"{capacity:,} more bytes beside the {self.bytes_in_use:,} in use would pass memory_limit={limit:,}"
                )
            allowed = min(allowed, limit)
        self.trim(allowed - needed)
        try:
            handle = self._backend.allocate(kind, capacity)
        except MemoryError:
            self.trim()
            self._backend.synchronize()  # drivers release memory only once queued work is done with it
            handle = self._backend.allocate(kind, capacity)
        self._peak_in_use = max(self._peak_in_use, needed)
        self.peak_bytes = max(self.peak_bytes, needed + self.bytes_pooled)
        return Memory(handle, kind, capacity)
