"""A step that lets a device's result pass if the device had no doubt of it."""

import math
import time

from shadergrad.core.dtypes import HostArray
from shadergrad.core.events import listeners, record
from shadergrad.core.options import current_options
from shadergrad.core.planning.stages import HostStage, quietly
from shadergrad.core.runtime.discovery import HOST_BACKEND
from shadergrad.core.runtime.storage import Storage
from shadergrad.core.spec import Spec, spec_of


class CheckStage(HostStage):
    """Its inputs are the doubts, the result, and matrices. Only a doubt for each is read, unless one isn't zero.

    Then its function gets the option `strict`, and them all. It raises, gives `None` to let the result stand, or gives
    a new one, which is a fallback.
    """

    def compute(self, values: list[Storage]) -> Storage:
        def read(slot: int, spec: Spec) -> HostArray:
            """The first elements, without keeping a host copy, which would change what is forwarded next."""
            if (host := values[slot].host) is None:
                return values[slot].download(spec, self.device)
            return host.reshape(-1)[: spec.size].reshape(spec.shape)

        (doubts_slot, doubts_spec), (result_slot, _), (_, matrices), *_ = self.inputs
        doubts = read(doubts_slot, spec_of((math.prod(matrices.shape[:-2]),), doubts_spec.dtype))
        result = values[result_slot]
        if not doubts.any():
            return result
        others, start = [read(*each) for each in self.inputs[1:]], time.perf_counter()
        revised = quietly(self.function, current_options().strict, doubts, *others)
        if revised is None:
            return result
        self.device._counters.fallbacks += 1
        if listeners.get():
            record("fallback", self.launch.name, HOST_BACKEND, start)
        return Storage(revised)
