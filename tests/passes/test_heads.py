"""Attention reads its heads in place, from one merged product."""

import math

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.primitives.movement import Slice
from shadergrad.primitives.views import View
from tests.onnx.building import floats
from tests.support import assert_close, assert_same, kernels_run, limits

pytestmark = pytest.mark.gpu

HEADS, WIDTH = 3, 24
WEIGHTS = [weights / 4 for weights in floats(3, WIDTH, WIDTH)]
BIASES = list(floats(3, WIDTH))
attend = sg.nn.scaled_dot_product_attention


def split(x):
    return x.reshape(*x.shape[:2], HEADS, -1).transpose(0, 2, 1, 3)


def joined(x):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def projected(x, index):
    return split(x @ WEIGHTS[index] + BIASES[index])


def self_attention(x):
    return joined(attend(*(projected(x, index) for index in range(3))))


def written_out_with_a_mask(x):
    q, k, v = (projected(x, index) for index in range(3))
    return joined(sg.nn.softmax(q @ k.mT / 3 + x[:, None, None, :, 0]) @ v)


def cross_attention(x):
    memory = x[:, 1:] * 2
    return joined(attend(projected(x, 0), split(memory @ WEIGHTS[1]), projected(memory, 2)))


def packed(x):
    q, k, v = sg.unstack((x @ np.hstack(WEIGHTS)).reshape(*x.shape[:2], 3, HEADS, -1).transpose(2, 0, 3, 1, 4))
    return sg.nn.relu(joined(attend(q, k[:, :, ::-2], v[:, :, ::-2])))


def launches(function, x):
    """Those of a replay, whose result is checked against float64 on the CPU."""
    with sg.options(device="cpu"):
        expected = function(sg.asarray(x, dtype=np.float64)).numpy()
    replay = sg.jit(function)
    replay(x)
    result, names = kernels_run(replay, x)
    assert_close(result, expected)
    return names


@pytest.mark.parametrize("shape", [(1, 5), (2, 37), (3, 3)], ids=str)
@pytest.mark.parametrize("function", [self_attention, written_out_with_a_mask, packed])
def test_one_product_and_no_copies(compute_backend, function, shape):
    names = launches(function, floats(*shape, WIDTH))
    has_bindings = limits().bindings >= 5 or function is not written_out_with_a_mask
    assert (names == ["matmul_tiled", "attention" if shape[1] > 4 else "attention_decode"]) == has_bindings


def test_rows_that_see_nothing_are_zeroed_without_a_copy(compute_backend):
    visible = np.tri(9, k=-1, dtype=bool)

    def masked(x):
        return joined(attend(*(projected(x, index) for index in range(3)), visible))

    names = launches(masked, floats(2, 9, WIDTH))
    assert (names == ["matmul_tiled", "attention"]) == (limits().bindings >= 6)


def test_only_projections_of_one_input_are_merged(compute_backend):
    assert launches(cross_attention, floats(2, 9, WIDTH)).count("matmul_tiled") == 2


NEED_COPIES = {
    "rows that start inside a quad": lambda x: attend(x[..., 1:9], x[..., 2:10], x[..., 3:11]),
    "transposed rows": lambda x: attend(x.mT, x.mT, x.mT).mT,
    "three batch strides": lambda x: attend(*[x.reshape(2, 2, 2, 6, 8).transpose(2, 1, 0, 3, 4)] * 3),
    "a result read twice": lambda x: joined(y := attend(*[split(x)] * 3)) + y.reshape(x.shape),
    "a gate for each head": lambda x: joined(attend(*[split(x)] * 3) * split(x)[..., :1]),
    "a map of a result read twice": lambda x: joined(sg.exp(y := attend(*[split(x)] * 3))) + y.reshape(x.shape),
    "two transposes of the result": lambda x: joined(attend(*[split(x)] * 3)).reshape(4, 4, -1).transpose(1, 0, 2),
    "keys that are wanted too": lambda x: self_attention(x) + joined(projected(x, 1)),
    "shared key heads": lambda x: attend(split(x), *[x[:, None, :, :8]] * 2, enable_gqa=True),
    "a bias for each row": lambda x: attend(*[x @ weights + BIASES[0][:8, None] for weights in WEIGHTS]),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", NEED_COPIES)
def test_other_arrangements(compute_backend, name):
    assert "attention" in launches(NEED_COPIES[name], floats(2, 8, WIDTH))


def test_a_replaced_kernel_still_runs(compute_backend, scratch_registry):
    sg.register_kernel("attention", compute_backend.partition("-")[0])(lambda call, q, k, v: v * 0 + 7)
    assert_same(sg.jit(self_attention)(floats(2, 5, WIDTH)), np.full((2, 5, WIDTH), 7, np.float32))


def test_views_agree_with_numpy():
    rng, reshapes = np.random.default_rng(0), 0
    for _ in range(500):
        shape = tuple(rng.choice([1, 2, 3, 4, 6], 3).tolist())
        order, steps = rng.permutation(3).tolist(), rng.choice([1, 1, 1, 2, -1], 3).tolist()
        array = np.arange(math.prod(shape)).reshape(shape).transpose(order)
        starts = tuple((size - 1) * (step < 0) for size, step in zip(array.shape, steps, strict=True))
        array = array[tuple(slice(None, None, step) for step in steps)]
        view = View.whole(shape).transposed(order).sliced(Slice(starts, tuple(steps), array.shape))
        rows = int(rng.choice([size for size in range(1, array.size + 1) if array.size % size == 0]))
        view, wanted = view.reshaped((rows, array.size // rows)), array.reshape(rows, -1)
        assert (view is not None) == np.shares_memory(wanted, array)
        if view is not None:
            assert_same(view.start + np.tensordot(view.strides, np.indices(view.shape), 1), wanted)
            reshapes += 1
    assert 100 < reshapes < 400
