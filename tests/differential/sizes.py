"""The kind "sizes": one `jit(dynamic=True)` function, called at sizes on both sides of the kernels' thresholds.

A program is a chain of expressions on a matrix `x`, which sg and NumPy both evaluate. Values are small integers, so
all but the last step are exact in any order. Every result is read only after the last call.
"""

import random
import traceback
from contextlib import nullcontext
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import shadergrad as sg
from tests.differential.generator import BATCH
from tests.differential.reference import FUNCTIONS
from tests.differential.runner import buffers_filled_with_nan
from tests.differential.verdict import Verdict
from tests.support import SETTINGS

SIZES = [0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257, 384, 385, 1025, 4097]
_CALLS = 6
_MOST_ELEMENTS = 9000
_WINDOW = "stride=({stride}, 1), padding=(1, 1), layout='NCHW'"
_CONVOLUTION = _WINDOW + ", dilation=(1, 1), groups=1"
_FEATURES = f"xp.nn.conv2d(x[None, None], w, {_CONVOLUTION})"

# `n` and `m` are the sizes of `x` now, `y` is the second argument, and `w` a captured filter.
EXACT_STEPS = [
    "x + xp.arange(m) % 3",
    "x * (n % 3 - 1) + m // 2 % 4",
    "x - xp.sum(y) % 5",
    "x + y[:1, :1].sum() if n > m else -x",
    "x.T",
    "x.reshape(-1, 1)",
    "x.reshape(m, n)",
    "x.reshape(n * m)[: n * m // 2 * 2].reshape(n * m // 2, 2)",
    "x[1:] - x[:-1]",
    "x[::{step}, {start}:]",
    "x[:, : {start} : {step}]",
    "x[{start} :: {step}]",
    "x[n // 2 :, : m - m // 3]",
    "x[-1][None]",
    "xp.concat([x, x[:2], xp.ones((n % 3, m))], axis=0)",
    "xp.stack([x[:, 0], x[:, m - 1]], axis=1)",
    "xp.pad(x, [(0, -n % 4), (1, 0)])",
    "xp.pad(x, [(0, 0), (2, 1)], 'reflect')",
    "xp.roll(x, m // 2 + 1, axis=1)",
    "xp.tril(x, k=m - n)",
    "xp.tile(x[:, :3], (1, n % 3 + 1))",
    "xp.repeat(x[:4], m % 3 + 1, axis=0)",
    "xp.take(x, xp.arange(n - 1, -1, -2), axis=0)",
    "xp.where(xp.arange(n)[:, None] < m, x, n % 7)",
    "xp.cumulative_sum(x, axis={axis}) % 5",
    "xp.sum(x, axis={axis}, keepdims=True) % 5 + x",
    "xp.max(x, axis={axis}, keepdims=True) - x",
    "xp.argmax(x, axis={axis}, keepdims=True) % 4 + x",
    "xp.sort(x, axis={axis}, descending=False)",
    "(x[:40] @ x[:40].T) % 7",
    "(x[:, :33].T @ x[:, :70]) % 7",
    "(x[:1] @ x.T[:, :8]) % 7",
    "(x[:, :5] @ xp.ones((x[:, :5].shape[1], 3))) % 7",
    "assigned(x, (slice(n // 2, None), slice(None, None, 2)), m % 5)",
    "assigned(x, slice(1, None), x[:-1])",
    f"xp.nn.conv2d({_FEATURES} % 3, w.reshape(1, 4, 3, 3), {_CONVOLUTION})[0, 0] % 5",
    f"xp.nn.conv_transpose2d(x[None, None], w[:1], {_CONVOLUTION})[0, 0] % 5",
    f"xp.nn.max_pool2d(x[None, None], (3, 3), {_WINDOW})[0, 0]",
]
LAST_STEPS = [
    "x",
    "x, n * m, n / (m + 1)",
    "xp.mean(x, axis={axis}, keepdims=False)",
    "x / (m + 1) ** 0.5",
    "xp.nn.softmax(x / 4, axis={axis})",
    "xp.nn.softmax(x[:40, :8] @ x[:, :8].T / 16, axis=-1) @ x[:, :8]",
    f"xp.nn.avg_pool2d(x[None, None], (3, 3), {_WINDOW})",
    "x + xp.linspace(0, 1, m)",
]


