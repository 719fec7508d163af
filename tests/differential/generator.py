"""Random programs from a seed.

Compiling a shader costs a software driver far more than running it. So the seeds of one batch share an outline
(functions, types and settings), and with it most shaders, while shapes, axes, windows and values differ for each.
"""

import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tests.differential.oracle import exactly, expected, needs_identical_inputs
from tests.differential.reference import kind_of

BATCH = 10
MAX_RANK = 8
_MAX_SIZE = 6000
_DTYPES = ["float32"] * 7 + ["int32", "float16", "float16", "bool", "int8", "uint8", "uint32", "int64"]
_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 33, 64, 65, 130, 257, 1025]


class Value(NamedTuple):
    number: int
    shape: tuple
    dtype: np.dtype

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)

    def __repr__(self):
        return f"v{self.number}"


class Input(NamedTuple):
    array: np.ndarray
    is_uploaded: bool  # with `to_device`, so that it is never forwarded
    is_captured: bool  # under jit: a constant instead of an argument


class Step(NamedTuple):
    name: str
    arguments: tuple
    options: dict


@dataclass
class Program:
    seed: int
    options: dict
    is_jitted: bool
    fills_buffers: bool
    inputs: dict[Value, Input] = field(default_factory=dict)
    steps: dict[Value, Step] = field(default_factory=dict)
    shown: list[Value] = field(default_factory=list)

    def __str__(self):
        lines = [f"# {self.options}, jit={self.is_jitted}, buffers filled with NaN={self.fills_buffers}"]
        for value, (array, is_uploaded, is_captured) in self.inputs.items():
            values = array.tolist() if 0 < array.size <= 12 else "..."
            lines.append(f"{value} = {values}  # {value.dtype}{list(value.shape)} {is_uploaded=} {is_captured=}")
        for value, (name, arguments, options) in self.steps.items():
            call = ", ".join([*map(repr, arguments), *(f"{key}={option!r}" for key, option in options.items())])
            lines.append(f"{value} = {name}({call})  # {value.dtype}{list(value.shape)}")
        return "\n".join([*lines, f"return {self.shown}"])


