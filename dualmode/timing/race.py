"""Among many variants: which have clearly lost, and whether they still have after the others are timed afresh."""

import dataclasses
import itertools
import statistics
from collections.abc import Collection, Mapping, Sequence

from dualmode.runs.records import Samples
from dualmode.statistics import Interval, bounded, median_interval, paired_speedup, unpaired_speedup, verdict
from dualmode.timing.pacing import REST_RATIO
from dualmode.timing.stopping import SAMPLES, Goal

LOSER_PRECISION = 4
"""A loser's interval may be this many times the target. At the default, that is what two processes differ by."""

_FEWEST_VARIANTS = 5
_CLEARLY = 0.03
_HEAT_PRECISION, _HEAT_TIME = 2, 0.25


def is_a_race(goal: Goal, blocks_s: Sequence[float]) -> bool:
    """A goal without a precision is a fixed number of launches, which every variant gets."""
    has_time = 2 * SAMPLES * (1 + REST_RATIO) * statistics.fmean(blocks_s) <= goal.limit_s
    return len(blocks_s) >= _FEWEST_VARIANTS and goal.precision is not None and has_time


def heat_goal(goal: Goal) -> Goal:
    """Twice the interval needs a quarter of the samples, so the heat adds little where all variants are equal."""
    assert goal.precision is not None
    return dataclasses.replace(
        goal,
        launches=1,
        precision=_HEAT_PRECISION * goal.precision,
        threshold=_HEAT_PRECISION * goal.threshold,
        limit_s=_HEAT_TIME * goal.limit_s,
    )


def final_goal(goal: Goal, heat: Mapping[int, Samples], finalists: Collection[int], spent_s: float) -> Goal:
    """Time for as many rounds as without a race, within the case's limit. Some is kept for a final of all."""
    sample_us = {at: statistics.fmean(own.time_us) * own.launches_each for at, own in heat.items()}
    whole_s, part = goal.limit_s * len(heat), sum(sample_us[at] for at in finalists) / sum(sample_us.values())
    kept_s = _HEAT_TIME * whole_s * (len(finalists) < len(heat))
    return dataclasses.replace(goal, limit_s=min(part * whole_s, whole_s - kept_s - spent_s) / len(finalists))


def losers(goal: Goal, series: Mapping[int, Samples]) -> set[int]:
    """Those whose whole interval is well above the fastest one's. The baseline, 0, stays: each speed-up needs it."""
    fastest = min((samples.time_us for samples in series.values()), key=statistics.median)
    margin = max(_CLEARLY, goal.threshold)
    return {
        at for at, own in series.items() if at and verdict(paired_speedup(fastest, own.time_us), margin) == "slower"
    }


def may_leave(goal: Goal, series: Mapping[int, Samples]) -> set[int]:
    """The losers whose own time is known well enough."""
    assert goal.precision is not None
    if len(series[0].time_us) < SAMPLES:
        return set()
    widest = LOSER_PRECISION * goal.precision
    return {at for at in losers(goal, series) if median_interval(series[at].time_us).half_width <= widest}


def is_confirmed(goal: Goal, heat: Mapping[int, Samples], final: Mapping[int, Samples]) -> bool:
    """Whether the losers' times can stand beside the fresh ones.

    They cannot if a finalist's time has moved since a loser stopped, as it does when the clock falls or when a kernel
    is fast only at first. The best fresh time must also still be below every loser's interval.
    """
    assert goal.precision is not None
    lost = [samples.time_us for at, samples in heat.items() if at not in final]
    fresh = {at: _time(samples.time_us) for at, samples in final.items()}
    for at, rounds in itertools.product(final, set(map(len, lost))):
        change = unpaired_speedup(_time(heat[at].time_us[:rounds]), fresh[at], allowance=0)
        if verdict(change, _HEAT_PRECISION * goal.precision) in ("faster", "slower"):
            return False
    best = min(time.value for time in fresh.values())
    return all(best < (_time(times).low or 0) for times in lost)


def _time(samples: Sequence[float]) -> Interval:
    return bounded(median_interval(samples), samples)
