"""For each primitive, functions that use it and arguments for them. A new primitive needs a row here.

A row is a function of tensors, followed by a shape or an array for each. A shape stands for random floats. An array
is the same in each example, except that floats are scaled and anything else is rolled along its last axis.
"""

from functools import partial

import numpy as np

import shadergrad as sg
from shadergrad import linalg, nn
from shadergrad.core.engine import apply
from shadergrad.extend import custom_op
from shadergrad.onnx.precision.roles import STATED_CAST
from shadergrad.primitives.movement import SET_SLICE, Slice
from shadergrad.primitives.recurrence import GRU_CELL, LSTM_CELL, RECURRENCE
from shadergrad.primitives.sorting import TRUE_POSITIONS
from shadergrad.primitives.suppression import SUPPRESS
from shadergrad.primitives.updates import FILL_WHERE
from tests.nn.reference import normal

# No function that a transform traces can hold these: the engine, a pass, a kernel or a decomposition under `jit` makes
# them, or they stand for a function outside traces. The same goes for each `widening_` form.
NEVER_TRANSFORMED = {
    "launch", "host_launch", "output", "captured", "repeat", "branch", "fused", "composite", "optimizer_step",
    "strided_attention", "strided_structured_attention", "attention_query_gradient", "attention_key_gradient",
    "projections", "projected_update", "residual_norm", "view_map", "view_reduce", "view_arg_reduce",
    "transposed_matmul",
}  # fmt: skip
WITHOUT_INPUTS = {"iota", "table"}
MAPPED_BY_A_LOOP = {"custom"}

INDICES = np.int32([2, 0, 2, -1, 1])
PICKS = np.int32([[1, 1, 0, 3], [3, 2, 2, 2], [0, 0, 0, 1]])
START = np.int32([1, 7, -2])
KEY = np.uint32([7, 0x9E3779B9])
MASK = np.array([[True, False, False, True], [False, True, True, True], [False, False, True, False]])
SQUARE = normal(2, 3, 3) + 3 * np.eye(3, dtype=np.float32)
DEFINITE = SQUARE @ SQUARE.mT
BOXES = np.float32([[[0, 0, 2, 2], [0, 0, 2, 3], [1, 1, 3, 3], [5, 5, 6, 6]]])
IMAGES = (2, 4, 5, 6)

CUBE = custom_op(
    "cube_times",
    ["x", "y"],
    wgsl="fn value(i: i32) -> f32 { return x_at(i) * x_at(i) * x_at(i) * y_at(i); }",
    numpy=lambda x, y: x**3 * y,
    gradients={"x": lambda g, x, y, _: g * 3 * x * x * y, "y": lambda g, x, y, _: g * x**3},
)


@sg.custom_vjp
def halved_slope(x, w):
    return sg.sin(x) * w


halved_slope.defvjp(
    lambda x, w: (halved_slope(x, w), (x, w)),
    lambda saved, g: (g * sg.cos(saved[0]) * saved[1] / 2, g * sg.sin(saved[0])),
)


def pulled_back(function):
    """A function of the result's gradient and the arguments, which gives the arguments' gradients."""
    return lambda g, *args: sg.vjp(function, *args)[1](g)


def packed(x):
    return nn.quantize(sg.asarray(normal(5, 32), device=x.device))


