"""`numpy_later` gives the values that a tensor had, whatever happens before they are asked for."""

import gc

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_same, counting, runtime

pytestmark = pytest.mark.gpu


def test_later_updates_and_other_reads_change_nothing(backend):
    x, reads = sg.zeros(100_000).to_device(sg.ones(1).device), []
    for _ in range(4):
        x += 1
        reads.append(x.numpy_later())
    assert x.sum().item() == 400_000
    del x
    sg.empty_cache()
    for number in (2, 0, 3, 1, 2):
        assert_same(reads[number](), np.full(100_000, number + 1, np.float32))


@pytest.mark.parametrize("shape", [(), (0, 3), (3,), (5, 7)])
@pytest.mark.parametrize("dtype", [np.float16, np.uint8, np.int64])
def test_the_array_is_the_callers(backend, shape, dtype):
    x = sg.ones(shape, dtype=dtype) * 2
    array = x.numpy_later()()
    assert_same(array, np.full(shape, 2, dtype))
    array[...] = 0
    assert_same(x.numpy_later()(), np.full(shape, 2, dtype))


def test_it_is_one_download_and_keeps_no_device_memory(gpu_backend):
    gc.collect()
    with counting() as change:
        read = (sg.arange(100_000) + 1).numpy_later()
    assert change.downloads == 1 and change.bytes_in_use == 0 and read()[-1] == 100_000


def test_a_read_that_is_never_ended_holds_nothing_up(gpu_backend):
    for number in range(100):
        (sg.arange(4) + number).numpy_later()
    assert (sg.arange(4) * 2).tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("gpu_backend", ["vulkan", "webgpu"], indirect=True)
def test_the_queue_is_not_drained(gpu_backend, monkeypatch):
    x = sg.arange(4) + 1
    y = (x * 2).numpy()
    monkeypatch.setattr(runtime().backend.pace, "wait_until_idle", lambda _: pytest.fail("it waited for all"))
    read = x.numpy_later()
    for _ in range(300):  # more than a batch
        later = x * 2
    assert read().tolist() == [1, 2, 3, 4]
    monkeypatch.undo()
    assert_same(later, y)


def test_a_traced_tensor_has_nothing_to_read(on_cpu):
    with pytest.raises(sg.TracingError, match="can't read a traced tensor"):
        sg.jit(lambda x: x.numpy_later()())(sg.ones(2))
