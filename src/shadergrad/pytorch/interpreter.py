"""Running the nodes of an FX graph on our tensors."""

import math
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.sizes import greatest, least
from shadergrad.pytorch import native, operators  # noqa: F401
from shadergrad.pytorch.table import Entry, entry_for
from shadergrad.pytorch.values import dtype_of, from_torch, is_supported

_MEMORY_SETTINGS = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator")

# Arithmetic on sizes, in forms that leave a size of `jit(dynamic=True)` open.
_OF_SIZES: dict[Any, Callable[..., Any]] = {
    torch.sym_max: greatest,
    torch.sym_min: least,
    torch.sym_float: lambda number: number * 1.0,
    torch.sym_int: math.trunc,
    torch.sym_not: operator.not_,
    torch.sym_sum: lambda numbers: sum(numbers),
    torch.sym_ite: lambda condition, a, b: a if condition else b,
    torch.sym_sqrt: lambda number: number**0.5,
}


def stand_ins(node: Node) -> list[Any]:
    """What PyTorch traced a node's results with."""
    value = node.meta.get("val")
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_python(target: Any) -> bool:
    module = getattr(target, "__module__", None)
    return module in ("_operator", "math", "builtins") or target in _OF_SIZES


def entry_of(node: Node) -> Entry | None:
    """How to compute a node, if we can."""
    values = [value for other in (node, *node.all_input_nodes) for value in stand_ins(other)]
    if not all(is_supported(value) for value in values if isinstance(value, torch.Tensor)):
        return None
    if _is_python(node.target):
        return Entry(_OF_SIZES.get(node.target, node.target))  # type: ignore[arg-type]
    entry = entry_for(node.target)
    if entry is None or node.kwargs.get("generator") is not None:
        return None
    entry = entry.settled_for(node)
    return entry if entry.when else None


def name_of(node: Node) -> str:
    return (
        str(node.target) if isinstance(node.target, native.OpOverload) else getattr(node.target, "__name__", node.name)
    )


def attribute(module: GraphModule, node: Node) -> Any:
    return operator.attrgetter(str(node.target))(module)


def _filled(argument: Any, values: dict[Node, Any]) -> Any:
    if isinstance(argument, Node):
        return values[argument]
    return tuple(_filled(item, values) for item in argument) if isinstance(argument, list | tuple) else argument


def _finished(result: Any, like: Any) -> Any:
    result = result() if callable(result) else result
    if isinstance(like, torch.Tensor) and isinstance(result, Tensor):
        return sg.astype(result, dtype_of(like.dtype), copy=False)
    return result


def _compute(node: Node, entry: Entry, values: dict[Node, Any], key: Tensor | None) -> Any:
    kwargs = {name: _filled(value, values) for name, value in node.kwargs.items() if name not in _MEMORY_SETTINGS}
    if entry.takes_dtype:
        kwargs["dtype"] = dtype_of(stand_ins(node)[0].dtype)
    if entry.is_random:
        kwargs["key"] = key
    result = entry.function(*_filled(node.args, values), **kwargs)
    expected = node.meta.get("val")
    if not isinstance(expected, list | tuple):
        return _finished(result, expected)
    used = {user.args[1] if user.target is operator.getitem else None for user in node.users}
    return [
        _finished(item, like) if place in used or None in used else None
        for place, (item, like) in enumerate(zip(result, expected, strict=True))
    ]


class Interpreter:
    """Some nodes of a graph, all of which we can compute, in order."""

    def __init__(self, module: GraphModule, nodes: Sequence[Node], kept: Container[Node]) -> None:
        self._module = module
        self._steps = [(node, None if node.op == "get_attr" else entry_of(node)) for node in nodes]
        self.is_random = any(entry and entry.is_random for _, entry in self._steps)
        last_readers = {source: node for node in nodes for source in node.all_input_nodes if source not in kept}
        self._last_reads: dict[Node, list[Node]] = {}
        for source, reader in last_readers.items():
            self._last_reads.setdefault(reader, []).append(source)

    def run(self, inputs: Iterable[tuple[Node, Any]], key: Tensor | None = None) -> dict[Node, Any]:
        """The values of the `kept` nodes. Others are dropped after their last use."""
        values = dict(inputs)
        for position, (node, entry) in enumerate(self._steps):
            try:
                if entry is None:
                    values[node] = from_torch(attribute(self._module, node))
                else:
                    own_key = sg.random.fold_in(key, position) if entry.is_random and key is not None else None
                    values[node] = _compute(node, entry, values, own_key)
            except Exception as error:
                error.add_note(f"in {name_of(node)}, traced from:\n{node.stack_trace or 'an unknown line'}".rstrip())
                raise
            for source in self._last_reads.get(node, ()):
                del values[source]
        return values
