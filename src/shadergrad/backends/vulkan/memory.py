"""Memory in a few large allocations, cut into ranges. A device may allow only 4,096 allocations, and each is slow."""

import bisect
import ctypes
import struct
from ctypes import byref
from typing import Any, NamedTuple

import numpy as np

from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.declaring import Handle
from shadergrad.backends.vulkan.device import Device
from shadergrad.core.dtypes import HostArray
from shadergrad.core.spec import round_up

ALIGNMENT = 256  # the most that a device may ask of a buffer's offset, or of a flushed range
_LARGEST_SLAB = 128 << 20
_LARGEST_SHARED = _LARGEST_SLAB // 4  # a longer range has a slab to itself

_LOCAL = api.MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_VISIBLE = api.MEMORY_PROPERTY_HOST_VISIBLE_BIT
_COHERENT = api.MEMORY_PROPERTY_HOST_COHERENT_BIT
_CACHED = api.MEMORY_PROPERTY_HOST_CACHED_BIT
_PLAIN = _LOCAL | _VISIBLE | _COHERENT | _CACHED  # a type with other properties needs a feature, or is for images
_COPIED = api.BUFFER_USAGE_TRANSFER_SRC_BIT | api.BUFFER_USAGE_TRANSFER_DST_BIT

describe = struct.Struct("QQQ").pack  # a DescriptorBufferInfo, or a BufferCopy


class Purpose(NamedTuple):
    usage: int
    needs: int
    prefers: int
    avoids: int


TENSORS = Purpose(api.BUFFER_USAGE_STORAGE_BUFFER_BIT | _COPIED, needs=_LOCAL, prefers=0, avoids=_VISIBLE)
UNIFORMS = Purpose(api.BUFFER_USAGE_UNIFORM_BUFFER_BIT, needs=_VISIBLE, prefers=_LOCAL, avoids=0)
UPLOADS = Purpose(api.BUFFER_USAGE_TRANSFER_SRC_BIT, needs=_VISIBLE, prefers=_LOCAL | _COHERENT, avoids=0)
DOWNLOADS = Purpose(api.BUFFER_USAGE_TRANSFER_DST_BIT, needs=_VISIBLE, prefers=_CACHED, avoids=_LOCAL)


def _memory_types(device: Device, purpose: Purpose, allowed: int, size: int) -> list[int]:
    """Those that can serve, best first."""
    types, heaps = device.memory.memoryTypes, device.memory.memoryHeaps
    flags = {
        index: types[index].propertyFlags
        for index in range(device.memory.memoryTypeCount)
        if allowed >> index & 1 and size <= heaps[types[index].heapIndex].size
    }
    usable = [index for index, has in flags.items() if has & purpose.needs and not has & ~_PLAIN]
    return sorted(usable, key=lambda index: (purpose.prefers & ~flags[index], purpose.avoids & flags[index]))


