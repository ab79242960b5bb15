"""Finds the processes that start CUDA after a fork without an exec, whose GPU work nsys does not record.

nsys leaves no sign of them in its report, so they have to be seen while they run. Its `--trace-fork-before-exec` is no
way out: it may deadlock, and multiprocessing ends a worker with os._exit, before nsys has saved anything.
"""

import csv
import os
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dualmode.runs.records import Note
from dualmode.text.phrases import format_first

SPAWN_ADVICE = (
    'start the workers with the spawn method, as in multiprocessing.get_context("spawn") or '
    'DataLoader(multiprocessing_context="spawn")'
)

_POLL_S = 0.05
"""Making a context takes some hundreds of milliseconds."""
_PF_FORKNOEXEC = 0x40
# The driver starts this thread with a context, and a fork copies no thread. Open /dev/nvidia* files would prove
# nothing, since a DataLoader's workers inherit them.
_CONTEXT_THREAD = b"cuda-EvtHandlr\n"
_NAMED_WITHIN_S = 2.0
"""A thread gets its name just after its start, so an older one is not read again."""
_MOST_NAMED = 4


class _Stat(NamedTuple):
    parent: int
    forked: bool
    threads: int


class ForkWatcher:
    """Watches the descendants of `root`, which as a subreaper also keeps the daemons that start nsys's program."""

    def __init__(self, root: int) -> None:
        self._with_cuda: set[int] = set()
        self._root = root
        self._is_below: dict[int, bool] = {}
        self._forks: dict[int, dict[str, float]] = {}  # when each thread of each was first seen
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="dualmode-forks", daemon=True)
        self._thread.start()

    def finish(self) -> set[int]:
        """Ends the watching, and returns the ids of the processes that were found."""
        self._closed.set()
        self._thread.join()
        return self._with_cuda

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_S):
            self._find_forks()
            for pid in list(self._forks):
                with suppress(OSError):  # it has ended
                    self._examine(pid)

    def _find_forks(self) -> None:
        """Each process is read once, so a poll costs little more than listing /proc."""
        running = set(map(int, filter(str.isdigit, os.listdir("/proc"))))  # noqa: PTH208 (a Path for each is slow)
        for pid in self._is_below.keys() - running:
            del self._is_below[pid]
            self._forks.pop(pid, None)
        for pid in running - self._is_below.keys():
            with suppress(OSError):  # it or its parent has just ended, and the next poll knows better
                self._descends(pid)

    def _descends(self, pid: int) -> bool:
        if pid not in self._is_below:
            try:
                stat = _stat(pid)
            except PermissionError:
                self._is_below[pid] = False
                return False
            # 0 is the parent of the first process, and of one that came from outside this namespace.
            self._is_below[pid] = stat.parent == self._root or (stat.parent > 0 and self._descends(stat.parent))
            if self._is_below[pid] and stat.forked:
                self._forks[pid] = {}
        return self._is_below[pid]

    def _examine(self, pid: int) -> None:
        stat = _stat(pid)
        if stat.forked and not (stat.threads > 1 and self._has_context(pid)):
            return
        del self._forks[pid]
        # It may have called exec since the first look.
        if stat.forked and _stat(pid).forked:
            self._with_cuda.add(pid)

    def _has_context(self, pid: int) -> bool:
        now, first_seen = time.monotonic(), self._forks[pid]
        self._forks[pid] = {tid: first_seen.get(tid, now) for tid in os.listdir(f"/proc/{pid}/task")}  # noqa: PTH208
        for tid in [tid for tid, since in self._forks[pid].items() if now - since < _NAMED_WITHIN_S]:
            with suppress(OSError):
                if Path(f"/proc/{pid}/task/{tid}/comm").read_bytes() == _CONTEXT_THREAD:
                    return True
        return False


def _stat(pid: int) -> _Stat:
    """See proc_pid_stat(5). The name before these fields may hold spaces and brackets."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    if not fields:
        raise ProcessLookupError
    return _Stat(int(fields[1]), bool(int(fields[6]) & _PF_FORKNOEXEC), int(fields[17]))


def untraced(forks: Collection[int], timelines: Iterable[Path]) -> list[int]:
    """Those of the processes that have no kernel, copy or memset in any of the timelines."""
    missing = set(map(str, forks))
    for timeline in timelines if missing else ():
        with timeline.open(encoding="utf-8", errors="replace", newline="") as file:
            at = next(csv.reader(file)).index("PID")
            # Only numbers come before that column. A line of a range's name may begin with anything.
            rows = (line.split(",", at + 1) for line in file if line.startswith(("kernel,", "memory,")))
            missing.difference_update(row[at] for row in rows if len(row) > at)
    return sorted(map(int, missing))


def forked_worker_note(pids: list[int]) -> Note:
    named = format_first(pids, _MOST_NAMED)
    who = "A forked process" if len(pids) == 1 else f"{len(pids)} forked processes"
    evidence = (
        f"{who} (pid {named}) used CUDA, but nsys does not trace a process that is forked without exec, "
        "so that GPU work is missing from the trace."
    )
    return Note("forked-worker", evidence, f"To trace it, {SPAWN_ADVICE}.")
