"""Make the work around products of a few rows part of their launch. There a launch costs more than its arithmetic.

Products take in the RMS norm before them, and a rotary embedding or a cache's update after them. Those of one row join
each other. On matrix hardware, products of many rows form pairs too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from shadergrad.core.dtypes import DType, float32
from shadergrad.core.graph.nodes import Graph, Node, is_read_once, reshaped, unreshaped
from shadergrad.core.graph.primitive import RESHAPE, Fused, Primitive
from shadergrad.core.graph.rewriting import operands, rewrite, substituted
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import is_same
from shadergrad.core.spec import spec_of
from shadergrad.passes.weights import unwidened
from shadergrad.primitives.elementwise import FUSED, MAP, is_cast
from shadergrad.primitives.linear import LINEAR
from shadergrad.primitives.movement import CONCAT, SLICE, Slice
from shadergrad.primitives.normalization import DIVIDE_BY_RMS
from shadergrad.primitives.projections import (
    PROJECTED_UPDATE,
    PROJECTIONS,
    Norm,
    Part,
    ProjectedUpdate,
    Projections,
    Turn,
)
from shadergrad.primitives.rotary import ROTARY
from shadergrad.primitives.updates import UPDATE_SLICE

_LEAST_EPSILON = 1e-20  # below it, squares that underflow would matter
_MOST_PARTS = 3


class _Projection(NamedTuple):
    """A `PROJECTIONS` node of one part, with its inputs sorted."""

    attrs: Projections
    shared: tuple[Node, ...]  # x and the gains
    own: tuple[Node, ...]  # the weights and the bias
    tables: tuple[Node, ...]

    @property
    def source(self) -> Hashable:
        """Equal for products of the same rows."""
        return self.attrs.norm, self.attrs.dtype, self.shared[0].spec, *map(unreshaped, self.shared)


def _projection(node: Node) -> _Projection | None:
    if node.primitive is not PROJECTIONS or len(node.attrs.parts) > 1:
        return None
    first = node.attrs.input_names.index("w0")
    stop = first + 1 + node.attrs.parts[0].has_bias
    return _Projection(node.attrs, node.inputs[:first], node.inputs[first:stop], node.inputs[stop:])


def _joined(projections: Sequence[_Projection], partner: int | None = None) -> Node:
    first = projections[0]
    attrs = first.attrs._replace(parts=tuple(each.attrs.parts[0] for each in projections), partner=partner)
    tables = max((each.tables for each in projections), key=len)
    inputs = (*first.shared, *(node for each in projections for node in each.own), *tables)
    return Node(PROJECTIONS.rule(attrs, inputs[0].spec), inputs[0].device, PROJECTIONS, attrs, inputs)


def _uncast(node: Node, dtype: DType) -> Node:
    """Past reshapes, and casts that round no more than the result will be."""
    node = unreshaped(node)
    while is_cast(node) and node.spec.dtype in (dtype, float32):
        node = unreshaped(node.inputs[0])
    return node


def _with_row(node: Node, name: str, source: Primitive, length: int) -> tuple[Node, Node] | None:
    """The operands, if `node` applies that function to a result of `source` and a row of this length."""
    if node.primitive is MAP and node.attrs.name == name and len(node.inputs) == 2 == len(node.attrs.terms) - 1:
        for x, row in (node.inputs, node.inputs[::-1]):
            is_row = row.spec.shape[-1:] == (length,) == (row.spec.size,)
            if is_row and x.spec.size == node.spec.size and _uncast(x, x.spec.dtype).primitive is source:
                return x, row
    return None


def normed(x: Node, dtype: DType) -> tuple[Norm, tuple[Node, ...]] | None:
    """If `x` comes from an RMS norm: that, and its input and gains."""
    depth, norm, gains = x.spec.shape[1], _uncast(x, dtype), []
    if both := _with_row(norm, "multiply", DIVIDE_BY_RMS, depth):
        norm, gains = _uncast(both[0], dtype), [unwidened(both[1])]
    if norm.primitive is not DIVIDE_BY_RMS or norm.spec.shape[-1] != depth or not norm.attrs >= _LEAST_EPSILON:
        return None
    return Norm(norm.attrs, bool(gains)), (reshaped(unwidened(norm.inputs[0]), x.spec.shape), *gains)


def _plain(linear: Node) -> _Projection:
    (x, weights), part = linear.inputs, Part(linear.attrs.packing, linear.spec.shape[1])
    return _Projection(Projections((part,), linear.attrs.dtype), (x,), (weights,), ())


def _from_linear(node: Node) -> list[_Projection]:
    """The ways to write it, best first."""
    plain, found = _plain(node), normed(node.inputs[0], node.attrs.dtype)
    return [plain._replace(attrs=plain.attrs._replace(norm=found[0]), shared=found[1]), plain] if found else [plain]


def _changed(projection: _Projection, **changes: Any) -> _Projection:
    return projection._replace(attrs=projection.attrs._replace(parts=(projection.attrs.parts[0]._replace(**changes),)))


def _biased(node: Node, uses: Counter[Node]) -> _Projection | None:
    """`node` as a projection that nothing else reads, perhaps with a bias added."""
    if uses[node] > 1 or uses[unreshaped(node)] > 1:
        return None
    node = unreshaped(node)
    both = _with_row(node, "add", PROJECTIONS, node.spec.shape[-1]) if node.spec.shape else None
    if both is None:
        return _projection(node)
    found = _biased(both[0], uses)
    if not found or found.tables or len(found.own) > 1 or found.attrs.parts[0].outputs != node.spec.shape[-1]:
        return None
    return _changed(found, has_bias=True)._replace(own=(*found.own, both[1]))


def _turned(rotary: Node, uses: Counter[Node]) -> _Projection | None:
    x, cosines, sines = rotary.inputs
    found = _biased(x, uses)
    if not found or found.tables or found.attrs.parts[0].outputs % x.spec.shape[-1]:
        return None
    rows, leading = found.shared[0].spec.shape[0], x.spec.shape[:-1]
    by_row = [
        (*leading[:n], *[1] * (len(leading) - n)) for n in range(len(leading) + 1) if math.prod(leading[:n]) == rows
    ]
    own = (1,) * (len(x.spec.shape) - len(cosines.spec.shape)) + cosines.spec.shape[:-1]
    if math.prod(own) != 1 and own not in by_row:
        return None
    return _changed(found, turn=Turn(x.spec.shape[-1], rotary.attrs))._replace(tables=(cosines, sines))


def _with_norms(graph: Graph, target: Target) -> Graph:
    def rule(node: Node, _: Node) -> Node | None:
        if node.primitive is not LINEAR or node.attrs.is_backward:
            return None
        return next((made for way in _from_linear(node) if kernel_for(made := _joined([way]), target)), None)

    return rewrite(graph, rule)


def _with_turns(graph: Graph, target: Target) -> Graph:
    """A rotary embedding that joins no product is taken apart."""
    uses = graph.use_counts()

    def rule(node: Node, original: Node) -> Node | Tensor | None:
        uses[node] = uses[original]
        if node.primitive is not ROTARY or ROTARY.decompose is None:
            return None
        if (found := _turned(node, uses)) and kernel_for(made := _joined([found]), target):
            return reshaped(made, node.spec.shape)
        return ROTARY.decompose(node.attrs, *operands(node))

    return rewrite(graph, rule)


def _side_by_side_in(values: Node, uses: Counter[Node]) -> list[_Projection]:
    """The projections that `values` is made of, one after another, if nothing else reads them."""
    joined = unreshaped(values)
    is_flat = joined.primitive is CONCAT and is_same(math.prod(joined.spec.shape[: joined.attrs]), 1)
    parts = joined.inputs if is_flat and uses[values] == uses[joined] == 1 else (values,)
    found = [each for part in parts if (each := _biased(part, uses))]
    return found if len(found) == len(parts) and (len(found) == 1 or _can_join(found)) else []


def _can_join(projections: list[_Projection]) -> bool:
    sources, tables = {each.source for each in projections}, {each.tables for each in projections if each.tables}
    is_one_row = is_same(projections[0].shared[0].spec.shape[0], 1)
    return is_one_row and len(sources) == 1 and len(tables) <= 1 and len(projections) <= _MOST_PARTS


def _into_updates(graph: Graph, target: Target) -> Graph:
    """Products that only go into a part of a tensor, such as a cache, are stored there."""
    uses = graph.use_counts()

    def rule(node: Node, original: Node) -> Node | None:
        uses[node] = uses[original]
        if node.primitive is not UPDATE_SLICE or not (found := _side_by_side_in(node.inputs[1], uses)):
            return None
        values, (old, _, *starts) = _joined(found), node.inputs
        attrs = ProjectedUpdate(values.attrs, node.attrs)
        made = Node(node.spec, node.device, PROJECTED_UPDATE, attrs, (old, *values.inputs, *starts))
        return made if all(step > 0 for step in node.attrs.slice.steps) and kernel_for(made, target) else None

    return rewrite(graph, rule)


def _mergeable(graph: Graph) -> list[list[Node]]:
    """Groups of products of one row. One that a map reads does better to take that map as its epilogue."""
    nodes, uses = graph.nodes(), graph.use_counts()
    found = {node: each for node in nodes if node.primitive is not RESHAPE and (each := _biased(node, uses))}
    mapped = {unreshaped(x) for node in nodes if node.primitive is MAP for x in node.inputs}
    taken = mapped | set(map(unreshaped, graph.outputs))
    groups = defaultdict[Hashable, list[Node]](list)
    for node, each in found.items():
        if node not in taken:
            groups[each.source].append(node)
    return [group for group in groups.values() if len(group) > 1]


def _are_independent(projections: list[_Projection], group: list[Node], place: dict[Node, int]) -> bool:
    """Whether none of them needs another's result. Shared inputs are needed by all, so only the others could."""
    first = min(place[node] for node in group)
    waiting, seen = [node for each in projections for node in (*each.own, *each.tables)], set[Node]()
    while waiting:
        if (node := waiting.pop()) not in seen and place[node] >= first:
            seen.add(node)
            waiting += node.inputs
    return seen.isdisjoint(group)


