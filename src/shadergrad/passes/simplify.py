"""Merge chains of reshapes and transposes, and compute equal nodes once."""

from collections.abc import Hashable

from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import identity_key, is_same
from shadergrad.primitives.movement import PAD, SLICE, TRANSPOSE


def _is_whole(node: Node) -> bool:
    """A trace with symbolic sizes keeps a slice or a pad that does nothing at some of them."""
    return node.spec == node.inputs[0].spec and all(step > 0 for step in node.attrs.steps)


def swaps_last_axes(node: Node) -> bool:
    rank = len(node.spec.shape)
    return node.primitive is TRANSPOSE and node.attrs == (*range(rank - 2), rank - 1, rank - 2)


def _undoes_a_swap(node: Node) -> bool:
    """With a reshape of the leading axes between them, as in the gradient of a product with `w.T`."""
    (between,) = node.inputs
    if between.primitive is not RESHAPE or not (swaps_last_axes(node) and swaps_last_axes(between.inputs[0])):
        return False
    return is_same(between.spec.shape[-2:], between.inputs[0].spec.shape[-2:])


def _shortened(node: Node) -> Node:
    if node.primitive is TRANSPOSE and _undoes_a_swap(node):
        (source,) = node.inputs[0].inputs[0].inputs
    elif node.primitive is TRANSPOSE:
        (source,), order = node.inputs, node.attrs
        if source.primitive is TRANSPOSE:
            source, order = source.inputs[0], tuple(source.attrs[axis] for axis in order)
        moved = [axis for axis in order if source.spec.shape[axis] != 1]
        if moved != sorted(moved):
            return Node(node.spec, node.device, TRANSPOSE, order, (source,))
    elif node.primitive is RESHAPE:
        (source,) = node.inputs
    elif node.primitive in (SLICE, PAD) and _is_whole(node):
        return node.inputs[0]
    else:
        return node
    if source.primitive is RESHAPE:
        (source,) = source.inputs
    return (
        source if is_same(source.spec, node.spec) else Node(node.spec, node.device, RESHAPE, node.spec.shape, (source,))
    )


def simplify(graph: Graph, target: Target) -> Graph:
    seen: dict[Hashable, Node] = {}

    def rule(node: Node, _: Node) -> Node:
        node = _shortened(node)
        return (
            node
            if node.primitive is None
            else seen.setdefault((node.primitive, identity_key(node.attrs), node.inputs), node)
        )

    return rewrite(graph, rule)
