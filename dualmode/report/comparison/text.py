"""A comparison in words and cells, the same for every format. Nothing here is escaped."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from dualmode.comparison.model import KERNEL, OUTCOMES, Compared, Comparison, Difference, Outcome
from dualmode.runs.names import axes_text
from dualmode.runs.records import Value
from dualmode.text.escaping import one_line
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count
from dualmode.text.units import format_speedup, format_time

SITE_HEADING = "launched by"
TONES: dict[Outcome, str] = {
    "new-failure": "bad",
    "not-run": "bad",
    "slower": "bad",
    "slower-clock": "doubt",
    "inconclusive": "doubt",
    "still-failing": "doubt",
    "skipped": "doubt",
    "removed": "doubt",
    "faster": "good",
    "fixed": "good",
}
_CLEARED: tuple[Outcome, ...] = ("same", "faster", "faster-clock")
_UNDECIDED: tuple[Outcome, ...] = ("inconclusive", "slower-clock")
_AS_FACTOR = 2


@dataclass(frozen=True)
class ComparedLine:
    """A row as text. A cell is made when it is asked for, since the terminal leaves out most rows of a large run."""

    row: Compared
    name_of: Callable[[Compared], str]
    most_changes: int | None

    @cached_property
    def name(self) -> str:
        return self.name_of(self.row)

    @property
    def site(self) -> str:
        row = self.row
        site = " ".join(filter(None, (row.op, row.location)))
        return site and one_line(site + f" and {row.other_sites:,} more" * bool(row.other_sites))

    @property
    def base(self) -> str:
        return format_time(self.row.base_us)

    @property
    def new(self) -> str:
        return format_time(self.row.new_us)

    @property
    def estimate(self) -> str:
        if not (ratio := self.row.ratio):
            return ""
        return _percent(ratio.value) if self.row.part_of_span else _signed(ratio.value)

    @property
    def interval(self) -> str:
        """Both bounds, since a ratio's margin is no number of percentage points."""
        value, low, high = self.row.ratio or (1, None, None)
        if low is None or high is None:
            return ""
        if value >= _AS_FACTOR and not self.row.part_of_span:
            return f"{format_speedup(low)} to {format_speedup(high)}"
        decimals = 0 if high - low >= 0.03 and abs(value - 1) >= 0.1 else 1
        return f"{_percent(low, decimals)} to {_percent(high, decimals)}"

    @property
    def change(self) -> str:
        estimate = self.estimate + " of the span" * self.row.part_of_span
        return f"{estimate} ({interval})" if (interval := self.interval) else estimate

    @property
    def cycles(self) -> str:
        ratio, cycles = self.row.ratio, self.row.cycles_ratio
        return _signed(cycles) if ratio and cycles and abs(cycles / ratio.value - 1) > 0.01 else ""

    @cached_property
    def details(self) -> tuple[str, ...]:
        """Its cause, its notes and what moved, in that order."""
        row = self.row
        causes = [f"cause: {row.cause}"] if row.cause else []
        changes = map(change_text, row.changes[: self.most_changes])
        return tuple(map(one_line, (*causes, *map(str, row.notes), *changes)))

    @property
    def tone(self) -> str:
        return TONES.get(self.row.outcome, "plain")


@dataclass(frozen=True)
class Summary:
    """`shared` has the axes that all rows of a workload agree on, which the rows' names leave out."""

    verdict: str
    tone: str
    counts: str
    name_heading: str
    time_headings: tuple[str, str]
    shared: tuple[str, ...]
    lines: tuple[ComparedLine, ...]

    @cached_property
    def has_cycles(self) -> bool:
        return any(line.cycles for line in self.lines)

    @cached_property
    def has_sites(self) -> bool:
        return any(line.site for line in self.lines)


