"""Attention in one launch, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.support import assert_close, has_matrices, kernels_run, limits

pytestmark = pytest.mark.gpu


@pytest.mark.costly
@pytest.mark.parametrize(("key_width", "value_width", "masked"), [(32, 32, True), (12, 36, False)])
def test_random_sizes(compute_backend, key_width, value_width, masked):
    rng = np.random.default_rng(key_width)
    for _ in range(5):
        queries, keys = rng.integers(5, 110, 2).tolist()
        shapes = [(queries, key_width), (keys, key_width), (keys, value_width)]
        arrays = [2 * rng.standard_normal((2, 3, *shape), np.float32) for shape in shapes]
        if masked:  # whole tiles of keys are hidden, the first among them
            arrays.append(np.where(np.arange(keys) < rng.integers(0, keys, (2, 1, queries, 1)), -np.inf, 0).astype("f"))
        result, names = kernels_run(sg.nn.scaled_dot_product_attention, *arrays)
        assert ("attention" in names) == (4 + masked <= limits().bindings)
        assert_close(result, F.scaled_dot_product_attention(*(torch.tensor(array).double() for array in arrays)))


def attend(queries, keys, key_width, value_width, dtype=np.float32):
    """Checks a masked attention against PyTorch's, and tells whether it ran in one kernel."""
    rng = np.random.default_rng([keys, key_width, value_width])
    shapes = [(queries, key_width), (keys, key_width), (keys, value_width)]
    arrays = [rng.standard_normal((2, *shape), np.float32).astype(dtype) for shape in shapes]
    arrays.append(np.where(rng.random((queries, keys)) < 0.3, -1e9, 0).astype(np.float32))
    result, names = kernels_run(sg.nn.scaled_dot_product_attention, *arrays)
    expected = F.scaled_dot_product_attention(*(torch.tensor(array).double() for array in arrays))
    assert result.dtype == dtype
    assert_close(result, expected, 1e-5 if dtype == np.float32 else 1e-3)
    return ("attention_cooperative" if has_matrices(result.dtype) else "attention") in names


def has_room(key_width, value_width):
    """For the smallest tile's three arrays in shared memory, and the kernel's five bindings."""
    widest = max(key_width, value_width) // 4
    quads = 16 * (key_width // 4 + 8) + 32 * (widest | (widest % 8 > 0))
    return 16 * quads <= limits().shared_bytes and limits().bindings >= 5


@pytest.mark.costly
@pytest.mark.parametrize(
    ("key_width", "value_width", "dtype"),
    [(4, 4, "f4"), (64, 64, "f4"), (64, 64, "f2"), (80, 80, "f4"), (4, 128, "f4"), (100, 8, "f4"), (128, 128, "f4")],
)
def test_widths_up_to_the_limit(compute_backend, key_width, value_width, dtype):
    assert attend(33, 70, key_width, value_width, np.dtype(dtype)) == has_room(key_width, value_width)


@pytest.mark.parametrize(("key_width", "value_width"), [(132, 4), (4, 132), (256, 256), (30, 32), (32, 30)])
def test_widths_past_the_limit_or_between_quads(backend, key_width, value_width):
    assert not attend(33, 70, key_width, value_width)


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "width", "fits"), [(160_000, 4, True), (160_001, 4, False), (54_848, 96, True)])
def test_the_most_keys(compute_backend, keys, width, fits):
    assert attend(17, keys, width, width) == (fits and has_room(width, width))


def test_a_single_query_streams_its_keys(compute_backend):
    rng = np.random.default_rng(3)
    arrays = [
        rng.standard_normal(shape, np.float32) for shape in [(2, 4, 1, 8), (2, 2, 300, 8), (2, 2, 300, 20), (300,)]
    ]
    result, names = kernels_run(sg.nn.scaled_dot_product_attention, *arrays, enable_gqa=True)
    assert ("attention_decode" in names) == (limits().bindings >= 5)
    q, k, v, mask = map(torch.tensor, arrays)
    assert_close(result, F.scaled_dot_product_attention(q, k, v, mask[None], enable_gqa=True))
