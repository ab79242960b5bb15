"""What opens under a row of the main table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dualmode.diagnosis.findings import KernelDiagnosis
from dualmode.report.html.charts.chart import Chart
from dualmode.report.html.charts.samples import samples_chart
from dualmode.report.html.measurement_facts import measurement_facts
from dualmode.report.tables.columns import Column
from dualmode.report.tables.kernels import Kernel, kernel_columns, row_kernels
from dualmode.results.agreement import Difference, explain_times
from dualmode.results.counters import COUNTERS
from dualmode.results.groups import RowGroup
from dualmode.results.join import Row
from dualmode.results.lanes import Lanes, timeline_lanes
from dualmode.results.launches import LaunchColumns
from dualmode.results.model import RunSet
from dualmode.text.units import format_bytes, format_percent, known

_KERNELS_DIAGNOSED = 3
_KERNELS_LISTED = 30
# A diagnosis takes some 10 ms, and the rest of a row half that. Past the diagnoses that there is time for, a row shows
# its counters and points to one that is like it.
_TIME_FOR_DIAGNOSES = 600
_FEWEST_DIAGNOSES = 100
_UNITS: dict[str, Callable[[Any], str]] = {
    "%": format_percent,
    "bytes": format_bytes,
    "count": "{:g}".format,
    "text": str,
}


@dataclass(frozen=True)
class CaseDetails:
    """`kernel_table` is empty for a case of one kernel. `diagnoses` are those of its longest kernels.

    A profiled row without any has `counters` in their place, and `like` names a diagnosed row with the same kernel
    and bottleneck.
    """

    row: Row
    facts: list[tuple[str, str]]
    samples: Chart | None
    differences: tuple[Difference, ...]
    lanes: Lanes | None
    kernel_table: Sequence[Column]
    kernels_left_out: int
    diagnoses: list[tuple[Kernel, KernelDiagnosis]]
    counters: list[tuple[str, str]]
    like: str | None


def case_details(merged: RunSet, groups: Sequence[RowGroup]) -> list[CaseDetails]:
    """For each of the merged rows."""
    rows, columns = merged.rows, merged.launch_columns
    names = {row: group.name(row) for group in groups for row in group.rows}
    kernels = {row: row_kernels(row, columns) if "counters" in row.captures else [] for row in rows}
    kinds = {row: (found[0].name, found[0].value("bottleneck")) for row, found in kernels.items() if found}
    examples = {kind: row for row, kind in reversed(kinds.items())}
    # First one row of each kind, then the longest kernel of every row, and only then their other kernels.
    wanted = [(rank, row) for rank in range(_KERNELS_DIAGNOSED) for row in kinds if rank < len(kernels[row])]
    wanted.sort(key=lambda pair: (pair[0], examples[kinds[pair[1]]] is not pair[1]))
    counts = Counter(row for _, row in wanted[: max(_FEWEST_DIAGNOSES, _TIME_FOR_DIAGNOSES - len(rows) // 2)])
    details = []
    for row in rows:
        example = examples[kinds[row]] if row in kinds and not counts[row] else None
        like = names[example] if example and counts[example] else None
        details.append(_details(row, columns, kernels[row], counts[row], like))
    return details


def _details(row: Row, columns: LaunchColumns, kernels: list[Kernel], diagnosed: int, like: str | None) -> CaseDetails:
    counters, trace = row.captures.get("counters"), row.captures.get("trace")
    # The declared bytes are the whole case's, so they say nothing about one of several kernels.
    declared = row.work.bytes if counters and len(counters.launches) == 1 else None
    all_ns = 1e3 * counters.time_us if counters else None
    return CaseDetails(
        row=row,
        facts=measurement_facts(row),
        samples=samples_chart(row, "Samples and clock"),
        differences=explain_times(row).differences,
        lanes=timeline_lanes(trace.export, trace.launches, trace.memory_ops) if trace else None,
        kernel_table=kernel_columns(kernels[:_KERNELS_LISTED], 56, all_ns) if len(kernels) > 1 else (),
        kernels_left_out=max(len(kernels) - _KERNELS_LISTED, 0),
        diagnoses=[(kernel, kernel.diagnosis(declared)) for kernel in kernels[:diagnosed]],
        counters=[] if diagnosed else _counter_facts(columns.case_counters(counters)),
        like=like,
    )


def _counter_facts(values: Mapping[str, object]) -> list[tuple[str, str]]:
    found = ((counter, values.get(name)) for name, counter in COUNTERS.items())
    return [(c.label, _UNITS[c.unit](value)) for c, value in found if isinstance(value, str) or known(value)]
