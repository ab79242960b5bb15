"""Each variant of a case against its baseline."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from dualmode.runs.callers import COMMAND, Caller
from dualmode.runs.methods import TIMERS
from dualmode.runs.records import CaseRecord, Measurement, Note, Samples
from dualmode.runs.settings import BenchSettings, Regime
from dualmode.statistics import (
    MIN_SAMPLES,
    Interval,
    Verdict,
    median_interval,
    paired_speedup,
    unpaired_speedup,
    verdict,
)

APART_ALLOWANCE = 0.02
"""Added for rows that were not interleaved: the card's temperature, and so its clock, moves from one to the next."""

_FINEST_AIM = 0.25
_OWN_DATA_CACHED = ("cache-not-cold", "cache-warm")


@dataclass(frozen=True)
class Speedup:
    """The baseline's time over a variant's, so above 1 is faster.

    `notes` say that the two were measured apart, where they were, and what would settle an inconclusive verdict.
    """

    baseline: str
    interval: Interval
    verdict: Verdict
    threshold: float
    notes: tuple[Note, ...] = ()


def live_speedups(
    record: CaseRecord,
    settings: BenchSettings,
    caller: Caller = COMMAND,
    median_of: Callable[[tuple[float, ...]], Interval] = median_interval,
) -> dict[tuple[str, Regime], Speedup]:
    """By variant and regime. The baseline has no entry, nor has a row that is not `ok` or whose baseline is not."""
    if len(record.measurements) < 2:
        return {}
    name = settings.baseline or next((m.variant for m in record.measurements if m.status != "skipped"), None)
    timed = [(m, m.samples) for m in record.measurements if m.status == "ok" and m.samples and m.samples.time_us]
    speedups = {
        (other.variant, other.regime): _speedup(baseline, first, other, second, settings, caller, median_of)
        for baseline, first in timed
        if baseline.variant == name
        for other, second in timed
        if other.variant != name and other.regime == baseline.regime
    }
    return {key: speedup for key, speedup in speedups.items() if math.isfinite(speedup.interval.value)}


def _speedup(
    baseline: Measurement,
    first: Samples,
    other: Measurement,
    second: Samples,
    settings: BenchSettings,
    caller: Caller,
    median_of: Callable[[tuple[float, ...]], Interval],
) -> Speedup:
    paired = baseline.interleaved and other.interleaved
    medians = median_of(first.time_us), median_of(second.time_us)
    notes = []
    if paired:
        interval = paired_in_rounds(baseline, other)
    else:
        interval = unpaired_speedup(*medians, APART_ALLOWANCE)
        evidence = (
            f"{other.variant} and {baseline.variant} were timed one after the other, since under a power limit each "
            f"would set the other's clock. The speed-up's interval allows {APART_ALLOWANCE:.0%} for that."
        )
        notes.append(Note("measured-apart", evidence, level="info"))
    if unlike := timed_unlike(baseline, other, caller):
        return Speedup(baseline.variant, interval, "inconclusive", settings.threshold, (*notes, unlike))
    result = verdict(interval, settings.threshold)
    if result == "inconclusive":
        precision = max(median.half_width for median in medians)
        allowance = 0.0 if paired else APART_ALLOWANCE
        lost = baseline.heat and not other.heat  # it would stop early again, whatever the precision
        finest = None if lost or settings.iterations else precision
        notes.append(_what_would_settle(baseline.variant, interval, allowance, second, finest, settings, caller))
    return Speedup(baseline.variant, interval, result, settings.threshold, tuple(notes))


def paired_in_rounds(baseline: Measurement, other: Measurement) -> Interval:
    """The speed-up between two interleaved rows."""
    first, second = baseline.samples_beside(other), other.samples_beside(baseline)
    assert first and second
    return paired_speedup(first.time_us, second.time_us)


def timed_unlike(baseline: Measurement, other: Measurement, caller: Caller = COMMAND) -> Note | None:
    """A difference in method moves a time by more than most optimisations do, and no interval shows it."""
    if baseline.timer != other.timer:
        timer = [timer for timer in TIMERS if timer in (baseline.timer, other.timer)][-1]
        evidence = f"The timer was {baseline.timer} for {baseline.variant} and {other.timer} for this variant."
        return Note("inconclusive", evidence, f"Pass {caller.option('timer', timer)} to time both alike.")
    # Of two rows that each keep some of their own data cached, one may keep more.
    in_part = any(note.code in _OWN_DATA_CACHED for note in other.notes) and other.cache == "partial"
    if baseline.cache != other.cache or in_part:
        evidence = f"The cache was {baseline.cache} for {baseline.variant} and {other.cache} for this variant."
        return Note("inconclusive", evidence, f"Pass {caller.option('cache', 'warm')} to time both alike.")
    return None


def _what_would_settle(
    baseline: str,
    interval: Interval,
    allowance: float,
    samples: Samples,
    precision: float | None,
    settings: BenchSettings,
    caller: Caller,
) -> Note:
    """`precision` is what the two medians reached, and None where asking for a finer one would not help."""
    if interval.low is None or interval.high is None:
        enough = 2 * MIN_SAMPLES * samples.launches_each
        longer = f"a longer {caller.option('max_time')}, or " * (not settings.iterations) + caller.option(
            "iterations", enough
        )
        evidence = f"An interval against {baseline} needs {MIN_SAMPLES} timed blocks of each."
        return Note("inconclusive", evidence, f"Pass {longer}.", "info")
    evidence = (
        f"The speed-up over {baseline}, {interval.low:.4f} to {interval.high:.4f}, "
        f"is neither clearly inside nor clearly outside the {settings.threshold * 100:g}% threshold."
    )
    if interval.low > 1 or interval.high < 1:
        evidence += f" It is {'faster' if interval.low > 1 else 'slower'}, but perhaps by less than that."
    holds_all = math.ceil((max(interval.high, 1 / interval.low) - 1) * 1000) / 10
    wider = f"{caller.option('threshold', holds_all / 100)} would call it the same."

    # More samples shrink only the part of the margin that is not the allowance, and do so by their square root.
    fixed = math.log1p(allowance) ** 2
    sampled = math.log(interval.high / interval.value) ** 2 - fixed
    # A wide interval's centre may lie near the edge by chance, so the aim is never finer than a part of the threshold.
    edge = math.log1p(settings.threshold)
    room = max(abs(abs(math.log(interval.value)) - edge), _FINEST_AIM * edge) ** 2 - fixed
    if not 0 < room < sampled:
        return Note(
            "inconclusive", evidence, f"It is too close to the threshold for more samples to help: {wider}", "info"
        )
    effort = 2 * sampled / room  # doubled, since the estimate will move too
    more = caller.option("iterations", math.ceil(_round_up(samples.launches * effort)))
    if precision is not None:
        seconds = _round_up(effort * max(samples.at_s, default=0.0) + 1)
        finer = min(precision, settings.precision) / math.sqrt(effort)
        more += f" (or {caller.option('precision', float(f'{finer:.1g}'))} with {caller.option('max_time', seconds)})"
    return Note("inconclusive", evidence, f"{more} should settle it; {wider}", "info")


def _round_up(value: float) -> float:
    """To two significant digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / step) * step
