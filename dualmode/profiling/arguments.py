"""The command lines of ncu and nsys. Both reject an option that is given twice, and accept any unique abbreviation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from dualmode import processes
from dualmode.errors import UsageError
from dualmode.exports.reports import NCU_PAGES
from dualmode.profiling.kernel_filter import KernelFilter
from dualmode.runs.methods import TOOLS
from dualmode.runs.records import Purpose
from dualmode.runs.settings import CacheChoice, ProfileSettings, Tool

NCU_LOG = "ncu.log"
FROM_START, WITHOUT_RANGES = "add --from-start", "leave out --profiler-ranges"

MAX_CAPTURE_RANGES = 32
"""nsys stalls the program at the end of each range to write a report, which takes about a second."""

_DURATION = "gpu__time_duration.sum"
# These fit in one pass. A second pass would find the cache as the first had left it.
# RTX 50 has op_ in the names, and a card that shares its memory with the CPU has neither counter.
_CACHE_METRICS = r"regex:^(dram__bytes_(op_)?(read|write)|gpu__time_duration)\.sum$"
# The second is its name before ncu 2024.1.
_SAMPLING_PASSES = ("--warp-sampling-max-passes", "--sampling-max-passes")

_SHORT: dict[Tool, dict[str, str]] = {
    "ncu": {"-o": "--export", "-i": "--import", "-k": "--kernel-name", "-c": "--launch-count", "-s": "--launch-skip"},
    "nsys": {
        "-o": "--output",
        "-t": "--trace",
        "-s": "--sample",
        "-c": "--capture-range",
        "-p": "--nvtx-capture",
        "-d": "--duration",
        "-y": "--delay",
    },
}
_IN_RUN_FOLDER = "dualmode keeps the report and the log in the run folder. Choose that folder with -o"
_RESERVED: dict[Tool, dict[str, str]] = {
    "ncu": {
        "--clock-control": "dualmode never changes a GPU's clocks",
        "--export": _IN_RUN_FOLDER,
        "--log-file": _IN_RUN_FOLDER,
        "--import": "use `dualmode report` to read an existing report",
        "--mode": "dualmode needs ncu to both launch and profile the program",
        "--quiet": "dualmode needs ncu's messages to find out what went wrong",
    },
    "nsys": {"--output": _IN_RUN_FOLDER},
}

Options = dict[str, str | None]


@dataclass(frozen=True)
class ProfilerJob:
    """`own_program` is for a user's program, not a worker. `program` is the profiler itself.

    `to_trace_all` is how the user's command is told to record a program from its start.
    """

    program: Path
    purpose: Purpose
    folder: Path
    settings: ProfileSettings
    cache: CacheChoice
    own_program: bool = False
    to_trace_all: str = FROM_START


def ncu_arguments(job: ProfilerJob) -> list[str]:
    folder, settings = job.folder, job.settings
    options: Options = {"--nvtx": None, "--target-processes": "all"}
    extra: list[str] = []
    if job.purpose == "cache":
        options |= {"--profile-from-start": "off", "--cache-control": "none", "--metrics": _CACHE_METRICS}
        extra = list(NCU_PAGES["raw"])  # a run ends with this pass, and a second start of ncu would take a second
    else:
        extra = [f"--section={name}" for name in settings.sections] + passed_through("ncu", settings.ncu_args)
        if settings.section_set == "diagnosis" and not _given("ncu", extra, ("--set",)):
            options |= _diagnosis_options(job.program, extra)
            settings, extra = _diagnosis_spelled_out(settings, extra)
        options |= _collection(settings, job.cache, extra)
    # The clock option comes first: were it to follow a stray word of the user's, ncu would hand it to "the program".
    fixed = ["--clock-control", "none", "--log-file", str(folder / NCU_LOG), "--export", _report_pattern("ncu", folder)]
    for name, value in _not_overridden("ncu", options, extra).items():
        fixed += [name] if value is None else [name, value]
    return fixed + extra


def _collection(settings: ProfileSettings, cache: CacheChoice, extra: Sequence[str]) -> Options:
    chosen = _given("ncu", extra, ("--section", "--metrics", "--set")) or settings.metrics
    section_set = settings.section_set or (None if chosen else "full")
    metrics = settings.metrics if section_set else dict.fromkeys([*settings.metrics, _DURATION])
    # Range replay takes its ranges from cudaProfilerStart as it is, and rejects these two options.
    by_range = any(word.endswith("range") for word in [settings.replay_mode or "", *extra])
    options = {
        "--profile-from-start": None if settings.from_start or by_range else "off",
        "--import-source": None if by_range else "yes",
        "--cache-control": "all" if cache == "cold" else "none",
        "--set": section_set,
        "--metrics": ",".join(metrics),
        "--replay-mode": settings.replay_mode,
        **_kernel_options(settings),
        "--launch-skip": settings.launch_skip,
        "--launch-count": settings.launch_count,
    }
    return {name: str(value) for name, value in options.items() if value}


def _diagnosis_options(ncu: Path, extra: Sequence[str]) -> Options:
    options: Options = {}
    # ncu's rules weigh their gains by those of other sections, so on a part of them they give other figures. They stay
    # on for a user who names a section or a rule.
    if not _given("ncu", extra, ("--section", "--rule")):
        options["--apply-rules"] = "no"
    known = processes.run([str(ncu), "--help"], 20).stdout
    if passes := next((name for name in _SAMPLING_PASSES if name in known), None):
        options[passes] = "1"
    return options


def _diagnosis_spelled_out(settings: ProfileSettings, extra: Sequence[str]) -> tuple[ProfileSettings, list[str]]:
    """ncu has no such set, so it gets the sections and metrics, together with those that the user named."""
    from dualmode.profiling.diagnosis_set import diagnosis_set

    wanted = diagnosis_set(not any(word.endswith(("range", "graph")) for word in [settings.replay_mode or "", *extra]))
    metrics, words = [wanted.metrics, *settings.metrics], iter(extra)
    kept = [f"--section={name}" for name in wanted.sections if name not in settings.sections]
    for word in words:
        if _given("ncu", [word], ("--metrics",)):
            metrics.append(word.partition("=")[2] or next(words, ""))
        else:
            kept.append(word)
    return replace(settings, section_set=None, metrics=tuple(filter(None, metrics))), kept


def kernel_filter(settings: ProfileSettings) -> KernelFilter | None:
    """None if there is none, or if the user's further arguments decide how ncu reads names. Raises UsageError."""
    own = _given("ncu", settings.ncu_args, ("--kernel-name", "--kernel-name-base", "--kernel-id"))
    return None if settings.kernel is None or own else KernelFilter(settings.kernel)


