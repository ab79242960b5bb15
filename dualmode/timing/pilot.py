"""A callable's first launches: they compile it, show what it changes, and find its timer and the size of its blocks."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dualmode.checking import faults
from dualmode.gpu.protocol import INSPECTED_LAUNCHES, Array, Gpu
from dualmode.runs.methods import TIMERS
from dualmode.runs.settings import Timer
from dualmode.workloads.buffers.operands import Operands, leaves
from dualmode.workloads.buffers.rotating_call import RotatingCall
from dualmode.workloads.case import Function

BLOCK_US = 2000
"""An event pair costs about 4 µs, which is 0.2% of this."""

_SHORTEST_US = 500
_GRAPH_OPERATIONS = 1500  # each costs the host microseconds to capture and instantiate
_GATED_US = 1800  # the queue behind a gate holds about 1,000 operations, and each takes 2 µs or more
_PILOT_US = 1000
_UNSEEN_US = 8  # a probe's own noise is a few microseconds
_UNSEEN_SHARE = 0.02
_SYNC_US = 50
_PROBE_US = 100_000
_EMPTY_KERNEL_US = 0.5  # in a graph; outside one it takes over 1.5


@dataclass(frozen=True)
class FirstCalls:
    """What plain calls showed. `launches` is how many make a short block.

    `fresh` says, for each array that a call returns, whether the call made it.
    """

    host_us: float
    wall_us: float
    launches: int
    changed: tuple[int, ...]
    returned_bytes: int
    fresh: tuple[bool, ...]


@dataclass(frozen=True)
class Estimate:
    launch_us: float
    operations: int | None
    kernels: tuple[str, ...]


def first_calls(gpu: Gpu, function: Function, operands: Operands, scratch: Sequence[Array]) -> FirstCalls:
    """`scratch` is a copy of the operands' arrays."""
    arguments = operands.arguments(scratch)
    first = function(*arguments)
    gpu.synchronize()
    changed = tuple(i for i in operands.read_only if not gpu.arrays.same(scratch[i], operands.arrays[i]))

    began = gpu.now()
    second = function(*arguments)
    host_s = [gpu.now() - began]
    gpu.synchronize()
    wall_us = max(1.0, (gpu.now() - began) * 1e6)
    launches = max(1, min(INSPECTED_LAUNCHES, int(_PILOT_US / wall_us)))

    older = [layout for leaf in leaves((first, scratch)) if (layout := gpu.arrays.layout(leaf))]
    returned = [layout for leaf in leaves(second) if (layout := gpu.arrays.layout(leaf))]
    fresh = tuple(not any(layout.overlaps(other) for other in older) for layout in returned)
    del first, second
    for _ in range(launches):
        began = gpu.now()
        function(*arguments)
        host_s.append(gpu.now() - began)
    gpu.synchronize()
    returned_bytes = sum(layout.nbytes for layout, is_fresh in zip(returned, fresh, strict=True) if is_fresh)
    return FirstCalls(statistics.median_low(host_s) * 1e6, wall_us, launches, changed, returned_bytes, fresh)


def try_timer(gpu: Gpu, call: RotatingCall, first: FirstCalls, timer: Timer) -> Estimate:
    """Raises TimerRefusedError where another timer might do, and WrongResultError where none should."""
    with gpu.record(call, first.launches, timer) as block:
        runs = 2 if first.wall_us < _PILOT_US else 1
        launch_us = gpu.time([block] * runs)[-1].elapsed_us / block.launches
        operations = block.operations if block.operations is None else round(block.operations / block.launches)
        estimate = Estimate(max(launch_us, _EMPTY_KERNEL_US), operations, block.kernels)

    # Not `first.launches`: one slow early call would make that 1, and one short kernel is lost in the probe's noise.
    calls = max(1, int(min(INSPECTED_LAUNCHES, _PILOT_US / estimate.launch_us, _PROBE_US / first.wall_us)))
    # Another process's time slice looks like unseen work, but not three times running.
    probes = (_unseen_us(gpu, call, calls, timer, launch_us + first.host_us) for _ in range(3))
    if (unseen_us := _least_above(probes, _UNSEEN_US + _UNSEEN_SHARE * launch_us * calls)) is not None:
        raise faults.unseen_stream(unseen_us / calls)
    if block.operations == 0:
        raise faults.no_gpu_work("its CUDA graph is empty")
    return estimate


def _unseen_us(gpu: Gpu, call: RotatingCall, calls: int, timer: Timer, seen_us: float) -> float:
    """Where the GPU cannot tell, the synchronised timer still shows work that dwarfs a call's GPU and host time."""
    if (unseen_us := gpu.unseen_us(call, calls, timer)) is not None:
        return unseen_us
    with gpu.record(call, calls, "sync") as block:
        return gpu.time([block])[0].elapsed_us - 2 * seen_us * calls - _SYNC_US


def require_work(timer: Timer, launch_us: float) -> None:
    """For the timers that cannot look at what was launched."""
    if launch_us < TIMERS[timer].least_work_us:
        raise faults.no_gpu_work(f"a call takes {launch_us:.2f} µs, less than an empty kernel")


def _least_above(values: Iterable[float], limit: float) -> float | None:
    """Stops at the first value within the limit."""
    seen = []
    for value in values:
        if value <= limit:
            return None
        seen.append(value)
    return min(seen)


def launches_per_block(timer: Timer, estimate: Estimate, host_us: float, copies: int, in_place: bool) -> int:
    """A graph has its pointers built in, so it visits every copy equally often. The other timers carry on in turn.

    A launch that works `in_place` gets each copy once, unless that would leave the block too short to time.
    """
    launches = _for_length(timer, estimate, host_us, copies)
    return min(launches, copies) if in_place and copies * estimate.launch_us >= _SHORTEST_US else launches


def copies_for_one_visit(estimate: Estimate) -> int:
    return min(_GRAPH_OPERATIONS, math.ceil(2 * _SHORTEST_US / estimate.launch_us))


def _for_length(timer: Timer, estimate: Estimate, host_us: float, copies: int) -> int:
    by_host = TIMERS[timer].host_budget_us / max(host_us, 1.0)
    if not TIMERS[timer].replays:
        return max(1, int(min(_GATED_US / estimate.launch_us, by_host, 500)))
    wanted = min(BLOCK_US / estimate.launch_us, by_host, _GRAPH_OPERATIONS / (estimate.operations or 1))
    return copies * max(1, round(wanted / copies))