def summarise(comparison: Comparison, most_changes: int | None = None) -> Summary:
    """What needs attention comes first, and within an outcome the largest change."""
    rows = sorted(comparison.rows, key=_importance)
    constant = _constant_axes(comparison.rows)
    several = {field: len({getattr(row, field) for row in rows} - {""}) > 1 for field in ("variant", "regime")}
    repeated = len({row.kernel for row in rows}) < len(rows)

    def name_of(row: Compared) -> str:
        params = {axis: value for axis, value in row.params.items() if axis not in constant[row.workload]}
        parts = (
            short_name(row.kernel),
            row.shape if repeated else "",
            f"({row.traced_by})" if row.traced_by not in (None, comparison.times) else "",
            row.workload if len(constant) > 1 else "",
            row.label or "",
            axes_text(params),
            *(getattr(row, field) for field, shown in several.items() if shown),
        )
        return one_line(" ".join(parts)) or one_line(row.workload)

    source = "" if comparison.times == "benchmark" else f" ({comparison.times})"
    verdict, tone = _verdict(comparison)
    return Summary(
        verdict=verdict,
        tone=tone,
        counts=", ".join(f"{count} {outcome}" for outcome, count in comparison.counts.items()),
        name_heading="kernel" if rows[0].kernel else "case",
        time_headings=(f"base{source}", f"new{source}"),
        shared=tuple(one_line(f"{workload} {axes_text(axes)}") for workload, axes in constant.items() if workload),
        lines=tuple(ComparedLine(row, name_of, most_changes) for row in rows),
    )


def full_name(row: Compared) -> str:
    """The same whatever else is compared, for tools that follow a row from one build to the next."""
    return one_line(" ".join((row.kernel, row.shape, row.workload, axes_text(row.params), row.variant, row.regime)))


def change_text(change: Difference) -> str:
    if change.what == KERNEL:
        short = short_name(change.base), short_name(change.new)
        # Two instances of a long template may differ only in the part that is cut.
        change = Difference(KERNEL, *short) if short[0] != short[1] else change
    return one_line(f"{short_name(change.kernel)}: {change}" if change.kernel else str(change))


def _signed(ratio: float) -> str:
    return f"{format_speedup(ratio)} time" if ratio >= _AS_FACTOR else _percent(ratio)


def _percent(ratio: float, decimals: int = 1) -> str:
    return f"{round(100 * (ratio - 1), decimals) + 0.0:+,.{decimals}f}%"


def _verdict(comparison: Comparison) -> tuple[str, str]:
    """With its tone, which is good only if nothing was left open."""
    rows, threshold = comparison.rows, f"at a threshold of {comparison.threshold * 100:g}%"
    if failing := sum(row.failing for row in rows):
        return f"{'Failed' if comparison.is_gate else 'Slower'} in {format_count(failing, 'row')} {threshold}", "bad"
    if not any(row.ratio for row in rows):
        return "Only counters were compared", "doubt"
    cleared, undecided = (sum(row.outcome in kinds for row in rows) for kinds in (_CLEARED, _UNDECIDED))
    if not cleared:
        return f"Inconclusive {threshold}", "doubt"
    if undecided:
        return f"No regression in {cleared:,} of {cleared + undecided:,} rows {threshold}", "doubt"
    warned = any(note.level != "info" for note in comparison.notes)
    open_rows = any(TONES.get(outcome) == "doubt" for outcome in comparison.counts)
    return f"No regression {threshold}", "doubt" if warned or open_rows else "good"


def _importance(row: Compared) -> tuple[int, float]:
    size = max(row.ratio.value, 1 / row.ratio.value) if row.ratio and row.outcome != "same" else 0.0
    return OUTCOMES.index(row.outcome), -size


def _constant_axes(rows: Iterable[Compared]) -> dict[str, dict[str, Value]]:
    by_workload = defaultdict(list)
    for row in rows:
        by_workload[row.workload].append(row.params)
    return {
        workload: {axis: value for axis, value in cases[0].items() if all(case.get(axis) == value for case in cases)}
        for workload, cases in by_workload.items()
    }
