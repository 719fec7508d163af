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


TABLE = np.arange(64, dtype=np.float32).reshape(8, 8)


def uploads_of(views, table):
    """Of one round, in which each view meets a tensor on the device."""
    zero = sg.asarray(0.0).to_device(table.device)
    with counting() as change:
        for view in views:
            assert_same(view(table) + zero, view(TABLE))
    return change.uploads


@pytest.mark.gpu
@pytest.mark.parametrize(
    "views", [[lambda x: x.T], [lambda x: x[:, :2], lambda x: x[:, 2:4], lambda x: x.reshape(4, 16)[:, :2]]]
)
def test_a_view_of_a_host_tensor_is_uploaded_once(views):
    table = sg.asarray(TABLE)
    assert [uploads_of(views, table) for _ in range(3)] == [len(views), 0, 0]
    table += 1
    assert_same(views[0](table) + sg.zeros(()).to_device(table.device), views[0](TABLE + 1))


def test_kept_views_hold_no_more_than_their_source_and_end_with_it():
    table, halves = sg.asarray(TABLE), [lambda x, at=at: x[at : at + 4] for at in range(5)]
    assert [uploads_of(halves, table) for _ in range(2)] == [5, 3]
    before = sg.stats().bytes_in_use
    del table
    assert sg.stats().bytes_in_use < before


def test_a_kept_view_is_not_updated_in_place():
    values = np.arange(4096, dtype=np.float32).reshape(2, -1)
    with sg.options(cpu_forward_limit=8192):
        table, one = sg.asarray(values), sg.ones(1).to_device(sg.ones(1).device)
        step = sg.jit(lambda row: row.__iadd__(one))
        for _ in range(3):
            first, second = table[0], table[1]
            assert_same(first * one + second * one, values.sum(0))
            first[:1] = one
            step(second)
            assert_same(sg.stack([first[0], second[0]]), np.float32([1, 2049]))
            del first, second
