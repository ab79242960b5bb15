"""Compare two runs, or two profiles."""

from dataclasses import replace

from dualmode.comparison.conditions import run_differences
from dualmode.comparison.model import Comparison
from dualmode.comparison.programs import Profile, compare_profiles
from dualmode.comparison.runs import compare_runs
from dualmode.comparison.verdict import RegressionGate
from dualmode.errors import UsageError
from dualmode.results.captures import read_profile
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import Note

_PROFILER_TIMES = {
    "ncu": "ncu replays a kernel, and by default flushes the caches and locks the clocks.",
    "nsys": "They include each kernel's first, cold launch.",
}


def compare(
    base: StoredRun | Profile,
    new: StoredRun | Profile,
    *,
    threshold: float = 0.05,
    allowance: float | None = None,
    force: bool = False,
) -> Comparison:
    """Case by case where both sides have cases, and otherwise kernel by kernel. Ratios are fractions: 0.05 is 5%.

    `allowance` replaces the built-in allowance for variation between processes. `force` accepts runs that differ in
    timer, regime or cache state. Having nothing in common is a UsageError, so that a gate cannot pass by accident.
    """
    if not 0 < threshold < float("inf"):
        raise UsageError(f"--threshold must be above 0, as in 5%, not {threshold * 100:g}%.")
    if allowance is not None and not 0 <= allowance < float("inf"):
        raise UsageError(f"--allowance must be 0 or more, as in 2%, not {allowance * 100:g}%.")
    gate = RegressionGate(threshold=threshold, allowance=allowance)
    if not (isinstance(base, StoredRun) and isinstance(new, StoredRun)):
        result = compare_profiles(_profile(base), _profile(new), gate)
    elif base.manifest.cases and new.manifest.cases:
        result = compare_runs(base, new, gate, force)
    else:
        result = compare_profiles(_profile(base), _profile(new), gate)
        result = replace(result, differences=tuple(dict.fromkeys((*run_differences(base, new), *result.differences))))
    if result.times == "benchmark":
        return result
    evidence = f"These are {result.times}'s times, not a benchmark's. {_PROFILER_TIMES[result.times]}"
    note = Note("profiler-times", evidence, "For a gate, compare two folders from dualmode bench or run.", "info")
    return replace(result, notes=(note, *result.notes))


def _profile(side: StoredRun | Profile) -> Profile:
    if isinstance(side, Profile):
        return side
    profiles = [read_profile(profile) for profile in side.profiles if profile.record.purpose != "cache"]
    if not any(profile.exports for profile in profiles):
        causes = "".join(f" {note.evidence}" for p in profiles for note in (*p.record.notes, *p.notes)[:1])
        raise UsageError(
            f"{side.path} has no profile, and a profiler's times cannot be compared with a benchmark's.{causes} "
            "Pass two run folders of one workload, or two exports."
        )
    failed = [profile.record for profile in profiles if profile.record.status == "failed"]
    failures = [record.notes[0].evidence if record.notes else f"{record.tool} failed." for record in failed]
    return Profile(str(side.path), [export for profile in profiles for export in profile.exports], failures)
