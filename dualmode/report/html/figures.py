"""Which charts the page has."""

from collections.abc import Sequence
from dataclasses import dataclass

from dualmode.report.html.charts.chart import Chart
from dualmode.report.html.charts.depth import depth_chart
from dualmode.report.html.charts.roofline import roofline_chart
from dualmode.report.html.charts.samples import most_unsteady, samples_chart
from dualmode.report.html.charts.speedup import speedup_chart
from dualmode.report.html.charts.throughput import throughput_chart
from dualmode.report.tables.columns import Column
from dualmode.report.tables.studies import depth_columns, switch_columns
from dualmode.results.groups import full_name
from dualmode.results.model import RunSet
from dualmode.studies.depth import fit_depth
from dualmode.studies.switches import switch_points

_MOST_CLOCK_CHARTS = 4
_MOST_DEPTH_CHARTS = 12


@dataclass(frozen=True)
class Figure:
    """`subject` names the group, where there are several. `table` holds the chart's numbers."""

    chart: Chart
    subject: str = ""
    table: Sequence[Column] = ()
    table_title: str = ""


def page_figures(results: RunSet) -> list[Figure]:
    found, groups = [], results.groups
    for group in groups:
        subject, switches, depths = group.title * (len(groups) > 1), group.once(switch_points), group.once(fit_depth)
        drawn_by_depth = len(depths) == len(group.varying) == 1
        if not drawn_by_depth and (chart := throughput_chart(group, switches)):
            found.append(Figure(chart, subject, switch_columns(switches), "Where the kernel changes"))
        found += [Figure(chart, subject) for chart in [speedup_chart(group)] if chart]
        found += [Figure(depth_chart(depth), subject, depth_columns(depth)) for depth in depths[:_MOST_DEPTH_CHARTS]]
    gpus = dict.fromkeys(group.rows[0].gpu for group in groups)
    for gpu in gpus:
        if chart := roofline_chart([group for group in groups if group.rows[0].gpu == gpu]):
            found.append(Figure(chart, (gpu or "") * (len(gpus) > 1)))
    unsteady = most_unsteady(results.rows, _MOST_CLOCK_CHARTS)
    moved = [(group, row) for group in groups for row in group.rows if row in unsteady]
    charts = (samples_chart(row, f"Samples and clock: {full_name(groups, group, row)}") for group, row in moved)
    return found + [Figure(chart) for chart in charts if chart]
