"""Among many variants: which have clearly lost, and whether they still have after the others are timed afresh."""

import dataclasses
import statistics
from collections.abc import Iterable, Mapping, Sequence

from dualmode.runs.records import Samples
from dualmode.statistics import bounded, median_interval, paired_speedup, verdict
from dualmode.timing.pacing import REST_RATIO
from dualmode.timing.stopping import SAMPLES, Goal

LOSER_PRECISION = 4
"""A loser's interval may be this many times the target. At the default, that is what two processes differ by."""

_FEWEST_VARIANTS = 5
_CLEARLY = 0.03
_HEAT_PRECISION, _HEAT_TIME = 2, 0.25


def is_a_race(goal: Goal, blocks_s: Sequence[float]) -> bool:
    """A goal without a precision is a fixed number of launches, which every variant gets."""
    has_time = 2 * SAMPLES * (1 + REST_RATIO) * statistics.fmean(blocks_s) <= goal.patience_s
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


def final_goal(goal: Goal) -> Goal:
    return dataclasses.replace(goal, limit_s=(1 - _HEAT_TIME) * goal.limit_s)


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


def is_confirmed(finalists: Iterable[Samples], lost: Iterable[Samples]) -> bool:
    """Whether the best fresh time is still below every loser's.

    It is not if the leader was fast only at first or only beside the others, or if the GPU has slowed since.
    """
    best = min(statistics.median(samples.time_us) for samples in finalists)
    return all(best < (bounded(median_interval(each.time_us), each.time_us).low or 0) for each in lost)
