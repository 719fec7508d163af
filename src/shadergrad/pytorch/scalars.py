"""Dynamo passes a Python float that may change as a float64 tensor without axes. GPUs lack that type."""

from typing import Any

import torch
from torch.fx import Graph, Node

aten: Any = torch.ops.aten


def _tensors(node: Node) -> list[torch.Tensor]:
    values = (other.meta.get("val") for other in (node, *node.all_input_nodes))
    return [x for x in values if isinstance(x, torch.Tensor)]


def scalars_of(graph: Graph) -> set[Node]:
    """The nodes that come from the graph's numbers, and its float64 inputs without axes, by work on single values."""
    found: set[Node] = set()
    for node in graph.nodes:
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor):
            is_scalar = not value.ndim and is_double(node) and torch.Tag.nondeterministic_seeded not in _tags(node)
        else:
            is_scalar = isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool | int | float)
        if is_scalar and node.op in ("placeholder", "call_function") and found.issuperset(node.all_input_nodes):
            found.add(node)
    return found


def is_double(node: Node) -> bool:
    return any(x.dtype is torch.float64 for x in _tensors(node))


def _tags(node: Node) -> Any:
    return getattr(node.target, "tags", ())


def narrow_scalars(graph: Graph) -> None:
    """Make each such scalar float32 before it meets narrower floats, which PyTorch converts it to as well."""
    for node in scalars_of(graph):
        value = node.meta["val"]
        if not isinstance(value, torch.Tensor) or value.dtype is not torch.float64:
            continue
        for user in list(node.users):
            types = [x.dtype for x in _tensors(user) if x.ndim and x.is_floating_point()]
            if types and torch.float64 not in types and torch.Tag.pointwise in _tags(user):
                with graph.inserting_before(user):
                    narrow = graph.call_function(aten._to_copy.default, (node,), {"dtype": torch.float32})
                narrow.meta["val"] = value.float()
                user.replace_input_with(node, narrow)
