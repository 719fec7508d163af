"""What each function should give, in NumPy, and how far a backend may be from it."""

import itertools
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import ml_dtypes
import numpy as np
from scipy import special


class Tolerance(NamedTuple):
    relative: float  # of the result, or for a sum of the sum of its terms' sizes
    absolute: float


# For float32. Integer and bool results must be exact.
TOLERANCES = {
    "exact": Tolerance(0, 0),
    "arithmetic": Tolerance(2**-21, 0),
    "transcendental": Tolerance(2e-5, 1e-6),
    "sum": Tolerance(1e-5, 0),
    "product": Tolerance(1e-4, 0),
}
# A function in half precision may round more than once.
HALF_TOLERANCES = {"float16": Tolerance(2**-9, 2**-10), "bfloat16": Tolerance(2**-6, 2**-7)}


def kind_of(dtype):
    return "f" if dtype == ml_dtypes.bfloat16 else dtype.kind


def _promote(a, b):
    return np.dtype("float32") if {a.name, b.name} == set(HALF_TOLERANCES) else np.promote_types(a, b)


class Function(NamedTuple):
    """`compute` takes shadergrad's arguments, with floats in double precision.

    `propagation` says how an operand's error reaches the result: "monotone" (apart from a turn at zero), "bilinear",
    or `None` where the function jumps or is ill-conditioned, and so is only compared on identical inputs.
    """

    compute: Callable
    family: str = "exact"
    gives: str = "same"  # or "float", "bool", "index", "accumulator"
    propagation: str | None = "monotone"
    operands: slice = slice(None)  # the arguments that are promoted to one type
    scale: Callable | None = None  # what the relative tolerance applies to, if not the result or a sum's terms


def common_dtype(operands):
    """An integer with a float gives that float, and a Python number changes only the kind."""
    dtypes = [x.dtype for x in operands if hasattr(x, "dtype")]
    dtype = reduce(_promote, [dtype for dtype in dtypes if kind_of(dtype) == "f"] or dtypes)
    if any(type(x) is float for x in operands) and kind_of(dtype) != "f":
        return np.dtype("float32")
    return np.dtype("int32") if any(type(x) is int for x in operands) and kind_of(dtype) == "b" else dtype


def working_dtype(function, operands):
    dtype = common_dtype(operands)
    if function.gives == "float" and kind_of(dtype) != "f":
        return np.dtype("float32")
    if function.gives == "accumulator" and kind_of(dtype) != "f" and dtype.itemsize < 4:
        return np.dtype("uint32" if kind_of(dtype) == "u" else "int32")
    return dtype


def cast(x, dtype):
    """Where NumPy leaves it undefined: NaN becomes 0, words saturate, and narrower types wrap."""
    dtype = np.dtype(dtype)
    if kind_of(x.dtype) != "f" or kind_of(dtype) not in "iu":
        return x.astype(dtype)
    info = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
    whole = [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.ravel().tolist()]
    return np.array(whole, info.dtype).astype(dtype).reshape(x.shape)


def _conv2d(x, w, bias=None, *, stride, padding, dilation, groups, layout):
    x = x.transpose(0, 3, 1, 2) if layout == "NHWC" else x
    taps = _taps(x, w.shape[2:], stride, padding, dilation, 0)
    filters = w.reshape(groups, len(w) // groups, *w.shape[1:])
    y = sum(
        np.einsum("ngchw,gfc->ngfhw", seen.reshape(len(x), groups, w.shape[1], *seen.shape[2:]), filters[..., i, j])
        for (i, j), seen in taps.items()
    )
    y = y.reshape(len(x), len(w), *y.shape[3:]) + (0 if bias is None else bias[:, None, None])
    return y.transpose(0, 2, 3, 1) if layout == "NHWC" else y


def _conv_transpose2d(x, w, bias=None, *, stride, padding, dilation, groups, layout):
    x = x.transpose(0, 3, 1, 2) if layout == "NHWC" else x
    spans = [(n - 1) * s + 1 for n, s in zip(x.shape[2:], stride, strict=True)]
    full = [span + (k - 1) * d for span, k, d in zip(spans, w.shape[2:], dilation, strict=True)]
    grouped = x.reshape(len(x), groups, len(w) // groups, *x.shape[2:])
    filters = w.reshape(groups, len(w) // groups, *w.shape[1:])
    y = np.zeros((len(x), groups, w.shape[1], *full), x.dtype)
    for i, j in np.ndindex(w.shape[2:]):
        region = y[..., i * dilation[0] :, j * dilation[1] :][..., : spans[0] : stride[0], : spans[1] : stride[1]]
        region += np.einsum("ngchw,gcf->ngfhw", grouped, filters[..., i, j])
    y = y.reshape(len(x), groups * w.shape[1], *full)
    y = y[..., padding[0] : full[0] - padding[0], padding[1] : full[1] - padding[1]]
    y = y + (0 if bias is None else bias[:, None, None])
    return y.transpose(0, 2, 3, 1) if layout == "NHWC" else y


def _taps(x, size, stride, padding, dilation, fill):
    """For each position in the window, the image that it sees."""
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)], constant_values=fill)
    rows, columns = (n - (k - 1) * d for n, k, d in zip(x.shape[2:], size, dilation, strict=True))
    return {
        (i, j): x[..., i * dilation[0] :, j * dilation[1] :][..., : rows : stride[0], : columns : stride[1]]
        for i, j in itertools.product(*map(range, size))
    }


