import gc
import sys
import weakref

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core import engine
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.core.runtime import programs
from shadergrad.core.runtime.pool import bucket
from tests.support import counting, forget_programs, run_on, runtime, using

MIB = 1 << 20


def mebibytes(count, value=1.0):
    return sg.full(int(count * MIB) // 4, value)


@pytest.fixture
def in_use(gpu_backend):
    """What other tests still hold."""
    gc.collect()
    sg.empty_cache()
    return sg.stats().bytes_in_use


def test_a_block_wastes_an_eighth_at_most():
    assert all(size <= bucket(size) <= size * 1.125 + 256 for size in (0, 1, 255, 257, 4097, MIB + 1, 3 << 31))


def test_the_option_caps_memory_and_tensors_stay_valid(in_use):
    with sg.options(memory_limit=in_use + 4 * MIB):
        kept = mebibytes(2, 3.0)
        for size in (1, 1.25, 1.5, 2):  # these fit only if the pool lets the earlier ones go
            mebibytes(size)
        for attempt in (lambda: mebibytes(3), lambda: sg.jit(lambda x: (x + 1, x * x))(kept)):
            with pytest.raises(MemoryError, match=r"^\w+: [\d,]+ more bytes .* memory_limit="):
                attempt()
        assert sg.stats().peak_bytes <= in_use + 4 * MIB
        assert ((kept + 1).numpy() == 4).all()


@pytest.mark.gpu
def test_a_block_that_died_in_a_reference_cycle_is_fit_for_reuse(in_use):
    cycle = [sg.ones(1000)]
    cycle.append(cycle)
    sg.synchronize()
    del cycle
    gc.collect()
    assert sg.stats().bytes_pooled >= 4000
    assert ((sg.asarray(np.ones(1000)) + 1).numpy() == 2).all()


def test_a_failed_upload_keeps_the_host_copy(in_use):
    x = sg.asarray(np.ones(MIB // 4, np.float32))
    with sg.options(memory_limit=in_use + 1), pytest.raises(MemoryError):
        x + 1
    assert ((x + 1).numpy() == 2).all()


def test_on_exhaustion_the_pool_and_dead_cycles_are_freed_before_giving_up(in_use, monkeypatch):
    pool, original = runtime().pool, runtime().backend.allocate

    def small_device(kind, capacity):
        if pool.bytes_in_use + pool.bytes_pooled + capacity > in_use + 4 * MIB:
            raise MemoryError("out of memory")
        return original(kind, capacity)

    monkeypatch.setattr(runtime().backend, "allocate", small_device)
    kept, cycle = mebibytes(1, 5.0), [mebibytes(1)]
    cycle.append(cycle)
    del cycle
    mebibytes(1.5)
    assert (mebibytes(3).numpy() == 1).all()
    with pytest.raises(MemoryError):
        mebibytes(3.5)
    assert (kept.numpy() == 5).all()


@pytest.mark.hazardous
@pytest.mark.parametrize("name", ["webgpu", "opengl-fragment"])
def test_a_block_that_the_driver_refuses_is_a_memory_error(name, monkeypatch):
    with using(name):
        backend, x = runtime().backend, sg.ones(3)
        with pytest.raises(MemoryError, match="out of memory"):
            if name == "webgpu":
                runtime().call(backend._create_buffer, backend.device.limits["max-buffer-size"] + 4, 0x80)
            else:  # moderngl itself doesn't raise for a texture that is too large
                monkeypatch.setattr(backend, "_texture_size", 1 << 18)
                runtime().call(backend.allocate, "f4", 16 << 36)
        assert (x + 1).tolist() == [2, 2, 2]


def test_past_the_devices_limit_the_error_names_size_and_limit(gpu_backend):
    with counting() as change, pytest.raises(MemoryError, match=r"10,000,000,000 elements.* limit .* \d"):
        sg.asarray(np.ones((100_000, 1))) + sg.asarray(np.ones(100_000))
    assert change.uploads == 0


def test_caches_level_off_as_shapes_grow(either_placement):
    def sums(sizes):
        assert [sg.ones((n, n + 1)).sum().item() for n in sizes] == [n * (n + 1) for n in sizes]

    sg.empty_cache()
    sums(range(10, 501, 7))
    with counting() as change:
        sums(range(13, 501, 7))
    assert change.programs_compiled == 0 and change.bytes_in_use <= 0
    assert sg.stats().bytes_pooled <= 16 * MIB


@pytest.mark.slow
def test_the_pool_holds_at_most_twice_the_peak():
    code = """
        for n in range(16, 64):
            sg.ones(n << 16)
        print(sg.stats().peak_bytes)
    """
    assert int(run_on("webgpu", code)) <= 2 * 16 * MIB


def test_programs_are_bounded_and_an_evicted_one_still_runs(gpu_backend, monkeypatch):
    monkeypatch.setattr(programs, "MAX_PROGRAMS", 2)
    forget_programs()
    x, first = sg.asarray([4.0]), sg.jit(sg.sqrt)
    first(x)
    assert [function(x).item() for function in (sg.negative, sg.square, sg.floor, first)] == [-4, 16, 4, 2]
    assert len(runtime().programs) == 2


def test_tables_that_eager_calls_keep_are_bounded_and_can_be_freed(in_use, monkeypatch, scratch_registry):
    monkeypatch.setattr(engine, "MAX_CACHED_BYTES", MIB)
    shift = Primitive("shift", like_first_input, decompose=lambda n, x: x + np.full(x.shape, n, np.float32))
    x = mebibytes(0.5)
    for n in range(12):
        assert (engine.apply(shift, n, x).numpy() == n + 1).all()
    assert in_use + MIB <= sg.stats().bytes_in_use <= in_use + 2 * MIB
    sg.empty_cache()
    assert sg.stats().bytes_in_use == in_use + x.nbytes


def test_reference_counting_alone_frees_a_model_and_its_weights(in_use):
    def run():
        w = sg.asarray(np.ones((512, 512), np.float32))
        function = sg.jit(lambda x: x + w.T)
        function(np.ones(512))
        assert sg.stats().bytes_in_use >= in_use + MIB
        return weakref.ref(w._value.storage)

    gc.disable()
    try:
        assert run()() is None and sg.stats().bytes_in_use == in_use
    finally:
        gc.enable()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_thousand_calls_over_a_thousand_shapes_leave_memory_flat(backend):
    code = """
        import gc
        from pathlib import Path

        function = sg.jit(lambda x: x * 2 + 1)
        for round in range(10):
            for n in range(1, 1001):
                x = sg.asarray(np.ones((n, 3), np.float32))
                # A new scalar each time, and more shapes than a function keeps traces.
                y = function(x) if n % 10 == round else x + (2 + 1000 * round + n)
                if n % 50 == 0:
                    assert y.numpy().min() >= 3
            sg.synchronize()
            gc.collect()
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
            print(resident, sg.stats().bytes_in_use + sg.stats().bytes_pooled, sg.stats().programs_compiled)
    """
    rounds = np.array([line.split() for line in run_on(backend, code).splitlines()], int)
    host, device, compiled = rounds[-1] - rounds[5]  # the cache of calls is full after five rounds
    assert host < 4 * MIB and device <= 0 and compiled == 0
