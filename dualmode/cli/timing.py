"""`dualmode run` and `dualmode bench`."""

from dualmode.cli.options import DataOptions, Placement, ProfilerOptions, Selection, Targets, TimingOptions, grouped


@grouped
def run(
    targets: Targets,
    selection: Selection,
    data: DataOptions,
    timing: TimingOptions,
    counters: ProfilerOptions,
    placement: Placement,
) -> None:
    """Time a workload, profile it under ncu and nsys, and write one report."""
    from dualmode.cli.sweeping import bench_settings, profile_settings, sweep

    settings = bench_settings(data, timing), profile_settings(counters)
    sweep(("bench", "counters", "trace", "cache"), targets, selection, placement, *settings)


@grouped
def bench(
    targets: Targets, selection: Selection, data: DataOptions, timing: TimingOptions, placement: Placement
) -> None:
    """Time a workload with CUDA events, and check its result."""
    from dualmode.cli.sweeping import bench_settings, sweep
    from dualmode.runs.settings import ProfileSettings

    sweep(("bench",), targets, selection, placement, bench_settings(data, timing), ProfileSettings())
