"""ONNX's own operator cases, run through `shadergrad.onnx.backend`."""

import os
import pickle
import re
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from shadergrad.onnx import backend
from tests.support import counting

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shadergrad-tests"
RTOL, ATOL = 1e-3, 1e-5
# An expanded float16 case rounds at other steps than the code that made its expected output, and float16's last
# place is already 1e-3.
FLOAT16_RTOL, FLOAT16_ATOL = 4e-3, 1e-3
BFLOAT16_RTOL = 2**-6  # what ONNX's own runner allows

EXCEPTIONS = {
    re.compile(r"^test_(bernoulli|training_dropout(_default)?(_mask)?$)"): (
        "The expected output is one draw of NumPy's generator. The distributions are tested apart."
    ),
    re.compile(r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"): (
        "The case counts the overhang of `ceil_mode` as padding. ONNX Runtime doesn't, and fails it too."
    ),
}
UNSUPPORTED = {
    "Adagrad", "Adam", "ArrayFeatureExtractor", "Binarizer", "BitCast", "DequantizePacked", "ImageDecoder", "Momentum",
    "TfIdfVectorizer", "TreeEnsemble",
}  # fmt: skip

_CORE = {TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL}
_NARROW = {TensorProto.INT8, TensorProto.UINT8, TensorProto.UINT32, TensorProto.FLOAT16, TensorProto.BFLOAT16}


class Case(NamedTuple):
    name: str
    group: str  # "core", "narrow" for the GPU's other types, or "other" for sequences and types that it lacks
    operator: str
    model: bytes
    data: list


def _group(graph):
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return "core" if types <= _CORE else "narrow" if types <= _CORE | _NARROW else "other"


def _plain(value):
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def _generate():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        generated = {case.name: case for case in load_model_tests(kind="node")}
    for name, case in sorted(generated.items()):
        # An expanded case counts for the operator whose definition it spells out.
        nodes = generated.get(name.partition("_expanded")[0], case).model.graph.node
        operator = next((node.op_type for node in nodes if node.op_type in ("If", "Loop")), nodes[-1].op_type)
        data = [(_plain(list(inputs)), _plain(list(outputs))) for inputs, outputs in case.data_sets]
        yield name, _group(case.model.graph), operator, case.model.SerializeToString(), data


@cache
def all_cases():
    """By name. Generating them takes a while, so they are kept in the user's cache folder."""
    path = CACHE / f"onnx-{onnx.__version__}-cases.pickle"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(list(_generate())))
        partial.replace(path)
    stored = (Case(*fields) for fields in pickle.loads(path.read_bytes()))
    return {case.name: case._replace(group=_group(onnx.load_from_string(case.model).graph)) for case in stored}


def assert_matches(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair)
    elif expected is None:
        assert actual is None
    elif (expected := np.asarray(expected)).dtype.name == "bfloat16":
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), BFLOAT16_RTOL, ATOL, strict=True)
    elif expected.dtype.kind == "f":
        rtol, atol = (FLOAT16_RTOL, FLOAT16_ATOL) if expected.dtype == np.float16 else (RTOL, ATOL)
        np.testing.assert_allclose(actual, expected, rtol, atol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def run_case(case):
    """The outcome and a message. It is "passed", "fallback" if that took the CPU's help, "unsupported" or "failed"."""
    try:
        with counting() as change:
            prepared = backend.prepare(onnx.load_from_string(case.model))
            for inputs, expected in case.data:
                assert_matches(prepared.run(inputs), expected)
    except Exception as error:
        message = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        return "unsupported" if isinstance(error, NotImplementedError) else "failed", message
    assert not change.forwarded
    return "fallback" if change.fallbacks else "passed", ""


def is_expected(case, outcome, message):
    if outcome == "unsupported":
        return case.group == "other" or case.operator in UNSUPPORTED
    if outcome == "failed":
        return message.startswith("AssertionError") and any(pattern.search(case.name) for pattern in EXCEPTIONS)
    return True
