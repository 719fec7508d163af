"""The namespace has the standard's names and signatures, describes itself, and says what is wrong with bad input."""

import inspect
import math
import re

import numpy as np
import pytest

import shadergrad as sg
from tests.ops.test_elementwise import FUNCTIONS
from tests.support import assert_same

# Version 2024.12 of the standard: each signature, and the functions that have it. Defaults that are None are `=_`.
STANDARD = {
    "x, /": """acos acosh abs asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor imag isfinite
        isinf isnan log log1p log2 log10 logical_not matrix_transpose negative nonzero positive real reciprocal round
        sign signbit sin sinh square sqrt tan tanh trunc unique_all unique_counts unique_inverse unique_values
        linalg.det linalg.eigh linalg.eigvalsh linalg.inv linalg.matrix_transpose linalg.slogdet linalg.svdvals""",
    "x1, x2, /": """add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide
        equal floor_divide greater greater_equal hypot less less_equal logaddexp logical_and logical_or logical_xor
        matmul maximum minimum multiply nextafter not_equal pow remainder subtract linalg.matmul linalg.outer
        linalg.solve""",
    "x, /, min=_, max=_": "clip",
    "start, /, stop=_, step=1, *, dtype=_, device=_": "arange",
    "obj, /, *, dtype=_, device=_, copy=_": "asarray",
    "shape, *, dtype=_, device=_": "empty ones zeros",
    "x, /, *, dtype=_, device=_": "empty_like ones_like zeros_like",
    "n_rows, n_cols=_, /, *, k=0, dtype=_, device=_": "eye",
    "x, /, *, device=_, copy=_": "from_dlpack",
    "shape, fill_value, *, dtype=_, device=_": "full",
    "x, /, fill_value, *, dtype=_, device=_": "full_like",
    "start, stop, /, num, *, dtype=_, device=_, endpoint=True": "linspace",
    "*arrays, indexing='xy'": "meshgrid",
    "x, /, *, k=0": "tril triu",
    "x, dtype, /, *, copy=True, device=_": "astype",
    "from_, to, /": "can_cast",
    "type, /": "finfo iinfo",
    "dtype, kind": "isdtype",
    "*arrays_and_dtypes": "result_type",
    "x, indices, /, *, axis=_": "take",
    "x, indices, /, *, axis=-1": "take_along_axis",
    "x1, x2, /, *, axes=2": "tensordot linalg.tensordot",
    "x1, x2, /, *, axis=-1": "vecdot linalg.vecdot linalg.cross",
    "*arrays": "broadcast_arrays",
    "x, /, shape": "broadcast_to",
    "arrays, /, *, axis=0": "concat stack",
    "x, /, *, axis=0": "expand_dims unstack",
    "x, /, *, axis=_": "flip",
    "x, source, destination, /": "moveaxis",
    "x, /, axes": "permute_dims",
    "x, repeats, /, *, axis=_": "repeat",
    "x, /, shape, *, copy=_": "reshape",
    "x, /, shift, *, axis=_": "roll",
    "x, /, axis": "squeeze",
    "x, repetitions, /": "tile",
    "x, /, *, axis=_, keepdims=False": "all any argmax argmin count_nonzero max mean min",
    "x1, x2, /, *, side='left', sorter=_": "searchsorted",
    "condition, x1, x2, /": "where",
    "x, /, *, axis=-1, descending=False, stable=True": "argsort sort",
    "x, /, *, axis=_, dtype=_, include_initial=False": "cumulative_prod cumulative_sum",
    "x, /, *, axis=_, dtype=_, keepdims=False": "prod sum",
    "x, /, *, axis=_, correction=0.0, keepdims=False": "std var",
    "x, /, *, axis=-1, n=1, prepend=_, append=_": "diff",
    "": "__array_namespace_info__",
    "x, /, *, upper=False": "linalg.cholesky",
    "x, /, *, offset=0": "linalg.diagonal",
    "x, /, *, keepdims=False, ord='fro'": "linalg.matrix_norm",
    "x, n, /": "linalg.matrix_power",
    "x, /, *, rtol=_": "linalg.matrix_rank linalg.pinv",
    "x, /, *, mode='reduced'": "linalg.qr",
    "x, /, *, full_matrices=True": "linalg.svd",
    "x, /, *, offset=0, dtype=_": "linalg.trace",
    "x, /, *, axis=_, keepdims=False, ord=2": "linalg.vector_norm",
    "x, /, *, n=_, axis=-1, norm='backward'": "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft",
    "x, /, *, s=_, axes=_, norm='backward'": "fft.fftn fft.ifftn fft.rfftn fft.irfftn",
    "n, /, *, d=1.0, dtype=_, device=_": "fft.fftfreq fft.rfftfreq",
    "x, /, *, axes=_": "fft.fftshift fft.ifftshift",
}


