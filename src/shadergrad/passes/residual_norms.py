"""A product whose depth is split ends in a launch that adds its parts. That takes in a residual and an RMS norm."""

from collections import Counter

from shadergrad.core.graph.nodes import Graph, Node, is_read_once, output_nodes, reshaped, unreshaped
from shadergrad.core.graph.rewriting import substituted
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.passes.projections import normed
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.linear import LINEAR
from shadergrad.primitives.projections import RESIDUAL_NORM, ResidualNorm


def _product_and_residual(node: Node, uses: Counter[Node]) -> tuple[Node, Node] | None:
    if node.primitive is MAP and node.attrs.name == "add" and len(node.inputs) == 2 == len(node.attrs.terms) - 1:
        for x, residual in (node.inputs, node.inputs[::-1]):
            is_product = unreshaped(x).primitive is LINEAR and not x.is_constant
            if is_product and is_read_once(x, uses) and x.spec == residual.spec == node.spec:
                return unreshaped(x), residual
    return None


def _joined(rows: Node, uses: Counter[Node], target: Target) -> dict[Node, Node]:
    """If these rows are such a norm: what takes their place, and that of the sum before them."""
    if not (found := normed(rows, rows.spec.dtype)):
        return {}
    norm, (total, *gains) = found
    total = unreshaped(total)
    both = _product_and_residual(total, uses)
    if not both or both[0].spec != rows.spec or not all(x.is_constant or x.primitive is None for x in gains):
        return {}
    product, residual = both
    inputs = (*product.inputs, reshaped(residual, rows.spec.shape), *gains)
    made = Node(rows.spec, rows.device, RESIDUAL_NORM, ResidualNorm(product.attrs, norm.epsilon), inputs)
    if not kernel_for(made, target):
        return {}
    results = zip((total, unreshaped(rows)), output_nodes(made, made.output_specs), strict=True)
    return {old: reshaped(new, old.spec.shape) for old, new in results}


def join_residual_norms(graph: Graph, target: Target) -> Graph:
    if not target.limits.matrix_shapes:  # no other device has the kernel
        return graph
    uses, replacements = graph.use_counts(), dict[Node, Node]()
    for node in graph.nodes():
        if node.primitive is LINEAR and not node.inputs[0].is_constant:
            found = _joined(node.inputs[0], uses, target)
            if found.keys().isdisjoint(replacements):  # else the product would be computed for each norm
                replacements |= found
    return substituted(graph, replacements) if replacements else graph