def _kernel_options(settings: ProfileSettings) -> Mapping[str, str | None]:
    chosen = kernel_filter(settings)
    return chosen.ncu_options if chosen else {"--kernel-name": settings.kernel}


def nsys_arguments(job: ProfilerJob) -> list[str]:
    options: Options = {"--trace": "cuda,nvtx", "--sample": "none", "--cpuctxsw": "none", "--cuda-graph-trace": "node"}
    extra = passed_through("nsys", job.settings.nsys_args)
    if not job.own_program:
        options["--wait"] = "primary"  # and not for a server that the workload has started and left running
    if not job.settings.from_start and _trigger(extra) != "none":
        # By default nsys kills the program at the first cudaProfilerStop. A worker's cases are told apart by their NVTX
        # ranges, so they can share one report; a user's program gets a report a range, and nothing from between them.
        end = f"repeat:{MAX_CAPTURE_RANGES}" if job.own_program else "none"
        options |= {"--capture-range": "cudaProfilerApi", "--capture-range-end": end}
    if "--discard-environment" in _nsys_help(job.program):
        options["--discard-environment"] = "true"
    ours = {"--output": _report_pattern("nsys", job.folder), **_not_overridden("nsys", options, extra)}
    return ["profile", *(f"{name}={value}" for name, value in ours.items()), *extra]


@cache
def _nsys_help(nsys: Path) -> str:
    """Each answer takes a sixth of a second, and a program is run many times."""
    return processes.run([str(nsys), "profile", "--help"], 20).stdout


def nsys_ends_program(settings: ProfileSettings) -> bool:
    """Whether the user's arguments have nsys end the program once the collection is over."""
    given = given_values("nsys", settings.nsys_args, ("--duration", "--capture-range", "--capture-range-end"))
    by_default = settings.from_start and _trigger(settings.nsys_args) not in (None, "none")
    return "--duration" in given or "shutdown" in given.get("--capture-range-end", "shutdown" if by_default else "")


def _trigger(arguments: Sequence[str]) -> str | None:
    return given_values("nsys", arguments, ("--capture-range",)).get("--capture-range")


def passed_through(tool: Tool, arguments: Sequence[str]) -> list[str]:
    """The user's further arguments. Raises UsageError for one that dualmode must set itself."""
    kept: list[str] = []
    for word in arguments:
        if [*kept[-1:], word] == ["--clock-control", "none"]:
            kept.pop()
        elif word != "--clock-control=none":
            kept.append(word)
    for word in kept:
        if word.startswith("@") or word == "--":
            raise UsageError(f"{word} cannot be passed on to {tool}: pass each option directly instead.")
        for name in _given(tool, [word], tuple(_RESERVED[tool])):
            raise UsageError(f"{word} cannot be passed on to {tool}: {_RESERVED[tool][name]}.")
    return kept


def sets_launch_count(settings: ProfileSettings) -> bool:
    return settings.launch_count is not None or bool(_given("ncu", settings.ncu_args, ("--launch-count",)))


def _not_overridden(tool: Tool, options: Mapping[str, str | None], extra: Sequence[str]) -> Options:
    given = _given(tool, extra, tuple(options))
    return {name: value for name, value in options.items() if name not in given}


def _given(tool: Tool, arguments: Sequence[str], names: Sequence[str]) -> set[str]:
    return set(given_values(tool, arguments, names))


def given_values(tool: Tool, arguments: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Those of `names` that the arguments set, in full, by abbreviation or by their short form, with their values."""
    given = {}
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        name, _, value = word.partition("=")
        if word[:2] in _SHORT[tool]:
            name, value = _SHORT[tool][word[:2]], word[2:]
        if name in names:
            given[name] = value or following
        elif name.startswith("--") and len(name) > 2:
            given |= {full: value or following for full in names if full.startswith(name)}
    return given


def _report_pattern(tool: Tool, folder: Path) -> str:
    """Both tools expand %p, %h and others in this name."""
    return str(folder / f"profile{TOOLS[tool].suffix}").replace("%", "%%")
