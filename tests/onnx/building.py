"""Small models written as text or as one node, and ONNX Runtime's answers for them."""

import itertools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import shadergrad as sg
from tests.support import GPU_BACKENDS, assert_close, assert_same

IR_VERSION = 10


def parsed(text, opset=21, **weights):
    """`text` is a graph, and then any functions in the domain "local", in ONNX's text syntax."""
    model = onnx.parser.parse_model(f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}, "local" : 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def single(operator, *inputs, opset=21, outputs=1, fed=1, domain="", attributes=None, **named):
    """A model of one node, and its feeds: the first `fed` inputs. The others are weights, or `None` if left out."""
    arrays = {f"x{index}": np.asarray(x) for index, x in enumerate(inputs) if x is not None}
    feeds, results = dict(list(arrays.items())[:fed]), [f"y{index}" for index in range(outputs)]
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, names, results, domain=domain, **(attributes or {}), **named)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feeds],
    )
    opsets = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets), feeds


def runtime(model, optimises=True):
    """A function from feeds to ONNX Runtime's outputs on the CPU."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_session_config_entry("session.x64quantprecision", "1")  # without VNNI, its 8-bit products saturate
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def results(model, feeds):
    return [
        value.numpy()
        for value in (model if isinstance(model, sg.onnx.Model) else sg.onnx.load(model)).run(feeds).values()
    ]


def assert_agree(actual, expected, tolerance=1e-5):
    """Floats to a relative error, and everything else exactly."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == theirs.dtype
        if theirs.dtype.kind == "f":
            assert_close(ours, theirs, tolerance)
        else:
            assert_same(ours, theirs)


def assert_like_runtime(model, *all_feeds, tolerance=1e-5):
    loaded, reference = sg.onnx.load(model), runtime(model)
    for feeds in all_feeds:
        assert_agree(results(loaded, feeds), reference(feeds), tolerance)
    return loaded


def in_turn(names):
    """Each name with one GPU backend. For tables of operators that only call functions tested on all of them."""
    return list(zip(itertools.cycle(GPU_BACKENDS), names))


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)
