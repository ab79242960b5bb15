"""How many launches go between one pair of events."""

import math

from dualmode.runs.settings import Timer
from dualmode.timing.pilot import Estimate

BLOCK_US = 2000
"""An event pair costs about 4 µs, which is 0.2% of this."""

_SHORTEST_US = 500
_GRAPH_OPERATIONS = 1500  # each costs the host microseconds to capture and instantiate
_HOST_US = {"graph": 15_000, "gated": 40_000, "sync": BLOCK_US}
_GATED_US = 1800  # the queue behind a gate holds about 1,000 operations, and each takes 2 µs or more


def launches_per_block(timer: Timer, estimate: Estimate, host_us: float, copies: int, in_place: bool) -> int:
    """A graph has its pointers built in, so it visits every copy equally often. The other timers carry on in turn.

    A launch that works `in_place` gets each copy once, unless that would leave the block too short to time.
    """
    launches = _for_length(timer, estimate, host_us, copies)
    return min(launches, copies) if in_place and copies * estimate.launch_us >= _SHORTEST_US else launches


def copies_for_one_visit(estimate: Estimate) -> int:
    return min(_GRAPH_OPERATIONS, math.ceil(2 * _SHORTEST_US / estimate.launch_us))


def _for_length(timer: Timer, estimate: Estimate, host_us: float, copies: int) -> int:
    by_host = _HOST_US[timer] / max(host_us, 1.0)
    if timer != "graph":
        return max(1, int(min(_GATED_US / estimate.launch_us, by_host, 500)))
    wanted = min(BLOCK_US / estimate.launch_us, by_host, _GRAPH_OPERATIONS / (estimate.operations or 1))
    return copies * max(1, round(wanted / copies))
