"""How one row was measured, as named lines of text."""

from collections.abc import Iterator
from statistics import fmean

from dualmode.report.tables.cases import interval_text, rates_text
from dualmode.results.cache_proof import prove_cache
from dualmode.results.groups import value_text
from dualmode.results.join import Row
from dualmode.runs.records import Measurement, Samples
from dualmode.statistics import outliers, spread
from dualmode.text.phrases import format_count
from dualmode.text.units import JOULES, format_percent, format_scaled, format_speedup, format_time


def measurement_facts(row: Row) -> list[tuple[str, str]]:
    return [(name, text) for name, text in _facts(row) if text]


def _facts(row: Row) -> Iterator[tuple[str, str]]:
    yield "case", " ".join(f"{axis}={value_text(value)}" for axis, value in row.spec.params.items())
    if row.measurement and row.samples and row.time:
        yield "median", format_time(*row.time) + (f", 95% interval {bounds}" if (bounds := interval_text(row)) else "")
        yield from _method(row.measurement, row.samples)
    yield "rate", rates_text(row) + (f". {row.roofline.description}" if row.roofline else "")
    if speedup := row.speedup:
        value, low, high = speedup.interval
        bounds = f" ({format_speedup(low, low, high)} to {format_speedup(high, low, high)})" if low else ""
        yield "speed-up", f"{format_speedup(value, low, high)}{bounds} over {speedup.baseline}: {speedup.verdict}"
    if row.cache:
        copies = row.measurement.copies if row.measurement else None
        rotation = f", {format_count(copies, 'set')} of buffers" if copies else ""
        yield "cache", f"{row.cache}{rotation}. {prove_cache(row) or ''}".rstrip(". ")
    if row.measurement:
        yield from _state(row, row.measurement)


def _method(measurement: Measurement, samples: Samples) -> Iterator[tuple[str, str]]:
    times = samples.time_us
    blocks = f"{format_count(len(times), 'block')} of {format_count(samples.launches_each, 'launch', 'launches')}"
    scatter = f"spread {format_percent(100 * spread(times))}, {format_count(len(outliers(times)), 'outlier')}"
    yield "timing", f"{blocks}, {measurement.regime}, {measurement.timer} timer"
    yield "samples", f"mean {format_time(fmean(times))}, {scatter}"
    yield "host's launch", format_time(measurement.host_launch_us)


def _state(row: Row, measurement: Measurement) -> Iterator[tuple[str, str]]:
    if check := measurement.check:
        known_error = check.error is not None and check.tolerance is not None
        yield (
            "check",
            check.verdict + (f": error {check.error:.2g}, tolerance {check.tolerance:.2g}" if known_error else ""),
        )
    if row.samples:
        nvml = measurement.telemetry
        readings = [(row.clock_mhz, "MHz"), (nvml and nvml.power_w, "W"), (nvml and nvml.temperature_c, "°C")]
        yield "GPU", ", ".join(f"{value:,.0f} {unit}" for value, unit in readings if value)
        yield "throttled by", ", ".join(nvml.throttle_reasons if nvml else ())
        yield "energy a launch", format_scaled(measurement.joules_per_launch, JOULES)
    yield from ((key, value_text(value)) for key, value in measurement.info.items())
