"""Where a tensor's data lives, who may change it, and what the counters say about both."""

import gc
import math
import time

import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_same, counting, small_integers, using


def test_upload_is_lazy_and_happens_once(gpu_backend):
    with counting() as change:
        x = sg.asarray(np.ones((300, 300), np.float32))
        assert x.reshape(-1).numpy().sum() == 90_000
    assert (change.uploads, change.downloads, change.launches) == (0, 0, 0)
    with counting() as change:
        y = x + x
        x.reshape(-1) * y.reshape(-1)
    assert (change.uploads, change.downloads, change.launches) == (1, 0, 2)
    with counting() as change:
        assert y.numpy().sum() == 180_000
    assert change.downloads == 1


def test_to_device_uploads_at_once(gpu_backend):
    x = sg.asarray([1.0])
    with counting() as change:
        x.to_device(x.device)
    assert change.uploads == 1


def test_dropping_a_tensor_frees_its_memory_for_the_next(gpu_backend):
    gc.collect()
    sg.empty_cache()
    before = sg.stats()
    x = sg.full(250_000, 1.0)
    held = sg.stats().bytes_in_use - before.bytes_in_use
    assert 1_000_000 <= held <= 1_125_000 and before.bytes_pooled == 0
    del x
    assert (sg.stats().bytes_in_use, sg.stats().bytes_pooled) == (before.bytes_in_use, held)
    x = sg.full(250_001, 2.0)
    assert sg.stats().bytes_pooled == 0
    del x
    sg.empty_cache()
    assert (sg.stats().bytes_in_use, sg.stats().bytes_pooled) == (before.bytes_in_use, 0)


def test_stats_are_a_snapshot_of_integers_for_one_device(gpu_backend):
    before = sg.stats()
    sg.asarray([1.0], device="cpu") + 1
    assert sg.stats().launches == before.launches
    sg.asarray([1.0]) + 1
    sg.synchronize()
    assert sg.stats().launches == before.launches + 1
    assert {type(value) for value in vars(before).values()} == {int}


@pytest.mark.gpu
def test_profile_has_a_record_for_each_launch(backend):
    x = sg.asarray(np.ones((64, 64), np.float32))
    replay = sg.jit(lambda x: sg.exp(x @ x / 64).sum())
    start = time.perf_counter()
    with sg.profile() as outer, counting() as change:
        x + 1
        with sg.profile() as inner:
            total = replay(x)
    elapsed = (time.perf_counter() - start) * 1e3
    x + 1
    assert len(outer.kernels) == change.launches and outer.kernels[1:] == inner.kernels
    assert all(record.name and record.backend == x.device.backend and record.ms >= 0 for record in outer.kernels)
    assert 0 < sum(record.ms for record in outer.kernels) <= elapsed
    assert total.item() == pytest.approx(4096 * math.e, 1e-5)


@pytest.mark.parametrize("size", [4, 100_000])
def test_numpy_arrays_are_never_shared(either_placement, size):
    source = np.ones(size, np.float32)
    x = sg.asarray(source)
    source[:] = 7
    y = x + 1
    for tensor, value in ((x, 1), (y, 2), (x.reshape(2, -1), 1), (x[:2], 1)):
        tensor.numpy()[...] = 9
        np.asarray(tensor)[...] = 9
        assert (tensor.numpy() == value).all()
    with pytest.raises(ValueError, match="copy=False"):
        sg.asarray(source, copy=False)


def test_assignment_changes_one_tensor_object_only(either_placement):
    x = sg.asarray([1.0, 2.0, 3.0])
    alias, others = x, [sg.asarray(x), x[:], x.reshape(3), x.to_device(x.device), x.astype(sg.float32)]
    x += 1
    x[0] = 9
    assert alias.tolist() == [9, 3, 4]
    assert [other.tolist() for other in others] == [[1, 2, 3]] * len(others)
    part = x[1:]
    part[0] = 0
    assert x.tolist() == [9, 3, 4]


@pytest.mark.gpu
def test_the_second_call_equals_the_first(either_placement):
    rng = np.random.default_rng(0)
    image, kernel = small_integers(rng, (1, 3, 5, 7)), small_integers(rng, (2, 3, 1, 1))
    x, w = sg.asarray(image), sg.asarray(kernel)
    for convolve in (sg.nn.conv2d, sg.jit(sg.nn.conv2d)):
        for result in [convolve(x, w) for _ in range(3)]:
            assert_same(result, np.einsum("nchw,oc->nohw", image, kernel[..., 0, 0]))
    assert_same(x + 0, image)


@pytest.mark.gpu
def test_shapes_that_differ_never_share_a_wrong_shader(either_placement):
    rng = np.random.default_rng(0)
    shapes = [((4, 4), (4, 4)), ((4, 4), (4, 1)), ((1, 4), (4, 4)), ((3, 5), (5, 7)), ((2, 1, 3, 5), (4, 5, 2))]
    for uniforms in (True, False):
        with sg.options(shape_uniforms=uniforms):
            for index in [*rng.permutation(5), *rng.permutation(5)]:
                a, b = (small_integers(rng, shape) for shape in shapes[index])
                assert_same(sg.matmul(a, b), a @ b)


def test_equal_python_numbers_never_share_a_cached_call(either_placement):
    x = sg.asarray([1], dtype=sg.int32)
    assert [(x * number).dtype for number in (1, 1.0, True)] == [sg.int32, sg.float32, sg.int32]
    assert [np.signbit(sg.full(1, zero).item()) for zero in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize(
    ("call", "kind", "name"),
    [
        (lambda x: x + sg.ones(4), ValueError, "add"),
        (lambda x: x @ x, ValueError, "matmul"),
        (lambda x: x.reshape(7), ValueError, "reshape"),
        (lambda x: x.sum(axis=2), ValueError, "sum"),
        (lambda x: x & x, TypeError, "bitwise_and"),
        (lambda x: sg.concat([x, x.T]), ValueError, "concat"),
        (lambda x: sg.take(x, [6]), IndexError, "take"),
        (lambda x: sg.nn.conv2d(x.reshape(1, 2, 3, 1), sg.ones((1, 3, 1, 1))), ValueError, "conv2d"),
    ],
)
def test_errors_are_the_same_everywhere(either_placement, call, kind, name):
    def message(function):
        with pytest.raises(kind, match=f"^{name}") as caught:
            function(sg.asarray(np.ones((2, 3))))
        return str(caught.value)

    with using("cpu"):
        expected = message(call)
    assert message(call) == message(sg.jit(call)) == expected
