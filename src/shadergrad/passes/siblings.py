"""Tell neighbouring products of the same rows about each other, such as a prompt's queries, keys and values.

Each alone would split its depth to fill the GPU. A device that overlaps launches is filled by all of them together.
"""

from shadergrad.core.graph.nodes import Graph, Node, unreshaped
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.runtime.backend import Target
from shadergrad.primitives.elementwise import FUSED
from shadergrad.primitives.linear import LINEAR

_FARTHEST = 8  # operations between two that are likely to share a wave


def _columns(node: Node) -> int | None:
    """Of a product that waits for nothing but its rows."""
    head = node.attrs if node.primitive is FUSED else node
    others = map(unreshaped, node.inputs[1:])
    if head.primitive is not LINEAR or not all(x.is_constant or x.primitive is None for x in others):
        return None
    columns: int = LINEAR.rule(head.attrs, *(x.spec for x in node.inputs[:2])).shape[1]
    return columns


def _columns_beside(graph: Graph) -> dict[Node, int]:
    operations = (node for node in graph.nodes() if node.primitive not in (None, RESHAPE) and not node.is_constant)
    families: list[dict[Node, int]] = []
    latest: dict[Node, tuple[int, dict[Node, int]]] = {}  # for some rows, their last product's place and family
    for place, node in enumerate(operations):
        if (columns := _columns(node)) is not None:
            rows = unreshaped(node.inputs[0])
            if rows in latest and place - latest[rows][0] <= _FARTHEST:
                family = latest[rows][1]
            else:
                families.append(family := {})
            family[node], latest[rows] = columns, (place, family)
    return {node: sum(each.values()) - own for each in families if len(each) > 1 for node, own in each.items()}


def note_siblings(graph: Graph, target: Target) -> Graph:
    beside = _columns_beside(graph) if target.limits.matrix_shapes else {}  # no other kernel asks

    def rule(node: Node, original: Node) -> Node | None:
        if original not in beside:
            return None
        linear = (node.attrs.attrs if node.primitive is FUSED else node.attrs)._replace(columns_beside=beside[original])
        attrs = node.attrs._replace(attrs=linear) if node.primitive is FUSED else linear
        return Node(node.spec, node.device, node.primitive, attrs, node.inputs)

    return rewrite(graph, rule) if beside else graph
