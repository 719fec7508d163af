"""Turning primitives into launches: by a kernel, else by a decomposition, else on the CPU."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from shadergrad.core.dtypes import HostArray
from shadergrad.core.errors import BackendError
from shadergrad.core.graph.bodies import BRANCH, REPEAT, Body, inner_specs
from shadergrad.core.graph.nodes import Graph, Node, constant_node, in_order, output_nodes, unreshaped
from shadergrad.core.graph.primitive import HOST_LAUNCH, LAUNCH, OUTPUT, RESHAPE, TABLE, Table
from shadergrad.core.graph.rewriting import PASSES, operands
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, recording
from shadergrad.core.options import Options
from shadergrad.core.planning.kernels import Call, Kernel, find_kernel
from shadergrad.core.planning.nesting import BranchStage, LoopStage, Lowered
from shadergrad.core.runtime.backend import Launch, Target
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import HOST_BACKEND, as_device
from shadergrad.core.runtime.storage import Storage, StoredValue
from shadergrad.core.sizes import example, fixed, greatest
from shadergrad.core.spec import Spec

Reason = Literal["launches", "forwarded", "fallbacks", "tables", "nested", "checks"]


class HostLaunch(NamedTuple):
    """A launch that runs on host arrays, and the counter that it adds to."""

    launch: Launch
    reason: Reason

    @property
    def planes(self) -> int:
        return self.launch.planes


def kernel_for(node: Node, target: Target) -> tuple[Kernel, Call] | None:
    assert node.primitive is not None
    if node.has_several_outputs and not all(target.limits.stores(spec.dtype) for spec in node.output_specs):
        return None
    return find_kernel(node.primitive, node.attrs, tuple(child.spec for child in node.inputs), node.spec, target)


def largest_size(*specs: Spec) -> int:
    """What CPU forwarding compares with its limit: an operation is small if its inputs and output all are."""
    return greatest(*(spec.size for spec in specs))


def check_fits(operation: object, spec: Spec, target: Target) -> None:
    limits = target.limits
    if not limits.holds(spec):
        raise MemoryError(
            f"{operation}: {spec} has {spec.size:,} elements in {spec.nbytes:,} bytes, and the limit for one "
            f"tensor on {target.backend} is {limits.max_elements:,} elements in {limits.max_bytes:,} bytes"
        )


def _stays_on_host(node: Node) -> bool:
    node = unreshaped(node)
    if node.primitive is OUTPUT:
        (node,) = node.inputs
    if node.stored is not None:
        return node.stored.storage.host is not None and not node.stored.storage.pinned
    return node.primitive is HOST_LAUNCH and node.attrs.reason not in ("nested", "checks")


def _with_plain_shape(node: Node) -> Tensor:
    spec = fixed(node.spec)
    return Tensor(node if spec is node.spec else Node(spec, node.device, RESHAPE, spec.shape, (node,)))


def _table_maker(table: Table) -> Callable[[], HostArray]:
    return lambda: np.ascontiguousarray(table.function(*table.arguments), table.spec.dtype).reshape(table.spec.shape)


class _Lowering:
    def __init__(self, device: Device, options: Options) -> None:
        self.device = device
        self.options = options
        self.target = device._target(options)
        self.host_target = as_device(HOST_BACKEND)._target(options)
        self.trace = Trace(device, is_rewrite=True)
        self.lowered: dict[Node, Node] = {}
        self.parts: dict[Node, list[Node]] = {}  # for a node with several outputs, each of them lowered

    def lower(self, output: Node, reason: Reason | None = None) -> Node:
        """With a `reason`, everything runs on the host."""
        for node in in_order([output], self.lowered):
            result = node
            if node.primitive is not None:
                result = self._lower_one(node.with_inputs(self.lowered[child] for child in node.inputs), reason)
            self.lowered[node] = self.lowered[result] = result
        return self.lowered[output]

    def _lower_one(self, node: Node, reason: Reason | None) -> Node:
        primitive = node.primitive
        assert primitive is not None
        if primitive is OUTPUT and node.inputs[0] in self.parts:
            place: int = node.attrs.place
            return self.parts[node.inputs[0]][place]
        if primitive is RESHAPE or primitive is HOST_LAUNCH or (primitive is OUTPUT and node.spec.size != 0):
            return node
        outputs = node.output_specs
        if all(spec.size == 0 for spec in outputs) and not (primitive is LAUNCH and node.attrs.planes > 1):
            spec = example(node.spec)
            empty = constant_node(StoredValue(spec, self.device, Storage(np.empty(*spec))))
            return Node(node.spec, self.device, RESHAPE, node.spec.shape, (empty,))
        if primitive is TABLE:
            launch = Launch("table", _table_maker, node.attrs, node.spec)
            return Node(node.spec, self.device, HOST_LAUNCH, HostLaunch(launch, "tables"))
        if primitive is LAUNCH:
            if reason is None:
                return node
            return Node(node.spec, self.device, HOST_LAUNCH, HostLaunch(node.attrs, reason), node.inputs)
        if reason is None and self._is_small_constant(node):
            reason = "forwarded"
        if reason == "forwarded" and primitive.decompose is None and not kernel_for(node, self.host_target):
            reason = None  # a user's operation may have only a shader
        if primitive is REPEAT or primitive is BRANCH:
            return self._lower_nested(node, reason)
        target = self.target if reason in (None, "launches") else self.host_target
        if found := kernel_for(node, target):
            for spec in (*outputs, *(child.spec for child in node.inputs)):
                check_fits(getattr(node.attrs, "name", primitive.name), spec, target)
            (kernel, call), inputs = found, operands(node)
            if not kernel.takes_sizes:
                call, inputs = fixed(call), [_with_plain_shape(child) for child in node.inputs]
            arity = len(call.inputs)
            result = kernel.lower(call._replace(epilogue_inputs=tuple(inputs[arity:])), *inputs[:arity])
        elif primitive.decompose is not None:
            result = primitive.decompose(node.attrs, *operands(node))
        elif target.backend != HOST_BACKEND and not self.options.strict:
            return self._lower_one(node, "fallbacks")
        else:
            name = getattr(node.attrs, "name", primitive.name)
            specs = ", ".join(str(child.spec) for child in node.inputs)
            hint = "" if target.backend == HOST_BACKEND else "; strict=False lets it fall back to the CPU"
            raise BackendError(f"{name}: {target.backend} has no kernel for ({specs}) -> {node.spec}{hint}")
        parts = []
        for part, spec in zip(result if node.has_several_outputs else [result], outputs, strict=True):
            if (part.size, part.dtype) != (spec.size, spec.dtype):
                raise BackendError(f"{primitive}: a kernel for {target.backend} gave {part._value.spec}, not {spec}")
            parts.append(self.lower(self.trace.node_of(part.reshape(spec.shape)), reason))
        if not node.has_several_outputs:
            return parts[0]
        self.parts[node] = parts
        return node

    def _lower_body(
        self, body: Body, operands: Sequence[Node], varying: Sequence[Node], reason: Reason | None
    ) -> Lowered:
        """The passes see a leaf in the place of each operand, since those are launches by now."""
        leaves = [x if x.primitive is None else Node(x.spec, self.device) for x in operands]
        graph = Graph(leaves, body.on(leaves, self.device))
        for run_pass in PASSES:
            graph = run_pass(graph, self.target if reason in (None, "launches") else self.host_target)
        self.lowered.update(zip(leaves, operands, strict=True))
        return Lowered(
            varying, [self.lower(output, reason) for output in graph.outputs], [x for x in operands if x not in varying]
        )

    def _lower_nested(self, node: Node, reason: Reason | None) -> Node:
        outputs, limits = node.output_specs, self.target.limits
        stage: type
        if node.primitive is REPEAT:
            count = len(outputs) - node.attrs.blanks
            for spec in outputs[count:] if reason is None else ():
                check_fits("scan", spec, self.target)
            carried = [Node(spec, self.device) for spec in outputs]
            body = self._lower_body(node.attrs.body, [*carried, *node.inputs[count:]], carried, reason)
            stage, arguments = LoopStage, LoopStage.arguments(node.attrs, body, limits)
            inputs = [*node.inputs[:count], *body.fixed]
        else:
            index = node.inputs[: len(node.attrs.bodies) > 1]
            given = node.inputs[len(index) :]
            varying = {x: Node(x.spec, self.device) for x in given if not x.is_constant}
            stand_ins = [varying.get(x, x) for x in given]
            bodies = [self._lower_body(body, stand_ins, list(varying.values()), reason) for body in node.attrs.bodies]
            stage, arguments = (
                BranchStage,
                BranchStage.arguments(index[0].spec if index else None, bodies, len(varying), limits),
            )
            inputs = [*index, *varying, *(x for body in bodies for x in body.fixed)]
        launch = Launch(str(node.primitive), stage, arguments, node.spec, len(outputs))
        nested = Node(node.spec, self.device, HOST_LAUNCH, HostLaunch(launch, "nested"), tuple(inputs))
        nested.is_constant = False  # folding knows only plain launches
        self.parts[node] = output_nodes(nested, outputs)
        self.lowered.update((part, part) for part in (nested, *self.parts[node]))
        return node

    def _is_small_constant(self, node: Node) -> bool:
        return (
            node.is_constant
            and largest_size(*node.output_specs, *(child.spec for child in node.inputs), *inner_specs(node.attrs))
            < self.options.forward_below
            and all(map(_stays_on_host, node.inputs))
        )


def lower(graph: Graph, device: Device, options: Options, forwarded: bool = False) -> Graph:
    """The same graph with only launches, their planes, and reshapes."""
    lowering = _Lowering(device, options)
    reason: Reason | None = "launches" if device._runtime is None else "forwarded" if forwarded else None
    with recording(lowering.trace):
        outputs = [lowering.lower(output, reason) for output in graph.outputs]
    lowering.trace.close()
    return Graph(graph.inputs, outputs)