class _Builder:
    """`outline` draws what a batch shares, and `detail` the rest."""

    def __init__(self, program):
        self.program = program
        self.outline = random.Random(f"inputs {program.seed // BATCH}")
        self.detail = random.Random(program.seed)
        self.data = np.random.default_rng(program.seed)
        self.intervals = {}
        has_bfloat16 = random.Random(f"types {program.seed // BATCH}").random() < 0.2
        self.dtypes = _DTYPES + ["bfloat16"] * 8 * has_bfloat16

    def _value(self, interval):
        value = Value(len(self.intervals), interval.shape, interval.dtype)
        self.intervals[value] = interval
        return value

    def given(self, array):
        value = self._value(exactly(array))
        self.program.inputs[value] = Input(array, self.outline.random() < 0.3, self.outline.random() < 0.3)
        return value

    def fresh(self, shape, dtype, is_finite=False):
        dtype, data, draw = np.dtype(dtype), self.data, self.detail.random
        if kind_of(dtype) == "b":
            return self.given(np.asarray(data.random(shape) < draw()))
        if kind_of(dtype) == "f":
            values = data.integers(-6, 7, shape) / 2 if draw() < 0.3 else data.normal(0, 10 ** (draw() * 2 - 1), shape)
            edges = [0.0, -0.0, 1.0, -1.0] + ([] if is_finite else [np.nan, np.inf, -np.inf])
        else:
            info = np.iinfo(dtype)
            low, high = (info.min, info.max) if draw() < 0.3 else (max(info.min, -5), 5)
            values, edges = data.integers(low, high, shape, dtype, endpoint=True), [info.min, info.max, 0]
        values = np.array(values, dtype)
        if values.size and draw() < 0.4:
            count = self.detail.randint(1, 4)
            values.flat[data.integers(0, values.size, count)] = self.detail.choices(edges, k=count)
        return self.given(values)

    def indices(self, shape, length):
        dtype = self.outline.choice(["int32", "int32", "int64"])
        return self.given(np.asarray(self.data.integers(-length, length, shape, dtype)))

    def call(self, name, *arguments, **options):
        intervals = [self.intervals[x] if isinstance(x, Value) else x for x in arguments]
        value = self._value(expected(name, intervals, options))
        self.program.steps[value] = Step(name, arguments, options)
        if needs_identical_inputs(name, arguments):
            computed = [x for x in arguments if isinstance(x, Value) and x in self.program.steps]
            self.program.shown += [x for x in computed if kind_of(x.dtype) == "f"]
        return value

    def shape(self):
        shape, rank = [], self.detail.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 7, MAX_RANK])
        for remaining in reversed(range(rank)):
            most = _MAX_SIZE // math.prod(shape) // 2**remaining
            shape.append(self.detail.choice([size for size in _SIZES if size <= max(1, most)]))
        self.detail.shuffle(shape)
        if shape and self.detail.random() < 0.07:
            shape[self.detail.randrange(rank)] = 0
        return tuple(shape)

    def factors(self, size, rank):
        """A shape of this size and rank."""
        if not size:
            return (0, *(self.detail.randint(1, 5) for _ in range(rank - 1)))
        shape, prime = [1] * rank, 2
        while size > 1:
            if size % prime:
                prime += 1
            else:
                shape[self.detail.randrange(rank)] *= prime
                size //= prime
        return tuple(shape)

    def with_rank(self, x, lowest, highest=MAX_RANK):
        if lowest <= x.ndim <= highest:
            return x
        return self.call("reshape", x, self.factors(x.size, lowest if x.ndim < lowest else highest))

    def not_empty(self, x):
        return x if x.size else self.call("pad", x, [(0, int(not size)) for size in x.shape])

    def of_kind(self, x, kinds):
        return x if kind_of(x.dtype) in kinds else self.call("astype", x, "float32" if "f" in kinds else "int32")

    def partner(self, x, kinds="biuf"):
        """A second operand that broadcasts with `x`."""
        style = self.outline.choice(["same", "same", "number", "number", "row", "broadcast", "earlier"])
        dtype = self.outline.choice(self.dtypes) if self.outline.random() < 0.15 else x.dtype
        dtype = dtype if kind_of(np.dtype(dtype)) in kinds else x.dtype
        if style == "number":
            if kind_of(x.dtype) == "f":
                return self.detail.choice([0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -2.5, 0.1, 10.0, -0.75, 1.5, math.inf])
            return self.detail.randint(-3 if kind_of(x.dtype) == "i" else 0, 9)
        if style == "earlier":
            return next(value for value in self.intervals if (value.shape, value.dtype) == (x.shape, x.dtype))
        shape = x.shape[-1:] if style == "row" else x.shape
        if style == "broadcast":
            grown = 3 if x.size < _MAX_SIZE // 9 else 1
            shape = [self.detail.choice([1, size if size != 1 else grown]) for size in shape]
            shape = shape[self.detail.randint(0, len(shape)) :] if self.detail.random() < 0.3 else shape
            shape = shape if math.prod(np.broadcast_shapes(shape, x.shape)) <= 2 * _MAX_SIZE else ()
        return self.fresh(tuple(shape), dtype)

    def axis(self, x):
        return self.detail.randrange(x.ndim)


_UNARY = {
    "biuf": ["abs", "isnan", "isinf", "isfinite", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "atan"],
    "iuf": ["negative", "square", "sign", "nn.relu", "nn.relu", "nn.sigmoid"],
    "f": ["floor", "ceil", "round", "trunc", "erf", "nn.gelu"],
    "biu": ["bitwise_invert"],
}
_BINARY = {
    "biuf": ["add", "add", "add", "multiply", "multiply", "divide", "maximum", "minimum", "equal", "not_equal", "less",
             "greater_equal"],
    "iuf": ["subtract", "subtract", "floor_divide", "remainder"],
    "f": ["pow"],
    "biu": ["bitwise_and", "bitwise_or", "bitwise_xor"],
}  # fmt: skip


def _choose(b, table, x):
    return b.outline.choice(
        [(name, kinds) for kinds, names in table.items() if kind_of(x.dtype) in kinds for name in names]
    )


def unary(b, x):
    return b.call(_choose(b, _UNARY, x)[0], x)


def binary(b, x):
    name, kinds = _choose(b, _BINARY, x)
    operands = [x, b.partner(x, kinds)]
    return b.call(name, *(operands if b.outline.random() < 0.7 else operands[::-1]))


def shift(b, x):
    name = b.outline.choice(["bitwise_left_shift", "bitwise_right_shift"])
    return b.call(name, b.of_kind(x, "iu"), b.detail.choice([0, 1, 3, 7, 8, 16, 31, 32, 40]))


def astype(b, x):
    return b.call("astype", x, b.outline.choice(sorted(set(b.dtypes))))


def where(b, x):
    other = b.partner(x)
    condition = b.call("less", x, other) if b.outline.random() < 0.5 else b.fresh(x.shape, "bool")
    return b.call("where", condition, x, other)


