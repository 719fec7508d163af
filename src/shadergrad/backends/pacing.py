"""How much work one submit may hold, and how long a wait may take.

A system resets a GPU that spends too long on one submit: some after half a second. Work is estimated by
`Arguments.work`, and a device's speed is measured each time it is waited for.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterable

SUBMIT_SECONDS = 0.05  # leaves room for an estimate that is ten times too low
FIRST_BUDGET = 250_000_000  # what the GPU of a small Arm board does in that time
_LEAST_BUDGET = FIRST_BUDGET // 16
_SUBMITS_BETWEEN_WAITS = 8  # full ones
_SHORTEST_MEASUREMENT = SUBMIT_SECONDS / 10  # so one launch that was overestimated can't raise the budget far
_SHARE_WORTH_A_SUBMIT = 1e-3  # of the budget: about as long as the host takes to make one
_LEAST_WORTH_A_SUBMIT = FIRST_BUDGET // 4  # with only short work, the budget stays far below the device's speed
_STEEPEST_FALL = 4  # the wait may have been for a transfer, or for another program

# A core that slept wakes late and slow, which a short run would notice. A software device needs the core itself.
_SPIN_SECONDS = 0.005
_NAP_SECONDS = 0.05  # Ctrl-C is noticed between two naps
_HARDWARE_PATIENCE_SECONDS, _SOFTWARE_PATIENCE_SECONDS = 300, 3600


class Pace:
    def __init__(self, is_software: bool, clock: Callable[[], float] = time.perf_counter) -> None:
        self.budget: float = math.inf if is_software else FIRST_BUDGET  # nothing resets a CPU
        self.spin_seconds = 0 if is_software else _SPIN_SECONDS
        self.patience_seconds: float = _SOFTWARE_PATIENCE_SECONDS if is_software else _HARDWARE_PATIENCE_SECONDS
        self._clock = clock
        self._work = 0  # sent since the device was last idle,
        self._since = 0.0  # from this time on

    def fitting(self, works: Iterable[int]) -> int:
        """How many of these launches the next submit may hold. With none, the first has to be split."""
        return sum(total <= self.budget for total in itertools.accumulate(works))

    @property
    def is_wait_due(self) -> bool:
        """Without waits the speed would never be measured, and the queue could grow past any patience."""
        return self._work >= _SUBMITS_BETWEEN_WAITS * self.budget

    def should_start(self, works: Iterable[int]) -> bool:
        """Whether the device is idle, and these launches are too long to wait for a full batch."""
        return not self._work and sum(works) >= max(_SHARE_WORTH_A_SUBMIT * self.budget, _LEAST_WORTH_A_SUBMIT)

    def sending(self, work: int) -> None:
        if not self._work:
            self._since = self._clock()
        self._work += work

    def wait(self, is_done: Callable[[float], bool]) -> bool:
        """False if patience ran out. `is_done` says no only after the seconds that it is given."""
        clock, naps = self._clock, 0  # counted, because the clock also runs while the process is stopped
        spin_until = clock() + self.spin_seconds
        while not is_done(nap := 0 if clock() < spin_until else _NAP_SECONDS):
            if nap:
                naps += 1
                if naps * nap > self.patience_seconds:
                    return False
        return True

    def wait_until_idle(self, is_done: Callable[[float], bool]) -> bool:
        """`wait` for all that was sent, and learn from how long that took."""
        start = self._clock()
        if not self.wait(is_done):
            return False
        work, self._work, now = self._work, 0, self._clock()
        if work and self.budget < math.inf:
            self._learn(work, now - start, now - self._since)
        return True

    def _learn(self, work: int, least_seconds: float, most_seconds: float) -> None:
        """The device was busy for at least the time of the wait, and for at most that since the first submit."""
        self.budget = max(self.budget, work * SUBMIT_SECONDS / max(most_seconds, _SHORTEST_MEASUREMENT))
        if least_seconds > SUBMIT_SECONDS:
            shown = work * SUBMIT_SECONDS / least_seconds
            self.budget = max(min(self.budget, shown), self.budget / _STEEPEST_FALL, _LEAST_BUDGET)

    @property
    def complaint(self) -> str:
        return f"its work didn't finish within {self.patience_seconds:g} seconds"