def _pool(reduction, fill):
    def pool(x, size, *, stride, padding, layout):
        x = x.transpose(0, 3, 1, 2) if layout == "NHWC" else x
        y = reduction(list(_taps(x, size, stride, padding, (1, 1), fill).values()), axis=0)
        return y.transpose(0, 2, 3, 1) if layout == "NHWC" else y

    return pool


def _softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def _mean(x, axis, keepdims):
    return x.sum(axis, keepdims=keepdims) / np.ones_like(x).sum(axis, keepdims=keepdims)


def _argsort(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def _scatter_add(x, indices, updates, axis):
    result = x.copy()
    np.add.at(result, (slice(None),) * axis + (indices,), updates)
    return result


def _assign(x, values, key):
    result = np.array(x)
    result[key] = values
    return result


def _product_scale(x, **options):
    """Infinite where some order of multiplying would leave float32's range."""
    sizes = np.abs(np.log2(np.where(np.isfinite(x) & (x != 0), np.abs(x), 1)))
    return np.where(sizes.sum(**options) > 125, np.inf, np.nan_to_num(np.abs(x.prod(**options)), nan=0, posinf=0))


def _variance_scale(x, **options):
    squares = np.where(np.isfinite(x), x * x, 0)
    return np.where(squares.sum(**options) > 1e38, np.inf, np.nan_to_num(_mean(squares, **options)))


_FIRST = slice(1)
FUNCTIONS = {
    **{name: Function(getattr(np, name)) for name in ("negative", "abs", "maximum", "minimum")},
    **{name: Function(getattr(np, name), "arithmetic") for name in ("add", "subtract", "multiply", "square")},
    **{name: Function(getattr(np, name), "arithmetic", "float", None) for name in ("divide", "sqrt")},
    **{name: Function(getattr(np, name), "arithmetic", propagation=None) for name in ("floor_divide", "remainder")},
    **{name: Function(getattr(np, name), "transcendental", "float") for name in ("exp", "expm1", "tanh", "atan")},
    **{name: Function(getattr(np, name), "transcendental", "float", None) for name in ("log", "log1p", "sin", "cos")},
    **{name: Function(getattr(np, name), propagation=None) for name in ("sign", "floor", "ceil", "round", "trunc")},
    **{
        name: Function(getattr(np, name), gives="bool", propagation=None)
        for name in ("equal", "not_equal", "less", "greater_equal", "isnan", "isinf", "isfinite", "any", "all")
    },
    **{name: Function(getattr(np, name)) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
    **{name: Function(getattr(np, name)) for name in ("bitwise_invert", "bitwise_left_shift", "bitwise_right_shift")},
    "pow": Function(np.pow, "transcendental", propagation=None),
    "erf": Function(special.erf, "transcendental", "float"),
    "nn.sigmoid": Function(special.expit, "transcendental", "float"),
    "nn.gelu": Function(lambda x: x * special.ndtr(x), "transcendental", "float"),
    "nn.relu": Function(lambda x: np.maximum(x, 0)),
    "nn.softmax": Function(_softmax, "transcendental", "float", None),
    "where": Function(np.where, operands=slice(1, None)),
    # Reductions
    "sum": Function(lambda x, **options: x.sum(dtype=x.dtype, **options), "sum", "accumulator"),
    "cumulative_sum": Function(lambda x, axis: x.cumsum(axis, x.dtype), "sum", "accumulator"),
    "prod": Function(np.prod, "product", "accumulator", None, scale=_product_scale),
    "mean": Function(_mean, "sum", "float"),
    "var": Function(lambda x, axis, keepdims: _mean((x - _mean(x, axis, True)) ** 2, axis, keepdims), "sum", "float",
                    None, scale=_variance_scale),
    **{name: Function(getattr(np, name)) for name in ("max", "min")},
    **{name: Function(getattr(np, name), gives="index", propagation=None) for name in ("argmax", "argmin")},
    # Movement
    **{name: Function(getattr(np, name), operands=_FIRST)
       for name in ("reshape", "permute_dims", "broadcast_to", "flip", "pad", "take", "take_along_axis")},
    "concat": Function(lambda *parts, axis: np.concat(parts, axis)),
    "getitem": Function(lambda x, key: x[key]),
    "assign": Function(_assign),
    "scatter_add": Function(_scatter_add, "sum", operands=slice(0, None, 2)),
    "argsort": Function(_argsort, gives="index", propagation=None),
    "sort": Function(lambda x, **options: np.take_along_axis(x, _argsort(x, **options), options["axis"]),
                     propagation=None),
    # Contractions
    "matmul": Function(np.matmul, "sum", propagation="bilinear"),
    "nn.conv2d": Function(_conv2d, "sum", "accumulator", "bilinear"),
    "nn.conv_transpose2d": Function(_conv_transpose2d, "sum", "accumulator", "bilinear"),
    "nn.max_pool2d": Function(_pool(np.max, -np.inf), operands=_FIRST),
    "nn.avg_pool2d": Function(_pool(np.mean, 0), "sum", "float", operands=_FIRST),
}  # fmt: skip
