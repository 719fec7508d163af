"""A forward or backward graph from `torch.compile`, as a function from PyTorch's tensors to PyTorch's tensors."""

import contextlib
import functools
import math
import operator
import time
import weakref
from collections.abc import Callable, Container, Iterable, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.errors import warn
from shadergrad.core.events import record
from shadergrad.core.options import current_options
from shadergrad.core.runtime.discovery import as_device
from shadergrad.pytorch import native
from shadergrad.pytorch.interpreter import attribute, name_of
from shadergrad.pytorch.placement import Placement, Segment, is_free, order_for_download
from shadergrad.pytorch.scalars import narrow_scalars
from shadergrad.pytorch.strides import inverse, make_strides_explicit, source_of
from shadergrad.pytorch.values import from_torch, is_supported, to_numpy, to_torch
from shadergrad.pytorch.weights import Weights, known_copy
from shadergrad.transforms.dynamic import OpenNumbers
from shadergrad.transforms.jit import Jitted

# Constant weights are folded and repacked, but each change costs a trace. After this many they become arguments.
_MOST_CHANGES = 2
_NARROWED_BY_JIT = (torch.float64, torch.complex128)

_saved: weakref.WeakKeyDictionary[Any, Tensor] = weakref.WeakKeyDictionary()  # by the storage of a receipt
_warned: set[str] = set()


def _receipt(x: Tensor, dtype: torch.dtype) -> torch.Tensor:
    """What PyTorch holds for the backward pass, in place of a tensor that stays on the device."""
    receipt = torch.full((), math.nan if dtype.is_floating_point else 0, dtype=dtype).expand(x.shape)
    _saved[receipt.untyped_storage()] = x
    return receipt


def _restored(x: Tensor, order: tuple[int, ...] | None) -> torch.Tensor:
    """From a tensor whose axes are in the order of PyTorch's memory."""
    return to_torch(x) if order is None else to_torch(x).permute(inverse(order)).detach()


def _download(node: Node, x: Tensor) -> torch.Tensor:
    order = order_for_download(node)
    return _restored(x if order is None else x.transpose(order), order)


def _is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _compute(segment: Segment, constants: Mapping[Node, Tensor], key: Any, *arguments: Any) -> list[Any]:
    values = [x.numbers[0] if type(x) is OpenNumbers else x for x in arguments]
    inputs = [*constants.items(), *zip((node for node in segment.inputs if node not in constants), values, strict=True)]
    found = segment.interpreter.run(inputs, key)
    downloads = [found[node] if order is None else found[node].transpose(order) for node, order in segment.downloads]
    return [*(found[node] for node in segment.outputs), *downloads]


class _Function:
    """A segment under `jit`, with some of its inputs as constants. Sizes that Dynamo left open stay so."""

    def __init__(self, segment: Segment, constants: Mapping[Node, Tensor]) -> None:
        self.inputs = [node for node in segment.inputs if node not in constants]
        self.call: Callable[..., list[Any]] = functools.partial(_compute, segment, constants)
        stand_ins = [node.meta.get("val") for node in self.inputs]
        open_axes = {
            f"0.{place}": {axis: str(size) for axis, size in enumerate(x.shape) if not isinstance(size, int)}
            for place, x in enumerate(stand_ins, 1)
            if isinstance(x, torch.Tensor)
        }
        is_dynamic = any(open_axes.values()) or any(isinstance(x, torch.SymInt) for x in stand_ins)
        if not segment.reads_values:
            self.call = Jitted(self.call, (lambda path, _: open_axes.get(path, {})) if is_dynamic else None)


