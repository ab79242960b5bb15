"""The verdict on each kernel of two programs."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dualmode.comparison.changes import explain_kernel
from dualmode.comparison.kernels import KernelPair
from dualmode.comparison.model import Compared
from dualmode.comparison.verdict import MEMORY_BOUND_PCT, ComparedTime, RegressionGate
from dualmode.results.launches import Kernel, shape_text
from dualmode.results.whole_profile import WholeProfile
from dualmode.runs.records import Note
from dualmode.statistics import MIN_SAMPLES, Interval, bounded, median_interval

_MINOR_SHARE = 0.01

Sides = tuple[WholeProfile, WholeProfile]


def kernel_rows(pairs: Sequence[KernelPair], sides: Sides, gate: RegressionGate) -> Iterator[Compared]:
    """Between timed programs, half of the false alarms are allotted by time, so that the main kernels keep the most."""
    if not all(side.times for side in sides):
        yield from (_compared(pair, sides, gate) for pair in pairs)
        return
    for pair, shares in zip(pairs, zip(*map(_shares, zip(*pairs, strict=True)), strict=True), strict=True):
        own = dataclasses.replace(gate, rows=2 / (1 / gate.rows + min(shares)))
        yield _compared(pair, sides, own, minor=max(shares) < _MINOR_SHARE)


def _shares(kernels: Sequence[Kernel | None]) -> list[float]:
    times_ns = [kernel.duration_ns if kernel else 0.0 for kernel in kernels]
    all_ns = sum(times_ns) or 1.0
    return [time_ns / all_ns for time_ns in times_ns]


def _compared(pair: KernelPair, sides: Sides, gate: RegressionGate, minor: bool = False) -> Compared:
    base, new = pair
    kernel = new or base
    assert kernel is not None
    before, after = (_timed(each, side) if each else None for each, side in zip(pair, sides, strict=True))
    row = Compared(
        outcome="inconclusive" if base and new else "added" if new else "removed",
        kernel=kernel.name,
        minor=minor,
        shape=shape_text(kernel.grid, kernel.block),
        base_us=before.time_us.value if before else None,
        new_us=after.time_us.value if after else None,
    )
    if not (base and new):
        return row
    if before and after:
        row = gate.judge(row, before, after)
        if row.outcome in ("slower", "faster") and (seldom := _seldom_launched((before, after), sides)):
            row = replace(row, outcome="inconclusive", limit=None, notes=(seldom,))
        elif row.outcome in ("slower", "faster") and minor and _overlap(before.time_us, after.time_us):
            # A short kernel may have two speeds, and among hundreds, one has the slower in most new runs by luck.
            row = replace(row, outcome="inconclusive")
    else:
        row = replace(
            row, notes=(Note("no-time", "It has no duration on one side.", "Collect gpu__time_duration.sum."),)
        )
    return explain_kernel(row, base, new)


def _timed(kernel: Kernel, side: WholeProfile) -> ComparedTime | None:
    if not (runs_us := side.launch_times_us(kernel)):
        return None
    clock_mhz, dram_pct = map(kernel.typical.counter, ("clock_mhz", "dram_pct"))
    samples, memory_bound = list(runs_us.values()), (dram_pct or 0) > MEMORY_BOUND_PCT
    time_us = bounded(median_interval(samples), samples)
    return ComparedTime(time_us, kernel.gpu, clock_mhz=clock_mhz, memory_bound=memory_bound, runs_us=runs_us)


def _overlap(*times: Interval) -> bool:
    return max(time.low or 0.0 for time in times) <= min(time.high or math.inf for time in times)


def _seldom_launched(times: Sequence[ComparedTime], sides: Sides) -> Note | None:
    """An autotuner picks other kernels in other runs, and two of its choices then look like one kernel that changed."""
    for name, time, side in zip(("base", "new side"), times, sides, strict=True):
        if side.times and len(time.runs_us) < min(len(side.times.runs), MIN_SAMPLES):
            evidence = f"Only {len(time.runs_us)} of the {name}'s {len(side.times.runs):,} runs launched it."
            return Note("seldom-launched", evidence, "Make every run launch the same kernels, or raise --runs.", "info")
    return None
