"""The state that a burst test starts from and stays in: the clock up, and the power below its limit."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from dualmode.gpu.protocol import Gpu, Timing

BURST_S = 0.016
"""Continuous load that a rested card takes before its power limit bites; on an H200, a large GEMM has over 20 ms."""
REST_RATIO = 1.0
"""Seconds of rest for each second of load after that."""

_LIGHT_WEIGHT = 0.5  # of a load under which the clock holds, as it does not under tensor cores
_BATCH_S = 0.012
_NEAR = 0.98
_PLATEAU_S = 0.1
_LONGEST_WAIT_S = 2.0
_ceilings: WeakKeyDictionary[Gpu, float] = WeakKeyDictionary()


def wake(gpu: Gpu) -> float | None:
    """Waits until the clock has come up from idle, or back from an earlier case's throttling, and gives it.

    Many cards never reach their nominal maximum, and a user may lock the clock, so the first wait ends at a plateau,
    which is then the mark for later ones.
    """
    known = _ceilings.get(gpu)
    mark = min(known or math.inf, gpu.device.max_sm_clock_mhz or math.inf)  # a single reading may be too high
    began = rose = gpu.now()
    best = step = 0.0
    while (clock := gpu.idle_clock_mhz()) is not None:
        if clock * _NEAR > step:
            rose, step = gpu.now(), clock
        best = max(best, clock)
        level = not known and gpu.now() - rose > _PLATEAU_S
        if clock >= _NEAR * mark or level or gpu.now() - began > _LONGEST_WAIT_S:
            _ceilings[gpu] = best
            return best
    return None


class Pacer:
    """A budget of load that idle time refills. Making one wakes the GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._idle_mhz = wake(gpu)
        self._heavy, self._weight = False, 1.0
        self._credit_s = BURST_S
        self._idle_since = gpu.now()

    def allow(self, round_s: float, wanted: int) -> int:
        """How many rounds may run now: at least one, after a rest if need be."""
        round_s *= self._weight
        self._refill()
        if self._credit_s < round_s:
            self._gpu.rest(max(0.0, min(max(round_s, _BATCH_S), BURST_S) - self._credit_s) * REST_RATIO)
            self._refill()
        return max(1, min(wanted, int(self._credit_s / round_s)))

    def afford(self, seconds: float) -> None:
        """Rests just long enough for that much load, and counts it as spent."""
        self._refill()
        self._gpu.rest(max(0.0, min(seconds * self._weight, BURST_S) - self._credit_s) * REST_RATIO)
        self._refill()
        self._credit_s -= seconds * self._weight
        self._idle_since += seconds

    def spent(self, timings: Sequence[Timing]) -> None:
        """Once the clock has sagged under this load, it is heavy for good."""
        clocks = [timing.clock_mhz or 0 for timing in timings]
        self._heavy = self._heavy or not self._idle_mhz or min(clocks) < _NEAR * self._idle_mhz
        self._weight = 1.0 if self._heavy else _LIGHT_WEIGHT
        busy_s = sum(timing.elapsed_us for timing in timings) / 1e6
        self._credit_s -= busy_s * self._weight
        self._idle_since = min(self._gpu.now(), self._idle_since + busy_s)

    def _refill(self) -> None:
        now = self._gpu.now()
        self._credit_s = min(BURST_S, self._credit_s + max(0.0, now - self._idle_since) / REST_RATIO)
        self._idle_since = now
