"""Which launch's memory holds a value."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from shadergrad.core.graph.nodes import Node, unreshaped
from shadergrad.core.graph.primitive import OUTPUT

# Where a value's elements are: the node that wrote them, and which of its planes.
Origin: TypeAlias = tuple[Node, int]


def origin_of(node: Node) -> Origin:
    node = unreshaped(node)
    return (node.inputs[0], node.attrs.place) if node.primitive is OUTPUT else (node, 0)


class Accesses(NamedTuple):
    """The memory that each launch uses. A result that overwrites a value goes by that value's name, its `home`."""

    home: dict[Origin, Origin]
    reads: list[list[Origin]]
    writes: list[list[Origin]]


def accesses_of(nodes: Sequence[Node]) -> Accesses:
    home = {(node, plane): (node, plane) for node in nodes for plane in range(node.attrs.planes)}
    reads = []
    for node in nodes:
        reads.append([home.get(origin, origin) for origin in map(origin_of, node.inputs)])
        if node.attrs.overwrites is not None:
            home[node, 0] = reads[-1].pop(node.attrs.overwrites)
    return Accesses(home, reads, [[home[node, plane] for plane in range(node.attrs.planes)] for node in nodes])
