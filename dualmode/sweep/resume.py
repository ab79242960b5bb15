"""Whether a run may go on: its later cases must be comparable with its earlier ones."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import asdict

from dualmode.errors import UsageError
from dualmode.results.sanitized import status_of_calls
from dualmode.runs.folder import RunFolder
from dualmode.runs.methods import TOOLS
from dualmode.runs.records import Manifest, ProfileRecord
from dualmode.runs.sanitized import CHECKS
from dualmode.sweep.request import Request


def reopen(folder: RunFolder, request: Request) -> tuple[str, ...]:
    """Checks the request against the run, clears away what holds no result, and returns the run's GPU models."""
    manifest, profiles = folder.read_manifest(), folder.read_profiles()
    records = [profile.record for profile in profiles]
    if changes := list(dict.fromkeys(_changes(manifest, records, request))):
        raise UsageError(
            f"Cannot resume {folder.path}: {'; '.join(changes)}. Undo that, or start a new run in another folder."
        )
    # One case at a time, since a sweep may have thousands.
    timed_on = (case.machine for case in map(folder.read_case, manifest.cases) if case)
    machines = chain([manifest.machine], timed_on, (record.machine for record in records))
    models = {machine.device.name for machine in machines if machine}
    for profile in profiles:
        if profile.record.purpose in request.stages and profile.record.empty:
            shutil.rmtree(profile.folder, ignore_errors=True)
    if any(check in request.stages for check in CHECKS):
        _clear_unfinished_checks(folder, manifest)
    return tuple(sorted(models))


def _clear_unfinished_checks(folder: RunFolder, manifest: Manifest) -> None:
    """All of a case's checks go together, since what the first finds decides which variants the second sees."""
    for spec in manifest.cases:
        calls = (call for checked in folder.read_sanitized(spec) for call in checked.calls)
        if any(status_of_calls([call]) == "failed" for call in calls):
            for check in CHECKS:
                folder.sanitized_path(spec, check).unlink(missing_ok=True)


def _changes(manifest: Manifest, records: Sequence[ProfileRecord], request: Request) -> Iterator[str]:
    """A profiler's settings bind only once it has results, so that a failed try can be made with other ones."""
    before, now = ({info.name: info.source_hash for info in side.workloads} for side in (manifest, request))
    if before.keys() != now.keys():
        yield f"the workload changed from {', '.join(before) or 'none'} to {', '.join(now)}"
        return
    if edited := [name for name in now if before[name] != now[name]]:
        yield f"the source of the workload {', '.join(edited)} changed"
    old, new = ({spec.id for spec in side.cases} for side in (manifest, request))
    if old != new:
        yield f"the cases changed ({len(new - old)} added, {len(old - new)} removed)"
    yield from _changed_settings(asdict(manifest.bench), asdict(request.bench))
    for record in records:
        if record.purpose in request.stages and record.purpose != "cache" and record.exports:
            yield from _changed_settings(*(TOOLS[record.tool].collected(s) for s in (record.settings, request.profile)))


def _changed_settings(before: Mapping[str, object], now: Mapping[str, object]) -> Iterator[str]:
    for name, old in before.items():
        if now[name] != old:
            yield f"the setting {name} changed from {old} to {now[name]}"
