"""Profiled launches. `Launches` is the one place where several of them are added up."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from dualmode.attribution.torch_trace import TorchHistory
from dualmode.diagnosis.findings import Diagnoser, KernelDiagnosis
from dualmode.diagnosis.values import Values
from dualmode.exports.model import PROFILER_STEP, Export
from dualmode.exports.operations import kernel_operations
from dualmode.results.counters import COUNTERS
from dualmode.runs.methods import PROFILERS
from dualmode.runs.records import Note
from dualmode.runs.steps import Site
from dualmode.text.kernel_names import KernelName, parse_name
from dualmode.text.units import known

Triple = tuple[int, int, int]
_ERRORS_QUOTED = 3


class Recording:
    """One profile. A counter is worked out for all its launches when the first of them is asked for it."""

    def __init__(self, export: Export) -> None:
        self.export, self.tool, self.traits = export, export.tool, PROFILERS[export.tool]
        self.diagnoser = Diagnoser(export)
        self._columns: dict[str, Values] = {}
        self._memory_columns: dict[str, Values] = {}

    @cached_property
    def launches(self) -> "Launches":
        return Launches(self, list(range(len(self.export.launches))))

    @cached_property
    def launch_sites(self) -> Sequence[Site] | None:
        """For each launch of a trace of torch.profiler. A comparison needs no more, and so builds no `RecordedStep`."""
        if self.export.host is None:
            return None
        return [origin.site for origin in TorchHistory(self.export).origins(kernel_operations(self.export))]

    @property
    def scheduled_steps(self) -> int:
        """How many steps of torch.profiler's schedule launched work; 0 if it had no schedule."""
        ranges = self.export.ranges
        return sum(name.startswith(PROFILER_STEP) for name in ranges.loc[ranges["gpu_operations"] > 0, "name"])

    def notes(self, errors: bool = True) -> list[Note]:
        """What is wrong with its export, and what it lacks."""
        export = self.export
        notes = [Note("export-warning", f"{export.path.name}: {warning}") for warning in export.warnings]
        if errors and export.errors:
            lines = " ".join(export.errors[:_ERRORS_QUOTED])
            advice = "Launches may be missing, or their counters wrong. Fix the error and profile again."
            notes.append(Note("profiler-error", f"{export.path.name} holds {export.tool}'s errors: {lines}", advice))
        return [*notes, *export.notes]

    def column(self, name: str) -> Values:
        """A counter, or a column of `Export.launches`, for each launch."""
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def memory_column(self, name: str) -> Values:
        """A column of `Export.memory_ops`."""
        if name not in self._memory_columns:
            self._memory_columns[name] = self.export.memory_ops[name].to_numpy()
        return self._memory_columns[name]

    def _read(self, name: str) -> Values:
        if name not in COUNTERS:
            return self.export.launches[name].to_numpy()
        counter = COUNTERS[name]
        if not self.traits.has_counters or self.export.launches.empty:
            return np.full(len(self.export.launches), None if counter.unit == "text" else np.nan)
        values = self.diagnoser.bottlenecks if counter.read is None else counter.read(self.diagnoser.signals)
        return values * self.column("launches") if counter.combine == "sum" else values


