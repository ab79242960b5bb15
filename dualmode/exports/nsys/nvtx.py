"""Which NVTX ranges enclose each operation of a trace, and where each range lies on the GPU.

An operation belongs to a range when the call that launched it starts inside the range: on the range's own thread for
push/pop, and on any thread of the process for start/end.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualmode.exports.model import Export
from dualmode.statistics import Floats

T = TypeVar("T")
Rows = NDArray[np.intp]
_EVENT = ["start_ns", "duration_ns", "correlation_id", "process", "thread"]
_ANY = -1


class Pairs(NamedTuple):
    """Rows of the ranges, and of the events that they enclose."""

    range: Rows
    event: Rows


_NO_PAIRS = Pairs(np.empty(0, np.intp), np.empty(0, np.intp))


def attribute(export: Export) -> Export:
    """Fill in `ranges` of launches and memory operations, each range's busy time, and any missing projection."""
    ranges = export.ranges
    if ranges["start_ns"].isna().all():
        return export
    launches, memory_ops = (_with_launch_times(ops, export.api_calls) for ops in (export.launches, export.memory_ops))
    events = pd.concat([ops[[*_EVENT, "launched_ns", "device"]] for ops in (launches, memory_ops)], ignore_index=True)
    members = enclosing(ranges, events)
    if events["launched_ns"].notna().any():
        ranges = _projected(ranges, events, members)
    names = _names(ranges, members, len(events))
    return replace(
        export,
        launches=launches.assign(ranges=names[: len(launches)]) if len(members.event) else launches,
        memory_ops=memory_ops.assign(ranges=names[len(launches) :]),
        ranges=ranges.assign(gpu_busy_ns=_busy_ns(ranges, events, members)),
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


def enclosing(ranges: pd.DataFrame, events: pd.DataFrame) -> Pairs:
    """By the time of the launch. An operation that has none goes by nsys's own projection, where there is one."""
    launched = launched_inside(ranges, events)
    untimed = events["launched_ns"].isna().to_numpy()
    if ranges["gpu_start_ns"].isna().all() and not untimed.all():
        return launched
    projected = _projected_onto(ranges, events)
    timed, rest = ~untimed[launched.event], untimed[projected.event]
    return Pairs(*(np.concatenate([a[timed], b[rest]]) for a, b in zip(launched, projected, strict=True)))


def launched_inside(ranges: pd.DataFrame, events: pd.DataFrame) -> Pairs:
    """An operation whose call was not recorded has no thread, so only a start/end range takes it, by its own start."""
    times = events["launched_ns"].fillna(events["start_ns"]).to_numpy()
    order = np.argsort(times, kind="stable")
    processes, threads = events["process"].to_numpy()[order], events["thread"].to_numpy()[order]
    begin = ranges["start_ns"].to_numpy()
    end = begin + ranges["duration_ns"].to_numpy()
    owners = ranges[["process", "thread"]].fillna(_ANY)
    found = [_NO_PAIRS]
    for members in owners.groupby(["process", "thread"]).indices.values():
        own = np.asarray(members)
        process, thread = owners.iloc[own[0]]
        rows = order[((process == _ANY) | (processes == process)) & ((thread == _ANY) | (threads == thread))]
        pairs = _between(times[rows], begin[own], end[own])
        found.append(Pairs(own[pairs.range], rows[pairs.event]))
    return Pairs(*(np.concatenate(part) for part in zip(*found, strict=True)))


def _projected_onto(ranges: pd.DataFrame, events: pd.DataFrame) -> Pairs:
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
    return Pairs(owner[proven], event[proven])


def _between(times: Floats, begin: Floats, end: Floats) -> Pairs:
    """Each interval with each of the sorted times in it."""
    first = np.searchsorted(times, begin)
    sizes = np.where(end > begin, np.searchsorted(times, end) - first, 0)
    owner = np.repeat(np.arange(len(begin)), sizes)
    return Pairs(owner, np.arange(len(owner)) + (first - (np.cumsum(sizes) - sizes))[owner])


def _projected(ranges: pd.DataFrame, events: pd.DataFrame, pairs: Pairs) -> pd.DataFrame:
    starts = events["start_ns"].to_numpy()[pairs.event]
    begin, end = np.full(len(ranges), np.nan), np.full(len(ranges), np.nan)
    np.fmin.at(begin, pairs.range, starts)
    np.fmax.at(end, pairs.range, starts + events["duration_ns"].to_numpy()[pairs.event])
    operations = np.where(ranges["start_ns"].isna(), np.nan, np.bincount(pairs.range, minlength=len(ranges)))
    projection = {"gpu_start_ns": begin, "gpu_duration_ns": end - begin, "gpu_operations": operations}
    return ranges.assign(**{name: ranges[name].fillna(pd.Series(values)) for name, values in projection.items()})


def _busy_ns(ranges: pd.DataFrame, events: pd.DataFrame, pairs: Pairs) -> Floats:
    """The union of a range's operations on each GPU. It is unknown where nsys counted more of them than were found."""
    devices, gpus = pd.factorize(events["device"], use_na_sentinel=False)
    starts, durations = events["start_ns"].to_numpy(), events["duration_ns"].to_numpy()
    order = np.argsort(pairs.range * len(events) + _ranks(starts, devices)[pairs.event], kind="stable")
    owner, event = pairs.range[order], pairs.event[order]
    begin, end = starts[event], starts[event] + durations[event]
    lanes = owner * len(gpus) + devices[event]
    reached = pd.Series(end).groupby(lanes, sort=False).cummax().to_numpy()
    follows = np.flatnonzero(lanes[1:] == lanes[:-1]) + 1
    begin[follows] = np.maximum(begin[follows], reached[follows - 1])
    busy = np.bincount(owner, np.maximum(end - begin, 0), len(ranges))
    complete = np.bincount(owner, minlength=len(ranges)) >= ranges["gpu_operations"].to_numpy()
    return np.where(complete, busy, np.nan)


def _ranks(*keys: NDArray[Any]) -> Rows:
    """Each row's place when they are sorted by the keys, of which the last counts most."""
    ranks = np.empty(len(keys[0]), np.intp)
    ranks[np.lexsort(keys)] = np.arange(len(ranks))
    return ranks


def outermost_first(ranges: pd.DataFrame, pairs: Pairs) -> Pairs:
    """Sorted by event, and those of an event from its outermost range to its innermost."""
    ranks = _ranks(-ranges["duration_ns"].to_numpy(), ranges["start_ns"].to_numpy())
    order = np.argsort(pairs.event * len(ranges) + ranks[pairs.range], kind="stable")
    return Pairs(pairs.range[order], pairs.event[order])


def fold(pairs: Pairs, kinds: Rows, events: int, outside: T, enter: Callable[[T, int], T]) -> tuple[list[T], Rows]:
    """What each event gets by entering its ranges in turn: the distinct results, and each event's position in them.

    `pairs` are outermost first, and `kinds` has a code for each range. The results are built a level at a time, so
    `enter` is called once for each distinct stack of kinds.
    """
    kind_of_pair, count = kinds[pairs.range], int(kinds.max(initial=0)) + 1
    depths = np.bincount(pairs.event, minlength=events)
    first_pair = np.cumsum(depths) - depths
    results = [outside]
    codes = np.zeros(events, np.intp)
    rows = np.arange(events)
    for level in range(depths.max(initial=0)):
        rows = rows[depths[rows] > level]
        deeper, steps = pd.factorize(codes[rows] * count + kind_of_pair[first_pair[rows] + level])
        codes[rows] = len(results) + deeper
        results += [enter(results[step // count], step % count) for step in steps.tolist()]
    return results, codes


def _names(ranges: pd.DataFrame, pairs: Pairs, events: int) -> NDArray[np.object_]:
    """Each event's ranges, outermost first. Equal ones share a tuple."""
    kinds, names = pd.factorize(ranges["name"].to_numpy())
    outside: tuple[str, ...] = ()
    stacks, codes = fold(outermost_first(ranges, pairs), kinds, events, outside, lambda s, kind: (*s, names[kind]))
    return np.fromiter(stacks, object, len(stacks))[codes]
