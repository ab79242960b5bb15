"""A callable's first launches: they compile it, show what it changes, and find its timer and the size of its blocks."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from dualmode.checking import faults
from dualmode.gpu.layout import Span
from dualmode.gpu.protocol import Array, Block, Contents, Gpu
from dualmode.runs.callers import Caller
from dualmode.runs.methods import TIMERS
from dualmode.runs.records import Autotuned
from dualmode.runs.settings import Timer
from dualmode.timing.same_program import difference
from dualmode.workloads.autotuning import noting_choices
from dualmode.workloads.buffers.holdings import Holdings
from dualmode.workloads.buffers.operands import Operands, leaves
from dualmode.workloads.buffers.rotating_call import RotatingCall, Rotation
from dualmode.workloads.case import Function

PILOT_LAUNCHES = 16

_PILOT_US = 1000
_UNSEEN_US = 8  # a probe's own noise is a few microseconds
_UNSEEN_SHARE = 0.02
_SYNC_US = 50
_PROBE_US, _PROBE_HOST_US, _PROBE_CALLS = 100_000, 2000, 4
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
    autotuned: tuple[Autotuned, ...]


@dataclass(frozen=True)
class Captured:
    """What an attempt to capture it showed. That holds under the other timers too.

    `addresses` and `unused` are as in `Usage`, and `allocations` as in `Contents`, less the operands' copies.
    `other_program` says how the graph differs from `eager_kernels`, which are a plain call's.
    """

    addresses: tuple[int, ...] | None = None
    unused: frozenset[int] = frozenset()
    allocations: tuple[Span, ...] = ()
    eager_kernels: Counter[str] | None = None
    other_program: str | None = None


@dataclass(frozen=True)
class Estimate:
    first: FirstCalls
    captured: Captured
    launch_us: float
    operations: int | None
    kernels: tuple[str, ...]


def first_calls(
    gpu: Gpu,
    name: str,
    function: Function,
    operands: Operands,
    holdings: Holdings,
    scratch: Sequence[Array],
    on_compiled: Callable[[], None],
) -> FirstCalls:
    """`scratch` is a copy of the operands' arrays."""
    arguments = operands.arguments(scratch)
    results: list[object] = []
    host_s: list[float] = []
    walls_s = []

    def call() -> None:
        # The first call may import Triton, or be traced by torch.compile.
        with noting_choices(autotuned) if len(results) == 1 else nullcontext():
            began = gpu.now()
            results.append(function(*arguments))
            host_s.append(gpu.now() - began)
        gpu.synchronize()
        walls_s.append(gpu.now() - began)
        if len(results) == 1:
            changed.extend(i for i in operands.read_only if not gpu.arrays.same(scratch[i], operands.arrays[i]))
            on_compiled()

    changed: list[int] = []
    autotuned: list[Autotuned] = []
    holdings.first_two_calls(name, call)
    wall_us = max(1.0, walls_s[1] * 1e6)
    launches = max(1, min(PILOT_LAUNCHES, int(_PILOT_US / wall_us)))

    older = [layout for leaf in leaves((results[0], scratch)) if (layout := gpu.arrays.layout(leaf))]
    returned = [layout for leaf in leaves(results[1]) if (layout := gpu.arrays.layout(leaf))]
    fresh = tuple(not any(layout.overlaps(other) for other in older) for layout in returned)
    results.clear()
    for _ in range(launches):
        began = gpu.now()
        function(*arguments)
        host_s.append(gpu.now() - began)
    gpu.synchronize()
    returned_bytes = sum(layout.nbytes for layout, is_fresh in zip(returned, fresh, strict=True) if is_fresh)
    host_us = statistics.median_low(host_s[1:]) * 1e6
    return FirstCalls(host_us, wall_us, launches, tuple(changed), returned_bytes, fresh, tuple(autotuned))


def try_timer(
    gpu: Gpu, call: RotatingCall, first: FirstCalls, timer: Timer, earlier: Captured, caller: Caller
) -> Estimate:
    """Raises TimerRefusedError where another timer might do, and WrongResultError where none should."""
    with gpu.record(call, first.launches, timer, inspect=first.launches) as block:
        runs = 2 if first.wall_us < _PILOT_US else 1
        launch_us = gpu.time([block] * runs)[-1].elapsed_us / block.launches
    contents = block.contents
    operations = round(contents.operations / block.launches) if contents else None
    kernels = tuple(dict.fromkeys(contents.kernels or ())) if contents else ()

    # Not `first.launches`: one slow early call would make that 1, and one short kernel is lost in the probe's noise.
    seen_us = max(launch_us, _EMPTY_KERNEL_US)
    by_host = min(_PROBE_US / first.wall_us, max(_PROBE_CALLS, _PROBE_HOST_US / max(first.host_us, 1.0)))
    calls = max(1, int(min(PILOT_LAUNCHES, _PILOT_US / seen_us, by_host)))
    # Another process's time slice looks like unseen work, but not three times running.
    probes = (_unseen_us(gpu, call, calls, timer, launch_us + first.host_us) for _ in range(3))
    if (unseen_us := _least_above(probes, _UNSEEN_US + _UNSEEN_SHARE * launch_us * calls)) is not None:
        raise faults.unseen_stream(unseen_us / calls, caller)
    captured = _captured(call.rotation, block, contents, earlier.eager_kernels) if contents else earlier
    if contents and not contents.operations and not captured.other_program:
        raise faults.no_gpu_work("its CUDA graph is empty")
    return Estimate(first, captured, seen_us, operations, kernels)


def _captured(scratch: Rotation, block: Block, contents: Contents, eager: Counter[str] | None) -> Captured:
    addresses = contents.addresses if contents.operations else None
    unused, allocations = scratch.unused(addresses), scratch.others(contents.allocations)
    return Captured(addresses, unused, allocations, eager, difference(block, eager))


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
