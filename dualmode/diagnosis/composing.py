"""One launch's finding, put together from a rule's evidence, advice and gain, and from what the profile lacks."""

from dataclasses import replace

from dualmode.diagnosis.advice import ADVICE, REREADS
from dualmode.diagnosis.demands import Forecast
from dualmode.diagnosis.hotspots import SourcePage
from dualmode.diagnosis.model import Bottleneck, Finding
from dualmode.diagnosis.ranks import Rule, Tier
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.values import first, known, percent
from dualmode.text.units import format_bytes

_FAR_MORE = 1.25
_NCU_OWN_BYTES = 4e6


def sections_missing(s: Signals) -> dict[str, tuple[str, ...]]:
    """Each section that is missing, with the causes that cannot be ruled out without it."""
    sections = {
        "SpeedOfLight": (s.has_throughputs & known(first(s.dram_pct, s.l2_pct)), ()),
        "LaunchStats": (known(s.waves + s.sms), ("small-grid",)),
        "Occupancy": (known(s.theoretical_occupancy_pct), ("low-occupancy",)),
        "SourceCounters": (known(s.traffic.exact_excess_sectors), ("uncoalesced", "bank-conflicts", "local-memory")),
        "WarpStateStats": (known(s.lanes), ("divergence",)),
    }
    return {name: causes for name, (present, causes) in sections.items() if not present}


# The causes that can hide behind each symptom.
_HIDDEN: dict[Bottleneck, tuple[Bottleneck, ...]] = {
    "dram-bandwidth": ("uncoalesced", "local-memory"),
    "cache-bandwidth": ("uncoalesced", "bank-conflicts", "local-memory"),
    "compute": ("divergence",),
    "latency": ("small-grid", "low-occupancy"),
}


def rule_finding(
    rule: Rule,
    rank: float,
    s: Signals,
    forecast: Forecast,
    source: SourcePage | None,
    missing: dict[str, tuple[str, ...]],
    leads: bool,
) -> Finding:
    evidence = rule.describe(s)
    words = evidence.words or ADVICE[rule.cause]
    hidden = _HIDDEN.get(rule.code, ()) if rule.tier <= Tier.LIMIT else ()
    unchecked = {cause: section for cause in hidden for section in missing if cause in missing[section]}
    # A unit is at its roof behind a cause too, but with needless work.
    done = evidence.done and leads and not unchecked
    particular = "" if evidence.done else evidence.advice
    advice = evidence.advice if done else words.for_kernel(s.kernel, bool(source and source.is_triton), particular)
    figures = evidence.figures
    if unchecked:
        sections = ",".join(dict.fromkeys(unchecked.values()))
        figures += f" (not checked: {', '.join(unchecked)})"
        advice = f"First check for a hidden cause: add --section {sections}, or use --set full. {advice}"
    gain = forecast.gain(rule.fix(s, forecast.now)) if rule.fix else None
    return Finding(
        code=rule.code,
        cause=rule.cause,
        subject=evidence.subject,
        evidence=figures,
        explanation=words.explanation,
        advice=advice,
        location=source.locate(rule.site) if source and rule.site else None,
        gain=gain,
        minor=rank < Tier.UNKNOWN and gain is not None,
        done=done,
    )


def unknown_finding(s: Signals, missing: dict[str, tuple[str, ...]]) -> Finding:
    sections = ",".join(missing or ["SpeedOfLight"])
    loads = {"SMs": first(s.sm_pct, s.compute_pct), "memory": s.memory_pct, "DRAM": s.dram_pct}
    seen = ", ".join(f"{unit} at {percent(pct)}" for unit, pct in loads.items() if known(pct))
    evidence = f"too few counters{f' ({seen})' if seen else ''}; collect the SpeedOfLight section"
    return Finding(
        code="unknown",
        cause="unknown",
        subject="unknown",
        evidence=evidence,
        explanation="To name a bottleneck, dualmode needs the load on the SMs, the caches and DRAM.",
        advice=f"Profile with ncu and --section {sections}, or with --set full.",
    )


def beyond_declared(s: Signals, declared_bytes: float) -> str | None:
    """A few megabytes are ncu's own."""
    moved = float(s.traffic.dram_bytes)
    if not (moved >= _FAR_MORE * declared_bytes and moved - declared_bytes >= _NCU_OWN_BYTES and s.dram_pct >= 30):
        return None
    return f"DRAM moves {moved / declared_bytes:.1f} times the declared bytes ({format_bytes(moved)})"


def with_excess(finding: Finding, excess: str) -> Finding:
    finding = replace(finding, evidence=f"{finding.evidence}; {excess}")
    return replace(finding, advice=REREADS, done=False) if finding.cause == "dram-bandwidth" else finding
