"""Rebuilding a graph node by node, and the list of passes that `jit` runs."""

from collections.abc import Callable
from typing import Any, TypeAlias

from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, recording
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import Symbolic, replaced

Pass: TypeAlias = Callable[[Graph, Target], Graph]

# Filled by `shadergrad.passes`: the passes know the primitives, and the engine doesn't.
PASSES: list[Pass] = []


def rewrite(graph: Graph, rule: Callable[[Node, Node], Tensor | Node | None]) -> Graph:
    """Offer each operation to `rule(node, original)`, where `node` is `original` on rewritten inputs.

    The rule returns a replacement, which it may build with tensor functions, or `None` to keep the node.
    """
    if not graph.outputs:
        return graph
    rewritten: dict[Node, Node] = {}
    with recording(Trace(graph.outputs[0].device, is_rewrite=True)) as trace:
        for original in graph.nodes():
            node = original
            if original.primitive is not None:
                inputs = tuple(rewritten[child] for child in original.inputs)
                if inputs != original.inputs:
                    node = original.with_inputs(inputs)
                result = rule(node, original)
                if result is not None:
                    node = trace.node_of(result) if isinstance(result, Tensor) else result
            rewritten[original] = node
    trace.close()
    return Graph(graph.inputs, [rewritten[output] for output in graph.outputs])


def with_sizes(graph: Graph, replacement: Callable[[Symbolic], Any]) -> Graph:
    """The graph with each symbolic value in its shapes and attributes replaced."""
    new: dict[Node, Node] = {}
    for node in dict.fromkeys([*graph.inputs, *graph.nodes()]):
        spec, attrs = replaced((node.spec, node.attrs), replacement)
        new[node] = Node(spec, node.device, node.primitive, attrs, tuple(new[x] for x in node.inputs), node.stored)
    return Graph([new[node] for node in graph.inputs], [new[node] for node in graph.outputs])


def operands(node: Node) -> list[Tensor]:
    return [Tensor(child) for child in node.inputs]
