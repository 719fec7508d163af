"""Fuse maps into maps, then each map into the convolution, matmul or reduction that feeds it, then views into both."""

from collections import Counter
from collections.abc import Sequence

from shadergrad.core.dtypes import float32, is_half
from shadergrad.core.graph.nodes import Graph, Node, is_read_once, reshaped, unreshaped
from shadergrad.core.graph.primitive import RESHAPE, Fused
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import is_same
from shadergrad.passes.views.grouping import fuse_views
from shadergrad.primitives.autocast import WIDENING
from shadergrad.primitives.elementwise import FUSED, MAP, Formula, Term, is_cast
from shadergrad.primitives.movement import TRANSPOSE

MAX_TERMS = 64  # compile time grows with a shader's length


class _FormulaBuilder:
    def __init__(self, first_inputs: Sequence[Node] = ()) -> None:
        self.terms: list[Term] = []
        self.constants: list[bytes] = []
        self.inputs: list[Node] = list(first_inputs)
        self.value_of: dict[Node, int] = {}

    def add(self, term: Term) -> int:
        self.terms.append(term)
        return len(self.terms) - 1

    def value(self, node: Node, members: set[Node]) -> int:
        """The term for `node`: computed in place if it is one of `members`, else read from an input."""
        if node not in self.value_of:
            if node in members:
                self.value_of[node] = self._splice(node, members)
            else:
                if node not in self.inputs:
                    self.inputs.append(node)
                self.value_of[node] = self.add(Term("input", node.spec.dtype, (self.inputs.index(node),)))
        return self.value_of[node]

    def _splice(self, node: Node, members: set[Node]) -> int:
        positions: list[int] = []
        for term in node.attrs.terms:
            if term.op == "input":
                positions.append(self.value(node.inputs[term.args[0]], members))
            elif term.op == "constant":
                self.constants.append(node.attrs.constants[term.args[0]])
                positions.append(self.add(term._replace(args=(len(self.constants) - 1,))))
            else:
                positions.append(self.add(term._replace(args=tuple(positions[arg] for arg in term.args))))
        return positions[-1]

    def formula(self, root: Node, members: set[Node]) -> Formula:
        self.value(root, members)
        return Formula(tuple(self.terms), tuple(self.constants), root.spec.shape)


def _fits(inputs: Sequence[Node], output: Node, target: Target) -> bool:
    return sum(target.limits.pages(node.spec) for node in (*inputs, output)) <= target.limits.bindings


def _is_spread(node: Node) -> bool:
    """A fill or a broadcast: computing it again for each reader is cheaper than storing it."""
    return len(node.attrs.terms) == 1


def _may_join(node: Node, root: Node, inside: Counter[Node], uses: Counter[Node]) -> bool:
    if _is_spread(node):
        return True
    if node.is_constant and not root.is_constant:
        return False  # it is folded instead
    is_recomputed = node.spec.size < root.spec.size and node.spec.size > 1
    return inside[node] == uses[node] and not is_recomputed


def _group(root: Node, maps: dict[Node, int], uses: Counter[Node], target: Target) -> set[Node]:
    """The maps to compute within `root`'s launch: those that nothing outside the group reads."""
    members, inside, terms = {root}, Counter(root.inputs), len(root.attrs.terms)
    refused: set[Node] = set()
    while candidates := [node for node in inside if node in maps and node not in members and node not in refused]:
        node = max(candidates, key=maps.__getitem__)  # latest first, so that all its readers are decided
        inputs = {*inside, *node.inputs} - members - {node}
        size = terms + len(node.attrs.terms)
        if _may_join(node, root, inside, uses) and size <= MAX_TERMS and _fits(list(inputs), root, target):
            members.add(node)
            inside.update(node.inputs)
            terms = size
        else:
            refused.add(node)
    return members


def _fuse_maps(graph: Graph, target: Target) -> Graph:
    nodes, uses = graph.nodes(), graph.use_counts()
    maps = {node: at for at, node in enumerate(nodes) if node.primitive is MAP and kernel_for(node, target)}
    groups: dict[Node, set[Node]] = {}
    absorbed: set[Node] = set()
    for node in reversed(maps):
        if node not in absorbed:
            groups[node] = _group(node, maps, uses, target)
            spreads = {member for member in groups[node] if _is_spread(member) and member is not node}
            absorbed |= groups[node] - spreads
            # A spread may be computed in several groups, so what it reads must exist.
            absorbed -= {child for spread in spreads for child in spread.inputs}
    rewritten: dict[Node, Node] = {}
    for node in nodes:
        if len(groups.get(node, ())) > 1:
            builder = _FormulaBuilder()
            formula = builder.formula(node, groups[node])
            rewritten[node] = Node(node.spec, node.device, MAP, formula, tuple(rewritten[x] for x in builder.inputs))
        else:
            rewritten[node] = node.with_inputs(rewritten[x] for x in node.inputs) if node.primitive else node
    return Graph(graph.inputs, [rewritten[output] for output in graph.outputs])


