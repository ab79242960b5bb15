"""One side of a comparison kernel by kernel: all its profiles, joined for each tool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dualmode.exports.nsys.missing_kernels import KERNELS_MISSING
from dualmode.exports.profiles import concatenate
from dualmode.results.captures import Profile
from dualmode.results.launches import Kernel, Launches, Recording
from dualmode.results.repeats.doubts import failure_of, program_notes
from dualmode.results.repeats.times import ProgramTimes
from dualmode.results.repeats.totals import OperationKey
from dualmode.results.span import ProgramSpan, program_span
from dualmode.runs.methods import PROFILERS, Profiler
from dualmode.runs.records import Note


@dataclass(frozen=True)
class WholeProfile:
    """All that each tool recorded, whatever its case. `failure` is why the program or the profiler ended early.

    `traced` has the tools whose recording is a timeline of one whole run of a program. With `times` there were several
    runs, and `launches` are those of the typical one. Values are by the run's number, and a single trace is run 1.
    """

    launches: dict[Profiler, Launches]
    failure: str | None
    notes: list[Note]
    traced: set[Profiler]
    times: ProgramTimes | None = None

    def spans(self, tool: Profiler) -> dict[int, ProgramSpan]:
        if self.times:
            return self.times.spans
        return {1: span} if (span := program_span(self.launches[tool].recording.export)) else {}

    def launch_times_us(self, kernel: Kernel) -> dict[int, float]:
        """The mean of one launch. `kernel` has all the launches of its name, or those of one shape."""
        if not self.times:
            return {1: kernel.mean_ns / 1e3} if kernel.mean_ns > 0 else {}
        key = OperationKey(kernel.name)
        if kernel.count < self.times.typical.totals[key].launches:
            key = key._replace(shape=(kernel.grid, kernel.block))
        return self.times.launch_times_us(key)


def repeated_profile(typical: Sequence[Profile], times: ProgramTimes) -> WholeProfile:
    """The runs that finished are whole, even if a later one failed."""
    launches = whole_profile(typical, ()).launches
    return WholeProfile(launches, failure_of(times), program_notes(times), set(launches), times)


def whole_profile(profiles: Sequence[Profile], bare: Sequence[Recording]) -> WholeProfile:
    profiles = [profile for profile in profiles if profile.record.purpose != "cache"]
    recordings = [*(recording for profile in profiles for recording in profile.recordings), *bare]
    failed = [profile.record for profile in profiles if profile.record.status == "failed"]
    failures = [record.notes[0].evidence if record.notes else f"{record.tool} failed." for record in failed]
    failures += [error for recording in recordings for error in recording.export.errors]
    exports = {tool: [r.export for r in recordings if r.tool == tool and r.launches] for tool in PROFILERS}
    launches = {tool: _compared(Recording(concatenate(found))) for tool, found in exports.items() if found}
    notes = [note for recording in recordings for note in recording.notes()]
    if not launches:
        failures += [f"{note.evidence} {note.advice}" for note in notes if note.code == KERNELS_MISSING]
    has_cases = any(profile.record.cases for profile in profiles)
    traced = {tool for tool, found in exports.items() if len(found) == 1 and PROFILERS[tool].has_timeline}
    return WholeProfile(launches, next(iter(failures), None), notes, set() if has_cases or failures else traced)


def _compared(recording: Recording) -> Launches:
    """A trace of torch.profiler may begin with the last kernels of an unrecorded step, which would sway the means."""
    if recording.export.host is None:
        return recording.launches
    recorded = np.flatnonzero(~np.isnan(recording.column("launched_ns"))).tolist()
    return Launches(recording, recorded) if recorded else recording.launches
