"""Multiply by a matrix's transpose without making it: a layer's weights, and the input that their gradient needs."""

from shadergrad.core.dtypes import float32, is_half
from shadergrad.core.graph.nodes import Graph, Node, is_read_once, reshaped, unreshaped
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.planning.kernels import count_named_kernels
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import is_same
from shadergrad.core.spec import Shape, spec_of
from shadergrad.passes.simplify import swaps_last_axes
from shadergrad.primitives.autocast import plain_form
from shadergrad.primitives.elementwise import is_cast
from shadergrad.primitives.linear import LINEAR, Linear
from shadergrad.primitives.matmul import MATMUL, TRANSPOSED_MATMUL
from shadergrad.primitives.movement import TRANSPOSE


def unwidened(node: Node) -> Node:
    """Past reshapes, and past a cast that loses nothing."""
    node = unreshaped(node)
    is_exact = is_cast(node) and node.spec.dtype == float32 and is_half(node.inputs[0].spec.dtype)
    return unreshaped(node.inputs[0]) if is_exact else node


def _transposes_into(node: Node, matrix: Shape) -> bool:
    """Whether it only swaps the last two axes, and those then have this shape."""
    return swaps_last_axes(node) and is_same(node.spec.shape[-2:], matrix)


def _as_linear(product: Node) -> Node | None:
    x, right = product.inputs
    transpose, (batches, depth, columns) = unwidened(right), right.spec.shape
    if not (_transposes_into(transpose, (depth, columns)) and is_same(batches, 1) and product.spec.size):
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


def _transposed_product(a: Node, b: Node, target: Target) -> Node | None:
    spec = TRANSPOSED_MATMUL.rule(None, a.spec, b.spec)
    product = Node(spec, a.device, TRANSPOSED_MATMUL, None, (a, b))
    return product if kernel_for(product, target) else None


def _has_transposed_left(node: Node) -> bool:
    """A constant's transpose is made once, and opens the way to more kernels."""
    if node.primitive is not MATMUL or node.spec.dtype != float32 or node.inputs[0].is_constant or not node.spec.size:
        return False
    return _transposes_into(unreshaped(node.inputs[0]), node.inputs[0].spec.shape[1:])


def read_transposes_in_place(graph: Graph, target: Target) -> Graph:
    """`x.T @ g` is one launch, and so is its transpose, `g.T @ x`."""
    if count_named_kernels(MATMUL, target) or not any(map(_has_transposed_left, graph.nodes())):
        return graph
    uses = graph.use_counts()

    def rule(node: Node, original: Node) -> Node | None:
        if _has_transposed_left(node):
            left, right = node.inputs
            batches, rows, depth = left.spec.shape
            return _transposed_product(reshaped(unreshaped(left).inputs[0], (batches, depth, rows)), right, target)
        if node.primitive is not TRANSPOSE or not is_read_once(original.inputs[0], uses):
            return None
        product = unreshaped(node.inputs[0])
        if product.primitive is TRANSPOSED_MATMUL and _transposes_into(node, product.spec.shape[:0:-1]):
            swapped = _transposed_product(product.inputs[1], product.inputs[0], target)
            return swapped and reshaped(swapped, node.spec.shape)
        return None

    return rewrite(graph, rule)
