"""The run folder.

    run.json                          the manifest
    cases/<case id>.json              one record a case
    profiles/<tool>-<purpose>-<n>/    profile.json, beside the profiler's report, CSV exports and logs
    sanitizer/<case id>.<check>.json  what compute-sanitizer found, beside its output, <check>-<n>.log
    lifted/                           operators as workloads, each beside its tensors
    logs/                             what the workers printed

Each record appears whole or not at all, and none is rewritten. Reading decodes JSON and runs nothing.
"""

import codecs
import io
import math
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from dualmode.errors import UsageError
from dualmode.runs.gaps import find_gaps
from dualmode.runs.records import (
    FORMAT_VERSION,
    CaseRecord,
    CaseSpec,
    Machine,
    Manifest,
    Measurement,
    Note,
    ProfileRecord,
    Purpose,
)
from dualmode.runs.sanitized import CHECKS, SanitizedCase, SanitizerCheck
from dualmode.runs.settings import Tool
from dualmode.runs.writing import encode, first_free, write_whole
from dualmode.text.escaping import quoted, shortened

T = TypeVar("T")

REPORT_FILES = ("report.csv", "kernels.csv", "breakdown.csv", "waste.csv", "report.html")
PROGRAM_FILE = "program.csv"
"""Only the report of a timed program has it."""
BUILDS = ("base", "new")
"""The run folders inside the folder of `bench --baseline`."""

_FAULT_LENGTH = 300
_RESTORE = "Restore it from a copy."
_MOVE = "Move it away, or use another folder."
_DELETE_CASE = "Delete that file. The other cases can then be opened, and --resume measures this case again."
_DELETE_PROFILE = (
    "Delete that profile's folder. The rest of the run can then be opened, and --resume profiles those cases again."
)
_DELETE_SANITIZED = "Delete that file. The run can then be opened, and --sanitize with --resume checks that case again."


@dataclass(frozen=True)
class StoredProfile:
    folder: Path
    record: ProfileRecord

    @property
    def number(self) -> int:
        return _numbered(self.folder.name)[1]


@dataclass(frozen=True)
class StoredRun:
    """Everything a run measured, with the cases in the manifest's order. `path` is None for a run held in memory.

    `gaps` name the parts that its folder lacks.
    """

    path: Path | None
    manifest: Manifest
    cases: tuple[CaseRecord, ...]
    profiles: tuple[StoredProfile, ...] = ()
    sanitized: tuple[SanitizedCase, ...] = ()
    gaps: tuple[Note, ...] = ()

    @property
    def machines(self) -> list[Machine]:
        """That of each record which names one."""
        named = (*(case.machine for case in self.cases), *(profile.record.machine for profile in self.profiles))
        return list(filter(None, (self.manifest.machine, *named)))


def cases_profiled(profiles: Iterable[StoredProfile], purpose: Purpose) -> set[str]:
    return {case.spec.id for profile in profiles if profile.record.purpose == purpose for case in profile.record.cases}


