"""Faults that users of similar libraries met, with CPU forwarding off and on."""

import numpy as np
import pytest

import shadergrad as sg
from tests.ops.strategies import assert_agrees
from tests.support import assert_same

pytestmark = pytest.mark.gpu
nan, inf = np.nan, np.inf


def test_integers_never_pass_through_floats(either_placement):
    assert (sg.asarray([16777217, 2147483646]) + 1).tolist() == [16777218, 2147483647]
    assert sg.sum(np.full(70_001, 255, np.uint8)).item() == 17850255
    assert sg.sum(sg.full(70_001, 255)).item() == 17850255
    assert (sg.asarray([2**62 + 1, -(2**62) - 1], dtype=sg.int64) // 3).tolist() == [
        (2**62 + 1) // 3,
        (-(2**62) - 1) // 3,
    ]


@pytest.mark.parametrize("dtype", [sg.int32, sg.float32], ids=str)
def test_built_ins_at_the_edges(either_placement, dtype):
    def tensor(*values):
        return sg.asarray(values, dtype=dtype)

    assert sg.tanh(tensor(-100, 100)).tolist() == [-1, 1]
    assert (tensor(-3, -2, 0) ** tensor(2, 3, 0)).tolist() == [9, -8, 1]
    assert (tensor(-7, 7) // tensor(2, -2)).tolist() == [-4, -4]
    assert (tensor(-7, 7) % tensor(2, -2)).tolist() == [1, -1]


def test_nan_is_never_lost(either_placement):
    x = sg.asarray([1, nan, 3])
    for result in (x.max(), x.min(), sg.maximum(nan, 0), sg.minimum(0, x)[1], sg.clip(x, 0, 2)[1], sg.sign(x)[1]):
        assert np.isnan(result.item())
    assert (x.argmax().item(), x.argmin().item()) == (1, 1)
    assert (x != x).tolist() == [False, True, False]
    assert_same(sg.nn.relu(x), np.float32([1, nan, 3]))
    assert_same(sg.nn.sigmoid(sg.asarray([-inf, nan, inf])), np.float32([0, nan, 1]))


@pytest.mark.parametrize("length", [4, 301])
def test_nan_and_infinity_spoil_their_row_of_a_softmax_and_no_other(backend, length):
    x = np.zeros((4, length), np.float32)
    x[:, 1] = nan, inf, -inf, 0
    for function in (sg.nn.softmax, sg.nn.log_softmax):
        assert np.isnan(function(x).numpy())[:, 0].tolist() == [True, True, False, False]
    assert np.isnan(sg.nn.softmax(x).numpy()[:2]).all()


@pytest.mark.parametrize("queries", [1, 40])
def test_a_nan_in_a_key_spoils_its_head_of_attention_and_no_other(backend, queries):
    q, k, v = (np.ones((1, 2, length, 32), np.float32) for length in (queries, 70, 70))
    k[0, 0, 5, 3] = nan
    spoilt, sound = sg.nn.scaled_dot_product_attention(q, k, v).numpy()[0]
    assert np.isnan(spoilt).all()
    np.testing.assert_allclose(sound, 1, rtol=1e-5)


def test_empty_tensors(either_placement):
    assert_same(sg.concat([sg.ones((2, 0)), sg.ones((2, 3))], axis=1), np.ones((2, 3), np.float32))
    sg.full((2, 3), 7.0).numpy()  # leaves a dirty buffer in the pool
    assert_same(sg.ones((2, 0)) @ sg.ones((0, 3)), np.zeros((2, 3), np.float32))
    assert_same(sg.exp(sg.ones((0, 3))).sum(0), np.zeros(3, np.float32))
    assert np.isnan(sg.mean(sg.ones(0)).item())


def test_a_python_exponent_of_a_half_is_still_a_power(either_placement):
    assert_agrees(sg.asarray([-inf, -0.0, -1, 9]) ** 0.5, np.float32([inf, 0, nan, 3]))


@pytest.mark.parametrize("name", ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"])
def test_comparing_with_an_integer_out_of_range(either_placement, name):
    for x, number in ((np.uint8([0, 255]), -1), (np.uint8([0, 255]), 256), (np.int32([-1, 1]), -(2**70))):
        assert_same(getattr(sg, name)(x, number), getattr(np, name)(x, number))
        assert_same(getattr(sg, name)(number, x), getattr(np, name)(number, x))


def test_casts_from_floats_saturate(either_placement):
    x = sg.asarray([nan, inf, -inf, -1.9, 3e9])
    assert x.astype(sg.int32).tolist() == [0, 2**31 - 1, -(2**31), -1, 2**31 - 1]
    assert x.astype(sg.int64).tolist() == [0, 2**63 - 1, -(2**63), -1, 3_000_000_000]


def test_variance_without_degrees_of_freedom_is_nan(either_placement):
    assert np.isnan(sg.var(sg.asarray([1.0, 2.0]), correction=2).item())
