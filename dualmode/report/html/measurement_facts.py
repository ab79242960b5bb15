"""How one row was measured, as named lines of text."""

from collections.abc import Iterator

from dualmode.report.tables.breakdown import breakdown_summary
from dualmode.report.tables.cases import format_error, format_error_ratio, interval_text, rates_text
from dualmode.results.cache_proof import hit_rate_remark
from dualmode.results.clocks import clock_remark, power_remark, throttling_remark
from dualmode.results.groups import value_text
from dualmode.results.other_times import eager_remark, host_remark, traced_remark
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
        yield from _other_times(row, row.timed)
    yield "rate", _sentences(rates_text(row), row.roofline.description if row.roofline else "")
    if speedup := row.speedup:
        value, low, high = speedup.interval
        bounds = f" ({format_speedup(low, low, high)} to {format_speedup(high, low, high)})" if low else ""
        yield "speed-up", f"{format_speedup(value, low, high)}{bounds} over {speedup.baseline}: {speedup.verdict}"
    if row.cache:
        copies = row.measurement.copies if row.measurement else None
        rotation = f", {format_count(copies, 'set')} of buffers" if copies else ""
        rotation += ", and L2 is emptied before each block" * bool(row.measurement and row.measurement.evicted)
        hits = hit_rate_remark(row.captures.get("counters")) if row.cache == "cold" else ""
        yield "cache", _sentences(row.cache + rotation, str(row.cache_proof or ""), hits)
    if row.measurement:
        yield from _state(row, row.measurement)


def _method(measurement: Measurement, samples: Samples, scatter: Scatter) -> Iterator[tuple[str, str]]:
    blocks = format_count(len(samples.time_us), "timed block")
    launches = format_count(samples.launches_each, "launch", "launches")
    spread = f"spread {format_percent(scatter.spread_pct)}, {format_count(len(scatter.outliers), 'outlier')}"
    yield "timing", f"{blocks} of {launches}, {measurement.regime}, {measurement.timer} timer"
    if measurement.heat:
        earlier = format_count(len(measurement.heat.time_us), "earlier block")
        yield "confirmed", f"These are fresh samples. The {earlier} only chose the variants to time again."
    yield "samples", f"mean {format_time(scatter.mean_us)}, {spread}"


def _other_times(row: Row, measurement: Measurement) -> Iterator[tuple[str, str]]:
    yield "host time per call", _sentences(format_time(measurement.host_launch_us), host_remark(row))
    yield "in a Python loop", _sentences(format_time(measurement.eager_time_us), eager_remark(row))
    if measurement.alone_time_us is not None:
        yield "one launch alone", f"{format_time(measurement.alone_time_us)}. In the median, the launches overlap."
    if row.breakdown:
        yield "kernels", _sentences(breakdown_summary(row), traced_remark(row))


def _state(row: Row, measurement: Measurement) -> Iterator[tuple[str, str]]:
    if check := measurement.check:
        yield "check", _check_text(check)
    if row.samples:
        highest_mhz = row.machine.device.max_sm_clock_mhz if row.machine else None
        clock = f"{row.clock_mhz:,.0f} MHz, measured on the device" if row.clock_mhz else ""
        yield "SM clock", _sentences(clock, clock_remark(measurement, highest_mhz))
        readings = [(row.telemetry.power_w, "W"), (row.telemetry.temperature_c, "°C")]
        state = ", ".join(f"{value:,.0f} {unit}" for value, unit in readings if value)
        yield "GPU", _sentences(state, power_remark(measurement))
        yield "throttling", throttling_remark(measurement, highest_mhz, [note.code for note in row.notes])
        yield "energy per launch", format_scaled(measurement.joules_per_launch, JOULES)
    yield from ((key, value_text(value)) for key, value in row.info.items())


def _sentences(figure: str, *remarks: str) -> str:
    return f"{figure}. {' '.join(filter(None, remarks))}" if figure and any(remarks) else figure


def _check_text(check: Check) -> str:
    parts = []
    if check.rms_error is not None:
        ratio = (
            f", {format_error_ratio(check.ratio)} times the reference's own error" if check.ratio is not None else ""
        )
        parts.append(f"RMS error {format_error(check.rms_error)}{ratio}")
    if check.error is not None and check.tolerance is not None:
        parts.append(f"largest error {check.error:.2g}, tolerance {check.tolerance:.2g}")
    return f"{check.verdict}: {'; '.join(parts)}" if parts else check.verdict
