"""The way of every primitive: recorded if something is recording, else placed and run."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

from shadergrad.core.dtypes import is_inexact
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import LAUNCH, PLANE, RESHAPE, Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Recorders, recorders
from shadergrad.core.options import Options, current_options
from shadergrad.core.planning.kernels import registry
from shadergrad.core.planning.lowering import largest_size
from shadergrad.core.planning.nan_check import with_nan_check
from shadergrad.core.planning.plan import Plan, optimise
from shadergrad.core.planning.stages import HostStage
from shadergrad.core.runtime.backend import Launch
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import as_device
from shadergrad.core.runtime.pool import CACHE_CLEARERS
from shadergrad.core.runtime.storage import Storage, StoredValue
from shadergrad.core.spec import Spec

MAX_CACHED_CALLS = 4096
MAX_CACHED_BYTES = 64 << 20  # of the tables that kernels make while they plan a call
_cached_bytes = 0


class _Resolved:
    """A primitive with its attributes, input specs, device and options: checked once, planned once."""

    __slots__ = ("device", "forwardable", "graph", "on_device", "on_host", "options", "spec")

    def __init__(self, primitive: Primitive, attrs: Hashable, device: Device, specs: Sequence[Spec]) -> None:
        self.spec = primitive.rule(attrs, *specs)
        self.device = device
        self.options: Options = current_options()
        inputs = tuple(Node(spec, device) for spec in specs)
        self.graph = Graph(inputs, [Node(self.spec, device, primitive, attrs, inputs)])
        self.forwardable = device._runtime is not None and largest_size(self.spec, *specs) < self.options.forward_below
        self.on_device: Callable[[list[Storage]], Storage] | None = None
        self.on_host: Callable[[list[Storage]], Storage] | None = None

    def plan(self, forwarded: bool) -> Callable[[list[Storage]], Storage]:
        graph, device = self.graph, self.device
        primitive = graph.outputs[0].primitive
        if primitive is not None and primitive.decompose is not None and not forwarded:
            graph = optimise(graph, device, self.options)
        plan = Plan(graph, device, self.options, forwarded=forwarded, folds=False)
        _make_room(plan.constant_bytes)
        stage = plan.only_stage()
        run = stage.compute if isinstance(stage, HostStage) else lambda storages: plan.run(storages)[0]
        return with_nan_check(run, self.graph.outputs[0]) if self.options.check_nan else run


@lru_cache(MAX_CACHED_CALLS)
def _resolve(primitive: Primitive, attrs: Hashable, device: Device, planning: str, _: int, *specs: Spec) -> _Resolved:
    return _Resolved(primitive, attrs, device, specs)


def _forget_calls() -> None:
    global _cached_bytes
    _resolve.cache_clear()
    _cached_bytes = 0


CACHE_CLEARERS.append(_forget_calls)


def _make_room(nbytes: int) -> None:
    global _cached_bytes
    if nbytes and _cached_bytes > MAX_CACHED_BYTES:
        _forget_calls()
    _cached_bytes += nbytes


def _different_devices(primitive: Primitive, attrs: Any, a: Device, b: Device) -> ValueError:
    name = getattr(attrs, "name", primitive.name)
    return ValueError(f"{name}: the operands are on {a} and on {b}; move one with to_device")


def apply(primitive: Primitive, attrs: Hashable, *tensors: Tensor, device: Device | None = None) -> Tensor:
    """Apply a primitive. `device` matters only when there are no inputs."""
    active = recorders.get()
    if active is not None:
        return _record(active, primitive, attrs, tensors, device)
    return _execute(primitive, attrs, tensors, device)


def _execute(primitive: Primitive, attrs: Hashable, tensors: Sequence[Tensor], device: Device | None) -> Tensor:
    device = tensors[0]._value.device if tensors else as_device(device)
    specs, storages = [], []
    on_host = True
    for tensor in tensors:
        value = tensor._value
        if value.device is not device:
            raise _different_devices(primitive, attrs, device, value.device)
        storage = value.storage
        if storage.host is None or storage.pinned:
            on_host = False
        specs.append(value.spec)
        storages.append(storage)
    call = _resolve(primitive, attrs, device, current_options().planning, registry.replacements, *specs)
    if primitive is RESHAPE:
        return Tensor(StoredValue(call.spec, device, storages[0]))
    # CPU forwarding, the one rule for every primitive and backend: all inputs on the host, and all of it small.
    if on_host and call.forwardable:
        run = call.on_host
        if run is None:
            run = call.on_host = call.plan(forwarded=True)
    else:
        run = call.on_device
        if run is None:
            run = call.on_device = call.plan(forwarded=False)
    return Tensor(StoredValue(call.spec, device, run(storages)))


def _record(
    active: Recorders, primitive: Primitive, attrs: Hashable, tensors: Sequence[Tensor], device: Device | None
) -> Tensor:
    trace = active.trace
    tapes = [tape for tape in active.tapes if any(tensor._value in tape.watched for tensor in tensors)]
    if tapes and primitive.gradient is None and primitive.decompose is not None:
        primitive.rule(attrs, *(tensor._value.spec for tensor in tensors))
        return primitive.decompose(attrs, *tensors)
    if trace is None:
        result = _execute(primitive, attrs, tensors, device)
    else:
        inputs = tuple(map(trace.node_of, tensors))
        for other in (device, *(node.device for node in inputs)):
            if other is not None and other is not trace.device:
                raise _different_devices(primitive, attrs, trace.device, other)
        spec = primitive.rule(attrs, *(node.spec for node in inputs))
        result = Tensor(Node(spec, trace.device, primitive, attrs, inputs, owner=trace))
    if tapes and is_inexact(result.dtype):
        # Copies, because the caller may assign to its tensors before the gradient is taken.
        watched = {id(tensor) for tape in tapes for tensor in tensors if tensor._value in tape.watched}
        kept = [Tensor(tensor._value) if id(tensor) in watched else tensor.copy() for tensor in tensors]
        for tape in tapes:
            tape.watched.add(result._value)
            tape.entries.append((primitive, Application(attrs, kept, Tensor(result._value))))
    return result


def launch(description: Launch, *inputs: Tensor) -> Tensor:
    """For kernels: the result of running a program on `inputs`."""
    return apply(LAUNCH, description, *inputs)


def launch_planes(description: Launch, *inputs: Tensor) -> list[Tensor]:
    """For kernels: the results of a program that writes several outputs."""
    first = launch(description, *inputs)
    return [first, *(apply(PLANE, plane, first) for plane in range(1, description.planes))]
