"""How a graph's tensors lie in PyTorch's memory. Ours are all row-major, so operators that care are rewritten."""

import math
import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from shadergrad.pytorch.native import OpOverload, hint
from shadergrad.pytorch.table import argument

aten: Any = torch.ops.aten

_ROW_MAJOR = "shadergrad_row_major"  # in a node's `meta`


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(source_of(node))
    return isinstance(node.target, OpOverload) and node.target.is_view


def source_of(node: Node) -> Node:
    source = node.args[0]
    assert isinstance(source, Node)
    return source


def base_of(node: Node) -> Node:
    """The node whose memory this one is a view of, or else itself."""
    while is_view(node):
        node = source_of(node)
    return node


def memory_order(x: torch.Tensor) -> tuple[int, ...]:
    """The axes from the largest stride to the least."""
    keys = [(-hint(stride), hint(size) == 1) for size, stride in zip(x.shape, x.stride(), strict=True)]
    return tuple(sorted(range(x.ndim), key=keys.__getitem__))


def inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(order.index(axis) for axis in range(len(order)))


def element_count(x: torch.Tensor) -> int:
    return math.prod(map(hint, x.shape))


def _fills_its_memory(x: torch.Tensor) -> bool:
    step = 1
    for axis in reversed(memory_order(x)):
        if hint(x.shape[axis]) != 1 and hint(x.stride(axis)) != step:
            return False
        step *= hint(x.shape[axis])
    return hint(x.storage_offset()) == 0 and hint(x.untyped_storage().nbytes()) == step * x.itemsize


def is_row_major(node: Node) -> bool:
    """Whether `make_strides_explicit` made this node's first argument the whole of its memory, in order."""
    return _ROW_MAJOR in node.meta


def reads_around_an_input(graph: Graph) -> bool:
    """Whether an `as_strided` may read memory that is no part of the input that it starts from."""
    bases = map(base_of, graph.find_nodes(op="call_function", target=aten.as_strided.default))
    return any(base.op == "placeholder" and not _fills_its_memory(base.meta["val"]) for base in bases)


def _permuted(graph: Graph, node: Node, order: tuple[int, ...], like: torch.Tensor) -> Node:
    result = graph.call_function(aten.permute.default, (node, list(order)))
    result.meta["val"] = like.permute(order)
    return result


def make_strides_explicit(graph: Graph, *, of_inputs: bool) -> None:
    """Let each `as_strided` and `as_strided_scatter` address a row-major tensor, where one holds all of the memory.

    An input may be a part of other memory in a later call, unless it is a tensor of ours: that is `of_inputs`.
    """
    for node in list(graph.nodes):
        writes = node.target is aten.as_strided_scatter.default
        if not writes and node.target is not aten.as_strided.default:
            continue
        source = source_of(node)
        base = source if writes else base_of(source)
        whole, offset = base.meta["val"], argument(node, "storage_offset")
        if not _fills_its_memory(whole) or whole.dtype != source.meta["val"].dtype:
            continue
        if base.op == "placeholder" and not (of_inputs or writes):
            continue
        if offset is None:
            if not isinstance(offset := source.meta["val"].storage_offset(), int):
                continue
            node.args = (*node.args[: 4 if writes else 3], offset)
        order = memory_order(whole)
        with graph.inserting_before(node):
            node.update_arg(0, _permuted(graph, base, order, whole))
        node.meta[_ROW_MAJOR] = True
        if writes:
            node.meta["val"] = whole.permute(order)
            with graph.inserting_after(node):
                restored = _permuted(graph, node, inverse(order), node.meta["val"])
            node.replace_all_uses_with(restored, lambda user, restored=restored: user is not restored)
