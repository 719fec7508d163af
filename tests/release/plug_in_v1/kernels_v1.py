"""A kernel for each primitive in docs/extending.md, as a plug-in for interface version 1 could write it.

Never edit this file: it stands for code that others have shipped. It imports nothing of shadergrad, and reads each
attribute by name and by position. A builder takes a `Call`, and returns a function of NumPy arrays.
"""

import itertools
import math

import numpy as np

BUILDERS = {}
_SAME_NAME = """add subtract multiply divide floor_divide remainder negative abs sign maximum minimum where real imag
conj signbit copysign floor ceil trunc round sqrt hypot exp expm1 log log1p log2 logaddexp sin cos tan asin acos atan
atan2 sinh cosh tanh asinh acosh atanh equal not_equal less less_equal greater greater_equal isnan isinf isfinite
logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_left_shift
bitwise_right_shift pow clip nextafter log10"""
SCALARS = {name: getattr(np, name) for name in _SAME_NAME.split()} | {
    "cast": np.asarray,
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
}


def kernel(primitive):
    return lambda build: BUILDERS.setdefault(primitive, build)


def read(record, names):
    values = tuple(getattr(record, name) for name in names.split())
    assert values == tuple(record), f"{record} doesn't unpack as {names}"
    return values


def plain(*groups):
    """Sizes and axes are Python's own integers."""
    assert all(type(number) is int for group in groups for number in group), groups


def clamped(indices, length):
    return np.clip(indices.astype(np.int64), -length, length - 1) % length


@kernel("map")
def elementwise(call):
    terms, _, shape = read(call.attrs, "terms constants shape")
    plain(shape)
    steps = []
    for term in terms:
        op, dtype, args = read(term, "op dtype args")
        how = call.attrs.constant(term) if op == "constant" else None if op == "input" else SCALARS[op]
        steps.append((op, how, dtype, args))

    def run(*inputs):
        values = []
        for op, how, dtype, args in steps:
            value = inputs[args[0]] if op == "input" else how if op == "constant" else how(*(values[k] for k in args))
            values.append(np.asarray(value).astype(dtype))
        return np.broadcast_to(values[-1], call.output.shape)

    return run


@kernel("reduce")
def reduce(call):
    name, axes = read(call.attrs, "name axes")
    function = {"add": np.sum, "multiply": np.prod, "maximum": np.max, "minimum": np.min}[name]
    return lambda x: function(x, axes)


@kernel("arg_reduce")
def arg_reduce(call):
    name, axis = read(call.attrs, "name axis")
    function = {"argmax": np.argmax, "argmin": np.argmin}[name]
    return lambda x: function(x, axis)


@kernel("scan")
def scan(call):
    combine, axis = read(call.attrs, "combine axis")
    function = {"add": np.cumsum, "multiply": np.cumprod}[combine]
    return lambda x: function(x, axis)


@kernel("matmul")
def matmul(call):
    (_, _, depth), (_, same_depth, _) = (spec.shape for spec in call.inputs)
    assert call.attrs is None and depth == same_depth
    return np.matmul


@kernel("transpose")
def transpose(call):
    plain(call.attrs)
    return lambda x: x.transpose(call.attrs)


def grid(starts, steps, shape):
    plain(starts, steps, shape)
    return np.ix_(*(start + step * np.arange(size) for start, step, size in zip(starts, steps, shape, strict=True)))


@kernel("slice")
def take_slice(call):
    index = grid(*read(call.attrs, "starts steps shape"))
    return lambda x: x[index]


@kernel("pad")
def pad(call):
    starts, steps, shape, fill = read(call.attrs, "starts steps shape fill")
    index, (value,) = grid(starts, steps, call.inputs[0].shape), np.frombuffer(fill, call.output.dtype)

    def run(x):
        result = np.full(shape, value)
        result[index] = x
        return result

    return run


@kernel("concat")
def concat(call):
    plain([call.attrs])
    return lambda *parts: np.concatenate(parts, call.attrs)


@kernel("take")
def take(call):
    length = call.inputs[0].shape[call.attrs]
    return lambda x, indices: np.take(x, clamped(indices, length), call.attrs)


@kernel("gather")
def gather(call):
    (_, length, _), (_, _, _) = (spec.shape for spec in call.inputs)
    return lambda x, indices: np.take_along_axis(x, clamped(indices, length), 1)


