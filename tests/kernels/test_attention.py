"""Attention in one launch, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.support import assert_close, kernels_run

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("key_width", "value_width", "masked"), [(32, 32, True), (12, 36, False)])
def test_random_sizes(compute_backend, key_width, value_width, masked):
    rng = np.random.default_rng(key_width)
    for _ in range(5):
        queries, keys = rng.integers(1, 110, 2).tolist()
        shapes = [(queries, key_width), (keys, key_width), (keys, value_width)]
        arrays = [2 * rng.standard_normal((2, 3, *shape), np.float32) for shape in shapes]
        if masked:  # whole tiles of keys are hidden, the first among them
            arrays.append(np.where(np.arange(keys) < rng.integers(0, keys, (2, 1, queries, 1)), -np.inf, 0).astype("f"))
        result, names = kernels_run(sg.nn.scaled_dot_product_attention, *arrays)
        assert "attention" in names
        assert_close(result, F.scaled_dot_product_attention(*(torch.tensor(array).double() for array in arrays)))
