"""What a group's sweep shows as a whole: its switch points and its pipeline-depth fits."""

from collections.abc import Iterator
from dataclasses import dataclass

from dualmode.report.frames.cases import axis_columns
from dualmode.results.groups import RowGroup
from dualmode.results.model import RunSet
from dualmode.studies.depth import DepthStudy, fit_depth
from dualmode.studies.switches import SwitchPoints, switch_points

_MOST_REMARKS = 3


@dataclass(frozen=True)
class Studies:
    switches: SwitchPoints
    depths: tuple[DepthStudy, ...]


def study(merged: RunSet, group: RowGroup) -> Studies:
    if not group.varying:
        return Studies(SwitchPoints(), ())
    columns = axis_columns(merged.rows)
    axes = [columns[axis] for axis in dict.fromkeys(axis for row in group.rows for axis in row.spec.params)]
    return Studies(switch_points(group.frame, axes), fit_depth(group.frame, axes))


def switch_remarks(switches: SwitchPoints) -> Iterator[str]:
    """The deepest cliffs, and the paddings that save most."""
    cliffs = [(sweep, cliff) for sweep in switches.sweeps for cliff in sweep.cliffs]
    cliffs.sort(key=lambda pair: -pair[1].drop_pct)
    remarks = {
        "shallower cliffs": [f"{sweep.context.title}: {cliff.description}" for sweep, cliff in cliffs],
        "paddings that save less": [padding.description for padding in switches.paddings],
    }
    for rest, found in remarks.items():
        yield from found[:_MOST_REMARKS]
        if len(found) > _MOST_REMARKS:
            yield f"Not shown: {rest} ({len(found) - _MOST_REMARKS})."
