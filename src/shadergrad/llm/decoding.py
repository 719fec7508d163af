"""Running the network over a cache: a prompt in chunks, and then a step for each token."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.llm.network import Network
from shadergrad.llm.sampling import NO_TOKEN, Sampler, choose

CHUNK_SIZES = (16, 64, 128, 256, 512)  # each is a trace, so a chunk is padded to the next of them
FIRST_CAPACITY, GROWTH = 512, 4
MOST_QUEUED_STEPS = 64
SECONDS_BETWEEN_READS = 0.01
_READS_TIMED = 4  # some backends do a step's work as it is queued, so one interval doesn't tell the pace


class _Cursor(NamedTuple):
    """What one step leaves on the device for the next."""

    recent: sg.Tensor  # the tokens chosen, the newest last
    position: sg.Tensor  # of the newest, which is not in the cache yet


class _Writing:
    """A reply under way."""

    def __init__(self, cursor: _Cursor, sampler: Sampler | None) -> None:
        self.cursor, self.sampler = cursor, sampler
        self.unread = 0  # steps that are queued
        self._reads = deque[tuple[float, int]](maxlen=_READS_TIMED)

    def pace_at(self, length: int) -> int:
        """Note that the text has come to this length. Returns the steps for one read, or 0 if they are that slow."""
        self._reads.append((now := time.perf_counter(), length))
        then, earlier_length = self._reads[0]
        return min(round(SECONDS_BETWEEN_READS * (length - earlier_length) / max(now - then, 1e-9)), MOST_QUEUED_STEPS)


def _all_logits(network: Network, caches: list[sg.Tensor], ids: sg.Tensor, span: sg.Tensor) -> sg.Tensor:
    return network.logits(network(ids, span[0], caches))


def _last_logits(network: Network, caches: list[sg.Tensor], ids: sg.Tensor, span: sg.Tensor) -> sg.Tensor:
    """`span` has the first token's position, and the row of the last before the padding."""
    return network.logits(network(ids, span[0], caches, span[1:]))[0]


def _advance(cursor: _Cursor, logits: sg.Tensor, position: sg.Tensor, sampler: Sampler | None) -> None:
    cursor.recent[...] = sg.concat([cursor.recent[1:], choose(logits, sampler, position)[None]])
    cursor.position[...] = position


def _step(network: Network, caches: list[sg.Tensor], cursor: _Cursor, sampler: Sampler | None) -> None:
    logits = network.logits(network(cursor.recent[-1:], cursor.position, caches))[0]
    _advance(cursor, logits, cursor.position + 1, sampler)


