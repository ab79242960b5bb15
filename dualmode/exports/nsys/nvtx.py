"""Which NVTX ranges enclose each operation of a trace, and where each range lies on the GPU.

An operation belongs to a range when the call that launched it starts inside the range: on the range's own thread for
push/pop, and on any thread of the process for start/end.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualmode.exports.model import Export
from dualmode.exports.tables.units import Floats

_EVENT = ["start_ns", "duration_ns", "correlation_id", "process", "thread"]
_ANY = -1


class _Pairs(NamedTuple):
    """Rows of the ranges, and of the events that they enclose."""

    range: NDArray[np.intp]
    event: NDArray[np.intp]


def attribute(export: Export) -> Export:
    """Fill in `ranges` of launches and memory operations, and the projection of ranges that lack one."""
    ranges = export.ranges
    if ranges["start_ns"].isna().all():
        return export
    launches, memory_ops = (_with_launch_times(ops, export.api_calls) for ops in (export.launches, export.memory_ops))
    events = pd.concat([ops[[*_EVENT, "launched_ns"]] for ops in (launches, memory_ops)], ignore_index=True)
    members = _members(ranges, events)
    if events["launched_ns"].notna().any():
        ranges = _projected(ranges, events, members)
    names = _names(ranges, members, len(events))
    return replace(
        export,
        launches=launches.assign(ranges=names[: len(launches)]) if len(members.event) else launches,
        memory_ops=memory_ops.assign(ranges=names[len(launches) :]),
        ranges=ranges,
    )


def _with_launch_times(operations: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """A correlation id is unique within a process. A graph's operations all have that of the graph's launch."""
    keys = ["correlation_id", "process"] if operations["process"].notna().all() else ["correlation_id"]
    calls = calls.dropna(subset=["correlation_id"]).drop_duplicates(["correlation_id", "process"])
    calls = calls.drop_duplicates(keys, keep=False)
    if calls.empty or operations.empty:
        return operations
    found = operations[keys].merge(calls[_EVENT], on=keys, how="left").rename(columns={"start_ns": "launched_ns"})
    return operations.assign(**{c: operations[c].fillna(found[c]) for c in ("launched_ns", "process", "thread")})


def _members(ranges: pd.DataFrame, events: pd.DataFrame) -> _Pairs:
    """By the time of the launch. An operation that has none goes by nsys's own projection, where there is one."""
    launched = _launched_inside(ranges, events)
    untimed = events["launched_ns"].isna().to_numpy()
    if ranges["gpu_start_ns"].isna().all() and not untimed.all():
        return launched
    projected = _projected_onto(ranges, events)
    timed, rest = ~untimed[launched.event], untimed[projected.event]
    return _Pairs(*(np.concatenate([a[timed], b[rest]]) for a, b in zip(launched, projected, strict=True)))


def _launched_inside(ranges: pd.DataFrame, events: pd.DataFrame) -> _Pairs:
    """An operation whose call was not recorded has no thread, so only a start/end range takes it, by its own start."""
    times = events["launched_ns"].fillna(events["start_ns"]).to_numpy()
    order = np.argsort(times, kind="stable")
    processes, threads = events["process"].to_numpy()[order], events["thread"].to_numpy()[order]
    begin = ranges["start_ns"].to_numpy()
    end = begin + ranges["duration_ns"].to_numpy()
    owners = ranges[["process", "thread"]].fillna(_ANY)
    found = []
    for members in owners.groupby(["process", "thread"]).indices.values():
        own = np.asarray(members)
        process, thread = owners.iloc[own[0]]
        rows = order[((process == _ANY) | (processes == process)) & ((thread == _ANY) | (threads == thread))]
        pairs = _between(times[rows], begin[own], end[own])
        found.append((own[pairs.range], rows[pairs.event]))
    return _Pairs(*(np.concatenate(part) for part in zip(*found, strict=True)))


def _projected_onto(ranges: pd.DataFrame, events: pd.DataFrame) -> _Pairs:
    """Without launch times: the operations within nsys's projection, if they are as many as nsys counted there.

    More would mean that another stream's work ran in between, and then it is not known which are the range's.
    """
    starts = events["start_ns"].to_numpy()
    order = np.argsort(starts, kind="stable")
    begin = ranges["gpu_start_ns"].to_numpy()
    end = begin + ranges["gpu_duration_ns"].to_numpy()
    owner, event = _between(starts[order], begin, end)
    event = order[event]
    inside = (starts + events["duration_ns"].to_numpy())[event] <= end[owner]
    owner, event = owner[inside], event[inside]
    # nsys counts calls, so the operations of one graph are one.
    calls = pd.Series(events["correlation_id"].fillna(-1 - events.index.to_series()).to_numpy()[event])
    proven = calls.groupby(owner).transform("nunique").to_numpy() == ranges["gpu_operations"].to_numpy()[owner]
    return _Pairs(owner[proven], event[proven])


def _between(times: Floats, begin: Floats, end: Floats) -> _Pairs:
    """Each interval with each of the sorted times in it."""
    first = np.searchsorted(times, begin)
    sizes = np.where(end > begin, np.searchsorted(times, end) - first, 0)
    owner = np.repeat(np.arange(len(begin)), sizes)
    return _Pairs(owner, np.arange(len(owner)) + (first - (np.cumsum(sizes) - sizes))[owner])


def _projected(ranges: pd.DataFrame, events: pd.DataFrame, pairs: _Pairs) -> pd.DataFrame:
    starts = events["start_ns"].to_numpy()[pairs.event]
    begin, end = np.full(len(ranges), np.nan), np.full(len(ranges), np.nan)
    np.fmin.at(begin, pairs.range, starts)
    np.fmax.at(end, pairs.range, starts + events["duration_ns"].to_numpy()[pairs.event])
    operations = np.where(ranges["start_ns"].isna(), np.nan, np.bincount(pairs.range, minlength=len(ranges)))
    projection = {"gpu_start_ns": begin, "gpu_duration_ns": end - begin, "gpu_operations": operations}
    return ranges.assign(**{name: ranges[name].fillna(pd.Series(values)) for name, values in projection.items()})


def _names(ranges: pd.DataFrame, pairs: _Pairs, events: int) -> NDArray[np.object_]:
    """Each event's ranges, outermost first. They are built a level at a time, and equal ones share a tuple."""
    name_codes, names = pd.factorize(ranges["name"].to_numpy())
    start, duration = (ranges[column].to_numpy()[pairs.range] for column in ("start_ns", "duration_ns"))
    order = np.lexsort((-duration, start, pairs.event))
    name_of_pair = name_codes[pairs.range[order]]
    depths = np.bincount(pairs.event, minlength=events)
    first_pair = np.cumsum(depths) - depths
    stacks: list[tuple[str, ...]] = [()]
    codes = np.zeros(events, np.intp)
    rows = np.arange(events)
    for level in range(depths.max(initial=0)):
        rows = rows[depths[rows] > level]
        longer, steps = pd.factorize(codes[rows] * len(names) + name_of_pair[first_pair[rows] + level])
        codes[rows] = len(stacks) + longer
        stacks += [(*stacks[step // len(names)], names[step % len(names)]) for step in steps.tolist()]
    return np.fromiter(stacks, object, len(stacks))[codes]
