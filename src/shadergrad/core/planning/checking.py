"""A step that lets a device's result pass if the device had no doubt of it."""

import time

from shadergrad.core.dtypes import HostArray
from shadergrad.core.events import listeners, record
from shadergrad.core.options import current_options
from shadergrad.core.planning.stages import HostStage, quietly
from shadergrad.core.runtime.discovery import HOST_BACKEND
from shadergrad.core.runtime.storage import Storage


class CheckStage(HostStage):
    """Its inputs are the doubts, the result, and the operands. Only the doubts are read, unless one isn't zero.

    Then its function gets the option `strict`, and them all. It raises, gives `None` to let the result stand, or gives
    a new one, which is a fallback.
    """

    def compute(self, values: list[Storage]) -> Storage:
        def read(place: int) -> HostArray:
            """Without keeping a host copy, which would change what is forwarded next."""
            slot, spec = self.inputs[place]
            host = values[slot].host
            return values[slot].download(spec, self.device) if host is None else host.reshape(spec.shape)

        doubts, result = read(0), values[self.inputs[1][0]]
        if not doubts.any():
            return result
        others, start = [read(place) for place in range(1, len(self.inputs))], time.perf_counter()
        revised = quietly(self.function, current_options().strict, doubts, *others)
        if revised is None:
            return result
        self.device._counters.fallbacks += 1
        if listeners.get():
            record("fallback", self.launch.name, HOST_BACKEND, start)
        return Storage(revised)
