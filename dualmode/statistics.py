"""Intervals over timed blocks, which drift, follow their neighbours and hold outliers.

Neighbouring blocks share a clock and a temperature, so n of them hold less than n blocks' worth of evidence. The
standard error therefore comes from the means of a few long, consecutive batches, which slow noise and drift move
apart. A loop that stops at the first narrow interval picks the moment when that estimate is low by luck, so it is never
taken to be less than that of independent blocks, nor than that of a first-order autoregression. Samples are winsorised
for this, so that an outlier counts as one high sample however high it is.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Verdict = Literal["faster", "slower", "same", "inconclusive"]
Floats = NDArray[np.float64]

MIN_SAMPLES = 6
"""Below this, even the whole range of independent samples misses their median more than 5% of the time."""

_Z, _TAIL = 1.96, 0.025
_TRIM = 0.2
# From this many samples: the number of batches, and Student's t at 97.5% with one degree of freedom fewer.
_BATCHES = ((400, 8, 2.365), (100, 6, 2.571), (40, 5, 2.776), (16, 4, 3.182), (0, 3, 4.303))
# Student's t for the autoregressive estimate. It has no exact value; the coverage tests set it.
_AR_T = 2.5
_MAX_CORRELATION = 0.9
# The median's standard error over the 20% trimmed mean's, for normal noise.
_MEDIAN_COST = 1.17
# Half of an event's 0.5 µs resolution in a 2 ms block: equal readings do not prove a time to be exact.
_HALF_TICK = 0.000125
_MAD_TO_SIGMA = 1.4826
# Iglewicz and Hoaglin's limit for the modified z-score.
_OUTLIER_SIGMAS = 3.5
# Ties can bring the spread to zero, and then the timer's next tick would be an outlier.
_OUTLIER_FLOOR = 0.01
_LEAST_RANGE = 0.01


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval. `low` and `high` are None where there were too few samples."""

    value: float
    low: float | None
    high: float | None

    @property
    def half_width(self) -> float:
        """The further bound's distance from the value, relative to the value; infinite without bounds."""
        if self.low is None or self.high is None or not self.value:
            return math.inf
        return max(self.high - self.value, self.value - self.low) / abs(self.value)


def median_interval(samples: Sequence[float]) -> Interval:
    """The median of samples in the order they were taken.

    The interval also holds the sign test's, which is the wider where samples are skewed or fall into two groups.
    """
    return _median_intervals(_floats(samples)[np.newaxis])[0]


def median_intervals(series: Sequence[Sequence[float]]) -> list[Interval]:
    """`median_interval` of each. Those of one length are done together, since NumPy's calls cost more than its work."""
    by_length = defaultdict(list)
    for at, samples in enumerate(series):
        by_length[len(samples)].append(at)
    found: dict[int, Interval] = {}
    for positions in by_length.values():
        values = np.array([_floats(series[at]) for at in positions])
        found.update(zip(positions, _median_intervals(values), strict=True))
    return [found[at] for at in range(len(series))]


def _median_intervals(values: Floats) -> list[Interval]:
    """One for each row."""
    ordered, count = np.sort(values), values.shape[1]
    median = _middle(ordered)
    if count < MIN_SAMPLES:
        return [Interval(value, None, None) for value in median.tolist()]
    margin = np.maximum(_MEDIAN_COST * _margin(values, ordered), _HALF_TICK * abs(median))
    reach = _batch_margin(np.sign(values - median[:, np.newaxis])) / 2
    # It reaches into the trimmed tails, where the outliers are, no further than independent samples would need.
    deepest = min(int(_TRIM * count), int((count - _Z * math.sqrt(count) - 1) / 2))
    rows, rank = np.arange(len(values)), np.maximum(deepest, np.floor(count * (0.5 - reach) - 0.5).astype(int))
    low, high = np.minimum(median - margin, ordered[rows, rank]), np.maximum(median + margin, ordered[rows, -1 - rank])
    low = np.where(ordered[:, 0] >= 0, np.maximum(low, 0.0), low)
    return list(map(Interval, median.tolist(), low.tolist(), high.tolist()))


def range_interval(samples: Sequence[float]) -> Interval:
    """For samples too few to have an interval. Without one, no difference would be large enough to be certain."""
    value = float(_middle(np.sort(_floats(samples))))
    margin = max(max(samples) - min(samples), _LEAST_RANGE * value)
    return Interval(value, max(value - margin, 0.0), value + margin)


def bounded(interval: Interval, samples: Sequence[float]) -> Interval:
    return interval if interval.low is not None else range_interval(samples)


def paired_speedup(baseline: Sequence[float], other: Sequence[float]) -> Interval:
    """The baseline's time over the other's, so above 1 is faster. Sample i of each must come from the same round.

    It is the 20% trimmed mean of the rounds' log ratios: whatever slows a whole round cancels. A median would not do,
    since a penalty for going first splits the ratios into two groups and the median jumps between them.
    """
    rounds = min(len(baseline), len(other))
    first, second = _floats(baseline[:rounds]), _floats(other[:rounds])
    if min(first.min(), second.min()) <= 0:
        return Interval(math.nan, None, None)
    ratios = np.log(first / second)
    ordered, cut = np.sort(ratios), int(_TRIM * rounds)
    centre = float(ordered[cut : rounds - cut].mean())
    if rounds < MIN_SAMPLES:
        return Interval(math.exp(centre), None, None)
    margin = max(float(_margin(ratios, ordered)), 2 * _HALF_TICK)
    return Interval(math.exp(centre), math.exp(centre - margin), math.exp(centre + margin))


