"""The page's parts, as data for its templates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from dualmode.report.html.filtering import Filtering
from dualmode.report.tables.cases import after_time, case_columns
from dualmode.report.tables.columns import Column, filled, texts
from dualmode.report.tables.kernels import kernel_columns
from dualmode.report.tables.program import CONDITIONS, operation_columns, program_facts, span_columns
from dualmode.report.tables.steps import culprit_columns, ranked_columns, step_summary
from dualmode.report.tables.trace import trace_summary, trace_tables
from dualmode.results.groups import RowGroup
from dualmode.results.launches import Kernel
from dualmode.results.model import RunSet
from dualmode.results.programs import Program
from dualmode.results.repeats.times import ProgramTimes
from dualmode.text.phrases import format_count
from dualmode.text.units import format_duration_ns

_MOST_KERNELS = 300
_MOST_NOTEBOOK_STEPS, _MOST_NOTEBOOK_ROWS = 3, 15
_MOST_TRACE_LINES = 10
_TIMES_ADD = ("per run", "of the span", "launches")
_KERNELS_ADD = ("total", "time", "share", "launches")
# By a table's first header. NVTX ranges may lie inside each other, so their times do not add.
_TRACES_ADD = {"copy or memset": ("total", "count"), "API call": ("total", "share", "count"), "idle gap": ("idle gap",)}


@dataclass(frozen=True)
class ProgramSection:
    """`diagnosed` has an entry for each line of `columns`, or none."""

    program: Program
    summary: str
    columns: Sequence[Column]
    filtering: Filtering
    diagnosed: Sequence[Kernel]
    tables: list[tuple[Sequence[Column], Filtering]]


@dataclass(frozen=True)
class TimesSection:
    """`tables` are those of the kernels and copies, and of the kernels' shapes."""

    name: str
    facts: tuple[str, ...]
    span: Sequence[Column]
    tables: list[tuple[Sequence[Column], Filtering]]


def times_sections(results: RunSet) -> list[TimesSection]:
    return [_times_section(results.title_of(times), times) for times in results.timed_programs]


def _times_section(title: str, times: ProgramTimes) -> TimesSection:
    tables = [
        (
            operation_columns(lines[:_MOST_KERNELS], 72),
            Filtering(name, adds=_TIMES_ADD, left_out=max(len(lines) - _MOST_KERNELS, 0)),
        )
        for name, lines in (("times", times.operations), ("shapes", times.shapes))
        if lines
    ]
    return TimesSection(title, (program_facts(times), CONDITIONS), span_columns(times), tables)


def result_columns(group: RowGroup) -> list[Column]:
    """The terminal's columns, with whether each time can be trusted beside it."""
    columns = list(group.once(case_columns))
    if not any(column.kind == "key" for column in columns):
        columns.insert(0, texts("case", map(group.name, group.rows), kind="key"))
    kinds = [column.kind for column in columns]
    if "share" in kinds and "bottleneck" in kinds:  # where a table that scrolls sideways still shows it
        columns.insert(kinds.index("share") + 1, columns.pop(kinds.index("bottleneck")))
    if "rate" in kinds:  # a narrow screen keeps the first rate
        first = kinds.index("rate")
        columns[first] = replace(columns[first], spare=1)
    if group.timed:
        codes = (", ".join(dict.fromkeys(note.code for note in row.doubts)) for row in group.rows)
        after = after_time(columns)
        columns = [_without_statuses(column) if column.kind == "time" else column for column in columns]
        columns.insert(after, Column("trust", tuple(row.trust for row in group.rows), full=tuple(codes), kind="trust"))
    return columns


def _without_statuses(times: Column) -> Column:
    pairs = zip(times.cells, times.values or (), strict=True)
    return replace(times, cells=tuple("" if value is None else cell for cell, value in pairs))


def program_section(program: Program) -> ProgramSection:
    kernels, all_ns = program.launches.kernels, program.launches.known_ns
    shown, left_out = kernels[:_MOST_KERNELS], max(len(kernels) - _MOST_KERNELS, 0)
    if timeline := program.timeline:
        tables = [
            (each, Filtering(each[0].header, adds=_TRACES_ADD.get(each[0].header, ()), left_out=count))
            for each, count in trace_tables(timeline, 56, _MOST_TRACE_LINES if kernels else _MOST_KERNELS)
        ]
        filtering = Filtering("kernels", adds=_KERNELS_ADD, left_out=left_out)
        columns = () if program.is_typical_run else kernel_columns(shown, 72, all_ns)
        return ProgramSection(program, trace_summary(timeline), columns, filtering, [], tables)
    finding = texts("top finding", (kernel.diagnosis.headline for kernel in shown), spare=4, kind="prose")
    launches = format_count(program.launches.count, "launch", "launches")
    summary = launches + (f" in {format_duration_ns(all_ns)}" if all_ns else "")
    summary += f". {program.recording.tool} disturbs time, so these are not benchmark times"
    every = kernel_columns(shown, 40, all_ns)
    columns, hidden = [each for each in every if each.spare < 5], [each for each in every if each.spare >= 5]
    filtering = Filtering("kernels", [(each.header, each.cells) for each in hidden], _KERNELS_ADD, left_out)
    return ProgramSection(program, summary, [*columns, finding], filtering, shown, [])


def notebook_tables(results: RunSet) -> Iterator[tuple[str, str, Sequence[Column]]]:
    """Each with its title and the facts that go beside that."""
    for group in results.groups:
        facts = " · ".join(filter(None, (group.fixed_axes, group.fixed_conditions)))
        found = [(row, kernel) for row in group.rows for kernel in row.kernels]
        if group.timed or not found:
            yield group.title, facts, result_columns(group)
            continue
        rows, kernels = zip(*found[:_MOST_KERNELS], strict=True)
        cases = texts("case", (group.name(row) * (len(group.rows) > 1) for row in rows))
        findings = texts("top finding", (k.recording.traits.has_counters and k.diagnosis.headline for k in kernels))
        facts += " · one iteration under a profiler: these are not benchmark times"
        yield group.title, facts.lstrip(" ·"), filled([cases, *kernel_columns(kernels, 48), findings])
    for section in times_sections(results):
        yield section.name, ". ".join(section.facts), section.span
        yield from ((section.name, "", columns) for columns, _ in section.tables)
    for each in results.explained[:_MOST_NOTEBOOK_STEPS]:
        explanation = each.explanation
        columns = ranked_columns(explanation, explanation.rows[:_MOST_NOTEBOOK_ROWS], 40)
        yield each.title, step_summary(explanation), list(columns.values())
        for waste in explanation.wastes:
            yield waste.code, f"{waste.evidence} {waste.advice}", culprit_columns(waste.culprits[:3], 64)
    yield from ((part.program.name, part.summary, part.columns) for part in map(program_section, results.programs))
