"""Slabs, staging, and memory that isn't coherent."""

import ctypes
import itertools
import random

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends import copying
from shadergrad.backends.vulkan import api, memory, transfers
from tests.support import assert_same, using

pytestmark = pytest.mark.validated
MIB = 1 << 20


def test_five_thousand_tensors_take_few_allocations_and_give_them_back(driver):
    tensors = [sg.asarray(np.full(3, n, np.int32)).to_device(driver.device) for n in range(5000)]
    assert [(x + 1).tolist()[0] for x in tensors[::499]] == list(range(1, 5001, 499))
    assert driver.calls["AllocateMemory"] < 8
    del tensors
    sg.empty_cache()
    assert driver.backend._heap.slabs == []


def test_ranges_never_overlap_and_merge_when_freed(driver):
    heap, rng, live = memory.Heap(driver.backend._device, memory.TENSORS, 1 << 14), random.Random(0), []
    for _ in range(1500):
        if live and rng.random() < 0.48:
            heap.free(live.pop(rng.randrange(len(live))))
        else:
            live.append(heap.allocate(rng.choice([1, 256, 300, 5000, 20_000])))
        for slab in heap.slabs:
            parts = sorted([*slab.gaps, *((r.start, r.start + r.size) for r in live if r.slab is slab)])
            assert (parts[0][0], parts[-1][1]) == (0, slab.size)
            assert all(a[1] == b[0] and b[0] % 256 == 0 for a, b in itertools.pairwise(parts))
            assert all(a[1] < b[0] for a, b in itertools.pairwise(slab.gaps))
    heap.free(*live)
    assert heap.slabs == []


def test_a_range_freed_under_a_launch_is_not_handed_out_until_that_ends(driver):
    kept, x = sg.ones(1), sg.ones(1000)
    (old,) = x._value.storage.lease.memory.handle
    y = x + kept
    del x
    driver.device._runtime.pool.trim()
    assert driver.backend.allocate(None, old.size)[0].descriptor != old.descriptor
    assert (y.numpy() == 2).all()
    assert driver.backend.allocate(None, old.size)[0].descriptor == old.descriptor


@pytest.fixture
def small_staging(monkeypatch):
    for name, size in {"SMALLEST_STAGING": 1 << 12, "LARGEST_STAGING": 1 << 16}.items():
        monkeypatch.setattr(transfers, name, size)
    monkeypatch.setattr(copying, "_SHORTEST_PIECE", 1 << 12)
    monkeypatch.setattr(copying, "_MOST_THREADS", 4)


def round_trips(device, sizes):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 256, size, np.uint8) for size in sizes]
    tensors = [sg.asarray(array).to_device(device) for array in arrays]
    for x, array in zip([x + 1 for x in tensors], arrays, strict=True):
        assert_same(x, array + 1)


SIZES = [1, 3, 4095, 4097, 8192, 30_001, 5, 65_536, 65_537, 300_003, *[3000] * 40]


def test_staging_memory_is_bounded_and_reused_only_when_idle(small_staging, driver):
    driver.answer("GetFenceStatus", api.NOT_READY)
    round_trips(driver.device, SIZES)
    assert driver.backend._transfers._outgoing.size == driver.backend._transfers._incoming.size == 1 << 16


@pytest.mark.gpu
def test_transfers_of_every_size():
    with using("vulkan"):
        round_trips("vulkan", [1, MIB - 1, 2 * MIB + 3, 19 * MIB, 33 * MIB + 1, 7])


def make_incoherent(driver):
    """The host gets a copy of each mapping, which only a flush or an invalidation brings into step."""
    properties, mappings = driver.backend._device.memory, {}
    for kind in properties.memoryTypes[: properties.memoryTypeCount]:
        kind.propertyFlags &= ~api.MEMORY_PROPERTY_HOST_COHERENT_BIT

    def map_memory(device, handle, offset, size, flags, address):
        result = driver.real["MapMemory"](device, handle, offset, size, flags, address)
        cache = np.full(size, 0xEE, np.uint8)
        mappings[handle.value] = address._obj.value, cache
        address._obj.value = cache.ctypes.data
        return result

    def mover(name, is_flush):
        def move(device, count, ranges):
            part = ranges._obj
            real, cache = mappings[part.memory.value]
            assert part.offset % 256 == part.size % 256 == 0 and part.offset + part.size <= len(cache)
            ends = real + part.offset, cache.ctypes.data + part.offset
            ctypes.memmove(*(ends if is_flush else ends[::-1]), part.size)
            return driver.real[name](device, count, ranges)

        setattr(driver.vk, name, move)

    driver.vk.MapMemory = map_memory
    mover("FlushMappedMemoryRanges", is_flush=True)
    mover("InvalidateMappedMemoryRanges", is_flush=False)
    return mappings


def test_memory_that_isnt_coherent(small_staging, driver):
    mappings = make_incoherent(driver)
    round_trips(driver.device, SIZES)
    function, x = sg.jit(lambda x: [x @ sg.full((n, n), 1.0)[:2] for n in range(2, 9)]), np.ones((2, 2), np.float32)
    for n in range(5):
        assert all((y.numpy() == 2 * n).all() for y in function(x * n))
    assert len(mappings) >= 3 and len(driver.backend._recordings) > 0


def test_memory_types_are_chosen_as_a_graphics_card_needs():
    local, visible, coherent, cached, protected = 1, 2, 4, 8, 32
    flags = [0, local | protected, local, visible | coherent, visible | coherent | cached, local | visible | coherent]
    card = api.PhysicalDeviceMemoryProperties(memoryTypeCount=len(flags))
    for kind, has, heap in zip(card.memoryTypes, flags, [1, 0, 0, 1, 1, 2], strict=False):
        kind.propertyFlags, kind.heapIndex = has, heap
    card.memoryHeaps[0].size, card.memoryHeaps[1].size, card.memoryHeaps[2].size = 8 << 30, 16 << 30, 256 * MIB
    device = type("Device", (), {"memory": card})

    def chosen(purpose, allowed=0xFF, size=MIB):
        return memory._memory_types(device, purpose, allowed, size)

    assert chosen(memory.TENSORS) == [2, 5] and chosen(memory.TENSORS, size=1 << 30) == [2]
    assert chosen(memory.UNIFORMS) == [5, 3, 4] and chosen(memory.UNIFORMS, allowed=0b11111) == [3, 4]
    assert chosen(memory.UPLOADS) == [5, 3, 4] and chosen(memory.DOWNLOADS) == [4, 3, 5]
