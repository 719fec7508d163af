"""Hold a tied embedding once: a product with a table's transpose reads the table itself, as `(table @ x.T).T`.

Otherwise the transpose would be folded into a second constant, as large as the table that look-ups keep on the device.
"""

from weakref import WeakKeyDictionary

from shadergrad.core.dtypes import DType
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.backend import Target
from shadergrad.core.runtime.storage import Storage
from shadergrad.primitives.autocast import plain_form
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.movement import TAKE, TRANSPOSE

_LARGE_TABLE = 1 << 16  # elements

# The type in which each table is looked up. It outlasts a trace, because a model that splits has its look-up in an
# earlier trace than its product.
_tables: WeakKeyDictionary[Storage, DType] = WeakKeyDictionary()


def _source(node: Node) -> tuple[Node, int]:
    """What `node` comes from by reshapes and casts, and the number of casts."""
    casts = 0
    while node.primitive is RESHAPE or (node.primitive is MAP and node.attrs.name == "cast" and casts < 2):
        casts += 1 if node.primitive is MAP else 0
        node = node.inputs[0]
    return node, casts


def _note_table(take: Node) -> None:
    stored = _source(take.inputs[0])[0].stored
    if not take.is_constant and stored is not None and stored.spec.size >= _LARGE_TABLE:
        _tables[stored.storage] = take.spec.dtype


def _table_of(product: Node) -> Node | None:
    """The table whose transpose, rounded once at most, is the product's right operand."""
    weights = product.inputs[1]
    transpose, later_casts = _source(weights)
    if product.is_constant or transpose.primitive is not TRANSPOSE or transpose.attrs != (1, 0):
        return None
    table, earlier_casts = _source(transpose.inputs[0])
    if table.stored is None or table.stored.storage not in _tables or earlier_casts + later_casts > 1:
        return None
    is_whole = transpose.inputs[0].spec.shape == table.spec.shape and weights.spec.shape == (1, *table.spec.shape[::-1])
    return table if is_whole and _tables[table.stored.storage] == weights.spec.dtype else None


def share_tied_tables(graph: Graph, target: Target) -> Graph:
    if target.limits.stage == "host":  # a transpose is a view there
        return graph
    nodes = graph.nodes()
    for node in nodes:
        if node.primitive is TAKE:
            _note_table(node)
    tables = {node: table for node in nodes if plain_form(node.primitive) is MATMUL and (table := _table_of(node))}

    def rule(node: Node, original: Node) -> Tensor | None:
        if original not in tables:
            return None
        x = Tensor(node.inputs[0])
        rows = x.reshape(-1, x.shape[2])
        assert node.primitive is not None
        product = apply(node.primitive, None, Tensor(tables[original]).astype(x.dtype)[None], rows.T[None])
        return product.reshape(product.shape[1:]).T.reshape(node.spec.shape)

    return rewrite(graph, rule) if tables else graph
