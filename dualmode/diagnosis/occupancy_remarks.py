"""What a launch's occupancy means beside its findings: why less is achieved, and whether more would help."""

from collections.abc import Sequence
from dataclasses import replace

from dualmode.diagnosis import symptoms
from dualmode.diagnosis.evidence import busiest_unit
from dualmode.diagnosis.model import Finding
from dualmode.diagnosis.occupancy import Occupancy
from dualmode.diagnosis.signals import SATURATED_PCT, Signals
from dualmode.diagnosis.values import percent
from dualmode.text.phrases import format_count

# The last wave, and warps that end a little apart, cost any kernel up to a third of its occupancy.
_USUAL_SHARE = 2 / 3


def beside_findings(occupancy: Occupancy, s: Signals, findings: Sequence[Finding]) -> Occupancy:
    advice = occupancy.advice
    if advice and not any(finding.code == "low-occupancy" for finding in findings):
        advice = _needless(s, findings[0]) or advice
    return replace(occupancy, advice=advice, shortfall=_shortfall(s))


def _needless(s: Signals, leading: Finding) -> str:
    if symptoms.on_tensor_cores(s):
        return "A kernel on tensor cores does not need high occupancy. It can hide latency by loading tiles ahead."
    if leading.done or s.busiest_pct >= SATURATED_PCT:
        load = percent(s.busiest_pct)
        return f"Higher occupancy would not help while the busiest unit ({busiest_unit(s)}) is at {load} of peak."
    return ""


def _shortfall(s: Signals) -> str:
    if not s.achieved_occupancy_pct < _USUAL_SHARE * s.theoretical_occupancy_pct:
        return ""
    share = s.achieved_occupancy_pct / s.theoretical_occupancy_pct
    if s.blocks > 0 and s.waves < 1 and share >= _USUAL_SHARE * s.waves:
        blocks = format_count(float(s.blocks), "block")
        idle = " The achieved figure leaves out the SMs that have no block." * bool(s.blocks < s.sms)
        return f"The theoretical figure needs a full wave, and the grid of {blocks} is less than that.{idle}"
    return (
        "The theoretical figure assumes that every wave is full, that a block's warps end together, and that the next "
        "block starts at once."
    )
