"""Calls that lie inside one another on their threads: which one was running at a given time, and inside which."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
import pandas as pd

Thread = tuple[float, float]
"""A process and one of its threads."""
NONE = -1


class Nesting:
    """`calls` are in the order of their starts, the longer of two first. A call is known by its row."""

    def __init__(self, calls: pd.DataFrame) -> None:
        self.names: list[str] = calls["name"].tolist()
        self.starts: list[float] = calls["start_ns"].tolist()
        self.ends: list[float] = (calls["start_ns"] + calls["duration_ns"]).tolist()
        self.parents = [NONE] * len(calls)
        self._threads: dict[object, tuple[list[int], list[float]]] = {}
        for thread, members in calls.groupby(["process", "thread"]).indices.items():
            rows, previous = np.asarray(members).tolist(), NONE
            self._threads[thread] = rows, [self.starts[row] for row in rows]
            for row in rows:
                self.parents[row], previous = self._running(previous, self.starts[row]), row

    def innermost(self, thread: Thread, time_ns: float) -> int:
        rows, starts = self._threads.get(thread, ((), ()))
        begun = bisect_right(starts, time_ns)
        return self._running(rows[begun - 1], time_ns) if begun else NONE

    def outwards(self, row: int) -> Iterator[int]:
        """The call, and then each one around it."""
        while row != NONE:
            yield row
            row = self.parents[row]

    def covering_half(self, thread: Thread, start_ns: float, end_ns: float) -> int:
        """The innermost call that covers at least half of a span. Any such call covers the span's middle."""
        for row in self.outwards(self.innermost(thread, (start_ns + end_ns) / 2)):
            if 2 * (min(self.ends[row], end_ns) - max(self.starts[row], start_ns)) >= end_ns - start_ns:
                return row
        return NONE

    def _running(self, row: int, time_ns: float) -> int:
        while row != NONE and self.ends[row] <= time_ns:
            row = self.parents[row]
        return row
