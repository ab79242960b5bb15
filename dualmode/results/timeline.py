"""Where the time goes in an nsys trace: kernels, copies, API calls, idle gaps and NVTX ranges."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from dualmode.exports.model import Export
from dualmode.exports.operations import is_timed, memory_operations
from dualmode.results.operations import gaps_and_busy_ns, gpu_operations, span_ns

T = TypeVar("T")
_MOST_GAPS = 1000
_RANGE_COLUMNS = ["duration_ns", "gpu_duration_ns", "gpu_operations", "gpu_busy_ns"]


@dataclass(frozen=True)
class CallTotal:
    name: str
    count: int
    duration_ns: float
    mean_ns: float
    share_pct: float


@dataclass(frozen=True)
class CopyTotal(CallTotal):
    bytes: float
    gbps: float


@dataclass(frozen=True)
class RangeTotal:
    """`duration_ns` is on the host. `gpu_busy_ns` is how long its GPU operations ran, and NaN where they are unknown.

    `gpu_duration_ns` is their span, from the first one's start to the last one's end, with the idle time in between.
    """

    name: str
    count: int
    duration_ns: float
    gpu_duration_ns: float
    gpu_operations: float
    gpu_busy_ns: float


@dataclass(frozen=True)
class Gap:
    """`after` and `before` are the operations on each side."""

    start_ns: float
    duration_ns: float
    device: str | None
    after: str
    before: str


@dataclass(frozen=True)
class Timeline:
    """The totals are by name, and the longest come first. What needs start times is None or empty for a summary.

    `span_ns` runs from the first operation's start to the last one's end. A GPU is busy while any of its streams
    is, so `busy_ns` can be less than `kernel_ns`. With several GPUs, `busy_ns` and `idle_ns` are sums over them.
    """

    copies: list[CopyTotal]
    api_calls: list[CallTotal]
    ranges: list[RangeTotal]
    longest_gaps: list[Gap]
    gap_count: int
    kernel_ns: float | None
    copy_ns: float | None
    api_ns: float | None
    span_ns: float | None
    busy_ns: float | None
    idle_ns: float | None

    @property
    def idle_pct(self) -> float | None:
        if self.idle_ns is None or not self.busy_ns:
            return None
        return 100 * self.idle_ns / (self.idle_ns + self.busy_ns)


def summarise(export: Export) -> Timeline:
    copies = memory_operations(export)
    operations = gpu_operations(export)
    timed = is_timed(operations)
    gaps, busy_ns = gaps_and_busy_ns(operations if timed else operations.iloc[:0])
    gaps = gaps.sort_values("duration_ns", ascending=False, kind="stable")
    copy_totals = _by_name(copies, "bytes")
    rates = copy_totals["bytes"] / copy_totals["duration_ns"].replace(0, np.nan)
    return Timeline(
        copies=_records(CopyTotal, copy_totals.assign(gbps=rates)),
        api_calls=_records(CallTotal, _by_name(export.api_calls)),
        ranges=_records(RangeTotal, _ranges(export.ranges)),
        longest_gaps=_records(Gap, gaps.head(_MOST_GAPS)),
        gap_count=len(gaps),
        kernel_ns=_total_ns(export.launches),
        copy_ns=_total_ns(copies),
        api_ns=_total_ns(export.api_calls),
        span_ns=span_ns(operations) if timed else None,
        busy_ns=busy_ns if timed else None,
        idle_ns=float(gaps["duration_ns"].sum()) if timed else None,
    )


def _records(kind: type[T], frame: pd.DataFrame) -> list[T]:
    return [kind(**{str(name): value for name, value in row.items()}) for row in frame.to_dict("records")]


def _by_name(frame: pd.DataFrame, *further: str) -> pd.DataFrame:
    totals = frame.groupby("name", sort=False)[["count", "duration_ns", *further]].sum(min_count=1)
    totals = totals.sort_values("duration_ns", ascending=False, kind="stable").reset_index()
    duration_ns = totals["duration_ns"]
    return totals.assign(mean_ns=duration_ns / totals["count"], share_pct=100 * duration_ns / duration_ns.sum())


def _ranges(ranges: pd.DataFrame) -> pd.DataFrame:
    own = ranges[_RANGE_COLUMNS].mask(_inside_namesake(ranges), axis="index")
    unknown = own["gpu_busy_ns"].isna() & own["gpu_duration_ns"].notna()
    totals = own.assign(count=ranges["count"], unknown=unknown).groupby(ranges["name"], sort=False).sum(min_count=1)
    totals["gpu_busy_ns"] = totals["gpu_busy_ns"].mask(totals.pop("unknown") > 0)
    # A range without GPU work goes after those whose busy time is unknown.
    order = ["gpu_busy_ns", "gpu_duration_ns", "duration_ns"]
    return totals.sort_values(order, ascending=False, kind="stable", key=lambda ns: ns.where(ns > 0)).reset_index()


def _inside_namesake(ranges: pd.DataFrame) -> pd.Series:
    """The push/pop ranges whose time is already in another of their name, as when aten::sum calls aten::sum."""
    pushed = ranges.dropna(subset=["start_ns", "thread"])
    pushed = pushed.sort_values(["start_ns", "duration_ns"], ascending=[True, False])
    owners = pushed.groupby(["name", "process", "thread"], sort=False, dropna=False).ngroup()
    ends_ns = pushed["start_ns"] + pushed["duration_ns"]
    inside = ends_ns <= ends_ns.groupby(owners).cummax().groupby(owners).shift()
    return inside.reindex(ranges.index, fill_value=False)


def _total_ns(frame: pd.DataFrame) -> float | None:
    return float(frame["duration_ns"].sum()) if frame["duration_ns"].notna().any() else None
