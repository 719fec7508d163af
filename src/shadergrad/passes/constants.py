"""The values of a graph's constants, for a pass that is sound only for some of them."""

import numpy as np

from shadergrad.core.dtypes import HostArray
from shadergrad.core.graph.nodes import Graph, Node, in_order
from shadergrad.core.graph.primitive import HOST_LAUNCH, RESHAPE
from shadergrad.core.options import current_options
from shadergrad.core.planning.lowering import lower
from shadergrad.core.sizes import is_symbolic
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.movement import CONCAT, IOTA, PAD, SLICE, TAKE, TRANSPOSE
from shadergrad.primitives.reductions import REDUCE

# Each takes one sweep over its data. A constant made by products could take NumPy longer than all replays save.
_CHEAP = frozenset({MAP, TRANSPOSE, SLICE, PAD, CONCAT, TAKE, IOTA, REDUCE})


class Constants:
    """Computes each with NumPy, once. Nothing is launched, compiled or uploaded, so `precompile` may use it."""

    def __init__(self) -> None:
        self._values: dict[Node, HostArray | None] = {}

    def value(self, constant: Node) -> HostArray | None:
        """`None` if it is too costly to know, or depends on a symbolic size. The caller must not write to it."""
        for node in in_order([constant], self._values):
            self._values[node] = self._compute(node)
        return self._values[constant]

    def _compute(self, node: Node) -> HostArray | None:
        if node.stored is not None:
            storage = node.stored.storage
            host = storage.host  # a download isn't kept, because that would change what is forwarded next
            return (storage.download(node.spec, node.device) if host is None else host).reshape(node.spec.shape)
        arrays = [array for child in node.inputs if (array := self._values[child]) is not None]
        if len(arrays) < len(node.inputs) or is_symbolic(node.spec, node.attrs):
            return None
        if node.primitive is RESHAPE:
            return arrays[0].reshape(node.spec.shape)
        return _on_host(node, arrays) if node.primitive in _CHEAP else None


def _on_host(node: Node, arrays: list[HostArray]) -> HostArray | None:
    inputs = [Node(child.spec, node.device) for child in node.inputs]
    (lowered,) = lower(Graph(inputs, [node.with_inputs(inputs)]), node.device, current_options(), True).outputs
    if lowered.primitive is not HOST_LAUNCH or list(lowered.inputs) != inputs:
        return None
    launch = lowered.attrs.launch
    with np.errstate(all="ignore"):
        return np.asarray(launch.program(launch.arguments)(*arrays))
