"""ncu's pages of launches: details (a row a metric), raw and the GUI's (a column a metric), and the summaries."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualmode.exports.failures import unknown_metrics
from dualmode.exports.model import LAUNCHES, RULES, Export, frame
from dualmode.exports.ncu.labels import raw_name
from dualmode.exports.ncu.ranges import DEFAULT_DOMAIN, ncu_ranges, ncu_start_end_ranges
from dualmode.exports.tables import units
from dualmode.exports.tables.numbers import Cells, Doubt, small_number
from dualmode.exports.tables.table import Table, TableForm
from dualmode.statistics import Floats
from dualmode.text.phrases import format_first

DURATION = "gpu__time_duration.sum"

Rows = NDArray[np.intp]

_NO_UNIT = (
    "Duration is left out, because its heading has no unit and the unit cannot be worked out from the total. Export "
    "with `ncu --import REPORT --csv --page raw`."
)

_KERNEL = "kernel name|demangled name|function name|mangled name"
_DEVICE_NAME = "device__attribute_display_name|device name"
_IDENTITY = {
    *_KERNEL.split("|"),
    *_DEVICE_NAME.split("|"),
    "grid size",
    "block size",
    "device",
    "cc",
    "process",
    "domain",
}
_IDS = {"id", "process id", "stream"}
_RULE = ("rule name", "rule type", "rule description", "estimated speedup")
_ROW_TEXT = {"section name", "body item label", "metric name", "metric unit", *_RULE}
# Columns of the wide pages that are not metrics. The GUI prints the speedup without the locale, so it must not vote.
_NOT_METRICS = re.compile(
    r"|unnamed.*|(process|host|original demangled) name|(kernel )?time|context|(api call|thread) id|estimated speedup"
    r"|result type|grid (offset|dimensions)|cu(program|function)|(breakdown|group):.*"
)


def _is_identity(key: str) -> bool:
    return key in _IDENTITY or "_range" in key or key.startswith("range:")


def _launches(table: Table, rows: Rows, metrics: pd.DataFrame, counts: NDArray[np.float64]) -> pd.DataFrame:
    """`rows` has one row of the table for each launch."""
    names, devices = table.text(_DEVICE_NAME)[rows], table.text("device", lambda cell: cell.removesuffix(".0"))[rows]
    process = (
        table.number("process id") if table.find("process id") is not None else table.text("process", _gui_process)
    )
    values = {
        "kernel": _kernels(table)[rows],
        "launches": counts,
        "duration_ns": units.scaled(metrics[DURATION].to_numpy(), counts) if DURATION in metrics else None,
        "stream": table.number("stream")[rows],
        "grid": table.sizes("grid size").at(rows),
        "block": table.sizes("block size").at(rows),
        "device": [
            f"{name} ({at})" if name and at else name or at or None for name, at in zip(names, devices, strict=True)
        ],
        "ranges": _ranges(table)[rows],
        "process": process[rows],
        "result_id": table.number("id")[rows],
    }
    return frame(LAUNCHES, values)


def _kernels(table: Table) -> Cells:
    """The GUI shortens a demangled name to `name..`, and then the function's name is the better one."""
    kernels = table.text(_KERNEL)
    if table.find("function name") is None:
        return kernels
    functions = table.text("function name")
    return np.where([kernel.endswith("..") for kernel in kernels] & (functions != ""), functions, kernels)


def _gui_process(cell: str) -> float:
    match = re.match(r"\[(\d+)\]", cell)
    return float(match[1]) if match else np.nan


def _ranges(table: Table) -> Cells:
    def column(part: str) -> str:
        return next((key for key in table.keys if part in key), "absent")

    if table.find("domain") is not None:  # the summary for each range
        prefixes = table.text("domain", lambda domain: "" if domain == DEFAULT_DOMAIN else f"{domain}:")
        pairs = zip(prefixes, table.text(column("range:"), ncu_ranges), strict=True)
        return np.fromiter((tuple(prefix + name for name in names) for prefix, names in pairs), object, len(table))
    start_end = table.text(column("start/stop_range"), ncu_start_end_ranges)
    return np.asarray(start_end + table.text(column("push/pop_range"), ncu_ranges))


def _in_launch_order(table: Table, rows: Rows) -> Rows:
    """A spreadsheet may have sorted the rows. Ids that repeat belong to several runs, which stay as they are."""
    ids = table.number("id")[rows]
    return np.argsort(ids) if len(np.unique(ids)) == len(ids) and not np.isnan(ids).any() else np.arange(len(rows))


def _check_duration(table: Table, printed: NDArray[np.bool_], text: NDArray[np.bool_], unit_is_time: object) -> None:
    table.refuse(text, "the duration is not a number")
    table.refuse(printed & np.logical_not(np.asarray(unit_is_time, bool)), "the duration has no unit of time")


def _warnings(absent: list[str], garbled: list[str]) -> tuple[str, ...]:
    warnings = [unknown_metrics([format_first(absent, 20)]).message] if absent else []
    if garbled:
        warnings.append(
            f"Some cells of {format_first(garbled, 5)} hold text instead of a number. They count as missing."
        )
    return tuple(warnings)


