"""Runs and bare profiles together: what every output, study and comparison is made from."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from dualmode.results.derived import Derives
from dualmode.results.groups import RowGroup, full_name, group_rows
from dualmode.results.join import run_rows
from dualmode.results.note_groups import NoteGroup, group_notes
from dualmode.results.row import Row
from dualmode.results.status import exit_status
from dualmode.runs.folder import StoredRun
from dualmode.runs.gaps import was_timed
from dualmode.runs.records import Note
from dualmode.text.escaping import shortened

if TYPE_CHECKING:  # they load pandas, which a run without profiles does not need
    from dualmode.exports.model import DecimalMark
    from dualmode.results.captures import Profile
    from dualmode.results.launches import Launches, Recording
    from dualmode.results.programs import Program
    from dualmode.results.repeats.times import ProgramTimes
    from dualmode.results.steps.explanation import Explanation

_LONGEST_COMMAND = 100


class Run:
    """`decimal` is for its exports, which are read when they are first needed."""

    def __init__(self, stored: StoredRun, decimal: DecimalMark | None = None) -> None:
        self._stored, self._decimal = stored, decimal
        self.path, self.manifest, self.machines = stored.path, stored.manifest, stored.machines
        self.timed, self.gaps = bool(stored.cases), stored.gaps

    @property
    def settings(self) -> dict[str, object]:
        """Those with which all its cases were timed."""
        own = dict.fromkeys(case.settings for case in self._stored.cases if case.settings)
        first, *others = map(asdict, own or [self.manifest.bench])
        return {name: value for name, value in first.items() if all(other[name] == value for other in others)}

    @property
    def ok(self) -> bool:
        """Its command would exit with 0, and it has a result for every case."""
        run = self._stored
        reached = (
            run.cases
            if run.cases or was_timed(run.manifest)
            else [case for profile in run.profiles for case in profile.record.cases]
        )
        whole = {spec.id for spec in run.manifest.cases} <= {case.spec.id for case in reached}
        whole = whole and not (self.times and len(self.times.runs) < self.times.plan.runs)
        return whole and bool(run.cases or run.profiles) and exit_status(run) == 0

    @cached_property
    def times(self) -> ProgramTimes | None:
        """Of a program that was run several times. Its traces are read one at a time, and none is kept."""
        if not self.manifest.repeats:
            return None
        from dualmode.results.repeats.times import ProgramTimes
        from dualmode.results.repeats.totals import read_totals

        runs = tuple(read_totals(stored, self._decimal) for stored in self._stored.profiles)
        return ProgramTimes(self.program_name, self.path, self.manifest.repeats, runs)

    @cached_property
    def profiles(self) -> tuple[Profile, ...]:
        """Of a program that was run several times, only that of the typical run."""
        profiles = self._stored.profiles
        if self.times:
            profiles = (self.times.typical.stored,) if self.times.runs else ()
        if not profiles:
            return ()
        from dualmode.results.captures import read_profile

        declared = {case.spec.id: case.work.bytes for case in self._stored.cases}
        return tuple(read_profile(stored, declared, self._decimal) for stored in profiles)

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        return tuple(run_rows(self._stored, self.profiles))

    @property
    def timed_rows(self) -> list[Row]:
        """Without their profiles, so that no export is read."""
        return [row for row in run_rows(self._stored, ()) if row.measurement]

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """Without those of a failed try that later ones made good, as when a run is resumed where ncu is allowed."""
        if self.times:
            from dualmode.results.repeats.doubts import program_notes

            return (*self.gaps, *program_notes(self.times))
        good, notes = [row for row in self.rows if row.status == "ok"], list(self.gaps)
        for profile in self.profiles:
            purpose = profile.record.purpose
            others = (purpose in row.captures and row.captures[purpose].record is not profile.record for row in good)
            if profile.record.status == "ok" or not good or not all(others):
                notes += [*profile.record.notes, *profile.notes]
        return tuple(notes)

    @property
    def recordings(self) -> list[Recording]:
        """The traces come first, since `explain` chooses from them what ncu profiles."""
        found = (recording for profile in self.profiles for recording in profile.recordings)
        return sorted(found, key=lambda recording: recording.traits.has_counters)

    @property
    def counted(self) -> Launches | None:
        return next((recording.launches for recording in self.recordings if recording.traits.has_counters), None)

    @property
    def program_name(self) -> str:
        """Such as `python train.py`: the first words of its command that are neither options nor variables.

        A timed program keeps all its words, since its times depend on them.
        """
        words = self.manifest.program
        if self.manifest.repeats:
            return shortened(shlex.join(words), _LONGEST_COMMAND)
        return " ".join([word for word in words if "=" not in word and not word.startswith("-")][:2])

    def title_of(self, recording: Recording) -> str:
        """With its run and range, if the program was run several times."""
        if not self.times:
            return self.program_name
        ranges = self.recordings
        part = f", range {ranges.index(recording) + 1}" if len(ranges) > 1 else ""
        return f"{self.program_name}, run {self.times.typical.number}{part}"


@dataclass(frozen=True)
class Explained:
    title: str
    owner: Row | Program
    explanation: Explanation


@dataclass(frozen=True, eq=False)
class RunSet(Derives):
    """Runs stay apart: a profile joins only the times of its own run. `bare` are the profiles outside any run."""

    runs: Sequence[Run]
    bare: Sequence[Recording] = ()
    name: str = ""

    @classmethod
    def of(cls, run: StoredRun) -> RunSet:
        return cls([Run(run)], name=str(run.path))

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        return tuple(row for run in self.runs for row in run.rows)

    @property
    def has_rows_of_several_runs(self) -> bool:
        return sum(bool(run.rows) for run in self.runs) > 1

    @cached_property
    def groups(self) -> list[RowGroup]:
        several = len(self.runs) > 1
        return [group for run in self.runs for group in group_rows(run.rows, str(run.path) * several)]

    @cached_property
    def programs(self) -> tuple[Program, ...]:
        """Files of one name in several folders are called by their paths."""
        own = [(run, r) for run in self.runs if not run.rows for r in run.recordings]
        named = [
            (run, (run and run.title_of(r)) or r.export.path.name, r)
            for run, r in (*own, *((None, r) for r in self.bare))
        ]
        if not named:
            return ()
        from dualmode.results.programs import Program

        counts = Counter((name, recording.tool) for _, name, recording in named)
        programs: list[Program] = []
        traces: dict[Run, Program] = {}
        for run, name, recording in named:
            title = name if counts[name, recording.tool] == 1 else str(recording.export.path)
            if run is None:
                programs.append(Program(title, recording))
            elif recording.traits.has_counters:
                programs.append(Program(title, recording, run.manifest, traced=traces.get(run)))
            else:
                programs.append(Program(title, recording, run.manifest, run.counted))
                traces.setdefault(run, programs[-1])
        return tuple(programs)

    @property
    def main_programs(self) -> list[Program]:
        """Of the ranges of a typical run, only the one with the most time in kernels."""
        lesser = {
            recording
            for run in self.runs
            if run.times
            for recording in sorted(run.recordings, key=lambda each: -each.launches.known_ns)[1:]
        }
        return [program for program in self.programs if program.recording not in lesser]

    @property
    def timed_programs(self) -> list[ProgramTimes]:
        return [run.times for run in self.runs if run.times and run.times.runs]

    def title_of(self, times: ProgramTimes) -> str:
        return f"{times.name} ({times.path})" if len(self.runs) > 1 else times.name

    @cached_property
    def explained(self) -> list[Explained]:
        """The rows and the programs that have a traced step."""
        rows = (
            (full_name(self.groups, group, row), row) for group in self.groups for row in group.rows if row.explanation
        )
        titled: list[tuple[str, Row | Program]] = [*rows, *((program.name, program) for program in self.programs)]
        return [Explained(title, owner, owner.explanation) for title, owner in titled if owner.explanation]

    @cached_property
    def run_notes(self) -> tuple[Note, ...]:
        """Those about a whole run or export. Each row has its own."""
        bare = (note for recording in self.bare for note in recording.notes())
        owned = (note for owners in (self.runs, self.programs) for owner in owners for note in owner.notes)
        return tuple(dict.fromkeys((*owned, *bare)))

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(dict.fromkeys((*self.run_notes, *(note for row in self.rows for note in row.notes))))

    @cached_property
    def note_groups(self) -> list[NoteGroup]:
        return group_notes(self.run_notes, self.groups)

    @property
    def profile_only(self) -> bool:
        return not any(row.measurement for row in self.rows)