def reduction(b, x):
    name = b.outline.choice(["sum", "sum", "sum", "mean", "max", "min", "prod", "var", "any", "all"])
    x = b.not_empty(x) if name in ("max", "min") else x
    axes = tuple(axis for axis in range(x.ndim) if b.detail.random() < 0.4)
    axis = b.detail.choice([None, axes, axes, *[b.axis(x) for _ in range(2 * bool(x.ndim))]])
    keeps_type = name in ("sum", "prod") and kind_of(x.dtype) in "iu" and b.outline.random() < 0.5
    options = {"dtype": x.dtype.name} if keeps_type else {}
    return b.call(name, x, axis=axis, keepdims=b.detail.random() < 0.5, **options)


def along_axis(b, x):
    name = b.outline.choice(["argmax", "argmin", "cumulative_sum", "nn.softmax", "nn.softmax", "sort", "argsort"])
    x = b.with_rank(b.not_empty(x) if name in ("argmax", "argmin") else x, 1)
    options = {"descending": b.detail.random() < 0.5} if "sort" in name else {}
    return b.call(name, x, axis=b.axis(x), **options)


def reshape(b, x):
    return b.call("reshape", x, b.factors(x.size, b.detail.randint(1, MAX_RANK)))


def transpose(b, x):
    return b.call("permute_dims", x, tuple(b.detail.sample(range(x.ndim), x.ndim)))