@dataclass(frozen=True, eq=False)
class Launches:
    """Some of a recording's launches. In a summary, one position stands for many.

    `declared_bytes` is what their case says that they must move.
    """

    recording: Recording
    positions: list[int]
    declared_bytes: float | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def each(self, column: str) -> Values:
        return self.recording.column(column)[self._rows]

    @cached_property
    def _rows(self) -> Values:
        return np.array(self.positions, np.intp)

    @cached_property
    def count(self) -> int:
        return int(self._total("launches"))

    @cached_property
    def duration_ns(self) -> float:
        """NaN if any launch has no duration."""
        return float(self._total("duration_ns"))

    @cached_property
    def mean_ns(self) -> float:
        """Over the launches that have a duration."""
        if len(self) == 1:
            duration_ns, count = self._first("duration_ns"), self._first("launches")
            return float(duration_ns / count) if duration_ns > 0 and count else math.nan
        timed = self.each("duration_ns") > 0
        count = self.each("launches")[timed].sum()
        return float(self.each("duration_ns")[timed].sum() / count) if count else math.nan

    @cached_property
    def kernels(self) -> tuple["Kernel", ...]:
        """By name and bottleneck. The one with the most time comes first."""
        kernels = self.split("kernel", "bottleneck").values()
        return tuple(sorted(kernels, key=lambda kernel: -kernel.duration_ns if known(kernel.duration_ns) else 0))

    @property
    def known_ns(self) -> float:
        """The time of the kernels that have one."""
        return sum(kernel.duration_ns for kernel in self.kernels if known(kernel.duration_ns))

    @property
    def leading(self) -> "Kernel":
        """The launch that stands for all: the longest one of the kernel with the most time."""
        return self.kernels[0].leading

    def split(self, *columns: str) -> dict[Hashable, "Kernel"]:
        """By the values of those columns, in the order of their first launches. Each part must have one name."""
        members: dict[Hashable, list[int]] = defaultdict(list)
        for position, key in zip(self.positions, zip(*map(self.each, columns), strict=True), strict=True):
            members[key].append(position)
        # The declared bytes are the whole case's, so they say nothing about one of several launches.
        declared = self.declared_bytes if len(self) == 1 else None
        return {key: Kernel(self.recording, positions, declared) for key, positions in members.items()}

    @staticmethod
    def is_sum(name: str) -> bool:
        return COUNTERS[name].combine == "sum"

    def counter(self, name: str) -> Any:
        """As COUNTERS says that it combines: a number, a text or None."""
        if not self.positions:
            return None
        combine = COUNTERS[name].combine
        if combine == "leading" and len(self) > 1:
            return self.leading.counter(name)
        if combine == "sum" or len(self) == 1:
            value = self._total(name)
        else:
            values, weights = self.each(name), self.each("duration_ns")
            usable = ~np.isnan(values) & (weights > 0)
            value = np.average(values[usable], weights=weights[usable]) if usable.any() else None
        return str(value) if isinstance(value, str) else None if value is None or math.isnan(value) else float(value)

    def _first(self, column: str) -> Any:
        return self.recording.column(column)[self.positions[0]]

    def _total(self, column: str) -> Any:
        """Most cases, and all kernels of a summary, have one position, for which an array costs ten times as much."""
        return self._first(column) if len(self.positions) == 1 else self.each(column).sum()


class Kernel(Launches):
    """Launches of one name."""

    @cached_property
    def name(self) -> KernelName:
        return parse_name(self._first("kernel"))

    @cached_property
    def leading(self) -> "Kernel":
        return self if len(self) == 1 else self._one(int(np.nan_to_num(self.each("duration_ns")).argmax()))

    @cached_property
    def typical(self) -> "Kernel":
        """The launch of median duration, for a comparison, which one slow launch must not sway."""
        if len(self) == 1:
            return self
        each_ns = self.each("duration_ns") / np.maximum(self.each("launches"), 1)
        timed = np.flatnonzero(each_ns > 0)
        ordered = timed[np.argsort(each_ns[timed], kind="stable")] if len(timed) else np.arange(len(self))
        return self._one(int(ordered[len(ordered) // 2]))

    def per_launch(self, name: str) -> Any:
        """A counter of one launch, where `counter` gives the sum of all."""
        value = self.counter(name)
        return value / self.count if value and COUNTERS[name].combine == "sum" else value

    @property
    def grid(self) -> Triple | None:
        """None where it is unknown, or differs between the launches."""
        return _only(self.each("grid"))

    @property
    def block(self) -> Triple | None:
        return _only(self.each("block"))

    @property
    def gpu(self) -> str | None:
        return gpu_name(self._first("device"))

    @cached_property
    def diagnosis(self) -> KernelDiagnosis:
        """That of the longest launch."""
        return self.recording.diagnoser.diagnose(self.leading.positions[0], self.declared_bytes)

    def _one(self, index: int) -> "Kernel":
        return Kernel(self.recording, [self.positions[index]])


@lru_cache(maxsize=256)
def gpu_name(device: object) -> str | None:
    """From "NVIDIA H200 (0)"; a bare index names nothing."""
    return re.sub(r"^\d+$| \(\d+\)$", "", device) or None if isinstance(device, str) else None


def triple_text(size: Triple | None) -> str:
    return "×".join(map(str, size)).removesuffix("×1").removesuffix("×1") if size else ""


def shape_text(grid: Triple | None, block: Triple | None) -> str:
    return f"<<<{triple_text(grid)}, {triple_text(block)}>>>" if grid and block else ""


def _only(sizes: Iterable[Triple | None]) -> Triple | None:
    distinct = set(sizes)
    return distinct.pop() if len(distinct) == 1 else None
