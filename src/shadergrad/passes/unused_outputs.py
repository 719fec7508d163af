"""Drop what a loop carries or stacks, and what a branch gives, if nothing reads it."""

from collections import defaultdict
from typing import Any, NamedTuple

from shadergrad.core.graph.bodies import BRANCH, REPEAT, Body, Branch
from shadergrad.core.graph.nodes import Graph, Node, in_order, output_nodes
from shadergrad.core.graph.primitive import OUTPUT
from shadergrad.core.runtime.backend import Target


class _Kept(NamedTuple):
    attrs: Any
    operands: list[Node]
    outputs: list[int]


def _of_loop(node: Node, used: set[int]) -> _Kept:
    body, blanks = node.attrs.body, node.attrs.blanks
    leaves = [Node(spec, node.device) for spec in body.inputs]
    outputs, count = body.on(leaves, node.device), len(body.outputs)
    carried, read = set[int](), set[Node]()
    more = used | {0} if node.attrs.count is None else used
    while more:
        carried |= more
        read.update(in_order([outputs[place] for place in more], read))
        more = {place for place in range(count) if leaves[place] in read} - carried
    kept = sorted(carried)
    inputs = kept + [place for place in range(count, len(leaves)) if leaves[place] in read]
    operands = [*node.inputs[: count - blanks], *[None] * blanks, *node.inputs[count - blanks :]]
    smaller = Body.between([[leaves[place]] for place in inputs], [outputs[place] for place in kept])
    attrs = node.attrs._replace(body=smaller, blanks=sum(operands[place] is None for place in kept))
    return _Kept(attrs, [x for place in inputs if (x := operands[place]) is not None], kept)


def _of_branch(node: Node, used: set[int]) -> _Kept:
    bodies, kept = node.attrs.bodies, sorted(used)
    leaves, first = [Node(spec, node.device) for spec in bodies[0].inputs], len(node.inputs) - len(bodies[0].inputs)
    outputs = [[each[place] for place in kept] for each in (body.on(leaves, node.device) for body in bodies)]
    read = set(in_order(y for each in outputs for y in each))
    inputs = [place for place, leaf in enumerate(leaves) if leaf in read]
    smaller = tuple(Body.between([[leaves[place]] for place in inputs], each) for each in outputs)
    return _Kept(Branch(smaller), [*node.inputs[:first], *(node.inputs[first + place] for place in inputs)], kept)


def drop_unused_outputs(graph: Graph, target: Target) -> Graph:
    """From the last node back, so that a gradient's loop lets go of a history before the loop that makes it is seen."""
    nodes = graph.nodes()
    if not any(node.primitive in (REPEAT, BRANCH) for node in nodes):
        return graph
    live, used, kept = set(graph.outputs), defaultdict[Node, set[int]](set), dict[Node, _Kept]()
    for node in filter(live.__contains__, reversed(nodes)):
        if node.primitive is OUTPUT:
            used[node.inputs[0]].add(node.attrs.place)
        elif node.primitive in (REPEAT, BRANCH):
            kept[node] = (_of_loop if node.primitive is REPEAT else _of_branch)(node, used[node])
        live.update(kept[node].operands if node in kept else node.inputs)
    new: dict[Node, Node] = {}
    parts: dict[Node, dict[int, Node]] = {}
    for node in filter(live.__contains__, nodes):
        if node in kept:
            attrs, operands, places = kept[node]
            specs = attrs.bodies[0].outputs
            whole = Node(specs[0], node.device, node.primitive, attrs, tuple(new[x] for x in operands))
            parts[node] = dict(zip(places, output_nodes(whole, specs), strict=True))
        elif node.primitive is OUTPUT and node.inputs[0] in parts:
            new[node] = parts[node.inputs[0]][node.attrs.place]
        else:
            new[node] = node.with_inputs(new[x] for x in node.inputs) if node.primitive else node
    return Graph(graph.inputs, [new[y] for y in graph.outputs])
