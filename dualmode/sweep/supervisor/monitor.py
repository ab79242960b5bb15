"""The parent's view of one worker: what it is doing, for how long, and how it ended."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from dualmode.processes import Waiting, python_module
from dualmode.runs.records import Machine, Note, ProfiledCase
from dualmode.runs.writing import cannot_write
from dualmode.sweep import entries as said
from dualmode.sweep.entries import JournalEntry, Phase
from dualmode.sweep.events import CaseFinished, CaseStarted, Event, Remark
from dualmode.sweep.job import Briefing, Job, Order, Task
from dualmode.sweep.journal import Journal
from dualmode.sweep.quiet import starting_mark
from dualmode.sweep.request import Stage

LIMITS_S: dict[Phase, float] = {
    "starting": 300,
    "importing": 900,
    "waiting": float("inf"),
    "preparing": 4 * 3600,
    "resting": 120,
    "leaving": 60,
}
"""How long a worker may spend on what is neither a case nor loading the user's files."""
PROFILER_LIMIT_S = 900.0
"""How long a profiler may take over its report once the worker has gone."""
_GRACE_S = 2.0
_PROGRESS = (said.Started, said.Entered, said.Described, said.Began, said.Called, said.Ended, said.Faulted)


class OutdatedWorkerError(Exception):
    """The text says what has changed since a forked worker's libraries were imported."""


class WorkerMonitor:
    """`task` is the case under way, if any; `variants` and `suspect` are what is known of it."""

    def __init__(
        self,
        stage: Stage,
        briefing: Briefing,
        shared: Path,
        timeout_s: float,
        import_limit_s: float,
        on_event: Callable[[Event], None],
        on_opened: Callable[[Machine], None],
    ) -> None:
        self.stage, self.log, self.timeout_s = stage, Path(briefing.log), timeout_s
        self._limits_s: dict[Phase, float] = {**LIMITS_S, "loading": import_limit_s}
        self._briefing, self._shared, self._on_event, self._on_opened = briefing, shared, on_event, on_opened
        self.briefing_file = Path(briefing.journal).with_suffix(".briefing")
        self._mark = starting_mark(shared, self.briefing_file)
        self._orders: Journal[Order] = Journal(Path(briefing.orders), Order)
        self._journal: Journal[JournalEntry] = Journal(Path(briefing.journal), JournalEntry)
        self._tasks: dict[str, Task] = {}
        self._pid: int | None = None
        self._ordered = self._since = time.monotonic()
        self.job: Job | None = None
        self.described: said.Described | None = None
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
            self.briefing_file.write_bytes(msgspec.json.encode(self._briefing))
            self._mark.touch()
        except OSError as error:
            raise cannot_write(self.briefing_file, error) from error
        return self

    def __exit__(self, *_: object) -> None:
        for path in (self.briefing_file, self._mark, self._orders.path, self._journal.path):
            path.unlink(missing_ok=True)

    @property
    def command(self) -> list[str]:
        return [*python_module("dualmode.sweep.worker"), str(self._shared), str(self.briefing_file)]

    def order(self, order: Order) -> None:
        """The worker's time limits count from now."""
        self._orders.write(order)
        self._since = self._ordered = time.monotonic()
        self.described = None
        if isinstance(order, Job):
            self.job, self._tasks = order, {task.spec.id: task for task in order.tasks}
            if self.opened:
                self._on_opened(self.opened.machine)

    @property
    def started(self) -> bool:
        return self._pid is not None

    @property
    def elapsed_s(self) -> float:
        return round(time.monotonic() - self._ordered)

    @property
    def machine(self) -> Machine | None:
        return self.opened.machine if self.opened else None

    def follow(self, poll: Callable[[], int | None]) -> Waiting[None]:
        """Yields while the worker, or the profiler around it, runs. `status` stays None if that has to be stopped.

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
            late_s = time.monotonic() - self._since - self.limit_s
            if self._pid is None:
                if late_s > 0:
                    self.timed_out = True
                    return
            elif not self.alive:
                if time.monotonic() - last_alive > PROFILER_LIMIT_S:
                    return
            else:
                last_alive = time.monotonic()
                if late_s > PROFILER_LIMIT_S:  # stuck in the driver, where not even SIGKILL reaches
                    return
                if late_s > 0:
                    self._end_worker(late_s)
            yield

    @property
    def limit_s(self) -> float:
        if self.task and not self.fault:
            return self.timeout_s
        cooldown_s = self.job.settings.cooldown_s if self.job and self.phase == "resting" else 0
        return self._limits_s[self.phase] + cooldown_s

    @property
    def alive(self) -> bool:
        """The command line proves that the id has not passed to another process."""
        try:
            return bytes(self._shared) in Path(f"/proc/{self._pid}/cmdline").read_bytes()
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
        if isinstance(entry, _PROGRESS):
            self._since = time.monotonic()
        if isinstance(entry, said.Called | said.Ended):
            self.timed_out = False  # it ended just in time, and the next case is not to blame for the signal
        match entry:
            case said.Started():  # more than once where ncu replays the whole application
                self._pid, self.phase, self.done = entry.pid, "starting", False
            case said.Opened():
                self.opened = entry
                if self.job:
                    self._on_opened(entry.machine)
            case said.Described():
                self.described, self.phase = entry, "importing"
            case said.Outdated():
                raise OutdatedWorkerError(entry.reason)
            case said.Entered():
                self.phase = entry.phase
            case said.Began():
                self.task, self.variants, self.suspect, self.fault = self._tasks[entry.case], (), None, None
                self.phase, self.log_offset = "resting", entry.log_offset
                self._on_event(CaseStarted(self.stage, self.task.spec))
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
                self._on_event(CaseFinished(self.stage, self._tasks[entry.case].spec, entry.status))
            case said.Done():
                self.done = True
            case said.Refused():
                raise entry.error()
            case Remark():
                self._on_event(entry)
