"""Whether a time can be trusted: a table of checks, each of which gives a note or nothing."""

import statistics
from collections.abc import Callable
from typing import Literal

from dualmode.hardware.peaks import ABOVE_PEAK_PCT, roofline
from dualmode.results.clocks import median_clock_mhz
from dualmode.runs.methods import TIMERS
from dualmode.runs.records import Note
from dualmode.statistics import median_interval, outliers
from dualmode.text.phrases import format_count
from dualmode.text.units import format_time
from dualmode.timing import cache_checks, trace_checks
from dualmode.timing.evidence import TimingEvidence
from dualmode.timing.race import LOSER_PRECISION
from dualmode.timing.sharing import shared_note

FLOOR_MATTERS_BELOW_US = 6.0

_DRIFT = 0.03
_CAPPED = 0.9
_CLOCK_HELD = 0.01
_CLOCK_STEP_MHZ = 15
_NEAR_FLOOR = 2.5


def audit(evidence: TimingEvidence) -> list[Note]:
    return [note for check in _CHECKS if (note := check(evidence))]


def _clock_drift(e: TimingEvidence) -> Note | None:
    third = len(e.clocks) // 3
    if not third:
        return None
    first, last = statistics.median(e.clocks[:third]), statistics.median(e.clocks[-third:])
    if abs(last / first - 1) <= _DRIFT:
        return None
    advice = f"{_rest(e)}, or use {e.caller.option('regime', 'sustained')} to measure after the clock has settled."
    if e.regime == "sustained":
        advice = f"The GPU was still heating up. Raise {e.caller.option('warmup')}."
    return Note("clock-drift", f"the SM clock went from {first:.0f} to {last:.0f} MHz during the timed loop.", advice)


def _throttled(e: TimingEvidence) -> Note | None:
    reasons, top = e.timed.telemetry.throttle_reasons, e.device.max_sm_clock_mhz
    clock = median_clock_mhz(e.timed.samples) or e.timed.telemetry.sm_clock_mhz
    # NVML's reasons lag, so they may be an earlier case's: they count only if the clock is down.
    if not reasons or (clock and top and clock > (1 - _DRIFT) * top):
        return None
    evidence = f"NVML reports {', '.join(reasons)}" + (f", and the SM clock was {clock:.0f} MHz." if clock else ".")
    if reasons != ("power-cap",):
        return Note("throttled", evidence, f"Check the GPU's cooling and power supply. {_rest(e)}.")
    if e.regime == "sustained":
        return Note("power-limited", evidence, "This is the GPU's speed under continuous load.", "info")
    # Tensor cores pull the measured clock down even on a rested card, and a burst brushes the cap without being slowed.
    set_clock = e.timed.telemetry.sm_clock_mhz
    if clock and top and set_clock and set_clock > _CAPPED * top and clock > (1 - _DRIFT) * max(e.clocks, default=0):
        return None
    return Note(
        "throttled",
        evidence,
        f"{_rest(e)}, or use {e.caller.option('regime', 'sustained')} to measure under the power cap.",
    )


def _rest(e: TimingEvidence) -> str:
    return "Let the GPU rest for a second first" if e.caller.keywords else "Use --cooldown 1 to let the GPU rest first"


def _expected_clock(e: TimingEvidence) -> Note | None:
    expected = e.settings.expect_clock_mhz
    if expected is None or (e.clocks and all(abs(clock / expected - 1) <= _CLOCK_HELD for clock in e.clocks)):
        return None
    if not e.clocks:
        return Note("clock-not-held", "the SM clock could not be measured.", "Try again on an idle GPU.")
    low, high = min(e.clocks), max(e.clocks)
    seen = " to ".join(dict.fromkeys(f"{clock:.0f}" for clock in (low, high)))
    evidence = f"the SM clock was {seen} MHz, not the expected {expected:.0f} MHz."
    if high > expected * (1 + _CLOCK_HELD):
        return Note(
            "clock-not-held",
            evidence,
            f"The clock is not locked. To lock it, run nvidia-smi -lgc {expected:.0f} as root.",
        )
    lower = int(low * (1 - _CLOCK_HELD)) // _CLOCK_STEP_MHZ * _CLOCK_STEP_MHZ
    zeros = "arrays of zeros, which draw" if e.caller.keywords else "--fill zeros, which draws"
    return Note("clock-not-held", evidence, f"Lock the clock at {lower} MHz, or use {zeros} less power.")


