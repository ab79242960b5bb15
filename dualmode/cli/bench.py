"""`dualmode bench`"""

from dualmode.cli.options import DataOptions, Placement, Selection, Targets, TimingOptions, grouped


@grouped
def command(
    targets: Targets, selection: Selection, data: DataOptions, timing: TimingOptions, placement: Placement
) -> None:
    """Time a workload with CUDA events, and check its result."""
    from dualmode.cli.sweeping import bench_settings, sweep
    from dualmode.runs.settings import ProfileSettings

    sweep(("bench",), targets, selection, placement, bench_settings(data, timing), ProfileSettings())
