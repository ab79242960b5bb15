"""`dualmode run` and `dualmode bench`."""

from typing import Annotated

import typer

from dualmode.cli.grouping import grouped
from dualmode.cli.options import (
    DataOptions,
    Kernel,
    Placement,
    ProfilerOptions,
    SanitizerOptions,
    Selection,
    Targets,
    TargetsUnlessProgram,
    TimingOptions,
    TraceOptions,
    WatchFlag,
)
from dualmode.cli.two_forms import program_of, refuse, typed_options

_NEED_PROGRAM = ("runs", "profiler_ranges", "nsys", "nsys_arg")
_FOR_BOTH = ("output", "as_json", "timeout", "baseline", "threshold")


@grouped
def run(
    targets: Targets,
    selection: Selection,
    data: DataOptions,
    timing: TimingOptions,
    sanitizer: SanitizerOptions,
    counters: ProfilerOptions,
    placement: Placement,
    kernel: Kernel = None,
    watch: WatchFlag = False,
) -> None:
    """Time a workload, profile it under ncu and nsys, and write one report."""
    from dualmode.cli.sweeping import bench_settings, profile_settings, sweep, timed_stages

    profile = profile_settings(counters, sanitizer_path=sanitizer.compute_sanitizer, kernel=kernel)
    settings = bench_settings(data, timing), profile
    # nsys's worker is ready first, and the cache check has the least to do once it has left the GPU.
    sweep((*timed_stages(sanitizer), "trace", "counters", "cache"), targets, selection, placement, *settings, watch)


@grouped
def bench(
    ctx: typer.Context,
    *,
    targets: TargetsUnlessProgram = None,
    selection: Selection,
    data: DataOptions,
    timing: TimingOptions,
    sanitizer: SanitizerOptions,
    placement: Placement,
    watch: WatchFlag = False,
    runs: Annotated[int, typer.Option(metavar="N", help="Run a program N times, up to 1000. An interval needs 6.")] = 6,
    trace: TraceOptions,
) -> None:
    """Time a workload with CUDA events and check its result, or time any program over several runs under nsys.

    \b
    dualmode bench gemm -p size=1024
    dualmode bench -- ./app ARGS
    dualmode bench --baseline ./app-old -- ./app ARGS
    """
    words, given = program_of(ctx, targets), typed_options(ctx)
    if not targets:
        from dualmode.cli.program_timing import time_program

        refuse(
            ctx, given, [name for name in given if name not in _NEED_PROGRAM + _FOR_BOTH], "a workload, not a program"
        )
        if timing.baseline is None:
            refuse(ctx, given, ("threshold",), "--baseline, since one build has nothing to be compared with")
        threshold = timing.threshold if "threshold" in given else None
        time_program(words or (), timing.baseline, threshold, runs, trace, placement)
    refuse(ctx, given, _NEED_PROGRAM, "a program after --, as in `-- ./app` or `-- python train.py`")

    from dualmode.cli.sweeping import bench_settings, sweep, timed_stages
    from dualmode.runs.settings import ProfileSettings

    settings = bench_settings(data, timing), ProfileSettings(sanitizer_path=sanitizer.compute_sanitizer)
    sweep(timed_stages(sanitizer), targets, selection, placement, *settings, watch)
