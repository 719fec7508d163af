"""How far a half-precision result may lie from ONNX Runtime's.

Weights and ordinary activations may be rounded to float16, and nothing else may. So the graph runs again in float32,
several times, with noise of that size on just those values. The most that a row moves sets its tolerance.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.onnx.building import runtime

_TRIALS = 8
_MARGIN = 4
_HALF_STEP, _LEAST_HALF = 2.0**-10, 2.0**-24


def _in_float32_with_noise(program):
    """Each rounded value is multiplied by a feed and added to another. They follow the output."""
    model = onnx.ModelProto()
    model.CopyFrom(program.model)
    graph, nodes = model.graph, []
    for weight in graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT16:
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float32), weight.name))
    for value in graph.input:
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for node in graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT16:
            node.attribute[0].i = onnx.TensorProto.FLOAT
        nodes.append(node)
        if (name := node.output[0]) in program.rounded:
            node.output[0] = f"{name}_exact"
            nodes.append(helper.make_node("Mul", [f"{name}_exact", f"{name}_factor"], [f"{name}_scaled"]))
            nodes.append(helper.make_node("Add", [f"{name}_scaled", f"{name}_shift"], [name]))
    noise = [f"{name}_{part}" for name in program.rounded for part in ("factor", "shift")]
    inputs = [*graph.input, *(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in noise)]
    outputs = [onnx.ValueInfoProto(name=name) for name in (graph.output[0].name, *program.rounded)]
    model.graph.CopyFrom(helper.make_graph(nodes, "noisy", inputs, outputs, graph.initializer))
    return runtime(model)


def allowed_error(program, expected):
    """For each element. It is infinite where no answer is right, as for a row of noise that a norm blows up."""
    run, rng = _in_float32_with_noise(program), np.random.default_rng(0)
    feeds = {name: x.astype(np.float32) if x.dtype == np.float16 else x for name, x in program.feeds.items()}

    def trial(strength, shapes):
        noise = {}
        for name, shape in zip(program.rounded, shapes, strict=True):
            limits = np.finfo(program.rounded[name])
            noise[f"{name}_factor"] = np.float32(1 + strength * float(limits.eps) * rng.uniform(-1, 1, shape))
            noise[f"{name}_shift"] = np.float32(strength * float(limits.smallest_subnormal) * rng.uniform(-1, 1, shape))
        return run(feeds | noise)

    exact, *activations = trial(0, [(1,)] * len(program.rounded))
    if not all(abs(x).max() < 60_000 for x in activations):  # the documented limit of half precision
        return np.full(expected.shape, np.inf)
    with np.errstate(invalid="ignore"):
        moves = [abs(trial(1, [x.shape for x in activations])[0] - exact) for _ in range(_TRIALS)]
        size = abs(exact).max(-1, keepdims=True)
        # ONNX Runtime too rounds some values of a float16 file.
        allowed = _MARGIN * np.max(moves, axis=(0, -1))[..., None] + abs(expected - exact)
        allowed += _HALF_STEP * size + _LEAST_HALF
        return np.where((allowed < 0.5 * size) | (allowed < 1e-3), allowed, np.inf)
