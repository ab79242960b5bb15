"""`dualmode run`"""

from dualmode.cli.options import DataOptions, Placement, ProfilerOptions, Selection, Targets, TimingOptions, grouped


@grouped
def command(
    targets: Targets,
    selection: Selection,
    data: DataOptions,
    timing: TimingOptions,
    counters: ProfilerOptions,
    placement: Placement,
) -> None:
    """Time a workload, profile it under ncu and nsys, and write one report."""
    from dualmode.cli.sweeping import bench_settings, profile_settings, sweep

    bench, profile = bench_settings(data, timing), profile_settings(counters)
    sweep(("bench", "counters", "trace", "cache"), targets, selection, placement, bench, profile)
