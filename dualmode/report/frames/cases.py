"""The frame of report.csv."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import fmean

import pandas as pd

from dualmode.report.frames.kernels import FURTHER_COUNTERS, MAIN_COUNTERS, with_whole_numbers
from dualmode.results.cache_proof import prove_cache
from dualmode.results.counters import COUNTERS
from dualmode.results.join import Row
from dualmode.results.launches import LaunchColumns
from dualmode.runs.records import Measurement, Purpose, Samples, Telemetry, Value
from dualmode.statistics import outliers, spread

Cell = Callable[[Row], object]


def _measured(read: Callable[[Measurement], object]) -> Cell:
    return lambda row: read(row.measurement) if row.measurement else None


def _timed(read: Callable[[Measurement], object]) -> Cell:
    """Empty for a row that is not `ok`, whatever its record holds."""
    return lambda row: read(row.measurement) if row.measurement and row.samples else None


def _sampled(read: Callable[[Samples], object]) -> Cell:
    return lambda row: read(row.samples) if row.samples else None


def _nvml(read: Callable[[Telemetry], object]) -> Cell:
    return _timed(lambda m: read(m.telemetry) if m.telemetry else None)


def _profiled_us(purpose: Purpose) -> Cell:
    return lambda row: row.captures[purpose].time_us if purpose in row.captures else None


_LEADING: Mapping[str, Cell] = {"workload": lambda row: row.spec.workload, "variant": lambda row: row.variant or None}
_MAIN: Mapping[str, Cell] = {
    "status": lambda row: row.status,
    "time_us": lambda row: row.time and row.time.value,
    "time_ci_low_us": lambda row: row.time and row.time.low,
    "time_ci_high_us": lambda row: row.time and row.time.high,
    "iterations": _sampled(lambda samples: samples.launches),
    "timer": _measured(lambda m: m.timer),
    "regime": _measured(lambda m: m.regime),
    "cache": lambda row: row.cache,
    "sm_clock_mhz": lambda row: row.clock_mhz,
    "tflops": lambda row: row.tflops,
    "gbps": lambda row: row.gbps,
    "peak_pct": lambda row: row.roofline and row.roofline.peak_pct,
    "check": lambda row: row.check and row.check.verdict,
    "nsys_time_us": _profiled_us("trace"),
    "ncu_time_us": _profiled_us("counters"),
    "notes": lambda row: " | ".join(" ".join(str(note).split()) for note in row.notes) or None,
}
_FURTHER: Mapping[str, Cell] = {
    "label": lambda row: row.spec.label,
    "time_mean_us": _sampled(lambda samples: fmean(samples.time_us)),
    "spread_pct": _sampled(lambda samples: 100 * spread(samples.time_us)),
    "samples": _sampled(lambda samples: len(samples.time_us)),
    "outliers": _sampled(lambda samples: len(outliers(samples.time_us))),
    "host_launch_us": _timed(lambda m: m.host_launch_us),
    "nvml_sm_clock_mhz": _nvml(lambda nvml: nvml.sm_clock_mhz),
    "power_w": _nvml(lambda nvml: nvml.power_w),
    "temperature_c": _nvml(lambda nvml: nvml.temperature_c),
    "throttle_reasons": _nvml(lambda nvml: " + ".join(nvml.throttle_reasons) or None),
    "joules_per_launch": _timed(lambda m: m.joules_per_launch),
    "copies": _measured(lambda m: m.copies),
    "cache_read_bytes": lambda row: (proof := prove_cache(row)) and proof.read_bytes,
    "check_error": lambda row: row.check and row.check.error,
    "speedup": lambda row: row.speedup and row.speedup.interval.value,
    "speedup_ci_low": lambda row: row.speedup and row.speedup.interval.low,
    "speedup_ci_high": lambda row: row.speedup and row.speedup.interval.high,
    "verdict": lambda row: row.speedup and row.speedup.verdict,
    "baseline": lambda row: row.speedup and row.speedup.baseline,
    "flops": lambda row: row.work.flops,
    "declared_bytes": lambda row: row.work.bytes,
    "bound": lambda row: row.roofline and row.roofline.bound,
    "kernels": lambda row: " + ".join(row.kernels) or None,
    "host": lambda row: row.machine and row.machine.host,
    "gpu": lambda row: row.gpu,
    "case_id": lambda row: row.spec.id,
}
SAMPLE_COLUMNS = {"time_us": float, "at_s": float, "sm_clock_mhz": float, "launches": int, "outlier": bool}
_FIXED = frozenset((*_LEADING, *_MAIN, *MAIN_COUNTERS, *_FURTHER, *FURTHER_COUNTERS, *SAMPLE_COLUMNS, "run"))
_WHOLE = ("iterations", "samples", "outliers", "copies", "cache_read_bytes")
_TEXT = {
    *("workload", "variant", "status", "timer", "regime", "cache", "check", "notes", "label", "throttle_reasons"),
    *("verdict", "baseline", "bound", "kernels", "host", "gpu", "case_id", "bottleneck"),
    *(name for name, counter in COUNTERS.items() if counter.unit == "text"),
}


def case_frame(rows: Sequence[Row], launch_columns: LaunchColumns) -> pd.DataFrame:
    axes = [row.axes for row in rows]
    infos = [row.measurement.info if row.measurement else {} for row in rows]
    counters = [launch_columns.case_counters(row.captures.get("counters")) for row in rows]
    axis_names = axis_columns(rows)
    info_names = _column_names(infos, "info_", {*_FIXED, *axis_names.values()})

    def cells(table: Mapping[str, Cell]) -> dict[str, pd.Series]:
        return {name: _fixed(name, [cell(row) for row in rows]) for name, cell in table.items()}

    def counted(names: Iterable[str]) -> dict[str, pd.Series]:
        return {name: _fixed(name, [values.get(name) for values in counters]) for name in names}

    def named(names: Mapping[str, str], values: Sequence[Mapping[str, Value]]) -> dict[str, pd.Series]:
        return {column: _user_column([found.get(key) for found in values]) for key, column in names.items()}

    columns = cells(_LEADING) | named(axis_names, axes) | cells(_MAIN) | counted(MAIN_COUNTERS) | cells(_FURTHER)
    columns |= named(info_names, infos) | counted(FURTHER_COUNTERS)
    if len({id(row.run) for row in rows}) > 1:
        columns["run"] = pd.Series([str(row.run.path) for row in rows])
    return with_whole_numbers(pd.DataFrame(columns), _WHOLE)


def axis_columns(rows: Sequence[Row]) -> dict[str, str]:
    """The column of each axis. One that is named like a fixed column, such as `cache`, becomes `axis_cache`."""
    return _column_names([row.axes for row in rows], "axis_", _FIXED)


def _column_names(values: Sequence[Mapping[str, Value]], prefix: str, taken: Collection[str]) -> dict[str, str]:
    keys = dict.fromkeys(key for found in values for key in found)
    names: dict[str, str] = {}
    for key in keys:
        name = key
        while name in taken or name in names.values() or (name != key and name in keys):
            name = prefix + name
        names[key] = name
    return names


def _fixed(name: str, values: list[object]) -> pd.Series:
    """A column of numbers is float even where it is all missing, so that arithmetic on it works."""
    return pd.Series(values, dtype=None if name in _TEXT else float)


def _user_column(values: list[Value | None]) -> pd.Series:
    """Values keep their types: a missing one does not turn integers into floats."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int} and all(abs(value) < 2**63 for value in values if isinstance(value, int)):
        return pd.Series(values, dtype="Int64" if None in values else "int64")
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean" if None in values else "bool")
    return pd.Series(values, dtype=None if kinds in ({str}, {float}) else object)
