"""A graph frozen for replay: optimised, lowered, its constants folded and its buffers planned."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from typing import Any

from shadergrad.core.collector import collector_paused
from shadergrad.core.graph.nodes import Graph, Node, constant_node, in_order
from shadergrad.core.graph.primitive import HOST_LAUNCH, LAUNCH
from shadergrad.core.graph.rewriting import PASSES
from shadergrad.core.options import Options, current_options
from shadergrad.core.planning.folding import (
    Recipe,
    borrowed,
    leave_widening_to_runs,
    missing,
    never_widened,
    recipes_of,
    steps_for,
)
from shadergrad.core.planning.lowering import lower
from shadergrad.core.planning.origins import Origin, origin_of
from shadergrad.core.planning.schedule import Schedule
from shadergrad.core.planning.stages import DeviceStage, HostStage
from shadergrad.core.runtime.backend import Launch
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import Storage, StoredValue
from shadergrad.core.sizes import fixed


class Plan:
    def __init__(
        self,
        graph: Graph,
        device: Device,
        options: Options,
        *,
        forwarded: bool,
        folds: bool,
        assigned: Sequence[int] = (),
    ) -> None:
        """`forwarded` puts all of it on the host. `folds` computes constants once instead of in each run.

        The last outputs replace the inputs at the places `assigned`. If it `takes_gifts`, use `run_and_assign`.
        """
        self._assigned = assigned
        self.device = device
        self.graph = graph
        self._limits = device._target(options).limits
        lowered = self._lower(options, forwarded)
        nodes = lowered.nodes()
        outputs = [origin_of(node) for node in lowered.outputs]
        if folds:
            varying = (node for node in nodes if not node.is_constant and node.primitive in (LAUNCH, HOST_LAUNCH))
            read = [origin_of(child) for node in varying for child in node.inputs] + outputs
            constants = list(dict.fromkeys(origin for origin in read if origin[0].is_constant))
        else:
            constants = [(node, 0) for node in nodes if node.stored is not None]
        self.constant_bytes = sum(node.spec.nbytes for node, _ in constants)
        recipes = recipes_of(nodes if folds else [node for node, _ in constants])
        self._ingredients = [recipes[origin] for origin in constants]
        self._folds = {origin: recipes[origin] for origin in constants if isinstance(recipes[origin], Recipe)}
        self._schedule = self._arrange(constants, outputs)
        self.takes_gifts = self._schedule.takes_gifts
        self._constants: list[Storage] | None = None
        self._compiled: dict[Hashable, Future[Any]] = {}
        self._lock = threading.RLock()

    def _lower(self, options: Options, forwarded: bool) -> Graph:
        lowered = lower(self.graph, self.device, options, forwarded)
        if never_widened:
            leave_widening_to_runs(lowered.nodes())
        return lowered

    def _arrange(self, constants: list[Origin], outputs: list[Origin]) -> Schedule:
        sources = [(node, 0) for node in self.graph.inputs] + constants
        return Schedule(sources, outputs, self._limits, self._assigned, borrows=True)

    def _prepare(self) -> None:
        self._schedule.prepare(self._compiled)

    @property
    def launches(self) -> list[Launch]:
        """The device launches of one replay."""
        return self._schedule.launches()

    def only_stage(self) -> DeviceStage | HostStage | None:
        """The stage, if the whole plan is one stage on the inputs alone."""
        stages = self._schedule.stages
        return stages[0] if len(stages) == 1 and not self._ingredients else None

    def start_compiling(self) -> list[Future[Any]]:
        """Request every program, and return at once."""
        runtime = self.device._runtime
        if runtime is None or self._constants is not None:
            return []
        parallel = current_options().parallel_compile
        unfolded = in_order(node for node, _ in missing(self._folds))
        folding = [node.attrs for node in unfolded if node.primitive is LAUNCH]
        folding += [launch.partial.copy for launch in folding if launch.partial]
        running = self.launches + self._schedule.restores()
        # Folding needs few programs. As a batch of their own they let weights upload while the rest compile.
        batches = [folding, running] if parallel else [folding + running]
        compiled: dict[Hashable, Future[Any]] = {}
        for batch in batches:
            compiled |= runtime.programs.request((launch.program for launch in batch), parallel)
        self._compiled = compiled
        return list(compiled.values())

    def _fold_constants(self) -> None:
        runtime = self.device._runtime
        pooled = runtime.pool.bytes_pooled if runtime else 0
        steps = steps_for(missing(self._folds))
        values: dict[Origin, Storage] = {}
        for sources, outputs, spent in steps:
            schedule = Schedule(sources, outputs, self._limits)
            schedule.prepare(self._compiled)
            values |= {origin: borrowed(origin) for origin in sources if origin not in values}
            values |= zip(outputs, schedule.run([values[origin] for origin in sources]), strict=True)
            for origin in outputs:
                if (recipe := self._folds.get(origin)) and recipe.result is None:
                    recipe.result = values[origin]
            for origin in spent:
                del values[origin]
        if runtime and steps:  # nothing will ask for the raw weights' blocks again
            runtime.call(runtime.pool.trim, pooled)

    def make_ready(self) -> list[Storage]:
        if runtime := self.device._runtime:
            runtime.backend.check_usable()  # first, because after a fork nobody would release the lock
        with self._lock:
            if self._constants is None:
                self.start_compiling()
                self._fold_constants()
                self._prepare()
                self._constants = [item.result if isinstance(item, Recipe) else item for item in self._ingredients]  # type: ignore[misc]
                self._folds, self._compiled = {}, {}
            return self._constants

    def ready_parts(self) -> tuple[Schedule, list[Storage]]:
        """The schedule, and the sources that follow the inputs."""
        return self._schedule, self.make_ready() if self._constants is None else self._constants

    def run(self, inputs: list[Storage]) -> list[Storage]:
        constants = self._constants
        return self._schedule.run(inputs + (self.make_ready() if constants is None else constants))


@collector_paused()
def make_plan(graph: Graph, device: Device, options: Options, assigned: Sequence[int] = ()) -> Plan:
    """Optimise a traced graph and plan its replay."""
    return Plan(optimise(graph, device, options), device, options, forwarded=False, folds=True, assigned=assigned)


def compute_constant(constant: Node, seen: set[Node], kept: dict[Node, Node], options: Options) -> StoredValue:
    """The value of a traced constant. Earlier calls went through the nodes in `seen`, and left the values in `kept`.

    A value is kept the second time it is needed, so a loop that reads a growing chain computes each link twice.
    """
    if nodes := in_order([constant], kept):
        rebuilt: dict[Node, Node] = {}
        for node in nodes:
            inputs = (kept.get(child) or rebuilt[child] for child in node.inputs)
            spec, attrs = fixed((node.spec, node.attrs))  # the value holds only for these sizes
            rebuilt[node] = Node(spec, node.device, node.primitive, attrs, tuple(inputs)) if node.primitive else node
        wanted = [node for node in nodes if node.primitive and (node in seen or node is constant)]
        storages = make_plan(Graph([], [rebuilt[node] for node in wanted]), constant.device, options).run([])
        for node, storage in zip(wanted, storages, strict=True):
            kept[node] = constant_node(StoredValue(rebuilt[node].spec, node.device, storage))
        seen.update(nodes)
    value = kept[constant].stored
    assert value is not None
    return value


def optimise(graph: Graph, device: Device, options: Options) -> Graph:
    target = device._target(options)
    for run_pass in PASSES:
        graph = run_pass(graph, target)
    return graph