def _fuse_epilogues(graph: Graph, target: Target) -> Graph:
    uses = graph.use_counts()

    def rule(node: Node, original: Node) -> Node | None:
        if node.primitive is not MAP or not kernel_for(node, target):
            return None
        for operand, old in zip(node.inputs, original.inputs, strict=True):
            head = operand.inputs[0] if operand.primitive is RESHAPE else operand
            if head.primitive in (None, MAP, FUSED) or head.is_constant != node.is_constant:
                continue
            if operand.spec.size == node.spec.size and is_read_once(old, uses):
                assert head.primitive is not None
                builder = _FormulaBuilder([operand])
                attrs = Fused(head.primitive, head.attrs, len(head.inputs), builder.formula(node, {node}))
                fused = Node(node.spec, node.device, FUSED, attrs, (*head.inputs, *builder.inputs[1:]))
                if _fits(fused.inputs, fused, target) and kernel_for(fused, target):
                    return fused
        return None

    return rewrite(graph, rule)


def _reshaping_first(graph: Graph) -> Graph:
    """Where a reshape of leading axes stands between two maps, as after a product of flattened rows and its bias."""
    uses = graph.use_counts()
    mapped = (x for node in graph.nodes() if node.primitive is MAP for x in node.inputs)
    between = {x for x in mapped if x.primitive is RESHAPE and x.inputs[0].primitive is MAP and uses[x.inputs[0]] == 1}

    def rule(node: Node, original: Node) -> Node | None:
        if original not in between or (first := node.inputs[0]).primitive is not MAP or first.is_constant:
            return None
        old, new = first.spec.shape, node.spec.shape
        if not old or not new or not is_same(old[-1], new[-1]):
            return None
        if not all(is_same(x.spec.shape, old) or len(x.spec.shape) <= 1 for x in first.inputs):
            return None
        inputs = tuple(reshaped(x, new) if len(x.spec.shape) > 1 else x for x in first.inputs)
        return Node(node.spec, node.device, MAP, first.attrs._replace(shape=new), inputs)

    return rewrite(graph, rule) if between else graph


def _with_input_casts_last(graph: Graph) -> Graph:
    """No launch makes an input, so its cast can only join the transpose that reads it."""
    uses = graph.use_counts()
    casts = {x for x in uses if uses[x] == 1 and is_cast(x) and not x.is_constant and not x.inputs[0].primitive}
    casts = {x for x in casts if x.inputs[0].spec.dtype == float32}

    def rule(node: Node, original: Node) -> Tensor | None:
        if node.primitive is TRANSPOSE and original.inputs[0] in casts and is_half(node.spec.dtype):
            return Tensor(node.inputs[0].inputs[0]).transpose(node.attrs).astype(node.spec.dtype)
        return None

    return rewrite(graph, rule) if casts else graph


def _reading_halves(graph: Graph, target: Target) -> Graph:
    """A reduction or a norm reads half precision itself, in place of a float32 copy."""

    def is_widened(node: Node) -> bool:
        return is_cast(node) and node.spec.dtype == float32 and is_half(node.inputs[0].spec.dtype)

    def reads_copy(node: Node) -> bool:
        return node.primitive in WIDENING and len(node.inputs) == 1 and is_widened(unreshaped(node.inputs[0]))

    def rule(node: Node, _: Node) -> Node | None:
        if node.primitive is None or not reads_copy(node):
            return None
        shape, (source,) = node.inputs[0].spec.shape, unreshaped(node.inputs[0]).inputs
        halves = reshaped(source, shape)
        direct = Node(node.spec, node.device, WIDENING[node.primitive], node.attrs, (halves,))
        return direct if kernel_for(direct, target) else None

    return rewrite(graph, rule) if any(map(reads_copy, graph.nodes())) else graph


def fuse(graph: Graph, target: Target) -> Graph:
    if target.limits.stage == "host":
        return graph
    graph = _reading_halves(_with_input_casts_last(_reshaping_first(graph)), target)
    return fuse_views(_fuse_epilogues(_fuse_maps(graph, target), target), target)