class _Call:
    """The values of one call, each in PyTorch's form, in ours or in both."""

    def __init__(self, on_demand: Container[Node], device: sg.Device, inputs: Iterable[tuple[Node, Any]]) -> None:
        self._on_demand, self.device = on_demand, device
        self.theirs, self.ours = dict(inputs), dict[Node, Any]()

    def for_pytorch(self, node: Node) -> Any:
        if node not in self.theirs:
            self.theirs[node] = self.in_pytorch(node) if node in self._on_demand else _download(node, self.ours[node])
        return self.theirs[node]

    def in_pytorch(self, node: Node) -> Any:
        assert callable(node.target)
        return node.target(*map_arg(node.args, self.for_pytorch), **map_arg(node.kwargs, self.for_pytorch))

    def for_us(self, node: Node, *, may_borrow: bool = False) -> Any:
        """With `may_borrow` it may be an array in PyTorch's memory, which `jit` uploads without a copy."""
        x = self.ours[node] if node in self.ours else self.for_pytorch(node)
        if not isinstance(x, torch.Tensor):
            return OpenNumbers((x,), None) if type(x) is int else x
        if (found := known_copy(x, self.device)) is None:
            if may_borrow and x.dtype not in _NARROWED_BY_JIT:
                return to_numpy(x)
            found = from_torch(x)
        self.ours[node] = found
        return found


class _Instance:
    """The segments' functions for one module's weights. Dynamo gives all modules of a class the same graph."""

    def __init__(self, steps: Iterable[Segment | Node], weights: Weights | None, nodes: list[Node]) -> None:
        self.weights = weights
        constants = dict(zip(nodes, weights.tensors, strict=True)) if weights else {}
        self.functions = [_Function(step, constants) if isinstance(step, Segment) else None for step in steps]