def one_of_three(i):
    """A packed matrix that differs among the examples."""
    weights = [nn.quantize(sg.asarray(normal(5, 32, seed=seed), device=i.device)) for seed in range(3)]
    return sg.tree_map(lambda *words: sg.stack(words)[i[0] // 4 + 1], *weights)


def rounded(function):
    def run(*args):
        with sg.options(autocast="float16"):
            return function(*args)

    return run


def convolved(x, w):
    return nn.conv2d(x, w, stride=2, padding=1, groups=2)


def convolved_nhwc(x, w):
    return nn.conv2d(x, w, layout="NHWC")


def pooled(x):
    return nn.max_pool2d(x, 2)


def causal(q, k, v):
    return nn.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def recurrent(h, xs, w):
    return sg.scan(lambda h, x: (sg.tanh(h * w + x), h * x), h, xs)


def grown(x, w):
    return sg.while_loop(lambda x: sg.abs(x).sum() < 20, lambda x: x * (2 + w * w), x)


def branched(p, x, w):
    return sg.cond(p.sum() > 0, lambda x: (sg.sin(x) * w, w), lambda x: (x * x, -w), x)


def into_cache(x, w, angles, cache, i):
    keys = nn.rotary_embedding(nn.linear(nn.rms_norm(x, 32), w), sg.cos(angles), sg.sin(angles))
    return sg.dynamic_update_slice(cache, keys, (i[0], 0))


def by_heads(attend):
    return lambda *x: attend(*(each.reshape(1, 5, 2, 4).transpose(0, 2, 1, 3) for each in x))


def complex_(x):
    return x[0] + 1j * x[1]


def signs_fixed(x):
    return x * x


ROWS = {
    "reshape": [(lambda x: x.reshape(3, 2, 2), (4, 3))],
    "map": [
        (lambda x, y: sg.tanh(x) * y + 2, (3, 4), (4,)),
        (lambda c, x, y: sg.where(c, x, y), MASK, (), (3, 1)),
        (lambda x: sg.broadcast_to(x, (2, 3, 4)), (3, 1)),
        (lambda x: (sg.sign(complex_(x)), sg.abs(complex_(x)), sg.imag(sg.conj(complex_(x)) ** 2)), (2, 3)),
    ],
    "transpose": [(lambda x: x.transpose(2, 0, 1), (2, 3, 4))],
    "slice": [(lambda x: x[::-2, 1:3], (5, 4))],
    "pad": [(lambda x: sg.pad(x, ((1, 0), (2, 1)), constant_values=3), (3, 4))],
    "set_slice": [(lambda x, y: apply(SET_SLICE, Slice((1, 0), (1, 2), (2, 2)), x, y), (3, 4), (2, 2))],
    "concat": [(lambda x, y: sg.concat([x, y, x], axis=1), (3, 4), (3, 2))],
    "take": [(lambda x, i: sg.take(x, i, axis=1), (2, 3, 2), INDICES), (lambda x, i: x[i], (4, 2), PICKS)],
    "gather": [(lambda x, i: sg.take_along_axis(x, i, axis=1), (3, 4), PICKS)],
    "scatter": [(pulled_back(lambda x: sg.take_along_axis(x, PICKS, axis=1)), (3, 4), (3, 4))],
    "put": [
        (lambda x, i, y, how=how: sg.scatter(x, i, y, axis=1, combine=how), (2, 3), INDICES, (2, 5))
        for how in ("replace", "add", "multiply", "maximum")
    ],
    "ravel": [(lambda x, i, j: x[i, j], (3, 4), INDICES, INDICES[::-1])],
    "fill_where": [(lambda x, mask, y: apply(FILL_WHERE, None, x, mask, y), (3, 4), MASK, ())],
    "dynamic_slice": [(lambda x, i: sg.dynamic_slice(x, (1, i[0]), (2, 3)), (4, 6), START)],
    "update_slice": [
        (lambda x, y, i: sg.dynamic_update_slice(x, y, (i[1], i[0])), (4, 6), (2, 3), START),
        (lambda x, y: x.at[1:3, ::-2].set(y), (4, 6), (2, 3)),
    ],
    "reduce": [(lambda x: (x.sum((0, 2)), x.prod(1), x.max(2)), (2, 3, 4))],
    "arg_reduce": [(lambda x: x.argmax(1), (2, 3, 4))],
    "scan": [(lambda x: (x.cumsum(1), x.cumprod(0)), (3, 4))],
    "argsort": [(lambda x: sg.topk(x, 2), (3, 4))],
    "sort": [(lambda x: sg.sort(x, axis=0), (3, 4))],
    "searchsorted": [
        (
            lambda x, y, side=side: sg.searchsorted(sg.sort(x), y, side=side),
            np.float32([0, 0, 2, np.nan, -1]),
            np.float32([[0, np.nan, 9], [-5, 2, 1]]),
        )
        for side in ("left", "right")
    ],
    "true_positions": [(lambda mask: apply(TRUE_POSITIONS, int(MASK.sum()), mask), MASK)],
    "matmul": [(sg.matmul, (3, 4), (4,)), (sg.matmul, (2, 3, 4), (2, 4, 5)), (sg.matmul, (3, 4), (2, 4, 5))],
    "autocast": [(rounded(sg.matmul), np.float32(PICKS), np.float32(PICKS.T))],
    "linear": [
        (lambda x: nn.linear(x, packed(x)), (2, 32)),
        (pulled_back(lambda x: nn.linear(x, packed(x))), (2, 5), (2, 32)),
        (lambda x, i: nn.linear(x, one_of_three(i)), (2, 32), START),
    ],
    "unpack": [(lambda i, j: nn.embedding(i, one_of_three(j)), INDICES, START)],
    "conv2d": [(convolved, IMAGES, (6, 2, 3, 2)), (convolved_nhwc, IMAGES, (3, 6, 2, 2))],
    "conv3d": [(lambda x, w: nn.conv3d(x, w, padding=1), (2, 2, 3, 2, 3), (3, 2, 2, 2, 1))],
    "conv2d_with_bias": [(nn.conv2d, IMAGES, (3, 4, 2, 2), (3,))],
    "conv2d_backprop_input": [(lambda x, w: nn.conv_transpose2d(x, w, stride=2, groups=2), IMAGES, (4, 3, 2, 3))],
    "conv2d_backprop_filter": [
        (pulled_back(convolved), (2, 6, 3, 4), IMAGES, (6, 2, 3, 2)),
        (pulled_back(convolved_nhwc), (2, 3, 4, 3), IMAGES, (3, 6, 2, 2)),
    ],
    "pool2d": [(pooled, IMAGES), (lambda x: nn.avg_pool2d(x, 2, layout="NHWC"), IMAGES)],
    "pool2d_winners": [(pulled_back(pooled), (2, 4, 2, 3), IMAGES)],
    "pool2d_spread": [(pulled_back(lambda x: nn.avg_pool2d(x, 2)), (2, 4, 2, 3), IMAGES)],
    "pool2d_pick": [(lambda x, t: sg.jvp(pooled, (x,), (t,))[1], IMAGES, IMAGES)],
    "resample": [(lambda x: nn.resize(x, (7, 4), mode="bilinear"), IMAGES)],
    "softmax": [(lambda x: nn.softmax(x, axis=0), (3, 4))],
    "log_softmax": [(lambda x: nn.log_softmax(x, axis=1), (3, 4))],
    "log_softmax_at": [(lambda x, y: nn.cross_entropy(x, y, reduction="none"), (3, 4), np.int32([2, 0, 3]))],
    "divide_by_rms": [(lambda x: nn.rms_norm(x, 4), (3, 4))],
    "standardize": [(lambda x, w: nn.layer_norm(x, 4, w), (3, 4), (4,))],
    "standardize_backprop": [(pulled_back(lambda x: nn.layer_norm(x, 4)), (3, 4), (3, 4))],
    "gelu": [(nn.gelu, (3, 4)), (lambda x: nn.gelu(x, approximate="tanh"), (3, 4))],
    "rotary": [(partial(nn.rotary_embedding, interleaved=way), (2, 3, 6), (3, 2), (3, 2)) for way in (False, True)],
    "attention": [(nn.scaled_dot_product_attention, (2, 3, 4), (2, 5, 4), (2, 5, 4), (3, 5))],
    "structured_attention": [
        (causal, (4, 3, 4), (2, 3, 4), (2, 3, 4)),
        (lambda q, k, i: nn.cached_attention(q, k, k * 2, i[:2]), (2, 2, 2, 4), (2, 1, 6, 4), np.int32([1, 4, 0])),
    ],
    "attention_gradient": [(pulled_back(causal), (4, 3, 4), (4, 3, 4), (2, 3, 4), (2, 3, 4))],
    "recurrence": [
        (partial(apply, RECURRENCE, cell), (2, 3, 2, 8), (2, 2, 2 * cell.products), (2, 2, 2 * cell.state))
        for cell in (LSTM_CELL, GRU_CELL)
    ],
    "backward_recurrence": [
        (pulled_back(partial(apply, RECURRENCE, GRU_CELL)), (1, 3, 2, 2), (1, 3, 2, 8), (1, 2, 6), (1, 2, 2))
    ],
    "non_max_suppression": [(lambda *x: apply(SUPPRESS, None, *x), MASK[1:2], BOXES, np.float32(0.45))],
    "fft": [(lambda x: (sg.fft.rfft(x), sg.fft.ifftn(x), sg.fft.irfft(complex_(x))), (2, 6))],
    "solve": [(linalg.solve, SQUARE, (2, 3, 2))],
    "solve_triangular": [(linalg.solve_triangular, DEFINITE, (2, 3, 2))],
    "lu": [(linalg.lu_factor, (2, 4, 3))],
    "pivot_order": [(linalg.lu, (2, 4, 3))],
    "lstsq": [(linalg.lstsq, (2, 4, 3), (2, 4, 2))],
    "inv": [(linalg.inv, SQUARE)],
    "det": [(linalg.det, SQUARE)],
    "cofactors": [(pulled_back(linalg.det), (2,), SQUARE)],
    "slogdet": [(lambda x: linalg.slogdet(x)[1], SQUARE)],
    "cholesky": [(linalg.cholesky, DEFINITE)],
    "eigh": [(lambda x: [signs_fixed(part) for part in linalg.eigh(x)], DEFINITE)],
    "eigvalsh": [(linalg.eigvalsh, DEFINITE)],
    "qr": [(lambda x: [signs_fixed(part) for part in linalg.qr(x)], (2, 4, 3))],
    "svd": [(lambda x: [signs_fixed(part) for part in linalg.svd(x, full_matrices=False)], (2, 4, 3))],
    "svdvals": [(linalg.svdvals, (2, 4, 3))],
    "threefry": [
        (
            lambda key, i: (sg.random.split(key, 3), sg.random.bits(key, (2, 3)), sg.random.fold_in(key, i[0])),
            KEY,
            START,
        )
    ],
    "many_threefry": [(lambda key: sg.vmap(sg.random.split)(sg.random.split(key)), KEY)],
    "random_uniform": [(lambda key: sg.random.uniform(key, (2, 3)), KEY)],
    "random_normal": [(lambda key: sg.random.normal(key, (5,)), KEY)],
    "random_below": [(lambda key: sg.random.randint(key, (5,), 0, 100), KEY)],
    "stated_cast": [(lambda x: apply(STATED_CAST, sg.float16, x), np.float32(PICKS))],
    "custom": [(CUBE, (3, 4), (3, 4))],
    "stop_gradient": [(lambda x: sg.stop_gradient(x) * x, (3,))],
    "hand_written_gradient": [(halved_slope, (3,), (3,))],
    "loop": [(recurrent, (3,), (4, 3), (3,))],
    "while_loop": [(grown, (3,), (3,))],
    "cond": [(branched, (2,), (3,), (3,))],
    "checkpoint": [(sg.checkpoint(lambda x, w: sg.tanh(x @ w) @ w), (2, 3), (3, 3))],
}
# A pass makes these after the transforms have run, from what their rules leave of the function.
MADE_BY_PASSES = {
    "projections": (lambda x, a, b: nn.silu(nn.linear(x, a)) * nn.linear(x, b), (1, 32), (8, 32), (8, 32)),
    "projected_update": (into_cache, (1, 32), (8, 32), (4,), (128, 8), START),
    "strided_attention": (by_heads(nn.scaled_dot_product_attention), (5, 8), (5, 8), (5, 8)),
    "strided_structured_attention": (by_heads(causal), (5, 8), (5, 8), (5, 8)),
}
