"""How a value is used, and from that and its magnitude, whether it is stored as float16."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from enum import IntEnum

from shadergrad.core.dtypes import DType, float16, is_float, is_integer
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.sizes import is_same
from shadergrad.nn.activations import GELU
from shadergrad.onnx.precision.magnitudes import Magnitude
from shadergrad.onnx.precision.roles import carried_by, factors_of, function_of, is_attention, is_embedding
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.reductions import REDUCE
from shadergrad.primitives.scanning import SCAN


class Demand(IntEnum):
    """What a value's readers need of it. Each passes a demand on to its own inputs, and the highest holds."""

    NONE = 0
    OUTPUT = 1  # a float16 output: rounded once, at the end
    UNROUNDED = 2  # not rounded after the product that it comes from
    LINEAR = 3  # like EXACT, from behind a product: it ends at the first activation function
    EXACT = 4  # the product that it comes from runs in float32 too


# Angles and whole numbers need absolute accuracy, and a logarithm needs the values that float16 flushes to zero.
_NEEDS_EXACT = frozenset({
    "sin", "cos", "tan", "log", "log1p", "log2", "log10",
    "floor", "ceil", "round", "trunc", "remainder", "floor_divide",
})  # fmt: skip
_MAGNIFIES_ERRORS = frozenset({"exp", "expm1", "sinh", "cosh", "sqrt", "pow", "asin", "acos", "acosh", "atanh"})
_SATURATES = frozenset({"tanh", "sigmoid", "erf", "exp", "expm1"})
_RECTIFIES = frozenset({"relu", "clip", "maximum", "minimum", "where"})


def _of_operands(node: Node, demand: Demand) -> Demand:
    """For a node that is no product, and doesn't just carry its inputs."""
    function, passed = function_of(node), Demand.UNROUNDED if demand is Demand.OUTPUT else demand
    if function in _NEEDS_EXACT or (function == "cast" and is_integer(node.spec.dtype)):
        return Demand.EXACT
    if node.primitive is GELU or function in _SATURATES or (function in _RECTIFIES and demand is Demand.LINEAR):
        passed = min(passed, Demand.UNROUNDED)
    elif function is None:
        return max(passed, Demand.UNROUNDED) if node.primitive in (REDUCE, SCAN) else Demand.UNROUNDED
    return max(passed, Demand.UNROUNDED) if function in _MAGNIFIES_ERRORS or not is_float(node.spec.dtype) else passed


class Storage:
    """`halves` has the nodes whose results are rounded to float16. Products among them round their operands too.

    Those in `widening` round only their operands: the result goes on in registers, where rounding only costs time.
    """

    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[Node], known: Mapping[Node, Magnitude], dtypes: Container[DType]
    ) -> None:
        """Only values of the `dtypes` may be rounded."""
        self.halves: set[Node] = set()
        self.widening: set[Node] = set()
        self._uses = Graph([], outputs).use_counts()
        self._known, self._dtypes = known, dtypes
        self._demands = defaultdict[Node, Demand](lambda: Demand.NONE)
        self._in_memory = {node for node in outputs if node.spec.dtype == float16}  # not fused into their readers
        self._multiplied: set[Node] = set()  # read by a product in float16, directly or after being carried
        self._coarse = _after_rounding(nodes)
        for node in outputs:
            self._ask(node, Demand.OUTPUT if node.spec.dtype == float16 else Demand.UNROUNDED)
        for node in reversed(nodes):
            if factors_of(node):
                self._decide_product(node)
            elif node.primitive is not None:
                self._decide(node)

    def _ask(self, node: Node, demand: Demand) -> None:
        if is_float(node.spec.dtype):
            self._demands[node] = max(self._demands[node], demand)

    def _may_round(self, node: Node) -> bool:
        return node.spec.dtype in self._dtypes and self._known[node].fits

    def _decide_product(self, node: Node) -> None:
        factors, demand = factors_of(node), self._demands[node]
        # Attention scores and Gram matrices: no weight holds them in range, and none would be saved by rounding.
        is_scores = node.primitive is MATMUL and all(self._known[x].origin for x in factors)
        is_needed_exactly = demand >= (
            Demand.UNROUNDED if is_scores and node not in self._multiplied else Demand.LINEAR
        )
        for child in node.inputs[len(factors) :]:
            self._ask(child, Demand.UNROUNDED)
        if not is_needed_exactly and all(map(self._may_round, (node, *factors))):
            self.halves.add(node)
            if node not in self._in_memory and self._uses[node] == 1:
                self.widening.add(node)
            self._multiplied.update(factors)
            self._in_memory.update(factors)
        else:
            is_linear = demand >= Demand.LINEAR and not is_attention(node)
            for factor in factors:
                self._ask(factor, Demand.LINEAR if is_linear else Demand.UNROUNDED)

    def _decide(self, node: Node) -> None:
        demand, carried = self._demands[node], carried_by(node)
        may_round = self._may_round(node) and node in self._coarse
        if may_round and node in self._multiplied and demand <= Demand.UNROUNDED:
            demand = Demand.NONE  # an ordinary activation, of which one copy is enough
        is_weight = is_embedding(node) and demand <= Demand.UNROUNDED
        if may_round and (is_weight or (demand <= Demand.OUTPUT and node in self._in_memory)):
            self.halves.add(node)
        if not carried:
            for child in node.inputs:
                self._ask(child, _of_operands(node, demand))
                if not is_same(child.spec.shape, node.spec.shape):  # broadcast, so not fused into this node
                    self._in_memory.add(child)
            if function_of(node) == "divide" and node.inputs:
                self._ask(node.inputs[-1], Demand.UNROUNDED)
            return
        for child in carried:
            self._ask(child, demand)
        # A cast joins its reader's launch, and a reader joins the kernel before a reshape as its epilogue.
        is_passed = function_of(node) == "cast" or (node.primitive is RESHAPE and not function_of(node.inputs[0]))
        if not is_passed or node in self._in_memory:
            self._in_memory.update(carried)
        if node in self._multiplied:
            self._multiplied.update(carried)


def _after_rounding(nodes: Sequence[Node]) -> set[Node]:
    """Nodes that come from a product, a table or float16 data. Fed float32 data keeps its precision until then."""
    found: set[Node] = set()
    for node in nodes:
        is_half_data = node.primitive is None and node.spec.dtype == float16
        is_source = is_half_data or factors_of(node) or is_embedding(node)
        if (is_source and not node.is_constant) or not found.isdisjoint(node.inputs):
            found.add(node)
    return found
