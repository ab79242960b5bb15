"""Reads what a profiler left behind, and names what went wrong. The messages it knows are in failure_signs.py."""

import csv
import os
import re
import signal
from dataclasses import dataclass, replace
from pathlib import Path

from dualmode import processes
from dualmode.errors import MachineError, MeasurementError
from dualmode.exports import failures
from dualmode.exports.failure_signs import NEWER_NSYS_ADVICE, OWN_ERROR_ADVICE, SECOND_PROFILER_ADVICE
from dualmode.exports.failures import Failure
from dualmode.profiling.arguments import ProfilerJob, given_values, nsys_ends_program
from dualmode.profiling.empty_profile import NOTHING_RECORDED, with_filters
from dualmode.runs.methods import TOOL_FOR, TOOLS
from dualmode.runs.records import INTERRUPTED_CODE, Note, ProfileRecord, Purpose
from dualmode.runs.settings import Tool
from dualmode.text.versions import numbers_in

OLDEST_VERSION = "2023.1"
"""Of both tools. tests/profiling/test_old_tools.py runs it."""

_OWN_ERROR = "profiler-error"
_STDERR_LINES = 15
_SHELL_SIGNAL_BASE = 128
_NCU_MESSAGE = re.compile(r"^==(?:ERROR|WARNING)==.*|^Available Kernels:(?:\n\d+\. .*)+", re.MULTILINE)

INTERRUPTED = Failure(
    INTERRUPTED_CODE, "The program was interrupted, so later launches are missing.", "", MeasurementError
)


@dataclass(frozen=True)
class ProfilerLogs:
    """`log` is ncu's own; nsys has none, and writes among the program's output. `status` is None if it was stopped."""

    tool: Tool
    status: int | None
    log: str
    stdout: str
    stderr: str


def timed_out(tool: Tool, log: str, limit_s: float) -> Failure:
    """ncu logs each launch as it begins: `==PROF== Profiling "name" - 0: 0%....50%`."""
    kernels = re.findall(r'==PROF== Profiling "(.*)"', log)
    cause = f"{tool} was stopped at the time limit of {limit_s:g} s."
    if not kernels:
        return Failure("timed-out", cause, "Raise --timeout, or give the program less to do.", MeasurementError)
    advice = (
        "If the run was only slow, raise --timeout, lower --launch-count or choose a smaller --set. A kernel that "
        "waits for another kernel or for the host hangs when ncu replays it alone. Leave such a kernel out with "
        "--kernel, or use --replay-mode app-range or --tool nsys."
    )
    last = failures.brief_line(kernels[-1])
    return Failure("timed-out", f"{cause} The last kernel it began to profile was {last}.", advice, MeasurementError)


def ncu_failure(logs: ProfilerLogs, job: ProfilerJob) -> Failure | None:
    """A failure of the profiler or of the program. It comes before any complaint that nothing was recorded."""
    # Before ncu has opened its log, and from inside the program, it writes to the program's streams.
    strays = _NCU_MESSAGE.findall(f"{logs.stdout}\n{logs.stderr}")
    failure = failures.recognise("\n".join([*logs.log.splitlines(), *strays]), "ncu")
    if failure and failure.code in ("program-failed", "launch-failed", "profiler-error"):
        return _with_stderr(failure, logs)
    if failure and failure.code not in NOTHING_RECORDED:
        return failure
    if logs.status:
        return _crash(logs)
    return with_filters(failure, job) if failure and failure.code == "filter-matched-nothing" else None


def nsys_failure(logs: ProfilerLogs, job: ProfilerJob) -> Failure | None:
    """nsys passes on the program's exit status, and exits with 0 after some errors of its own."""
    said = failures.recognise(f"{logs.stdout}\n{logs.stderr}", "nsys")
    if any(not stream.with_suffix(TOOLS["nsys"].suffix).exists() for stream in job.folder.glob("*.qdstrm")):
        return _importer_failure(said, job.program)
    has_report = any(job.folder.glob(f"*{TOOLS['nsys'].suffix}"))
    if said and said.code not in NOTHING_RECORDED and (not has_report or (logs.status and said.code == _OWN_ERROR)):
        return said
    if not logs.status:
        return None
    delayed = given_values("nsys", job.settings.nsys_args, ("--delay",))
    # nsys ends with this heading, unless the program ended before the --delay had.
    if logs.status < 0 or not ("Generated:\n" in logs.stdout or delayed):
        return _crash(logs)
    status = _from_shell(logs.status)
    if nsys_ends_program(job.settings) and has_report and -status in (signal.SIGTERM, signal.SIGKILL):
        return None
    cause = f"The profiled program {processes.describe_status(status)}."
    advice = "Make it run without the profiler first."
    return _with_stderr(Failure("program-failed", cause, advice, MeasurementError), logs)


