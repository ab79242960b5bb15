"""The page's parts, as data for its templates."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dualmode.diagnosis.findings import KernelDiagnosis
from dualmode.exports import Export
from dualmode.report.html.charts.chart import Chart
from dualmode.report.html.charts.depth import depth_chart, depth_columns
from dualmode.report.html.charts.roofline import roofline_chart
from dualmode.report.html.charts.samples import most_unsteady, samples_chart
from dualmode.report.html.charts.speedup import speedup_chart
from dualmode.report.html.charts.throughput import throughput_chart
from dualmode.report.tables.cases import after_time, case_columns, trust
from dualmode.report.tables.columns import Column, filled, names, numbers, texts
from dualmode.report.tables.kernels import Kernel, by_kernel, kernel_columns, row_kernels, total_ns
from dualmode.report.tables.trace import trace_summary, trace_tables
from dualmode.results.groups import RowGroup, full_name
from dualmode.results.lanes import Lanes, timeline_lanes
from dualmode.results.model import RunSet
from dualmode.results.timeline import summarise
from dualmode.studies.sweep import Studies, study
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count
from dualmode.text.units import format_duration_ns

_MOST_KERNELS = 300
_MOST_TRACE_LINES = 10
_MOST_CLOCK_CHARTS = 4
_MOST_DEPTH_CHARTS = 12


@dataclass(frozen=True)
class Figure:
    """`subject` names the group, where there are several. `table` holds the chart's numbers."""

    chart: Chart
    subject: str = ""
    table: Sequence[Column] = ()
    table_title: str = ""


@dataclass(frozen=True)
class Program:
    """A profile that belongs to no case. `diagnoses` has an entry for each line of `columns`, or none."""

    name: str
    tool: str
    summary: str
    columns: Sequence[Column]
    left_out: int
    diagnoses: list[tuple[Kernel, KernelDiagnosis]]
    lanes: Lanes | None
    tables: list[tuple[Sequence[Column], int]]


def result_columns(group: RowGroup) -> list[Column]:
    """The terminal's columns, with whether each time can be trusted beside it."""
    columns = list(case_columns(group))
    if not any(column.kind == "key" for column in columns):
        columns.insert(0, texts("case", map(group.name, group.rows), kind="key"))
    kinds = [column.kind for column in columns]
    if "share" in kinds and "bottleneck" in kinds:  # where a table that scrolls sideways still shows it
        columns.insert(kinds.index("share") + 1, columns.pop(kinds.index("bottleneck")))
    if group.timed:
        codes = (", ".join(dict.fromkeys(n.code for n in row.time_notes if n.level != "info")) for row in group.rows)
        after = after_time(columns)
        columns = [_without_statuses(column) if column.kind == "time" else column for column in columns]
        columns.insert(after, Column("trust", tuple(map(trust, group.rows)), full=tuple(codes), kind="trust"))
    return columns


def _without_statuses(times: Column) -> Column:
    pairs = zip(times.cells, times.values or (), strict=True)
    return replace(times, cells=tuple("" if value is None else cell for cell, value in pairs))


def trust_counts(merged: RunSet) -> list[tuple[str, int]]:
    return Counter[str](map(trust, merged.rows)).most_common()


def figures(merged: RunSet, groups: list[RowGroup]) -> list[Figure]:
    found = []
    for group in groups:
        subject, studies = group.title * (len(groups) > 1), study(merged, group)
        drawn_by_depth = len(studies.depths) == len(group.varying) == 1
        if not drawn_by_depth and (chart := throughput_chart(group, studies.switches)):
            found.append(Figure(chart, subject, _switch_columns(studies), "Where the kernel changes"))
        found += [Figure(chart, subject) for chart in [speedup_chart(group)] if chart]
        depths = studies.depths[:_MOST_DEPTH_CHARTS]
        found += [Figure(depth_chart(depth), subject, depth_columns(depth)) for depth in depths]
    gpus = dict.fromkeys(group.rows[0].gpu for group in groups)
    for gpu in gpus:
        if chart := roofline_chart([group for group in groups if group.rows[0].gpu == gpu]):
            found.append(Figure(chart, (gpu or "") * (len(gpus) > 1)))
    unsteady = most_unsteady(merged.rows, _MOST_CLOCK_CHARTS)
    moved = [(group, row) for group in groups for row in group.rows if row in unsteady]
    charts = (samples_chart(row, f"Samples and clock: {full_name(groups, group, row)}") for group, row in moved)
    return found + [Figure(chart) for chart in charts if chart]


def program(merged: RunSet, name: str, export: Export) -> Program:
    kernels = by_kernel(export, merged.launch_columns)
    shown, left_out = kernels[:_MOST_KERNELS], max(len(kernels) - _MOST_KERNELS, 0)
    all_ns = total_ns(kernels)
    if export.tool == "nsys":
        timeline = summarise(export)
        tables = trace_tables(timeline, 56, _MOST_TRACE_LINES if kernels else _MOST_KERNELS)
        columns = kernel_columns(shown, 72, all_ns)
        return Program(name, "nsys", trace_summary(timeline), columns, left_out, [], timeline_lanes(export), tables)
    diagnoses = [(kernel, kernel.diagnosis()) for kernel in shown]
    finding = texts("top finding", (diagnosis.headline for _, diagnosis in diagnoses), spare=4, kind="prose")
    launches = format_count(export.launches["launches"].sum(), "launch", "launches")
    summary = launches + (f" in {format_duration_ns(all_ns)}" if all_ns else "")
    summary += ". ncu disturbs time, so these are not benchmark times"
    columns = [column for column in kernel_columns(shown, 40, all_ns) if column.spare < 5]
    return Program(name, "ncu", summary, [*columns, finding], left_out, diagnoses, None, [])


def notebook_tables(merged: RunSet, groups: list[RowGroup]) -> Iterator[tuple[str, str, Sequence[Column]]]:
    """Each with its title and the facts that go beside that."""
    for group in groups:
        facts = " · ".join(filter(None, (group.fixed_axes, group.fixed_conditions)))
        found = [(row, kernel) for row in group.rows for kernel in row_kernels(row, merged.launch_columns)]
        if group.timed or not found:
            yield group.title, facts, result_columns(group)
            continue
        rows, kernels = zip(*found[:_MOST_KERNELS], strict=True)
        cases = texts("case", (group.name(row) * (len(group.rows) > 1) for row in rows))
        findings = texts("top finding", (k.export.tool == "ncu" and k.diagnosis().headline for k in kernels))
        facts += " · one iteration under a profiler: these are not benchmark times"
        yield group.title, facts.lstrip(" ·"), filled([cases, *kernel_columns(kernels, 48), findings])
    for name, export in merged.programs:
        found_program = program(merged, name, export)
        yield name, found_program.summary, found_program.columns


def _switch_columns(studies: Studies) -> Sequence[Column]:
    found = [(sweep, switch) for sweep in studies.switches.sweeps for switch in sweep.switches]
    if not found:
        return ()
    several = len({sweep.context.title for sweep, _ in found}) > 1

    def short(kernels: str) -> str:
        return " + ".join(short_name(name, 52) for name in kernels.split(" + "))

    return filled(
        (
            texts("series", (sweep.context.title * several for sweep, _ in found)),
            numbers("after", (switch.before.size for _, switch in found), "{:.0f}".format),
            numbers("from", (switch.after.size for _, switch in found), "{:.0f}".format),
            names("the kernel is", (switch.after.kernels for _, switch in found), short),
        )
    )
