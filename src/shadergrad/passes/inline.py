"""Replace what the target has no kernel for by its decomposition, so that later passes see the parts.

A rotary embedding stays for `join_projections`.
"""

from typing import Any

from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.rewriting import operands, rewrite
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.primitives.rotary import ROTARY


def inline(graph: Graph, target: Target) -> Graph:
    def decomposes(node: Node) -> bool:
        if node.primitive is None or node.primitive.decompose is None or node.primitive is ROTARY:
            return False
        return any(spec.size for spec in node.output_specs) and not kernel_for(node, target)

    def rule(node: Node, _: Node) -> Any:
        if node.primitive and node.primitive.decompose and decomposes(node):
            return node.primitive.decompose(node.attrs, *operands(node))
        return None

    while any(map(decomposes, graph.nodes())):
        graph = rewrite(graph, rule)
    return graph
