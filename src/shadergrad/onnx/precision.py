"""`precision="float16"`: a traced float32 graph, rebuilt to keep weights and activations in half the memory.

It works on primitives rather than on ONNX nodes. So batch norm is folded and layer norm is recognised before anything
is rounded, and a chain of elementwise operations computes in float32 and rounds once, where it is stored.
"""

from collections import Counter
from collections.abc import Sequence

from shadergrad.core.dtypes import float16, float32
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.options import current_options
from shadergrad.ops.scalar_calls import cast
from shadergrad.passes.fold_scales import fold_scales
from shadergrad.passes.inline import inline
from shadergrad.passes.recognise import recognise
from shadergrad.primitives.attention import ATTENTION
from shadergrad.primitives.convolution import BACKPROP_INPUT, CONV
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.movement import CONCAT, SLICE, TAKE, TRANSPOSE
from shadergrad.primitives.normalization import SOFTMAX, STANDARDIZE
from shadergrad.primitives.pooling import POOL
from shadergrad.primitives.resampling import RESAMPLE

# These read and write float16, and accumulate in float32. Reductions are left out: a sum may not fit.
_PRODUCTS = (CONV, BACKPROP_INPUT, MATMUL, ATTENTION)
# These have the type of their first input, whichever it is.
_FOLLOWERS = (RESHAPE, TRANSPOSE, SLICE, TAKE, POOL, RESAMPLE)
# These stay in float32, but what follows them may be rounded again.
_IN_BETWEEN = (MAP, SOFTMAX, STANDARDIZE)
_LARGE_CONSTANT = 1 << 16


def _narrow(x: Tensor) -> Tensor:
    return cast(x, float16) if x.dtype == float32 else x


def _operands(node: Node, inputs: list[Tensor]) -> list[Tensor]:
    if node.primitive is ATTENTION:  # a mask's lowest float32 would become an infinity
        return [*map(_narrow, inputs[:3]), *inputs[3:]]
    if node.primitive in _PRODUCTS or (node.primitive is CONCAT and any(x.dtype == float16 for x in inputs)):
        return [_narrow(x) for x in inputs]
    restored = [cast(x, old.spec.dtype) for x, old in zip(inputs, node.inputs, strict=True)]
    if node.primitive not in _FOLLOWERS:
        return restored
    is_embedding = node.primitive is TAKE and node.inputs[0].is_constant and inputs[0].size >= _LARGE_CONSTANT
    return [_narrow(inputs[0]) if is_embedding and not node.is_constant else inputs[0], *restored[1:]]


def stored_in_float16(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """`results`, in the types they have, computed from `inputs` through float16 storage."""
    trace = current_trace()
    assert trace is not None
    graph, target = Graph([], [trace.node_of(x) for x in results]), trace.device._target(current_options())
    # Under an enclosing jit, what computed the inputs is the caller's, and keeps its precision.
    stand_ins = {node: trace.new_input(node.spec) for node in map(trace.node_of, inputs) if node.primitive}
    if stand_ins:
        graph = rewrite(graph, lambda _, original: stand_ins.get(original))
    for run_pass in (recognise, inline, fold_scales):
        graph = run_pass(graph, target)
    nodes = graph.nodes()
    readers = Counter(child for node in nodes for child in set(node.inputs))
    stored = {child for node in nodes if node.primitive in (*_PRODUCTS, *_FOLLOWERS, CONCAT) for child in node.inputs}
    rebuilt = {stand_in: Tensor(node) for node, stand_in in stand_ins.items()}
    rounded: set[Node] = set()  # what is computed from the pixels or tokens keeps its precision until a product
    for node in nodes:
        if node.primitive is None:
            rebuilt.setdefault(node, Tensor(node))
            continue
        result = apply(node.primitive, node.attrs, *_operands(node, [rebuilt[child] for child in node.inputs]))
        inherits = node.primitive in _IN_BETWEEN + _FOLLOWERS
        if result.dtype == float16 or (inherits and not rounded.isdisjoint(node.inputs)):
            rounded.add(node)
            if node.primitive is MAP and (node in stored or readers[node] > 1) and node not in graph.outputs:
                result = _narrow(result)
        rebuilt[node] = result
    return [cast(rebuilt[node], node.spec.dtype) for node in graph.outputs]
