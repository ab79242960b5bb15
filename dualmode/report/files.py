"""The files that are derived from a run: report.csv, kernels.csv, breakdown.csv and report.html."""

from pathlib import Path

from dualmode.report.frames.breakdown import breakdown_frame
from dualmode.report.frames.cases import case_frame
from dualmode.report.frames.kernels import kernel_frame
from dualmode.report.frames.records import as_csv
from dualmode.report.html.page import render_page
from dualmode.results.model import RunSet
from dualmode.runs.folder import REPORT_FILES
from dualmode.runs.writing import write_whole


def write_report(results: RunSet, folder: Path) -> Path:
    """Returns the path of report.html. The same run gives the same bytes, wherever its folder lies."""
    cases, kernels, breakdown, page = (folder / name for name in REPORT_FILES)
    write_whole(cases, as_csv(case_frame(results)))
    write_whole(kernels, as_csv(kernel_frame(results)))
    write_whole(breakdown, as_csv(breakdown_frame(results)))
    write_whole(page, render_page(results).encode())
    return page
