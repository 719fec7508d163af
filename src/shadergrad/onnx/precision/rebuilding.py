"""A traced graph, built again with each value in the type that was chosen for it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from shadergrad.core.dtypes import DType, decode, encode, float16, float32
from shadergrad.core.engine import apply, apply_several
from shadergrad.core.graph.nodes import Graph, Node, in_order
from shadergrad.core.graph.primitive import OUTPUT
from shadergrad.core.graph.rewriting import operands, rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.options import current_options
from shadergrad.onnx.precision.demands import Storage
from shadergrad.onnx.precision.magnitudes import magnitudes
from shadergrad.onnx.precision.roles import STATED_CAST, averages, carried_by, factors_of, function_of, is_embedding
from shadergrad.ops.manipulation import broadcast_to
from shadergrad.ops.scalar_calls import cast
from shadergrad.passes.fold_scales import fold_scales
from shadergrad.passes.recognise import recognise
from shadergrad.primitives.autocast import WIDENING
from shadergrad.primitives.convolution import WITH_BIAS
from shadergrad.primitives.elementwise import MAP, Formula, identity, number_of
from shadergrad.primitives.linear import LINEAR
from shadergrad.primitives.movement import PAD
from shadergrad.primitives.volumes import CONV3D


def _single(dtype: DType) -> DType:
    return float32 if dtype == float16 else dtype


def _in_single_precision(formula: Formula) -> Formula:
    constants = list(formula.constants)
    for term in formula.terms:
        if term.op == "constant" and term.dtype == float16:
            constants[term.args[0]] = encode(number_of(formula, term), float32)
    terms = tuple(term._replace(dtype=_single(term.dtype)) for term in formula.terms)
    return formula._replace(terms=terms, constants=tuple(constants))


def _carrying(node: Node, dtype: DType) -> Any:
    """The attributes with which the node carries elements of this type."""
    if node.primitive is PAD and dtype != node.spec.dtype:
        return node.attrs._replace(fill=encode(decode(node.attrs.fill, node.spec.dtype), dtype))
    return identity(dtype, node.attrs.shape) if node.primitive is MAP else node.attrs


def _rebuilt_carrier(node: Node, inputs: list[Tensor], is_half: bool) -> Tensor:
    assert node.primitive is not None
    carried = carried_by(node)
    if function_of(node) == "cast":
        return cast(inputs[0], float16) if is_half else inputs[0]
    dtypes = {x.dtype for x, child in zip(inputs, node.inputs, strict=True) if child in carried}
    if is_half and (float16 in dtypes or is_embedding(node)):
        dtype = float16
    else:
        # Copying float16 values loses nothing, unless a float32 fill joins them.
        is_exact = not averages(node) and (node.primitive is not PAD or node.spec.dtype == float16)
        dtype = float16 if dtypes == {float16} and is_exact else _single(node.spec.dtype)
    typed = (
        cast(x, dtype if child in carried else child.spec.dtype) for x, child in zip(inputs, node.inputs, strict=True)
    )
    return apply(node.primitive, _carrying(node, dtype), *typed)


def _ready_to_widen(reader: Node, operand: Node, x: Tensor) -> Tensor:
    """A cast joins its reader's launch only if it is as large, so a broadcast comes first."""
    return broadcast_to(x, reader.spec.shape) if x.dtype == float16 and not operand.is_constant else x


