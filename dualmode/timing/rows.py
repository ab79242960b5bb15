"""A timed variant's record."""

import statistics

from dualmode.checking.check import CheckResult
from dualmode.runs.records import Measurement, Note
from dualmode.timing.audit import TimingEvidence, audit
from dualmode.timing.pilot import Estimate


def timed_row(
    name: str, evidence: TimingEvidence, estimate: Estimate, outcome: CheckResult, notes: list[Note]
) -> Measurement:
    timed, regime = evidence.timed, evidence.regime
    if outcome.check.verdict == "failed":
        return Measurement(variant=name, regime=regime, status="wrong", check=outcome.check, notes=tuple(outcome.notes))
    power_w = timed.telemetry.power_w if regime == "sustained" and evidence.timer == "graph" else None
    return Measurement(
        variant=name,
        regime=regime,
        status="ok",
        timer=evidence.timer,
        cache=evidence.cache,
        copies=evidence.plan.copies,
        samples=timed.samples,
        settling=timed.settling,
        warmup_launches=timed.warmup_launches,
        host_launch_us=round(evidence.host_us, 2),
        operations=estimate.operations,
        kernels=estimate.kernels,
        check=outcome.check,
        telemetry=timed.telemetry,
        joules_per_launch=power_w * statistics.fmean(timed.samples.time_us) / 1e6 if power_w else None,
        notes=(*outcome.notes, *audit(evidence), *notes),
    )
