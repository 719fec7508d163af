"""Moving bytes within the device, and to and from it through memory that the host can reach too."""

from typing import NamedTuple

import numpy as np

from shadergrad.backends.copying import in_pieces
from shadergrad.backends.vulkan.commands import Copy, Pages
from shadergrad.backends.vulkan.device import Device
from shadergrad.backends.vulkan.memory import ALIGNMENT, DOWNLOADS, UPLOADS, Purpose, Range, Slab, describe
from shadergrad.backends.vulkan.queue import Queue
from shadergrad.core.dtypes import HostArray
from shadergrad.core.spec import round_up
from shadergrad.shaders.paging import page_sizes, page_slices

SMALLEST_STAGING, LARGEST_STAGING = 1 << 20, 32 << 20


class _Download(NamedTuple):
    staging: Slab
    position: int  # of the queue, once the bytes are there
    target: HostArray  # the bytes of `result` that they go to
    result: HostArray


class Transfers:
    def __init__(self, device: Device, queue: Queue, page_bytes: int) -> None:
        self._device, self._queue, self._page_bytes = device, queue, page_bytes
        self._outgoing: Range | None = None
        self._incoming: Range | None = None
        self._awaited: _Download | None = None
        self._filled = 0  # how much of `_outgoing` may still be needed,
        self._needed_until = 0  # and until which position

    def _staging(self, purpose: Purpose, least: int) -> Range:
        size = min(max(1 << (least - 1).bit_length(), SMALLEST_STAGING), LARGEST_STAGING)
        return Range(Slab(self._device, purpose, size), 0, size)

    def _room_for(self, size: int) -> tuple[Range, int]:
        """Uploads fill the staging memory from its start. When it is full it grows, and at its largest they wait."""
        queue, old = self._queue, self._outgoing
        if old and self._filled + size > old.size:
            queue.poll()
        if queue.finished >= self._needed_until:
            self._filled = 0
        if old and self._filled + size > old.size:
            try:
                if old.size < LARGEST_STAGING:
                    self._outgoing, self._filled = self._staging(UPLOADS, max(size, 4 * old.size)), 0
                    queue.afterwards(old.slab.destroy)
            except MemoryError:
                if size > old.size:
                    raise
            if self._filled:
                queue.wait_for(self._needed_until)
                self._filled = 0
        staging = self._outgoing = self._outgoing or self._staging(UPLOADS, size)
        start = self._filled
        self._filled += round_up(size, ALIGNMENT)
        return staging, start

    def write(self, pages: Pages, array: HostArray) -> None:
        for page, offset, data in page_slices(array, self._page_bytes, LARGEST_STAGING):
            self._write_bytes(pages[page], offset, data)

    def _write_bytes(self, target: Range, offset: int, data: HostArray) -> None:
        queue, size = self._queue, len(data)
        staging, at = self._room_for(size)
        mapped = staging.slab.mapped
        in_pieces(size, lambda start, stop: np.copyto(mapped[at + start : at + stop], data[start:stop]))
        staging.slab.flush(at, size)
        copy, end = Copy(staging, target, describe(at, target.start + offset, size)), queue.end
        queue.pending += ((copy, None),)
        self._needed_until = end + 1
        queue.send_full_batches()

    def copy(self, source: Pages, target: Pages, nbytes: int) -> None:
        for first, second, size in zip(source, target, page_sizes(round_up(nbytes, 4), self._page_bytes), strict=False):
            self._queue.pending.append((Copy(first, second, describe(first.start, second.start, size)), None))
        self._queue.send_full_batches()

    def start_reading(self, pages: Pages, result: HostArray) -> None:
        for page, offset, data in page_slices(result, self._page_bytes, LARGEST_STAGING):
            self._receive()
            self._request(pages[page], offset, data, result)

    def finish_reading(self, result: HostArray) -> HostArray:
        if self._awaited and self._awaited.result is result:  # or else a later read has done it
            self._queue.send()  # so that the device has work meanwhile
            self._receive()
        return result

    def _request(self, source: Range, offset: int, target: HostArray, result: HostArray) -> None:
        queue, size = self._queue, len(target)
        staging = old = self._incoming
        if staging is None or staging.size < size:
            staging = self._incoming = self._staging(DOWNLOADS, size)
            if old:
                queue.afterwards(old.slab.destroy)
        queue.pending.append((Copy(source, staging, describe(source.start + offset, 0, size), True), None))
        queue.send()
        self._awaited = _Download(staging.slab, queue.sent, target, result)

    def _receive(self) -> None:
        """Empty the staging memory."""
        if self._awaited:
            staging, position, target, _ = self._awaited
            self._queue.wait_for(position)
            staging.invalidate(0, len(target))
            mapped = staging.mapped
            in_pieces(len(target), lambda start, stop: np.copyto(target[start:stop], mapped[start:stop]))
            self._awaited = None
