"""Files that ONNX Runtime's optimisers and its quantiser wrote, against its own results for them."""

import functools
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.onnx.building import assert_agree, in_turn, results, runtime
from tests.support import using

pytestmark = pytest.mark.slow

HEADS, WIDTH = 2, 32
FEEDS = {"input_ids": np.int64([[5, 9, 3, 7], [8, 1, 0, 0]]), "attention_mask": np.int64([[1, 1, 1, 1], [1, 1, 0, 0]])}


@functools.cache
def encoder():
    from tests.onnx import exports

    return exports.bert(HEADS, WIDTH)


def by_a_session(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = target, 4
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def as_a_transformer(source, target):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(source, "bert", HEADS, WIDTH, opt_level=0).save_model_to_file(target)


def halved(source, target):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True, disable_shape_infer=True), target)


def quantised(source, target):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})


# The steps, an operator that they must have written, and a tolerance. A last digit can change how a value is rounded.
RECIPES = {
    "a session": ([by_a_session], "BiasGelu", 1e-5),
    "a transformer": ([as_a_transformer], "EmbedLayerNormalization", 1e-5),
    "float16": ([as_a_transformer, halved], "Attention", 5e-3),
    "quantised": ([quantised, by_a_session], "DynamicQuantizeMatMul", 5e-3),
    "a quantised transformer": ([as_a_transformer, quantised, by_a_session], "QAttention", 5e-3),
}


@pytest.mark.parametrize(("gpu", "name"), in_turn(RECIPES))
def test_an_encoder(gpu, name, tmp_path):
    steps, operator, tolerance = RECIPES[name]
    paths = [str(tmp_path / f"{number}.onnx") for number in range(len(steps) + 1)]
    onnx.save(encoder(), paths[0])
    with warnings.catch_warnings(action="ignore"):
        for step, source, target in zip(steps, paths, paths[1:], strict=False):
            step(source, target)
    assert operator in {node.op_type for node in onnx.load(paths[-1]).graph.node}
    with using(gpu):
        assert_agree(results(paths[-1], FEEDS), runtime(paths[-1], optimises=False)(FEEDS), tolerance)
