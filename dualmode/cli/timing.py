"""`dualmode run` and `dualmode bench`."""

from dualmode.cli.options import (
    DataOptions,
    Placement,
    ProfilerOptions,
    SanitizerOptions,
    Selection,
    Targets,
    TimingOptions,
    grouped,
)


@grouped
def run(
    targets: Targets,
    selection: Selection,
    data: DataOptions,
    timing: TimingOptions,
    sanitizer: SanitizerOptions,
    counters: ProfilerOptions,
    placement: Placement,
) -> None:
    """Time a workload, profile it under ncu and nsys, and write one report."""
    from dualmode.cli.sweeping import bench_settings, profile_settings, sweep, timed_stages

    settings = bench_settings(data, timing), profile_settings(counters, sanitizer_path=sanitizer.compute_sanitizer)
    sweep((*timed_stages(sanitizer), "counters", "trace", "cache"), targets, selection, placement, *settings)


@grouped
def bench(
    targets: Targets,
    selection: Selection,
    data: DataOptions,
    timing: TimingOptions,
    sanitizer: SanitizerOptions,
    placement: Placement,
) -> None:
    """Time a workload with CUDA events, and check its result."""
    from dualmode.cli.sweeping import bench_settings, sweep, timed_stages
    from dualmode.runs.settings import ProfileSettings

    settings = bench_settings(data, timing), ProfileSettings(sanitizer_path=sanitizer.compute_sanitizer)
    sweep(timed_stages(sanitizer), targets, selection, placement, *settings)
