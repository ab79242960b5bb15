"""Why a profile holds no GPU work. The tools seldom say, so this names the causes that the settings leave open."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dualmode.errors import MeasurementError
from dualmode.exports.failure_signs import NVTX_FILTER_ADVICE, NVTX_TRIGGER_ADVICE
from dualmode.exports.failures import Failure, brief_line
from dualmode.profiling.arguments import ProfilerJob, given_values
from dualmode.profiling.forks import SPAWN_ADVICE
from dualmode.runs.settings import Tool

NOTHING_RECORDED = ("no-kernels", "nothing-traced", "filter-matched-nothing")


class _Reason(NamedTuple):
    cause: str  # follows "the program"
    advice: str


_NOTHING: dict[Tool, tuple[str, str, str]] = {
    "ncu": ("no-kernels", "No kernels were profiled", "launched no kernel"),
    "nsys": ("nothing-traced", "Nothing was traced", "put no work on the GPU"),
}
_NCU_FILTERS = (
    *("--kernel-name", "--kernel-id", "--launch-skip", "--launch-skip-before-match", "--range-filter", "--devices"),
    *("--target-processes", "--target-processes-filter", "--nvtx-include", "--nvtx-exclude"),
    *("--native-include", "--native-exclude", "--python-include", "--python-exclude"),
)
_NCU_STARTS = ("--profile-from-start", "--disable-profiler-start-stop")
_NSYS_OPTIONS = ("--capture-range", "--nvtx-capture", "--delay", "--duration", "--trace")


def nothing_recorded(tool: Tool, job: ProfilerJob, has_report: bool, forked: bool = False) -> Failure:
    """`forked` is whether a forked process used CUDA."""
    code, head, work = _NOTHING[tool]
    reasons = list(_REASONS[tool](job, has_report))
    if forked:
        reasons.append(_Reason("used the GPU in a forked process, which nsys does not trace", SPAWN_ADVICE))
    if not reasons:
        idle = work if job.settings.from_start else f"{work} while the profiler was on"
        reasons.append(_Reason(idle, "check that it reaches its GPU work"))
    causes, steps = zip(*reasons, strict=True)
    advice = "; or ".join(steps)
    cause = f"{head}: the {'program' if job.own_program else 'workload'} {', or '.join(causes)}."
    otherwise = "If that does not help, run `dualmode doctor` to test the GPU and the profiler."
    return Failure(code, cause, f"{advice[0].upper()}{advice[1:]}. {otherwise}", MeasurementError)


def with_filters(failure: Failure, job: ProfilerJob) -> Failure:
    """ncu names one kind of filter, whichever of them left the launches out."""
    filters = _ncu_filters(job)
    return replace(failure, cause=f"{failure.cause} It ran with {' '.join(filters)}.") if filters else failure


def _never_started(job: ProfilerJob) -> _Reason:
    advice = f"{job.to_trace_all}, or call cudaProfilerStart and cudaProfilerStop around the part that matters"
    return _Reason("never called cudaProfilerStart", advice)


def _ncu_filters(job: ProfilerJob) -> list[str]:
    # Without --nvtx among the names, it would count as an abbreviation of two filters.
    given = given_values("ncu", job.settings.ncu_args, ("--nvtx", *_NCU_FILTERS))
    return [brief_line(f"{name}={value}") for name, value in given.items() if name in _NCU_FILTERS and value != "all"]


def _ncu_reasons(job: ProfilerJob, has_report: bool) -> Iterator[_Reason]:
    settings = job.settings
    starts = given_values("ncu", settings.ncu_args, _NCU_STARTS)
    waits = starts.get("--profile-from-start") in ("off", "no", "0", "false") if starts else not settings.from_start
    if job.own_program and waits and not has_report:
        yield _never_started(job)
    if settings.kernel:
        yield _Reason(f"launched no kernel that matches {settings.kernel!r}", "leave out --kernel to see the names")
    if settings.launch_skip:
        yield _Reason(f"made no more launches than the {settings.launch_skip} that were skipped", "lower --launch-skip")
    for option in _ncu_filters(job):
        advice = NVTX_FILTER_ADVICE if option.startswith("--nvtx") else f"leave out {option.partition('=')[0]}"
        yield _Reason(f"made no launch that matches {option}", advice)


def _nsys_reasons(job: ProfilerJob, has_report: bool) -> Iterator[_Reason]:
    given = {
        name: brief_line(value) for name, value in given_values("nsys", job.settings.nsys_args, _NSYS_OPTIONS).items()
    }
    trigger = given.get("--capture-range", "none" if job.settings.from_start else "cudaProfilerApi")
    if not has_report and trigger == "nvtx":
        named = (
            f"--nvtx-capture={given['--nvtx-capture']}" if "--nvtx-capture" in given else "--nvtx-capture is not set"
        )
        yield _Reason(f"opened no NVTX range that matched nsys's trigger ({named})", NVTX_TRIGGER_ADVICE)
    elif not has_report and trigger == "cudaProfilerApi" and job.own_program:
        yield _never_started(job)
    elif not has_report and trigger not in ("none", "cudaProfilerApi"):
        yield _Reason(f"ended before --capture-range={trigger} began", "leave out --capture-range")
    if "--delay" in given:
        yield _Reason(f"did no GPU work after --delay={given['--delay']}", "lower --delay")
    if "--duration" in given:
        yield _Reason(f"did no GPU work within --duration={given['--duration']}", "raise --duration")
    if not any(api.startswith("cuda") for api in given.get("--trace", "cuda").split(",")):
        yield _Reason(f"ran under --trace={given['--trace']}, which leaves out CUDA", "add cuda to --trace")


_REASONS = {"ncu": _ncu_reasons, "nsys": _nsys_reasons}
