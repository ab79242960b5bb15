"""A program's times over its runs: each is the median of the runs' values, with its 95% interval."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from dualmode.results.repeats.totals import OperationKey, RunTotals
from dualmode.results.span import ProgramSpan
from dualmode.results.span_names import COPIES, IDLE, KERNELS, SPAN, WITH_PAUSES
from dualmode.runs.records import RepeatedProgram
from dualmode.statistics import Interval, median_interval, median_intervals

CACHE = "program"
"""In place of cold or warm: each kernel finds the caches as the program left them."""

_PARTS: dict[str, Callable[[ProgramSpan], float]] = {
    KERNELS: lambda span: span.kernel_ns,
    COPIES: lambda span: span.copy_ns,
    IDLE: lambda span: span.idle_ns,
}
_PAUSES: dict[str, Callable[[ProgramSpan], float]] = {
    "pauses before first launches": lambda span: span.loading.total_ns,
    "other pauses": lambda span: span.stalls.total_ns,
    WITH_PAUSES: lambda span: span.elapsed_ns,
}


@dataclass(frozen=True)
class SpanTime:
    """`share_pct` is of the span, and None for what lies outside it."""

    name: str
    time_us: Interval
    share_pct: float | None = None


@dataclass(frozen=True)
class OperationTime:
    """`time_us` is that of one launch, from the mean in each of the `runs` that have any.

    `launches` and `total_us` are for one run. `share_pct` is of the span. `shapes` is empty if there is only one.
    """

    key: OperationKey
    runs: int
    launches: float
    time_us: Interval
    total_us: float
    share_pct: float
    shapes: tuple["OperationTime", ...] = ()


@dataclass(frozen=True, eq=False)
class ProgramTimes:
    """`tried` has every stored run. Only those in `runs` enter a time, and the times need at least one."""

    name: str
    path: Path | None
    plan: RepeatedProgram
    tried: tuple[RunTotals, ...]

    @cached_property
    def runs(self) -> list[RunTotals]:
        return [run for run in self.tried if run.span]

    @cached_property
    def spans(self) -> dict[int, ProgramSpan]:
        """By the run's number."""
        return {run.number: run.span for run in self.tried if run.span}

    @cached_property
    def typical(self) -> RunTotals:
        """The run with the median span, or the shorter of the two in the middle.

        It is one of those with the most common set of kernels, so a run that alone tuned its kernels is not chosen.
        """
        kernels = {run: frozenset(key for key in run.totals if not key.shape) for run in self.runs}
        counts = Counter(kernels.values())
        most = max(counts.values())
        usual = [run for run in self.runs if counts[kernels[run]] == most]
        return sorted(usual, key=lambda run: self.spans[run.number].total_ns)[(len(usual) - 1) // 2]

    @property
    def gpus(self) -> list[str]:
        return sorted({gpu for run in self.runs for gpu in run.gpus})

    @cached_property
    def span(self) -> SpanTime:
        return SpanTime(SPAN, self._over_runs(lambda span: span.total_ns), 100.0)

    @cached_property
    def parts(self) -> list[SpanTime]:
        """Each is a median of its own, so they need not add up to the span exactly."""
        times = {name: self._over_runs(time_ns) for name, time_ns in _PARTS.items()}
        return [SpanTime(name, time_us, self._share_pct(time_us.value)) for name, time_us in times.items()]

    @cached_property
    def pauses(self) -> list[SpanTime]:
        return [SpanTime(name, self._over_runs(time_ns)) for name, time_ns in _PAUSES.items()]

    @cached_property
    def operations(self) -> list[OperationTime]:
        """The kernels, copies and memsets. The one with the most time comes first."""
        keys = list(dict.fromkeys(key for run in self.runs for key in run.totals))
        means = [list(self.launch_times_us(key).values()) for key in keys]
        found = dict(zip(keys, zip(map(len, means), median_intervals(means), strict=True), strict=True))
        shapes = defaultdict(list)
        for key in filter(lambda key: key.shape, keys):
            shapes[key._replace(shape=None)].append(self._operation(key, *found[key]))
        return _longest_first([self._operation(key, *found[key], shapes[key]) for key in keys if not key.shape])

    @cached_property
    def shapes(self) -> list[OperationTime]:
        """Those of the kernels that have several."""
        return _longest_first([shape for operation in self.operations for shape in operation.shapes])

    @staticmethod
    def total_us(operations: Sequence[OperationTime]) -> float:
        return sum(operation.total_us for operation in operations)

    def launch_times_us(self, key: OperationKey) -> dict[int, float]:
        """The mean of one launch in each run that has any, by the run's number."""
        totals = ((run.number, run.totals.get(key)) for run in self.runs)
        return {number: total.time_ns / total.launches / 1e3 for number, total in totals if total}

    def launch_counts(self, key: OperationKey) -> list[int]:
        return [run.totals[key].launches if key in run.totals else 0 for run in self.runs]

    def _operation(
        self, key: OperationKey, runs: int, time_us: Interval, shapes: Sequence[OperationTime] = ()
    ) -> OperationTime:
        total_us = median(run.totals[key].time_ns if key in run.totals else 0.0 for run in self.runs) / 1e3
        several = tuple(_longest_first(shapes)) if len(shapes) > 1 else ()
        launches = median(self.launch_counts(key))
        return OperationTime(key, runs, launches, time_us, total_us, self._share_pct(total_us), several)

    def _over_runs(self, time_ns: Callable[[ProgramSpan], float]) -> Interval:
        return median_interval([time_ns(span) / 1e3 for span in self.spans.values()])

    def _share_pct(self, time_us: float) -> float:
        return 100 * time_us / self.span.time_us.value if time_us else 0.0


def _longest_first(operations: Sequence[OperationTime]) -> list[OperationTime]:
    return sorted(operations, key=lambda operation: -operation.total_us)
