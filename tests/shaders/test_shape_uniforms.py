import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_close, counting, forget_programs, using

F = sg.nn
# Each takes a function that makes random operands, and a size.
KERNELS = {
    "map": lambda new, n: sg.exp(new(n, 3)),
    "broadcast": lambda new, n: new(n, 1, 3) + new(n + 2, 1),
    "fill": lambda new, n: sg.full(n, 2.0) + sg.arange(n),
    "reduce rows": lambda new, n: new(n, n).sum(axis=1),
    "reduce columns": lambda new, n: new(n, n).max(axis=0),
    "argmax": lambda new, n: new(n, n).argmax(axis=1),
    "slice": lambda new, n: new(n, n)[n // 3 :, ::-2],
    "transpose": lambda new, n: new(n, n + 2).T,
    "concat": lambda new, n: sg.concat([new(3, n), new(3, n + 2)], axis=1),
    "pad": lambda new, n: sg.pad(new(n, n), ((n, 1), (2, n))),
    "take": lambda new, n: sg.take(new(n, 3), np.arange(n)[::-1], axis=0),
    "scatter": lambda new, n: sg.scatter_add(new(n, 3), np.arange(n) // 2, new(n, 3)),
    "scan": lambda new, n: sg.cumulative_sum(new(3, n), axis=1),
    "sort": lambda new, n: sg.sort(new(3, n)),
    "matmul": lambda new, n: new(2, n, n + 2) @ new(n + 2, n),
    "conv2d": lambda new, n: F.conv2d(new(1, 4, n, n + 2), new(8, 4, 3, 3), padding=1),
    "conv2d NHWC": lambda new, n: F.conv2d(new(1, n, n + 2, 4), new(8, 4, 3, 3), stride=2, layout="NHWC"),
    "depthwise": lambda new, n: F.depthwise_conv2d(new(1, 4, n, n), new(4, 1, 3, 3)),
    "conv_transpose2d": lambda new, n: F.conv_transpose2d(new(1, 4, n, n), new(4, 4, 2, 2), stride=2),
    "pool": lambda new, n: F.max_pool2d(new(1, 2, n, n), 3, stride=2),
    "resize": lambda new, n: F.resize(new(1, 2, n, n), (2 * n, n + 2)),
    "softmax": lambda new, n: F.softmax(new(3, n)),
    "layer_norm": lambda new, n: F.layer_norm(new(3, n), (n,)),
}


def call(function, size):
    rng = np.random.default_rng(size)
    return function(lambda *shape: sg.asarray(rng.standard_normal(shape)), size)


def check_reuse(function, warm, further):
    """A kernel may have variants, for sizes that are a multiple of 4 or need more passes: these sizes share one."""
    call(function, warm)
    for size in further:
        with counting() as change:
            result = call(function, size)
        assert change.launches and not change.programs_compiled
        with using("cpu"):
            assert_close(result, call(function, size))


@pytest.mark.parametrize("name", KERNELS)
def test_a_new_size_reuses_the_program(gpu_backend, name):
    check_reuse(KERNELS[name], 19, (23, 27))


def attention(q):
    return F.scaled_dot_product_attention(q, q, q, is_causal=True)


def spec(*shape, dtype=sg.float32):
    return sg.Spec(shape, dtype)


# These take Mesa long to compile, so they are only planned. Each is a function, and its arguments for a size.
LARGE_KERNELS = {
    "stencil": (lambda x: sg.roll(x, 1, 0) + sg.roll(x, -1, 1) - 2 * x, lambda n: [spec(n, n + 2)]),
    "distances": (lambda x: sg.abs(x[:, None] - x).sum(-1), lambda n: [spec(n, 16)]),
    "radix sort": (sg.sort, lambda n: [spec(16 * n * n)]),
    "topk": (lambda x: sg.topk(x, 5), lambda n: [spec(3, 50 * n)]),
    "long argmax": (sg.argmax, lambda n: [spec(n * n)]),
    "long scan": (sg.cumulative_sum, lambda n: [spec(n * n)]),
    "histogram": (lambda x: sg.histogram(x, 64, (0, 1))[0], lambda n: [spec(n * n)]),
    "fft of a prime length": (sg.fft.rfft, lambda n: [spec(4, n)]),
    "fft of many lines": (sg.fft.rfft, lambda n: [spec(n, 64)]),
    "cholesky": (sg.linalg.cholesky, lambda n: [spec(n, n)]),
    "solve": (sg.linalg.solve, lambda n: [spec(n, n), spec(n, 3)]),
    "many small systems": (sg.linalg.solve, lambda n: [spec(n, 8, 8), spec(n, 8, 1)]),
    "qr": (sg.linalg.qr, lambda n: [spec(n, n - 4)]),
    "eigh": (sg.linalg.eigh, lambda n: [spec(n, 9, 9)]),
    "lstm": (lambda x: F.LSTM(16, 32, key=sg.random.key(0))(x)[0], lambda n: [spec(n, n + 2, 16)]),
    "attention's gradient": (sg.grad(lambda q: attention(q).sum()), lambda n: [spec(1, 2, n, 32)]),
    "half attention": (attention, lambda n: [spec(1, 2, n, 64, dtype=sg.float16)]),
    "a cache": (lambda q, k: F.cached_attention(q, k, k, 9), lambda n: [spec(1, 4, 1, 32), spec(1, 2, n, 32)]),
    "packed weights": (F.linear, lambda n: [spec(n, 64), F.quantize(np.eye(64), bits=4)]),
    "one row": (F.linear, lambda n: [spec(1, 8 * n), spec(n, 8 * n)]),
    "small groups": (lambda x, w: F.conv2d(x, w, groups=4), lambda n: [spec(1, 16, n, n), spec(16, 4, 3, 3)]),
    "conv3d": (F.conv3d, lambda n: [spec(1, 4, 4, n, n), spec(8, 4, 3, 3, 3)]),
    "complex matmul": (lambda x: x @ x, lambda n: [spec(n, n, dtype=sg.complex64)]),
}


@pytest.mark.parametrize("name", LARGE_KERNELS)
def test_a_new_size_is_planned_with_the_same_programs(compute_backend, name):
    function, arguments = LARGE_KERNELS[name]
    first, *others = (sg.jit(function).shaders(*arguments(size)) for size in (131, 139, 151))
    assert first and others == [first, first]


@pytest.mark.parametrize("rank", range(1, 9))
def test_at_every_rank(gpu_backend, rank):
    def function(new, n):
        shape = (n, *[2] * (rank - 1))
        x = new(*shape) + new(*(size if axis % 2 else 1 for axis, size in enumerate(shape)))
        return sg.flip(x.T).sum(axis=tuple(range(0, rank, 2)))

    check_reuse(function, 3, (5, 7))


def test_without_them_each_size_is_a_program(gpu_backend):
    forget_programs()
    with sg.options(shape_uniforms=False), counting() as change:
        assert [sg.sum(np.ones(n)).item() for n in (5, 6, 7, 5)] == [5, 6, 7, 5]
    assert change.programs_compiled == 3


@pytest.mark.parametrize("uniforms", [True, False])
def test_changing_a_python_scalar_compiles_nothing(gpu_backend, uniforms):
    x, jitted = sg.asarray([1.0, 2.0]), sg.jit(lambda x, a: x * a)

    def results(a):
        found = [x * a, sg.full(2, a), x.astype(sg.int32) + int(a), jitted(x, a), sg.jit(lambda x: x * a - a)(x)]
        return [result.tolist() for result in found]

    with sg.options(shape_uniforms=uniforms):
        results(3.0)
        with counting() as change:
            for a in (-4.0, 7.5):
                assert results(a) == [[a, 2 * a], [a, a], [1 + int(a), 2 + int(a)], [a, 2 * a], [0, a]]
    assert change.programs_compiled == 0


@pytest.mark.slow
def test_a_warm_network_compiles_little_for_twenty_more_sizes(gpu_backend):
    rng = np.random.default_rng(0)
    shapes = [(16, 3, 3, 3), (16, 1, 3, 3), (32, 16, 1, 1), (32, 8, 2, 2)]
    stem, depthwise, pointwise, up = (sg.asarray(rng.standard_normal(shape)) for shape in shapes)

    @sg.jit
    def network(x):
        x = F.relu(F.conv2d(x, stem, stride=2, padding=1))
        x = F.relu(F.conv2d(x + F.depthwise_conv2d(x, depthwise, padding=1), pointwise))
        return F.softmax(F.conv_transpose2d(F.max_pool2d(x, 2), up, stride=2).mean(axis=(2, 3)))

    forget_programs()
    with counting() as warm_up:
        for height, width in [(32, 32), (50, 70), (96, 128)]:
            network(np.ones((1, 3, height, width)))
    with counting() as later:
        for step in range(20):
            network(np.ones((1, 3, 33 + 3 * step, 124 - 4 * step)))
    assert later.programs_compiled <= warm_up.programs_compiled / 10
