"""Reading the runs, exports and reports that `report` and `compare` are given."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dualmode.comparison.programs import Profile
from dualmode.errors import UsageError
from dualmode.exports import Export, read_export
from dualmode.exports.model import DecimalMark
from dualmode.exports.reports import export_report, report_tool
from dualmode.results.model import RunSet, merge_runs
from dualmode.runs.folder import RunFolder, StoredRun
from dualmode.runs.settings import ProfileSettings


def read_inputs(paths: Sequence[Path], decimal: DecimalMark | None, settings: ProfileSettings) -> RunSet:
    runs, exports = [], []
    for path in distinct_inputs(paths):
        if path.is_dir():
            runs.append(RunFolder(path).read())
        elif report_tool(path):
            exports += _exported(path, settings)
        else:
            exports.append(read_export(path, decimal))
    merged = merge_runs(runs, exports, decimal)
    if not merged.rows and not merged.programs:
        why = " ".join(map(str, merged.notes)) or "The run ended before it measured anything."
        raise UsageError(f"{', '.join(map(str, paths))} has no results. {why}")
    return merged


def has_values(export: Export) -> bool:
    """After a failed launch, ncu still prints its table, with nan for every value."""
    return bool(export.launches["duration_ns"].notna().any() or export.metrics.notna().to_numpy().any())


def distinct_inputs(paths: Sequence[Path]) -> list[Path]:
    """A file that is named twice is read once, and run.json stands for its folder."""
    found: dict[Path, Path] = {}
    for given in paths:
        if not given.exists():
            raise UsageError(f"{given} does not exist. Name a run folder, or an export or report of ncu or nsys.")
        path = given.parent if given.name == "run.json" else given
        found.setdefault(path.resolve(), path)
    return list(found.values())


def _exported(report: Path, settings: ProfileSettings) -> list[Export]:
    with tempfile.TemporaryDirectory(prefix="dualmode-") as scratch:
        exports = []
        for page in export_report(report, Path(scratch), settings):
            try:
                exports.append(replace(read_export(page), path=report))
            except UsageError as error:
                raise UsageError(str(error).replace(str(page), str(report))) from error
        return exports


def read_side(path: Path, decimal: DecimalMark | None, settings: ProfileSettings) -> StoredRun | Profile:
    (path,) = distinct_inputs([path])
    if path.is_dir():
        return RunFolder(path).read()
    return Profile(str(path), [export for _, export in read_inputs([path], decimal, settings).programs])
