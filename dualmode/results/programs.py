"""A profile that belongs to no case: a bare export, or one of a user's own program."""

from dataclasses import dataclass
from functools import cached_property

from dualmode.results.lanes import Lanes, timeline_lanes
from dualmode.results.launches import Launches, Recording
from dualmode.results.timeline import Timeline, summarise


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    recording: Recording

    @property
    def launches(self) -> Launches:
        return self.recording.launches

    @cached_property
    def timeline(self) -> Timeline | None:
        return summarise(self.recording.export) if self.recording.traits.has_timeline else None

    @cached_property
    def lanes(self) -> Lanes | None:
        return timeline_lanes(self.launches, list(range(len(self.recording.export.memory_ops))))

    @property
    def failed(self) -> bool:
        """After a failed launch, ncu still prints its table, with nan for every value."""
        export = self.recording.export
        has_values = export.launches["duration_ns"].notna().any() or export.metrics.notna().to_numpy().any()
        return bool(export.errors) and not has_values
