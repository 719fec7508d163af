"""One trace of a `jit` function, planned: it runs on new arguments, and then makes the call's changes."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from shadergrad.core.dtypes import HostArray
from shadergrad.core.graph.changes import commit
from shadergrad.core.graph.late_float import evaluate
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import recording
from shadergrad.core.options import current_options
from shadergrad.core.planning.assigning import run_and_assign
from shadergrad.core.planning.plan import Plan, make_plan
from shadergrad.core.planning.ranges import Ranges, SizedPlan
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import Storage, StoredValue, check_indices
from shadergrad.core.sizes import Scope
from shadergrad.core.sizes.evaluation import Evaluation
from shadergrad.transforms.dynamic import resized_objects, sized_objects
from shadergrad.transforms.holders import writes_for
from shadergrad.transforms.tracer import Recording


class Replay:
    """It keeps what the function captured, and nothing of any call's arguments."""

    plan: Plan | SizedPlan

    def __init__(self, recorded: Recording, device: Device, scope: Scope | None = None) -> None:
        """With the `scope` that its sizes belong to, it doesn't run itself: `resized` gives copies that do."""
        self.device = device
        self.guards = recorded.guards
        self.effects = effects = recorded.effects
        self.has_effects = bool(effects.assigned or effects.state or effects.edits_holders)
        self.last_use = 0
        self._outcome = recorded.outcome
        self._gives_one_tensor = recorded.outcome.is_one_new_tensor and not self.has_effects
        self._output_specs = tuple(node.spec for node in recorded.graph.outputs)
        self._float_steps, self._host_inputs = tuple(recorded.float_steps), recorded.host_inputs
        self._index_checks, self._host_checks = recorded.index_checks, recorded.host_checks
        if scope is None:
            with recording(None):
                self.plan = make_plan(recorded.graph, device, current_options(), recorded.assigned_inputs)
        else:
            checks, objects = (self._index_checks, self._host_checks), sized_objects(self._outcome.blank, scope)
            self._sized_place = scope.place_of((self._output_specs, self._float_steps, checks, objects))
            self._scope = scope
            self._ranges = Ranges(recorded.graph, scope, device, current_options(), recorded.assigned_inputs)

    @cached_property
    def _evaluate(self) -> Evaluation:
        return self._scope.evaluation(self._sized_place)

    def resized(self, numbers: Sequence[Any], is_as_traced: bool = False) -> "Replay | None":
        """A copy for these values of its scope's symbols, or `None` if the function would go another way on them."""
        parts = self._scope.values[self._sized_place] if is_as_traced else self._evaluate(numbers)
        if parts is None:
            return None
        result = copy.copy(self)
        result._output_specs, result._float_steps, checks, objects = parts
        result._index_checks, result._host_checks = checks
        if objects:
            result._outcome = copy.copy(self._outcome)
            result._outcome.blank = resized_objects(self._outcome.blank, objects)
        with recording(None):
            result.plan = self._ranges.plan_for(numbers)
        return result

    def run(
        self,
        tensors: list[Tensor],
        holders: Sequence[Any] = (),
        floats: Sequence[float] = (),
        borrowed: Sequence[HostArray] = (),
    ) -> Any:
        """The arguments are the fields of a `Call`."""
        inputs = [tensor._value.storage for tensor in tensors + self.effects.state]
        if self._index_checks or self._host_checks:
            self._check(inputs)
        numbers = evaluate(self._float_steps, floats) if floats else ()
        if self._host_inputs:
            inputs += self._host_storages(numbers)
        if self.plan.takes_gifts:
            return self._run_in_place(inputs, tensors, holders, numbers, borrowed)
        storages = self.plan.run(inputs)
        if borrowed:
            _stop_sharing(storages, borrowed)
        device = self.device
        if self._gives_one_tensor:
            return Tensor(StoredValue(self._output_specs[0], device, storages[0]))
        values = [StoredValue(spec, device, data) for spec, data in zip(self._output_specs, storages, strict=True)]
        result, edits = self._outcome.build(values, tensors, holders, numbers)
        if self.has_effects:  # nothing has changed so far, and now all of it does
            changed = [tensors[position] for position in self.effects.assigned] + self.effects.state
            commit(changed, values[len(self._outcome.outputs) :], writes_for(edits))
        return result

    def _run_in_place(
        self,
        inputs: list[Storage],
        tensors: list[Tensor],
        holders: Sequence[Any],
        numbers: Sequence[Any],
        borrowed: Sequence[HostArray],
    ) -> Any:
        """The end of `run` for a plan that overwrites tensors. Its launches and its changes are one step."""
        changed = [tensors[position] for position in self.effects.assigned] + self.effects.state
        results: list[Any] = []

        def assign(storages: list[Storage]) -> None:
            if results:
                return
            if borrowed:
                _stop_sharing(storages, borrowed)
            values = list(map(StoredValue, self._output_specs, repeat(self.device), storages))
            next_values = values[len(self._outcome.outputs) :]
            try:
                result, edits = self._outcome.build(values, tensors, holders, numbers)
            except Exception:  # from a user's container. Some of the tensors may be overwritten already.
                commit(changed, next_values, [(results.append, None)])
                raise
            commit(changed, next_values, [*writes_for(edits), (results.append, result)])

        run_and_assign(self.plan, inputs, changed, assign)
        return results[0]

    def _check(self, inputs: list[Storage]) -> None:
        for argument, operation, length in self._index_checks:
            check_indices(operation, inputs[argument], length)
        for argument, check, settings in self._host_checks:
            if (host := inputs[argument].host) is not None:
                check(host, *settings)

    def _host_storages(self, numbers: Sequence[Any]) -> list[Storage]:
        with np.errstate(all="ignore"):
            return [Storage(np.array(numbers[place], dtype)) for place, dtype in self._host_inputs]


def _stop_sharing(storages: list[Storage], borrowed: Sequence[HostArray]) -> None:
    """An output may be an argument passed through, or on the host a view of one."""
    given = set(map(id, borrowed))
    for storage in storages:
        host = storage.host
        if host is None or (host.flags.owndata and id(host) not in given):  # spares comparing each with each
            continue
        if id(host) in given or any(np.may_share_memory(host, array) for array in borrowed):
            storage.host = host.copy()
