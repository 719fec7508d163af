"""Give attention's gradient to the two kernels that don't store the scores, where the target has them."""

from shadergrad.core.dtypes import as_dtype
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.rewriting import operands, rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.core.spec import Shape
from shadergrad.primitives.attention import ATTENTION_GRADIENT, summed_over_sharers
from shadergrad.primitives.strided_attention import KEY_GRADIENT, QUERY_GRADIENT, Strided, as_strided
from shadergrad.primitives.views import View


def _split(node: Node, target: Target) -> list[Tensor] | None:
    sight, half = node.attrs
    y, g, *inputs = operands(node)
    (batch, queries, width), (key_batch, keys, value_width) = inputs[0].shape, inputs[2].shape
    factors = [x.astype(as_dtype(half)) if half else x for x in (*inputs[:3], g)]
    masks = as_strided(sight, *(x.spec for x in node.inputs[2:])).operands[3:]

    def step(primitive: Primitive, earlier: Tensor, shape: Shape) -> Tensor | None:
        views = (*(View.whole((1, *x.shape)) for x in (*factors, earlier)), *masks)
        result = apply(primitive, Strided(sight, views, View.whole((1, *shape)), shape), *factors, earlier, *inputs[3:])
        assert isinstance(result._value, Node)
        return result if target.limits.holds(result._value.spec) and kernel_for(result._value, target) else None

    if (first := step(QUERY_GRADIENT, y, (batch, queries, width + 4))) is None:
        return None
    if (second := step(KEY_GRADIENT, first, (batch, keys, width + value_width))) is None:
        return None
    second = summed_over_sharers(second, key_batch)
    gradients = first[..., :width], second[..., :width], second[..., width:]
    return [gradient.astype(x.dtype) for gradient, x in zip(gradients, inputs, strict=False)]


def split_attention_gradients(graph: Graph, target: Target) -> Graph:
    if not any(node.primitive is ATTENTION_GRADIENT for node in graph.nodes()):
        return graph
    return rewrite(graph, lambda node, _: _split(node, target) if node.primitive is ATTENTION_GRADIENT else None)
