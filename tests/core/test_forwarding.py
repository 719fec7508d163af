import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_close, assert_same, counting, using


@pytest.fixture(autouse=True)
def forwarding(gpu_backend):
    with sg.options(cpu_forward=True, cpu_forward_limit=100):
        yield


def forwarded(function, *args):
    with counting() as change:
        function(*args)
    assert bool(change.forwarded) != bool(change.launches)
    return bool(change.forwarded)


def test_a_chain_stays_on_the_host_and_keeps_its_device():
    boxes = sg.asarray(np.arange(40.0).reshape(10, 4))
    with counting() as change:
        sizes = sg.concat([boxes[:, 2:3] - boxes[:, :1], boxes[:, 3:] - boxes[:, 1:2]], axis=1)
        large = sizes[:, 0] * sizes[:, 1] > 3
        assert large.numpy().all()
    assert change.forwarded == 11 and large.device is boxes.device
    assert (change.launches, change.uploads, change.downloads, change.fallbacks, change.programs_compiled) == (0,) * 5


def test_every_input_and_the_output_must_be_below_the_limit():
    below, at = sg.asarray(np.ones(99)), sg.asarray(np.ones(100))
    assert forwarded(sg.sum, below) and not forwarded(sg.sum, at)
    assert not forwarded(sg.add, np.ones((10, 1)), np.ones((1, 10)))
    assert not forwarded(sg.take, at, [0])
    with sg.options(cpu_forward_limit=101):
        assert forwarded(sg.sum, at)
    with sg.options(cpu_forward=False):
        assert not forwarded(sg.sum, below)


def test_it_never_downloads():
    on_device = sg.asarray(np.ones(100)).sum()
    with counting() as change:
        result = on_device + sg.asarray(1.0)
    assert (change.forwarded, change.downloads, result.item()) == (0, 0, 101)


def test_operations_on_the_result_of_to_device_are_never_forwarded():
    x = sg.asarray([1.0, 2.0])
    pinned = x.to_device(x.device)
    pinned.numpy()
    assert not forwarded(sg.add, pinned, x) and not forwarded(sg.exp, pinned.reshape(2, 1))
    assert forwarded(sg.add, x, x)


def test_a_bad_index_raises_forwarded_or_not():
    for forward in (True, False):
        with sg.options(cpu_forward=forward), pytest.raises(IndexError, match="take"):
            sg.take([10, 20, 30], [-1, 3])


OPERATIONS = {
    "map": lambda x: sg.where(x > 0, x * 3 + 1, x // 2),
    "wrap-around": lambda x: x.astype(sg.int32) * 2**30 + 16777217,
    "reduce": lambda x: x.sum(axis=(1, 3)),
    "argmax": lambda x: x.argmax(axis=2),
    "movement": lambda x: sg.pad(sg.concat([x[..., ::-2], x], axis=3).mT, ((0, 0), (0, 0), (0, 0), (1, 0))),
    "take": lambda x: sg.take(x, [-1, 0], axis=2),
    "matmul": lambda x: x @ x,
    "conv2d": lambda x: sg.nn.conv2d(x.astype(sg.float32), x[..., :2, :2].astype(sg.float32)),
    "pool": lambda x: sg.nn.max_pool2d(x.astype(sg.float32), 2),
    "softmax": sg.nn.softmax,
}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("name", OPERATIONS)
def test_one_rule_serves_every_primitive_and_changes_answers_by_rounding_at_most(name, dtype):
    x = (np.random.default_rng(0).standard_normal((1, 2, 4, 4)) * 4).astype(dtype)
    with counting() as change:
        on_host = OPERATIONS[name](sg.asarray(x))
    assert change.forwarded and not change.launches
    with sg.options(cpu_forward=False):
        on_device = OPERATIONS[name](sg.asarray(x))
    assert on_host.dtype == on_device.dtype
    (assert_close if on_host.dtype.kind == "f" else assert_same)(on_host, on_device)


def test_small_operands_join_a_batch_of_launches(monkeypatch):
    def run():
        total = sg.zeros(4).to_device("webgpu")
        for row in range(20):
            total = total + sg.asarray(rows)[row] * 2
        return total.numpy()

    rows, submits = np.arange(80, dtype=np.float32).reshape(20, 4), []
    with using("webgpu", cpu_forward=True):
        queue = sg.ones(1).device._runtime.backend._queue
        monkeypatch.setattr(queue, "submit", lambda *a, send=queue.submit, **k: submits.append(send(*a, **k)))
        with counting() as change:
            assert_same(run(), 2 * rows.sum(0))
    assert change.launches == 20 and len(submits) <= 5
