"""Seeded random programs of views, maps and reductions, which run in NumPy and here alike."""

import math
import random

import numpy as np

import shadergrad as sg

SIZES = (1, 2, 3, 4, 4, 5, 6, 8, 12)


def _slices(choose, shape):
    def one(size):
        start = choose.randrange(size)
        return choose.choice(
            [slice(None), slice(start, None), slice(start + 1), slice(start, None, 2), slice(start, None, -1)]
        )

    return tuple(map(one, shape))


def _reshape(choose, xp, x, pool):
    left, shape = math.prod(x.shape), []
    for _ in range(choose.randrange(4)):
        shape.append(choose.choice([n for n in range(1, min(left, 24) + 1) if left % n == 0]))
        left //= shape[-1]
    return x.reshape(*shape, left)


def _transpose(choose, xp, x, pool):
    return xp.permute_dims(x, choose.sample(range(x.ndim), x.ndim))


def _slice(choose, xp, x, pool):
    return x[_slices(choose, x.shape)]


def _roll(choose, xp, x, pool):
    return xp.roll(x, choose.randint(-3, 3), axis=choose.choice([None, *range(x.ndim)]))


def _pad(choose, xp, x, pool):
    widths = [(choose.choice([0, 0, 1, 4]), choose.choice([0, 0, 2])) for _ in x.shape]
    return xp.pad(x, widths, "edge") if choose.random() < 0.3 else xp.pad(x, widths, constant_values=1)


def _like(choose, xp, x, pool):
    """Another of the program's values, stretched or cut to the shape of `x`."""
    if alike := [y for y in pool if y.shape == x.shape and y is not x]:
        return choose.choice(alike)
    other, size = choose.choice(pool).reshape(-1), math.prod(x.shape)
    return xp.tile(other, -(-size // len(other)))[:size].reshape(x.shape)


def _concat(choose, xp, x, pool):
    axis = choose.randrange(x.ndim)
    part = x[(slice(None),) * axis + (_slices(choose, x.shape)[axis],)]
    return xp.concat(choose.sample([x, part, _like(choose, xp, x, pool)], choose.randint(2, 3)), axis=axis)


def _update(choose, xp, x, pool):
    key = _slices(choose, x.shape)
    values = _like(choose, xp, x[key], pool)
    if xp is sg:
        return x.at[key].set(values)
    x = x.copy()
    x[key] = values
    return x


def _take(choose, xp, x, pool):
    axis = choose.randrange(x.ndim)
    return xp.take(x, np.int32([choose.randrange(-x.shape[axis], x.shape[axis]) for _ in range(5)]), axis=axis)


def _window(choose, xp, x, pool):
    """At a start that is known only at run time."""
    start, size = pool[0].reshape(-1)[0].astype(np.int32) + 1, choose.randint(1, len(x))
    if xp is sg:
        return sg.dynamic_slice(x, [abs(start)] + [0] * (x.ndim - 1), (size, *x.shape[1:]))
    return x[min(abs(start), len(x) - size) :][:size]


def _map(choose, xp, x, pool):
    other = _like(choose, xp, x[tuple(slice(choose.choice([None, None, 1])) for _ in x.shape)], pool)
    return choose.choice([xp.add, xp.maximum, lambda a, b: xp.where(a > b, b, a + a)])(x, other)


def _pairs(choose, xp, x, pool):
    other = _like(choose, xp, x, pool)
    return xp.minimum(x[:, None], other[None]) + x[None] if x.ndim < 4 else x


def _reduce(choose, xp, x, pool):
    axes = tuple(choose.sample(range(x.ndim), choose.randint(1, x.ndim)))
    name = choose.choice(["sum", "sum", "max", "min", "argmax"])
    if name == "argmax":
        return xp.argmax(x, axis=axes[0], keepdims=True).astype(np.int32).astype(x.dtype)
    if name == "sum" and x.dtype.itemsize < 4:
        return xp.sum(x.astype(np.float32), axis=axes, keepdims=True).astype(np.int32).astype(x.dtype)
    return getattr(xp, name)(x, axis=axes, keepdims=True).astype(x.dtype)


STEPS = [_reshape, _transpose, _slice, _roll, _pad, _concat, _update, _take, _window, _map, _map, _pairs, _reduce]


def arguments(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    dtype = choose.choice(["float32", "float32", "float32", "float16", "int32", "int8", "int64", "bool"])
    shapes = [[choose.choice(SIZES) for _ in range(choose.randint(1, 3))] for _ in range(2)]
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def run(seed, xp, *inputs):
    """The values are small integers, so both give exactly the same."""
    choose, pool = random.Random(seed), list(inputs)
    for _ in range(choose.randint(3, 8)):
        x = pool[-1] if choose.random() < 0.85 else choose.choice(pool)
        result = choose.choice(STEPS)(choose, xp, x, pool)
        if math.prod(result.shape) <= 20_000:
            pool.append(result)
    last = _reduce(choose, xp, pool[-1], pool) if choose.random() < 0.3 else pool[-1]
    return [last, choose.choice(pool)] if choose.random() < 0.2 else [last]
