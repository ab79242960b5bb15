"""One run of ncu or nsys on a command, from its start to its record."""

import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from dualmode import processes
from dualmode.errors import DualmodeError, MachineError
from dualmode.exports.failures import Failure
from dualmode.exports.nsys.lost_trace import LostTraceError
from dualmode.exports.reports import export_with, take_raw_page
from dualmode.exports.tools import FoundTool, find_tool
from dualmode.lineinfo.switch import profiled_environment
from dualmode.processes import Waiting
from dualmode.profiling import arguments, outcome
from dualmode.profiling.empty_profile import nothing_recorded
from dualmode.profiling.forks import ForkWatcher, forked_worker_note, untraced
from dualmode.runs.methods import TOOLS
from dualmode.runs.records import Note, ProfileRecord, Purpose
from dualmode.runs.settings import CacheChoice, ProfileSettings, Tool
from dualmode.runs.writing import storable_command
from dualmode.text.versions import numbers_in

_COMMAND_LINES = {"ncu": arguments.ncu_arguments, "nsys": arguments.nsys_arguments}
_FAILURES = {"ncu": outcome.ncu_failure, "nsys": outcome.nsys_failure}
_REPORT_LIMIT_S = 180.0
"""How long a profiler may go on after its program has ended."""


class ProfilerSession(processes.Child):
    """Starts the profiler on `command`, with its report and logs in `folder`. Nothing outlives the context.

    Making one raises MachineError if the tool is missing, and UsageError for an argument that cannot be passed on. The
    command's output goes to the files `stdout` and `stderr`. `own_program` is for a user's program, not a worker:
    nothing is traced between its cudaProfilerStop and its next cudaProfilerStart.
    `found` saves the search for the tool.
    """

    def __init__(
        self,
        tool: Tool,
        purpose: Purpose,
        folder: Path,
        command: Sequence[str],
        settings: ProfileSettings,
        cache: CacheChoice,
        *,
        own_program: bool = False,
        to_trace_all: str = arguments.FROM_START,
        found: FoundTool | None = None,
        env: Mapping[str, str] | None = None,
        inherit_stdin: bool = False,
    ) -> None:
        self._tool, self.folder, self._found = tool, folder.absolute(), found or find_tool(tool, settings)
        settings = ProfileSettings() if purpose == "cache" else settings
        self._job = arguments.ProfilerJob(
            self._found.path, purpose, self.folder, settings, cache, own_program, to_trace_all
        )
        self._cut_short: Failure | None = None
        self._forks: ForkWatcher | None = None
        self.stdout, self.stderr = self.folder / "stdout.log", self.folder / "stderr.log"
        self.failure: Failure | None = None
        """After `finish`: why the record's status is not "ok", with the error that stands for it."""
        self.launches = 0
        """After `finish`: how many kernel launches ncu profiled."""
        whole = [str(self._found.path), *_COMMAND_LINES[tool](self._job), *command]
        self.repeats_program = any(re.search("(?:^|=)(?:application|app-range)$", word) for word in whole)
        env = profiled_environment(own_program) if purpose == "counters" else env
        super().__init__(whole, env, self.stdout, self.stderr, inherit_stdin=inherit_stdin)

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        super().__enter__()
        self._forks = ForkWatcher(self.guard_pid) if TOOLS[self._tool].misses_forks else None
        return self

    def __exit__(self, *_: object) -> None:
        self._end_watching()
        super().__exit__()

    def time_out(self, limit_s: float) -> None:
        """As `interrupt`, and the record will name the limit and the kernel that ncu had reached."""
        self.interrupt()
        self._cut_short = outcome.timed_out(self._tool, processes.read_log(self.folder / arguments.NCU_LOG), limit_s)

    def interrupt(self) -> None:
        """Ends both as Ctrl-C would, so that the profiler can save what it has."""
        self._cut_short = outcome.INTERRUPTED
        super().interrupt()
        self.wait(TOOLS[self._tool].save_limit_s)
        self.stop()

    def finish(self) -> ProfileRecord:
        """Once the command has ended, in whatever way: exports all that was profiled, and names any failure."""
        return processes.complete(self.finishing())

    def finishing(self) -> Waiting[ProfileRecord]:
        if self.wait(_REPORT_LIMIT_S) is None:
            self.time_out(_REPORT_LIMIT_S)
        forks = self._end_watching()
        printed = take_raw_page(self.folder / arguments.NCU_LOG) if self._job.purpose == "cache" else None
        files = (self.folder / arguments.NCU_LOG, self.stdout, self.stderr)
        logs = outcome.ProfilerLogs(self._tool, self.poll(), *map(processes.read_log, files))
        reports = sorted(self.folder.glob(f"*{TOOLS[self._tool].suffix}"), key=numbers_in)
        exports, export_failure = yield from self._export(reports, printed if logs.status == 0 else None, bool(forks))
        failure = _FAILURES[self._tool](logs, self._job) or export_failure
        self.failure = self._cut_short or outcome.considering_version(
            failure, self._tool, self._found.version, self._job
        )
        return ProfileRecord(
            tool=self._tool,
            purpose=self._job.purpose,
            status=self._status(exports),
            tool_version=self._found.version,
            command=storable_command(self.command),
            settings=self._job.settings,
            report=reports[0].name if reports else None,
            exports=tuple(path.name for path in exports),
            notes=self._notes(len(reports), untraced(forks, exports), logs),
            wall_s=time.monotonic() - self._started,
        )

    def _export(
        self, reports: list[Path], printed: Path | None, forked: bool
    ) -> Waiting[tuple[list[Path], Failure | None]]:
        exports = [printed] if printed else []
        for report in () if printed else reports:
            try:
                exports += yield from export_with(self._found, report, self.folder, self._job.purpose == "cache")
            except LostTraceError as error:
                return exports, error.failure
            except DualmodeError as error:
                return exports, Failure("export-failed", str(error), "", type(error))
        if exports and not TOOLS[self._tool].has_counters:
            return exports, None
        if exports:
            self.launches, failure = outcome.survey_raw_page(exports[0], self._job.settings.metrics)
            if self.launches:
                return exports, failure
        return [], nothing_recorded(self._tool, self._job, bool(reports), forked)

    def _status(self, exports: list[Path]) -> Literal["ok", "failed", "unavailable"]:
        if self.failure is None:
            return "ok"
        return "unavailable" if self.failure.error is MachineError and not exports else "failed"

    def _end_watching(self) -> set[int]:
        return self._forks.finish() if self._forks else set()

    def _notes(self, reports: int, missed_forks: list[int], logs: outcome.ProfilerLogs) -> tuple[Note, ...]:
        notes = [self.failure.note] if self.failure else []
        if missed_forks:
            notes.append(forked_worker_note(missed_forks))
        notes += outcome.partial_import(logs)
        if reports >= arguments.MAX_CAPTURE_RANGES:
            evidence = f"nsys traced the first {reports} cudaProfilerStart ranges, and ignored any later ones."
            notes.append(Note("range-limit", evidence, f"To trace the whole program, {self._job.to_trace_all}."))
        if self._found.passed_over:
            evidence = " ".join(self._found.passed_over)
            notes.append(Note("tool-passed-over", evidence, f"{self._found.path} was used instead.", "info"))
        return tuple(notes)
