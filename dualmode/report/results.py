"""What `dm.bench`, `dm.explain`, `dm.profile` and `dm.load` return."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dualmode.errors import MeasurementError, UsageError
from dualmode.results.model import RunSet
from dualmode.runs.collecting import collected_run, copy_run, save_collected
from dualmode.runs.folder import StoredRun
from dualmode.runs.names import named_case
from dualmode.runs.records import Note

if TYPE_CHECKING:
    import pandas as pd

_NOT_TIMED = "Nothing was timed here. A profiler's times are in .kernels(), and a program's in .program()."


class Results:
    """A run's measurements. It prints as the terminal's table, and shows as a table in a notebook."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._model = run, RunSet.of(run)

    @property
    def ok(self) -> bool:
        """False if a case is missing, or if the command that made the run exited with an error."""
        return self._model.runs[0].ok

    @property
    def time_us(self) -> float:
        """The median time of one launch, for results with a single row."""
        rows = self._model.runs[0].timed_rows
        if not rows:
            raise UsageError(_NOT_TIMED)
        if len(rows) > 1:
            raise UsageError(f'There are {len(rows)} rows, so there is no single time. Use .to_frame()["time_us"].')
        (row,) = rows
        if row.time is None:
            notes = "".join(f" {note}" for note in row.notes)
            raise MeasurementError(f"There is no time, since the row's status is {row.status}.{notes}")
        return row.time.value

    @property
    def best(self) -> "pd.Series | pd.DataFrame":
        """The fastest row that is ok, as in `to_frame()`. Its `tied_with` names the rows that cannot be told from it.

        Where the run has several problems, such as several sizes, this is a frame with the best row of each.
        """
        from dualmode.report.frames.cases import best_frame

        if self._model.profile_only:
            raise UsageError(_NOT_TIMED)
        frame = best_frame(self._model)
        if frame.empty:
            raise MeasurementError("No row is ok, so there is no best one. The reasons are in .notes.")
        return frame.iloc[0] if len(frame) == 1 else frame

    @property
    def notes(self) -> tuple[Note, ...]:
        """Each has a `code`, `evidence`, `advice` and a `level`: "info", "warning" or "error"."""
        return self._model.notes

    def to_frame(self) -> "pd.DataFrame":
        """report.csv: a row for each case, variant and regime."""
        from dualmode.report.frames.cases import case_frame

        return case_frame(self._model)

    def kernels(self) -> "pd.DataFrame":
        """kernels.csv: a row for each profiled launch."""
        from dualmode.report.frames.kernels import kernel_frame

        return kernel_frame(self._model)

    def program(self) -> "pd.DataFrame":
        """program.csv: the span and each kernel of a program that `dualmode bench` ran several times."""
        from dualmode.report.frames.program import program_frame

        return program_frame(self._model)

    def breakdown(self) -> "pd.DataFrame":
        """breakdown.csv: a row for each kernel of each timed row, with its time in one launch."""
        from dualmode.report.frames.breakdown import breakdown_frame

        return breakdown_frame(self._model)

    def waste(self) -> "pd.DataFrame":
        """waste.csv: a row for each place where an explained step copies, waits or could be fused."""
        from dualmode.report.frames.breakdown import waste_frame

        return waste_frame(self._model)

    def samples(self) -> "pd.DataFrame":
        """A row for each timed block. Its index is that of its row in `to_frame()`."""
        from dualmode.report.frames.cases import sample_frame

        return sample_frame(self._model.rows, self.to_frame())

    def save(self, folder: str | os.PathLike[str], name: str | None = None) -> Path:
        """Writes a run folder with its report, which `dualmode compare` and `dualmode report` open, and returns it.

        Several results of `dm.bench` can share one folder. `compare` matches them by `name`, which is the callable's
        own unless you give one.
        """
        from dualmode.report.files import write_report

        path, run = Path(folder).expanduser(), self._run
        if name is not None and (run.path or not isinstance(name, str) or not name.strip()):
            raise UsageError(
                "name= must be a non-empty string, and is only for a result of dm.bench. A stored run keeps its names."
            )
        if run.path:
            saved = copy_run(run.path, path)
        else:
            spec = named_case(name) if name else run.cases[0].spec
            saved = save_collected(collected_run([replace(run.cases[0], spec=spec)], ask_git=True), path, add=True)
        write_report(RunSet.of(saved), path)
        return path

    def save_report(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the CSV files and report.html, and returns the last one's path."""
        from dualmode.report.files import write_report

        return write_report(self._model, Path(folder).expanduser())

    def save_timeline(self, path: str | os.PathLike[str]) -> None:
        """Writes the explained steps as a .json file for Perfetto."""
        from dualmode.report.perfetto import write_timeline

        if not self._model.explained:
            raise UsageError("There is no timeline here. dm.explain records one.")
        write_timeline(self._model, Path(path).expanduser())

    def __repr__(self) -> str:
        from dualmode.report.terminal.fitting import plain_text
        from dualmode.report.terminal.report import render, render_notes

        return "\n\n".join(filter(None, (plain_text(part(self._model)) for part in (render, render_notes))))

    def _repr_html_(self) -> str:
        from dualmode.report.html.page import render_fragment

        return render_fragment(self._model)


def stored_run(results: Results) -> StoredRun:
    return results._run
