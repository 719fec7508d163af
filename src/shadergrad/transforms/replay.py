"""One trace of a `jit` function: recorded once, then replayed on new arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shadergrad.core.graph.late_float import LateFloat, evaluate
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Trace, recording
from shadergrad.core.options import current_options, options
from shadergrad.core.planning.plan import make_plan
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import Storage, StoredValue, check_indices
from shadergrad.core.spec import Spec
from shadergrad.transforms import trees


class Static:
    """An argument that selects a trace. 1 and True are equal, but select different ones."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and type(other.value) is type(self.value) and other.value == self.value


def _substitute(graph: Graph, replacements: dict[Node, Node]) -> Graph:
    def rule(node: Node, _: Node) -> Node:
        return node.with_inputs(replacements.get(child, child) for child in node.inputs)

    rewritten = rewrite(graph, rule) if replacements else graph
    return Graph(graph.inputs, [replacements.get(output, output) for output in rewritten.outputs])


class Replay:
    """`signature` has, for each leaf of the arguments, a `Spec`, the class `float`, or a `Static`."""

    def __init__(
        self, function: Callable[..., Any], structure: trees.Structure, signature: Sequence[Any], device: Device
    ) -> None:
        self.device = device
        trace = Trace(device)
        arguments = [trace.new_input(item) for item in signature if isinstance(item, Spec)]
        tensors = [Tensor(node) for node in arguments]
        leaves = self._stand_ins(signature, tensors, trace)
        try:
            with options(device=device), recording(trace):
                args, kwargs = trees.unflatten(structure, leaves)
                results, self._structure = trees.flatten(function(*args, **kwargs))
                outputs = [trace.node_of(item) for item in results if isinstance(item, Tensor)]
        finally:
            # Tensors that the function assigned to. Each replay reads them and assigns to them again.
            assigned = [(x, node, x._value) for x, node in trace.captured.values() if isinstance(x._value, Node)]
            state = [item for item in assigned if item[1].stored not in trace.made]
            for tensor, node, _ in state:
                assert node.stored is not None
                tensor._value = node.stored
        self._results = [Tensor if isinstance(item, Tensor) else item for item in results]
        self._assigned = [index for index, tensor in enumerate(tensors) if tensor._value is not arguments[index]]
        self._state = [tensor for tensor, _, _ in state]
        state_inputs = {node: trace.new_input(node.spec) for _, node, _ in state}
        outputs += [trace.node_of(tensors[index]) for index in self._assigned]
        outputs += [value for _, _, value in state]
        graph = Graph([*arguments, *state_inputs.values(), *trace.host_inputs.values()], outputs)
        self._output_specs = [node.spec for node in outputs]
        self._gives_one_tensor = self._structure is None and self._results[0] is Tensor and len(outputs) == 1
        self._float_steps = list(trace.float_steps)
        self._host_inputs: list[Any] = list(trace.host_inputs)
        self._checks = {(arguments.index(x), name, size) for x, name, size in trace.index_checks if x in arguments}
        self._host_checks = [
            (arguments.index(x), check, settings) for x, check, settings in trace.host_checks if x in arguments
        ]
        # State that Python code read is no mere input: its next value needs a new trace.
        assigned_ids = {id(x) for x, node, _ in assigned if node not in trace.read or node not in state_inputs}
        self._captured = [(x, node.stored) for x, node in trace.captured.values() if id(x) not in assigned_ids]
        self._assignments_seen = -1
        trace.close()
        with recording(None):
            self.plan = make_plan(_substitute(graph, state_inputs), device, current_options())

    @staticmethod
    def _stand_ins(signature: Sequence[Any], tensors: list[Tensor], trace: Trace) -> list[Any]:
        remaining = iter(tensors)
        floats = (LateFloat(index, trace) for index in range(len(signature)))
        return [
            next(remaining) if isinstance(item, Spec) else next(floats) if item is float else item.value
            for item in signature
        ]

    def changed_by_run(self, tensors: list[Tensor]) -> list[Tensor]:
        """The arguments and the captured tensors that a run assigns to."""
        return [tensors[index] for index in self._assigned] + self._state

    def is_current(self) -> bool:
        """False once someone has assigned to a tensor that the function captured."""
        assignments = Tensor._assignments
        if self._assignments_seen != assignments:
            if any(tensor._value is not array for tensor, array in self._captured):
                return False
            self._assignments_seen = assignments
        return True

    def run(self, tensors: list[Tensor], floats: Sequence[float]) -> Any:
        inputs = [tensor._value.storage for tensor in tensors + self._state]
        for index, operation, length in self._checks:
            check_indices(operation, inputs[index], length)
        for index, check, settings in self._host_checks:
            if (host := inputs[index].host) is not None:
                check(host, *settings)
        numbers = evaluate(self._float_steps, floats) if floats else []
        if self._host_inputs:
            with np.errstate(all="ignore"):
                inputs += [Storage(np.array(numbers[place], dtype)) for place, dtype in self._host_inputs]
        storages = self.plan.run(inputs)
        device = self.device
        if self._gives_one_tensor:
            return Tensor(StoredValue(self._output_specs[0], device, storages[0]))
        outputs = (
            Tensor(StoredValue(spec, device, data)) for spec, data in zip(self._output_specs, storages, strict=True)
        )
        results = [
            next(outputs) if item is Tensor else numbers[item.place] if type(item) is LateFloat else item
            for item in self._results
        ]
        for tensor, value in zip(self.changed_by_run(tensors), outputs, strict=True):
            tensor._assign(value)
        return trees.unflatten(self._structure, results)