def _side_by_side(graph: Graph, target: Target) -> Graph:
    uses, place = graph.use_counts(), {node: at for at, node in enumerate(graph.nodes())}
    slices: dict[Node, Node] = {}
    for group in _mergeable(graph):
        projections = [each for node in group if (each := _biased(node, uses))]
        joined, first = _joined(projections), 0
        if _can_join(projections) and _are_independent(projections, group, place) and kernel_for(joined, target):
            for node in group:
                region = Slice((0, first), (1, 1), (1, node.spec.size))
                part = Node(spec_of(region.shape, node.spec.dtype), node.device, SLICE, region, (joined,))
                slices[node], first = reshaped(part, node.spec.shape), first + node.spec.size
    return substituted(graph, slices) if slices else graph


def join_projections(graph: Graph, target: Target) -> Graph:
    primitives = {node.primitive for node in graph.nodes()}
    if LINEAR in primitives:
        graph = _with_norms(graph, target)
    if ROTARY in primitives:
        graph = _with_turns(graph, target)
    if {LINEAR, UPDATE_SLICE} <= primitives:
        graph = _into_updates(graph, target)
    return _side_by_side(graph, target) if LINEAR in primitives else graph


def _product(node: Node) -> _Projection | None:
    return _plain(node) if node.primitive is LINEAR and not node.attrs.is_backward else _projection(node)


