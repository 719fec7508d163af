"""Which of a compiled graph's nodes we compute, and which PyTorch does."""

import operator
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node

from shadergrad.pytorch.interpreter import Interpreter, attribute, entry_of
from shadergrad.pytorch.scalars import is_double, scalars_of
from shadergrad.pytorch.strides import base_of, element_count, is_view, memory_order, source_of
from shadergrad.pytorch.values import is_supported

aten: Any = torch.ops.aten

# Of a result that is a view, PyTorch gets the whole base, unless that is this large and four times the view.
_LARGE_BASE_BYTES = 1 << 20
_ABOUT_LAYOUT = (aten.sym_stride.int, aten.sym_storage_offset.default, aten.sym_is_contiguous.default)


class Segment(NamedTuple):
    """A run of nodes that we compute."""

    interpreter: Interpreter
    inputs: list[Node]
    outputs: list[Node]  # that later segments read, or the backward pass
    downloads: list[tuple[Node, tuple[int, ...] | None]]  # for PyTorch, each with its order of axes in memory
    reads_values: bool


def is_free(node: Node) -> bool:
    """Whether PyTorch answers without touching any element, so that this is no fallback."""
    return node.op == "get_attr" or node.target is operator.getitem or is_view(node) or node.target in _ABOUT_LAYOUT


def _is_ours(module: GraphModule, node: Node, pytorch: Container[Node]) -> bool:
    if node.op == "get_attr":
        value = attribute(module, node)
        return isinstance(value, torch.Tensor) and is_supported(value)
    return entry_of(node) is not None and not (node.target is operator.getitem and source_of(node) in pytorch)


def _small_views(results: Sequence[Node]) -> set[Node]:
    """The results that are worth downloading without their base. No other result or input shares their memory."""
    views = [node for node in results if is_view(node) and isinstance(base_of(node).meta.get("val"), torch.Tensor)]
    sharers = Counter(map(base_of, results))
    found = set()
    for node in views:
        base = base_of(node)
        whole, part = element_count(base.meta["val"]), element_count(node.meta["val"])
        is_large = whole * base.meta["val"].itemsize >= _LARGE_BASE_BYTES
        if is_large and 4 * part <= whole and base.op != "placeholder" and sharers[base] == 1:
            found.add(node)
    return found


def order_for_download(node: Node) -> tuple[int, ...] | None:
    value = node.meta.get("val")
    order = memory_order(value) if isinstance(value, torch.Tensor) else ()
    return None if order == tuple(range(len(order))) else order


class Placement:
    """`steps` are segments, and between them the nodes that PyTorch computes.

    PyTorch also computes the nodes `on_demand`, which cost nothing: arithmetic on numbers, and the views that it
    needs, from their bases. So results have eager PyTorch's strides, and share memory as they would there.
    """

    def __init__(self, module: GraphModule, results: Sequence[Node], saved: Sequence[Node]) -> None:
        self._module, self._for_pytorch, self._saved = module, set(results), set(saved)
        self._ours: set[Node] = set()
        self.on_demand: set[Node] = set()
        self.steps: list[Segment | Node] = []
        nodes = [node for node in module.graph.nodes if node.op not in ("placeholder", "output")]
        scalars, pytorch = scalars_of(module.graph), set[Node]()
        for node in nodes:
            if not _is_ours(module, node, pytorch) or (node in scalars and is_double(node)):
                pytorch.add(node)
        small_views = _small_views(results)
        for node in reversed(nodes):
            self._place(node, node in pytorch, node in scalars, node in small_views)
        run: list[Node] = []
        for node in nodes:
            if node in pytorch and node not in self.on_demand:
                self._end_segment(run)
                self.steps.append(node)
            elif node in self._ours:
                if run and node.target is not operator.getitem and (_reads_values(node) or _reads_values(run[0])):
                    self._end_segment(run)
                run.append(node)
        self._end_segment(run)

    def _place(self, node: Node, needs_pytorch: bool, is_scalar: bool, is_small_view: bool) -> None:
        """Its readers are placed already. A node may be computed on both sides."""
        if needs_pytorch:
            is_on_demand = is_scalar
        else:
            is_on_demand = node in self._for_pytorch and (is_scalar or (is_view(node) and not is_small_view))
        if is_on_demand:
            self.on_demand.add(node)
        if needs_pytorch or is_on_demand:
            self._for_pytorch.update(node.all_input_nodes)
        is_check, is_download = not node.users, node in self._for_pytorch and not is_on_demand
        if not needs_pytorch and (is_check or is_download or node in self._saved or self._ours & node.users.keys()):
            self._ours.add(node)

    def _end_segment(self, run: list[Node]) -> None:
        if not run:
            return
        inside = set(run)
        inputs = dict.fromkeys(source for node in run for source in node.all_input_nodes if source not in inside)
        outputs = [
            node
            for node in run
            if node in self._saved or any(user in self._ours and user not in inside for user in node.users)
        ]
        downloads = [node for node in run if node in self._for_pytorch and node not in self.on_demand]
        interpreter = Interpreter(self._module, run, {*outputs, *downloads})
        ordered = [(node, order_for_download(node)) for node in downloads]
        self.steps.append(Segment(interpreter, list(inputs), outputs, ordered, _reads_values(run[0])))
        run.clear()


def _reads_values(node: Node) -> bool:
    entry = None if node.op == "get_attr" else entry_of(node)
    return entry is not None and bool(entry.reads_values)
