"""When enough has been measured, and when a sustained load has settled."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dualmode.runs.records import Samples
from dualmode.runs.settings import BenchSettings, Regime
from dualmode.statistics import MIN_SAMPLES, median_interval, paired_speedup

SAMPLES = 10
LONGEST_SETTLING_S = 15.0
SUSTAINED_LAUNCHES = 1001

_LIMIT_S = {"burst": 1.0, "sustained": 5.0}
_ENERGY_S = 1.2  # a dozen steps of NVML's energy counter
_PATIENCE_S = 10.0
_SHORTEST_SETTLING_S = 3.0
_SETTLED_WITHIN = 0.005


@dataclass(frozen=True)
class Goal:
    """For each variant. With no `precision`, the count of launches alone ends the loop.

    `patience_s` is how long the loop may overrun a default limit to get the few samples that an interval needs.
    """

    launches: int
    precision: float | None
    threshold: float
    shortest_s: float
    limit_s: float
    patience_s: float


def goal_for(settings: BenchSettings, regime: Regime, launches: int) -> Goal:
    limit_s = settings.max_time_s or (math.inf if settings.iterations else _LIMIT_S[regime])
    return Goal(
        launches=settings.iterations or launches,
        precision=None if settings.iterations else settings.precision,
        threshold=settings.threshold,
        shortest_s=_ENERGY_S if regime == "sustained" else 0.0,
        limit_s=limit_s,
        patience_s=settings.max_time_s or max(limit_s, _PATIENCE_S),
    )


def rounds_wanted(goal: Goal, series: Sequence[Samples], share_s: float) -> int:
    """More rounds to run, or 0 to stop. A round is one block of each variant; the first variant is the baseline.

    `share_s` is the time that each of them has had.
    """
    done = len(series[0].time_us)
    if done and share_s >= (goal.limit_s if done >= MIN_SAMPLES else goal.patience_s):
        return 0
    least = max(SAMPLES, *(math.ceil(goal.launches / samples.launches_each) for samples in series))
    if done < least:
        return least - done
    if share_s >= goal.shortest_s and _precise(goal, series):
        return 0
    return max(4, done // 2)


def _precise(goal: Goal, series: Sequence[Samples]) -> bool:
    if goal.precision is None:
        return True
    if any(median_interval(samples.time_us).half_width > goal.precision for samples in series):
        return False
    ratios = (paired_speedup(series[0].time_us, other.time_us) for other in series[1:])
    return all(ratio.half_width <= min(goal.precision, goal.threshold / 2) for ratio in ratios)


def has_settled(samples: Samples) -> bool:
    """Whether the last second's time and clock equal those of the second before it, or the last blocks' if slower."""
    if len(samples.at_s) < 4 or samples.at_s[-1] < _SHORTEST_SETTLING_S:
        return False
    window = max(2, sum(at_s > samples.at_s[-1] - 1 for at_s in samples.at_s))
    for values in (samples.time_us, samples.clock_mhz):
        before, last = ([v for v in part if v] for part in (values[-2 * window : -window], values[-window:]))
        if before and last and abs(statistics.fmean(last) / statistics.fmean(before) - 1) > _SETTLED_WITHIN:
            return False
    return True