class _Versioned(msgspec.Struct):
    format_version: int


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._cases = path, str(path / "cases")

    @property
    def manifest_path(self) -> Path:
        return self.path / "run.json"

    @property
    def lifted_path(self) -> Path:
        return self.path / "lifted"

    def case_path(self, spec: CaseSpec) -> Path:
        return Path(self._case_file(spec))

    def _case_file(self, spec: CaseSpec) -> str:
        """A Path for each case would cost half as much as decoding it."""
        return f"{self._cases}/{spec.id}.json"

    def sanitized_path(self, spec: CaseSpec, check: SanitizerCheck) -> Path:
        return self.path / "sanitizer" / f"{spec.id}.{check}.json"

    def holds_results(self) -> bool:
        patterns = ("run.json", "cases/*.json", "profiles/*/profile.json", "sanitizer/*.json")
        return any(next(self.path.glob(pattern), None) for pattern in patterns)

    def write_manifest(self, manifest: Manifest) -> None:
        write_whole(self.manifest_path, msgspec.json.format(encode(manifest)))

    def write_case(self, record: CaseRecord) -> None:
        write_whole(self.case_path(record.spec), encode_case(record))

    def new_profile_folder(self, tool: Tool, purpose: Purpose) -> Path:
        return first_free((self.path / "profiles" / f"{tool}-{purpose}-{number}" for number in count(1)), folder=True)

    def write_profile(self, folder: Path, record: ProfileRecord) -> None:
        write_whole(folder / "profile.json", msgspec.json.format(encode(record)))

    def new_sanitizer_log(self, check: SanitizerCheck) -> Path:
        return first_free((self.path / "sanitizer" / f"{check}-{number}.log" for number in count(1)), folder=False)

    def write_sanitized(self, record: SanitizedCase) -> None:
        write_whole(self.sanitized_path(record.spec, record.check), msgspec.json.format(encode(record)))

    def read(self) -> StoredRun:
        manifest = self.read_manifest()
        self.check_parts()
        cases = tuple(record for spec in manifest.cases if (record := self.read_case(spec)))
        checked = cases if (self.path / "sanitizer").exists() else ()
        sanitized = tuple(found for record in checked for found in self.read_sanitized(record.spec))
        profiles = self.read_profiles()
        gaps = find_gaps(self.path, manifest, cases, {profile.record.purpose for profile in profiles}, bool(sanitized))
        return StoredRun(self.path, manifest, cases, profiles, sanitized, gaps)

    def check_parts(self, *more_folders: str) -> None:
        """Files in a part that is no folder, or cannot be read, would pass for absent."""
        _is_there(self.manifest_path)  # it may be absent, but nothing other than a file
        parts = [self.path / name for name in ("cases", "profiles", "sanitizer", *more_folders)]
        for part in (*parts, *(path for path in self.path.glob("profiles/*") if path.is_dir())):
            if os.path.lexists(part) and not part.is_dir():
                raise UsageError(f"{part} is {_kind(part)}, but a run needs a folder there. {_MOVE}")
            if part.exists() and not os.access(part, os.R_OK | os.X_OK):
                raise UsageError(f"Cannot read {part}: Permission denied.")

    def read_manifest(self) -> Manifest:
        path = self.manifest_path
        if not _is_there(path):
            if all((self.path / name / path.name).is_file() for name in BUILDS):
                base, new = (shlex.quote(str(self.path / name)) for name in BUILDS)
                raise UsageError(
                    f"{self.path} is not a run folder, but holds two. To compare them, run `dualmode compare {base} "
                    f"{new}`. For the report of one, run `dualmode report {new}`."
                )
            raise UsageError(f"{self.path} is not a run folder: there is no {path}.")
        version = _read(path, _Versioned, _RESTORE).format_version
        if version != FORMAT_VERSION:
            advice = "Upgrade dualmode to open it." if version > FORMAT_VERSION else _RESTORE
            raise UsageError(f"{path} has format version {version}, and this dualmode reads {FORMAT_VERSION}. {advice}")
        manifest = _read(path, Manifest, _RESTORE)
        seen = set()
        for spec in manifest.cases:
            if spec.id in seen or not re.fullmatch(r"[^/\0]{1,200}", spec.id):
                fault = "is listed twice" if spec.id in seen else "is not a file name"
                raise _damaged(path, f"the case id {quoted(spec.id)} {fault}", _RESTORE)
            seen.add(spec.id)
        return manifest

    def read_case(self, spec: CaseSpec) -> CaseRecord | None:
        """None for a case that has not been measured."""
        path = self._case_file(spec)
        if not _is_there(path):
            return None
        record = _read(path, CaseRecord, _DELETE_CASE)
        if record.spec.id != spec.id:
            raise _damaged(path, f"it holds another case, {shortened(record.spec.id)}", _DELETE_CASE)
        if not all(map(_has_sound_samples, record.measurements)):
            raise _damaged(path, "its samples are missing, are not positive, or have unequal lengths", _DELETE_CASE)
        if not all(row.step.sound for row in record.measurements if row.step):
            raise _damaged(path, "its traced step refers to records that it does not have", _DELETE_CASE)
        return record

    def read_sanitized(self, spec: CaseSpec) -> list[SanitizedCase]:
        """One record for each check that the case has had."""
        paths = (self.sanitized_path(spec, check) for check in CHECKS)
        return [_read(path, SanitizedCase, _DELETE_SANITIZED) for path in paths if _is_there(path)]

    def read_profiles(self) -> tuple[StoredProfile, ...]:
        """In the order of their numbers."""
        found = filter(_is_there, self.path.glob("profiles/*/profile.json"))
        paths = sorted(found, key=lambda path: _numbered(path.parent.name))
        profiles = tuple(StoredProfile(path.parent, _read(path, ProfileRecord, _DELETE_PROFILE)) for path in paths)
        for path, profile in zip(paths, profiles, strict=True):
            self._require_inside(path, filter(None, (profile.record.report, *profile.record.exports)))
        return profiles

    def _require_inside(self, path: Path, names: Iterable[str]) -> None:
        for name in names:
            if "\0" in name or not Path(os.path.realpath(path.parent / name)).is_relative_to(self.path.resolve()):
                raise _damaged(path, f"{quoted(name)} lies outside the run folder", _DELETE_PROFILE)


def encode_case(record: CaseRecord) -> bytes:
    """JSON has no NaN or infinity, so a case's own column with such a value is left empty."""
    rows = tuple(
        replace(row, info={name: v for name, v in row.info.items() if not isinstance(v, float) or math.isfinite(v)})
        for row in record.measurements
    )
    data = encode(replace(record, measurements=rows))
    msgspec.json.decode(data, type=CaseRecord)  # a record that cannot be read would close the whole run
    return data


def _has_sound_samples(row: Measurement) -> bool:
    for s in (row.samples, row.settling, row.heat):
        if s and not (len(s.time_us) == len(s.at_s) == len(s.clock_mhz) > 0 and min(s.time_us) > 0):
            return False
    return row.status != "ok" or row.samples is not None


def _read(path: Path | str, kind: type[T], advice: str) -> T:
    try:
        with io.FileIO(path) as file:
            return msgspec.json.decode(file.read().removeprefix(codecs.BOM_UTF8), type=kind)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, UsageError) as error:
        raise _damaged(path, shortened(str(error).rstrip("."), _FAULT_LENGTH), advice) from error


def _is_there(path: Path | str) -> bool:
    """Raises UsageError for anything but a file. Reading a pipe would never end."""
    if os.path.isfile(path):  # noqa: PTH113 (pathlib raises where it may not look)
        return True
    if os.path.lexists(path):
        raise UsageError(f"{path} is {_kind(Path(path))}, but a run needs a file there. {_MOVE}")
    return False


def _kind(path: Path) -> str:
    kinds = {"a file": path.is_file, "a folder": path.is_dir, "a pipe or a device": path.exists}
    return next((name for name, is_one in kinds.items() if is_one()), "a broken link")


def _damaged(path: Path | str, fault: str, advice: str) -> UsageError:
    return UsageError(f"{path} is damaged: {fault}. {advice}")


def _numbered(name: str) -> tuple[str, int]:
    stem, _, number = name.rpartition("-")
    return (stem, int(number)) if number.isdecimal() else (name, 0)