def _unsettled(e: TimingEvidence) -> Note | None:
    if e.timed.settled:
        return None
    evidence = f"the time or the SM clock was still changing after {e.timed.warmup_launches:,} warm-up launches."
    return Note("not-settled", evidence, f"Raise {e.caller.option('warmup')}.")


def _shared_gpu(e: TimingEvidence) -> Note | None:
    return shared_note(e.timed.telemetry.other_processes, e.taken_share, e.caller.idle_processes)


def _timer_floor(e: TimingEvidence) -> Note | None:
    if e.floor_us is None or e.time_us > _NEAR_FLOOR * e.floor_us:
        return None
    evidence = (
        f"an empty kernel takes {format_time(e.floor_us)} under this timer, so much of this time is launch overhead."
    )
    return Note("timer-floor", evidence, "To compare kernels, use a larger problem.")


def _above_peak(e: TimingEvidence) -> Note | None:
    roof = roofline(e.device, e.work, e.time_us, median_clock_mhz(e.timed.samples), e.cache)
    if roof is None or roof.peak_pct <= ABOVE_PEAK_PCT:
        return None
    evidence = f"doing the declared work in this time would need {roof.peak_pct:.0f}% of the GPU's {roof.bound} peak."
    return Note("above-peak", evidence, "Check flops=, bytes= and math=, and that the kernel does all the work.")


def _launch_bound(e: TimingEvidence) -> Note | None:
    if TIMERS[e.timer].includes_host or e.host_us <= 1.05 * e.time_us:
        return None
    evidence = (
        f"one call takes the host {format_time(e.host_us)} and the GPU {format_time(e.time_us)}, so a "
        "Python loop would leave the GPU waiting."
    )
    return Note("launch-bound", evidence, "Use a CUDA graph, or fuse or batch the work.", "info")


def _cut_short(e: TimingEvidence) -> Note | None:
    samples, goal = e.timed.samples, e.timed.goal
    margin = median_interval(samples.time_us).half_width
    imprecise = margin > e.settings.precision
    if e.timed.lost:
        return _lost_early(e, margin) if imprecise or samples.launches < goal.launches else None
    level: Literal["info", "warning"] = "warning" if margin > 2 * e.settings.precision else "info"
    reached = f"±{margin:.2%}" if margin < float("inf") else "no confidence interval"
    if samples.launches < goal.launches:
        evidence = (
            f"the time limit ended the loop after {samples.launches:,} of {goal.launches:,} launches ({reached})."
        )
        return Note("time-limit", evidence, f"Raise {e.caller.option('max_time')}.", level)
    if imprecise:
        evidence = (
            f"{format_count(len(samples.time_us), 'sample')} gave {reached}, but the target is "
            f"±{e.settings.precision:.2%}."
        )
        return Note(
            "imprecise",
            evidence,
            f"Raise {e.caller.option('iterations' if e.settings.iterations else 'max_time')}.",
            level,
        )
    return None


def _lost_early(e: TimingEvidence, margin: float) -> Note:
    evidence = (
        f"another variant was clearly faster, so timing stopped after "
        f"{format_count(len(e.timed.samples.time_us), 'sample')} (±{margin:.2%})."
    )
    advice = f"To time every variant equally long, pass {e.caller.option('iterations')}."
    return Note(
        "lost-early", evidence, advice, "warning" if margin > LOSER_PRECISION * e.settings.precision else "info"
    )


def _outliers(e: TimingEvidence) -> Note | None:
    times = e.timed.samples.time_us
    flagged = outliers(times)
    if len(flagged) < max(2, len(times) / 10):
        return None
    furthest = max((times[i] for i in flagged), key=lambda time: abs(time - e.time_us))
    evidence = (
        f"{len(flagged)} of {len(times)} samples are outliers, and the furthest is {format_time(furthest)}. All "
        "samples are kept."
    )
    return Note("outliers", evidence, "The report plots the samples together with the SM clock.", "info")


_CHECKS: tuple[Callable[[TimingEvidence], Note | None], ...] = (
    _shared_gpu,
    _above_peak,
    _expected_clock,
    _clock_drift,
    _throttled,
    _unsettled,
    trace_checks.unavailable,
    trace_checks.mismatch,
    trace_checks.other_program,
    trace_checks.more_work,
    trace_checks.work_changes,
    trace_checks.launches_overlap,
    trace_checks.launch_gaps,
    trace_checks.kernels_overlap,
    cache_checks.cache,
    cache_checks.windows,
    cache_checks.in_place,
    cache_checks.state_changed,
    _timer_floor,
    _cut_short,
    _outliers,
    _launch_bound,
)
