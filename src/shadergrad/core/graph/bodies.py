"""Functions as data: the graphs that loops, branches and transforms hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shadergrad.core.errors import TracingError
from shadergrad.core.graph.nodes import Node, constant_node, in_order, output_nodes
from shadergrad.core.graph.primitive import OUTPUT, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.core.spec import Spec

# An enclosing trace's value, as a `Subtrace` sees it. Only reading a constant ever runs one.
CAPTURED = Primitive("captured", like_first_input, decompose=lambda _, x: x)


class Step(NamedTuple):
    primitive: Primitive
    attrs: Any
    operands: tuple[int, ...]
    outputs: tuple[Spec, ...]


class Body(NamedTuple):
    """A graph without constants, whose values are numbered: the inputs, then each step's outputs.

    It is all tuples. So as an attribute it equals another trace of the same code, and symbolic sizes are found in it.
    """

    inputs: tuple[Spec, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    outputs: tuple[Spec, ...]

    @classmethod
    def between(cls, inputs: Sequence[Sequence[Node]], outputs: Sequence[Node]) -> Body:
        """Each input may go by several nodes."""
        numbers = {node: number for number, nodes in enumerate(inputs) for node in nodes}
        steps, count = [], len(inputs)
        for node in in_order(outputs, set(numbers)):
            if node.primitive is OUTPUT:
                numbers[node] = numbers[node.inputs[0]] + node.attrs.place
                continue
            assert node.primitive is not None
            steps.append(
                Step(node.primitive, node.attrs, tuple(numbers[x] for x in node.inputs), tuple(node.output_specs))
            )
            numbers[node], count = count, count + len(steps[-1].outputs)
        specs = tuple(nodes[0].spec for nodes in inputs)
        return cls(specs, tuple(steps), tuple(numbers[y] for y in outputs), tuple(y.spec for y in outputs))

    def on(self, inputs: Sequence[Node], device: Device) -> list[Node]:
        """The outputs as new nodes."""
        values = list(inputs)
        for primitive, attrs, operands, outputs in self.steps:
            node = Node(outputs[0], device, primitive, attrs, tuple(values[x] for x in operands))
            values += output_nodes(node, outputs) if primitive.several_outputs else [node]
        return [values[number] for number in self.results]

    def __repr__(self) -> str:
        return "{" + " ".join(getattr(step.attrs, "name", step.primitive.name) for step in self.steps) + "}"


def inner_specs(attrs: Any) -> Iterator[Spec]:
    """Those of all that is computed inside a node, whose attributes name its graphs as `bodies`."""
    for body in getattr(attrs, "bodies", ()):
        for step in body.steps:
            yield from step.outputs
            yield from inner_specs(step.attrs)


class Subtrace(Trace):
    """The trace of a body. All that it takes from outside gets a node of its own, and becomes an operand."""

    def __init__(self, device: Device, parent: Trace | None, derivatives: int) -> None:
        super().__init__(device, parent is not None and parent.is_rewrite)
        self.parent, self.derivatives = parent, derivatives
        self.sources: dict[Node, StoredValue | Node] = {}  # for each of those nodes, its value outside
        self.originals: dict[int, StoredValue | Node] = {}  # the values of the captured tensors, by their ids
        self.modules: dict[int, Any] = {}  # those made in here, by id
        self.rebound: dict[tuple[int, str], tuple[Any, Any]] = {}  # other modules' attributes: module and old value
        if parent is not None:
            self.root, self.read, self.computed = parent.root or parent, parent.read, parent.computed

    def close(self) -> None:
        self.read, self.sources, self.originals, self.modules = set(), {}, {}, {}
        super().close()

    def node_of(self, tensor: Tensor) -> Node:
        value = tensor._value
        if isinstance(value, Node) and value.owner is self:
            return value
        if id(tensor) not in self.captured:
            self.captured[id(tensor)], self.originals[id(tensor)] = (tensor, self._stand_in(tensor)), value
        return self.captured[id(tensor)][1]

    def _stand_in(self, tensor: Tensor) -> Node:
        source = value = tensor._value
        if self.parent is not None:
            if isinstance(value, StoredValue) and value in self.made:
                self.parent.made.add(value)
                tensor = Tensor(value)  # the parent must not see what is assigned to it in here
            source = self.parent.node_of(tensor)
        stored = source if isinstance(source, StoredValue) else source.stored
        if stored is not None:
            node = constant_node(stored, self)
            if isinstance(source, Node):
                node.inputs = (source,)  # so that a read of it is noted as one of the parent's constant too
        elif self.parent is not None and isinstance(source, Node):
            node = Node(source.spec, source.device, CAPTURED, None, (source,), owner=self)
        else:
            raise TracingError(f"a traced tensor ({source.spec}) from another call was used; return it instead")
        self.sources[node] = source
        return node


class Repeat(NamedTuple):
    """Runs `body`, each time on its last outputs and the remaining operands. It gives the final ones.

    The last `blanks` of those carried values have no operand: they start as any values, and are all overwritten.
    """

    body: Body
    # `None` to go on while the first carried value, a bool, is true
    count: int | None  # type: ignore[assignment]
    blanks: int = 0
    limit: int | None = None  # without a count, more iterations than this are an error

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)


class Branch(NamedTuple):
    """Runs one body. If there are several, an extra first operand is the index of that one, or a bool."""

    bodies: tuple[Body, ...]


# The engine runs these itself, and loops and branches decompose to them.
REPEAT = Primitive("repeat", lambda repeat, *_: repeat.body.outputs, several_outputs=True)
BRANCH = Primitive("branch", lambda branch, *_: branch.bodies[0].outputs, several_outputs=True)
