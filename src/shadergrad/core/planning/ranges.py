"""Plans for a graph with symbolic sizes: one for each range in which the passes and kernels choose alike."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from typing import Any

from shadergrad.core.collector import collector_paused
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import HOST_LAUNCH, LAUNCH
from shadergrad.core.graph.rewriting import with_sizes
from shadergrad.core.options import Options
from shadergrad.core.planning.origins import Origin, origin_of
from shadergrad.core.planning.plan import Plan, optimise
from shadergrad.core.planning.schedule import Schedule
from shadergrad.core.runtime.backend import Launch
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.pool import kept_bucket
from shadergrad.core.runtime.storage import Storage
from shadergrad.core.sizes import Scope, fixed, is_symbolic

MAX_RANGES = 64


class _RangePlan(Plan):
    """Its schedules hold symbolic sizes, so only their resized copies run. It folds the constants that all share."""

    def __init__(
        self,
        graph: Graph,
        traced: Scope,
        numbers: Sequence[Any],
        device: Device,
        options: Options,
        assigned: Sequence[int],
    ) -> None:
        self.scope, self.numbers = Scope(numbers), numbers  # those that it served last
        try:
            # Axes of 0 or 1 elements vanish from kernels, so each gets a plan of its own.
            symbols = [x if type(x.value) is float or x > 1 else fixed(x) for x in self.scope.symbols]
            graph = with_sizes(graph, traced.translate(symbols))
            super().__init__(
                optimise(graph, device, options), device, options, forwarded=False, folds=True, assigned=assigned
            )
            self.place = self.scope.place_of((self._once_a_size.sized_parts, self._schedule.sized_parts))
        finally:
            self.scope.close()
        self.evaluate = self.scope.evaluation(self.place, prunes=True)
        self.programs: dict[Hashable, Future[Any]] = {}

    def _lower(self, options: Options, forwarded: bool) -> Graph:
        """A constant that depends on a size is none to the plan, but it is computed only once for each size."""
        lowered = super()._lower(options, forwarded)
        self._nodes = [node for node in lowered.nodes() if node.primitive in (LAUNCH, HOST_LAUNCH)]
        self._sized_constants: set[Node] = set()
        for node in self._nodes:
            if node.is_constant and (
                any(origin_of(child)[0] in self._sized_constants for child in node.inputs)
                or is_symbolic(node.attrs, *(child.spec for child in node.inputs))
            ):
                self._sized_constants.add(node)
                node.is_constant = False
        return lowered

    def _arrange(self, constants: list[Origin], outputs: list[Origin]) -> Schedule:
        varying = (node for node in self._nodes if not node.is_constant and node not in self._sized_constants)
        read = [origin_of(child) for node in varying for child in node.inputs] + outputs
        sized = list(dict.fromkeys(origin for origin in read if origin[0] in self._sized_constants))
        self._once_a_size = Schedule(constants, sized, self._limits, sizing=kept_bucket)
        del self._nodes, self._sized_constants
        return super()._arrange(constants + sized, outputs)

    def _prepare(self) -> None:
        self.programs = self._compiled

    @property
    def launches(self) -> list[Launch]:
        return self._once_a_size.launches() + super().launches

    def resized(self, numbers: Sequence[Any], parts: tuple[Any, Any]) -> SizedPlan:
        once, each_run = parts
        return SizedPlan(self, numbers, self._once_a_size.resized(once), self._schedule.resized(each_run))


class SizedPlan:
    """A range's plan at one size. It answers as a `Plan` does."""

    def __init__(self, whole_range: _RangePlan, numbers: Sequence[Any], once: Schedule, schedule: Schedule) -> None:
        self.device, self.takes_gifts = whole_range.device, whole_range.takes_gifts
        self.start_compiling = whole_range.start_compiling
        self._range, self._once, self._schedule = whole_range, once, schedule
        self._numbers = numbers
        self._constants: list[Storage] | None = None

    @property
    def graph(self) -> Graph:
        values = self._range.scope.values_for(self._numbers)
        return with_sizes(self._range.graph, lambda size: values[size.place])

    @property
    def launches(self) -> list[Launch]:
        return self._schedule.launches()

    def make_ready(self) -> list[Storage]:
        shared = self._range.make_ready()
        self._once.prepare(self._range.programs)
        self._schedule.prepare(self._range.programs)
        self._constants = shared + self._once.run(shared)
        return self._constants

    def ready_parts(self) -> tuple[Schedule, list[Storage]]:
        return self._schedule, self.make_ready() if self._constants is None else self._constants

    def run(self, inputs: list[Storage]) -> list[Storage]:
        constants = self._constants
        return self._schedule.run(inputs + (self.make_ready() if constants is None else constants))


class Ranges:
    """The most recently used plans of one traced graph."""

    def __init__(
        self, graph: Graph, traced: Scope, device: Device, options: Options, assigned: Sequence[int] = ()
    ) -> None:
        self._assigned = assigned
        self._graph, self._traced, self._device, self._options = graph, traced, device, options
        self._plans: list[_RangePlan] = []

    def plan_for(self, numbers: Sequence[Any]) -> SizedPlan:
        """`numbers` are values for the traced scope's symbols that pass its guards."""
        # Neighbouring sizes mostly share a range.
        for plan in sorted(self._plans, key=lambda plan: math.dist(plan.numbers, numbers)):
            if (parts := plan.evaluate(numbers)) is not None:
                break
        else:
            with collector_paused():
                plan = _RangePlan(self._graph, self._traced, numbers, self._device, self._options, self._assigned)
            parts = plan.scope.values[plan.place]
        plan.numbers = numbers
        self._plans = [plan, *(other for other in self._plans if other is not plan)][:MAX_RANGES]
        return plan.resized(numbers, parts)
