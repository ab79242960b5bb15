"""A comparison for the terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from dualmode.comparison.model import Compared, Comparison
from dualmode.report.comparison.text import SITE_HEADING, TONES, ComparedLine, Summary, summarise
from dualmode.report.tables.columns import Column, filled
from dualmode.report.terminal.fitting import FittedTable, wrapped
from dualmode.text.escaping import one_line

_STYLES = {"bad": "bold red", "doubt": "yellow", "good": "green", "plain": ""}
_MOST_ROWS = 60
_MOST_CHANGES = 8
_NAME_WIDTH = 24
_INDENT = "  "


def render(comparison: Comparison) -> RenderableType:
    summary = summarise(comparison, _MOST_CHANGES)
    lines = list(summary.lines)
    if len(lines) > _MOST_ROWS:
        lines = [line for line in lines if not _says_little(line.row)]
    parts: list[RenderableType] = [
        Text(one_line(f"{comparison.base} → {comparison.new}"), "bold"),
        *(Text(text, "dim") for text in summary.shared),
    ]
    if lines:
        parts += [Text(), _table(summary, lines), Text()]
    if hidden := len(summary.lines) - len(lines):
        minor = any(row.outcome != "same" and _says_little(row) for row in comparison.rows)
        which = "the same" + ", or inconclusive with under 1% of the time," * minor
        parts.append(Text(f"{hidden:,} rows that are {which} are not shown: --json and the page have them.\n", "dim"))
    parts += [_Section(line.name, line.details, line) for line in lines if line.details]
    if comparison.differences:
        parts.append(_Section("What else differed", [one_line(str(each)) for each in comparison.differences]))
    return Group(*parts, Text.assemble((summary.verdict, _STYLES[summary.tone]), f": {summary.counts}."))


def render_notes(comparison: Comparison) -> RenderableType:
    notes = (Text(one_line(str(note)), "dim" if note.level == "info" else "yellow") for note in comparison.notes)
    return Group(*notes)


def _says_little(row: Compared) -> bool:
    return row.outcome == "same" or (row.minor and row.outcome == "inconclusive")


def _table(summary: Summary, lines: Sequence[ComparedLine]) -> FittedTable:
    def figures(header: str, cells: Iterable[str], spare: int = 0, legend: str = "") -> Column:
        return Column(header, tuple(cells), (None,) * len(lines), spare, legend=legend)

    parts = any(line.row.part_of_span for line in lines)
    changes = (line.estimate + ("*" if line.row.part_of_span else " " * parts) for line in lines)
    columns = (
        Column(summary.name_heading, tuple(line.name for line in lines)),
        Column(SITE_HEADING, tuple(line.site for line in lines)),
        figures(summary.time_headings[0], (line.base for line in lines)),
        figures(summary.time_headings[1], (line.new for line in lines)),
        figures("change" + " " * parts, changes, legend="* of the whole span" * parts),
        figures("95% CI", (line.interval for line in lines), spare=1),
        figures("cycles", (line.cycles for line in lines)),
        Column("verdict", tuple(line.row.outcome for line in lines), kind="verdict"),
    )
    styles: dict[str, str] = {outcome: _STYLES[tone] for outcome, tone in TONES.items()}
    return FittedTable(filled(columns), folds_to=_NAME_WIDTH, verdict_styles=styles)


@dataclass(frozen=True)
class _Section:
    """Indented texts under a title, and the verdict of the `line` that they are about."""

    title: str
    texts: Sequence[str]
    line: ComparedLine | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        verdict = [("  ", ""), (self.line.row.outcome, _STYLES[self.line.tone])] if self.line else []
        title = [(self.title, "bold"), *verdict]
        if sum(cell_len(text) for text, _ in title) > options.max_width:
            yield Text.assemble(*title)
        else:
            yield from (Segment(text, console.get_style(style or "none")) for text, style in [*title, ("\n", "")])
        lines = (line for text in self.texts for line in wrapped(console, text, options.max_width - len(_INDENT)))
        yield Segment("".join(f"{_INDENT}{line}\n" for line in lines) + "\n")