@kernel("scatter")
def scatter(call):
    combine, _ = read(call.attrs, "combine name")
    function = (lambda old, new: new) if combine == "replace" else SCALARS[combine]
    (outer, length, _), (_, picks, _), _ = (spec.shape for spec in call.inputs)

    def run(x, indices, updates):
        result, rows = x.copy(), np.broadcast_to(clamped(indices, length), (outer, picks, 1))
        for block, pick in np.ndindex(outer, picks):
            place = (block, rows[block, pick, 0])
            result[place] = function(result[place], updates[block, pick])
        return result

    return run


@kernel("argsort")
def argsort(call):
    descending, kept = read(call.attrs, "descending kept")
    plain([kept])
    return lambda x: np.argsort(-x.astype(np.float64) if descending else x, axis=1, stable=True)[:, :kept]


@kernel("searchsorted")
def searchsorted(call):
    assert call.attrs in ("left", "right")
    return lambda ascending, values: np.searchsorted(ascending, values, call.attrs)


class Sliding:
    def __init__(self, window):
        *pairs, layout, self.groups = read(
            window, "input_size output_size filter_size stride padding dilation layout groups"
        )
        plain(*pairs)
        self.input_size, self.output_size, self.filter_size, stride, padding, dilation = pairs
        self.order = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 3, 1, 2)}[layout]
        self.area = window.taps
        self.taps = []  # a tap, an input pixel and an output pixel, as indices into NCHW arrays
        for pixel, tap in itertools.product(np.ndindex(self.output_size), np.ndindex(self.filter_size)):
            seen = tuple(pixel[k] * stride[k] - padding[k] + tap[k] * dilation[k] for k in (0, 1))
            if all(0 <= seen[k] < self.input_size[k] for k in (0, 1)):
                self.taps.append(((..., *tap), (..., *seen), (..., *pixel)))

    def nchw(self, image):
        return image.transpose(self.order)

    def grouped(self, image):
        image = self.nchw(image)
        return image.reshape(len(image), self.groups, -1, *image.shape[2:])

    def filters(self, w):
        return w.reshape(self.groups, -1, *w.shape[1:])

    def back(self, image):
        return image.reshape(len(image), -1, *image.shape[-2:]).transpose(np.argsort(self.order))

    def number(self, seen):
        return seen[1] * self.input_size[1] + seen[2]


@kernel("conv2d")
def conv2d(call):
    window = Sliding(call.attrs)

    def run(x, w):
        x, w = window.grouped(x), window.filters(w)
        y = np.zeros((len(x), *w.shape[:2], *window.output_size))
        for tap, seen, pixel in window.taps:
            y[pixel] += np.einsum("ngc,gfc->ngf", x[seen], w[tap])
        return window.back(y)

    return run


@kernel("conv2d_backprop_input")
def conv2d_backprop_input(call):
    window = Sliding(call.attrs)

    def run(dy, w):
        dy, w = window.grouped(dy), window.filters(w)
        dx = np.zeros((*dy.shape[:2], w.shape[2], *window.input_size))
        for tap, seen, pixel in window.taps:
            dx[seen] += np.einsum("ngf,gfc->ngc", dy[pixel], w[tap])
        return window.back(dx)

    return run


@kernel("conv2d_backprop_filter")
def conv2d_backprop_filter(call):
    window = Sliding(call.attrs)

    def run(x, dy):
        x, dy = window.grouped(x), window.grouped(dy)
        dw = np.zeros((*dy.shape[1:3], x.shape[2], *window.filter_size))
        for tap, seen, pixel in window.taps:
            dw[tap] += np.einsum("ngf,ngc->gfc", dy[pixel], x[seen])
        return dw.reshape(call.output.shape)

    return run


def pooling(call):
    name, window = read(call.attrs, "name window")
    return {"max_pool2d": True, "avg_pool2d": False}[name], Sliding(window)


@kernel("pool2d")
def pool2d(call):
    is_max, window = pooling(call)

    def run(x):
        x = window.nchw(x)
        y = np.full((*x.shape[:2], *window.output_size), -np.inf if is_max else 0.0)
        for _, seen, pixel in window.taps:
            y[pixel] = np.maximum(y[pixel], x[seen]) if is_max else y[pixel] + x[seen] / window.area
        return window.back(y)

    return run


