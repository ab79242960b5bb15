"""How many launches make a block."""

import math

from dualmode.runs.callers import Caller
from dualmode.runs.methods import TIMERS
from dualmode.runs.settings import Timer
from dualmode.workloads.buffers.rotation import SHORTEST_BLOCK_US, RotationPlan

_GRAPH_OPERATIONS = 1500  # each costs the host microseconds to capture and instantiate
_GATED_US = 1800  # the queue behind a gate holds about 1,000 operations, and each takes 2 µs or more
_GATED_LAUNCHES = 500


def launches_for_length(timer: Timer, caller: Caller, launch_us: float, host_us: float, operations: int | None) -> int:
    by_host = TIMERS[timer].host_budget_us / max(host_us, 1.0)
    if TIMERS[timer].replays:
        return max(1, round(min(caller.block_us / launch_us, by_host, _GRAPH_OPERATIONS / (operations or 1))))
    block_us = _GATED_US if caller.thorough else caller.block_us  # their blocks cost more to start than a graph
    return max(1, int(min(block_us / launch_us, by_host, _GATED_LAUNCHES)))


def launches_per_block(timer: Timer, wanted: int, launch_us: float, plan: RotationPlan, in_place: bool) -> int:
    """A graph has its pointers built in, so it visits every copy equally often. The other timers carry on in turn.

    A launch that works `in_place` gets each copy once, unless that would leave the block too short to time.
    """
    copies = plan.copies
    if plan.evicts and (wanted < copies or not plan.revisits):
        return min(wanted, copies)
    launches = copies * max(1, round(wanted / copies)) if TIMERS[timer].replays else wanted
    return min(launches, copies) if in_place and copies * launch_us >= SHORTEST_BLOCK_US else launches


def copies_for_one_visit(launch_us: float, caller: Caller) -> int:
    return min(_GRAPH_OPERATIONS, math.ceil(min(2 * SHORTEST_BLOCK_US, caller.block_us) / launch_us))
