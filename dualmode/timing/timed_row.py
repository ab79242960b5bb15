"""The record of a variant that was timed."""

import statistics

from msgspec.structs import replace

from dualmode.checking.outcome import CheckResult
from dualmode.runs.methods import TIMERS
from dualmode.runs.records import Measurement, Note
from dualmode.text.units import format_time
from dualmode.timing.audit import audit
from dualmode.timing.evidence import TimingEvidence
from dualmode.timing.pilot import Estimate


def timed_row(
    name: str, evidence: TimingEvidence, estimate: Estimate, outcome: CheckResult, notes: list[Note]
) -> Measurement:
    """Where launches overlap, a kernel's duration holds its wait for the one before, so lone launches count."""
    timed, regime, replay = evidence.timed, evidence.regime, evidence.replay
    if outcome.check.verdict == "failed":
        fault, *causes = outcome.notes
        took = f"{fault.evidence} The launch took {format_time(evidence.time_us)}, but that time is not valid."
        found = (replace(fault, evidence=took), *causes)
        return Measurement(variant=name, regime=regime, status="wrong", check=outcome.check, notes=found)
    power_w = timed.telemetry.power_w if regime == "sustained" and TIMERS[evidence.timer].replays else None
    block = replay and (replay.apart or replay.timed)
    return Measurement(
        variant=name,
        regime=regime,
        status="ok",
        timer=evidence.timer,
        cache=evidence.cache,
        copies=evidence.plan.copies,
        evicted=evidence.plan.evicts,
        samples=timed.samples,
        settling=timed.settling,
        heat=timed.heat,
        warmup_launches=timed.warmup_launches,
        host_launch_us=round(evidence.host_us, 2),
        eager_time_us=evidence.eager_us and round(evidence.eager_us, 2),
        alone_time_us=round(replay.apart.span_us, 4) if replay and replay.apart else None,
        traced=block.kernels if block else (),
        operations=estimate.operations or (round(block.operations) if block else None),
        kernels=estimate.kernels or (tuple(block.kernel_counts()) if block else ()),
        check=outcome.check,
        telemetry=timed.telemetry,
        autotuned=estimate.first.autotuned,
        joules_per_launch=power_w * statistics.fmean(timed.samples.time_us) / 1e6 if power_w else None,
        notes=(*outcome.notes, *audit(evidence), *notes),
    )
