"""How a model is pickled: as plain data under a version, so that the classes which run it are free to change.

Pickles of release 0.1.0 hold those classes themselves. They call `Graph`, `Step`, `Settings`, `Weight` and `_named`
with that release's arguments, and fill a `_Port`, an `_Expansion` and a `Model` with its attributes. Should their
modules move, `shadergrad.old_paths` finds the names here.
"""

import copyreg
from collections.abc import Mapping, Sequence
from typing import Any

from shadergrad.core.dtypes import HostArray
from shadergrad.core.pickling import Reduction, reduction, restores
from shadergrad.onnx.graph import Graph, Settings, Step
from shadergrad.onnx.model import Model, ValueInfo, _Port
from shadergrad.onnx.native import messages
from shadergrad.onnx.parser import _Expansion
from shadergrad.onnx.quantized import Quantized
from shadergrad.onnx.registry import _named
from shadergrad.onnx.values import Value, Weight


def _reduce_model(model: Model) -> Reduction:
    inputs = [(*port.info, port.is_tensor) for port in model._ports.values()]
    return reduction("onnx.Model", 1, inputs, [tuple(info) for info in model.outputs], model._graph)


@restores("onnx.Model", 1)
def _model(inputs: Sequence[Any], outputs: Sequence[Any], graph: Graph) -> Model:
    ports = [_Port(ValueInfo(*info), is_tensor) for *info, is_tensor in inputs]
    return Model(ports, [ValueInfo(*info) for info in outputs], graph)


def _stored_settings(settings: Settings) -> dict[str, Any]:
    return {"float16": settings.float16, "max_tensor_bytes": settings.max_tensor_bytes}


def _reduce_graph(graph: Graph) -> Reduction:
    steps = [(x.label, x.operator.name, x.attributes, x.inputs, x.outputs, x.captures) for x in graph.steps]
    names = (graph.inputs, graph.outputs, graph.captures)
    return reduction("onnx.Graph", 1, steps, names, graph.constants, _stored_settings(graph.settings))


@restores("onnx.Graph", 1)
def _graph(
    steps: Sequence[Any], names: Sequence[Sequence[str]], constants: Mapping[str, Value], settings: Mapping[str, Any]
) -> Graph:
    inputs, outputs, captures = names
    restored = [Step(label, _named(operator), *others) for label, operator, *others in steps]
    return Graph(restored, inputs, outputs, captures, constants, Settings(**settings))


def _reduce_weight(weight: Weight) -> Reduction:
    if weight.source is not None:
        return reduction("onnx.ReshapedWeight", 1, weight.source, weight.shape)
    return reduction("onnx.Weight", 1, weight.array)


@restores("onnx.ReshapedWeight", 1)
def _reshaped_weight(source: Weight, shape: Sequence[int]) -> Weight:
    return source.reshaped(shape)


@restores("onnx.Weight", 1)
def _weight(array: HostArray) -> Weight:
    return Weight(array)


def _reduce_quantized(x: Quantized) -> Reduction:
    return reduction(
        "onnx.Quantized", 1, x.codes, x.bits, x.dtype, x.scale, x.zero, x.axis, x.block_size, x.is_transposed
    )


@restores("onnx.Quantized", 1)
def _quantized(*fields: Any) -> Quantized:
    return Quantized(*fields)


def _reduce_expansion(expansion: _Expansion) -> Reduction:
    node, settings = expansion.node.SerializeToString(), _stored_settings(expansion.settings)
    return reduction("onnx.Expansion", 1, node, expansion.opsets, settings)


@restores("onnx.Expansion", 1)
def _expansion(data: bytes, opsets: Mapping[str, int], settings: Mapping[str, Any]) -> _Expansion:
    node = messages.NodeProto.FromString(data)
    return _Expansion(node, {item.name: item for item in node.attribute}, opsets, Settings(**settings))


copyreg.pickle(Model, _reduce_model)
copyreg.pickle(Graph, _reduce_graph)
copyreg.pickle(Weight, _reduce_weight)
copyreg.pickle(Quantized, _reduce_quantized)
copyreg.pickle(_Expansion, _reduce_expansion)