def _read_wide(tables: Sequence[Table]) -> Export:
    (table,) = tables
    columns: dict[str, int] = {}
    garbled, left_out = [], []
    text = table.doubts == Doubt.TEXT
    for column, at in enumerate(table.numeric):
        unit, values = table.units[at], table.values[:, column]
        name = raw_name(table.headings[at].name, unit)
        if name == DURATION and (total := table.headings[at].total) and not unit:
            unit = _unit_by_total(values, total)
            if not unit:
                left_out.append(_NO_UNIT)
                continue
        if name == DURATION:
            _check_duration(table, ~np.isnan(values), text[:, column], units.is_time(unit))
        if unit and text[:, column].any():
            garbled.append(name)
        if table.keys[at] in _IDS or (text[:, column].any() and np.isnan(values).all()):
            continue
        if units.factor(unit) != 1:
            values[:] = table.scaled(column, units.factor(unit))
        if (first := columns.setdefault(name, column)) != column:  # a repeated column fills the gaps of the first
            np.copyto(table.values[:, first], values, where=np.isnan(table.values[:, first]))
    rows = _in_launch_order(table, np.arange(len(table)))
    metrics = pd.DataFrame(
        table.values[np.ix_(rows, np.fromiter(columns.values(), np.intp))], columns=list(columns), copy=False
    )
    launches = _launches(table, rows, metrics, np.ones(len(rows)))
    return Export(table.path, "ncu", "raw", (), launches, metrics, warnings=(*left_out, *_warnings([], garbled)))


def _unit_by_total(values: Floats, total: str) -> str:
    """The unit in which the values, each rounded to two decimals, add up to the total of nanoseconds."""
    total_ns = small_number(total if "e" in total else re.sub(r"[.,](?=\d{3})| ", "", total))
    slack = 0.005 * len(values) + 1e-5 * np.nansum(values)
    fitting = (u for u in ("ns", "us", "ms", "s") if abs(total_ns / units.factor(u) - np.nansum(values)) <= slack)
    return next(fitting, "")


def _distinct(*columns: NDArray[np.generic]) -> tuple[Rows, Rows]:
    """A number for each row that is the same for equal rows, and the first row of each number."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        own, values = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + own)[0]
    return codes, np.unique(codes, return_index=True)[1]


def _read_long(tables: Sequence[Table]) -> Export:
    (table,) = tables
    summary = table.form.kind == "summary"
    identity = [table.number("id"), table.number("process id"), table.text(_KERNEL)]
    if summary:
        identity += [table.text("grid size"), table.text("block size"), table.text("device"), _ranges(table)]
    launch, first_rows = _distinct(*identity)
    order = _in_launch_order(table, first_rows)
    launch, first_rows = np.argsort(order)[launch], first_rows[order]
    metrics, warnings = _pivot(table, "average" if summary else "metric value", launch, len(first_rows))
    counts = table.counts("invocations")[first_rows]
    launches = _launches(table, first_rows, metrics, counts)
    return Export(table.path, "ncu", table.form.kind, (), launches, metrics, _rules(table, launch), warnings=warnings)


def _pivot(table: Table, column: str, launch: Rows, launches: int) -> tuple[pd.DataFrame, tuple[str, ...]]:
    described = [table.text(key) for key in ("metric name", "metric unit", "section name", "body item label")]
    label, first_rows = _distinct(*described)
    labels = list(zip(*(part[first_rows] for part in described), strict=True))
    metric, names = pd.factorize(np.array([raw_name(*parts) if parts[0] else "" for parts in labels], object))
    printed_units = [parts[1] for parts in labels]
    values = table.number(column, factors=np.array([units.factor(unit) for unit in printed_units])[label])
    metric, text, known = metric[label], table.holds_text(column), ~np.isnan(values)
    has_unit = np.array([bool(unit) for unit in printed_units])[label]

    timed = (names == DURATION)[metric]
    _check_duration(
        table, timed & known, timed & text, np.array([units.is_time(unit) for unit in printed_units])[label]
    )
    matrix = np.full((launches, len(names)), np.nan)
    rows = np.flatnonzero(known)[::-1]  # the last assignment stays, so the first of a repeated metric wins
    matrix[launch[rows], metric[rows]] = values[rows]
    twice = timed & known & ~np.isclose(matrix[launch, metric], values, rtol=0.01)
    table.refuse(
        twice, "this launch already has a different duration, so two runs may have been joined without a header"
    )

    def named(rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray(np.bincount(metric[rows], minlength=len(names)).astype(bool) & (names != ""))

    kept = named(known) | (~named(text) & (names != ""))
    asked = table.text("section name", lambda section: section.startswith("Command line")).astype(bool)
    absent = named(asked & ~has_unit) & ~named(known | text)
    warnings = _warnings(list(names[absent]), list(names[named(text & has_unit)]))
    return pd.DataFrame(matrix[:, kept], columns=list(names[kept]), copy=False), warnings


def _rules(table: Table, launch: Rows) -> pd.DataFrame:
    messages = table.text("rule description")
    rows = np.flatnonzero(messages != "")
    rows = rows[np.argsort(launch[rows], kind="stable")]
    values = {
        "launch": launch[rows],
        "rule": table.text("rule name")[rows],
        "severity": table.text("rule type")[rows],
        "message": messages[rows],
        "speedup_pct": table.text("estimated speedup", small_number)[rows],
    }
    return frame(RULES, values)


def _long(kind: str, key: str, value: str, sign: str) -> TableForm:
    numbers = {*_IDS, key, value, "minimum", "maximum"}
    return TableForm(
        "ncu",
        kind,
        _read_long,
        (key, _KERNEL, "metric name", "metric unit", value),
        key,
        _KERNEL,
        lambda k: _is_identity(k) or k in _ROW_TEXT,
        numbers.__contains__,
        signs=(sign, "metric name|metric unit|metric value|section name", f"{key}|{_KERNEL}"),
    )


DETAILS = _long("details", "id", "metric value", "id|metric value")
SUMMARY = _long("summary", "invocations", "average", "invocations|average")
FORMS = (
    SUMMARY,
    DETAILS,
    TableForm(
        "ncu",
        "raw",
        _read_wide,
        ("id", _KERNEL),
        "id",
        _KERNEL,
        _is_identity,
        lambda k: not _NOT_METRICS.fullmatch(k),
        signs=("process id", "host name"),
    ),
)
