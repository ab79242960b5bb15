"""Reads what a profiler left behind, and names what went wrong. The messages it knows are in exports/failures.py."""

import csv
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from dualmode import processes
from dualmode.errors import MachineError, MeasurementError
from dualmode.exports import failures
from dualmode.exports.failures import Failure
from dualmode.profiling.arguments import ProfilerJob
from dualmode.profiling.forks import SPAWN_ADVICE
from dualmode.runs.methods import TOOL_FOR, TOOLS
from dualmode.runs.records import Note, ProfileRecord, Purpose
from dualmode.runs.settings import Tool

_STDERR_LINES = 15
_SHELL_SIGNAL_BASE = 128
_NCU_MESSAGE = re.compile(r"^==(?:ERROR|WARNING)==.*|^Available Kernels:(?:\n\d+\. .*)+", re.MULTILINE)

_NOTHING: dict[Tool, tuple[str, str, str]] = {
    "ncu": ("no-kernels", "No kernels were profiled", "launched no kernel"),
    "nsys": ("nothing-traced", "Nothing was traced", "put no work on the GPU"),
}
INTERRUPTED = Failure(
    "interrupted", "The program was interrupted, so later launches are missing.", "", MeasurementError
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
    cure = (
        "If it was only slow, raise --timeout, or lower --launch-count or --set. A kernel that waits for another "
        "kernel or for the host hangs when it is replayed alone: leave it out with --kernel, or use "
        "--replay-mode app-range or --tool nsys."
    )
    return Failure(
        "timed-out", f"{cause} The last kernel it began to profile was {kernels[-1]}.", cure, MeasurementError
    )


def ncu_failure(logs: ProfilerLogs, job: ProfilerJob) -> Failure | None:
    """A failure of the profiler or of the program. It comes before any complaint that nothing was recorded."""
    # Before ncu has opened its log, and from inside the program, it writes to the program's streams.
    strays = _NCU_MESSAGE.findall(f"{logs.stdout}\n{logs.stderr}")
    failure = failures.recognise("\n".join([logs.log, *strays]))
    if failure and failure.code in ("program-failed", "launch-failed", "profiler-error"):
        return _with_stderr(failure, logs)
    if failure and failure.code != "no-kernels" and (failure.code != "filter-matched-nothing" or not logs.status):
        return failure
    return _crash(logs) if logs.status else None


def nsys_failure(logs: ProfilerLogs, job: ProfilerJob) -> Failure | None:
    if any(job.folder.glob("*.qdstrm")) and not any(job.folder.glob("*.nsys-rep")):
        return _importer_failure(job.program)
    if not logs.status:
        return None
    if "Generated:" not in logs.stdout:
        return failures.recognise(logs.stderr) or _crash(logs)
    status = logs.status if logs.status <= _SHELL_SIGNAL_BASE else _SHELL_SIGNAL_BASE - logs.status
    cause = f"The profiled program {processes.describe_status(status)}."
    cure = "Make it run without the profiler first."
    return _with_stderr(Failure("program-failed", cause, cure, MeasurementError), logs)


def _crash(logs: ProfilerLogs) -> Failure:
    assert logs.status
    cause = f"{logs.tool} {processes.describe_status(logs.status)}."
    cure = "Make sure that the program runs without the profiler; `dualmode doctor` tries the profiler alone."
    return _with_stderr(Failure("profiler-error", cause, cure, MeasurementError), logs)


def _with_stderr(failure: Failure, logs: ProfilerLogs) -> Failure:
    lines = [line[:300] for line in logs.stderr.splitlines() if line.strip()][-_STDERR_LINES:]
    if not lines:
        return failure
    return replace(failure, cause="\n    ".join([f"{failure.cause} Its stderr ends:", *lines]))


def nothing_recorded(tool: Tool, job: ProfilerJob, has_report: bool, forked: bool = False) -> Failure:
    """Neither tool says why it recorded nothing, so this names only the causes that the settings leave open.

    `forked` is whether a forked process used CUDA.
    """
    (code, head, work), settings = _NOTHING[tool], job.settings
    causes, cures = [], []
    if job.own_program and not settings.from_start and not has_report:
        causes.append("never called cudaProfilerStart")
        cures.append("add --from-start, or call cudaProfilerStart and cudaProfilerStop round the part that matters")
    if "kernel" in TOOLS[tool].settings and settings.kernel:
        causes.append(f"launched no kernel that matches {settings.kernel!r}")
        cures.append("leave out --kernel to see the names")
    if "launch_skip" in TOOLS[tool].settings and settings.launch_skip:
        causes.append(f"made no more launches than the {settings.launch_skip} that were skipped")
        cures.append("lower --launch-skip")
    if forked:
        causes.append("used the GPU in a forked process, which nsys does not trace")
        cures.append(SPAWN_ADVICE)
    if not causes:
        causes.append(work if settings.from_start else f"{work} while the profiler was on")
        cures.append("check that it reaches its GPU work")
    cure = "; or ".join(cures)
    cause = f"{head}: the {'program' if job.own_program else 'workload'} {', or '.join(causes)}."
    otherwise = "If that is not it, `dualmode doctor` tries the GPU and the profiler."
    return Failure(code, cause, f"{cure[0].upper()}{cure[1:]}. {otherwise}", MeasurementError)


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


def _importer_failure(nsys: Path) -> Failure:
    """The importer lies beside nsys's own folder, in Nsight Systems as in Nsight Compute."""
    missing: set[str] = set()
    for importer in nsys.resolve().parent.parent.glob("*/QdstrmImporter"):
        listing = processes.run(["ldd", str(importer)], 20, {**os.environ, "LC_ALL": "C"}).stdout
        missing.update(re.findall(r"(\S+) => not found", listing))
    failure = failures.recognise("Importer error status")
    assert failure is not None
    if not missing:
        return failure
    cure = "Install it (libdw.so.1 is in Debian's libdw1 and Red Hat's elfutils-libs), or add it to LD_LIBRARY_PATH."
    return replace(failure, cause=f"{failure.cause} It lacks {', '.join(sorted(missing))}.", cure=cure)


def tool_missing(purpose: Purpose, error: MachineError) -> ProfileRecord:
    missing = Note("tool-missing", str(error), level="error")
    return ProfileRecord(tool=TOOL_FOR[purpose], purpose=purpose, status="unavailable", notes=(missing,))
