"""The files that are derived from a run: the CSV files and report.html."""

from contextlib import suppress
from pathlib import Path

from dualmode.errors import DualmodeError
from dualmode.report.frames.breakdown import breakdown_frame, waste_frame
from dualmode.report.frames.cases import case_frame
from dualmode.report.frames.csv_format import as_csv
from dualmode.report.frames.kernels import KERNEL_COLUMNS, known_kernel_columns
from dualmode.report.frames.program import PROGRAM_COLUMNS, program_frame
from dualmode.report.html.page import prepare_page, render_page
from dualmode.results.model import RunSet
from dualmode.runs.folder import PROGRAM_FILE, REPORT_FILES
from dualmode.runs.writing import write_whole


def prepare_report() -> None:
    """Does the work that is the same for every run, so that `write_report` is quick. It reports what fails here."""
    with suppress(DualmodeError):
        prepare_page()


def write_report(results: RunSet, folder: Path) -> Path:
    """Returns the path of report.html. The same run gives the same bytes, wherever its folder lies."""
    cases, kernels, breakdown, waste, page = (folder / name for name in REPORT_FILES)
    write_whole(cases, as_csv(case_frame(results)))
    write_whole(kernels, as_csv(known_kernel_columns(results), KERNEL_COLUMNS))
    write_whole(breakdown, as_csv(breakdown_frame(results)))
    write_whole(waste, as_csv(waste_frame(results)))
    if results.timed_programs:
        write_whole(folder / PROGRAM_FILE, as_csv(program_frame(results)))
    else:
        _remove_earlier(folder / PROGRAM_FILE)
    write_whole(page, render_page(results).encode())
    return page


def _remove_earlier(path: Path) -> None:
    """The program.csv of an earlier report would pass for a part of this one. A user's file of that name stays."""
    header = ",".join(PROGRAM_COLUMNS).encode()
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(header)) == header:
                    path.unlink()
