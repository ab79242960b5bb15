"""Why a kernel takes the time it takes: ranked findings, and the counters behind them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dualmode.diagnosis.composing import beyond_declared, rule_finding, sections_missing, unknown_finding, with_excess
from dualmode.diagnosis.demands import Forecast
from dualmode.diagnosis.hotspots import HotLine, SourcePage
from dualmode.diagnosis.levels import Level, level_remarks, memory_levels
from dualmode.diagnosis.model import Bottleneck, Finding
from dualmode.diagnosis.occupancy import Occupancy, describe_occupancy
from dualmode.diagnosis.occupancy_remarks import beside_findings
from dualmode.diagnosis.ranks import Rule, Tier
from dualmode.diagnosis.rules import RULES
from dualmode.diagnosis.signals import SATURATED_PCT, Signals
from dualmode.diagnosis.stalls import Stall
from dualmode.diagnosis.values import Values, first, scalar

if TYPE_CHECKING:
    from dualmode.exports.model import Export

_ALIKE = 1.02


@dataclass(frozen=True)
class RuleMessage:
    """One of ncu's own."""

    rule: str
    message: str
    speedup_pct: float | None


@dataclass(frozen=True)
class KernelDiagnosis:
    """`findings` is ranked and never empty. `missing_sections` would have let more of the rules run."""

    findings: tuple[Finding, ...]
    stalls: tuple[Stall, ...]
    occupancy: Occupancy | None
    traffic: tuple[Level, ...]
    traffic_remarks: tuple[str, ...]
    hot_lines: tuple[HotLine, ...]
    rule_messages: tuple[RuleMessage, ...]
    missing_sections: tuple[str, ...]
    source: SourcePage | None = field(default=None, compare=False, repr=False)

    @property
    def bottleneck(self) -> Bottleneck:
        return self.findings[0].code

    @property
    def headline(self) -> str:
        return self.findings[0].headline

    @property
    def how_to_get_lines(self) -> str | None:
        """Where a line is missing that the user could have."""
        return self.source.missing_lines if self.source and not self.source.is_a_librarys else None


class Diagnoser:
    """Ranks the rules once, for all of an export's launches. A bottleneck and a diagnosis both read those ranks."""

    def __init__(self, export: "Export") -> None:
        self._export = export
        self._first_findings: dict[Hashable, Finding] = {}

    @cached_property
    def signals(self) -> Signals:
        return Signals(self._export)

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast(self.signals)

    @cached_property
    def _ranks(self) -> Values:
        """A row for "unknown", then one for each rule; a column for each launch."""
        unknown = np.full(len(self._export.launches), float(Tier.UNKNOWN))
        return np.array([unknown, *(rule.rank(self.signals, self._forecast) for rule in RULES)])

    @property
    def bottlenecks(self) -> Values:
        """The first finding's code for each launch."""
        codes = np.array(["unknown", *(rule.code for rule in RULES)], object)
        return np.asarray(codes[self._ranks.argmax(axis=0)])

    def first_finding(self, launch: int) -> Finding:
        """Launches of one kernel that are alike in grid, rule and duration share one, so that thousands cost little."""
        if (key := self._likenesses[launch]) not in self._first_findings:
            signals, best = Signals(self._export, launch), int(self._ranks[:, launch].argmax())
            missing, source = sections_missing(signals), SourcePage(self._export, launch)
            rank = float(self._ranks[best, launch])
            self._first_findings[key] = (
                rule_finding(RULES[best - 1], rank, signals, Forecast(signals), source, missing, leads=True)
                if best
                else unknown_finding(signals, missing)
            )
        return self._first_findings[key]

    @cached_property
    def _likenesses(self) -> list[Hashable]:
        steps = np.round(np.log1p(np.maximum(first(self.signals.duration_ns, 0), 0)) / np.log(_ALIKE))
        launched = (self._export.launches[column] for column in ("kernel", "grid", "block"))
        return list(zip(*launched, self._ranks.argmax(axis=0).tolist(), steps.tolist(), strict=True))

    def diagnose(self, launch: int, declared_bytes: float | None = None) -> KernelDiagnosis:
        """`launch` is a position in the export's launches; `declared_bytes` is what its case says that it must move."""
        signals, source = Signals(self._export, launch), SourcePage(self._export, launch)
        return explain(signals, self._ranks[:, launch], source, _rule_messages(self._export, launch), declared_bytes)


def explain(
    signals: Signals,
    ranks: Values,
    source: SourcePage | None = None,
    rule_messages: tuple[RuleMessage, ...] = (),
    declared_bytes: float | None = None,
) -> KernelDiagnosis:
    """For one launch. `ranks` has that of "unknown", then one for each rule."""
    missing = sections_missing(signals)
    forecast, named = Forecast(signals), _worth_naming(ranks[1:].tolist())
    findings = [
        rule_finding(rule, rank, signals, forecast, source, missing, leads=not at)
        for at, (rank, rule) in enumerate(named)
    ]
    if not ranks.argmax():
        findings.insert(0, unknown_finding(signals, missing))
    if declared_bytes and (excess := beyond_declared(signals, declared_bytes)):
        findings[0] = with_excess(findings[0], excess)
    if occupancy := describe_occupancy(signals):
        occupancy = occupancy.for_kernel(signals.kernel, bool(source and source.is_triton))
    return KernelDiagnosis(
        findings=tuple(findings),
        stalls=signals.stalls.records(),
        occupancy=occupancy and beside_findings(occupancy, signals, findings),
        traffic=memory_levels(signals, declared_bytes),
        traffic_remarks=level_remarks(signals, declared_bytes),
        hot_lines=source.hot_lines() if source else (),
        rule_messages=rule_messages,
        missing_sections=tuple(missing),
        source=source,
    )


def _worth_naming(ranks: list[float]) -> list[tuple[float, Rule]]:
    """The best rule of each cause. After the busiest unit, another is worth naming only if it is saturated too.

    A symptom is left out behind a cause that has its code, since that says all of it.
    """
    kept: dict[str, tuple[float, Rule]] = {}
    for rank, rule in sorted(zip(ranks, RULES, strict=True), key=lambda pair: -pair[0]):
        before = [other for _, other in kept.values()]
        second_limit = rule.tier == Tier.LIMIT and any(other.tier == Tier.LIMIT for other in before)
        repeats = rule.tier < Tier.REWRITE and any(other.code == rule.code for other in before)
        if rank > 0 and not repeats and not (second_limit and rank < Tier.LIMIT + SATURATED_PCT / 100):
            kept.setdefault(rule.cause, (rank, rule))
    return list(kept.values())


def _rule_messages(export: "Export", launch: int) -> tuple[RuleMessage, ...]:
    """The largest estimated speed-up first."""
    if not len(export.rules):
        return ()
    rows = export.rules[export.rules["launch"] == launch].sort_values("speedup_pct", ascending=False, kind="stable")
    return tuple(map(RuleMessage, rows["rule"], rows["message"], map(scalar, rows["speedup_pct"].to_numpy())))
