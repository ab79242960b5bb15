"""Throughput against the swept axis, with the switch points."""

from collections.abc import Callable, Iterator, Sequence

from dualmode.report.html.charts.chart import Chart, Spec, axis, hover_text, series, swept_axis
from dualmode.report.tables.cases import rates_text
from dualmode.results.groups import RowGroup
from dualmode.results.join import Row
from dualmode.studies.sweep import switch_remarks
from dualmode.studies.switches import Point, SwitchPoints
from dualmode.text.kernel_names import short_name
from dualmode.text.units import format_percent, format_time

_MOST_LINES = 10
_CROWDED = 25

Reading = Callable[[Row], float | None]


def throughput_chart(group: RowGroup, switches: SwitchPoints) -> Chart | None:
    """Lines along the axis with the most values. A list of unrelated shapes is drawn against each one's work."""
    unit, rate = _measure(group)
    rows = [row for row in group.rows if rate(row)]
    swept = _swept(group, rows)
    if swept is None:
        return None
    lines = _lines(rows, lambda row: group.name(row, without=swept))
    rates = [rate(row) or 0 for row in rows]
    y_axis = (
        axis(unit, type="log", dtick=1)
        if unit == "µs" and max(rates) > 50 * min(rates)
        else axis(unit, rangemode="tozero")
    )
    title = "Time" if unit == "µs" else "Throughput"
    if len(lines) <= _MOST_LINES and len(rows) >= 2 * len(lines):
        traces = _traces(group, lines, lambda row: float(row.axes[swept]), rate, "lines+markers")
        traces += _marks(rows, swept, rate, switches)
        x_axis, title = swept_axis(swept, [float(row.axes[swept]) for row in rows]), f"{title} by {swept}"
    elif unit != "µs" and len({_work(row, unit) for row in rows}) > 2:
        lines = _lines(rows, lambda row: f"{row.variant} {row.measurement.regime if row.measurement else ''}")
        traces = _traces(group, lines, lambda row: _work(row, unit), rate, "markers")
        x_axis = axis("bytes a launch" if unit == "GB/s" else "FLOP a launch", type="log", exponentformat="SI")
        title = f"{title} by the size of the problem"
    else:
        return None
    traces[0]["showlegend"] = len(lines) > 1
    return Chart(title, traces, {"xaxis": x_axis, "yaxis": y_axis}, tuple(switch_remarks(switches)))


def row_hover(name: str, row: Row) -> str:
    return hover_text(
        name,
        format_time(*row.time) if row.time else "",
        rates_text(row),
        f"{format_percent(row.roofline.peak_pct)} of the {row.roofline.bound} roof" if row.roofline else "",
        *map(short_name, row.kernels[:3]),
    )


def _measure(group: RowGroup) -> tuple[str, Reading]:
    if any(row.gbps for row in group.rows) and (group.memory_bound or not any(row.tflops for row in group.rows)):
        return "GB/s", lambda row: row.gbps
    if any(row.tflops for row in group.rows):
        return "TFLOP/s", lambda row: row.tflops
    return "µs", lambda row: row.time.value if row.time else None


def _work(row: Row, unit: str) -> float | None:
    return row.work.bytes if unit == "GB/s" else row.work.flops


def _swept(group: RowGroup, rows: Sequence[Row]) -> str | None:
    values = {name: {row.axes.get(name) for row in rows} for name in group.varying}
    numeric = [name for name, found in values.items() if len(found) > 1 and all(type(v) in (int, float) for v in found)]
    return max(numeric, key=lambda name: len(values[name]), default=None)


def _lines(rows: Sequence[Row], name: Callable[[Row], str]) -> dict[str, list[Row]]:
    lines: dict[str, list[Row]] = {}
    for row in rows:
        lines.setdefault(name(row), []).append(row)
    return lines


def _traces(group: RowGroup, lines: dict[str, list[Row]], x: Reading, y: Reading, mode: str) -> list[Spec]:
    traces = []
    for number, (name, found) in enumerate(lines.items()):
        line = sorted(found, key=lambda row: x(row) or 0)
        hover = [row_hover(group.name(row), row) for row in line]
        traces.append(series(number, name, list(map(x, line)), list(map(y, line)), hover, mode))
    return traces


def _marks(rows: Sequence[Row], swept: str, rate: Reading, switches: SwitchPoints) -> Iterator[Spec]:
    drawn = {(row.axes[swept], row.time.value): rate(row) for row in rows if row.time}
    kinds: dict[tuple[str, str], list[Point]] = {
        ("another kernel from here", "circle-open"): [s.after for sweep in switches.sweeps for s in sweep.switches],
        ("cliff", "triangle-down-open"): [cliff.after for sweep in switches.sweeps for cliff in sweep.cliffs],
    }
    for (name, symbol), points in kinds.items():
        if keys := [key for point in points if (key := (point.size, point.time_us)) in drawn]:
            size, width = (16, 1.2) if len(keys) <= _CROWDED else (9, 0.6)
            marker = {"symbol": symbol, "size": size, "color": "var(--text)", "line": {"width": width}}
            x, y = [key[0] for key in keys], [drawn[key] for key in keys]
            yield {"name": name, "x": x, "y": y, "mode": "markers", "marker": marker, "hoverinfo": "skip"}