class Slab:
    """One allocation, with a buffer over all of it. If the host writes or reads it, `mapped` is its bytes."""

    mapped: HostArray

    def __init__(self, device: Device, purpose: Purpose, size: int) -> None:
        self._device, self.size = device, size
        self.gaps = [(0, size)]  # the start and end of each free part, in order
        self._memory = Handle()
        self.buffer = device.create(device.vk.CreateBuffer, api.BufferCreateInfo(size=size, usage=purpose.usage))
        try:
            self._is_coherent = bool(self._allocate(purpose) & _COHERENT)
            device.check(device.vk.BindBufferMemory(device.handle, self.buffer, self._memory, 0))
            if purpose.needs & _VISIBLE:
                address = ctypes.c_void_p()
                device.check(device.vk.MapMemory(device.handle, self._memory, 0, size, 0, byref(address)))
                self.mapped = np.frombuffer(
                    memoryview((ctypes.c_char * size).from_address(address.value or 0)), np.uint8
                )
        except BaseException:
            self.destroy()
            raise

    def _allocate(self, purpose: Purpose) -> int:
        """Returns the properties of the memory that it got."""
        device, needed = self._device, api.MemoryRequirements()
        device.vk.GetBufferMemoryRequirements(device.handle, self.buffer, byref(needed))
        for index in _memory_types(device, purpose, needed.memoryTypeBits, needed.size):
            info = api.MemoryAllocateInfo(allocationSize=needed.size, memoryTypeIndex=index)
            try:
                self._memory = device.create(device.vk.AllocateMemory, info)
            except MemoryError:
                continue
            return int(device.memory.memoryTypes[index].propertyFlags)
        raise MemoryError(f"the vulkan device is out of memory for {self.size:,} more bytes")

    def _make_coherent(self, function: Any, start: int, size: int) -> None:
        part = api.MappedMemoryRange(memory=self._memory, offset=start, size=round_up(size, ALIGNMENT))
        self._device.check(function(self._device.handle, 1, byref(part)))

    def flush(self, start: int, size: int) -> None:
        """After the host has written. `start` is aligned."""
        if not self._is_coherent:
            self._make_coherent(self._device.vk.FlushMappedMemoryRanges, start, size)

    def invalidate(self, start: int, size: int) -> None:
        """Before the host reads."""
        if not self._is_coherent:
            self._make_coherent(self._device.vk.InvalidateMappedMemoryRanges, start, size)

    def destroy(self) -> None:
        device = self._device
        vars(self).pop("mapped", None)
        device.vk.DestroyBuffer(device.handle, self.buffer, None)
        device.vk.FreeMemory(device.handle, self._memory, None)

    def take(self, size: int) -> int | None:
        """The start of the first gap that is long enough. Each change of the gaps is one step, for Ctrl-C's sake."""
        for place, (start, end) in enumerate(self.gaps):
            if end - start >= size:
                self.gaps[place : place + 1] = [(start + size, end)] if start + size < end else []
                return start
        return None

    def give_back(self, start: int, end: int) -> None:
        gaps = self.gaps
        first = last = bisect.bisect(gaps, (start, end))
        if first > 0 and gaps[first - 1][1] == start:
            first -= 1
            start = gaps[first][0]
        if last < len(gaps) and gaps[last][0] == end:
            end = gaps[last][1]
            last += 1
        gaps[first:last] = [(start, end)]


class Range:
    """A part of a slab. `descriptor` binds it, and stands for it in the search for hazards."""

    __slots__ = ("descriptor", "size", "slab", "start")

    def __init__(self, slab: Slab, start: int, size: int) -> None:
        self.slab, self.start, self.size = slab, start, size
        self.descriptor = describe(slab.buffer.value, start, size)


class Heap:
    """Each new slab is as large as all before it, within limits. An empty one goes back to the driver."""

    def __init__(self, device: Device, purpose: Purpose, smallest_slab: int) -> None:
        self._device, self._purpose, self._smallest_slab = device, purpose, smallest_slab
        self.slabs: list[Slab] = []

    def allocate(self, size: int) -> Range:
        size = round_up(size, ALIGNMENT)
        for slab in self.slabs:
            if (start := slab.take(size)) is not None:
                return Range(slab, start, size)
        slab = self._new_slab(size)
        slab.take(size)
        self.slabs.append(slab)
        return Range(slab, 0, size)

    def _new_slab(self, needed: int) -> Slab:
        roomy = min(max(self._smallest_slab, sum(slab.size for slab in self.slabs)), _LARGEST_SLAB)
        while needed < roomy and needed <= _LARGEST_SHARED:
            try:
                return Slab(self._device, self._purpose, roomy)
            except MemoryError:
                roomy = round_up(roomy // 4, ALIGNMENT)
        return Slab(self._device, self._purpose, needed)

    def free(self, *ranges: Range) -> None:
        """No queued command may use them."""
        for part in ranges:
            slab = part.slab
            slab.give_back(part.start, part.start + part.size)
            if slab.gaps == [(0, slab.size)]:
                self.slabs.remove(slab)
                slab.destroy()
