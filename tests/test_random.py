import itertools

import numpy as np
import pytest
from scipy import special, stats

import shadergrad as sg
from shadergrad import random
from tests.support import assert_same, counting

N = 20_000


def on_cpu(draw, seed):
    with sg.options(device="cpu"):
        return draw(random.key(seed)).numpy()


@pytest.mark.gpu
def test_the_known_answer_of_threefry(backend):
    """Threefry-2x32-20 of a zero key and a zero counter, from Random123's test vectors."""
    assert random.split(random.key(0))[0].tolist() == [0x6B200159, 0x99BA4EFE]
    assert random.bits(random.key(0)).item() == 0x6B200159 ^ 0x99BA4EFE


DRAWS = {
    "split": lambda key: random.split(key, (3, 5)),
    "fold_in": lambda key: random.fold_in(key, -7),
    "bits": lambda key: random.bits(key, (7, 143)),
    "bytes": lambda key: random.bits(key, 1001, sg.uint8),
    "uniform": lambda key: random.uniform(key, 1001),
    "halves": lambda key: random.uniform(key, 1001, sg.float16),
    "bernoulli": lambda key: random.bernoulli(key, 0.3, 1001),
    "randint": lambda key: random.randint(key, 1001, -(2**30), 2**31),
    "permutation": lambda key: random.permutation(key, 2001),
    "empty": lambda key: random.uniform(key, (0, 3)),
}


@pytest.mark.gpu
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_every_backend_gives_the_same_bits(gpu_backend, draw):
    seed = 0x1234_5678_9ABC_DEF0
    assert_same(draw(random.key(seed)), on_cpu(draw, seed))


@pytest.mark.gpu
def test_normal_is_the_inverse_distribution_function_of_its_bits(backend):
    key = random.key(1)
    probabilities = ((random.bits(key, N).numpy() >> 8) | 1) / 2**24
    np.testing.assert_allclose(random.normal(key, N).numpy(), special.ndtri(probabilities), rtol=1e-5, atol=1e-6)


def test_categorical_follows_the_softmax(backend):
    logits = np.array([[0, 1, -np.inf, 2], [0, 0, 0, 0]], np.float32)
    draws = random.categorical(random.key(2), logits.T, axis=0, shape=(3000, 2)).numpy()
    for column, row in zip(draws.T, logits, strict=True):
        np.testing.assert_allclose(np.bincount(column, minlength=4) / 3000, special.softmax(row), atol=0.03)
    assert 2 not in draws[:, 0]


def test_a_replay_draws_fresh_numbers(backend):
    @sg.jit
    def step(key, counter, rate):
        key, subkey = random.split(key)
        return key, random.bernoulli(random.fold_in(subkey, counter), rate, 64)

    key, seen = random.key(3), set()
    step(key, np.int32(0), 0.1)
    with counting() as change:
        for counter in range(5):
            previous, (key, mask) = key, step(key, np.int32(counter), 0.5)
            seen.add(mask.numpy().tobytes())
    assert (len(seen), change.programs_compiled) == (5, 0)
    assert_same(mask, random.bernoulli(random.fold_in(random.split(previous)[1], 4), 0.5, 64))


def test_keys(backend):
    key = random.key(5)
    assert_same(random.fold_in(key, 9), random.split(key, 10)[9])
    assert_same(random.key(sg.asarray(-5)), random.key(-5))
    assert_same(random.key(sg.asarray(2**40 + 1, dtype=sg.int64)), random.key(2**40 + 1))


def test_randint_with_tensor_bounds(backend):
    draws = random.randint(random.key(6), (200, 3), sg.asarray([-2, 5, 7]), sg.asarray([1, 6, 7])).numpy()
    assert [set(column.tolist()) for column in draws.T] == [{-2, -1, 0}, {5}, {7}]


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda key: random.uniform(key, N), stats.uniform()),
        (lambda key: random.uniform(key, N, sg.float64, -1.0, 3.0), stats.uniform(-1, 4)),
        (lambda key: random.normal(key, N), stats.norm()),
        (lambda key: random.bits(key, N, sg.uint64), stats.uniform(0, 2**64)),
        # A remainder of 32 random bits would make the first third of this range twice as likely.
        (lambda key: random.randint(key, N, 0, 3 * 2**30, sg.uint32), stats.uniform(0, 3 * 2**30)),
        (lambda key: random.randint(key, N, -(2**31), 2**31), stats.uniform(-(2**31), 2**32)),
        (lambda key: random.randint(key, N, 2**40, 2**40 + 10**6, sg.int64), stats.uniform(2**40, 10**6)),
    ],
)
def test_distributions(draw, distribution):
    assert stats.kstest(on_cpu(draw, 7).astype(np.float64), distribution.cdf).pvalue > 0.01


def test_discrete_distributions():
    with sg.options(device="cpu"):
        key = random.key(8)
        assert (
            stats.chisquare(np.bincount(random.randint(key, N, -128, 128, sg.int8).numpy().astype(int) + 128))[1] > 0.01
        )
        assert random.bernoulli(key, [0.0, 0.2, 1.0], (N, 3)).mean(0).tolist() == pytest.approx([0, 0.2, 1], abs=0.01)
        assert random.uniform(key, N, sg.float16).max() < 1
        orders = [tuple(random.permutation(subkey, 3).tolist()) for subkey in random.split(key, 600)]
        assert stats.chisquare([orders.count(order) for order in itertools.permutations(range(3))])[1] > 0.01
        columns = random.permutation(key, np.arange(12).reshape(2, 6), axis=1).numpy()
        assert_same(np.sort(columns), np.arange(12).reshape(2, 6))
        assert (columns[1] - columns[0] == 6).all()


@pytest.mark.parametrize(
    ("call", "error", "name"),
    [
        (lambda key: random.key(1.5), TypeError, "key"),
        (lambda key: random.key(2**64), ValueError, "key"),
        (lambda key: random.uniform(0, 3), TypeError, "uniform"),
        (lambda key: random.normal(random.split(key)), TypeError, "normal"),
        (lambda key: random.normal(key, 3, sg.int32), TypeError, "normal"),
        (lambda key: random.uniform(key, 3, maxval=np.ones((2, 3))), ValueError, "uniform"),
        (lambda key: random.bits(key, -1), ValueError, "bits"),
        (lambda key: random.fold_in(key, 2**32), ValueError, "fold_in"),
        (lambda key: random.bernoulli(key, 1.5), ValueError, "bernoulli"),
        (lambda key: random.randint(key, 3, 5, 5), ValueError, "randint"),
        (lambda key: random.randint(key, 3, 0, 300, sg.uint8), ValueError, "randint"),
        (lambda key: random.randint(key, 3, 0, 2.5), TypeError, "randint"),
        (lambda key: random.permutation(key, -1), ValueError, "permutation"),
        (lambda key: random.categorical(key, np.ones((2, 0))), ValueError, "categorical"),
    ],
)
def test_bad_arguments(call, error, name):
    with sg.options(device="cpu"), pytest.raises(error, match=f"^{name}: "):
        call(random.key(0))