def unpaired_speedup(baseline: Interval, other: Interval, allowance: float) -> Interval:
    """The ratio of two times that were measured apart.

    `allowance` is the relative difference that equal work stays within, 95% of the time, for reasons that neither
    side's samples show. It and the two intervals are independent, so they add in quadrature.
    """
    if baseline.value <= 0 or other.value <= 0:
        return Interval(math.nan, None, None)
    ratio = baseline.value / other.value
    if math.isinf(baseline.half_width) or math.isinf(other.half_width):
        return Interval(ratio, None, None)
    factor = math.exp(math.hypot(*map(math.log1p, (baseline.half_width, other.half_width, allowance))))
    return Interval(ratio, ratio / factor, ratio * factor)


def widening(comparisons: float, rounds: int | None = None) -> float:
    """Bonferroni's correction, as a factor on a 95% interval. `rounds` are those of a `paired_speedup`.

    A few rounds may agree by luck, so their far tail is Student's: among 300 equal pairs of 6 rounds, the normal one
    lets about one through.
    """
    normal = NormalDist()
    z = -normal.inv_cdf(_TAIL / max(comparisons, 1))
    factor = z / -normal.inv_cdf(_TAIL)
    if rounds is None:
        return factor
    freedom = rounds - 2 * int(_TRIM * rounds) - 1
    # An approximation of Student's quantile, within 5% at 3 degrees of freedom and a tail of 1 in 10,000.
    t = math.sqrt(freedom * math.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2))
    return max(factor, t / _batches(rounds)[2])


def verdict(interval: Interval, threshold: float) -> Verdict:
    """Where a speed-up's whole interval lies: beyond the threshold on one side, inside it, or across its edge.

    Slower means that the other takes over 1 + threshold times the baseline's time, and faster the reverse.
    """
    if interval.low is None or interval.high is None:
        return "inconclusive"
    lower, upper = 1 / (1 + threshold), 1 + threshold
    if interval.low > upper:
        return "faster"
    if interval.high < lower:
        return "slower"
    return "same" if lower <= interval.low and interval.high <= upper else "inconclusive"


def spread(samples: Sequence[float]) -> float:
    """The standard deviation, estimated from the median absolute deviation, over the median."""
    median, sigma = _median_and_sigma(_floats(samples))
    return sigma / abs(median) if median else 0.0


def outliers(samples: Sequence[float]) -> list[int]:
    """The indices of samples over 3.5 robust standard deviations, and over 1%, from the median. None is dropped."""
    if len(samples) < MIN_SAMPLES:
        return []
    values = _floats(samples)
    median, sigma = _median_and_sigma(values)
    limit = max(_OUTLIER_SIGMAS * sigma, _OUTLIER_FLOOR * abs(median))
    return [int(index) for index in (np.abs(values - median) > limit).nonzero()[0]]


def _margin(values: Floats, ordered: Floats) -> Floats:
    """Half of the trimmed mean's interval (Tukey and McLaughlin's, over batches), along the last axis."""
    count = values.shape[-1]
    cut = int(_TRIM * count)
    winsorised = np.minimum(np.maximum(values, ordered[..., cut, np.newaxis]), ordered[..., -1 - cut, np.newaxis])
    margin: Floats = _batch_margin(winsorised) * count / (count - 2 * cut)
    return margin


def _batch_margin(values: Floats) -> Floats:
    """Half of the mean's interval, along the last axis."""
    count = values.shape[-1]
    starts, lengths, t = _batches(count)
    centred = values - _sum(values)[..., np.newaxis] / count
    sums = np.add.reduceat(centred, starts, axis=-1)
    between = _sum(sums * sums / lengths) / (len(starts) - 1)
    within = _sum(centred * centred) / (count - 1)
    correlation = _sum(centred[..., 1:] * centred[..., :-1]) / (np.where(within, within, 1) * (count - 1))
    # Kendall's small-sample bias
    correlation = np.minimum(correlation + (1 + 3 * correlation) / count, _MAX_CORRELATION)
    persistent = _AR_T**2 * within * (1 + correlation) / (1 - correlation)
    margin: Floats = np.sqrt(np.maximum(t * t * np.maximum(between, within), persistent) / count)
    return margin


@lru_cache(maxsize=1024)
def _batches(count: int) -> tuple[NDArray[np.intp], Floats, float]:
    """Where each starts, their lengths, and Student's t."""
    batches, t = next((batches, t) for least, batches, t in _BATCHES if count >= least)
    edges = np.arange(batches + 1) * count // batches
    return edges[:-1], np.diff(edges).astype(float), t


def _sum(values: Floats) -> Floats:
    total: Floats = np.add.reduce(values, axis=-1)
    return total


def _median_and_sigma(values: Floats) -> tuple[float, float]:
    median = float(_middle(np.sort(values)))
    return median, _MAD_TO_SIGMA * float(_middle(np.sort(np.abs(values - median))))


def _middle(ordered: Floats) -> Floats:
    count = ordered.shape[-1]
    return (ordered[..., count // 2] + ordered[..., (count - 1) // 2]) / 2


def _floats(samples: Sequence[float]) -> Floats:
    if not len(samples):
        raise ValueError("There are no samples.")
    return np.asarray(samples, dtype=np.float64)