def partial_import(logs: ProfilerLogs) -> list[Note]:
    """nsys writes a report, and exits with 0, even where its importer could not read all events."""
    if "Importation succeeded with non-fatal errors" not in logs.stdout + logs.stderr:
        return []
    evidence = "nsys's importer reported non-fatal errors, so events may be missing from the trace."
    return [Note(_OWN_ERROR, evidence, NEWER_NSYS_ADVICE)]


def _from_shell(status: int) -> int:
    """nsys, and the script that starts ncu, give a signal as a shell does."""
    return _SHELL_SIGNAL_BASE - status if status - _SHELL_SIGNAL_BASE in signal.valid_signals() else status


def _crash(logs: ProfilerLogs) -> Failure:
    assert logs.status
    cause = f"{logs.tool} itself {processes.describe_status(_from_shell(logs.status))}."
    return _with_stderr(Failure(_OWN_ERROR, cause, OWN_ERROR_ADVICE, MeasurementError), logs)


def _with_stderr(failure: Failure, logs: ProfilerLogs) -> Failure:
    lines = [line for line in logs.stderr.splitlines() if line.strip()][-_STDERR_LINES:]
    if not lines:
        return failure
    whose = f"The stderr of {logs.tool} and the program" if failure.code == _OWN_ERROR else "Its stderr"
    cause = "\n    ".join([f"{failure.cause} {whose} ends with:", *map(failures.brief_line, lines)])
    conflict = f" {SECOND_PROFILER_ADVICE}" if "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS" in logs.stderr else ""
    return replace(failure, cause=cause, advice=failure.advice + conflict)


def considering_version(failure: Failure | None, tool: Tool, version: str, job: ProfilerJob) -> Failure | None:
    """An older version than dualmode is tested with is used for as long as it works."""
    if not failure or failure.code == "program-failed" or numbers_in(version) >= numbers_in(OLDEST_VERSION):
        return failure
    needed = f"This is {tool} {version}, and dualmode needs {OLDEST_VERSION} or newer."
    if failure.code == "bad-option" and not getattr(job.settings, f"{tool}_args"):
        advice = f"Install a newer {TOOLS[tool].product}, and give its path with --{tool}."
        return Failure("tool-too-old", f"{needed} {failure.cause}", advice, MachineError)
    return replace(failure, advice=f"{failure.advice} {needed}".lstrip())


def survey_raw_page(page: Path, metrics: tuple[str, ...]) -> tuple[int, Failure | None]:
    """The number of launches, and the failure if any of `metrics` is n/a in all of them.

    It reads the text, since a frame cannot tell n/a from a metric whose value is a word. A name without its suffix
    stands for all its sub-metrics; `regex:`, `group:` and the like are left to ncu.
    """
    launches, unknown = 0, [metric for metric in metrics if ":" not in metric]
    with page.open(encoding="utf-8", errors="replace", newline="") as file:
        for row in csv.DictReader(line for line in file if not line.startswith("==")):
            if (row.get("ID") or "").isdigit():
                launches += 1
                unknown = [metric for metric in unknown if not _has_value(row, metric)]
    return launches, failures.unknown_metrics(unknown) if unknown else None


def _has_value(row: dict[str, str], metric: str) -> bool:
    return any(f"{name}.".startswith(f"{metric}.") and value != "n/a" for name, value in row.items())


def _importer_failure(said: Failure | None, nsys: Path) -> Failure:
    """The importer lies beside nsys's own folder, in Nsight Systems as in Nsight Compute."""
    missing: set[str] = set()
    for importer in nsys.resolve().parent.parent.glob("*/QdstrmImporter"):
        listing = processes.run(["ldd", str(importer)], 20, {**os.environ, "LC_ALL": "C"}).stdout
        missing.update(re.findall(r"(\S+) => not found", listing))
    if missing:
        lacking = ", ".join(sorted(missing))
        cause = f"nsys left only a .qdstrm file, because its importer did not run. The importer cannot find {lacking}."
        advice = (
            "Install it (libdw.so.1 is in Debian's libdw1 and Red Hat's elfutils-libs), or add it to LD_LIBRARY_PATH."
        )
        return Failure("nsys-importer", cause, advice, MachineError)
    if said and said.code not in NOTHING_RECORDED:
        return said
    cause = "nsys left a .qdstrm file that it did not turn into a report."
    return Failure("nsys-importer", cause, "Run nsys's QdstrmImporter on that file to see why.", MachineError)


def tool_missing(purpose: Purpose, error: MachineError) -> ProfileRecord:
    missing = Note("tool-missing", str(error), level="error")
    return ProfileRecord(tool=TOOL_FOR[purpose], purpose=purpose, status="unavailable", notes=(missing,))
