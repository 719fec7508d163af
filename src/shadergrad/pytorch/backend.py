"""The backend of `torch.compile`. AOTAutograd makes functional forward and backward graphs, and we run those."""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule
from torch.utils.checkpoint import CheckpointPolicy

from shadergrad.pytorch import decompositions, native
from shadergrad.pytorch.interpreter import entry_of
from shadergrad.pytorch.program import Program
from shadergrad.pytorch.strides import reads_around_an_input


class Compilers:
    """AOTAutograd's hooks, for one graph from Dynamo."""

    def __init__(self) -> None:
        self._first_saved: int | None = None

    def hooks(self) -> dict[str, Any]:
        return {
            "fw_compiler": self._forward,
            "bw_compiler": self._backward,
            "partition_fn": self._partition,
            "decompositions": decompositions.for_compile(),
        }

    def _partition(self, joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **settings: Any) -> Any:
        for node in joint.graph.nodes:
            if node.op == "call_function" and (entry := entry_of(node)):
                for position in entry.unread:
                    node.update_arg(position, None)
                if entry.is_random:  # else a checkpointed block would draw again, from PyTorch's restored generator
                    for kept in (node, *(user for user in node.users if user.target is operator.getitem)):
                        kept.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        forward, backward = native.min_cut_rematerialization_partition(
            joint, inputs, num_fwd_outputs=num_fwd_outputs, **settings
        )
        # A tensor that stays on the device loses the memory around it.
        self._first_saved = sys.maxsize if reads_around_an_input(backward.graph) else num_fwd_outputs
        return forward, backward

    def _forward(self, module: GraphModule, _: Any) -> Callable[..., Any]:
        return native.boxed(Program(module, native.weight_positions(), self._first_saved))

    def _backward(self, module: GraphModule, _: Any) -> Callable[..., Any]:
        return native.boxed(Program(module).backward)


def backend(module: GraphModule, example_inputs: Sequence[Any], **settings: Any) -> Callable[..., Any]:
    """What `backend="shadergrad"` names. `mode` is accepted and changes nothing."""
    if settings.get("options"):
        raise ValueError("torch.compile: shadergrad takes its options from sg.configure and sg.options")
    compiled: Callable[..., Any] = native.aot_autograd(**Compilers().hooks())(module, example_inputs)
    return compiled