@pytest.mark.parametrize(("name", "text"), [(name, text) for text, names in STANDARD.items() for name in names.split()])
def test_a_function_accepts_every_call_that_the_standard_does(name, text):
    module_name, _, function_name = name.rpartition(".")
    module = getattr(sg, module_name) if module_name else sg
    assert function_name in module.__all__
    ours = inspect.signature(getattr(module, function_name)).parameters
    standard = inspect.signature(eval(f"lambda {text}: None", {"_": None})).parameters
    for position, wanted in enumerate(standard.values()):
        found = ours[wanted.name] if wanted.kind is wanted.KEYWORD_ONLY else list(ours.values())[position]
        assert found.kind in (wanted.kind, found.POSITIONAL_OR_KEYWORD)
        assert found.name == wanted.name or wanted.kind is wanted.POSITIONAL_ONLY
        assert wanted.default in (wanted.empty, found.default)
    assert all(extra.default is not extra.empty for extra in list(ours.values())[len(standard) :])


def test_the_elementwise_tests_cover_the_standard():
    names = {name for text in ("x, /", "x1, x2, /") for name in STANDARD[text].split()}
    assert {name for name in names if not re.match("linalg|unique|nonzero|mat", name)} == FUNCTIONS.keys() - {"erf"}


def test_constants_types_and_exports():
    assert (sg.e, sg.pi, sg.inf, sg.newaxis, math.isnan(sg.nan)) == (math.e, math.pi, math.inf, None, True)
    names = ["bool", "float32", "float64", "complex64", "complex128"]
    for name in names + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]:
        assert getattr(sg, name) == np.dtype(name)
    public = {name for name, value in vars(sg).items() if name[0] != "_" and not inspect.ismodule(value)}
    assert public <= set(sg.__all__) <= set(vars(sg))


def test_operators(backend):
    a, b = np.int32([[7, -3], [2, 5]]), np.int32([[2, 3], [1, 4]])
    for name in [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "and",
        "or",
        "xor",
        "lshift",
        "rshift",
    ]:
        expected = getattr(a, f"__{name}__")(b)
        changed = sg.asarray(a, dtype=sg.float32 if name == "truediv" else None)
        assert getattr(changed, f"__i{name}__")(b) is changed
        for result in (getattr(sg.asarray(a), f"__{name}__")(b), getattr(sg.asarray(b), f"__r{name}__")(a), changed):
            np.testing.assert_allclose(result, expected, rtol=1e-6)
    for name in ["lt", "le", "gt", "ge", "eq", "ne"]:
        assert getattr(sg.asarray(a), f"__{name}__")(2).tolist() == getattr(a, f"__{name}__")(2).tolist()
    for name in ["neg", "pos", "abs", "invert"]:
        assert getattr(sg.asarray(a), f"__{name}__")().tolist() == getattr(a, f"__{name}__")().tolist()
    three = sg.asarray(3)
    assert (bool(three), int(three), float(three), complex(three), "abcd"[three]) == (True, 3, 3.0, 3 + 0j, "d")


def test_methods_are_numpys(backend):
    values = np.float32([[[1, -2, 3], [4, 5, -6]]])
    calls = {
        "clip": (0, 4),
        "conj": (),
        "cumsum": (),
        "ravel": (),
        "reshape": (3, 2),
        "squeeze": (),
        "transpose": (2, 0, 1),
    }
    for name, arguments in calls.items():
        assert_same(getattr(sg.asarray(values), name)(*arguments), getattr(values, name)(*arguments))
    for name in ("T", "mT", "real", "imag"):
        assert_same(getattr(sg.asarray(values), name), getattr(values, name))
    assert_same(sg.stack(divmod(sg.asarray(values), 4)), np.stack(divmod(values, 4)))


def test_inspection(backend):
    x, info = sg.asarray(0), sg.__array_namespace_info__()
    assert x.__array_namespace__(api_version=sg.__array_api_version__) is sg
    assert info.default_device() is x.device
    assert x.device in info.devices()
    assert info.capabilities().keys() == {"boolean indexing", "data-dependent shapes", "max dimensions"}
    assert info.default_dtypes()["real floating"] == sg.asarray(0.5).dtype
    assert info.default_dtypes()["indexing"] == sg.argmax(x).dtype
    assert list(info.dtypes(kind="real floating")) == (["float32", "float64"] if backend == "cpu" else ["float32"])
    assert len(info.dtypes(device="cpu")) == 13


def ones(*shape):
    return sg.ones(shape)