def _rebuilt(node: Node, inputs: list[Any], is_half: bool, widens: bool) -> Any:
    """The node on inputs that may each be float16 or float32."""
    assert node.primitive is not None
    if node.primitive is OUTPUT:
        return inputs[0][node.attrs.place]
    if hasattr(node.attrs, "bodies"):  # a loop or a branch computes in the types that it was traced with
        typed = (cast(x, child.spec.dtype) for x, child in zip(inputs, node.inputs, strict=True))
        return apply(node.primitive, node.attrs, *typed)
    if carried_by(node):
        return _rebuilt_carrier(node, inputs, is_half)
    if node.primitive is STATED_CAST:
        return cast(inputs[0], _single(node.attrs))
    if node.primitive is LINEAR:
        dtype = float16 if is_half else _single(node.spec.dtype)
        attrs = node.attrs._replace(dtype=_single(dtype) if widens else dtype)
        return apply(LINEAR, attrs, cast(inputs[0], dtype), inputs[1])
    if is_half and (count := len(factors_of(node))):
        primitive = WIDENING[node.primitive] if widens else node.primitive
        return apply(primitive, node.attrs, *(cast(x, float16) for x in inputs[:count]), *inputs[count:])
    is_as_written = all(x.dtype == child.spec.dtype for x, child in zip(inputs, node.inputs, strict=True))
    if node.primitive is MAP and node.spec.dtype == float16 and is_as_written and (is_half or not inputs):
        return apply(MAP, node.attrs, *inputs)  # one function, rounded once: the same without casts
    attrs = node.attrs
    if node.primitive is MAP:
        attrs, inputs = _in_single_precision(attrs), list(map(partial(_ready_to_widen, node), node.inputs, inputs))
    wide = [cast(x, _single(x.dtype)) for x in inputs]
    if node.has_several_outputs:
        return apply_several(node.primitive, attrs, *wide)
    result = apply(node.primitive, attrs, *wide)
    return cast(result, float16) if is_half else result


def _rounded_on_request(nodes: Sequence[Node]) -> set[Node]:
    """Casts to float16 whose result is cast again before anything computes with it. ONNX Runtime keeps just those."""
    cast_again: set[Node] = set()
    for node in reversed(nodes):
        if node.primitive is STATED_CAST:
            cast_again.update(child for child in node.inputs if child.spec.dtype == float16)
        elif node in cast_again and function_of(node) != "cast":
            cast_again.update(carried_by(node))
    return {node for node in cast_again if node.primitive is STATED_CAST}


def _as_plain_convolutions(node: Node, _: Node) -> Tensor | None:
    if node.primitive in (WITH_BIAS, CONV3D) and node.primitive and node.primitive.decompose:
        return node.primitive.decompose(node.attrs, *operands(node))
    return None


def stored_in_float16(results: Sequence[Tensor], inputs: Sequence[Tensor], narrows_float32: bool) -> list[Tensor]:
    """`results`, in the types they have, computed from `inputs` with float16 only where it is safe."""
    trace = current_trace()
    assert trace is not None
    graph, fed = Graph([], [trace.node_of(x) for x in results]), {trace.node_of(x) for x in inputs}
    if not narrows_float32 and all(node.spec.dtype != float16 for node in (*fed, *in_order(graph.outputs, fed))):
        return list(results)
    # Under an enclosing jit, what computed the inputs is the caller's, and keeps its precision.
    stand_ins = {node: trace.new_input(node.spec) for node in fed if node.primitive}
    if stand_ins:
        graph = rewrite(graph, lambda _, original: stand_ins.get(original))
    # Layer norm is recognised, and batch norm folded, before anything is rounded.
    target = trace.device._target(current_options())
    graph = fold_scales(rewrite(recognise(graph, target), _as_plain_convolutions), target)
    nodes, dtypes = graph.nodes(), (float16, float32) if narrows_float32 else (float16,)
    storage, requested = Storage(nodes, graph.outputs, magnitudes(nodes, fed), dtypes), _rounded_on_request(nodes)
    rebuilt = {stand_in: Tensor(node) for node, stand_in in stand_ins.items()}
    for node in nodes:
        if node.primitive is None:
            rebuilt.setdefault(node, Tensor(node))
        elif node in requested:
            rebuilt[node] = cast(rebuilt[node.inputs[0]], float16)
        else:
            given = [rebuilt[child] for child in node.inputs]
            rebuilt[node] = _rebuilt(node, given, node in storage.halves, node in storage.widening)
    return [cast(rebuilt[node], node.spec.dtype) for node in graph.outputs]
