"""How one row was measured, as named lines of text."""

from collections.abc import Iterator

from dualmode.report.tables.breakdown import breakdown_summary
from dualmode.report.tables.cases import format_error, format_error_ratio, interval_text, rates_text
from dualmode.results.groups import value_text
from dualmode.results.row import Row, Scatter
from dualmode.runs.records import Check, Measurement, Samples
from dualmode.text.phrases import format_count
from dualmode.text.units import JOULES, format_percent, format_scaled, format_speedup, format_time


def measurement_facts(row: Row) -> list[tuple[str, str]]:
    return [(name, text) for name, text in _facts(row) if text]


def _facts(row: Row) -> Iterator[tuple[str, str]]:
    yield "case", " ".join(f"{axis}={value_text(value)}" for axis, value in row.spec.params.items())
    if row.timed and row.samples and row.time and row.scatter:
        yield "median", format_time(*row.time) + (f", 95% interval {bounds}" if (bounds := interval_text(row)) else "")
        yield from _method(row.timed, row.samples, row.scatter)
        yield "kernels", breakdown_summary(row) if row.breakdown else ""
    yield "rate", rates_text(row) + (f". {row.roofline.description}" if row.roofline else "")
    if speedup := row.speedup:
        value, low, high = speedup.interval
        bounds = f" ({format_speedup(low, low, high)} to {format_speedup(high, low, high)})" if low else ""
        yield "speed-up", f"{format_speedup(value, low, high)}{bounds} over {speedup.baseline}: {speedup.verdict}"
    if row.cache:
        copies = row.measurement.copies if row.measurement else None
        rotation = f", {format_count(copies, 'set')} of buffers" if copies else ""
        rotation += ", and the L2 emptied before each block" * bool(row.measurement and row.measurement.evicted)
        yield "cache", f"{row.cache}{rotation}. {row.cache_proof or ''}".rstrip(". ")
    if row.measurement:
        yield from _state(row, row.measurement)


def _method(measurement: Measurement, samples: Samples, scatter: Scatter) -> Iterator[tuple[str, str]]:
    blocks = (
        f"{format_count(len(samples.time_us), 'block')} of {format_count(samples.launches_each, 'launch', 'launches')}"
    )
    spread = f"spread {format_percent(scatter.spread_pct)}, {format_count(len(scatter.outliers), 'outlier')}"
    yield "timing", f"{blocks}, {measurement.regime}, {measurement.timer} timer"
    yield "samples", f"mean {format_time(scatter.mean_us)}, {spread}"
    yield "host's launch", format_time(measurement.host_launch_us)
    yield "in a Python loop", format_time(measurement.eager_time_us)
    yield "one launch alone", format_time(measurement.alone_time_us)


def _state(row: Row, measurement: Measurement) -> Iterator[tuple[str, str]]:
    if check := measurement.check:
        yield "check", _check_text(check)
    if row.samples:
        readings = [(row.clock_mhz, "MHz"), (row.telemetry.power_w, "W"), (row.telemetry.temperature_c, "°C")]
        yield "GPU", ", ".join(f"{value:,.0f} {unit}" for value, unit in readings if value)
        yield "throttled by", ", ".join(row.telemetry.throttle_reasons)
        yield "energy a launch", format_scaled(measurement.joules_per_launch, JOULES)
    yield from ((key, value_text(value)) for key, value in measurement.info.items())


def _check_text(check: Check) -> str:
    parts = []
    if check.rms_error is not None:
        ratio = f", {format_error_ratio(check.ratio)} times the reference's own" if check.ratio is not None else ""
        parts.append(f"RMS error {format_error(check.rms_error)}{ratio}")
    if check.error is not None and check.tolerance is not None:
        parts.append(f"largest error {check.error:.2g}, tolerance {check.tolerance:.2g}")
    return f"{check.verdict}: {'; '.join(parts)}" if parts else check.verdict
