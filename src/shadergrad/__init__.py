"""Tensors, gradients and ONNX models on any GPU, without CUDA."""

import importlib
import typing
from math import e, inf, nan, pi

from shadergrad import backends as backends
from shadergrad import fft, linalg, nn, optim, random
from shadergrad import old_paths as old_paths
from shadergrad import ops as ops
from shadergrad import passes as passes
from shadergrad import types as types
from shadergrad.checkpoints import load, save
from shadergrad.core.dtypes import bfloat16 as _bfloat16
from shadergrad.core.dtypes import bool_ as bool
from shadergrad.core.dtypes import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from shadergrad.core.errors import BackendError, TracingError
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.options import configure, options
from shadergrad.core.pickling import _restore as _restore
from shadergrad.core.pickling import publish as _publish
from shadergrad.core.planning.kernels import register_kernel
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import devices, register_backend
from shadergrad.core.runtime.profiling import profile
from shadergrad.core.runtime.stats import empty_cache, stats, synchronize
from shadergrad.core.spec import Spec
from shadergrad.ops.creation import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from shadergrad.ops.cumulative import cumulative_prod, cumulative_sum
from shadergrad.ops.data_types import astype, can_cast, finfo, iinfo, isdtype, result_type
from shadergrad.ops.einsum import einsum
from shadergrad.ops.elementwise import (
    abs,
    acos,
    acosh,
    add,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    clip,
    conj,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    greater,
    greater_equal,
    hypot,
    imag,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    real,
    reciprocal,
    remainder,
    round,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from shadergrad.ops.gathering import scatter, scatter_add, take, take_along_axis
from shadergrad.ops.inspection import __array_namespace_info__
from shadergrad.ops.interchange import from_dlpack
from shadergrad.ops.manipulation import (
    broadcast_arrays,
    broadcast_to,
    concat,
    diff,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    pad,
    permute_dims,
    repeat,
    reshape,
    roll,
    squeeze,
    stack,
    tile,
    unstack,
)
from shadergrad.ops.nan_reductions import (
    nanargmax,
    nanargmin,
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from shadergrad.ops.numpy_names import (
    array,
    array_split,
    concatenate,
    cumprod,
    cumsum,
    diag,
    dot,
    hstack,
    outer,
    split,
    transpose,
    vstack,
)
from shadergrad.ops.products import matmul, tensordot, vecdot
from shadergrad.ops.quantiles import median, nanmedian, nanpercentile, nanquantile, percentile, quantile
from shadergrad.ops.reductions import all, any, argmax, argmin, count_nonzero, max, mean, min, prod, std, sum, var
from shadergrad.ops.sets import nonzero, unique_all, unique_counts, unique_inverse, unique_values
from shadergrad.ops.signals import bartlett, blackman, convolve, gradient, hamming, hanning, interp, kaiser
from shadergrad.ops.sorting import argsort, searchsorted, sort, topk
from shadergrad.ops.special import allclose, angle, isclose, lgamma, logsumexp, nan_to_num, rsqrt
from shadergrad.ops.statistics import bincount, cov, histogram
from shadergrad.ops.transfer import asarray
from shadergrad.ops.updating import dynamic_slice, dynamic_update_slice
from shadergrad.transforms.control.functions import checkpoint, cond, fori_loop, scan, while_loop
from shadergrad.transforms.grad import grad, stop_gradient, value_and_grad, vjp
from shadergrad.transforms.grad_custom import custom_vjp
from shadergrad.transforms.jacobians import hessian, jacfwd, jacrev, jvp
from shadergrad.transforms.jit import jit
from shadergrad.transforms.trees import tree_leaves, tree_map
from shadergrad.transforms.vmap import vmap

__version__ = "0.1.0"
__array_api_version__ = "2024.12"

newaxis = None

if typing.TYPE_CHECKING:
    from shadergrad import extend as extend
    from shadergrad import interop as interop
    from shadergrad import llm as llm
    from shadergrad import onnx as onnx
    from shadergrad import pytorch as pytorch
    from shadergrad import testing as testing
    from shadergrad.core.dtypes import DType as _DType

    bfloat16: _DType
else:
    _STANDARD_NAMES = {
        "absolute": "abs", "arccos": "acos", "arcsin": "asin", "arctan": "atan", "arctan2": "atan2",
        "mod": "remainder", "ndarray": "Tensor", "power": "pow", "unique": "unique_values",
    }  # fmt: skip

    def __getattr__(name):
        if name in ("extend", "interop", "llm", "onnx", "pytorch", "testing"):  # slow to import, and seldom needed
            return importlib.import_module(f"shadergrad.{name}")
        if name == "bfloat16":  # not in `__all__`, where `import *` would import ml_dtypes
            return _bfloat16()
        hint = f"; in place of NumPy's name, use {_STANDARD_NAMES[name]!r}" if name in _STANDARD_NAMES else ""
        raise AttributeError(f"module 'shadergrad' has no attribute {name!r}{hint}")

    def __dir__():
        return [*globals(), "bfloat16"]


__all__ = [
    "BackendError",
    "Device",
    "Spec",
    "Tensor",
    "TracingError",
    "__array_api_version__",
    "__array_namespace_info__",
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "allclose",
    "angle",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "array",
    "array_split",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bartlett",
    "bincount",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "blackman",
    "bool",
    "broadcast_arrays",
    "broadcast_to",
    "can_cast",
    "ceil",
    "checkpoint",
    "clip",
    "complex64",
    "complex128",
    "concat",
    "concatenate",
    "cond",
    "configure",
    "conj",
    "convolve",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cov",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "custom_vjp",
    "devices",
    "diag",
    "diff",
    "divide",
    "dot",
    "dynamic_slice",
    "dynamic_update_slice",
    "e",
    "einsum",
    "empty",
    "empty_cache",
    "empty_like",
    "equal",
    "erf",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "fft",
    "finfo",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "fori_loop",
    "from_dlpack",
    "full",
    "full_like",
    "grad",
    "gradient",
    "greater",
    "greater_equal",
    "hamming",
    "hanning",
    "hessian",
    "histogram",
    "hstack",
    "hypot",
    "iinfo",
    "imag",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "interp",
    "isclose",
    "isdtype",
    "isfinite",
    "isinf",
    "isnan",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "kaiser",
    "less",
    "less_equal",
    "lgamma",
    "linalg",
    "linspace",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logsumexp",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "nan",
    "nan_to_num",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "negative",
    "newaxis",
    "nextafter",
    "nn",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "optim",
    "options",
    "outer",
    "pad",
    "percentile",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "prod",
    "profile",
    "quantile",
    "random",
    "real",
    "reciprocal",
    "register_backend",
    "register_kernel",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "roll",
    "round",
    "rsqrt",
    "save",
    "scan",
    "scatter",
    "scatter_add",
    "searchsorted",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "stats",
    "std",
    "stop_gradient",
    "subtract",
    "sum",
    "synchronize",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "topk",
    "transpose",
    "tree_leaves",
    "tree_map",
    "tril",
    "triu",
    "trunc",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "value_and_grad",
    "var",
    "vecdot",
    "vjp",
    "vmap",
    "vstack",
    "where",
    "while_loop",
    "zeros",
    "zeros_like",
]

_publish(__name__, [*__all__, "_restore"])
