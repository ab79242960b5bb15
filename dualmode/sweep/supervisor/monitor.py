"""The parent's view of one worker: what it is doing, for how long, and how it ended."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from dualmode.processes import python_module
from dualmode.runs.records import Machine, Note, ProfiledCase
from dualmode.runs.writing import cannot_write
from dualmode.sweep import job as said
from dualmode.sweep.events import CaseFinished, CaseStarted, Event, Remark
from dualmode.sweep.job import Job, JournalEntry, Phase, Task
from dualmode.sweep.journal import Journal

LIMITS_S: dict[Phase, float] = {
    "starting": 300,
    "waiting": float("inf"),
    "loading": 900,
    "preparing": 4 * 3600,
    "resting": 120,
    "leaving": 60,
}
"""How long a worker may spend on what is not a case."""
PROFILER_LIMIT_S = 900.0
"""How long a profiler may take over its report once the worker has gone."""
_GRACE_S = 2.0


class WorkerMonitor:
    """`task` is the case under way, if any; `variants` and `suspect` are what is known of it."""

    def __init__(
        self, job: Job, timeout_s: float, on_event: Callable[[Event], None], on_opened: Callable[[Machine], None]
    ) -> None:
        self.job, self.timeout_s, self._on_event, self._on_opened = job, timeout_s, on_event, on_opened
        self._job_file = Path(job.journal).with_suffix(".job")
        self._journal: Journal[JournalEntry] = Journal(Path(job.journal), JournalEntry)
        self._tasks = {task.spec.id: task for task in job.tasks}
        self._pid: int | None = None
        self._created = self._since = time.monotonic()
        self.phase: Phase = "starting"
        self.opened: said.Opened | None = None
        self.task: Task | None = None
        self.variants: tuple[str, ...] = ()
        self.suspect: str | None = None
        self.fault: Note | None = None
        self.log_offset = 0
        self.ended: dict[str, ProfiledCase | None] = {}
        self.called: deque[said.Called] = deque()
        self.sanitizer_offset = 0
        self.done = self.timed_out = False
        self.status: int | None = None

    def __enter__(self) -> "WorkerMonitor":
        try:
            self._job_file.write_bytes(msgspec.json.encode(self.job))
        except OSError as error:
            raise cannot_write(self._job_file, error) from error
        return self

    def __exit__(self, *_: object) -> None:
        for path in (self._job_file, self._journal.path):
            path.unlink(missing_ok=True)

    @property
    def command(self) -> list[str]:
        return [*python_module("dualmode.sweep.worker"), str(self._job_file)]

    @property
    def started(self) -> bool:
        return self._pid is not None

    @property
    def elapsed_s(self) -> float:
        return round(time.monotonic() - self._created)

    @property
    def machine(self) -> Machine | None:
        return self.opened.machine if self.opened else None

    def follow(self, poll: Callable[[], int | None]) -> Iterator[None]:
        """Yields while the worker, or the profiler round it, runs. `status` stays None if that has to be stopped.

        Only the worker is ended when its time is up, so that a profiler can still write its report.
        """
        last_alive = time.monotonic()
        while True:
            self.status = poll()
            for entry in self._journal.read():
                self._take(entry)
            if self.status is not None:
                if not self.done:  # a worker with no room for its journal cannot say so; this raises for it
                    self._journal.require_room()
                return
            late_s = time.monotonic() - self._since - self._limit_s()
            if self._pid is None:
                if late_s > 0:
                    self.timed_out = True
                    return
            elif not self._alive():
                if time.monotonic() - last_alive > PROFILER_LIMIT_S:
                    return
            else:
                last_alive = time.monotonic()
                if late_s > PROFILER_LIMIT_S:  # stuck in the driver, where not even SIGKILL reaches
                    return
                if late_s > 0:
                    self._end_worker(late_s)
            yield

    def _limit_s(self) -> float:
        if self.task and not self.fault:
            return self.timeout_s
        return LIMITS_S[self.phase] + (self.job.settings.cooldown_s if self.phase == "resting" else 0)

    def _alive(self) -> bool:
        """The command line proves that the id has not passed to another process."""
        try:
            return bytes(self._job_file) in Path(f"/proc/{self._pid}/cmdline").read_bytes()
        except OSError:
            return False

    def _end_worker(self, late_s: float) -> None:
        assert self._pid
        with suppress(ProcessLookupError):
            if not self.timed_out:
                self.timed_out = True
                self._since += late_s  # the grace counts from now
                os.kill(self._pid, signal.SIGTERM)
            elif late_s > _GRACE_S:
                os.kill(self._pid, signal.SIGKILL)

    def _take(self, entry: JournalEntry) -> None:
        if isinstance(entry, said.Started | said.Entered | said.Began | said.Called | said.Ended | said.Faulted):
            self._since = time.monotonic()
        if isinstance(entry, said.Called | said.Ended):
            self.timed_out = False  # it ended just in time, and the next case is not to blame for the signal
        match entry:
            case said.Started():  # more than once where ncu replays the whole application
                self._pid, self.phase, self.done = entry.pid, "starting", False
            case said.Opened():
                self.opened = entry
                self._on_opened(entry.machine)
            case said.Entered():
                self.phase = entry.phase
            case said.Began():
                self.task, self.variants, self.suspect, self.fault = self._tasks[entry.case], (), None, None
                self.phase, self.log_offset = "resting", entry.log_offset
                self._on_event(CaseStarted(self.job.stage, self.task.spec))
            case said.Built():
                self.variants = entry.variants
            case said.Trying():
                self.suspect = entry.variant
            case said.Called():
                self.called.append(entry)
                self.sanitizer_offset = entry.sanitizer_offset
            case said.Faulted():
                self.fault = entry.note
            case said.Ended():
                self.task, self.ended[entry.case] = None, entry.profiled
                self._on_event(CaseFinished(self.job.stage, self._tasks[entry.case].spec, entry.status))
            case said.Done():
                self.done = True
            case said.Refused():
                raise entry.error()
            case Remark():
                self._on_event(entry)
