"""The way of every primitive: recorded if something is recording, else placed and run."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeAlias

from shadergrad.core.dtypes import is_inexact
from shadergrad.core.graph.bodies import inner_specs
from shadergrad.core.graph.changes import Write, commit
from shadergrad.core.graph.nodes import Graph, Node, output_nodes
from shadergrad.core.graph.primitive import LAUNCH, OUTPUT, RESHAPE, Application, Output, Primitive
from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.core.graph.tracing import Recorders, open_tapes, recorders
from shadergrad.core.options import Options, current_options
from shadergrad.core.planning import reuse
from shadergrad.core.planning.assigning import is_unshared, run_and_assign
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
_VIEWS = ("slice", "transpose")

_Run: TypeAlias = Callable[[list[Storage]], Any]  # gives a storage for each output, in a list if there are several


def _sharing_uploads(make_view: _Run, node: Node) -> _Run:
    """Else a table that a loop slices on the host is uploaded in each round, which costs more than a launch would."""
    key = f"{node.attrs} of {node.inputs[0].spec}"  # a string remembers its hash
    return lambda storages: storages[0].share_upload(key, make_view(storages))


class _Resolved:
    """A primitive with its attributes, input specs, device and options: checked once, planned once."""

    __slots__ = ("device", "forwardable", "graph", "node", "on_device", "on_host", "options", "overwriting", "spec")

    def __init__(self, primitive: Primitive, attrs: Hashable, device: Device, specs: Sequence[Spec]) -> None:
        self.spec = primitive.rule(attrs, *specs)  # or several
        outputs = self.spec if primitive.several_outputs else [self.spec]
        self.device = device
        self.options: Options = current_options()
        inputs = tuple(Node(spec, device) for spec in specs)
        self.node = Node(outputs[0], device, primitive, attrs, inputs)
        self.graph = Graph(inputs, output_nodes(self.node, outputs) if primitive.several_outputs else [self.node])
        largest = largest_size(*outputs, *specs, *inner_specs(attrs))
        self.forwardable = device._runtime is not None and largest < self.options.forward_below
        self.on_device: _Run | None = None
        self.on_host: _Run | None = None
        self.overwriting: Plan | None = None  # for a call that assigns its results to its first inputs

    def new_plan(self, forwarded: bool, assigned: Sequence[int] = ()) -> Plan:
        graph, device, primitive = self.graph, self.device, self.node.primitive
        if primitive is not None and primitive.decompose is not None and not forwarded:
            graph = optimise(graph, device, self.options)
        plan = Plan(graph, device, self.options, forwarded=forwarded, folds=False, assigned=assigned)
        _make_room(plan.constant_bytes)
        return plan

    def plan(self, forwarded: bool) -> _Run:
        plan = self.new_plan(forwarded)
        stage = plan.only_stage()
        run: _Run = plan.run
        if not self.node.has_several_outputs:
            is_one_function = isinstance(stage, HostStage) and not stage.has_planes
            run = stage.compute if is_one_function else lambda storages: plan.run(storages)[0]  # type: ignore[union-attr]
        if forwarded and self.node.primitive is not None and self.node.primitive.name in _VIEWS:
            run = _sharing_uploads(run, self.node)
        return with_nan_check(run, self.node) if self.options.check_nan else run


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
        return apply_with(active, primitive, attrs, tensors, device)  # type: ignore[no-any-return]
    if open_tapes:  # this may be a worker thread of a function under `grad`
        return apply_with(Recorders(None, tuple(open_tapes)), primitive, attrs, tensors, device)  # type: ignore[no-any-return]
    return _execute(primitive, attrs, tensors, device)  # type: ignore[no-any-return]


def apply_several(primitive: Primitive, attrs: Hashable, *tensors: Tensor) -> list[Tensor]:
    """Apply a primitive that has several outputs."""
    return list(apply(primitive, attrs, *tensors))


def may_overwrite(x: Tensor) -> bool:
    """Whether `apply_in_place` is likely to reuse the memory of `x`."""
    return (
        recorders.get() is None
        and x._value.storage.lease is not None
        and x._value.spec.nbytes >= reuse.MIN_BYTES
        and is_unshared(x)
    )


def apply_in_place(primitive: Primitive, attrs: Hashable, *tensors: Tensor, writes: Sequence[Write] = ()) -> None:
    """Assign a primitive's results to its first inputs, in their own memory where no one can tell.

    All of that and the `writes` happen, or none. The writes may be made twice.
    """
    device, options = tensors[0]._value.device, current_options()
    is_plain = recorders.get() is None and not open_tapes and not options.check_nan
    if is_plain and all(x._value.device is device for x in tensors):
        call = _resolve(
            primitive, attrs, device, options.planning, registry.replacements, *[x._value.spec for x in tensors]
        )
        storages = [x._value.storage for x in tensors]
        if not call.forwardable or any(storage.host is None or storage.pinned for storage in storages):
            specs = call.spec if primitive.several_outputs else [call.spec]
            if call.overwriting is None:
                call.overwriting = call.new_plan(forwarded=False, assigned=range(len(specs)))

            def assign(outputs: list[Storage]) -> None:
                commit(tensors[: len(specs)], map(StoredValue, specs, repeat(device), outputs), writes)

            run_and_assign(call.overwriting, storages, tensors, assign)
            return
    results = apply(primitive, attrs, *tensors)
    assign_all(zip(tensors, results if primitive.several_outputs else [results], strict=False), writes)


def _execute(primitive: Primitive, attrs: Hashable, tensors: Sequence[Tensor], device: Device | None) -> Any:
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
    if primitive.several_outputs:
        return [Tensor(StoredValue(spec, device, data)) for spec, data in zip(call.spec, run(storages), strict=True)]
    return Tensor(StoredValue(call.spec, device, run(storages)))


def apply_with(
    active: Recorders, primitive: Primitive, attrs: Hashable, tensors: Sequence[Tensor], device: Device | None = None
) -> Any:
    """`apply`, with these recorders in place of the current ones."""
    trace = active.trace
    tapes = [tape for tape in active.tapes if any(tensor._value in tape.watched for tensor in tensors)]
    if tapes and primitive.gradient is None and primitive.gradients is None and primitive.decompose is not None:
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
        if primitive.several_outputs:
            whole = Node(spec[0], trace.device, primitive, attrs, inputs, owner=trace)
            result = [Tensor(node) for node in output_nodes(whole, spec)]
        else:
            result = Tensor(Node(spec, trace.device, primitive, attrs, inputs, owner=trace))
    outputs = result if primitive.several_outputs else [result]
    if tapes and (floats := [y._value for y in outputs if is_inexact(y.dtype)]):
        # Copies, because the caller may assign to its tensors before the gradient is taken.
        watched = {id(tensor) for tape in tapes for tensor in tensors if tensor._value in tape.watched}
        kept = [Tensor(tensor._value) if id(tensor) in watched else tensor.copy() for tensor in tensors]
        use = Application(attrs, kept, [Tensor(y._value) for y in outputs])
        for tape in tapes:
            tape.watched.update(floats)
            tape.entries.append((primitive, use))
    return result


def launch(description: Launch, *inputs: Tensor) -> Tensor:
    """For kernels: the result of running a program on `inputs`.

    >>> @sg.register_kernel("transpose", "cpu", condition=lambda call: call.attrs == (1, 0))
    ... def swap(call, x):
    ...     swapping = sg.extend.Launch("swap", lambda arguments: lambda x: x.T.copy(), (), call.output)
    ...     return sg.extend.launch(swapping, x)
    >>> sg.asarray([[1, 2], [3, 4]]).T.tolist()
    [[1, 3], [2, 4]]
    """
    return apply(LAUNCH, description, *inputs)


def launch_planes(description: Launch, *inputs: Tensor) -> list[Tensor]:
    """For kernels: the results of a program that writes several outputs."""
    return launch_several(description, [description.output] * description.planes, *inputs)


def launch_several(description: Launch, specs: Sequence[Spec], *inputs: Tensor) -> list[Tensor]:
    """For host kernels, whose planes may differ in shape and type."""
    first = launch(description, *inputs)
    return [first, *(apply(OUTPUT, Output(plane, specs[plane]), first) for plane in range(1, len(specs)))]
