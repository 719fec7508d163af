"""Traced values, and the graphs they form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from shadergrad.core.errors import TracingError
from shadergrad.core.graph.primitive import OUTPUT, RESHAPE, Output, Primitive
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.core.spec import Shape, Spec, spec_of


class Node:
    """A value that doesn't exist yet. A leaf has no primitive: it is a captured `stored` value, or else an input."""

    __slots__ = ("attrs", "device", "inputs", "is_constant", "owner", "primitive", "spec", "stored")

    def __init__(
        self,
        spec: Spec,
        device: Device,
        primitive: Primitive | None = None,
        attrs: Any = None,
        inputs: tuple[Node, ...] = (),
        stored: StoredValue | None = None,
        owner: object = None,
    ) -> None:
        if primitive is RESHAPE and inputs[0].primitive is RESHAPE:
            inputs = inputs[0].inputs  # so that nothing has a chain of reshapes to walk
        self.spec = spec
        self.device = device
        self.primitive: Primitive | None = primitive
        self.attrs = attrs
        self.inputs: tuple[Node, ...] = inputs
        self.stored = stored
        self.owner = owner
        self.is_constant: bool = all(node.is_constant for node in inputs) if primitive else stored is not None

    @property
    def storage(self) -> NoReturn:
        raise TracingError(
            f"a traced tensor ({self.spec}) was used outside the jit call that made it; return it from the function"
        )

    @property
    def has_several_outputs(self) -> bool:
        """Only `OUTPUT` nodes read such a node. Its own `spec` is that of its first output."""
        return self.primitive is not None and self.primitive.several_outputs

    @property
    def output_specs(self) -> Sequence[Spec]:
        if self.primitive is None or not self.primitive.several_outputs:
            return (self.spec,)
        return tuple(self.primitive.rule(self.attrs, *(child.spec for child in self.inputs)))

    def with_inputs(self, inputs: Iterable[Node]) -> Node:
        return Node(self.spec, self.device, self.primitive, self.attrs, tuple(inputs))


def constant_node(stored: StoredValue, owner: object = None) -> Node:
    return Node(stored.spec, stored.device, stored=stored, owner=owner)


def output_nodes(node: Node, specs: Sequence[Spec]) -> list[Node]:
    return [
        Node(spec, node.device, OUTPUT, Output(at, spec), (node,), owner=node.owner) for at, spec in enumerate(specs)
    ]


def reshaped(node: Node, shape: Shape) -> Node:
    return Node(spec_of(shape, node.spec.dtype), node.device, RESHAPE, shape, (node,))


def unreshaped(node: Node) -> Node:
    return node.inputs[0] if node.primitive is RESHAPE else node


def is_read_once(node: Node, uses: Counter[Node]) -> bool:
    """If it is a reshape, its source must be too."""
    return uses[node] == uses[unreshaped(node)] == 1


def in_order(outputs: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """Every node that `outputs` need, inputs first, without entering `known` ones."""
    order: list[Node] = []
    done: dict[Node, bool] = {}
    stack = list(outputs)[::-1]
    while stack:
        node = stack[-1]
        if node in done or node in known:
            stack.pop()
            if done.get(node) is False:
                done[node] = True
                order.append(node)
        else:
            done[node] = False
            stack.extend(child for child in reversed(node.inputs) if child not in done)
    return order


class Graph(NamedTuple):
    inputs: Sequence[Node]
    outputs: Sequence[Node]

    def nodes(self) -> list[Node]:
        return in_order(self.outputs)

    def use_counts(self) -> Counter[Node]:
        """How often each node is read. Being an output counts."""
        uses = Counter(self.outputs)
        uses.update(child for node in self.nodes() for child in node.inputs)
        return uses
