"""Times, counters and traces in one place: what every form of the report is made from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from dualmode.exports import Export, combine
from dualmode.exports.model import DecimalMark
from dualmode.report.frames.cases import case_frame
from dualmode.report.frames.kernels import kernel_frame
from dualmode.results.agreement import explain_times
from dualmode.results.cache_proof import cache_notes, prove_cache
from dualmode.results.captures import ReadProfile, export_notes, read_profile
from dualmode.results.join import Row, run_rows
from dualmode.results.launches import LaunchColumns
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import Note


@dataclass(frozen=True, eq=False)
class RunSet:
    """`cases` (report.csv) has a line for each of `rows`; `kernels` is kernels.csv.

    `programs` are the named profiles that belong to no case: bare exports, and those of a user's own program.
    `run_notes` are about a whole run or export; each row has its own.
    """

    runs: tuple[StoredRun, ...]
    rows: tuple[Row, ...]
    programs: tuple[tuple[str, Export], ...]
    cases: pd.DataFrame
    kernels: pd.DataFrame
    run_notes: tuple[Note, ...]
    launch_columns: LaunchColumns

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(dict.fromkeys((*self.run_notes, *(note for row in self.rows for note in row.notes))))

    @property
    def profile_only(self) -> bool:
        return not any(row.measurement for row in self.rows)


def merge(run: StoredRun) -> RunSet:
    return merge_runs([run])


def merge_runs(runs: Sequence[StoredRun], exports: Sequence[Export] = (), decimal: DecimalMark | None = None) -> RunSet:
    """Runs stay apart: a profile joins only the times of its own run. `decimal` is for the runs' exports."""
    rows: list[Row] = []
    programs: list[tuple[str, Export]] = []
    notes: list[Note] = []
    for run in runs:
        profiles = [read_profile(stored, decimal) for stored in run.profiles]
        found = [_audited(row) for row in run_rows(run, profiles)]
        rows += found
        notes += _profile_notes(profiles, found)
        if not found:
            programs += [(_program_name(run, export), export) for p in profiles for export in p.exports]
    for export in combine(exports):
        programs.append((export.path.name, export))
        notes += export_notes(export)
    columns = LaunchColumns()
    cases, kernels = case_frame(rows, columns), kernel_frame(rows, _apart(programs), columns)
    return RunSet(tuple(runs), tuple(rows), _apart(programs), cases, kernels, tuple(dict.fromkeys(notes)), columns)


def _audited(row: Row) -> Row:
    warned = {note.code for note in row.time_notes if note.level != "info"}
    notes = tuple(n for n in (*explain_times(row).notes, *cache_notes(row, prove_cache(row))) if n.code not in warned)
    return replace(row, time_notes=row.time_notes + notes) if notes else row


def _profile_notes(profiles: Sequence[ReadProfile], rows: Sequence[Row]) -> Iterator[Note]:
    """Without those of a failed try that later ones made good, as when a run is resumed where ncu is allowed."""
    good = [row for row in rows if row.status == "ok"]
    for profile in profiles:
        purpose = profile.record.purpose
        others = (purpose in row.captures and row.captures[purpose].profile is not profile.record for row in good)
        if profile.record.status == "ok" or not good or not all(others):
            yield from (*profile.record.notes, *profile.notes)


def _program_name(run: StoredRun, export: Export) -> str:
    """Such as `python train.py`: the first words of its command that are neither options nor variables."""
    command = run.manifest.command
    words = command[command.index("--") + 1 :] if "--" in command else ()
    return " ".join([word for word in words if "=" not in word and not word.startswith("-")][:2]) or export.path.name


def _apart(programs: Sequence[tuple[str, Export]]) -> tuple[tuple[str, Export], ...]:
    """Files of one name in several folders are called by their paths."""
    names = [name for name, _ in programs]
    return tuple((name if names.count(name) == 1 else str(export.path), export) for name, export in programs)
