"""Profiled launches, summed by kernel so that a long trace stays short."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from dualmode.diagnosis.findings import KernelDiagnosis, diagnose
from dualmode.exports import Export
from dualmode.report.tables.columns import Column, filled, numbers, texts
from dualmode.results.join import Row
from dualmode.results.launches import Columns, LaunchColumns
from dualmode.text.escaping import one_line
from dualmode.text.kernel_names import short_names
from dualmode.text.units import format_bytes, format_duration_ns, format_percent, format_whole, known


@dataclass(frozen=True, eq=False)
class Kernel:
    """The launches of one name that have one bottleneck. Rates and findings are those of the longest."""

    export: Export
    columns: Columns
    launches: tuple[int, ...]

    @property
    def name(self) -> str:
        return str(self.value("kernel"))

    @cached_property
    def longest(self) -> int:
        durations = self.columns["duration_ns"]
        return max(self.launches, key=lambda launch: durations[launch] if durations[launch] > 0 else 0)

    @cached_property
    def duration_ns(self) -> float:
        return self.total("duration_ns")

    def value(self, column: str) -> object:
        return self.columns[column][self.longest] if column in self.columns else None

    def total(self, column: str) -> float:
        return float(self.columns[column][list(self.launches)].sum()) if column in self.columns else math.nan

    def diagnosis(self, declared_bytes: float | None = None) -> KernelDiagnosis:
        return diagnose(self.export, self.longest, declared_bytes)


def by_kernel(export: Export, launch_columns: LaunchColumns, launches: Iterable[int] | None = None) -> list[Kernel]:
    """The one with the most time first."""
    columns = launch_columns.of(export)
    name, bottleneck = columns["kernel"], columns.get("bottleneck", columns["kernel"])
    members: dict[tuple[str, str], list[int]] = {}
    for launch in range(len(name)) if launches is None else launches:
        members.setdefault((name[launch], bottleneck[launch]), []).append(launch)
    kernels = (Kernel(export, columns, tuple(found)) for found in members.values())
    return sorted(kernels, key=lambda kernel: -kernel.duration_ns if known(kernel.duration_ns) else 0)


def row_kernels(row: Row, launch_columns: LaunchColumns) -> list[Kernel]:
    """As ncu saw them, or else nsys."""
    capture = row.captures.get("counters") or row.captures.get("trace")
    return by_kernel(capture.export, launch_columns, capture.launches) if capture else []


def total_ns(kernels: Iterable[Kernel]) -> float:
    return sum(kernel.duration_ns for kernel in kernels if known(kernel.duration_ns))


def kernel_names(kernels: Sequence[Kernel], limit: int) -> Column:
    full = [one_line(kernel.name) for kernel in kernels]
    return Column("kernel", tuple(short_names(full, limit)), full=tuple(full), kind="name")


def kernel_columns(kernels: Sequence[Kernel], name_limit: int, all_ns: float | None = None) -> Sequence[Column]:
    """`all_ns` is the time of which each kernel's share is shown."""
    counts = [kernel.total("launches") for kernel in kernels]
    durations = [kernel.duration_ns for kernel in kernels]
    columns = [kernel_names(kernels, name_limit)]
    if repeated := any(count != 1 for count in counts):
        columns.append(numbers("launches", counts, format_whole, spare=1))
    columns.append(numbers("total" if repeated else "time", durations, format_duration_ns, kind="time"))
    if all_ns and len(kernels) > 1:
        columns.append(numbers("share", (100 * ns / all_ns for ns in durations), format_percent, 3, "share"))
    if repeated:
        means = (ns / count if count else None for ns, count in zip(durations, counts, strict=True))
        columns.append(numbers("mean", means, format_duration_ns, spare=5))
    return filled(
        (
            *columns,
            numbers("occupancy", (k.value("achieved_occupancy_pct") for k in kernels), format_percent, spare=2),
            numbers("DRAM", (kernel.total("dram_bytes") for kernel in kernels), format_bytes, spare=4),
            numbers("L2 hits", (kernel.value("l2_hit_pct") for kernel in kernels), format_percent, spare=7),
            texts("top stall", (kernel.value("top_stall") for kernel in kernels), spare=6),
            texts("bottleneck", (kernel.value("bottleneck") for kernel in kernels), kind="bottleneck"),
        )
    )