def _key(b, shape):
    def part(size):
        if size and b.detail.random() < 0.15:
            return b.detail.randrange(-size, size)
        step = b.detail.choice([1, 1, 1, 2, 3, -1, -2])
        start = b.detail.choice([None, None, b.detail.randint(0, size // 2) if step > 0 else size // 2])
        return slice(start, b.detail.choice([None, None, None, -1 if step > 0 else 0]), step)

    return tuple(part(size) if b.detail.random() < 0.6 else slice(None) for size in shape)


def getitem(b, x):
    if b.outline.random() < 0.25:
        return b.call("flip", x, axis=tuple(axis for axis in range(x.ndim) if b.detail.random() < 0.5))
    return b.call("getitem", x, key=_key(b, x.shape))


def assign(b, x):
    key = _key(b, x.shape)
    return b.call("assign", x, b.fresh(np.empty(x.shape)[key].shape, x.dtype), key=key)


def pad(b, x):
    x = b.with_rank(x, 1)
    padded = b.detail.sample(range(x.ndim), min(x.ndim, 2 if x.size < _MAX_SIZE // 9 else 1))
    most = [min(2, size) if x.size > _MAX_SIZE // 9 else 2 for size in x.shape]
    widths = [tuple(b.detail.randint(0, most[axis] * (axis in padded)) for _ in "ab") for axis in range(x.ndim)]
    return b.call("pad", x, widths, constant_values=b.detail.randint(0, 1))


def concat(b, x):
    x = b.with_rank(x, 1)
    axis = b.axis(x)
    sizes = [b.detail.randint(0, min(5, x.shape[axis] + 1)) for _ in range(b.outline.randint(1, 2))]
    others = [b.fresh((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype) for size in sizes]
    return b.call("concat", *others[1:], x, others[0], axis=axis)


def broadcast(b, x):
    x = b.with_rank(x, 0, MAX_RANK - 1)
    return b.call("broadcast_to", x, (b.detail.randint(1, 3 if x.size < _MAX_SIZE else 1), *x.shape))


def by_index(b, x):
    name, x = b.outline.choice(["take", "take_along_axis", "scatter_add"]), b.with_rank(b.not_empty(x), 1)
    axis = b.axis(x)
    length = x.shape[axis]
    count = b.detail.choice([size for size in (0, *_SIZES) if size * x.size <= max(_MAX_SIZE, x.size) * length])
    picked = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    indices = b.indices(picked if name == "take_along_axis" else count, length)
    return b.call(name, x, indices, *([b.fresh(picked, x.dtype)] if name == "scatter_add" else []), axis=axis)


def matmul(b, x):
    x = b.with_rank(b.of_kind(x, "iuf"), 1)
    is_left = b.outline.random() < 0.7 or x.ndim == 1
    depth = x.shape[-1 if is_left else -2]
    batch = tuple(b.detail.choice([1, size]) for size in x.shape[:-2]) if b.detail.random() < 0.4 else ()
    kept = math.prod(max(1, size) for size in x.shape) // max(1, depth)
    most = max(1, _MAX_SIZE // max(kept, depth * math.prod(batch)))
    size = b.detail.choice([size for size in _SIZES if size <= most])
    other = b.fresh((*batch, depth, size) if is_left else (*batch, size, depth), x.dtype)
    return b.call("matmul", *((x, other) if is_left else (other, x)))


def _as_image(b, x, layout):
    """A float image, its channel count, and its height and width."""
    x = b.with_rank(b.of_kind(x, "f"), 4, 4)
    x = x if all(x.shape[1:]) else b.not_empty(x)
    return (x, x.shape[1], x.shape[2:]) if layout == "NCHW" else (x, x.shape[3], x.shape[1:3])


def convolution(b, x):
    name = b.outline.choice(["nn.conv2d", "nn.conv2d", "nn.conv_transpose2d"])
    layout, style = b.outline.choice(["NCHW", "NCHW", "NHWC"]), b.outline.choice(["dense", "depthwise", "grouped"])
    taps = b.outline.choice([(1, 1), (3, 3), (3, 3), (2, 3)])
    stride, dilation = b.outline.choice([(1, 1), (1, 1), (2, 2), (2, 1)]), b.outline.choice([(1, 1)] * 3 + [(1, 2)])
    x, channels, size = _as_image(b, x, layout)
    divisors = [n for n in range(1, channels + 1) if channels % n == 0]
    groups = {"dense": 1, "depthwise": channels, "grouped": b.detail.choice(divisors)}[style]
    reach = [(k - 1) * d + 1 for k, d in zip(taps, dilation, strict=True)]
    if name == "nn.conv2d":
        padding = tuple(max(b.detail.randint(0, r // 2), -((n - r) // 2)) for r, n in zip(reach, size, strict=True))
        grown = [n + 2 * p - r + 1 for n, p, r in zip(size, padding, reach, strict=True)]
    else:
        grown = [(n - 1) * s + r for n, s, r in zip(size, stride, reach, strict=True)]
        stride = stride if x.size < _MAX_SIZE // 4 else (1, 1)
        padding = tuple(b.detail.randint(0 if x.size < _MAX_SIZE // 9 else (r - 1) // 2, (r - 1) // 2) for r in reach)
    most = _MAX_SIZE // max(1, x.shape[0] * groups * math.prod(grown), channels * math.prod(taps))
    each = 1 if style == "depthwise" else b.detail.choice([n for n in _SIZES if n <= max(1, min(33, most))])
    shape = (groups * each, channels // groups) if name == "nn.conv2d" else (channels, each)
    # Finite, because implementations differ on whether padding is multiplied.
    operands = [b.fresh((*shape, *taps), x.dtype, is_finite=True)]
    operands += [b.fresh((groups * each,), x.dtype)] if b.outline.random() < 0.5 else []
    return b.call(name, x, *operands, stride=stride, padding=padding, dilation=dilation, groups=groups, layout=layout)


def pool(b, x):
    name, layout = b.outline.choice(["nn.max_pool2d", "nn.avg_pool2d"]), b.outline.choice(["NCHW", "NCHW", "NHWC"])
    taps, stride = b.outline.choice([(2, 2), (3, 3), (3, 2)]), b.outline.choice([(1, 1), (2, 2), (2, 1)])
    x, _, size = _as_image(b, x, layout)
    padding = tuple(int(n < k or b.detail.random() < 0.5) for n, k in zip(size, taps, strict=True))
    return b.call(name, x, taps, stride=stride, padding=padding, layout=layout)


_WEIGHTS = {
    unary: 14, binary: 20, shift: 1, astype: 4, where: 3, reduction: 7, along_axis: 5, reshape: 3, transpose: 4,
    getitem: 4, assign: 1, pad: 2, concat: 2, broadcast: 1, by_index: 3, matmul: 5, convolution: 6, pool: 2,
}  # fmt: skip


def generate(seed):
    outline = random.Random(f"settings {seed // BATCH}")
    options = {
        "cpu_forward": outline.random() < 0.3,
        "cpu_forward_limit": outline.choice([16, 200, 16384]),
        "fast_kernels": outline.random() < 0.7,
        # Rare and for each seed, because sizes in the text make every shader a new one.
        "shape_uniforms": random.Random(f"uniforms {seed}").random() > 0.04,
    }
    program = Program(seed, options, is_jitted=outline.random() < 0.5, fills_buffers=outline.random() < 0.7)
    b = _Builder(program)
    x = b.fresh(b.shape(), outline.choice(b.dtypes))
    for number, add_step in enumerate(
        outline.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=outline.randint(2, 6))
    ):
        if x.size > 2 * _MAX_SIZE:
            break
        b.outline = random.Random(f"step {number} {seed // BATCH}")
        x = add_step(b, x)
    shown = {*program.shown, x} if program.is_jitted else program.steps
    program.shown = [value for value in program.steps if value in shown]
    # A signed with an unsigned type may be promoted to one that the GPU leaves to the CPU, like parts of int64.
    kinds = {kind_of(value.dtype) for value in b.intervals}
    options["strict"] = not kinds >= {"i", "u"} and all(value.dtype.itemsize < 8 for value in b.intervals)
    return program
