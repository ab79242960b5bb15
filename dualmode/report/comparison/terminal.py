"""A comparison for the terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dualmode.comparison.model import Comparison
from dualmode.report.comparison.text import SITE_HEADING, ComparedLine, Summary, summarise
from dualmode.text.escaping import one_line

_STYLES = {"bad": "bold red", "doubt": "yellow", "good": "green", "plain": ""}
_MOST_ROWS = 60
_MOST_CHANGES = 8


def render(comparison: Comparison) -> RenderableType:
    summary = summarise(comparison, _MOST_CHANGES)
    lines = list(summary.lines)
    if len(lines) > _MOST_ROWS:
        lines = [line for line in lines if line.row.outcome != "same"]
    parts: list[RenderableType] = [
        Text(one_line(f"{comparison.base} → {comparison.new}"), "bold"),
        *(Text(text, "dim") for text in summary.shared),
    ]
    if lines:
        parts.append(_table(summary, lines))
    if hidden := len(summary.lines) - len(lines):
        parts.append(Text(f"{hidden:,} rows that are the same are not shown: --json and --html have them.\n", "dim"))
    for line in lines:
        if line.details:
            parts += _section(Text.assemble((line.name, "bold"), "  ", _verdict(line)), line.details)
    if comparison.differences:
        parts += _section(Text("What else differed", "bold"), tuple(one_line(str(d)) for d in comparison.differences))
    style = _STYLES["bad" if comparison.failed else "good"]
    return Group(*parts, Text.assemble((summary.verdict, style), f": {summary.counts}."))


def render_notes(comparison: Comparison) -> RenderableType:
    notes = (Text(one_line(str(note)), "dim" if note.level == "info" else "yellow") for note in comparison.notes)
    return Group(*notes)


def _table(summary: Summary, lines: list[ComparedLine]) -> Table:
    table = Table(box=box.SIMPLE, pad_edge=False)
    table.add_column(summary.name_heading, overflow="fold")
    if summary.has_sites:
        table.add_column(SITE_HEADING, overflow="fold")
    for heading in (*summary.time_headings, "change", *(["cycles"] if summary.has_cycles else [])):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    for line in lines:
        cycles = [line.cycles] if summary.has_cycles else []
        names = (line.name, line.site) if summary.has_sites else (line.name,)
        table.add_row(*map(Text, names), line.base, line.new, line.change, *cycles, _verdict(line))
    return table


def _verdict(line: ComparedLine) -> Text:
    return Text(line.row.outcome, _STYLES[line.tone])


def _section(title: Text, texts: tuple[str, ...]) -> list[RenderableType]:
    return [title, Padding(Text("\n".join(texts)), (0, 0, 1, 2), expand=False)]
