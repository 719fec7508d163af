"""Sizes past a loop's, a binding's and a dispatch's limits give right answers, and past the device's a MemoryError."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.options import current_options
from tests.support import assert_close, assert_same, counting, kernels_run, small_integers

PAST_ONE_BINDING = 34_000_000  # float32 values; WebGPU's default binding holds 33,554,432


def limits():
    return sg.asarray(0).device._target(current_options()).limits


def require_room(elements, dtype=sg.float32):
    if not limits().holds(sg.Spec(elements, dtype)):
        pytest.skip(f"this device doesn't hold {elements:,} elements of {dtype} in one tensor")


@pytest.fixture(autouse=True)
def _free_memory(backend):
    yield
    sg.empty_cache()


@pytest.mark.slow
@pytest.mark.gpu
def test_a_sum_of_a_hundred_million_values():
    require_room(10**8)
    pattern = np.random.default_rng(0).random(10**4, np.float32)
    x = sg.broadcast_to(pattern, (10**4, 10**4)).flatten()
    assert_close(x.sum(), pattern.sum(dtype=np.float64) * 10**4, 1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("fast_kernels", [True, False])
def test_a_matmul_with_a_depth_of_200_000(backend, fast_kernels):
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (3, 200_000)), small_integers(rng, (200_000, 5))
    with sg.options(fast_kernels=fast_kernels):
        product, names = kernels_run(sg.matmul, a, b)
        assert ("matmul_tiled" if fast_kernels and backend != "cpu" else "matmul") in names
        assert_same(product, a @ b)
        assert_close(sg.matmul(abs(a) / 7, abs(b) / 3), abs(a.astype(np.float64)) @ abs(b) / 21)


@pytest.mark.slow
@pytest.mark.gpu
def test_a_cumulative_sum_of_ten_million_values():
    require_room(10**7)
    x = np.random.default_rng(0).random(10**7, np.float32)
    np.testing.assert_allclose(sg.cumulative_sum(x).numpy(), np.cumsum(x, dtype=np.float64), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.gpu
def test_a_transform_past_one_binding():
    lines = PAST_ONE_BINDING // 2 // 2048 + 1
    require_room(2048 * lines, sg.complex64)
    signal, gains = np.random.default_rng(0).random(2048, np.float32), np.arange(lines, dtype=np.float32)[:, None]
    spectra = sg.fft.fft(sg.multiply(gains, signal + 0j))
    assert_close(spectra[::83], gains[::83] * np.fft.fft(signal))


@pytest.mark.slow
@pytest.mark.gpu
def test_a_sort_of_ten_million_values():
    require_room(10**7, sg.int64)
    x = np.random.default_rng(0).integers(-(10**5), 10**5, 10**7).astype(np.float32)
    x[::1001] = np.nan
    order = sg.argsort(x).numpy()
    ascending = x[order]
    assert_same(ascending, np.sort(x))
    is_tie = (ascending[1:] == ascending[:-1]) | np.isnan(ascending[:-1])
    assert (np.diff(order)[is_tie] > 0).all()


@pytest.mark.slow
@pytest.mark.gpu
def test_a_scatter_with_two_million_equal_indices():
    rng, picks = np.random.default_rng(0), 2_050_001
    require_room(picks, sg.int64)
    indices = np.where(rng.random(picks) < 0.98, 2, rng.integers(0, 5, picks)).astype(np.int32)
    updates = rng.random(picks, np.float32)
    actual = sg.scatter_add(sg.zeros(5), indices, updates).numpy()
    np.testing.assert_allclose(actual, np.bincount(indices, updates), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.gpu
def test_a_tensor_past_one_binding():
    require_room(PAST_ONE_BINDING)
    assert ((sg.ones(PAST_ONE_BINDING) + 1).numpy() == 2).all()
    x = np.arange(PAST_ONE_BINDING, dtype=np.int32)
    tensor, seam = sg.asarray(x), 2**25
    picks = np.array([0, seam - 1, seam, -1], np.int32)
    assert np.array_equal(tensor[::-1].numpy(), x[::-1])
    assert_same(tensor[picks], x[picks])
    assert_same(tensor[seam - 5 : seam + 5], x[seam - 5 : seam + 5])
    assert sg.searchsorted(tensor, seam + 7).item() == seam + 7
    assert sg.argmax(tensor).item() == PAST_ONE_BINDING - 1


@pytest.mark.gpu
def test_a_batch_past_65_535_groups():
    x = np.random.default_rng(0).integers(-3, 4, (70_000, 2, 2)).astype(np.float32)
    assert_same(sg.ones((70_000, 2, 2)) @ sg.ones((70_000, 2, 2)), np.full((70_000, 2, 2), 2, np.float32))
    assert_same(sg.asarray(x) @ x, x @ x)
    assert_same(sg.asarray(x).mT, x.mT)


@pytest.mark.slow
@pytest.mark.gpu
def test_rows_and_images_past_65_535_groups():
    require_room(70_000 * 64)
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (70_000, 64)), small_integers(rng, (1, 1, 3, 3))
    assert_same(sg.sum(x, axis=1), x.sum(1))
    assert_close(sg.nn.softmax(x), np.exp(x) / np.exp(x).sum(1, keepdims=True))
    images = x.reshape(70_000, 1, 8, 8)
    expected = sum(images[..., i : i + 6, j : j + 6] * w[0, 0, i, j] for i in range(3) for j in range(3))
    assert_same(sg.nn.depthwise_conv2d(images, w), expected)


@pytest.mark.gpu
def test_more_tensors_than_bindings(either_placement):
    rng, device = np.random.default_rng(0), sg.asarray(0).device
    arrays = [small_integers(rng, (3, 5)) for _ in range(40)]
    tensors = [sg.asarray(array).to_device(device) for array in arrays]
    assert_same(sg.concat(tensors, axis=1), np.concat(arrays, axis=1))
    assert_same(sg.jit(lambda parts: sum(parts[1:], parts[0]))(tensors[:20]), sum(arrays[1:20], arrays[0]))


TOO_LARGE = {
    "fill": lambda: sg.ones((2**20, 2**20)),
    "broadcast": lambda: sg.ones((2**20, 1)) + sg.ones((1, 2**20)),
    "matmul": lambda: sg.ones((2**20, 1)) @ sg.ones((1, 2**20)),
    "take": lambda: sg.take(sg.ones((1, 2**20)), sg.zeros(2**20, dtype=int), axis=0),
    "random": lambda: sg.random.bits(sg.random.key(0), 2**40),
    "traced": lambda: sg.jit(lambda x: sg.broadcast_to(x, (2**20, 2**20)))(sg.ones(1)),
}


@pytest.mark.gpu
@pytest.mark.parametrize("make", TOO_LARGE.values(), ids=TOO_LARGE)
def test_past_the_limit_there_is_a_memory_error_before_any_allocation(gpu_backend, make):
    survivor = sg.ones(3) + 1
    with counting() as change, pytest.raises(MemoryError, match=f"{2**42:,} bytes.*limit.*{limits().max_bytes:,}"):
        make()
    assert change.bytes_in_use + change.bytes_pooled < 2**25
    assert (survivor + 1).tolist() == [3, 3, 3]
