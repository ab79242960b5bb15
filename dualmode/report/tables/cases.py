"""The main table: a line for each of a group's rows."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from dualmode.report.tables.columns import Column, filled, numbers, texts
from dualmode.report.tables.kernels import bottleneck_column
from dualmode.results.groups import CONDITIONS, RowGroup, value_text
from dualmode.results.row import AUTOTUNED, Row
from dualmode.results.winners import Winners
from dualmode.runs.records import Value
from dualmode.text.units import (
    JOULES,
    format_margin,
    format_number,
    format_percent,
    format_scaled,
    format_speedup,
    format_time,
    format_whole,
    supported_digits,
)

_STANDING_LEGENDS = {
    "tied": "tied: it cannot be told from the best row of its problem",
    "unlike": "unlike: it had another timer or cache state than the best row",
}


def case_columns(group: RowGroup) -> Sequence[Column]:
    return filled(
        (
            *_identity(group),
            *_time(group),
            *_speedup(group),
            _standings(group),
            *_rates(group),
            *_error(group),
            *_context(group),
        )
    )


def _identity(group: RowGroup) -> Iterator[Column]:
    yield texts("label", (row.spec.label for row in group.rows), spare=3, kind="key")
    for axis in group.varying:
        yield _user_column(axis, [row.axes.get(axis) for row in group.rows], 0, "key")
    if group.has_variants:
        yield texts("variant", (row.variant for row in group.rows), kind="key")
    if "regime" in group.varying_conditions:
        yield texts("regime", (row.regime for row in group.rows), kind="key")


def _time(group: RowGroup) -> Iterator[Column]:
    rows = group.rows
    yield time_column("time", rows, kind="time")
    margins = tuple(format_margin(*row.time) if row.time else "" for row in rows)
    widths = tuple(row.time.half_width if row.time and row.time.low is not None else None for row in rows)
    bounds = tuple(interval_text(row) for row in rows)
    yield Column("95% CI", margins, widths, spare=1, full=bounds, kind="margin")


def time_column(header: str, rows: Sequence[Row], kind: str = "") -> Column:
    times = tuple(format_time(*row.time) if row.time else _instead_of_time(row) for row in rows)
    return Column(header, times, tuple(row.time and row.time.value for row in rows), kind=kind)


def _instead_of_time(row: Row) -> str:
    return row.status if row.status != "ok" else "none" if row.measurement else ""


def interval_text(row: Row) -> str:
    if row.time is None or row.time.low is None or row.time.high is None:
        return ""
    _, low, high = row.time
    return f"{format_time(low, low, high)} to {format_time(high, low, high)}"


def rates_text(row: Row) -> str:
    rates = ((row.tflops, "TFLOP/s"), (row.gbps, "GB/s"))
    return ", ".join(f"{format_number(value)} {unit}" for value, unit in rates if value)


def after_time(columns: Sequence[Column]) -> int:
    """The place for a column that says whether to trust the time."""
    return max(index for index, column in enumerate(columns) if column.kind in ("time", "margin")) + 1


def doubt_flags(lines: Iterable[Iterable[Row]]) -> Column:
    """A mark for each line that rests on a doubtful row."""
    flags = texts("", ("!" * any(row.doubts for row in rows if row.time) for rows in lines), kind="flag")
    return replace(flags, legend="! a warning puts this time in doubt: see the notes")


def _speedup(group: RowGroup) -> Iterator[Column]:
    baselines = {(row.spec.id, row.speedup.baseline) for row in group.rows if row.speedup}
    cells = tuple(
        format_speedup(*row.speedup.interval) if row.speedup else "base" * ((row.spec.id, row.variant) in baselines)
        for row in group.rows
    )
    yield Column("speed-up", cells, tuple(row.speedup.interval.value if row.speedup else None for row in group.rows))
    yield texts("verdict", (row.speedup and row.speedup.verdict for row in group.rows), spare=1, kind="verdict")


def _standings(group: RowGroup) -> Column:
    """Of two variants, the verdict says as much."""
    winners = group.once(Winners)
    found = list(map(winners.standing, group.rows))
    spare = 1 if winners.configurations or any(len(contest.rows) > 2 for contest in winners.contested) else 10
    marks = texts("standing", (standing != "slower" and standing for standing in found), spare, "verdict")
    return replace(marks, legend="; ".join(text for mark, text in _STANDING_LEGENDS.items() if mark in found))


def _rates(group: RowGroup) -> Iterator[Column]:
    rates = {"TFLOP/s": [row.tflops for row in group.rows], "GB/s": [row.gbps for row in group.rows]}
    # A rate is as certain as its time, but three digits are enough to read it by.
    digits = [min(3, supported_digits(*row.time)) if row.time else 3 for row in group.rows]
    for header, spare in zip(sorted(rates, reverse=not group.memory_bound), (1, 9), strict=True):
        yield Column(header, tuple(map(format_number, rates[header], digits)), tuple(rates[header]), spare, kind="rate")
    yield numbers(
        "of peak", (row.roofline and row.roofline.peak_pct for row in group.rows), format_percent, spare=2, kind="share"
    )
    if len({row.roofline.bound for row in group.rows if row.roofline}) > 1:
        yield texts("roof", (row.roofline and row.roofline.bound for row in group.rows), spare=8)


def _error(group: RowGroup) -> Iterator[Column]:
    checks = [row.check for row in group.rows]
    yield numbers("RMS error", (check and check.rms_error for check in checks), format_error, spare=2)
    yield numbers("× reference's", (check and check.ratio for check in checks), format_error_ratio, spare=5)


def format_error(error: float) -> str:
    return f"{error:.1e}".replace("e-0", "e-").replace("e+0", "e") if error else "0"


def format_error_ratio(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio < 10 else f"{ratio:,.0f}" if ratio < 1e5 else format_error(ratio)


def _context(group: RowGroup) -> Iterator[Column]:
    rows = group.rows
    sustained = any(row.regime == "sustained" for row in rows)
    yield numbers("MHz", (row.clock_mhz for row in rows), format_whole, spare=2 if sustained else 7)
    if sustained:
        yield numbers("power", (row.telemetry.power_w for row in rows), lambda watts: f"{watts:.0f} W", spare=5)
        energies = (row.timed and row.timed.joules_per_launch for row in rows)
        yield numbers("energy", energies, lambda joules: format_scaled(joules, JOULES), spare=7)
    for name in ("timer", "cache", "check"):
        if name in group.varying_conditions:
            yield texts(name, map(CONDITIONS[name][0], rows), spare=1)
    yield numbers("kernels", (row.kernel_time_us for row in rows), format_time, spare=4)
    yield numbers("alone", (row.timed and row.timed.alone_time_us for row in rows), format_time, spare=1)
    yield numbers("eager", (row.timed and row.timed.eager_time_us for row in rows), format_time, spare=6)
    yield numbers("nsys", (row.profiled_us("trace") for row in rows), format_time, spare=5)
    yield numbers("ncu", (row.profiled_us("counters") for row in rows), format_time, spare=6)
    yield numbers("occupancy", (row.counter("achieved_occupancy_pct") for row in rows), format_percent, spare=4)
    yield texts("top stall", (row.counter("top_stall") for row in rows), spare=11)
    yield bottleneck_column([row.lead for row in rows], spare=3)
    for key in dict.fromkeys(key for row in rows for key in row.info):
        values = [row.info.get(key) for row in rows]
        if key == AUTOTUNED or len(set(values) - {None}) > 1:
            yield _user_column(key, values, 10, "info")


def _user_column(header: str, values: list[Value | None], spare: int, kind: str) -> Column:
    cells = tuple("" if value is None else value_text(value) for value in values)
    if any(isinstance(value, str | bool) for value in values):
        return Column(value_text(header), cells, spare=spare, kind=kind)
    return Column(value_text(header), cells, tuple(None if v is None else float(v) for v in values), spare, kind=kind)
