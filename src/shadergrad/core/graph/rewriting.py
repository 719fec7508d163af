"""Rebuilding a graph node by node, and the list of passes that `jit` runs."""

from collections.abc import Callable
from typing import TypeAlias

from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, recording
from shadergrad.core.runtime.backend import Target

Pass: TypeAlias = Callable[[Graph, Target], Graph]

# Filled by `shadergrad.passes`: the passes know the primitives, and the engine doesn't.
PASSES: list[Pass] = []


def rewrite(graph: Graph, rule: Callable[[Node, Node], Tensor | Node | None]) -> Graph:
    """Offer each operation to `rule(node, original)`, where `node` is `original` on rewritten inputs.

    The rule returns a replacement, which it may build with tensor functions, or `None` to keep the node.
    """
    if not graph.outputs:
        return graph
    replaced: dict[Node, Node] = {}
    with recording(Trace(graph.outputs[0].device, is_rewrite=True)) as trace:
        for original in graph.nodes():
            node = original
            if original.primitive is not None:
                inputs = tuple(replaced[child] for child in original.inputs)
                if inputs != original.inputs:
                    node = original.with_inputs(inputs)
                result = rule(node, original)
                if result is not None:
                    node = trace.node_of(result) if isinstance(result, Tensor) else result
            replaced[original] = node
    trace.close()
    return Graph(graph.inputs, [replaced[output] for output in graph.outputs])


def operands(node: Node) -> list[Tensor]:
    return [Tensor(child) for child in node.inputs]
