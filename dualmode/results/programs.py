"""A profile that belongs to no case: a bare export, or one of a user's own program."""

import shlex
from dataclasses import dataclass
from functools import cached_property

from dualmode.attribution.nsys_trace import NsysHistory
from dualmode.attribution.recorded import RecordedStep, recorded_step
from dualmode.attribution.torch_trace import TorchHistory
from dualmode.exports.nsys.cut_names import CUT, is_cut
from dualmode.exports.nsys.missing_kernels import GRAPH
from dualmode.hardware.nominal import nominal_device
from dualmode.results.lanes import Lanes, timeline_lanes
from dualmode.results.launches import Launches, Recording, gpu_name
from dualmode.results.steps.explanation import Explanation
from dualmode.results.timeline import Timeline, summarise
from dualmode.runs.records import Manifest, Note
from dualmode.text.kernel_names import short_names

_LONGEST_NAME = 160


@dataclass(frozen=True, eq=False)
class Program:
    """`manifest` is its run's, if it has one. `counted` are the launches that ncu profiled in that run, and `traced`
    is the trace from which they were chosen.
    """

    name: str
    recording: Recording
    manifest: Manifest | None = None
    counted: Launches | None = None
    traced: "Program | None" = None

    @cached_property
    def launches(self) -> Launches:
        """Under `explain`, ncu's filter lets other kernels through with the chosen ones."""
        explanation = self.traced.explanation if self.traced and self._top else None
        chosen = explanation.counted_among(self._top) if explanation else None
        return Launches(self.recording, chosen) if chosen else self.recording.launches

    @property
    def notes(self) -> list[Note]:
        explanation = self.explanation if self.counted and self._top else None
        cause = "The program may launch different kernels in each run."
        return list(explanation.missed_notes(self._top, cause)) if explanation else []

    @property
    def _top(self) -> int:
        return (self.manifest.profile.top if self.manifest else None) or 0

    @property
    def is_typical_run(self) -> bool:
        """Whether it stands for several runs, whose times are shown before it."""
        return bool(self.manifest and self.manifest.repeats)

    @property
    def label(self) -> str:
        return "the typical run, with its pauses" if self.is_typical_run else self.recording.tool

    @cached_property
    def timeline(self) -> Timeline | None:
        return summarise(self.recording.export) if self.recording.traits.has_timeline else None

    @cached_property
    def recorded(self) -> RecordedStep | None:
        export = self.recording.export
        if not self.recording.traits.has_timeline:
            return None
        return recorded_step(export, NsysHistory(export) if export.host is None else TorchHistory(export))

    @cached_property
    def explanation(self) -> Explanation | None:
        """A trace has no clock, so its peaks are those at the card's highest."""
        if self.recorded is None:
            return None
        names = {gpu_name(device) for device in set(self.launches.each("device"))}
        device = nominal_device(names.pop()) if len(names) == 1 else None
        clock_mhz = device.max_sm_clock_mhz if device else None
        return Explanation(
            self.recorded.step, device, clock_mhz, None, self.counted, without_loading=self.is_typical_run
        )

    @cached_property
    def next_command(self) -> str | None:
        """The one that profiles a trace's top kernel, unless ncu has done so."""
        if not (self.recording.traits.has_timeline and self.launches) or self.counted:
            return None
        names = [kernel.name for kernel in self.launches.split("kernel").values()]
        if (top := next((each.name for each in self.launches.kernels if each.name != GRAPH), None)) is None:
            return None
        program = shlex.join(self.manifest.program if self.manifest else ()) or "YOUR_PROGRAM ARGS"
        start = ["--from-start"] * (self.manifest is None or self.manifest.profile.from_start)
        name = top.base if sum(name.base == top.base for name in names) == 1 else None
        if is_cut(top):  # only its start is known, so other kernels may match too
            name = top.base.partition(CUT)[0]
        name = name or short_names(names, _LONGEST_NAME)[names.index(top)]
        return f"{shlex.join(['dualmode', 'profile', *start, '-k', name, '--launch-count', '3'])} -- {program}"

    @cached_property
    def lanes(self) -> Lanes | None:
        return timeline_lanes(self.launches, list(range(len(self.recording.export.memory_ops))))

    @property
    def failed(self) -> bool:
        """After a failed launch, ncu still prints its table, with nan for every value."""
        export = self.recording.export
        has_values = export.launches["duration_ns"].notna().any() or export.metrics.notna().to_numpy().any()
        return bool(export.errors) and not has_values
