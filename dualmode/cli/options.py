"""The options that commands share, in groups. A command names its groups with `@grouped`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Targets = Annotated[
    list[str], Argument(metavar="TARGET...", help="A built-in workload, file.py[:workload] or KernelBench files.")
]
TargetsUnlessProgram = Annotated[
    list[str] | None, Argument(metavar="TARGET", help="A built-in workload, file.py[:workload] or KernelBench files.")
]
Json = Annotated[bool, Option("--json", help="Print a JSON array of flat records instead of a table.")]
DecimalOption = Annotated[
    Literal["point", "comma"] | None, Option(help="The decimal mark of a CSV file whose numbers are ambiguous.")
]
NcuPath = Annotated[
    str | None, Option("--ncu", metavar="PATH", help="Path to ncu (Nsight Compute), if dualmode does not find it.")
]
NsysPath = Annotated[
    str | None, Option("--nsys", metavar="PATH", help="Path to nsys (Nsight Systems), if dualmode does not find it.")
]
NsysArguments = Annotated[list[str] | None, Option(metavar="ARG", help="An extra argument for nsys. Can be repeated.")]
SanitizerPath = Annotated[
    str | None,
    Option("--compute-sanitizer", metavar="PATH", help="Path to compute-sanitizer, if dualmode does not find it."),
]
Kernel = Annotated[
    str | None,
    Option(
        "--kernel",
        "-k",
        metavar="NAME",
        help="Profile only this kernel with ncu: a name from a report, or regex:EXPRESSION.",
    ),
]
PerfettoPath = Annotated[Path | None, Option(metavar="FILE", help="Save the timeline as a .json file for Perfetto.")]
WatchFlag = Annotated[bool, Option("--watch", help="Measure again each time a file is saved, and show the change.")]


@dataclass(frozen=True)
class Selection:
    """Which cases."""

    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="AXIS=V1,V2", help="Values for an axis: a list, 64:512:+64 or 64:8192:x2."),
    ] = None
    shapes: Annotated[
        str | None, Option(metavar="FILE", help="A file of shapes, or a built-in list: square, skinny, transformer.")
    ] = None


@dataclass(frozen=True)
class DataOptions:
    """What both modes launch, and on what."""

    variant: Annotated[list[str] | None, Option(metavar="A,B", help="Run only these variants of each case.")] = None
    cache: Annotated[
        Literal["cold", "warm"],
        Option(help="cold rotates copies of the arrays to keep them out of the L2. warm reuses one copy."),
    ] = "cold"
    fill: Annotated[Literal["uniform", "normal", "zeros"], Option(help="The values that dm.fill puts in arrays.")] = (
        "uniform"
    )
    seed: Annotated[int, Option(min=0, metavar="N", help="Seed for dm.fill and for the order of variants.")] = 0
    warmup: Annotated[
        int | None, Option(min=0, metavar="N", help="Warm up with at least N launches before measuring.")
    ] = None


@dataclass(frozen=True)
class TimingOptions:
    """Benchmark mode's own."""

    iterations: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Time N launches, rounded up to whole blocks, instead of stopping at --precision."
        ),
    ] = None
    timer: Annotated[
        Literal["auto", "graph", "gated", "sync"],
        Option(help="How launches are timed. auto uses the most accurate timer that works."),
    ] = "auto"
    regime: Annotated[
        Literal["burst", "sustained", "both"],
        Option(help="burst times a rested GPU. sustained times a GPU that has settled under continuous load."),
    ] = "burst"
    precision: Annotated[
        str, Option(metavar="PERCENT", help="Stop when the time's confidence interval is within this percentage.")
    ] = "0.5%"
    max_time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Time limit for each row's timed loop.  [default: 1 in burst, 5 in sustained]"),
    ] = None
    cooldown: Annotated[float, Option(min=0, metavar="SECONDS", help="Let the GPU rest this long between cases.")] = 0.0
    expect_clock: Annotated[
        float | None,
        Option(metavar="MHZ", help="Warn if the SM clock does not stay at this value, to which you have locked it."),
    ] = None
    baseline: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The variant to compare with, or a program's other build.  [default: the first variant]",
        ),
    ] = None
    threshold: Annotated[
        str,
        Option(
            metavar="PERCENT",
            show_default=False,
            help="Times that differ by less than this count as the same.  [default: 1%; for programs 5%]",
        ),
    ] = "1%"


@dataclass(frozen=True)
class SanitizerOptions:
    """The checks after benchmark mode."""

    sanitize: Annotated[
        bool, Option("--sanitize", help="Also run each case once under compute-sanitizer's memcheck and racecheck.")
    ] = False
    compute_sanitizer: SanitizerPath = None


@dataclass(frozen=True)
class ProfilerOptions:
    """What ncu collects, and further arguments for both profilers."""

    ncu: NcuPath = None
    nsys: NsysPath = None
    section_set: Annotated[
        str | None,
        Option(
            "--set",
            metavar="NAME",
            help="ncu's section set. diagnosis collects only what the report uses.  [default: full]",
        ),
    ] = None
    section: Annotated[list[str] | None, Option(metavar="A,B", help="Collect these ncu sections instead of a set.")] = (
        None
    )
    metrics: Annotated[list[str] | None, Option(metavar="A,B", help="Collect these ncu metrics instead of a set.")] = (
        None
    )
    replay_mode: Annotated[str | None, Option(metavar="MODE", help="ncu's replay mode.  [default: kernel]")] = None
    ncu_arg: Annotated[list[str] | None, Option(metavar="ARG", help="An extra argument for ncu. Can be repeated.")] = (
        None
    )
    nsys_arg: NsysArguments = None


@dataclass(frozen=True)
class TraceOptions:
    """For a program alone."""

    profiler_ranges: Annotated[
        bool, Option("--profiler-ranges", help="Trace a program only between cudaProfilerStart and cudaProfilerStop.")
    ] = False
    nsys: NsysPath = None
    nsys_arg: NsysArguments = None


@dataclass(frozen=True)
class Outputs:
    """Where the results go, and how long to wait for them."""

    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The run folder.  [default: reports/<time>-<target>]")
    ] = None
    as_json: Json = False
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Time limit for one case or program.  [default: 600 per case]")
    ] = None


@dataclass(frozen=True)
class Placement(Outputs):
    """Also where the cases run."""

    resume: Annotated[
        bool, Option("--resume", help="Continue the run in the -o folder: run only the cases that are missing.")
    ] = False
    devices: Annotated[str | None, Option(metavar="0,1|all", help="GPUs to spread the cases over.  [default: 0]")] = (
        None
    )
    slurm: Annotated[bool, Option("--slurm", help="Send the cases to Slurm as a job array.")] = False
    slurm_partition: Annotated[str | None, Option(metavar="NAME", help="The Slurm partition for the jobs.")] = None
    slurm_gpus: Annotated[str | None, Option(metavar="[TYPE:]N", help="GPUs per job.  [default: 1]")] = None
    slurm_time: Annotated[int | None, Option(metavar="MINUTES", help="Time limit per job.  [default: 60]")] = None
    slurm_jobs: Annotated[int | None, Option(metavar="N", help="Number of jobs in the array.  [default: 4]")] = None
