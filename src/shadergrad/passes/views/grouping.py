"""Which nodes a launch computes itself, and which it reads from memory."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from shadergrad.core.graph.nodes import Graph, Node, unreshaped
from shadergrad.core.graph.primitive import RESHAPE, Fused
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import example, is_same
from shadergrad.passes.views.building import Builder
from shadergrad.passes.views.indices import TooLarge, sampled_steps
from shadergrad.passes.views.operations import Operation, Roll, known_primitives, operation_of
from shadergrad.primitives.elementwise import FUSED, MAP
from shadergrad.primitives.movement import CONCAT, TRANSPOSE
from shadergrad.primitives.projections import PROJECTED_UPDATE
from shadergrad.primitives.reductions import ARG_REDUCE, REDUCE
from shadergrad.primitives.updates import PUT, UPDATE_SLICE
from shadergrad.primitives.view_formulas import VIEW_ARG_REDUCE, VIEW_MAP, VIEW_REDUCE, Viewed

# Compile time grows with a shader's length. Costs are in additions.
_MOST_LOADS, _MOST_COST, _MOST_MEMBERS = 32, 128, 128
_MOST_SHARED_MEMBERS = 24  # which other launches work out again
_MOST_IDLE_COST = 24  # of work that most positions compute only to drop it, such as that under a wide pad
_CHEAP = 4  # work that costs less to repeat than to store
_MOST_REPEATS = 4  # of dearer work on a broadcast
_MOST_CHEAP_REPEATS = 32
_MOST_UNROLLED = 4  # terms of a reduction that is written out, such as one over x, y and z
_FEWEST_CONSTANT_TERMS = 1 << 20
_SAMPLED_POSITIONS, _SECTOR = 64, 8  # a GPU fetches about this many neighbouring elements at once


class _Survey:
    """What is known of a graph before any launch is formed. Reshapes are looked through."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.target, self.nodes = target, graph.nodes()
        self.order = {node: at for at, node in enumerate(self.nodes)}
        known = known_primitives(target)
        self.operations: dict[Node, Operation] = {}
        self.broadcasts: set[Node] = set()  # those that are computed from much smaller tensors alone
        self.updates = defaultdict[Node, list[Node]](list)  # the nodes that may write into each one's memory
        for node in self.nodes:
            if node.primitive in (UPDATE_SLICE, PUT, PROJECTED_UPDATE):
                self.updates[unreshaped(node.inputs[0])].append(node)
            if (operation := operation_of(node, known)) and (operation.primitive or kernel_for(node, target)):
                self.operations[node] = operation
                if self._is_broadcast(node, operation):
                    self.broadcasts.add(node)
        self.stored = set(map(unreshaped, graph.outputs))  # it grows as launches are formed
        self.readers = defaultdict[Node, set[Node]](set)
        for node in reversed(self.nodes):
            if node in self.stored or node in self.readers:
                self._note_reads(node)

    def _is_broadcast(self, node: Node, operation: Operation) -> bool:
        if operation.is_reduction:
            count = operation.reduced_count if operation.primitive is REDUCE else None
            is_short = type(count) is int and count <= _MOST_UNROLLED
            if not is_short or operation.operands[0].spec.dtype.itemsize < 4:
                return False
        if not self.broadcasts.issuperset(map(unreshaped, operation.operands)):
            return False
        sizes = [x.spec.size for x in operation.formula_operands if unreshaped(x) not in self.broadcasts]
        return not any(is_same(size, node.spec.size) for size in sizes) and all(2 * n <= node.spec.size for n in sizes)

    def _note_reads(self, node: Node) -> None:
        operation = self.operations.get(node)
        if operation is None:
            self.stored.update(map(unreshaped, node.inputs))
            return
        self.stored.update(map(unreshaped, operation.indices))
        for source in operation.sources:
            self.readers[source].add(node)

    def is_tuned_transpose(self, node: Node) -> bool:
        found = self.operations[node].primitive is TRANSPOSE and kernel_for(node, self.target)
        return bool(found and found[0].tuned)

    def may_be_computed(self, node: Node, root: Node) -> bool:
        operation = self.operations.get(node)
        if operation is None or node in self.stored or (operation.is_reduction and node not in self.broadcasts):
            return False
        if node.is_constant and not root.is_constant:  # it is folded, unless that would store a broadcast
            is_fill = operation.primitive is None and operation.is_view
            return is_fill or (self.operations[root].is_reduction and node in self.broadcasts)
        # Reading a tensor later than it is updated would make the update copy it.
        updates = (update for source in operation.sources for update in self.updates.get(source, ()))
        return all(update in self.operations or self.order[update] >= self.order[root] for update in updates)