class Program(NamedTuple):
    seed: int
    options: dict
    steps: list[str]
    calls: list[tuple[np.ndarray, np.ndarray]]

    def __str__(self):
        shapes = ", ".join(f"{x.shape} and {y.shape}" for x, y in self.calls)
        return "\n".join([f"# {self.options}; x and y are {shapes}", *(f"x = {step}" for step in self.steps)])


def _shape(detail):
    first = detail.choice(SIZES)
    shape = [first, detail.choice([size for size in SIZES if size * first <= _MOST_ELEMENTS])]
    return tuple(detail.sample(shape, 2))


def generate(seed):
    outline, detail, data = random.Random(f"sizes {seed // BATCH}"), random.Random(seed), np.random.default_rng(seed)
    options = {"cpu_forward": outline.random() < 0.3, "fast_kernels": outline.random() < 0.8, "strict": True}
    steps = [
        step.format(
            stride=outline.choice([1, 2]), axis=outline.choice([0, 1]), step=detail.choice([1, 2, 3, -1, -2]),
            start=detail.choice([0, 1, 2, 5, 40, -1, -3, -40]),
        )
        for step in [*outline.choices(EXACT_STEPS, k=outline.randint(1, 4)), outline.choice(LAST_STEPS)]
    ]  # fmt: skip
    shapes = [(_shape(detail), (detail.randint(0, 3), detail.randint(1, 3))) for _ in range(_CALLS - 2)]
    # A neighbour is likely to fall in a known range, and a repeat meets its own replay again.
    shapes += [(tuple(size + detail.randint(0, 4) for size in shapes[-1][0]), shapes[-1][1]), shapes[0]]
    calls = [tuple(data.integers(-3, 4, shape).astype(np.float32) for shape in pair) for pair in shapes]
    return Program(seed, options, steps, calls)


def _assigned(x, key, values):
    x = x.copy()
    x[key] = values
    return x


class _NumPy:
    """NumPy under sg's names and arguments."""

    nn = SimpleNamespace(**{name[3:]: f.compute for name, f in FUNCTIONS.items() if name.startswith("nn.")})
    mean, sort = (staticmethod(FUNCTIONS[name].compute) for name in ("mean", "sort"))

    def __getattr__(self, name):
        return getattr(np, name)


def _function(program, xp, as_array):
    w = as_array(np.random.default_rng(0).integers(-1, 2, (4, 1, 3, 3)).astype(np.float32))

    def function(x, y):
        for step in program.steps:
            n, m = x.shape
            x = eval(step, {"xp": xp, "assigned": _assigned, "x": x, "y": y, "w": w, "n": n, "m": m})
        return x if isinstance(x, tuple) else (x,)

    return function


def _outcome(function, *arguments):
    """The results, or the error for a size that the program refuses, such as the maximum of nothing."""
    try:
        return function(*arguments)
    except (ValueError, IndexError, ZeroDivisionError) as error:
        return error


def _expected(program, x, y):
    """Eager code on the CPU says which sizes are refused, because NumPy has no convolutions to refuse any."""
    with sg.options(device="cpu"):
        eager = _outcome(_function(program, sg, sg.asarray), sg.asarray(x), sg.asarray(y))
    if isinstance(eager, Exception):
        return eager
    with np.errstate(all="ignore"):
        expected = _outcome(_function(program, _NumPy(), np.float64), np.float64(x), np.float64(y))
    return eager if isinstance(expected, Exception) else expected


def _difference(actual, expected, verdict):
    if isinstance(actual, Exception) or isinstance(expected, Exception):
        return None if type(actual) is type(expected) else f"gave {actual!r}, not {expected!r}"
    for ours, theirs in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        verdict.compared += ours.size
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=2e-5, atol=2e-5, equal_nan=True):
            return f"gave {ours!r}, not {theirs!r}"
    return None


def check(program, backends):
    verdict, expected = Verdict(), [_expected(program, *call) for call in program.calls]
    for backend in backends:
        try:
            with sg.options(**SETTINGS[backend], **program.options):
                function, device = sg.jit(_function(program, sg, sg.asarray), dynamic=True), sg.asarray(0).device
                with buffers_filled_with_nan(device) if backend != "cpu" and program.seed % 2 else nullcontext():
                    results = [_outcome(function, *map(sg.asarray, call)) for call in program.calls]
            for number, pair in enumerate(zip(results, expected, strict=True)):
                if difference := _difference(*pair, verdict):
                    verdict.mismatches.append(f"{backend}: call {number} {difference}")
        except Exception:
            verdict.mismatches.append(f"{backend}: {traceback.format_exc(limit=-3)}")
    return verdict
