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
from shadergrad.ops.products import matmul, tensordot, vecdot
from shadergrad.ops.reductions import all, any, argmax, argmin, count_nonzero, max, mean, min, prod, std, sum, var
from shadergrad.ops.sets import nonzero, unique_all, unique_counts, unique_inverse, unique_values
from shadergrad.ops.sorting import argsort, searchsorted, sort, topk
from shadergrad.ops.transfer import asarray
from shadergrad.ops.updating import dynamic_slice, dynamic_update_slice
from shadergrad.transforms.grad import grad, stop_gradient, value_and_grad, vjp
from shadergrad.transforms.grad_custom import custom_vjp
from shadergrad.transforms.jit import jit
from shadergrad.transforms.trees import tree_leaves, tree_map

__version__ = "0.1.0"
__array_api_version__ = "2024.12"

newaxis = None

if typing.TYPE_CHECKING:
    from shadergrad import extend as extend
    from shadergrad import interop as interop
    from shadergrad import onnx as onnx
    from shadergrad import testing as testing
    from shadergrad.core.dtypes import DType as _DType

    bfloat16: _DType
else:
    _STANDARD_NAMES = {
        "absolute": "abs", "arccos": "acos", "arcsin": "asin", "arctan": "atan", "arctan2": "atan2",
        "array": "asarray", "concatenate": "concat", "cumprod": "cumulative_prod", "cumsum": "cumulative_sum",
        "dot": "matmul", "mod": "remainder", "ndarray": "Tensor", "power": "pow", "transpose": "permute_dims",
        "unique": "unique_values",
    }  # fmt: skip

    def __getattr__(name):
        if name in ("extend", "interop", "onnx", "testing"):  # slow to import, and most programs need none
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
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_to",
    "can_cast",
    "ceil",
    "clip",
    "complex64",
    "complex128",
    "concat",
    "configure",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "custom_vjp",
    "devices",
    "diff",
    "divide",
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
    "from_dlpack",
    "full",
    "full_like",
    "grad",
    "greater",
    "greater_equal",
    "hypot",
    "iinfo",
    "imag",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "isfinite",
    "isinf",
    "isnan",
    "jit",
    "less",
    "less_equal",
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
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "meshgrid",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "nan",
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
    "pad",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "prod",
    "profile",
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
    "save",
    "scatter",
    "scatter_add",
    "searchsorted",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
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
    "where",
    "zeros",
    "zeros_like",
]

_publish(__name__, [*__all__, "_restore"])
