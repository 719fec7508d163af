"""Multiply by a matrix's transpose without making it, so that the device holds a layer's weights once."""

from shadergrad.core.dtypes import float32, is_half
from shadergrad.core.graph.nodes import Graph, Node, reshaped, unreshaped
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.planning.kernels import count_named_kernels
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import is_same
from shadergrad.core.spec import spec_of
from shadergrad.primitives.autocast import plain_form
from shadergrad.primitives.elementwise import is_cast
from shadergrad.primitives.linear import LINEAR, Linear
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.movement import TRANSPOSE


def unwidened(node: Node) -> Node:
    """Past reshapes, and past a cast that loses nothing."""
    node = unreshaped(node)
    is_exact = is_cast(node) and node.spec.dtype == float32 and is_half(node.inputs[0].spec.dtype)
    return unreshaped(node.inputs[0]) if is_exact else node


def _as_linear(product: Node) -> Node | None:
    x, right = product.inputs
    transpose, (batches, depth, columns) = unwidened(right), right.spec.shape
    if transpose.primitive is not TRANSPOSE or not is_same(batches, 1) or not product.spec.size:
        return None
    *leading, second_last, last = transpose.attrs
    if (second_last, last) != (len(leading) + 1, len(leading)) or not is_same(
        transpose.spec.shape[-2:], (depth, columns)
    ):
        return None
    weights, rows = reshaped(unwidened(transpose.inputs[0]), (columns, depth)), x.spec.shape[0] * x.spec.shape[1]
    spec = spec_of((rows, columns), product.spec.dtype)
    return Node(spec, product.device, LINEAR, Linear(None, spec.dtype), (reshaped(x, (rows, depth)), weights))


def read_weights_in_place(graph: Graph, target: Target) -> Graph:
    def is_product(node: Node) -> bool:
        return plain_form(node.primitive) is MATMUL and unwidened(node.inputs[1]).primitive is TRANSPOSE

    def rule(node: Node, _: Node) -> Node | None:
        linear = _as_linear(node) if is_product(node) else None
        return reshaped(linear, node.spec.shape) if linear and kernel_for(linear, target) else None

    if count_named_kernels(MATMUL, target) or not any(map(is_product, graph.nodes())):
        return graph
    return rewrite(graph, rule)