class Program:
    """`weights` are positions among the inputs. The outputs from `first_saved` on are only for the backward pass."""

    def __init__(self, module: GraphModule, weights: Iterable[int] = (), first_saved: int | None = None) -> None:
        graph = module.graph
        make_strides_explicit(graph, of_inputs=False)
        narrow_scalars(graph)
        for node in graph.find_nodes(op="call_function", target=operator.getitem):
            source_of(node).append(node)  # so that no segment ends between them
        self._module, self._inputs = module, list(graph.find_nodes(op="placeholder"))
        self._outputs: list[Any] = list(graph.output_node().args[0])  # type: ignore[arg-type]
        later = [] if first_saved is None else self._outputs[first_saved:]
        saved = [x for x in later if _is_tensor(x) and x.op != "placeholder" and is_supported(x.meta["val"])]
        self._saved_places = {len(self._outputs) - len(later) + place for place, x in enumerate(later) if x in saved}
        results = [
            x for place, x in enumerate(self._outputs) if isinstance(x, Node) and place not in self._saved_places
        ]
        self._placement = Placement(module, results, saved)
        read = {node for step in self._placement.steps if isinstance(step, Segment) for node in step.inputs}
        self._weights = [place for place in weights if self._inputs[place] in read and _is_tensor(self._inputs[place])]
        self._weight_nodes = [self._inputs[place] for place in self._weights]
        self._missing = [step for step in self._placement.steps if isinstance(step, Node) and not is_free(step)]
        self._general = _Instance(self._placement.steps, None, [])
        self._instances: weakref.WeakKeyDictionary[Any, dict[sg.Device, _Instance]] = weakref.WeakKeyDictionary()
        self._changes_left = _MOST_CHANGES if first_saved is None else 0
        self._instances_made = 0

    def _instance_for(self, weights: list[torch.Tensor], device: sg.Device) -> _Instance:
        """Each lives as long as the storage of its first weight."""
        if not (weights and self._changes_left):
            return self._general
        known = self._instances.get(weights[0].untyped_storage(), {}).pop(device, None)
        if known is None or known.weights is None or not known.weights.are_current(weights):
            del known
            if self._instances_made - sum(map(len, self._instances.values())) >= self._changes_left:
                self._changes_left = 0
                self._instances.clear()
                return self._general
            known = _Instance(self._placement.steps, Weights(weights, device), self._weight_nodes)
            self._instances_made += 1
        self._instances.setdefault(weights[0].untyped_storage(), {})[device] = known
        return known

    def _head_start(self, weights: list[torch.Tensor], call: _Call) -> MutableMapping[_Function, list[Any]]:
        """The first segment's results with the last call's weights, so that the device works while those are checked.

        If they have changed, their function dies and its results with it. An error comes again if it is a true one.
        """
        early = weakref.WeakKeyDictionary[_Function, list[Any]]()
        known = self._instances.get(weights[0].untyped_storage(), {}).get(call.device) if weights else None
        if known and call.device._runtime and (function := known.functions[0]):
            step = self._placement.steps[0]
            if isinstance(step, Segment) and not (step.reads_values or step.interpreter.is_random):
                with contextlib.suppress(Exception):
                    early[function] = _start(step, function, call)
        return early

    def __call__(self, arguments: list[Any]) -> list[Any]:
        return self._run(arguments, as_device(), {})

    def backward(self, arguments: list[Any]) -> list[Any]:
        """A call that may be given receipts. It runs on the device that has their tensors."""
        saved = {
            node: _saved[x.untyped_storage()]
            for node, x in zip(self._inputs, arguments, strict=True)
            if isinstance(x, torch.Tensor) and is_supported(x) and x.untyped_storage() in _saved
        }
        device = next((x.device for x in saved.values()), None) or as_device()
        with sg.options(device=device):
            return self._run(arguments, device, saved)

    def _run(self, arguments: list[Any], device: sg.Device, saved: Mapping[Node, Tensor]) -> list[Any]:
        if self._missing:
            self._announce_missing()
        weights = [arguments[place] for place in self._weights]
        call = _Call(self._placement.on_demand, device, zip(self._inputs, arguments, strict=True))
        for node, x in saved.items():
            call.ours[node] = x
            del call.theirs[node]
        early = self._head_start(weights, call)
        instance = self._instance_for(weights, device)
        if instance.weights is None and weights:
            call.ours.update(zip(self._weight_nodes, Weights(weights, device).tensors, strict=True))
        for step, function in zip(self._placement.steps, instance.functions, strict=True):
            if isinstance(step, Node):
                call.theirs[step] = self._in_pytorch(step, call)
            elif function:
                _keep_results(step, early.pop(function, []) or _start(step, function, call), call)
        return [self._output(place, x, call) for place, x in enumerate(self._outputs)]

    def _output(self, place: int, node: Any, call: _Call) -> Any:
        if place not in self._saved_places:
            return call.for_pytorch(node) if isinstance(node, Node) else node
        if node not in call.ours or native.has_saved_tensor_hooks():  # which may copy or compress what they get
            return call.for_pytorch(node)
        return _receipt(call.ours[node], node.meta["val"].dtype)

    def _announce_missing(self) -> None:
        names = list(dict.fromkeys(map(name_of, self._missing)))
        if current_options().strict:
            raise sg.BackendError(f"torch.compile: shadergrad lacks {', '.join(names)}, and strict forbids a fallback")
        for name in names:
            if name not in _warned:
                _warned.add(name)
                warn(f"torch.compile: shadergrad lacks {name}, so PyTorch runs it on the CPU")

    def _in_pytorch(self, node: Node, call: _Call) -> Any:
        if node.op == "get_attr":
            return attribute(self._module, node)
        map_arg((node.args, node.kwargs), call.for_pytorch)
        start = time.perf_counter()
        result = call.in_pytorch(node)
        if not is_free(node):
            call.device._counters.fallbacks += 1
            record("fallback", name_of(node), "cpu", start)
        return result


def _start(segment: Segment, function: _Function, call: _Call) -> list[Any]:
    # From PyTorch's generator, so that `torch.manual_seed` repeats a run.
    key = torch.randint(1 << 32, (2,)).numpy().astype(np.uint32) if segment.interpreter.is_random else None
    arguments = [call.for_us(node, may_borrow=not segment.reads_values) for node in function.inputs]
    return function.call(key, *arguments)


def _keep_results(segment: Segment, results: list[Any], call: _Call) -> None:
    call.ours.update(zip(segment.outputs, results, strict=False))
    for (node, order), x in zip(segment.downloads, results[len(segment.outputs) :], strict=True):
        call.theirs[node] = _restored(x, order) if isinstance(x, Tensor) else x
