"""Where the time goes in an nsys trace: kernels, copies, API calls, idle gaps and NVTX ranges."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dualmode.exports import Export

_OPERATION_COLUMNS = ["name", "start_ns", "duration_ns", "device"]


@dataclass(frozen=True, eq=False)
class Timeline:
    """The summaries are sorted by their total time. What needs start times is None or empty for a summary export.

    api_calls: name, count, duration_ns, mean_ns, share_pct
    copies: the same for copies and memsets, with bytes and gbps
    gaps: start_ns, duration_ns, device, after, before (the operations on each side); longest first
    ranges: name, count, duration_ns (on the host), gpu_duration_ns (first GPU operation to last), gpu_operations

    `span_ns` runs from the first operation's start to the last one's end. A GPU is busy while any of its streams
    is, so `busy_ns` can be less than `kernel_ns`. With several GPUs, `busy_ns` and `idle_ns` are sums over them.
    """

    copies: pd.DataFrame
    api_calls: pd.DataFrame
    gaps: pd.DataFrame
    ranges: pd.DataFrame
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
    kernels = export.launches.rename(columns={"kernel": "name"})
    copies = export.memory_ops.rename(columns={"operation": "name"})
    operations = pd.concat([frame[_OPERATION_COLUMNS] for frame in (kernels, copies)])
    operations = operations.sort_values("start_ns", kind="stable", ignore_index=True)
    # Gaps between some of the operations would be wrong: the others may fill them.
    timed = len(operations) > 0 and bool(operations[["start_ns", "duration_ns"]].notna().all(axis=None))
    gaps, busy_ns = _gaps_and_busy_ns(operations) if timed else (_gaps(operations.iloc[:0]), None)
    copy_totals = _by_name(copies, "bytes")
    return Timeline(
        copies=copy_totals.assign(gbps=copy_totals["bytes"] / copy_totals["duration_ns"].replace(0, np.nan)),
        api_calls=_by_name(export.api_calls),
        gaps=gaps,
        ranges=_ranges(export.ranges),
        kernel_ns=_total_ns(kernels),
        copy_ns=_total_ns(copies),
        api_ns=_total_ns(export.api_calls),
        span_ns=_span_ns(operations) if timed else None,
        busy_ns=busy_ns,
        idle_ns=float(gaps["duration_ns"].sum()) if timed else None,
    )


def _gaps_and_busy_ns(operations: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    several = operations["device"].nunique() > 1
    gpus = [own for _, own in operations.groupby("device", dropna=False)] if several else [operations]
    gaps = pd.concat(map(_gaps, gpus)).sort_values("duration_ns", ascending=False, kind="stable", ignore_index=True)
    return gaps, float(sum(map(_span_ns, gpus)) - gaps["duration_ns"].sum())


def _by_name(frame: pd.DataFrame, *further: str) -> pd.DataFrame:
    totals = frame.groupby("name", sort=False)[["count", "duration_ns", *further]].sum(min_count=1)
    totals = totals.sort_values("duration_ns", ascending=False, kind="stable").reset_index()
    duration_ns = totals["duration_ns"]
    return totals.assign(mean_ns=duration_ns / totals["count"], share_pct=100 * duration_ns / duration_ns.sum())


def _gaps(operations: pd.DataFrame) -> pd.DataFrame:
    """The holes in the union of one GPU's operations, which are sorted by start."""
    starts = operations["start_ns"].to_numpy(float)
    ends = starts + operations["duration_ns"].to_numpy(float)
    reached = np.maximum.accumulate(ends)
    last_to_end = np.maximum.accumulate(np.where(ends == reached, np.arange(len(ends)), 0))
    before = np.flatnonzero(starts[1:] > reached[:-1]) + 1
    names = operations["name"].to_numpy()
    return pd.DataFrame(
        {
            "start_ns": reached[before - 1],
            "duration_ns": starts[before] - reached[before - 1],
            "device": operations["device"].to_numpy()[before],
            "after": names[last_to_end[before - 1]],
            "before": names[before],
        }
    )


def _ranges(ranges: pd.DataFrame) -> pd.DataFrame:
    columns = ["count", "duration_ns", "gpu_duration_ns", "gpu_operations"]
    totals = ranges.groupby("name", sort=False)[columns].sum(min_count=1)
    return totals.sort_values(["gpu_duration_ns", "duration_ns"], ascending=False, kind="stable").reset_index()


def _span_ns(operations: pd.DataFrame) -> float:
    return float((operations["start_ns"] + operations["duration_ns"]).max() - operations["start_ns"].min())


def _total_ns(frame: pd.DataFrame) -> float | None:
    return float(frame["duration_ns"].sum()) if frame["duration_ns"].notna().any() else None