class _Group:
    """The nodes that one launch computes. They are decided latest first, so all their readers come before them."""

    def __init__(self, survey: _Survey, root: Node, through_transposes: bool) -> None:
        self.survey, self.root, self.through_transposes = survey, root, through_transposes
        self.operation = operation = survey.operations[root]
        self.members, self.own = [root], {root}  # no other launch computes one of its `own`
        self.cost, self.idle_cost = 0 if operation.is_reduction else operation.cost, 0
        top = operation.operands[0] if operation.is_reduction else root
        self.builder = builder = Builder(top.spec.shape, survey.target.limits.max_elements)
        self.result = builder.ask(top, builder.everywhere)
        if top is root:
            builder.compute(root, operation)
        while builder.wanted:
            node = max(builder.wanted, key=survey.order.__getitem__)
            if self._admits(node):
                builder.compute(node, survey.operations[node])
            else:
                builder.load(node)

    def _admits(self, node: Node) -> bool:
        survey, builder = self.survey, self.builder
        if len(self.members) >= _MOST_MEMBERS or not survey.may_be_computed(node, self.root):
            return False
        if not self.through_transposes and survey.is_tuned_transpose(node):
            return False
        operation, places = survey.operations[node], [place for place, _ in builder.wanted[node].values()]
        is_own, reach = survey.readers[node] <= self.own, sum(place.reach for place in places)
        if not is_own and operation.is_view and len(self.members) - len(self.own) >= _MOST_SHARED_MEMBERS:
            return False
        if not operation.is_view and not self._is_worth_computing(node, operation, is_own, reach):
            return False
        cost = operation.cost * len(places)
        is_masked = cost and any(place.outside is not None for place in places)
        idle_cost = cost if is_masked and 3 * reach < builder.everywhere.reach * len(places) else 0
        if self.cost + cost > _MOST_COST or self.idle_cost + idle_cost > _MOST_IDLE_COST:
            return False
        if not self._has_room(node, operation, len(places)):
            return False
        self.cost, self.idle_cost = self.cost + cost, self.idle_cost + idle_cost
        self.members.append(node)
        if is_own:
            self.own.add(node)
        return True

    def _is_worth_computing(self, node: Node, operation: Operation, is_own: bool, reach: int) -> bool:
        size = node.spec.size
        if is_own and (is_same(reach, size) or reach <= size):
            return True
        if node in self.survey.broadcasts and (is_own or self.operation.is_reduction):
            return operation.cost <= _CHEAP or reach <= _MOST_REPEATS * size
        # Cheap work on one tensor takes no more loads than its stored result would.
        large = [x for x in operation.sources if is_same(x.spec.size, size) or 4 * x.spec.size > size]
        is_cheap = operation.cost <= _CHEAP and len(large) <= 1 and not operation.is_reduction
        return is_own and is_cheap and reach <= _MOST_CHEAP_REPEATS * size

    def _has_room(self, node: Node, operation: Operation, places: int) -> bool:
        builder, limits = self.builder, self.survey.target.limits
        reads = len(operation.sources) + (operation.reduced_count - 1 if operation.is_reduction else 0)
        if reads > 1 and builder.loads + sum(map(len, builder.wanted.values())) + (reads - 1) * places > _MOST_LOADS:
            return False
        if reads + len(operation.indices) <= 1:
            return True
        wanted = [*(x for x in builder.wanted if x is not node), *operation.sources]
        inputs = {*builder.inputs, *map(unreshaped, operation.indices), *map(self._beneath, wanted)}
        pages = (1 if x in self.survey.broadcasts else limits.pages(x.spec) for x in (*inputs, self.root))
        return sum(pages) <= limits.bindings

    def _beneath(self, node: Node) -> Node:
        """The tensor that will be read for `node`, if that is only a view of it."""
        for _ in range(_MOST_UNROLLED):
            operation = self.survey.operations.get(node)
            if not operation or not operation.is_view or len(operation.sources) != 1:
                break
            if operation.primitive is TRANSPOSE or not self.survey.may_be_computed(node, self.root):
                break
            (node,) = operation.sources
        return node

    def node(self) -> Node | None:
        """The launch, on inputs of the graph as it was. `None` if there is nothing to gain, or no kernel."""
        root, operation, builder = self.root, self.operation, self.builder
        if len(self.members) == 1 and not isinstance(operation.attrs, Roll):
            return None
        inputs = tuple(builder.inputs)
        if not operation.is_reduction:
            node = Node(
                root.spec, root.device, VIEW_MAP, Viewed(builder.finished(self.result, ())[0], root.spec), inputs
            )
        else:
            is_search = operation.primitive is ARG_REDUCE
            view, axes = builder.finished(self.result, [operation.attrs.axis] if is_search else operation.attrs.axes)
            viewed = Viewed(view, operation.spec, operation.attrs.name, axes)
            primitive = VIEW_ARG_REDUCE if is_search else VIEW_REDUCE
            node = Node(root.spec, root.device, primitive, viewed, inputs)
            if operation.formula is not None:
                fused = Fused(primitive, viewed, len(inputs), operation.formula)
                node = Node(root.spec, root.device, FUSED, fused, (*inputs, *operation.formula_operands))
        return node if node.is_constant == root.is_constant and kernel_for(node, self.survey.target) else None

    def undoes_a_transpose(self, node: Node) -> bool:
        """Whether neighbours would read far apart, where the tuned transpose goes through workgroup memory."""
        sizes = [example(x.spec.size) for x in self.members if self.survey.is_tuned_transpose(x)]
        if not sizes:
            return False
        view = (node.attrs.attrs if node.primitive is FUSED else node.attrs).view
        values = sampled_steps(view, _SAMPLED_POSITIONS)
        return any(
            2 * np.unique(values[read.at] // _SECTOR).size > _SAMPLED_POSITIONS
            for read in view.reads
            if read.source is not None and 8 * example(node.inputs[read.source].spec.size) >= min(sizes)
        )


def _is_promising(survey: _Survey, root: Node) -> bool:
    operation = survey.operations.get(root)
    if operation is None:
        return False
    sources = operation.sources[:1] if operation.is_reduction else operation.sources
    if root.is_constant:  # it runs once, so only memory matters
        is_large = operation.is_reduction and sources[0].spec.size >= _FEWEST_CONSTANT_TERMS
        return is_large and sources[0] in survey.broadcasts
    is_roll = operation.primitive is CONCAT and isinstance(operation.attrs, Roll)
    return is_roll or any(survey.may_be_computed(source, root) for source in sources)


def _launch(survey: _Survey, root: Node) -> Node:
    if not _is_promising(survey, root):
        return root
    with suppress(TooLarge):
        group = _Group(survey, root, through_transposes=True)
        node = group.node()
        if node and group.undoes_a_transpose(node):
            node = None if survey.is_tuned_transpose(root) else _Group(survey, root, through_transposes=False).node()
        return node or root
    return root


def fuse_views(graph: Graph, target: Target) -> Graph:
    """Each tensor that must be stored gets a launch, latest first. What that launch reads must be stored in turn."""
    if target.limits.family is None or MAP not in known_primitives(target):
        return graph
    survey, launches = _Survey(graph, target), dict[Node, Node]()
    needed = set(map(unreshaped, graph.outputs))
    for node in reversed(survey.nodes):
        if node in needed:
            launches[node] = _launch(survey, node)
            inputs = list(map(unreshaped, launches[node].inputs))
            needed.update(inputs)
            survey.stored.update(inputs)
    if all(launch is node for node, launch in launches.items()):
        return graph
    rewritten: dict[Node, Node] = {}
    for node in survey.nodes:
        if node in launches or (node.primitive is RESHAPE and node.inputs[0] in launches):
            launch = launches.get(node, node)
            rewritten[node] = launch.with_inputs(rewritten[x] for x in launch.inputs) if launch.primitive else launch
    return Graph(graph.inputs, [rewritten[output] for output in graph.outputs])
