"""Round a product's factor before it is reshaped, transposed, sliced or broadcast, not after.

The cast can then join the launch that computes the factor, the copies move half as many bytes, and the products of
the forward and the backward pass share one rounded tensor.
"""

from shadergrad.core.dtypes import DType, float32
from shadergrad.core.graph.nodes import Graph, Node, unreshaped
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.backend import Target
from shadergrad.core.spec import spec_of
from shadergrad.primitives.autocast import is_widening, plain_form
from shadergrad.primitives.elementwise import MAP, identity, is_cast
from shadergrad.primitives.movement import SLICE, TRANSPOSE
from shadergrad.primitives.strided_attention import KEY_GRADIENT, QUERY_GRADIENT, STRIDED_FORMS

_MOST_MOVES = 12  # so that a long chain isn't walked once for each link
_MOST_PARTS = 8  # of a tensor that is rounded whole for the sake of one slice


def _is_worth_passing(node: Node) -> bool:
    if node.primitive is TRANSPOSE:  # attention writes its result transposed, and then takes the cast too
        return plain_form(unreshaped(node.inputs[0]).primitive) not in STRIDED_FORMS
    if node.primitive is SLICE:
        return node.inputs[0].spec.size <= _MOST_PARTS * node.spec.size
    return node.primitive is RESHAPE or (node.primitive is MAP and node.attrs.name == "copy")


def _rounded(node: Node, half: DType, moves: int = _MOST_MOVES) -> Node:
    if is_cast(node) and node.inputs[0].spec.dtype == half:
        return node.inputs[0]
    if moves and _is_worth_passing(node):
        attrs = identity(half, node.attrs.shape) if node.primitive is MAP else node.attrs
        source = _rounded(node.inputs[0], half, moves - 1)
        return Node(spec_of(node.spec.shape, half), node.device, node.primitive, attrs, (source,))
    rounded = Tensor(node).astype(half)._value
    assert isinstance(rounded, Node)
    return rounded


def _takes_halves(node: Node) -> bool:
    return is_widening(node.primitive) or node.primitive in (QUERY_GRADIENT, KEY_GRADIENT)


def _rule(node: Node, _: Node) -> Node | None:
    if not _takes_halves(node):
        return None
    return node.with_inputs(
        _rounded(x.inputs[0], x.spec.dtype) if is_cast(x) and x.inputs[0].spec.dtype == float32 else x
        for x in node.inputs
    )


def cast_early(graph: Graph, target: Target) -> Graph:
    return rewrite(graph, _rule) if any(map(_takes_halves, graph.nodes())) else graph