@kernel("pool2d_winners")
def pool2d_winners(call):
    _, window = pooling(call)

    def run(x, y):
        x, y = window.nchw(x), window.nchw(y)
        winners = np.full(y.shape, math.prod(window.input_size))
        for _, seen, pixel in reversed(window.taps):
            winners[pixel] = np.where(x[seen] == y[pixel], window.number(seen), winners[pixel])
        return window.back(winners)

    return run


@kernel("pool2d_spread")
def pool2d_spread(call):
    is_max, window = pooling(call)

    def run(dy, winners=None):
        dy = window.nchw(dy)
        dx = np.zeros((*dy.shape[:2], *window.input_size))
        for _, seen, pixel in window.taps:
            dx[seen] += dy[pixel] * (window.nchw(winners)[pixel] == window.number(seen) if is_max else 1 / window.area)
        return window.back(dx)

    return run


@kernel("pool2d_pick")
def pool2d_pick(call):
    _, window = pooling(call)

    def run(x, winners):
        x, winners = window.nchw(x), window.nchw(winners)
        y = np.zeros(winners.shape)
        for _, seen, pixel in window.taps:
            y[pixel] = np.where(winners[pixel] == window.number(seen), x[seen], y[pixel])
        return window.back(y)

    return run


@kernel("iota")
def iota(call):
    plain([call.attrs])
    return lambda: np.arange(call.attrs)


@kernel("threefry")
def threefry(call):
    shape, both_words = read(call.attrs, "shape both_words")
    plain(shape)

    def run(key, first_counter=0):
        keys = np.array([key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA], np.uint32)
        b = np.arange(math.prod(shape), dtype=np.uint32) + first_counter + keys[1]
        a = np.full_like(b, keys[0])
        for group in range(5):
            for rotation in (17, 29, 16, 24) if group % 2 else (13, 15, 26, 6):
                a = a + b
                b = (b << rotation | b >> (32 - rotation)) ^ a
            a, b = a + keys[(group + 1) % 3], b + keys[(group + 2) % 3] + (group + 1)
        return (np.stack([a, b], 1) if both_words else a ^ b).reshape(call.output.shape)

    return run


@kernel("non_max_suppression")
def non_max_suppression(call):
    (batch, count), (_, _, _), () = (spec.shape for spec in call.inputs)

    def overlap(a, b):
        shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
        return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)

    def run(candidates, boxes, threshold):
        stays = candidates.copy()
        for row, later in np.ndindex(batch, count):
            rivals = boxes[row, :later][stays[row, :later]]
            stays[row, later] &= all(overlap(rival, boxes[row, later]) <= threshold for rival in rivals)
        return stays

    return run


def weights_of(scores, axis):
    weights = np.exp(scores - scores.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@kernel("softmax")
def softmax(call):
    plain([call.attrs])
    return lambda x: weights_of(x, call.attrs)


@kernel("standardize")
def standardize(call):
    assert type(call.attrs) is float
    return lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + call.attrs)


@kernel("resample")
def resample(call):
    plain([call.attrs])

    def run(x, indices, weights):
        return np.moveaxis((np.moveaxis(x, call.attrs, -1)[..., indices] * weights).sum(-1), -1, call.attrs)

    return run


@kernel("attention")
@kernel("strided_attention")
def attention(call):
    def attend(scale, q, k, v, mask=0):
        return weights_of(q @ k.mT * scale + mask, -1) @ v

    def positions(view):
        shape, strides, start = read(view, "shape strides start")
        plain(shape, strides, [start])
        return start + np.tensordot(strides, np.indices(shape), 1).reshape(-1, *shape[2:])  # sequences times heads

    if type(call.attrs) is float:
        return lambda *inputs: attend(call.attrs, *inputs)
    scale, operands, result, shape = read(call.attrs, "scale operands result shape")
    sources, target = [positions(view) for view in operands], positions(result)

    def run(*inputs):
        y = np.zeros(math.prod(shape))
        y[target] = attend(scale, *(x.ravel()[at] for x, at in zip(inputs, sources, strict=True)))
        return y.reshape(shape)

    return run


@kernel("custom")
def custom(call):
    operation = call.attrs
    assert operation.name and len(operation.inputs) == len(call.inputs)
    return operation.numpy