BAD_CALLS = [
    ("greater", ValueError, lambda: ones(2) > ones(3)),
    ("logical_and", ValueError, lambda: sg.logical_and(ones(2), ones(3))),
    ("bitwise_and", TypeError, lambda: ones(2) & 1),
    ("add", OverflowError, lambda: sg.asarray(np.uint8([1])) + 256),
    ("add", TypeError, lambda: sg.asarray(np.uint64([1])) + sg.asarray(np.int64([1]))),
    ("clip", TypeError, lambda: sg.clip([1j], 0, 1)),
    ("asarray", OverflowError, lambda: sg.asarray([2**31])),
    ("asarray", OverflowError, lambda: sg.asarray([1, 2**63])),
    ("asarray", OverflowError, lambda: sg.asarray(-1, dtype=sg.uint8)),
    ("asarray", ValueError, lambda: sg.asarray([[1], [2, 3]])),
    ("asarray", TypeError, lambda: sg.asarray(None, dtype=sg.float32)),
    ("asarray", TypeError, lambda: sg.asarray(["1"], dtype=sg.float32)),
    ("from_dlpack", AttributeError, lambda: sg.from_dlpack([1])),
    ("zeros", ValueError, lambda: sg.zeros(-1)),
    ("full", OverflowError, lambda: sg.full(2, np.int64(300), dtype=sg.uint8)),
    ("full", TypeError, lambda: sg.full(2, None, dtype=sg.int32)),
    ("arange", ValueError, lambda: sg.arange(0, 1, 0)),
    ("arange", ValueError, lambda: sg.arange(sg.inf)),
    ("arange", OverflowError, lambda: sg.arange(2**31 - 2, 2**31 + 2)),
    ("arange", MemoryError, lambda: sg.arange(1e12)),
    ("linspace", ValueError, lambda: sg.linspace(0, 1, -1)),
    ("tril", ValueError, lambda: sg.tril(ones(3))),
    ("meshgrid", ValueError, lambda: sg.meshgrid(ones(3), indexing="yx")),
    ("isdtype", ValueError, lambda: sg.isdtype(sg.int8, "whole")),
    ("finfo", ValueError, lambda: sg.finfo(sg.int8)),
    ("repeat", ValueError, lambda: sg.repeat(ones(3), [1, 2])),
    ("repeat", ValueError, lambda: sg.repeat(ones(3), -1)),
    ("roll", ValueError, lambda: sg.roll(ones(2, 2), (1, 2, 3), axis=(0, 1))),
    ("unstack", IndexError, lambda: sg.unstack(ones(2), axis=1)),
    ("pad", ValueError, lambda: sg.pad(ones(0), 1, "edge")),
    ("max", ValueError, lambda: sg.max(ones(0))),
    ("argmax", TypeError, lambda: sg.argmax(ones(2, 2), axis=(0, 1))),
    ("tensordot", ValueError, lambda: sg.tensordot(ones(2, 3), ones(3, 2))),
    ("vecdot", ValueError, lambda: sg.vecdot(ones(3), ones(1))),
    ("einsum", ValueError, lambda: sg.einsum("ij,jk", ones(2, 3), ones(2, 3))),
    ("einsum", ValueError, lambda: sg.einsum("ii", ones(1, 3))),
    ("einsum", ValueError, lambda: sg.einsum("ij->k", ones(2, 3))),
    ("einsum", ValueError, lambda: sg.einsum("i", ones(2, 3))),
    ("einsum", ValueError, lambda: sg.einsum("i,i", ones(2))),
    ("inv", ValueError, lambda: sg.linalg.inv(ones(2, 3))),
    ("inv", np.linalg.LinAlgError, lambda: sg.linalg.inv(ones(2, 2))),
    ("cholesky", np.linalg.LinAlgError, lambda: sg.linalg.cholesky(-ones(2, 2))),
    ("svd", np.linalg.LinAlgError, lambda: sg.linalg.svd(ones(3, 3) * sg.inf)),
    ("solve", ValueError, lambda: sg.linalg.solve(ones(2, 2), ones(3))),
    ("matrix_norm", ValueError, lambda: sg.linalg.matrix_norm(ones(2, 2), ord=3)),
    ("fft", ValueError, lambda: sg.fft.fft(ones(4), n=0)),
    ("rfft", TypeError, lambda: sg.fft.rfft([1j, 2])),
]


@pytest.mark.parametrize(("name", "error", "call"), BAD_CALLS, ids=[row[0] for row in BAD_CALLS])
def test_an_error_starts_with_the_operation(backend, name, error, call):
    with sg.options(strict=False), pytest.raises(error, match=f"^{name}: "):
        call()
