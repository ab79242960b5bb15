"""The launches in a traced block: which kernels each ran, for how long, and how they overlap."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from dualmode.gpu.protocol import Activity, Operation
from dualmode.runs.records import TracedKernel


@dataclass(frozen=True)
class TracedBlock:
    """`activities` are those of `count` calls, in the order of their starts. Times are for one launch, in microseconds.

    A time is the mean of the middle half of the launches. Unlike medians, such means add up from kernels to launches,
    and they are finer than the 32 ns steps of the GPU's timer.
    """

    activities: Sequence[Activity]
    count: int

    @cached_property
    def launches(self) -> list[Sequence[Activity]] | None:
        """None where the calls did not all launch the same."""
        each, rest = divmod(len(self.activities), self.count)
        if rest or not each:
            return None
        launches = [self.activities[start : start + each] for start in range(0, len(self.activities), each)]
        orders = {tuple(activity.operation for activity in launch) for launch in launches}
        return launches if len({frozenset(Counter(order).items()) for order in orders}) == 1 else None

    @cached_property
    def sums_us(self) -> list[float]:
        """Of each launch's durations; empty where the launches cannot be told apart."""
        return [sum(activity.end - activity.start for activity in launch) for launch in self.launches or ()]

    @cached_property
    def _middle(self) -> list[Sequence[Activity]]:
        launches = self.launches or []
        order = sorted(range(len(launches)), key=self.sums_us.__getitem__)
        outer = (len(order) + 1) // 4
        return [launches[index] for index in order[outer : len(order) - outer]]

    @cached_property
    def kernels(self) -> tuple[TracedKernel, ...]:
        """In the order of their first starts."""
        launches, calls = (self._middle, len(self._middle)) if self.launches else ([self.activities], self.count)
        durations: dict[Operation, list[float]] = {}
        for launch in launches:
            for activity in launch:
                durations.setdefault(activity.operation, []).append(activity.end - activity.start)
        return tuple(
            TracedKernel(**operation._asdict(), launches=len(each) / calls, time_us=round(sum(each) / calls, 4))
            for operation, each in durations.items()
        )

    @property
    def kernel_us(self) -> float:
        return sum(kernel.time_us for kernel in self.kernels)

    @property
    def operations(self) -> float:
        return len(self.activities) / self.count

    @cached_property
    def running_us(self) -> float:
        """For how long anything of a launch runs: `kernel_us` less the overlap of its own kernels."""
        return fmean(map(_covered_us, self._middle)) if self.launches else _covered_us(self.activities) / self.count

    @cached_property
    def shared_us(self) -> float:
        """For how long a launch runs beside the one before it."""
        if not self.launches or self.count < 2:
            return 0.0
        return (sum(map(_covered_us, self.launches)) - _covered_us(self.activities)) / (self.count - 1)

    @property
    def span_us(self) -> float:
        """From a launch's first start to its last end."""
        return fmean(map(_span_us, self._middle)) if self.launches else self.period_us

    @property
    def period_us(self) -> float:
        return _span_us(self.activities) / self.count

    def kernel_counts(self) -> Counter[str]:
        """Of all its launches, without the copies and memsets."""
        return Counter(activity.operation.name for activity in self.activities if activity.operation.grid)


def _covered_us(activities: Iterable[Activity]) -> float:
    total = reached = 0.0
    for start, end, *_ in activities:
        if end > reached:
            total, reached = total + end - max(start, reached), end
    return total


def _span_us(activities: Sequence[Activity]) -> float:
    return max(activity.end for activity in activities) - activities[0].start if activities else 0.0
