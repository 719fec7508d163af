"""Every primitive that a GPU runs, eagerly and under `jit`: against NumPy where it can say, else the CPU backend."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import nn
from shadergrad.testing.cases import Case, expect, expect_values, sample

TOLERANCE = 1e-5
_A, _B = sample((7, 13)), sample((7, 13), seed=1)
_HALVES = _A.astype(np.float16)
_I, _J = sample((61,), np.int32), sample((61,), np.int32, seed=1)
_SPECIAL = np.array([1, np.nan, 3, -np.inf, np.inf, -0.0, 2], np.float32)
_IMAGE, _FILTER = sample((2, 4, 9, 7)), sample((6, 4, 3, 3))
_ROWS = np.array([5, 0, 5, -1], np.int32)
_BOXES = np.array([[0, 0, 4, 4], [1, 0, 5, 4], [6, 6, 8, 9]], np.float32)
_UNARY = "abs negative sign floor ceil trunc round exp expm1 sin cos tan atan sinh cosh tanh asinh"
_BINARY = "add subtract multiply divide maximum minimum hypot atan2 logaddexp less equal"
_INTEGER = "add subtract multiply floor_divide remainder maximum less bitwise_and bitwise_or bitwise_xor"

CASES: list[Case] = []


def _compare(function: Callable[..., Any], inputs: tuple[Any, ...], expected: Any) -> None:
    with sg.options(device="cpu"):
        on_cpu = sg.tree_leaves(function(*map(sg.asarray, inputs)))
    references = on_cpu if expected is None else sg.tree_leaves(expected)
    for run in (function, sg.jit(function)):
        for actual, typed, reference in zip(
            sg.tree_leaves(run(*map(sg.asarray, inputs))), on_cpu, references, strict=True
        ):
            expect(actual.dtype == typed.dtype, f"type {actual.dtype}, not {typed.dtype}")
            expect_values(actual, reference, TOLERANCE)


def _like_numpy(name: str, function: Callable[..., Any], *inputs: Any) -> None:
    """`function` takes a namespace first."""

    def check() -> None:
        with np.errstate(all="ignore"):
            expected = function(np, *inputs)
        _compare(partial(function, sg), inputs, expected)

    CASES.append(Case(name, check))


def _like_cpu(name: str, function: Callable[..., Any], *inputs: Any) -> None:
    CASES.append(Case(name, partial(_compare, function, inputs, None)))


def _in_mixed_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """The inputs become small whole numbers, so that no rounding depends on the order of a sum."""

    def mixed(*inputs: Any) -> Any:
        with sg.options(autocast="float16"):
            return function(*map(sg.round, inputs))

    return mixed


def _with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    def both(*inputs: Any) -> Any:
        return function(*inputs), sg.grad(lambda xs: sg.square(function(*xs)).sum())(list(inputs))

    return both


def _moved_box(a: Any, b: Any) -> Any:
    row = sg.argmax(b[:, 0])
    return sg.dynamic_update_slice(a, sg.dynamic_slice(b, (row, -4), (3, 5)), (1, row + 9))


def _packed_weights() -> None:
    """Each row has all of 0 to 15, so four bits hold it exactly."""
    weight, x = (np.arange(5 * 32).reshape(5, 32) * 7 % 16).astype(np.float32), sample((3, 32))
    packed = nn.quantize(weight)
    expect_values(nn.embedding([4, 0], packed), weight[[4, 0]])
    expect_values(nn.linear(x, packed), x @ weight.T, 1e-4)


def _each(names: str) -> Callable[..., Any]:
    return lambda xp, *inputs: [getattr(xp, name)(*inputs) for name in names.split()]


_like_numpy("arithmetic", lambda xp, a, b: (a + b) * a - 0.5, _A, _B)
_like_numpy("unary_functions", _each(_UNARY), _A)
_like_numpy("logarithms", _each("sqrt log log1p log2"), np.abs(_A))
_like_numpy("binary_functions", _each(_BINARY), _A, _B)
_like_numpy("integers_wrap", _each(_INTEGER), _I, _J)
_like_numpy("int64", _each("add multiply less"), sample((9,), np.int64), sample((9,), np.int64, seed=1))
_like_numpy("broadcasting", lambda xp, a, b: xp.where(a > 0, b, 2.0), _A[:, :1], _B[0])
_like_numpy("casts", lambda xp, a: [xp.astype(a * 9, t) for t in (xp.int32, xp.int8, xp.bool)], _A)
_like_numpy("nan_is_kept", lambda xp, x: [xp.maximum(x, 0), xp.isnan(x), x == x, xp.max(x), xp.argmax(x)], _SPECIAL)
_like_numpy("reduce", lambda xp, x: [xp.sum(x, axis=(0, 2)), xp.max(x, axis=-1), xp.prod(x, axis=0)], _IMAGE)
_like_numpy("long_sum", lambda xp, x: xp.sum(x), np.abs(sample((100_003,))))
_like_numpy("arg_reduce", lambda xp, a: [xp.argmax(a, axis=0), xp.argmin(a, axis=1)], _A.round())
_like_numpy("scan", lambda xp, a: xp.cumulative_sum(a, axis=1), _A)
_like_numpy("matmul", lambda xp, a, b: a @ b, sample((33, 70)), sample((70, 19)))
_like_numpy("batched_matmul", lambda xp, a, b: a @ b, sample((3, 5, 7)), _A)
_like_numpy("transpose", lambda xp, x: xp.permute_dims(x, (2, 0, 3, 1)), _IMAGE)
_like_numpy("slice", lambda xp, a: a[5:0:-2, 1::3], _A)
_like_numpy("pad", lambda xp, a: xp.pad(a, ((1, 2), (0, 3))), _A)
_like_numpy("concat", lambda xp, a, b: xp.concat([a, b[:, :2], a], axis=1), _A, _B)
_like_numpy("take", lambda xp, a, rows: xp.take(a, rows, axis=0), _A, _ROWS)
_like_numpy("gather", lambda xp, a, at: xp.take_along_axis(a, at, axis=1), _A, _B.argsort(1).astype(np.int32))
_like_numpy("sort", lambda xp, a: [xp.sort(a, axis=1), xp.argsort(a, axis=0, stable=True)], _A.round())
_like_numpy("searchsorted", lambda xp, a, b: xp.searchsorted(a, b), np.sort(_I), _J)
_like_numpy("views", lambda xp, a: [a[1:] - a[:-1], xp.sum(xp.abs(a[:, None] - a), axis=2)], _A)
_like_numpy("empty", lambda xp, a: [xp.sum(a[:0], axis=0), a[:, :0] @ a[:0]], _A)
_like_numpy("iota", lambda xp, a: a + xp.arange(13, dtype=xp.float32), _A)
_like_cpu("scatter", lambda a, rows, b: [sg.scatter_add(a, rows, b), sg.scatter(a, rows, b)], _A, _ROWS, _B[:4])
_like_cpu("dynamic_slices", _with_gradients(_moved_box), _A, _B)
_like_cpu(
    "at", lambda a, rows, b: [a.at[rows * 2].add(b), a.at[1:, rows].set(0), a.at[rows * 2].get()], _A, _ROWS, _B[:4]
)
_like_cpu("random_bits", lambda _: sg.random.bits(sg.random.key(7), (33,)), _A)
_like_cpu("conv2d", _with_gradients(partial(nn.conv2d, stride=2, padding=1)), _IMAGE, _FILTER, _A[0, :6])
_like_cpu("grouped_conv2d", partial(nn.conv2d, groups=2, dilation=2), _IMAGE, _FILTER[:, :2])
_like_cpu("depthwise_conv2d", partial(nn.depthwise_conv2d, padding=1), _IMAGE, _FILTER[:4, :1])
_like_cpu("max_pool2d", _with_gradients(lambda x: nn.max_pool2d(x, 3, stride=2, padding=1)), _IMAGE)
_like_cpu("max_pool2d_twice", _with_gradients(sg.grad(lambda x: sg.square(nn.max_pool2d(x, 2)).sum())), _IMAGE)
_like_cpu("avg_pool2d", _with_gradients(lambda x: nn.avg_pool2d(x, 2)), _IMAGE)
_like_cpu("resize", lambda x: nn.resize(x, (11, 12), mode="bilinear"), _IMAGE)
_like_cpu("softmax", _with_gradients(nn.softmax), _A)
_like_cpu("layer_norm", lambda a: nn.layer_norm(a, 13), _A)
_like_cpu("rms_norm", lambda a: nn.rms_norm(a, 13), _A)
_like_cpu("autocast_matmul", _in_mixed_precision(lambda a, b: a @ b.T), _A, _B)
_like_cpu("autocast_conv2d", _in_mixed_precision(_with_gradients(nn.conv2d)), _IMAGE, _FILTER)
_like_cpu("sum_of_halves", lambda a: a.astype(sg.float32).sum(axis=1), _HALVES)
_like_cpu("layer_norm_of_halves", lambda a: nn.layer_norm(a.astype(sg.float32), 13), _HALVES)
_like_cpu("rms_norm_of_halves", lambda a: nn.rms_norm(a.astype(sg.float32), 13), _HALVES)
_like_cpu("attention", nn.scaled_dot_product_attention, _IMAGE, _IMAGE[::-1], _IMAGE)
CASES.append(Case("packed_weights", _packed_weights))
CASES.append(Case("suppression", lambda: expect_values(nn.non_max_suppression(_BOXES, [0.5, 0.9, 0.1], 0.5), [1, 2])))