def pair_projections(graph: Graph, target: Target) -> Graph:
    """A formula of two products of the same rows, such as a gated MLP's, becomes one launch."""
    if not any(node.primitive in (PROJECTIONS, LINEAR) for node in graph.nodes()):
        return graph
    uses = graph.use_counts()

    def rule(node: Node, original: Node) -> Node | None:
        if node.primitive is not FUSED or node.attrs.primitive not in (PROJECTIONS, LINEAR):
            return None
        fused: Fused = node.attrs
        inputs, others = node.inputs[: fused.arity], node.inputs[fused.arity :]
        spec = fused.primitive.rule(fused.attrs, *(x.spec for x in inputs))
        head = _product(Node(spec, node.device, fused.primitive, fused.attrs, inputs))
        for number, (operand, old) in enumerate(zip(others, original.inputs[fused.arity :], strict=True)):
            partner = _product(unreshaped(operand)) if is_read_once(old, uses) else None
            if head and partner and _are_twins(head, partner):
                pair = _joined([head, partner], number)
                attrs = Fused(PROJECTIONS, pair.attrs, len(pair.inputs), fused.formula)
                result = Node(
                    node.spec, node.device, FUSED, attrs, (*pair.inputs, *others[:number], *others[number + 1 :])
                )
                pages = sum(target.limits.pages(each.spec) for each in (*result.inputs, result))
                if pages <= target.limits.bindings and kernel_for(result, target):
                    return result
        return None

    return rewrite(graph, rule)


def _are_twins(a: _Projection, b: _Projection) -> bool:
    return a.source == b.source and a.attrs.parts[0].outputs == b.attrs.parts[0].outputs and not a.tables + b.tables