def _common_length(first: list[int], second: list[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Decoder:
    """One cache, which keeps whatever a new prompt has in common with the tokens before.

    `_held` is shortened before rows are overwritten and lengthened afterwards, so Ctrl-C may strike anywhere.
    """

    def __init__(self, network: Network, context: int, device: sg.Device) -> None:
        self.network, self.context, self.device = network, context, device
        self.caches: list[sg.Tensor] = []
        self._all_logits, self._last_logits = (
            sg.jit(partial(_all_logits, network)),
            sg.jit(partial(_last_logits, network)),
        )
        self._advance, self._step = sg.jit(_advance), sg.jit(partial(_step, network))
        self._held: list[int] = []  # the tokens that the cache's first rows stand for
        self._last_prompt: tuple[list[int], sg.Tensor] | None = None  # with its logits, while its rows are untouched
        self._writer: _Writing | None = None  # the reply that may go on from the cache as it is
        self._steps_per_read = 0
        self._lock = threading.Lock()

    def logits(self, ids: list[int]) -> sg.Tensor:
        with self._lock, sg.options(device=self.device):
            return sg.concat([logits[:count] for logits, count in self._read(self._all_logits, ids, 0)])

    def continuation(self, prompt: list[int], count: int, sampler: Sampler | None) -> Iterator[int]:
        """`count` tokens, which must fit in the context. They are computed a few ahead of the reader."""
        ids, end, writing = list(prompt), len(prompt) + count, None
        while len(ids) < end:
            with self._lock, sg.options(device=self.device):
                if writing is None or writing is not self._writer:  # another call may have used the cache meanwhile
                    writing = _Writing(self._begin(ids, sampler), sampler)
                    new = writing.cursor.recent.tolist()[-1:]
                    writing.pace_at(len(ids) + 1)
                else:
                    new = self._next_tokens(writing, ids, end)
                self._writer = writing
            ids += new
            for token in new:
                if token == NO_TOKEN:
                    cure = "; load it with dtype='bfloat16'" if self.network.dtype == sg.float16 else ""
                    raise FloatingPointError(
                        f"generate: the model's logits aren't finite in {self.network.dtype}{cure}"
                    )
                yield token

    def _begin(self, prompt: list[int], sampler: Sampler | None) -> _Cursor:
        self._writer = None
        # The same prompt gets the same logits to the last bit, so that a seed repeats its reply.
        if self._last_prompt is None or self._last_prompt[0] != prompt:
            *_, (logits, _) = self._read(self._last_logits, prompt, _common_length(self._held, prompt[:-1]))
            self._last_prompt = (list(prompt), logits)
        cursor = _Cursor(sg.asarray([0] * MOST_QUEUED_STEPS), sg.asarray(0))
        self._advance(cursor, self._last_prompt[1], sg.asarray(len(prompt)), sampler)
        return cursor

    def _next_tokens(self, writing: _Writing, ids: list[int], end: int) -> list[int]:
        """Read the tokens of the queued steps in one transfer. The device meanwhile runs the steps that follow."""
        position, self._writer = len(ids) - 1, None
        del self._held[position:]
        room = min(end - 1, self._reserve(position + 1)) - position
        count = writing.unread or self._queue_steps(writing, min(max(self._steps_per_read, 1), room))
        read = writing.cursor.recent.numpy_later()
        writing.unread = self._queue_steps(writing, min(self._steps_per_read, room - count))
        new: list[int] = read()[-count:].tolist()
        self._steps_per_read = writing.pace_at(len(ids) + count)
        self._held += [ids[-1], *new[:-1]]
        return new

    def _queue_steps(self, writing: _Writing, count: int) -> int:
        for _ in range(count):
            self._step(self.caches, writing.cursor, writing.sampler)
        return count

    def _read(self, run: Callable[..., sg.Tensor], ids: list[int], first: int) -> Iterator[tuple[sg.Tensor, int]]:
        """Put the tokens from `first` on into the cache. Yields each chunk's result and length."""
        self._writer = self._last_prompt = None
        del self._held[first:]
        self._reserve(len(ids))
        for start in range(first, len(ids), CHUNK_SIZES[-1]):
            chunk = ids[start : start + CHUNK_SIZES[-1]]
            size = next(size for size in CHUNK_SIZES if size >= len(chunk))
            size = min(size, self._reserve(start + size) - start)  # a write past the end would be moved back
            padded = sg.asarray(np.array(chunk + chunk[-1:] * (size - len(chunk)), np.int32))
            result = run(self.caches, padded, sg.asarray([start, len(chunk) - 1]))
            self._held += chunk
            yield result, len(chunk)

    def _reserve(self, rows: int) -> int:
        """Grow the cache to hold this many tokens, or the whole context. Returns its capacity."""
        capacity = self.caches[0].shape[2] if self.caches else 0
        if capacity >= min(rows, self.context):
            return capacity
        wanted = FIRST_CAPACITY
        while wanted < rows:
            wanted *= GROWTH
        shape = self.network.cache_shape(wanted := min(wanted, self.context))
        try:
            if self.caches:
                caches = [sg.pad(cache, ((0, 0), (0, 0), (0, wanted - capacity), (0, 0))) for cache in self.caches]
            else:
                caches = [sg.zeros(shape, dtype=self.network.dtype) for _ in range(self.network.config.layers)]
            self.caches = [cache.to_device(self.device) for cache in caches]
        except MemoryError as error:
            nbytes = math.prod(shape) * self.network.dtype.itemsize * self.network.config.layers
            raise MemoryError(
                f"a cache of {wanted:,} tokens takes {nbytes / 2**20:,.0f} MiB, which is too large for {self.device}; "
                f"load the model with a smaller context ({error})"
            ) from None
        return wanted
