"""What `dm.bench`, `dm.profile` and `dm.load` return."""

import os
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from dualmode.errors import MeasurementError, UsageError
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import Note

if TYPE_CHECKING:
    import pandas as pd

    from dualmode.results.model import RunSet


class Results:
    """A run's measurements. It prints as the terminal's table, and shows as a table in a notebook."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run

    @property
    def ok(self) -> bool:
        """False if a case failed, gave a wrong result or was never reached, or if all that ran was a failed profile."""
        run = self._run
        statuses = {record.spec.id: [m.status for m in record.measurements] for record in run.cases}
        if not statuses:
            if not any(profile.record.status == "ok" for profile in run.profiles):
                return False
            statuses = {case.spec.id: [case.status] for profile in run.profiles for case in profile.record.cases}
        reached = all(spec.id in statuses for spec in run.manifest.cases)
        return reached and all(status in ("ok", "skipped") for found in statuses.values() for status in found)

    @property
    def time_us(self) -> float:
        """The median time of one launch, for results with a single row."""
        rows = [measurement for record in self._run.cases for measurement in record.measurements]
        if not rows:
            raise UsageError("Nothing was timed here. A profiler's times are in .kernels().")
        if len(rows) > 1:
            raise UsageError(f'There are {len(rows)} rows, so no single time. Use .to_frame()["time_us"].')
        (row,) = rows
        if row.status != "ok" or row.samples is None:
            raise MeasurementError(
                " ".join([f"There is no time, since the row's status is {row.status}.", *map(str, row.notes)])
            )
        return median(row.samples.time_us)

    @property
    def notes(self) -> tuple[Note, ...]:
        """Each has a `code`, `evidence`, `advice` and a `level`: "info", "warning" or "error"."""
        return self._merged.notes

    def to_frame(self) -> "pd.DataFrame":
        """report.csv: a row for each case, variant and regime."""
        return self._merged.cases.copy()

    def kernels(self) -> "pd.DataFrame":
        """kernels.csv: a row for each profiled launch."""
        return self._merged.kernels.copy()

    def samples(self) -> "pd.DataFrame":
        """A row for each timed block. Its index is that of its row in `to_frame()`."""
        from dualmode.report.frames.samples import sample_frame

        return sample_frame(self._merged.rows, self._merged.cases)

    def save_report(self, folder: str | os.PathLike[str]) -> Path:
        """Writes report.csv, kernels.csv and report.html, and returns the last one's path."""
        from dualmode.report.files import write_report

        return write_report(self._merged, Path(folder).expanduser())

    @cached_property
    def _merged(self) -> "RunSet":
        from dualmode.results.model import merge

        return merge(self._run)

    def __repr__(self) -> str:
        from dualmode.report.terminal.plain import plain_text
        from dualmode.report.terminal.report import render, render_notes

        return "\n\n".join(filter(None, (plain_text(part(self._merged)) for part in (render, render_notes))))

    def _repr_html_(self) -> str:
        from dualmode.report.html.page import render_fragment

        return render_fragment(self._merged)
