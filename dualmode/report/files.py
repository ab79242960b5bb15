"""The files that are derived from a run: report.csv, kernels.csv and report.html."""

from pathlib import Path

import pandas as pd

from dualmode.report.html.page import render_page
from dualmode.results.model import RunSet
from dualmode.runs.folder import REPORT_FILES
from dualmode.runs.writing import write_whole
from dualmode.text.escaping import csv_text, printable


def write_report(merged: RunSet, folder: Path) -> Path:
    """Returns the path of report.html. The same run gives the same bytes, wherever its folder lies."""
    cases, kernels, page = (folder / name for name in REPORT_FILES)
    write_whole(cases, _csv(merged.cases))
    write_whole(kernels, _csv(merged.kernels))
    write_whole(page, render_page(merged).encode())
    return page


def _csv(frame: pd.DataFrame) -> bytes:
    safe = frame.copy(deep=False)
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            texts = {text: _text(text) for text in column.dropna().unique() if isinstance(text, str)}
            safe[name] = pd.Series([texts.get(value, value) for value in column], frame.index, dtype=object)
    header = [_text(name) for name in frame.columns]
    # 15 digits write a whole float without ".0", and 0.1 + 0.2 as 0.3.
    return safe.to_csv(index=False, header=header, float_format="%.15g", lineterminator="\n").encode()


def _text(text: str) -> str:
    return csv_text(printable(text))
