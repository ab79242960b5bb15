"""One side of a comparison kernel by kernel: all its profiles, joined for each tool."""

from collections.abc import Sequence
from dataclasses import dataclass

from dualmode.exports.profiles import concatenate
from dualmode.results.captures import Profile
from dualmode.results.launches import Launches, Recording
from dualmode.runs.methods import TOOLS
from dualmode.runs.records import Note
from dualmode.runs.settings import Tool


@dataclass(frozen=True)
class WholeProfile:
    """All that each tool recorded, whatever its case. `failure` is why the program or the profiler ended early."""

    launches: dict[Tool, Launches]
    failure: str | None
    notes: list[Note]


def whole_profile(profiles: Sequence[Profile], bare: Sequence[Recording]) -> WholeProfile:
    profiles = [profile for profile in profiles if profile.record.purpose != "cache"]
    recordings = [*(recording for profile in profiles for recording in profile.recordings), *bare]
    failed = [profile.record for profile in profiles if profile.record.status == "failed"]
    failures = [record.notes[0].evidence if record.notes else f"{record.tool} failed." for record in failed]
    failures += [error for recording in recordings for error in recording.export.errors]
    exports = {tool: [r.export for r in recordings if r.tool == tool and r.launches] for tool in TOOLS}
    launches = {tool: Recording(concatenate(found)).launches for tool, found in exports.items() if found}
    return WholeProfile(launches, next(iter(failures), None), [n for r in recordings for n in r.notes()])
