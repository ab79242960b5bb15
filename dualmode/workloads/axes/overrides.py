"""The `-p` options, as values for each workload's axes."""

from collections.abc import Sequence

from dualmode.errors import UsageError
from dualmode.runs.records import WorkloadInfo
from dualmode.text.escaping import quoted, shortened
from dualmode.text.phrases import list_valid
from dualmode.workloads.axes.ranges import Series, parse_series
from dualmode.workloads.axes.values import match_name


def parse_overrides(workloads: Sequence[WorkloadInfo], overrides: Sequence[str]) -> dict[str, dict[str, Series]]:
    """For each workload, the values that `-p` gives its axes. Two options for one axis add up."""
    given: dict[str, dict[str, Series]] = {workload.name: {} for workload in workloads}
    for override in overrides:
        name, equals, text = (part.strip() for part in override.partition("="))
        option = f"-p {shortened(override)}"
        if not equals:
            raise UsageError(f"{option}: write AXIS=VALUE, or AXIS=V1,V2 for several, without spaces.")
        matches = [(w, axis) for w in workloads for axis in w.axes if axis.name == match_name(name, axis_names(w))]
        if not matches:
            valid = list_valid(shortened(name), (axis for workload in workloads for axis in axis_names(workload)))
            raise UsageError(f"{option}: {quoted(name)} is not an axis of {' or '.join(given)}. {valid}")
        for workload, axis in matches:
            try:
                series = parse_series(axis, text)
            except UsageError as error:
                owner = f" for {workload.name}" if len(workloads) > 1 else ""
                raise UsageError(f"{option}{owner}: {error}") from None
            earlier = given[workload.name].get(axis.name, Series(()))
            given[workload.name][axis.name] = Series(earlier.parts + series.parts)
    return given


def axis_names(workload: WorkloadInfo) -> list[str]:
    return [axis.name for axis in workload.axes]
