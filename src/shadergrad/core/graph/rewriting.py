"""Rebuilding a graph node by node, and the list of passes that `jit` runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import OUTPUT
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, recording
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import Symbolic, replaced

Pass: TypeAlias = Callable[[Graph, Target], Graph]

# Filled by `shadergrad.passes`: the passes know the primitives, and the engine doesn't.
PASSES: list[Pass] = []


def rewrite(graph: Graph, rule: Callable[[Node, Node], Tensor | Node | Sequence[Tensor] | None]) -> Graph:
    """Offer each operation to `rule(node, original)`, where `node` is `original` on rewritten inputs.

    The rule returns a replacement, which it may build with tensor functions, or `None` to keep the node.
    A node with several outputs may be replaced by a tensor for each.
    """
    if not graph.outputs:
        return graph
    rewritten: dict[Node, Node] = {}
    taken_apart: dict[Node, list[Node]] = {}
    with recording(Trace(graph.outputs[0].device, is_rewrite=True)) as trace:
        for original in graph.nodes():
            node = original
            if original.primitive is OUTPUT and original.inputs[0] in taken_apart:
                node = taken_apart[original.inputs[0]][original.attrs.place]
            elif original.primitive is not None:
                inputs = tuple(rewritten[child] for child in original.inputs)
                if inputs != original.inputs:
                    node = original.with_inputs(inputs)
                result = rule(node, original)
                if isinstance(result, Tensor):
                    node = trace.node_of(result)
                elif isinstance(result, Node):
                    node = result
                elif result is not None:
                    taken_apart[original] = [trace.node_of(part) for part in result]
            rewritten[original] = node
    trace.close()
    return Graph(graph.inputs, [rewritten[output] for output in graph.outputs])


def substituted(graph: Graph, replacements: Mapping[Node, Node]) -> Graph:
    """With some nodes replaced. A replacement may read any of its nodes that doesn't depend on what it replaces."""
    new: dict[Node, Node] = {}
    waiting = list(graph.outputs)
    while waiting:
        node = waiting[-1]
        source = replacements.get(node, node)
        if missing := [child for child in source.inputs if child not in new]:
            waiting += missing
        elif waiting.pop() not in new:
            new[node] = source.with_inputs(new[child] for child in source.inputs) if source.primitive else source
    return Graph(graph.inputs, [new[output] for output in graph.outputs])


def with_sizes(graph: Graph, replacement: Callable[[Symbolic], Any]) -> Graph:
    """The graph with each symbolic value in its shapes and attributes replaced."""
    new: dict[Node, Node] = {}
    for node in dict.fromkeys([*graph.inputs, *graph.nodes()]):
        spec, attrs = replaced((node.spec, node.attrs), replacement)
        new[node] = Node(spec, node.device, node.primitive, attrs, tuple(new[x] for x in node.inputs), node.stored)
    return Graph([new[node] for node in graph.inputs], [new[node] for node in graph.outputs])


def operands(node: Node) -> list[Tensor]:
    return [Tensor(child) for child in node.inputs]
